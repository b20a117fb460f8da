"""Documents by name, id and origin, and the files that the inbox and the media queue track."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, and_, delete, func, select, update

from agent_memory.errors import NotFoundError
from agent_memory.records import GLOBAL, Memory, now
from agent_memory.store.backend import Tx
from agent_memory.store.filters import in_scope, permitted
from agent_memory.store.queries import memories as memory_rows
from agent_memory.store.queries.document_texts import StoredText, text_of_row
from agent_memory.store.tables import document_texts, documents, inbox_files, memories, waiting_media

_IS_CURRENT_TEXT = and_(document_texts.c.memory_id == memories.c.id, document_texts.c.revision == memories.c.revision)
# A document whose first load has not finished has no present text, and so is in no result.
_JOINED = documents.join(memories).join(document_texts, _IS_CURRENT_TEXT)
_TEXT_COLUMNS = [column for column in document_texts.c if column.name != "outline"]
_LABELS = ("name", "library", "version", "origin", "origin_digest")


@dataclass(frozen=True, slots=True, kw_only=True)
class Document:
    memory: Memory
    name: str
    library: str | None
    version: str | None
    # A path on the machine that loaded it. Only the owner may see it.
    origin: str | None
    origin_digest: str | None
    text: StoredText


class NameOwner(NamedTuple):
    memory_id: int
    origin: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class InboxFile:
    path: str
    signature: str
    digest: str | None = None
    # A file that is "taken" may still have a `reason`, which is then a warning.
    status: Literal["loading", "taken", "skipped", "failed"]
    reason: str | None = None
    attempts: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class WaitingMedia:
    path: str
    project: str
    digest: str
    name: str
    replaces: bool
    source: str
    tags: tuple[str, ...]
    library: str | None
    version: str | None
    author: str | None
    reason: str
    attempts: int = 0
    due_at: datetime | None
    may_send: bool


def names(tx: Tx, memory_ids: Collection[int]) -> dict[int, str]:
    """The names of those of the memories that are documents."""
    if not memory_ids:
        return {}
    statement = select(documents.c.memory_id, documents.c.name).join(memories).where(permitted(tx.access))
    rows = tx.execute(statement.where(documents.c.memory_id.in_(list(memory_ids))))
    return {row.memory_id: row.name for row in rows}


def find(tx: Tx, name: str, project: str | None) -> list[Document]:
    """The documents of this name that a read in the project sees, in any state: its own first, then the global one."""
    found = _matching(tx, documents.c.name == name, in_scope(tx.access, project))
    return sorted(found, key=lambda item: (item.memory.project != project, item.memory.project != GLOBAL))


def named(tx: Tx, name: str, project: str) -> Document | None:
    """In exactly this project, and in any state."""
    return next(iter(_matching(tx, documents.c.name == name, memories.c.project == project)), None)


def require(tx: Tx, memory_id: int) -> Document:
    if document := by_id(tx, memory_id):
        return document
    raise NotFoundError(f"Document {memory_id} is gone. Load it again.")


def by_id(tx: Tx, memory_id: int) -> Document | None:
    return next(iter(_matching(tx, memories.c.id == memory_id)), None)


def from_origin(tx: Tx, origin: str, project: str) -> list[Document]:
    return _matching(tx, documents.c.origin == origin, memories.c.project == project)


def has_file(tx: Tx, project: str, file_digest: str) -> bool:
    return bool(_matching(tx, documents.c.origin_digest == file_digest, memories.c.project == project))


def from_folder(tx: Tx, prefix: str, project: str) -> list[Document]:
    """The current documents whose origin starts with the prefix."""
    inside = func.substr(documents.c.origin, 1, len(prefix)) == prefix
    return _matching(tx, inside, memories.c.project == project, memories.c.state == "current")


def current(tx: Tx, project: str | None, *, offset: int = 0, limit: int | None = None) -> list[Document]:
    return _matching(tx, in_scope(tx.access, project), memories.c.state == "current", offset=offset, limit=limit)


def current_names(tx: Tx, project: str | None) -> list[str]:
    statement = select(documents.c.name).join(memories).where(in_scope(tx.access, project))
    return list(tx.execute(statement.where(memories.c.state == "current").order_by(documents.c.name)).scalars())


def count_current(tx: Tx, project: str | None) -> int:
    statement = select(func.count()).select_from(_JOINED).where(in_scope(tx.access, project))
    return int(tx.execute(statement.where(memories.c.state == "current")).scalar_one())


def name_owner(tx: Tx, name: str, project: str) -> NameOwner | None:
    """The document that has the name in exactly this project, even during its first load."""
    statement = select(documents.c.memory_id, documents.c.origin).join(memories).where(permitted(tx.access))
    row = tx.execute(statement.where(documents.c.name == name, memories.c.project == project)).first()
    return NameOwner(row.memory_id, row.origin) if row else None


def label(tx: Tx, memory_id: int, name: str, **labels: str | None) -> None:
    """Name a document, and set any of library, version, origin and origin_digest."""
    tx.upsert(documents, [{"memory_id": memory_id, "name": name, **labels}])


def inbox_state(tx: Tx, *, only_with_reason: bool = False) -> dict[str, InboxFile]:
    statement = select(inbox_files).order_by(inbox_files.c.path)
    rows = tx.execute(statement.where(inbox_files.c.reason.is_not(None)) if only_with_reason else statement)
    return {row.path: InboxFile(**row._mapping) for row in rows}


def inbox_file(tx: Tx, path: str) -> InboxFile | None:
    row = tx.execute(select(inbox_files).where(inbox_files.c.path == path)).first()
    return InboxFile(**row._mapping) if row else None


def put_inbox_file(tx: Tx, file: InboxFile) -> None:
    tx.upsert(inbox_files, [asdict(file)])


def drop_inbox_files(tx: Tx, paths: Collection[str]) -> None:
    for path in paths:
        tx.execute(delete(inbox_files).where(inbox_files.c.path == path))
        tx.execute(delete(waiting_media).where(waiting_media.c.path == path))


def list_waiting(tx: Tx) -> list[WaitingMedia]:
    rows = tx.execute(select(waiting_media).order_by(waiting_media.c.path, waiting_media.c.project))
    return [WaitingMedia(**row._mapping) for row in rows if tx.access.allows(row.project)]


def next_waiting(tx: Tx) -> WaitingMedia | None:
    statement = select(waiting_media).where(waiting_media.c.may_send, waiting_media.c.due_at <= now())
    row = tx.execute(statement.order_by(waiting_media.c.due_at).limit(1)).first()
    return WaitingMedia(**row._mapping) if row else None


def allow_sending(tx: Tx, reason: str) -> int:
    """Queue the media that was held back. Returns how many files that is."""
    statement = update(waiting_media).where(~waiting_media.c.may_send)
    return tx.execute(statement.values(may_send=True, reason=reason, attempts=0, due_at=now())).rowcount


def add_waiting(tx: Tx, media: WaitingMedia) -> None:
    tx.upsert(waiting_media, [asdict(media)])


def is_waiting(tx: Tx, path: str, project: str) -> bool:
    return tx.exists(select(waiting_media.c.path).where(*_waiting_key(path, project)))


def postpone_waiting(tx: Tx, media: WaitingMedia) -> None:
    """Save its reason, attempts and due time, unless other content has been queued under its path since."""
    same = (*_waiting_key(media.path, media.project), waiting_media.c.digest == media.digest)
    statement = update(waiting_media).where(*same)
    tx.execute(statement.values(reason=media.reason, attempts=media.attempts, due_at=media.due_at))


def drop_waiting(tx: Tx, path: str, project: str, digest: str | None = None) -> None:
    same = [waiting_media.c.digest == digest] if digest else []
    tx.execute(delete(waiting_media).where(*_waiting_key(path, project), *same))


def _matching(tx: Tx, *conditions: ColumnElement[bool], offset: int = 0, limit: int | None = None) -> list[Document]:
    statement = select(*(documents.c[name] for name in _LABELS), *_TEXT_COLUMNS).select_from(_JOINED)
    statement = statement.where(permitted(tx.access), *conditions).order_by(documents.c.name, memories.c.id)
    rows = tx.execute(statement.offset(offset or None).limit(limit)).all()
    owners = memory_rows.by_ids(tx, [row.memory_id for row in rows])
    return [
        Document(memory=owners[row.memory_id], text=text_of_row(row), **{name: getattr(row, name) for name in _LABELS})
        for row in rows
    ]


def _waiting_key(path: str, project: str) -> tuple[ColumnElement[bool], ...]:
    return waiting_media.c.path == path, waiting_media.c.project == project
