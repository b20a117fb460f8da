"""Which memories are shared under which key, and the state of their files in each checkout."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import delete, select

from agent_memory.records import WRITTEN_ROLES, Kind, Memory
from agent_memory.store.backend import Tx
from agent_memory.store.queries.memories import matching
from agent_memory.store.tables import memories, shared_files, shared_notes


class FileLink(NamedTuple):
    """A file's key and its memory, with the fingerprint of each at the last sync. It stays after both are deleted."""

    key: str
    memory_id: int | None = None
    # The two differ where a secret was redacted, or where the store had the text before the file came.
    file_print: str = ""
    memory_print: str = ""
    # Where they agreed: the checkout, and the file's path in its folder.
    checkout: str = ""
    path: str = ""
    # The most recent values of `file_print`.
    past_prints: tuple[str, ...] = ()
    # The checkout's commit when they agreed. Only a later commit can record the file's removal.
    head: str | None = None
    # The file was written or removed for a change that was made in this store.
    is_own: bool = False


class SeenFile(NamedTuple):
    """The state of a shared file in one checkout, at that checkout's last sync."""

    key: str
    file_print: str
    # Of its path and bytes, so that it need not be parsed again.
    checksum: str
    # If the file differed from its link and was left alone: a checksum of git's references at that time.
    head: str | None = None


def links(tx: Tx, project: str) -> dict[str, FileLink]:
    statement = select(*(shared_notes.c[name] for name in FileLink._fields)).where(shared_notes.c.project == project)
    return {row[0]: FileLink(*row) for row in tx.execute(statement)}


def seen_files(tx: Tx, project: str, checkout: str) -> dict[str, SeenFile]:
    own = (shared_files.c.project == project, shared_files.c.checkout == checkout)
    statement = select(*(shared_files.c[name] for name in SeenFile._fields)).where(*own)
    return {row[0]: SeenFile(*row) for row in tx.execute(statement)}


def put(tx: Tx, project: str, checkout: str, new_links: Collection[FileLink], seen: Collection[SeenFile]) -> None:
    tx.upsert(shared_notes, [link._asdict() | {"project": project} for link in new_links])
    tx.upsert(shared_files, [one._asdict() | {"project": project, "checkout": checkout} for one in seen])


def checkouts(tx: Tx, project: str) -> list[str]:
    statement = select(shared_files.c.checkout).where(shared_files.c.project == project).distinct()
    return list(tx.execute(statement).scalars())


def remove_checkouts(tx: Tx, gone: Collection[str]) -> None:
    tx.execute(delete(shared_files).where(shared_files.c.checkout.in_(gone)))


def of_kind(tx: Tx, project: str, kind: Kind) -> list[Memory]:
    own = (memories.c.project == project, memories.c.kind == kind, memories.c.state == "current")
    return matching(tx, *own, memories.c.role.in_(WRITTEN_ROLES))


def shared_ids(tx: Tx) -> set[int]:
    return set(tx.execute(select(shared_notes.c.memory_id).where(shared_notes.c.file_print != "")).scalars())
