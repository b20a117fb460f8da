"""Spoiling random bytes of a store. `verify` must never call it sound while a text reads differently."""

import random
import shutil
from collections import Counter
from dataclasses import dataclass, field

from agent_memory.errors import AgentMemoryError
from agent_memory.logs import describe_bug
from agent_memory.memory.admin.verify import verify
from agent_memory.memory.context import Context
from agent_memory.server.tools import TOOLS
from benchmarks.faults.notes import note
from benchmarks.faults.processes import Site

_NOTES = 40


@dataclass
class Outcome:
    verdicts: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)


def spoil(site: Site, trials: int, rng: random.Random) -> Outcome:
    outcome, settings = Outcome(), site.without_embedder()
    with site.open(**settings) as app:
        _fill(app.context)
        texts = _texts(app.context)
    sound = site.store.read_bytes()
    # Most of a small store is empty space, where nothing can be learned.
    used = [offset for offset, byte in enumerate(sound) if byte]
    for _ in range(trials):
        spoilt, offset = bytearray(sound), rng.choice(used)
        spoilt[offset] ^= 1 << rng.randrange(8)
        shutil.rmtree(site.store.parent)
        site.store.parent.mkdir()
        site.store.write_bytes(spoilt)
        try:
            with site.open(**settings) as app:
                verdict = _judge(app.context, texts)
        except AgentMemoryError:
            verdict = "refused"
        except Exception as error:
            verdict = "bug"
            outcome.failures.append(f"byte {offset}: {describe_bug(error)}")
        if verdict == "missed":
            outcome.failures.append(f"byte {offset}: a text changed, and the store passed as sound")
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
    return TOOLS[tool].run(ctx, TOOLS[tool].request.parse(arguments)).structured()
