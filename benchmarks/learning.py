"""`learn` on a real repository with generated transcripts, and a capturing hook at the end of a short and a long one.

The turns are worded from the repository's commits. As in Claude Code's own, most bytes are tool output and bookkeeping.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path
from statistics import median

from agent_memory.checkout.commits import Commit, commit_ids, read_commits
from agent_memory.checkout.git import Git
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import settings_in
from tests.support.ports import reserved_port
from tests.support.servers import ProcessServer

_COMMAND = (sys.executable, "-m", "agent_memory")
_OUTPUT = "    static int limit = 100; /* a line of some file */\n" * 100
_CALLS = 4


def turn_lines(commit: Commit, root: Path, session: str) -> Iterator[str]:
    def line(kind: str, content: object) -> str:
        about = {"uuid": str(uuid.uuid4()), "sessionId": session, "cwd": str(root), "gitBranch": "main"}
        at = datetime.fromtimestamp(commit.at, UTC).isoformat()
        return json.dumps({"type": kind, "timestamp": at, "message": {"content": content}} | about) + "\n"

    yield line("user", commit.message.partition("\n")[0])
    for number in range(_CALLS):
        edit = {"name": "Edit", "input": {"file_path": str(root / (commit.files or ("README",))[0])}}
        call = edit if number == 1 else {"name": "Bash", "input": {"command": "make test"}}
        output = f"Exit code 2\n{_OUTPUT}error: test {commit.hash[:7]} failed" if number == 0 else _OUTPUT
        yield line("assistant", [{"type": "tool_use", "id": str(number)} | call])
        yield line(
            "user", [{"type": "tool_result", "tool_use_id": str(number), "content": output, "is_error": not number}]
        )
        yield json.dumps({"type": "api-request-blob", "message": {"content": _OUTPUT * 3}}) + "\n"
    yield line("assistant", [{"type": "text", "text": commit.message}])


def write_transcript(path: Path, commits: Iterator[Commit], root: Path, size: float) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        end = file.tell() + size
        while file.tell() < end:
            file.writelines(turn_lines(next(commits), root, path.stem))


def timed(words: Sequence[str], root: Path, environ: dict[str, str], given: str = "") -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run(
        words, cwd=root, env=os.environ | environ, input=given, text=True, capture_output=True, check=True
    )
    return time.perf_counter() - started, done.stdout


def run(root: Path, megabytes: int, scratch: Path, port: int) -> None:
    git = Git(str(root), 600)
    commits = cycle(list(read_commits(git, commit_ids(git, "HEAD", 2000))))
    environ = settings_in(scratch) | {"XDG_STATE_HOME": str(scratch), "MEMORY_MCP_PORT": str(port)}
    environ |= dict.fromkeys(("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"), str(scratch))
    folder = scratch / "projects" / re.sub("[^A-Za-z0-9]", "-", str(root))
    rows = {}
    for size in (megabytes / 10, megabytes):
        write_transcript(folder / "long.jsonl", commits, root, size * 2**20 - (megabytes / 10 * 2**20 if rows else 0))
        seconds, out = timed([*_COMMAND, "learn", "--json"], root, environ | {"MEMORY_DB": str(scratch / f"{size}.db")})
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        counts = {name: json.loads(out)[name] for name in ("commits", "episodes")}
        rows[f"{size:g} MB in one transcript"] = counts | {"seconds": seconds, "peak MB": peak}
    print_table("learn", rows, digits=0)

    # The server is still embedding what was learnt, as it would be.
    server = ProcessServer(environ | {"MEMORY_DB": str(scratch / f"{megabytes}.db")}, scratch / "server.log")
    try:
        times: dict[str, list[float]] = {"short": [], "long": [], "python -c pass": []}
        for round_ in range(25):
            for name in ("short", "long"):
                write_transcript(path := folder / f"{name}.jsonl", commits, root, 1)
                payload = json.dumps({"session_id": name, "transcript_path": str(path)})
                # The first hook has all the time that it needs to pass over what `learn` has read.
                patient = {"MEMORY_HOOK_WAIT": "600"} if round_ < 10 else {}
                times[name].append(timed([*_COMMAND, "hook", "Stop", "--capture"], root, environ | patient, payload)[0])
            times["python -c pass"].append(timed([sys.executable, "-c", "pass"], root, environ)[0])
    finally:
        server.stop()
    bare = median(times.pop("python -c pass"))
    ratios = {f"A {name} transcript": {"times python -c pass": median(own[10:]) / bare} for name, own in times.items()}
    print_table("The Stop hook", ratios, digits=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--megabytes", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, reserved_port() as port:
        run(options.repository.resolve(), options.megabytes, Path(scratch), port)
