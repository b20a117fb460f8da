"""Calls against a bare embedding, commands against a bare Python, the time to start, and disk use for each memory."""

import argparse
import json
import random
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from agent_memory.embedding import DEFAULT_MODEL, onnx
from benchmarks.support import datasets
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import scratch_folder, settings_in
from benchmarks.support.server import run_command, serving
from benchmarks.support.timing import Stopwatch

_CALLS, _COMMAND_EVERY = 200, 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    datasets.add_arguments(parser)
    parser.add_argument("--size", type=int, default=1500, help="memories in the store")
    parser.add_argument("--starts", type=int, default=7, help="how often the server is started")


def run(options: argparse.Namespace) -> None:
    sets = datasets.from_arguments(options)
    texts = sorted({memory["text"] for data in sets for memory in data.memories.values()})
    texts = random.Random(0).sample(texts, min(options.size, len(texts)))
    questions = dict.fromkeys(item.question for data in sets for item in data.questions if "\n" not in item.question)
    with scratch_folder() as folder:
        figures = _kilobytes(folder, texts)
        figures["Seconds from a start to the first search"] = median(_start(folder) for _ in range(options.starts))
        figures |= _time_calls(folder, list(questions)[:_CALLS])
    print_table("Overhead", {name: {"": value} for name, value in figures.items()}, digits=2)


def _kilobytes(folder: Path, texts: Sequence[str]) -> dict[str, float]:
    (notes := folder / "notes.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    run_command(["migrate"], settings_in(folder))
    empty = (folder / "memory.db").stat().st_size
    run_command(["import", notes], settings_in(folder), cwd=folder)
    with serving(folder / "saved") as server:
        for text in texts:
            server.save(text)
    stores = {"imported": folder / "memory.db", "saved": folder / "saved" / "memory.db"}
    return {f"kB a memory, {way}": (file.stat().st_size - empty) / len(texts) / 1000 for way, file in stores.items()}


def _start(folder: Path) -> float:
    started = time.perf_counter()
    with serving(folder):
        return time.perf_counter() - started


def _time_calls(folder: Path, questions: Sequence[str]) -> dict[str, float]:
    model, watch = onnx.OnnxModel(onnx.locate(DEFAULT_MODEL)), Stopwatch()

    def embed(text: str) -> None:
        encoded = model.tokenizer.encode(text)
        model.run(encoded.ids, encoded.type_ids)

    with serving(folder) as server:
        settings = settings_in(folder) | {"MEMORY_MCP_PORT": str(server.port)}
        for number, text in enumerate(questions):
            watch.time("an embedding", embed, text)
            watch.time("Search", server.ids, text)
            watch.time("Write", server.save, f"{text} again")
            if number % _COMMAND_EVERY == 0:
                watch.time("a bare Python", subprocess.run, [sys.executable, "-c", "pass"])
                watch.time("`search`", run_command, ["search", "--", text], settings, cwd=folder)
                watch.time("`--help`", run_command, ["--help"], settings)
    bounds = {"an embedding": ("Search", "Write"), "a bare Python": ("`search`", "`--help`")}
    return {
        f"{name}, × {bound}": watch.median(name) / watch.median(bound) for bound, own in bounds.items() for name in own
    }
