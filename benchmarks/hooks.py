"""What each hook costs, against a bare interpreter."""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import mean, median

from agent_memory.hooks import EVENTS, RECALL_METHOD
from agent_memory.hooks.transport import Deadline, Server
from agent_memory.installation.destination import absolute_command
from benchmarks.support import datasets
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import settings_in
from tests.support.ports import reserved_port
from tests.support.servers import ProcessServer

BARE = "python -c pass"
SEARCH = "the search alone"
READ = {"tool_name": "Read", "tool_input": {"file_path": "src/app.py"}}


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Wall time, and the CPU time of the processes that it ran, in milliseconds."""
    before, started = os.times(), time.perf_counter()
    work()
    wall, after = time.perf_counter() - started, os.times()
    return 1000 * wall, 1000 * (sum(after[2:4]) - sum(before[2:4]))


def cost(data: datasets.DataSet, rounds: int, folder: Path, port: int) -> None:
    environ = settings_in(folder) | {"MEMORY_MCP_PORT": str(port), "XDG_STATE_HOME": str(folder)}
    (folder / "shop" / ".git").mkdir(parents=True)

    def run(*command: str, prompt: str = "", session: int = 0, **more: str) -> bytes:
        event = json.dumps({"session_id": session, "source": "startup", "prompt": prompt} | READ).encode()
        options = {"cwd": folder / "shop", "env": os.environ | environ | more, "capture_output": True}
        return subprocess.run(command, input=event, check=True, **options).stdout

    notes = [
        memory | {"project": "shop", "pinned": n < 10, "files": ["src/app.py"] if n % 20 == 19 else []}
        for n, memory in enumerate(data.memories.values())
    ]
    (folder / "notes.jsonl").write_text("".join(json.dumps(note) + "\n" for note in notes))
    run(*absolute_command(), "import", str(folder / "notes.jsonl"))
    hook = partial(run, *absolute_command(), "hook")
    server = ProcessServer(environ, folder / "server.log")
    times: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    try:
        caller = Server(server.url, Deadline(3600))
        # This also waits for the embedder to load.
        while (
            "degraded"
            in caller.ask("tools/call", name="search_memories", arguments={"query": "x"})["structuredContent"]
        ):
            time.sleep(0.2)
        assert hook("SessionStart", session=-1, MEMORY_HOOK_WAIT="60"), "the hook printed nothing"
        assert hook("PreToolUse", session=-2, MEMORY_HOOK_WAIT="60"), "the file hook printed nothing"
        for number in range(rounds):
            prompt = data.questions[number % len(data.questions)].question
            times[BARE].append(timed(partial(run, sys.executable, "-c", "pass")))
            times[SEARCH].append(timed(partial(caller.ask, RECALL_METHOD, prompt=prompt, project="shop")))
            for event in EVENTS:
                times[event].append(timed(partial(hook, event, prompt=prompt, session=number)))
    finally:
        server.stop()
    times["server down"].append(timed(partial(hook, "SessionStart")))
    with socket.create_server(("127.0.0.1", 0)) as hung:
        times["server hung"].append(timed(partial(hook, "Stop", MEMORY_MCP_PORT=str(hung.getsockname()[1]))))
    print_table("Hook", _rows(times), digits=1)


def _rows(times: dict[str, Sequence[tuple[float, float]]]) -> dict[str, dict[str, float]]:
    wall = {name: median(sample[0] for sample in samples) for name, samples in times.items()}
    # The system counts CPU time in ticks, so only a mean says anything.
    cpu = {name: mean(sample[1] for sample in samples) for name, samples in times.items()}
    rows = {name: {"median ms": wall[name]} for name in times}
    for event in EVENTS:
        rows[event]["less the search, × bare"] = (wall[event] - wall[SEARCH] * (event == "UserPromptSubmit")) / wall[
            BARE
        ]
        if cpu[BARE]:
            rows[event]["own CPU, × bare"] = cpu[event] / cpu[BARE]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_arguments(parser)
    parser.add_argument("--rounds", type=int, default=60, help="runs of each hook")
    options = parser.parse_args()
    notes = [data for data in datasets.from_arguments(options) if data.kind == "notes"]
    if not notes:
        parser.error("hooks are measured on sets of notes, and none was chosen")
    with tempfile.TemporaryDirectory() as folder, reserved_port() as port:
        cost(notes[0], options.rounds, Path(folder), port)


if __name__ == "__main__":
    main()
