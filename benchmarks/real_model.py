"""Store, ask about and consolidate a set of notes with a real model, and count what came of it.

The provider's address and key come from the usual settings. The store is a scratch one.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from agent_memory.agents import ModelError
from agent_memory.agents.llm.catalog import check_choice
from agent_memory.app import App
from agent_memory.config import ChoiceFile, Settings, load_settings
from agent_memory.memory.context import Context
from agent_memory.memory.curate.consolidate import consolidate
from agent_memory.memory.recall.get import get_memories
from agent_memory.memory.recall.query import answer
from agent_memory.memory.write.ingest import ingest
from agent_memory.schemas.consolidate import ConsolidateRequest
from agent_memory.schemas.memories import GetRequest
from agent_memory.schemas.recall import QueryRequest
from agent_memory.schemas.write import IngestRequest
from benchmarks.relay import Relay

ReplyT = TypeVar("ReplyT")
DEFAULT_DATA = Path(__file__).parent / "data" / "notes-fleet.json"


@dataclass
class Tally:
    """One operation's calls."""

    relay: Relay
    seconds: list[float] = field(default_factory=list)
    requests: int = 0
    by_model: int = 0
    fallbacks: Counter[str] = field(default_factory=Counter)

    def run(self, use_case: Callable[[Context, Any], ReplyT], ctx: Context, request: Any) -> ReplyT:
        before, started = len(self.relay.exchanges), time.perf_counter()
        reply = use_case(ctx, request)
        self.seconds.append(time.perf_counter() - started)
        self.requests += len(self.relay.exchanges) - before
        print(".", end="", file=sys.stderr, flush=True)
        return reply

    def judge(self, by_model: bool, note: str | None) -> None:
        self.by_model += by_model
        if not by_model:
            self.fallbacks[note or "no note"] += 1

    def row(self, name: str) -> str:
        calls = len(self.seconds)
        each = f"{self.requests / calls:.2f} | {statistics.median(self.seconds):.1f}" if calls else "- | -"
        return f"| {name} | {calls} | {self.by_model} | {each} |"


def store_notes(ctx: Context, tally: Tally, notes: list[dict[str, Any]]) -> dict[str, int]:
    ids = {}
    for note in notes:
        reply = tally.run(ingest, ctx, IngestRequest.of(text=note["text"], occurred_at=note.get("occurred_at")))
        tally.judge(reply.enriched, reply.note)
        ids[note["key"]] = reply.id
    return ids


def ask(ctx: Context, tally: Tally, questions: list[dict[str, Any]], ids: dict[str, int]) -> Counter[str]:
    """How many answers of each mode cite a note that the data names as evidence."""
    right: Counter[str] = Counter()
    for question in questions:
        reply = tally.run(answer, ctx, QueryRequest.of(question=question["question"]))
        tally.judge(reply.mode == "model", reply.note)
        right[reply.mode] += any(ids[key] in reply.citations for key in question["evidence"])
    return right


def consolidate_all(ctx: Context, tally: Tally, batches: int) -> list[int]:
    insights: list[int] = []
    for _ in range(batches):
        reply = tally.run(consolidate, ctx, ConsolidateRequest())
        tally.judge(not reply.failed, reply.note)
        insights += reply.insights or ()
        if not (reply.remaining or reply.failed):
            break
    return insights


def text_of(ctx: Context, memory_id: int) -> str:
    return get_memories(ctx, GetRequest.of(ids=[memory_id])).memories[0].text


def measure(ctx: Context, relay: Relay, options: argparse.Namespace) -> bool:
    """Print the report. Whether every note was kept exactly."""
    data = json.loads(options.data.read_text(encoding="utf-8"))
    notes = data["memories"][: options.notes]
    tallies = {name: Tally(relay) for name in ("ingest_memory", "query_memory", "consolidate_memories")}
    ids = store_notes(ctx, tallies["ingest_memory"], notes)
    answerable = [item for item in data["questions"] if item["evidence"] and ids.keys() >= set(item["evidence"])]
    right = ask(ctx, tallies["query_memory"], answerable[: options.questions], ids)
    insights = consolidate_all(ctx, tallies["consolidate_memories"], options.batches)
    kept = sum(text_of(ctx, ids[note["key"]]) == note["text"] for note in notes)

    choice = ctx.models.choice()
    print(f"\n{choice.provider} {choice.model}: {kept} of {len(notes)} notes kept exactly\n")
    print("| Operation | Calls | Model's reply used | LLM calls each | Median seconds |\n|---|---|---|---|---|")
    print(*(tally.row(name) for name, tally in tallies.items()), sep="\n")
    print(f"\nAnswers that cite the right note: {right['model']} by the model, {right['extractive']} quoted")
    print(f"Insights stored: {len(insights)}")
    for name, tally in tallies.items():
        for note, count in tally.fallbacks.most_common():
            print(f"  {name}, {count} times: {note}")
    return kept == len(notes)


def chosen_settings(options: argparse.Namespace, scratch: Path) -> Settings:
    """The user's addresses, keys and choice of model, with a store and a config file of our own."""
    own = load_settings(os.environ)
    file = ChoiceFile(own)
    provider = options.provider or file.current().provider
    model = options.model or (file.model_for(provider) if options.provider else file.current().model)
    places = {"db": str(scratch / "memory.db"), "config_path": scratch / "memory-config.json"}
    return own.model_copy(update=places | {"provider": provider, "model": model, "model_wait": options.wait})


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=DEFAULT_DATA, help="notes and questions, as in data/")
    parser.add_argument("--provider", choices=["lmstudio", "ollama", "gemini"], help="default: the one in force")
    parser.add_argument("--model", help="default: the one in force")
    parser.add_argument("--notes", type=int, default=50)
    parser.add_argument("--questions", type=int, default=20)
    parser.add_argument("--batches", type=int, default=10, help="consolidations to try")
    parser.add_argument("--wait", type=float, default=120, help="seconds that a call waits for the model")
    parser.add_argument("--transcript", type=Path, help="write each request and reply here, as JSON Lines")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        settings = chosen_settings(options, Path(scratch))
        choice = ChoiceFile(settings).current()
        if choice.provider == "none":
            sys.exit("No model is chosen. Pass --provider and --model.")
        try:
            check_choice(settings, choice)
        except ModelError as error:
            sys.exit(str(error))
        with Relay(settings, choice.provider) as relay, App(relay.settings) as app:
            all_kept = measure(app.context, relay, options)
    if options.transcript:
        options.transcript.write_text("".join(json.dumps(item) + "\n" for item in relay.exchanges), encoding="utf-8")
    return 0 if all_kept else 1


if __name__ == "__main__":
    sys.exit(main())
