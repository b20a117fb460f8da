"""How far calls, commands, the start and the store's size are from their limits, in turns with other releases."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.support import datasets, serving
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import settings_in

_NOTES, _CALLS, _COMMAND_EVERY, _STARTS = 1500, 200, 20, 7
# The network alone, in a process of its own.
_EMBEDDER = """
import sys
from agent_memory.embedding import DEFAULT_MODEL, onnx
model = onnx.OnnxModel(onnx.locate(DEFAULT_MODEL))
for line in sys.stdin:
    encoded = model.tokenizer.encode(line)
    model.run(encoded.ids, encoded.type_ids)
    print(flush=True)
"""
# A hook calls at once. An MCP client lists the tools first, for which the SDK must be loaded.
_FIRST_METHODS = {"Start to a hook's first search, s": "ping", "and to an MCP client's, s": "tools/list"}


@dataclass
class Release:
    python: str
    folder: Path
    figures: dict[str, float] = field(default_factory=dict)

    def settings(self, store: str) -> dict[str, str]:
        (folder := self.folder / store).mkdir(parents=True, exist_ok=True)
        return settings_in(folder) | {"XDG_STATE_HOME": str(folder)}

    def command(self, store: str, *words: str) -> None:
        environ = os.environ | self.settings(store)
        subprocess.run([self.python, "-m", "agent_memory", *words], env=environ, capture_output=True, check=True)

    def serve(self, store: str, first: str = "tools/list") -> AbstractContextManager[serving.Served]:
        return serving.ours(self.folder / store, self.python, first, **self.settings(store))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--against", nargs="*", default=[], metavar="PYTHON", help="of another release")


def run(options: argparse.Namespace) -> None:
    sets = datasets.from_arguments(options)
    long = [data for data in sets if data.kind == "commits"]
    stores = {"notes and turns": [data for data in sets if data not in long], "commit messages": long}
    with tempfile.TemporaryDirectory() as folder:
        pythons = [sys.executable, *options.against]
        releases = [Release(python, Path(folder, str(number))) for number, python in enumerate(pythons)]
        for store, own in stores.items():
            for release in releases if own else ():
                _fill(release, store, own)
        store = list(stores)[bool(long)]
        questions = [item.question for data in stores[store] for item in data.questions if "\n" not in item.question]
        _time_starts(releases, store)
        _time_calls(releases, store, list(dict.fromkeys(questions))[:_CALLS])
    names = ["This release", *options.against]
    columns = dict(zip(names, (release.figures for release in releases), strict=True))
    print_table("Overhead", {row: {name: own[row] for name, own in columns.items()} for row in releases[0].figures}, 2)


def _fill(release: Release, store: str, sets: Sequence[datasets.DataSet]) -> None:
    texts = sorted({memory["text"] for data in sets for memory in data.memories.values()})
    texts = random.Random(0).sample(texts, min(_NOTES, len(texts)))
    database = Path(release.settings(store)["MEMORY_DB"])
    (notes := database.with_name("notes.jsonl")).write_text("\n".join(json.dumps({"text": text}) for text in texts))
    release.command(store, "migrate")
    empty = database.stat().st_size
    release.command(store, "import", str(notes))
    with release.serve(f"saved {store}") as server:
        for text in texts:
            server.call("ingest_memory", text=text, wait=False)
    for way, own in (("imported", store), ("saved", f"saved {store}")):
        size = Path(release.settings(own)["MEMORY_DB"]).stat().st_size - empty
        release.figures[f"kB for each of {len(texts):,} {store}, {way}"] = size / len(texts) / 1000


def _time_starts(releases: Sequence[Release], store: str) -> None:
    for row, first in _FIRST_METHODS.items():
        seconds = defaultdict(list)
        for _ in range(_STARTS):
            for release in releases:
                started = time.perf_counter()
                with release.serve(store, first):
                    seconds[release.python].append(time.perf_counter() - started)
        for release in releases:
            release.figures[row] = median(seconds[release.python])


def _time_calls(releases: Sequence[Release], store: str, questions: Sequence[str]) -> None:
    seconds: defaultdict[tuple[str, str], list[float]] = defaultdict(list)

    def timed(release: Release, name: str, action: Callable[[], object]) -> None:
        started = time.perf_counter()
        action()
        seconds[release.python, name].append(time.perf_counter() - started)

    with ExitStack() as stack:
        embed = stack.enter_context(_bare_embedder())
        calls = [stack.enter_context(release.serve(store)).call for release in releases]
        for number, text in enumerate(questions):
            for release, call in zip(releases, calls, strict=True):
                timed(release, "an embedding", partial(embed, text))
                timed(release, "Search", partial(call, "search_memories", query=text))
                timed(release, "Write", partial(call, "ingest_memory", text=f"{text} again", wait=False))
                if number % _COMMAND_EVERY == 0:
                    timed(release, "a bare Python", partial(subprocess.run, [release.python, "-c", "pass"]))
                    timed(release, "`search`", partial(release.command, store, "search", "--", text))
                    timed(release, "`--help`", partial(release.command, store, "--help"))
    limits = {
        "Search": "an embedding",
        "Write": "an embedding",
        "`search`": "a bare Python",
        "`--help`": "a bare Python",
    }
    for release in releases:
        for name, limit in limits.items():
            own, least = (median(seconds[release.python, timed_as]) for timed_as in (name, limit))
            release.figures[f"{name}, times {limit}"] = own / least


@contextmanager
def _bare_embedder() -> Iterator[Callable[[str], None]]:
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", _EMBEDDER], stdin=pipe, stdout=pipe, encoding="utf-8") as process:

        def embed(text: str) -> None:
            print(text, file=process.stdin, flush=True)
            process.stdout.readline()

        yield embed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for add in (datasets.add_arguments, add_arguments):
        add(parser)
    run(parser.parse_args())
