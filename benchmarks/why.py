"""With the lines that a task edited, how often does a search find the commit that the task's author cited?

The tasks are those of `make-tasks`. Each is asked in a checkout of its commit's parent, with the whole history.
"""

import argparse
import json
import re
import statistics
import subprocess
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from agent_memory.capture.digest import key_of
from agent_memory.checkout.commits import read_commits
from agent_memory.checkout.git import Git
from agent_memory.memory.context import Context, Here
from agent_memory.memory.recall.search import search
from agent_memory.records import Capture, now
from agent_memory.schemas.search import SearchRequest
from agent_memory.store.queries import activity
from benchmarks.support import datasets
from benchmarks.support.scratch import Filled, filled, scratch_folder

_HUNK = re.compile(r"(?m)^@@ -(\d+)(?:,(\d+))? ")
_HUNKS = 30
_PROJECT = "tasks"


def git(folder: Path, *words: str) -> bytes:
    return subprocess.run(["git", "-C", folder, *words], capture_output=True, check=False).stdout


def commit_of(task: dict[str, Any], data: datasets.DataSet) -> str:
    asked = datetime.fromisoformat(task["until"])
    own = {key: one["occurred_at"] for key, one in data.memories.items() if one["text"].startswith(task["short"])}
    return min(own, key=lambda key: abs(datetime.fromisoformat(own[key]) - asked))


def edited_lines(checkout: Path, task: dict[str, Any], commit: str) -> list[str]:
    """Check out the task's files as they were before it. An insertion counts as the line above it."""
    git(checkout, "update-ref", "--no-deref", "HEAD", f"{commit}^")
    git(checkout, "read-tree", "HEAD")
    places = []
    for path in task["files"]:
        git(checkout, "checkout-index", "--force", "--", path)
        diff = git(checkout, "diff", "-U0", "--diff-filter=MD", "HEAD", commit, "--", path).decode(errors="replace")
        for start, count in _HUNK.findall(diff)[:_HUNKS]:
            first = max(int(start), 1)
            places.append(f"{path}:{first}-{first + max(int(count or 1), 1) - 1}")
    return [*task["files"], *places]


def link_commits(store: Filled, checkout: Path) -> Context:
    """Record the set's memories as the commits that they are, as `learn` would."""
    ids = {key: id_ for id_, keys in store.keys.items() for key in keys}
    width = len(next(iter(ids)))
    hashes = [one for one in git(checkout, "rev-list", "--all").decode().split() if one[:width] in ids]
    records = [
        Capture(key=key_of((one.at, one.message)), project=_PROJECT, at=now(), memory_id=ids[one.hash[:width]])
        for one in read_commits(Git(str(checkout), 600), hashes)
    ]
    with store.ctx.write() as tx:
        activity.put(tx, records)
    return replace(store.ctx, here=Here(_PROJECT, str(checkout)))


def recall(store: Filled, ctx: Context, task: dict[str, Any], query: str, files: list[str]) -> float:
    hits = search(ctx, SearchRequest.of(query=query, files=files, until=task["until"])).results
    found = {key for hit in hits for key in store.keys.get(hit.id, ())}
    return statistics.mean(key in found for key in task["evidence"])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repository", type=Path)
    parser.add_argument("tasks", type=Path, help="what `make-tasks` wrote for that repository")


def run(options: argparse.Namespace) -> None:
    [data], tasks = datasets.load([options.tasks]), json.loads(options.tasks.read_bytes())["questions"]
    with scratch_folder() as checkout, filled(data) as store:
        git(checkout, "clone", "--shared", "--no-checkout", str(options.repository.resolve()), ".")
        # First, since a search with lines stores older commits.
        scores = {"Text and files": [recall(store, store.ctx, one, one["question"], one["files"]) for one in tasks]}
        ctx, seconds = link_commits(store, checkout), []
        for task in tasks:
            files, started = edited_lines(checkout, task, commit_of(task, data)), time.perf_counter()
            scores.setdefault("Text and lines", []).append(recall(store, ctx, task, task["question"], files))
            seconds.append(time.perf_counter() - started)
    print(f"{len(tasks)} tasks", *(f"{way}: {statistics.mean(own):.3f}" for way, own in scores.items()), sep="\n")
    print(f"Seconds with lines: median {statistics.median(seconds):.2f}, most {max(seconds):.2f}")
