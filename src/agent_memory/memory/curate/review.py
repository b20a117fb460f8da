"""Listing memories to review: those whose code has changed, and those that a later note may have made outdated."""

import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from agent_memory.claims.sentences import sentences
from agent_memory.memory.context import Context
from agent_memory.memory.recall import stale
from agent_memory.memory.write.rivals import THRESHOLD
from agent_memory.records import Edge, Memory
from agent_memory.schemas.curate import Change
from agent_memory.schemas.memories import Hit
from agent_memory.store import Tx, batched
from agent_memory.store.filters import Filters, visible_memories
from agent_memory.store.queries import documents, graph, listing, memories
from agent_memory.text.budget import clip

_BATCH_SIZE = 100
_BATCH_SECONDS = 30
_PREVIEW_TOKENS = 60


def stale_memories(ctx: Context, tx: Tx, scope: Filters, ids: Collection[int]) -> tuple[list[Change], list[str]]:
    found = listing.about_files(tx, visible_memories(tx.access, scope))
    return stale_among(ctx, tx, [one for one in found if not ids or one.id in ids])


def stale_among(ctx: Context, tx: Tx, found: Sequence[Memory]) -> tuple[list[Change], list[str]]:
    """Also returns the projects that could not be checked, because no checkout of them is known on this machine."""
    unknown = {project for project in {one.project for one in found} if not stale.checkout_of(ctx, tx, project)}
    changes = []
    for batch in batched([one for one in found if one.project not in unknown], _BATCH_SIZE):
        names = documents.names(tx, [one.id for one in batch])
        hits = [Hit.of(one, document=names.get(one.id), files=one.files) for one in batch]
        reasons = stale.stale_among(ctx, tx, hits, _BATCH_SECONDS)
        changes += [_stale(tx, one, reasons[one.id]) for one in batch if one.id in reasons]
    return changes, sorted(unknown)


def unsettled_rivals(tx: Tx, scope: Filters, ids: Collection[int]) -> list[Edge]:
    """Likeliest first."""
    links = graph.rivals_among(tx, visible_memories(tx.access, scope), THRESHOLD)
    return sorted((link for link in links if not ids or link.source_id in ids), key=lambda link: -link.weight)


def describe_rivals(tx: Tx, links: Sequence[Edge]) -> list[Change]:
    notes = memories.by_ids(tx, {id_ for link in links for id_ in (link.source_id, link.target_id)})
    return [_rival(notes[link.source_id], notes[link.target_id], link.reason or "") for link in links]


def command_to_drop(note_id: int, text: str, sentence: str) -> str:
    """The command that removes the sentence, or forgets the note if that is its only sentence."""
    if len(sentences(text)) == 1:
        return _command("forget", note_id)
    return _command("update", note_id, f"--old={sentence}", "--new=")


def _rival(older: Memory, newer: Memory, sentence: str) -> Change:
    return Change(
        id=older.id,
        change="rival",
        text=_preview(sentence),
        newer=newer.id,
        reason=f"Memory {newer.id} may outdate it: {_preview(newer.text)}",
        command=command_to_drop(older.id, older.text, sentence),
    )


def _stale(tx: Tx, memory: Memory, reason: str) -> Change:
    command = _reload(tx, memory) if memory.role == "document" else _correction(memory, reason)
    return Change(id=memory.id, change="stale", text=_preview(memory.text), reason=reason, command=command)


def _reload(tx: Tx, memory: Memory) -> str:
    document = documents.require(tx, memory.id)
    if not (document.origin and Path(document.origin).is_file()):
        return _command("forget", memory.id)
    return _command("load", document.origin, f"--name={document.name}", f"--project={memory.project}")


def _correction(note: Memory, reason: str) -> str:
    """The command that fixes the note. It has placeholders, unless a file was renamed and the new text is known."""
    for old in note.files:
        if new := reason.partition(f"{old} is now ")[2].partition("; ")[0]:
            if note.text.count(old) == 1:
                return _command("update", note.id, f"--old={old}", f"--new={new}")
            if old not in note.text:
                return _command("update", note.id, *(f"--file={new if path == old else path}" for path in note.files))
    return _command("update", note.id, "--old=OLD TEXT", "--new=NEW TEXT")


def _command(*words: object) -> str:
    return shlex.join(("agent-memory", *map(str, words)))


def _preview(text: str) -> str:
    return " ".join(clip(text, _PREVIEW_TOKENS).split())
