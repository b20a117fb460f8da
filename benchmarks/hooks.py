"""How long each hook takes as a command, against a bare Python, and a tool's hook over HTTP."""

import argparse
import json
import socket
import subprocess
import sys

from agent_memory.hooks import EVENTS
from benchmarks.support import datasets
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import scratch_folder, settings_in
from benchmarks.support.server import run_command, serving
from benchmarks.support.timing import Stopwatch

_BARE = "python -c pass"
_READ = {"tool_name": "Read", "tool_input": {"file_path": "src/app.py"}}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    datasets.add_arguments(parser)
    parser.add_argument("--rounds", type=int, default=60, help="runs of each hook")


def run(options: argparse.Namespace) -> list[str]:
    data, watch = datasets.from_arguments(options)[0], Stopwatch()
    notes = [
        memory | {"project": "shop", "pinned": n < 10, "files": ["src/app.py"] if n % 20 == 19 else []}
        for n, memory in enumerate(data.memories.values())
    ]
    with scratch_folder() as folder:
        (root := folder / "shop").joinpath(".git").mkdir(parents=True)
        (folder / "notes.jsonl").write_text("".join(json.dumps(note, default=str) + "\n" for note in notes))
        run_command(["import", folder / "notes.jsonl"], settings_in(folder), cwd=folder)

        def payload(session: str, prompt: str = "") -> str:
            return json.dumps({"session_id": session, "cwd": str(root), "source": "startup", "prompt": prompt} | _READ)

        def hook(event: str, port: int, given: str, **more: str) -> str:
            settings = settings_in(folder) | {"MEMORY_MCP_PORT": str(port)} | more
            return run_command(["hook", event], settings, cwd=root, input=given)

        with serving(folder) as server:
            # A hook that does nothing would be quick.
            for event in ("SessionStart", "PreToolUse"):
                if "[Memory" not in hook(event, server.port, payload(event), MEMORY_HOOK_WAIT="60"):
                    return [f"{event} recalled nothing."]
            for number in range(options.rounds):
                prompt = data.questions[number % len(data.questions)].question
                watch.time(_BARE, subprocess.run, [sys.executable, "-c", "pass"])
                for event in EVENTS:
                    watch.time(event, hook, event, server.port, payload(f"{event}-{number}", prompt))
                path, body = "/hooks?event=PreToolUse", payload(f"http-{number}").encode()
                if "[Memory" not in watch.time("PreToolUse over HTTP", server.http, path, body)[1]:
                    return ["PreToolUse over HTTP recalled nothing."]
        watch.time("The server is down", hook, "Stop", server.port, payload("down"))
        with socket.create_server(("127.0.0.1", 0)) as hung:
            watch.time("The server hangs", hook, "Stop", hung.getsockname()[1], payload("hung"))
    print_table("Hook", watch.against(_BARE), digits=1)
    return []
