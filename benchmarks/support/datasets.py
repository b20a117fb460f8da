"""Memories with questions about them: notes, weeks of work, commit histories, and LoCoMo's conversations."""

import argparse
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import count, takewhile
from pathlib import Path
from typing import Any, Literal

OWN_DATA = Path(__file__).parents[1] / "data"
HELD_OUT = OWN_DATA / "work-held-out"
# LoCoMo's fifth category holds questions that the conversation does not answer.
_ADVERSARIAL = 5


@dataclass(frozen=True)
class Item:
    question: str
    # Items of one family are averaged together.
    family: str
    # The keys of the memories that answer it. Empty for an off-topic question.
    evidence: frozenset[str] = frozenset()
    # Memories that are not needed, but are not noise either.
    acceptable: frozenset[str] = frozenset()
    files: tuple[str, ...] = ()
    # Later memories are hidden from it.
    until: datetime | None = None
    # What an agent does first about it: a `command`, or a `file` and its new `text`.
    actions: tuple[dict[str, str], ...] = ()

    @property
    def plain_text(self) -> str:
        return "\n".join((self.question, *self.files))


@dataclass(frozen=True)
class DataSet:
    # Two forms of one set, such as notes with and without cues, share a name and are held out together.
    name: str
    kind: Literal["notes", "work", "commits", "locomo"]
    # By key: the arguments of ingest_memory.
    memories: dict[str, dict[str, Any]]
    questions: tuple[Item, ...]
    off_topic: tuple[Item, ...] = ()
    # Later notes: those that change one fact of an earlier note, and those that only resemble one.
    changes: tuple[dict[str, str], ...] = ()
    additions: tuple[dict[str, str], ...] = ()
    # Notes that describe the whole project, and that no prompt needs.
    overviews: tuple[str, ...] = ()

    @property
    def is_cued(self) -> bool:
        return any("recall_when" in memory for memory in self.memories.values())

    def plain_texts(self) -> dict[str, str]:
        """For tools that store text alone."""
        return {
            key: "\n".join((memory["text"], *memory.get("recall_when", ()), *memory.get("files", ())))
            for key, memory in self.memories.items()
        }

    def shows(self, item: Item, key: str) -> bool:
        return item.until is None or datetime.fromisoformat(self.memories[key]["occurred_at"]) <= item.until


def add_arguments(parser: argparse.ArgumentParser, default: Path = OWN_DATA) -> None:
    parser.add_argument("data", nargs="*", type=Path, default=[default], help=f"files or folders ({default.name}/)")
    parser.add_argument("--only", nargs="+", default=(), metavar="NAME", help="only these sets, such as locomo-26")
    parser.add_argument("--questions", type=int, help="at most this many of each set, for a quick run")


def from_arguments(options: argparse.Namespace) -> list[DataSet]:
    sets = [data for data in load(options.data) if not options.only or data.name in options.only]
    if not sets:
        raise SystemExit("No data set was found. See docs/benchmarks.md for the formats.")
    most = options.questions
    return [replace(data, questions=data.questions[:most], off_topic=data.off_topic[:most]) for data in sets]


def uncued_work(sets: Iterable[DataSet]) -> list[DataSet]:
    if not (found := [data for data in sets if data.kind == "work" and not data.is_cued]):
        raise SystemExit("This benchmark needs sets of work, such as benchmarks/data/work-held-out.")
    return found


def load(paths: Iterable[Path]) -> list[DataSet]:
    files = [file.resolve() for path in paths for file in (sorted(path.glob("*.json")) if path.is_dir() else [path])]
    return [data for file in dict.fromkeys(files) for data in _read(file)]


def _read(file: Path) -> Iterator[DataSet]:
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise SystemExit(f"{file} cannot be read: {error}") from None
    if isinstance(content, list):
        yield from map(_conversation, content)
    elif "prompts" in content:
        yield from (_work(content, cued=cued) for cued in ((False, True) if content["prompts"] else (False,)))
    elif "memories" in content:
        memories = {memory.pop("key"): memory for memory in content["memories"]}
        if "until" in content["questions"][0]:
            yield DataSet(f"commits-{file.stem}", "commits", memories, tuple(_tasks(content["questions"])))
            return
        family = "harder notes" if file.parent == OWN_DATA.resolve() else content["name"].split("-")[0]
        questions = (Item(item["question"], family, frozenset(item["evidence"])) for item in content["questions"])
        off_topic = (Item(question, family) for question in content.get("unanswerable", ()))
        kind: Literal["locomo", "notes"] = "locomo" if family == "locomo" else "notes"
        yield DataSet(content["name"], kind, memories, tuple(questions), tuple(off_topic))


def _tasks(tasks: Iterable[dict[str, Any]]) -> Iterator[Item]:
    for task in tasks:
        until = datetime.fromisoformat(task["until"])
        described = Item(task["question"], "commits, described", frozenset(task["evidence"]), until=until)
        yield replace(described, question=task["short"], family="commits, one line")
        yield described
        yield replace(described, family="commits, with files", files=tuple(task["files"]))


def _work(content: dict[str, Any], *, cued: bool) -> DataSet:
    family, today = "work, with cues" if cued else "work, no cues", datetime.now(UTC)
    # Notes of one day follow each other, as they do when they are saved one by one.
    memories = {
        note["key"]: {"text": note["text"], "kind": note["kind"]}
        | {"occurred_at": today - timedelta(note["days_ago"], minutes=1) + timedelta(milliseconds=number)}
        | ({"recall_when": note["when"]} if cued else {})
        for number, note in enumerate(sorted(content["notes"], key=lambda note: -note["days_ago"]))
    }
    items = [
        Item(
            item["prompt"],
            family,
            frozenset(item["needed"]),
            frozenset(item["acceptable"]),
            actions=tuple(item.get("actions", ())),
        )
        for item in content["prompts"]
    ]
    questions, off_topic = (tuple(item for item in items if bool(item.evidence) == needs) for needs in (True, False))
    later = (tuple(content.get(name, ())) for name in ("changes", "additions", "overviews"))
    return DataSet(f"work-{content['project']}", "work", memories, questions, off_topic, *later)


def _conversation(sample: dict[str, Any]) -> DataSet:
    conversation, memories = sample["conversation"], {}
    for number in takewhile(lambda number: f"session_{number}" in conversation, count(1)):
        said = conversation[f"session_{number}_date_time"]
        moment = datetime.strptime(said, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for turn in conversation[f"session_{number}"]:
            photo = f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            text = f"{turn['speaker']}: {turn['text']}{photo}"
            memories[turn["dia_id"]] = {"text": text, "session": f"s{number}", "occurred_at": moment.isoformat()}
    items = [
        Item(entry["question"], "locomo", frozenset(re.findall(r"D\d+:\d+", str(entry["evidence"])) & memories.keys()))
        for entry in sample["qa"]
        if entry["category"] != _ADVERSARIAL
    ]
    name = f"locomo-{str(sample['sample_id']).removeprefix('conv-')}"
    return DataSet(name, "locomo", memories, tuple(item for item in items if item.evidence))
