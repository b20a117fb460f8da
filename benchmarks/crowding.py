"""Whether notes are still found among 5,000 episodes and commits, and episodes among notes.

The crowd is the given commit histories, half of them worded as episodes. "Same subject" adds a set's own later notes as
episodes, each of which resembles a note that a prompt needs, and counts as noise.
"""

import argparse
import shutil
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean
from typing import Any

from agent_memory.memory.context import Context
from agent_memory.memory.recall.search import search
from agent_memory.memory.write.save import Saved, commit_many, prepare
from agent_memory.schemas.search import SearchRequest
from agent_memory.schemas.write import IngestRequest
from agent_memory.store import batched
from agent_memory.text.episodes import Episode, Exchange
from benchmarks.support import datasets
from benchmarks.support.datasets import DataSet
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import hook_shows, opened, scratch_folder

PROJECT = "work"
CROWD = 5000
_DAYS = 90
_TASKS = 40
Scores = defaultdict[str, list[float]]


def as_episode(prompt: str, answer: str, number: int) -> dict[str, Any]:
    return {"text": Episode((Exchange(prompt, answer),)).text, "kind": "episode", "session": f"s{number // 8}"}


def crowd_of(histories: Sequence[DataSet]) -> dict[str, dict[str, Any]]:
    """Spread over the same weeks as the notes."""
    commits = sorted(
        (one for data in histories for one in data.memories.items()), key=lambda one: one[1]["occurred_at"]
    )
    crowd, today = {}, datetime.now(UTC)
    for number, (key, commit) in enumerate(commits[-CROWD:]):
        title, _, body = commit["text"].partition("\n")
        worded = as_episode(title, body.strip(), number) if number % 2 else {"text": commit["text"], "kind": "commit"}
        crowd[key] = worded | {"files": commit["files"], "occurred_at": today - timedelta(_DAYS * (1 - number / CROWD))}
    return crowd


def near_misses(data: DataSet) -> dict[str, dict[str, Any]]:
    later = [(one.get("question", ""), one["text"]) for one in (*data.changes, *data.additions)]
    return {
        f"near {number}": as_episode(*exchange, 10**6 + 8 * number)
        | {"occurred_at": datetime.now(UTC) - timedelta(number)}
        for number, exchange in enumerate(later)
    }


def fill(ctx: Context, memories: dict[str, dict[str, Any]], size: int = 1) -> dict[int, str]:
    keys = {}
    for batch in batched(memories, size):
        drafts = prepare(ctx, [IngestRequest.of(**memories[key], project=PROJECT) for key in batch])
        with ctx.write() as tx:
            saved = zip(batch, commit_many(tx, drafts), strict=True)
            keys |= {one.memory.id: key for key, one in saved if isinstance(one, Saved)}
    return keys


def score_notes(ctx: Context, data: DataSet, keys: dict[int, str], scores: Scores) -> None:
    for item in (*data.questions, *data.off_topic):
        shown = [keys.get(id_) for id_ in hook_shows(ctx, item.question, PROJECT)]
        relevant = [key in item.evidence | item.acceptable for key in shown]
        scores["hook precision"] += relevant
        scores["hook silent"] += [] if item.evidence else [all(relevant)]
        if item.evidence:
            hits = search(ctx, SearchRequest.of(query=item.question, project=PROJECT)).results
            scores["search finds"] += [key in {keys.get(hit.id) for hit in hits} for key in item.evidence]
            scores["hook shows"] += [key in shown for key in item.evidence]


def score_crowd(ctx: Context, asked: dict[str, str], keys: dict[int, str], scores: Scores) -> None:
    """`asked` has a question for some keys."""
    for key, question in asked.items():
        hits = search(ctx, SearchRequest.of(query=question, project=PROJECT)).results
        scores["search finds its episode"].append(key in {keys.get(hit.id) for hit in hits})
        shown = hook_shows(ctx, question, PROJECT)
        scores["hook shows its episode"].append(key in map(keys.get, shown))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", type=Path, help="sets of work and commit histories, as files or folders")


def run(options: argparse.Namespace) -> None:
    with scratch_folder() as folder:
        measure(datasets.load(options.data), folder)


def measure(sets: Sequence[DataSet], scratch: Path) -> None:
    crowd = crowd_of([data for data in sets if data.kind == "commits"])
    if len(crowd) < CROWD:
        print(f"The commit histories that were given make a crowd of only {len(crowd):,}.")
    with opened(scratch / "crowd") as ctx:
        crowd_keys = fill(ctx, crowd, 200)
    episodes = [key for key in crowd if crowd[key]["kind"] == "episode" and "\nAnswer: " in crowd[key]["text"]]
    # The same task comes up again, in its first words.
    asked = {
        key: " ".join(crowd[key]["text"].split("\n")[0].split()[1:8])
        for key in episodes[:: len(episodes) // _TASKS or 1]
    }
    rows: defaultdict[str, Scores] = defaultdict(lambda: defaultdict(list))
    for data in datasets.uncued_work(sets):
        with opened(scratch / f"{data.name} alone") as ctx:
            score_notes(ctx, data, fill(ctx, data.memories), rows["notes alone"])
        with opened(shutil.copytree(scratch / "crowd", scratch / data.name)) as ctx:
            keys = crowd_keys | fill(ctx, data.memories)
            score_notes(ctx, data, keys, rows["in the crowd"])
            score_crowd(ctx, asked, keys, rows["in the crowd"])
            score_notes(ctx, data, keys | fill(ctx, near_misses(data), 200), rows["and the same subject"])
        shutil.rmtree(scratch / data.name)
    print_table("Crowding", {row: {name: mean(own) for name, own in scores.items()} for row, scores in rows.items()})
