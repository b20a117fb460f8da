"""How fast `import` is, as a share of the rate at which the embedder alone gets through the same texts."""

import argparse
import json
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median

from agent_memory.app import App
from agent_memory.config import load_settings
from agent_memory.embedding import Embedder
from agent_memory.memory.context import Context
from agent_memory.memory.transfer.exporting import export
from agent_memory.memory.transfer.importing import BATCH, import_file
from agent_memory.schemas.transfer import ExportRequest, ImportRequest
from benchmarks.support import datasets
from benchmarks.support.scratch import settings_in

TARGET = 0.8
BARE, NOTES = "the embedder alone", "import of notes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", type=Path, default=[datasets.OWN_DATA], help="data files or folders")
    parser.add_argument("--size", type=int, help="notes in the file; by default as many as the data has")
    parser.add_argument("--rounds", type=int, default=3, help="the median of this many is shown")
    options = parser.parse_args()
    notes = _notes(options.data, options.size)
    embedder = Embedder()
    if not embedder.wait(None):
        raise SystemExit(embedder.problem)
    rounds = [_round(embedder, notes) for _ in range(options.rounds)]
    words = median(len(note["text"].split()) for note in notes)
    print(f"{len(notes):,} notes of {words:.0f} words (median), {options.rounds} rounds\n")
    print("| Step | Notes a second | Of the embedder's rate | The same by CPU time |\n|---|---|---|---|")
    shares = {}
    for step in rounds[0]:
        wall, cpu = (median(one[BARE][clock] / one[step][clock] for one in rounds) for clock in (0, 1))
        shares[step] = wall
        print(f"| {step} | {len(notes) / median(one[step][0] for one in rounds):,.0f} | {wall:.0%} | {cpu:.0%} |")
    if shares[NOTES] < TARGET:
        raise SystemExit(f"Import is below {TARGET:.0%} of the embedder's rate.")


def _notes(paths: list[Path], size: int | None) -> list[dict[str, str]]:
    """The data's own notes; when they run out, thirds of three of them joined."""
    given = [memory for data in datasets.load(paths) for memory in data.memories.values()]
    notes, rng = {note["text"]: note for note in given[:size]}, random.Random(0)
    while len(notes) < (size or 0):
        first, second, third = (note["text"].split() for note in rng.sample(given, 3))
        text = " ".join(
            first[: len(first) // 3] + second[len(second) // 3 : -len(second) // 3] + third[-len(third) // 3 :]
        )
        notes[text] = rng.choice(given) | {"text": text}
    return list(notes.values())


def _round(embedder: Embedder, notes: list[dict[str, str]]) -> dict[str, list[float]]:
    """Seconds of each step, by the clock and of CPU."""
    seconds: dict[str, list[float]] = {}

    def timed(step: str, action: Callable[[], object]) -> None:
        wall, cpu = time.perf_counter(), time.process_time()
        action()
        seconds[step] = [time.perf_counter() - wall, time.process_time() - cpu]

    def bring_in(ctx: Context, path: Path, expected: int) -> None:
        reply = import_file(ctx, ImportRequest.of(path=path))
        if reply.stored != expected or reply.rejected:
            raise SystemExit(reply.readable())

    texts = [note["text"] for note in notes]
    with tempfile.TemporaryDirectory() as name, _store(embedder) as first, _store(embedder) as second:
        lines, exported = Path(name) / "notes.jsonl", Path(name) / "export.jsonl"
        lines.write_text("".join(json.dumps(note) + "\n" for note in notes), "utf-8")
        timed(BARE, lambda: [embedder.embed(texts[start : start + BATCH]) for start in range(0, len(texts), BATCH)])
        timed(NOTES, lambda: bring_in(first, lines, len(notes)))
        timed("the same import again", lambda: bring_in(first, lines, 0))
        timed("export", lambda: export(first, ExportRequest.of(path=exported)))
        timed("import of that export", lambda: bring_in(second, exported, len(notes)))
    return seconds


@contextmanager
def _store(embedder: Embedder) -> Iterator[Context]:
    with tempfile.TemporaryDirectory() as folder, App(load_settings(settings_in(Path(folder)))) as app:
        yield replace(app.context, embedder=embedder)


if __name__ == "__main__":
    main()
