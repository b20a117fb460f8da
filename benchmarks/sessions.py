"""What our hooks add to each tool call of the real Claude Code, and how soon `learn`'s backlog is embedded.

The argument is the git directory of a repository that publishes its sessions. The model is scripted and answers at
once, so a call's time runs from one of its requests to the next. The same calls are made with and without hooks.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.support import datasets, splicing
from benchmarks.support.projects import Project
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import scratch_folder
from benchmarks.support.server import Server, serving
from benchmarks.support.timing import Stopwatch, wait_for
from tests.support.node import FOLDER
from tests.support.ports import reserved_port
from tests.support.scripted_clients import ScriptedModel, claude_variables

Call = tuple[str, dict[str, Any]]
_FILES_PER_SESSION = 10
_WITHOUT, _BUSY, _IDLE = "Without hooks", "While the backlog is embedded", "With all embedded"
_PATIENCE_SECONDS = 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repository", type=Path)
    datasets.add_arguments(parser)
    parser.add_argument("--notes", type=int, default=100_000, help="spliced from the data, beside what is learnt")
    parser.add_argument("--transcripts", type=int, default=270)
    parser.add_argument("--rounds", type=int, default=10, help="sessions of 30 calls in each state")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the store of notes here, and use it again")


def run(options: argparse.Namespace) -> list[str]:
    texts = [memory["text"] for data in datasets.from_arguments(options) for memory in data.memories.values()]
    with scratch_folder(options.keep) as kept, scratch_folder() as folder, reserved_port() as port:
        if not (notes := kept / f"notes-{options.notes}" / "memory.db").exists():
            splicing.fill(notes.parent, texts, options.notes)
        shutil.copy(notes, folder)
        project = Project(folder, port)
        project.check_out(options.repository.resolve(), options.transcripts)
        project.run("install")
        with serving(folder, **project.settings) as server:
            _time_learning(project, server)
        # With no server, `learn` has left all but the newest to the next one.
        for file in folder.glob("memory.db*"):
            file.unlink()
        shutil.copy(notes, folder)
        project.run("learn")
        with serving(folder, **project.settings, until_embedded=False) as server:
            return _time_calls(project, server, options.rounds)


def _time_learning(project: Project, server: Server) -> None:
    started = time.perf_counter()
    learnt = json.loads(project.run("learn", "--json"))
    figures = {name: learnt.get(name, 0) for name in ("commits", "episodes", "unembedded")}
    figures["seconds until it ends"] = time.perf_counter() - started
    wait_for(lambda: not _has_backlog(server), 1, _PATIENCE_SECONDS)
    print_table("", {"`learn`": figures | {"until full recall": time.perf_counter() - started}}, digits=0)


def _has_backlog(server: Server) -> bool:
    return "degraded" in server.call("search_memories", query="ready")


def _time_calls(project: Project, server: Server, rounds: int) -> list[str]:
    watch, told = Stopwatch(), 0
    sessions = list(islice(_sessions(project), rounds))
    for prompt, calls in sessions:
        times, _ = _play(project, prompt, calls, has_hooks=True)
        if not _has_backlog(server):
            break
        _note(watch, _BUSY, calls, times)
    wait_for(lambda: not _has_backlog(server), 1, _PATIENCE_SECONDS)
    for prompt, calls in sessions:
        _note(watch, _WITHOUT, calls, _play(project, prompt, calls, has_hooks=False)[0])
        times, sent = _play(project, prompt, calls, has_hooks=True)
        _note(watch, _IDLE, calls, times)
        told += "[Memory " in sent
    rows = {}
    for (state, tool), own in sorted(watch.times.items(), key=str):
        figures = np.percentile(own, (50, 99))
        added = figures - np.percentile(watch.times[_WITHOUT, tool], (50, 99))
        rows[f"{state}: {tool}"] = {"calls": len(own), "median": figures[0], "99%": figures[1]}
        rows[f"{state}: {tool}"] |= {"added to the median": added[0], "to the 99%": added[1]}
    print_table("Milliseconds a call", rows, digits=0)
    return [] if told else ["The hooks recalled nothing in any session."]


def _note(watch: Stopwatch, state: str, calls: Sequence[Call], times: Sequence[float]) -> None:
    for (tool, _), milliseconds in zip(calls, times, strict=True):
        watch.times[state, tool].append(milliseconds)
        watch.times[state, "all"].append(milliseconds)


def _sessions(project: Project) -> Iterator[tuple[str, list[Call]]]:
    """Each reads a file, changes a line of it and runs a command, and then the next."""
    # Claude Code asks before it edits its own folder, and some other hidden ones.
    lines = cycle((name, line) for name, line in project.lines() if "/." not in f"/{name}")
    for task in cycle(project.tasks()):
        calls: list[Call] = []
        for name, line in islice(lines, _FILES_PER_SESSION):
            file = {"file_path": str(project.root / name)}
            calls += [("Read", file), ("Edit", file | {"old_string": line, "new_string": f"{line} // {task}"})]
            calls.append(("Bash", {"command": f"git add -- '{name}'"}))
        yield task, calls


def _play(project: Project, prompt: str, calls: Sequence[Call], *, has_hooks: bool) -> tuple[list[float], str]:
    """Each call's milliseconds, and the model's last request."""
    command = [FOLDER / "node_modules/.bin/claude", "-p", prompt, "--allowedTools", "Read,Edit,Bash"]
    command += ["--settings", json.dumps({"disableAllHooks": not has_hooks}), "--strict-mcp-config"]
    # Not the repository's own settings, whose hooks may run anything.
    command += ["--setting-sources", "user,local"]
    with ScriptedModel() as model:
        model.queue[:] = calls
        # With none of the user's own variables, which may hold an account.
        environ = {"PATH": os.environ["PATH"], "HOME": str(project.folder)} | project.settings | claude_variables(model)
        subprocess.run(
            command, cwd=project.root, env=environ, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
    project.git("reset", "--quiet", "--hard")
    sent = json.dumps(model.requests[-1])
    if failed := re.search(r'.{0,300}"is_error": true', sent):
        raise SystemExit(f"A call failed in Claude Code: {failed[0]}")
    if model.queue:
        raise SystemExit("Claude Code did not make every call.")
    return [1000 * (later - earlier) for earlier, later in pairwise(model.asked_at)][: len(calls)], sent
