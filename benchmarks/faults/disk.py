"""Filling a real disk under a running server, and freeing it again."""

import argparse
import itertools
import random
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.faults.notes import identifier, note
from benchmarks.support.server import Server, ToolError
from benchmarks.support.site import Site, scratch_site

LARGEST_DISK = 512 * 2**20


@dataclass
class Outcome:
    acknowledged: dict[int, str] = field(default_factory=dict)
    refusals: int = 0
    failures: list[str] = field(default_factory=list)


def fill_and_free(site: Site, disk: Path, rounds: int, rng: random.Random) -> Outcome:
    """Each round leaves another amount free, so that the disk runs out at another point of a write."""
    if shutil.disk_usage(disk).total > LARGEST_DISK:
        raise SystemExit(f"{disk} is on a disk of over {LARGEST_DISK >> 20} MB. Give it a small one, such as a tmpfs.")
    outcome, numbers = Outcome(), itertools.count()
    with tempfile.TemporaryDirectory(dir=disk) as folder:
        site.environ["MEMORY_DB"] = str(Path(folder, "memory.db"))
        server, filler = site.serve(), Path(folder, "filler")
        outcome.acknowledged[server.save(note(next(numbers)))] = note(0)
        for _ in range(rounds):
            with suppress(OSError):
                filler.write_bytes(bytes(max(0, shutil.disk_usage(disk).free - rng.randrange(200_000))))
            refused = _write_until_refused(server, numbers, outcome)
            if site.succeeds("backup"):
                outcome.failures.append("a backup onto the full disk claimed to succeed")
            filler.unlink()
            outcome.acknowledged[server.save(refused)] = refused
            if server.http("/health")[0] != 200:
                outcome.failures.append("/health did not recover")
        server.kill()
        server = site.serve()
        for memory_id, text in outcome.acknowledged.items():
            if server.call("get_memories", ids=[memory_id])["memories"][0]["text"] != text:
                outcome.failures.append(f"Memory {memory_id} is lost")
        server.kill()
        outcome.failures += site.problems()
    return outcome


def _write_until_refused(server: Server, numbers: "itertools.count[int]", outcome: Outcome) -> str:
    while True:
        text = note(next(numbers))
        try:
            outcome.acknowledged[server.save(text)] = text
        except ToolError as error:
            outcome.refusals += 1
            if "disk is full" not in str(error):
                outcome.failures.append(f"an unclear refusal: {error}")
            break
    if server.ids(identifier(0), limit=1) != [min(outcome.acknowledged)]:
        outcome.failures.append("a search failed on the full disk")
    if server.http("/health")[0] != 503:
        outcome.failures.append("/health did not report the full disk")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="on a small disk of its own, which is filled")
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)


def run(options: argparse.Namespace) -> list[str]:
    with scratch_site() as site:
        outcome = fill_and_free(site, options.folder, options.rounds, random.Random(options.seed))
    print(f"{outcome.refusals} refusals, {len(outcome.acknowledged):,} writes: {len(outcome.failures)} failures.")
    return outcome.failures
