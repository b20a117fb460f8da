"""`learn` on a real repository with a generated transcript, and how long a search takes while it runs.

The turns are worded from the repository's commits. As in Claude Code's own, most bytes are tool output and bookkeeping.
"""

import argparse
import json
import re
import resource
import subprocess
import time
import uuid
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path

from agent_memory.checkout.commits import Commit, commit_ids, read_commits
from agent_memory.checkout.git import Git
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import scratch_folder, settings_in
from benchmarks.support.server import COMMAND, environment, run_command, serving
from benchmarks.support.timing import Stopwatch

_IDLE_SEARCHES = 300
# A hook's searches come one at a time.
_PAUSE_SECONDS = 0.05
_OUTPUT = "    static int limit = 100; /* a line of some file */\n" * 100
_CALLS = 4


def turn_lines(message: str, file: str, root: Path, session: str, at: float | None = None) -> Iterator[str]:
    def line(kind: str, content: object) -> str:
        about = {"uuid": str(uuid.uuid4()), "sessionId": session, "cwd": str(root), "gitBranch": "main"}
        timestamp = datetime.fromtimestamp(at or time.time(), UTC).isoformat()
        return json.dumps({"type": kind, "timestamp": timestamp, "message": {"content": content}} | about) + "\n"

    yield line("user", message.partition("\n")[0])
    for number in range(_CALLS):
        edit = {"name": "Edit", "input": {"file_path": str(root / file)}}
        call = edit if number == 1 else {"name": "Bash", "input": {"command": "make test"}}
        output = (
            f"Exit code 2\n{_OUTPUT}error: test {zlib.crc32(message.encode()):x} failed" if number == 0 else _OUTPUT
        )
        yield line("assistant", [{"type": "tool_use", "id": str(number)} | call])
        yield line(
            "user", [{"type": "tool_result", "tool_use_id": str(number), "content": output, "is_error": not number}]
        )
        yield json.dumps({"type": "api-request-blob", "message": {"content": _OUTPUT * 3}}) + "\n"
    yield line("assistant", [{"type": "text", "text": message}])


def write_transcript(path: Path, commits: Iterator[Commit], root: Path, size: float) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        while file.tell() < size:
            commit = next(commits)
            file.writelines(turn_lines(commit.message, (*commit.files, "README")[0], root, path.stem, commit.at))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repository", type=Path)
    parser.add_argument("--megabytes", type=int, default=200, help="the size of the transcript")


def run(options: argparse.Namespace) -> None:
    root = options.repository.resolve()
    git = Git(str(root), 600)
    commits = list(read_commits(git, commit_ids(git, "HEAD", 2000)))
    with scratch_folder() as folder:
        _learn(root, cycle(commits), options.megabytes, folder)
    with scratch_folder() as folder:
        _search_meanwhile(root, cycle(commit.message.partition("\n")[0] for commit in commits[:300]), folder)


def _learn(root: Path, commits: Iterator[Commit], megabytes: int, folder: Path) -> None:
    homes = dict.fromkeys(("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"), str(folder))
    transcript = folder / "projects" / re.sub("[^A-Za-z0-9]", "-", str(root)) / "long.jsonl"
    rows, watch = {}, Stopwatch()
    for size in (megabytes / 10, megabytes):
        write_transcript(transcript, commits, root, size * 2**20)
        settings = settings_in(folder / str(size)) | homes
        report = json.loads(watch.time(size, run_command, ["learn", "--json"], settings, cwd=root))
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        counts = {name: report[name] for name in ("commits", "episodes")}
        rows[f"{size:g} MB in one transcript"] = counts | {"seconds": watch.median(size) / 1000, "peak MB": peak}
    print_table("learn", rows, digits=0)


def _search_meanwhile(root: Path, questions: Iterator[str], folder: Path) -> None:
    watch = Stopwatch()
    with serving(folder) as server:

        def search(label: str) -> dict[str, object]:
            time.sleep(_PAUSE_SECONDS)
            return watch.time(label, server.call, "search_memories", query=next(questions))

        command, environ = [*COMMAND, "learn", "--no-sessions"], environment(settings_in(folder))
        with subprocess.Popen(command, cwd=root, env=environ, stdout=subprocess.DEVNULL) as learning:
            while learning.poll() is None:
                search("While `learn` runs")
        while "degraded" in search("While the server embeds the rest"):
            pass
        for _ in range(_IDLE_SEARCHES):
            search("Idle afterwards")
    print_table("A search, milliseconds", {str(label): watch.summary(label) for label in watch.times}, digits=0)
