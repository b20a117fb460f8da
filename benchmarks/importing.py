"""How fast `import` is, beside the rate at which the embedder alone gets through the same texts."""

import argparse
import json
import random
from pathlib import Path

from agent_memory.embedding import Embedder
from agent_memory.memory.context import Context
from agent_memory.memory.transfer.exporting import export
from agent_memory.memory.transfer.importing import BATCH, import_file
from agent_memory.schemas.transfer import ExportRequest, ImportRequest
from benchmarks.support import datasets
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import opened, scratch_folder
from benchmarks.support.timing import Stopwatch

_BARE = "the embedder alone"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    datasets.add_arguments(parser)
    parser.add_argument("--size", type=int, help="notes in the file; by default as many as the data has")
    parser.add_argument("--rounds", type=int, default=3, help="the median of this many is shown")


def run(options: argparse.Namespace) -> None:
    notes, embedder, watch = _notes(datasets.from_arguments(options), options.size), Embedder(), Stopwatch()
    if not embedder.wait(None):
        raise SystemExit(embedder.problem)
    for _ in range(options.rounds):
        _round(embedder, notes, watch)
    rows = {str(step): {"notes a second": 1000 * len(notes) / watch.median(step)} for step in watch.times}
    print_table(f"{len(notes):,} notes", rows, digits=0)


def _notes(sets: list[datasets.DataSet], size: int | None) -> list[dict[str, str]]:
    """The data's own notes; when they run out, thirds of three of them joined."""
    given = [memory for data in sets for memory in data.memories.values()]
    notes, rng = {note["text"]: note for note in given[:size]}, random.Random(0)
    while len(notes) < (size or 0):
        first, second, third = (note["text"].split() for note in rng.sample(given, 3))
        text = " ".join(
            first[: len(first) // 3] + second[len(second) // 3 : -len(second) // 3] + third[-len(third) // 3 :]
        )
        notes[text] = rng.choice(given) | {"text": text}
    return list(notes.values())


def _round(embedder: Embedder, notes: list[dict[str, str]], watch: Stopwatch) -> None:
    def import_into(ctx: Context, path: Path, expected: int) -> None:
        reply = import_file(ctx, ImportRequest.of(path=path))
        if reply.stored != expected or reply.rejected:
            raise SystemExit(reply.readable())

    texts = [note["text"] for note in notes]
    with scratch_folder() as folder, opened(embedder=embedder) as first, opened(embedder=embedder) as second:
        lines, exported = folder / "notes.jsonl", folder / "export.jsonl"
        lines.write_text("".join(json.dumps(note, default=str) + "\n" for note in notes), "utf-8")
        watch.time(_BARE, lambda: [embedder.embed(texts[at : at + BATCH]) for at in range(0, len(texts), BATCH)])
        watch.time("import of notes", import_into, first, lines, len(notes))
        watch.time("the same import again", import_into, first, lines, 0)
        watch.time("export", export, first, ExportRequest.of(path=exported))
        watch.time("import of that export", import_into, second, exported, len(notes))
