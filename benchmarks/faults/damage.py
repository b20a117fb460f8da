"""Flip random bits in a store. `verify` must never pass while a text has changed."""

import argparse
import random
import shutil
from collections import Counter
from dataclasses import dataclass, field

from agent_memory import operations
from agent_memory.errors import AgentMemoryError
from agent_memory.logs import describe_bug
from agent_memory.memory.admin.verify import verify
from agent_memory.memory.context import Context
from benchmarks.faults.notes import note
from benchmarks.support.site import Site, scratch_site

_NOTES = 40


@dataclass
class Outcome:
    verdicts: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)


def flip_bits(site: Site, trials: int, rng: random.Random) -> Outcome:
    outcome, settings = Outcome(), site.without_embedder()
    with site.open(**settings) as app:
        _fill(app.context)
        texts = _texts(app.context)
    intact = site.store.read_bytes()
    # Most of a small store is empty space, where nothing can be learned.
    used = [offset for offset, byte in enumerate(intact) if byte]
    for _ in range(trials):
        damaged, offset = bytearray(intact), rng.choice(used)
        damaged[offset] ^= 1 << rng.randrange(8)
        shutil.rmtree(site.store.parent)
        site.store.parent.mkdir()
        site.store.write_bytes(damaged)
        try:
            with site.open(**settings) as app:
                verdict = _judge(app.context, texts)
        except AgentMemoryError:
            verdict = "refused"
        except Exception as error:
            verdict = "bug"
            outcome.failures.append(f"byte {offset}: {describe_bug(error)}")
        if verdict == "missed":
            outcome.failures.append(f"byte {offset}: a text changed, and the store passed `verify`")
        outcome.verdicts[verdict] += 1
    return outcome


def _judge(ctx: Context, texts: list[str]) -> str:
    reply = verify(ctx, repair=True)
    if not reply.ok:
        return "reported"
    if _texts(ctx) != texts:
        return "missed"
    return "repaired" if reply.repaired else "in no text"


def _fill(ctx: Context) -> None:
    for number in range(_NOTES):
        _call(ctx, "ingest_memory", text=note(number), tags=["night"], wait=False)
    for memory_id in range(1, _NOTES, 4):
        _call(ctx, "update_memory", id=memory_id, text=note(_NOTES + memory_id))
    _call(ctx, "load_document", name="journal", text="\n".join(map(note, range(_NOTES))))


def _texts(ctx: Context) -> list[str]:
    memories = _call(ctx, "get_memories", ids=list(range(1, _NOTES + 1)), history=True)["memories"]
    versions = [version["text"] for memory in memories for version in (memory, *memory["versions"])]
    return [*versions, _call(ctx, "read_document", name="journal", lines=f"1-{_NOTES}")["text"]]


def _call(ctx: Context, tool: str, /, **arguments: object) -> dict:
    return operations.run(operations.SERVED[tool], ctx, arguments).structured()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trials", type=int, default=500, help="each flips one bit")
    parser.add_argument("--seed", type=int, default=0)


def run(options: argparse.Namespace) -> list[str]:
    with scratch_site() as site:
        outcome = flip_bits(site, options.trials, random.Random(options.seed))
    print(", ".join(f"{count} {verdict}" for verdict, count in outcome.verdicts.most_common()))
    return outcome.failures
