"""What was purged, as hashes, so that backups can be cleaned and an import does not bring it back."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import and_, delete, exists, select, update

from agent_memory.records import Memory, now
from agent_memory.store.backend import Tx
from agent_memory.store.queries import documents, history
from agent_memory.store.queries.memories import by_ids, digest, with_digests
from agent_memory.store.tables import memories, purges, shared_notes, waiting_media


@dataclass(frozen=True, slots=True)
class Purged:
    # When each text was purged, by digest and then by project.
    texts: dict[str, dict[str, datetime]] = field(default_factory=dict)
    # Each purged memory's id and `created_at`.
    identities: set[tuple[int, datetime]] = field(default_factory=set)

    def projects_of(self, text: str) -> dict[str, datetime]:
        """Where and when this text was purged."""
        return self.texts.get(digest(text), {})

    def has_memory(self, memory: Memory, texts: Collection[str]) -> bool:
        """For a memory from an export. One that was created after the purge was saved again on purpose."""
        times = (self.projects_of(text).get(memory.project) for text in texts)
        return (memory.id, memory.created_at) in self.identities or any(at and memory.created_at <= at for at in times)


def record(tx: Tx, ids: Collection[int]) -> None:
    """Call this before deleting the memories. It also removes the file names that would outlast them."""
    found, histories = by_ids(tx, ids), history.histories(tx, ids)
    digests = {id_: {digest(memory.text)} for id_, memory in found.items()}
    for id_, versions in histories.items():
        digests[id_].update(digest(version.text) for version in versions)
    kept = _kept_texts(tx, set().union(*digests.values()), besides=ids)
    rows = []
    for id_, memory in found.items():
        own = {one for one in digests[id_] if (memory.project, one) not in kept}
        if memory.role == "document" and (document := documents.by_id(tx, id_)):
            own.add(document.origin_digest or "")
            queued = (waiting_media.c.path == document.origin, waiting_media.c.project == memory.project)
            tx.execute(delete(waiting_media).where(*queued))
        row = {"project": memory.project, "memory_id": id_, "created_at": memory.created_at}
        rows += [row | {"digest": one, "purged_at": max(now(), memory.updated_at)} for one in own or {""}]
    tx.upsert(purges, rows, update=())
    tx.execute(update(shared_notes).where(shared_notes.c.memory_id.in_(list(ids))).values(path=""))


def load(tx: Tx) -> Purged:
    """Without the texts that have been saved again since."""
    is_back = exists().where(and_(memories.c.digest == purges.c.digest, memories.c.project == purges.c.project))
    purged = Purged()
    for row in tx.execute(select(purges).where(~is_back).order_by(purges.c.purged_at)):
        purged.texts.setdefault(row.digest, {})[row.project] = row.purged_at
        purged.identities.add((row.memory_id, row.created_at))
    return purged


def has_file(tx: Tx, project: str, file_digest: str) -> bool:
    """Whether a document with these bytes was purged, and has not been loaded again."""
    purged = select(purges).where(purges.c.project == project, purges.c.digest == file_digest)
    return tx.exists(purged) and not documents.has_file(tx, project, file_digest)


def _kept_texts(tx: Tx, digests: set[str], besides: Collection[int]) -> set[tuple[str, str]]:
    """By project and digest, the texts that a surviving memory has or once had. Its copies must stay."""
    kept = {(one.project, digest(one.text)) for one in with_digests(tx, digests) if one.id not in besides}
    past = history.past_digests(tx)
    for one in digests & past.keys():
        kept |= {(memory.project, one) for memory in by_ids(tx, past[one].difference(besides)).values()}
    return kept
