"""Every feature through each interface that has it, on a small store and on a large real one.

The argument is the git directory of a repository that publishes its sessions. Both stores are filled by `learn`.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any
from unittest.mock import patch

from playwright.sync_api import sync_playwright

from agent_memory import AgentMemory
from agent_memory.hooks import DURING_A_TURN
from agent_memory.server.tools import TOOLS
from benchmarks import dashboard
from benchmarks.learning import turn_lines
from benchmarks.support.projects import Project
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import scratch_folder
from benchmarks.support.server import Server, serving
from benchmarks.support.timing import Stopwatch
from tests.support.ports import reserved_port

_NAME = "project"
# Commits and sessions.
_SIZES = {"small": (30, 3), "large": (20_000, 1_000)}
_INTERFACES = ("Tool", "Python", "Command", "Hook over HTTP", "Hook command", "Page")
_DOCUMENT = Path(__file__).parents[1] / "docs" / "reference.md"


@dataclass(frozen=True)
class Input:
    """New for each call, so that no cache answers it."""

    number: int
    task: str
    file: str
    line: str
    # Of a note that was just saved.
    id: int


# By feature: the method of the Python API, which is mostly a tool too, with its arguments, and the command's words.
Call = tuple[str, dict[str, Any], list[object]]
_FEATURES: dict[str, Callable[[Input], Call]] = {
    "Save": lambda new: (
        "ingest_memory",
        {"text": (text := f"{new.task}, in {new.file} ({new.number})"), "wait": False},
        ["add", text],
    ),
    "Search": lambda new: ("search_memories", {"query": new.task}, ["search", "--", new.task]),
    "List": lambda _: ("search_memories", {}, ["list"]),
    "Why": lambda new: ("search_memories", {"files": [f"{new.file}:5"]}, ["why", f"{new.file}:5"]),
    "Query": lambda new: ("query_memory", {"question": new.task}, ["query", "--", new.task]),
    "Show": lambda new: ("get_memories", {"ids": [new.id]}, ["show", new.id]),
    "Related": lambda new: ("related_memories", {"id": new.id}, ["related", new.id]),
    "Update": lambda new: (
        "update_memory",
        {"id": new.id, "text": (text := f"Change {new.number}: {new.task}")},
        ["update", new.id, text],
    ),
    "Forget": lambda new: ("forget_memory", {"id": new.id}, ["forget", new.id]),
    "Status": lambda _: ("memory_stats", {}, ["status"]),
    "Brief": lambda _: ("brief", {}, []),
    "Rules": lambda _: ("rules", {}, ["rules"]),
    "Review": lambda _: ("maintain_memory", {"action": "review"}, ["review"]),
    "Find duplicates": lambda _: ("maintain_memory", {"action": "merge_duplicates"}, ["maintain", "merge_duplicates"]),
    "Load a document": lambda new: (
        "load_document",
        {"name": "notes.md", "text": f"{new.task}\n\n{_DOCUMENT.read_text('utf-8')}"},
        ["load", _DOCUMENT],
    ),
    "Read a document": lambda _: (
        "read_document",
        {"name": "notes.md", "pattern": "hook"},
        ["read", "notes.md", "--pattern", "hook"],
    ),
    **{
        f"`{words}`": lambda _, words=words: ("", {}, words.split())
        for words in (
            "--help",
            "install",
            "learn --commits 30",
            "sync",
            "doctor",
            "verify",
            "backup",
            "export --force ../all.jsonl",
        )
    },
}
_FAILURE = "Exit code 1\nerror TS2304: Cannot find name 'store'."
_HOOKS: dict[str, Callable[[Input], tuple[str, dict[str, Any]]]] = {
    "Brief": lambda _: ("SessionStart", {"source": "startup"}),
    "A prompt": lambda new: ("UserPromptSubmit", {"prompt": new.task}),
    "A read of a new file": lambda new: _tool("Read", file_path=f"new/{new.number}.txt"),
    "A read": lambda new: _tool("Read", file_path=new.file),
    "An edit": lambda new: _tool("Edit", file_path=new.file, old_string=new.line, new_string=f"// {new.task}"),
    "A command": lambda new: _tool("Bash", command=f"npm test -- {new.file}"),
    "A failure": lambda new: ("PostToolUseFailure", _tool("Bash", command=f"tsc {new.file}")[1] | {"error": _FAILURE}),
    "Capture a turn": lambda new: ("Stop", {"last_assistant_message": new.task}),
}
_PAGES = {"Search": "search?query=why+did+the+tests+fail", "Show": "memory?id=5", "Related": "graph", "Status": ""}
_PAGES |= {"Rules": "rules", "Review": "review", "Why": "files", "List": "sessions", "Read a document": "documents"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repository", type=Path)
    parser.add_argument("--rounds", type=int, default=15, help="a command that starts the program has a fifth as many")
    parser.add_argument("--interfaces", nargs="+", choices=_INTERFACES, default=_INTERFACES)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the stores here, and use them again")


def run(options: argparse.Namespace) -> None:
    cells: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    with scratch_folder(options.keep) as root:
        for size, counts in _SIZES.items():
            with reserved_port() as port:
                project, watch = _learnt(Project(root / size, port), options.repository.resolve(), *counts), Stopwatch()
                with serving(project.folder, **project.settings) as server:
                    print(f"The {size} store has {server.call('memory_stats')['total_memories']:,} memories.")
                    _Timing(project, server, watch, options.rounds).time(options.interfaces)
            for feature, interface in watch.times:
                cells[feature][interface].append(f"{watch.median((feature, interface)):,.0f}")
    rows = {feature: {name: " / ".join(own[name]) for name in options.interfaces} for feature, own in cells.items()}
    print_table("Median ms, small / large", rows)


def _learnt(project: Project, repository: Path, commits: int, sessions: int) -> Project:
    if not project.root.exists():
        project.check_out(repository, sessions)
        project.run("learn", "--commits", commits)
        project.run("reindex")
    project.run("install", "--url", f"http://127.0.0.1:{project.port}/mcp", "--project", _NAME)
    return project


def _tool(name: str, **arguments: str) -> tuple[str, dict[str, Any]]:
    return "PreToolUse", {"tool_name": name, "tool_input": arguments}


class _Timing:
    def __init__(self, project: Project, server: Server, watch: Stopwatch, rounds: int) -> None:
        self._project, self._server, self._watch, self._rounds = project, server, watch, rounds
        self._inputs = self._new_inputs()

    def time(self, interfaces: list[str]) -> None:
        with ExitStack() as stack:
            stack.enter_context(chdir(self._project.root))
            # Not as `settings`, since the project's checkout is looked up in the environment's state folder.
            stack.enter_context(patch.dict(os.environ, self._project.settings))
            memory = stack.enter_context(AgentMemory(project=_NAME))
            for feature, make in _FEATURES.items():
                for interface in interfaces:
                    self._time_call(feature, interface, make, memory)
        for interface in {"Hook over HTTP", "Hook command"}.intersection(interfaces):
            for _ in range(self._rounds):
                self._time_session(interface)
        if "Page" in interfaces:
            self._time_pages()

    def _time_call(self, feature: str, interface: str, make: Callable[[Input], Call], memory: AgentMemory) -> None:
        for _ in range(max(self._rounds // 5, 1) if interface == "Command" else self._rounds):
            method, arguments, words = make(next(self._inputs))
            time = partial(self._watch.time, (feature, interface))
            if interface == "Tool" and method in TOOLS:
                time(self._server.call, method, project=_NAME, **arguments)
            elif interface == "Python" and method:
                time(getattr(memory, method), **arguments)
            elif interface == "Command" and words:
                time(self._project.run, *words)
            else:
                return

    def _time_session(self, interface: str) -> None:
        new, project = next(self._inputs), self._project
        transcript = project.folder / f"timed-{new.id}.jsonl"
        session = {"session_id": transcript.stem, "cwd": str(project.root), "transcript_path": str(transcript)}
        # As Codex and Gemini CLI run it.
        options = ("--url", f"http://127.0.0.1:{project.port}/mcp", "--project", _NAME, "--start", "--capture")
        for feature, make in _HOOKS.items():
            event, fields = make(new)
            body, time = json.dumps(session | fields), partial(self._watch.time, (feature, interface))
            if event == "Stop":
                transcript.write_text("".join(turn_lines(new.task, new.file, project.root, transcript.stem)))
            if interface == "Hook command":
                time(project.run, "hook", event, *options, input=body)
            elif event in DURING_A_TURN:
                time(self._server.http, f"/hooks?event={event}", body.encode())
            else:
                project.run("hook", event, *options, input=body)
        if interface == "Hook command":
            self._watch.time(("`python -c pass`", interface), subprocess.run, [sys.executable, "-c", "pass"])

    def _time_pages(self) -> None:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            with dashboard.opened(browser, self._project.settings) as tab:
                for feature, url in [*_PAGES.items()] * 3:
                    self._watch.times[feature, "Page"].append(1000 * dashboard.visit(tab, url)[0])

    def _new_inputs(self) -> Iterator[Input]:
        first = self._server.call("memory_stats")["total_memories"]
        for number, task, (file, line) in zip(count(first), cycle(self._project.tasks()), cycle(self._project.lines())):
            yield Input(number, task, file, line, self._server.save(f"Note {number}: {task}", project=_NAME))
