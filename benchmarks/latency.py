"""Search and write latency through HTTP, by store size. All servers run at once and are timed in turns."""

import argparse
import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import psutil

from benchmarks import peers
from benchmarks.peers import service
from benchmarks.support import datasets, splicing
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import scratch_folder
from benchmarks.support.server import serving
from benchmarks.support.timing import Stopwatch

_WARM_UP = 10


@dataclass(frozen=True)
class Contender:
    name: str
    pid: int
    write: Callable[[str], object]
    search: Callable[[str], object]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    datasets.add_arguments(parser)
    peers.add_arguments(parser)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1_000, 10_000, 100_000], metavar="N")
    parser.add_argument("--peer-size", type=int, default=10_000, metavar="N")
    parser.add_argument("--rounds", type=int, default=200, help="of one write and one search")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the stores here, and use them again")


def run(options: argparse.Namespace) -> None:
    sets = datasets.from_arguments(options)
    texts = [memory["text"] for data in sets for memory in data.memories.values()]
    questions = [item.question for data in sets for item in data.questions]
    with ExitStack() as stack:
        root = stack.enter_context(scratch_folder(options.keep))
        contenders = [stack.enter_context(_ours(root, texts, size)) for size in options.sizes]
        if options.peers:
            programs = peers.environment(options, service.NAME)
            contenders.append(stack.enter_context(_peer(root, texts, options.peer_size, programs)))
        watch = _timed(contenders, texts, questions, options.rounds)
        resident = {one.name: {"MB": psutil.Process(one.pid).memory_info().rss >> 20} for one in contenders}
    print_table("Milliseconds", {str(label): watch.summary(label) for label in sorted(watch.times, key=str)}, digits=0)
    print_table("Resident memory", resident, digits=0)


def _filled(folder: Path, fill: Callable[[], None]) -> Path:
    if not (folder / "filled").exists():
        print(f"Filling {folder.name}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        fill()
        (folder / "filled").touch()
    return folder


@contextmanager
def _ours(root: Path, texts: Sequence[str], size: int) -> Iterator[Contender]:
    folder = root / f"agent-memory-{size}"
    with serving(_filled(folder, partial(splicing.fill, folder, texts, size))) as server:
        yield Contender(
            f"agent-memory, {size:,}",
            server.process.pid,
            lambda text: server.call("ingest_memory", text=text, wait=False),
            lambda question: server.call("search_memories", query=question),
        )


@contextmanager
def _peer(root: Path, texts: Sequence[str], size: int, programs: Path) -> Iterator[Contender]:
    folder = root / f"{service.NAME}-{size}"

    fill = partial(service.fill, programs, folder, splicing.with_vectors(texts, size))
    with service.serving(programs, _filled(folder, fill), refusing_similar=True) as server:
        write, search = partial(service.store, server), partial(service.search, server)
        yield Contender(f"{service.NAME}, {size:,}", server.process.pid, write, search)


def _timed(contenders: Sequence[Contender], texts: Sequence[str], questions: Sequence[str], rounds: int) -> Stopwatch:
    """Each search follows a write, so it pays for refreshing what the write invalidated."""
    watch = Stopwatch()
    # New notes on each run: a kept store would take the old ones as repeats, which is quicker.
    notes, chance = splicing.spliced(texts, seed=time.time_ns()), random.Random(0)
    for number, (note, _) in enumerate(islice(notes, _WARM_UP + rounds)):
        question = chance.choice(questions)
        # In a new order each time, since a server can still be busy when its turn is over.
        for one in chance.sample(contenders, len(contenders)):
            watch.time(f"Write: {one.name}", one.write, note)
            watch.time(f"Search: {one.name}", one.search, question)
        if number < _WARM_UP:
            watch.times.clear()
    return watch
