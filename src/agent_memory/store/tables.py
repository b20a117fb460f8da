"""Every table, with column types that mean the same on both back ends."""

import json
from datetime import UTC, datetime, timedelta

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    column,
    false,
    true,
)

from agent_memory.records import GLOBAL

metadata = MetaData()

# SQLite numbers rows only in a column that is declared exactly INTEGER.
Id = BigInteger().with_variant(Integer(), "sqlite")
# The vocabulary's row that counts all passages.
ALL_PASSAGES = ""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Timestamp(TypeDecorator[datetime]):
    """Microseconds since 1970 in UTC, so no time zone setting can shift a comparison."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else (value - _EPOCH) // _MICROSECOND

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else _EPOCH + value * _MICROSECOND


class ProjectName(TypeDecorator[str]):
    """The global project is stored as the empty string."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return "" if value == GLOBAL else value

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return GLOBAL if value == "" else value


class ProjectNames(TypeDecorator[tuple[str, ...]]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: tuple[str, ...] | None, dialect: Dialect) -> str | None:
        return None if value is None else json.dumps(["" if name == GLOBAL else name for name in value])

    def process_result_value(self, value: str | None, dialect: Dialect) -> tuple[str, ...] | None:
        return None if value is None else tuple(name or GLOBAL for name in json.loads(value))


class Strings(TypeDecorator[tuple[str, ...]]):
    """A short list that is only ever read whole, as a JSON array."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: tuple[str, ...] | None, dialect: Dialect) -> str | None:
        if value is None:
            return None
        return json.dumps(list(value), ensure_ascii=False) if value else "[]"

    def process_result_value(self, value: str | None, dialect: Dialect) -> tuple[str, ...] | None:
        if value is None:
            return None
        return () if value == "[]" else tuple(json.loads(value))


def _memory_key(name: str = "memory_id", *, primary_key: bool = False) -> Column[int]:
    """A foreign key whose row is deleted with its memory."""
    return Column(name, Id, ForeignKey("memories.id", ondelete="CASCADE"), nullable=False, primary_key=primary_key)


def _partial_index(name: str, *columns: str, where: ColumnElement[bool]) -> Index:
    """A partial index. With every row in it, SQLite would also choose it for the common value."""
    return Index(name, *columns, sqlite_where=where)


meta = Table(
    "meta",
    metadata,
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

memories = Table(
    "memories",
    metadata,
    Column("id", Id, primary_key=True),
    Column("role", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("project", ProjectName, nullable=False),
    Column("session", Text),
    Column("kind", Text, nullable=False),
    Column("trust", Text, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("version", Integer, nullable=False),
    Column("occurred_at", Timestamp, nullable=False),
    Column("ended_at", Timestamp),
    Column("created_at", Timestamp, nullable=False),
    Column("updated_at", Timestamp, nullable=False),
    Column("used_at", Timestamp),
    # When it was last shown to an agent, or imported. Only retention reads it: `used_at` also affects ranking.
    Column("seen_at", Timestamp),
    Column("consolidated_at", Timestamp),
    Column("checked_at", Timestamp),
    Column("importance", Double, nullable=False),
    Column("importance_given", Boolean, nullable=False),
    Column("pinned", Boolean, nullable=False),
    Column("confirmations", Integer, nullable=False),
    Column("feedback", Integer, nullable=False),
    Column("replaced_by", Id, ForeignKey("memories.id", ondelete="SET NULL")),
    Column("outdated_by", Id, ForeignKey("memories.id", ondelete="SET NULL")),
    Column("source", Text, nullable=False),
    Column("author", Text),
    # SHA-256 of the text: finds exact repeats, and lets `verify` notice damage.
    Column("digest", Text, nullable=False),
    Column("tags", Strings, nullable=False),
    Column("summary", Text),
    Column("entities", Strings, nullable=False),
    Column("topics", Strings, nullable=False),
    Column("files", Strings, nullable=False, server_default="[]"),
    Column("recall_when", Strings, nullable=False, server_default="[]"),
    Column("absent", Strings, nullable=False, server_default="[]"),
    # Last, so that SQLite can filter a row without reading a long text.
    Column("text", Text, nullable=False),
    Index("memories_by_digest", "digest"),
    Index("memories_by_time", "occurred_at", "id"),
    Index("memories_by_project", "project", "role", "state", "kind", "consolidated_at"),
    Index("memories_by_session", "session", "project", "id"),
    _partial_index("memories_by_replacement", "replaced_by", where=column("replaced_by").is_not(None)),
    _partial_index("memories_by_correction", "outdated_by", where=column("outdated_by").is_not(None)),
    _partial_index("memories_pinned", "pinned", "project", "role", "state", where=column("pinned", Boolean) == true()),
    activity_by_time := _partial_index(
        "activity_by_time", "project", "kind", "occurred_at", "id", where=column("role") == "activity"
    ),
    sqlite_autoincrement=True,
)

# An index over `memories.tags`, for filters.
tags = Table(
    "tags",
    metadata,
    _memory_key(primary_key=True),
    Column("tag", Text, primary_key=True),
    Index("tags_by_name", "tag"),
)

# An index over `memories.files`, by each path's last part, since notes give paths from any folder on.
file_names = Table(
    "file_names",
    metadata,
    Column("name", Text, primary_key=True),
    _memory_key(primary_key=True),
    Index("file_names_by_memory", "memory_id"),
    sqlite_with_rowid=False,
)

versions = Table(
    "versions",
    metadata,
    _memory_key(primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("revision", Integer, nullable=False),
    Column("valid_from", Timestamp, nullable=False),
    Column("valid_until", Timestamp, nullable=False),
    Column("kind", Text, nullable=False),
    Column("tags", Strings, nullable=False),
    Column("importance", Double, nullable=False),
    Column("pinned", Boolean, nullable=False),
    Column("trust", Text, nullable=False),
    Column("author", Text),
    Column("files", Strings, nullable=False, server_default="[]"),
    Column("recall_when", Strings, nullable=False, server_default="[]"),
    Column("text", Text, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("kind", Text, nullable=False),
    _memory_key(),
    Column("revision", Integer, nullable=False),
    Column("attempts", Integer, nullable=False),
    # When the job may next be claimed: after its backoff, or when its lease expires. NULL once it is parked.
    Column("due_at", Timestamp),
    Column("lease", Text),
    Column("error", Text),
    Index("jobs_by_memory", "memory_id", "kind", unique=True),
    Index("jobs_by_turn", "kind", "due_at"),
    sqlite_autoincrement=True,
)

# Passages of earlier revisions stay, so that `as_of` can find an earlier text.
passages = Table(
    "passages",
    metadata,
    Column("id", Id, primary_key=True),
    _memory_key(),
    Column("revision", Integer, nullable=False),
    Column("position", Integer, nullable=False),
    Column("start_char", Integer, nullable=False),
    Column("end_char", Integer, nullable=False),
    Column("first_line", Integer),
    Column("last_line", Integer),
    Column("heading", Text),
    # Of the text that is embedded, so that a reloaded document keeps the vectors of unchanged chunks.
    Column("digest", Text, nullable=False),
    # See `Features` in text/passages.py.
    Column("subject", Text, nullable=False),
    Column("asks", Boolean, nullable=False),
    Column("dated", Boolean, nullable=False),
    # Separated by spaces. Each back end indexes these two.
    Column("terms", Text, nullable=False),
    Column("hints", Text, nullable=False),
    Index("passages_by_memory", "memory_id", "revision", "position"),
    sqlite_autoincrement=True,
)

vectors = Table(
    "vectors",
    metadata,
    # Only grows, so a cache can ask for what it has not seen.
    Column("id", Id, primary_key=True),
    Column("passage_id", Id, ForeignKey("passages.id", ondelete="CASCADE"), nullable=False, unique=True),
    Column("model", Text, nullable=False),
    Column("sentence", LargeBinary, nullable=False),
    Column("tokens", LargeBinary, nullable=False),
    # Makes it cheap to check whether another model's vectors remain.
    Index("vectors_by_model", "model"),
    sqlite_autoincrement=True,
)

# How many passages contain each term.
vocabulary = Table(
    "vocabulary",
    metadata,
    # Byte order, so that a range of terms is a prefix on every back end.
    Column("term", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
    Column("passages", BigInteger, nullable=False),
    # How many of those belong to episodes and commits.
    Column("activity", BigInteger, nullable=False, server_default="0"),
    sqlite_with_rowid=False,
)

edges = Table(
    "edges",
    metadata,
    _memory_key("source_id", primary_key=True),
    _memory_key("target_id", primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("origin", Text, nullable=False),
    Column("weight", Double, nullable=False),
    Column("touched_at", Timestamp, nullable=False),
    Column("reason", Text),
    Index("edges_by_target", "target_id"),
)

mentions = Table(
    "mentions",
    metadata,
    _memory_key(primary_key=True),
    # Case-folded.
    Column("entity", Text, primary_key=True),
    Index("mentions_by_entity", "entity", "memory_id"),
    sqlite_with_rowid=False,
)

# The notes that came from an instruction file or a memory file. `held` is false once the file no longer has the note.
imported_files = Table(
    "imported_files",
    metadata,
    Column("project", ProjectName, primary_key=True),
    Column("path", Text, primary_key=True),
    _memory_key(primary_key=True),
    Column("held", Boolean, nullable=False),
    Index("imported_files_by_memory", "memory_id"),
)

# See `Capture` in records.py.
captures = Table(
    "captures",
    metadata,
    Column("key", Text, primary_key=True),
    Column("project", ProjectName, primary_key=True),
    Column("session", Text),
    Column("at", Timestamp, nullable=False),
    Column("memory_id", Id, ForeignKey("memories.id", ondelete="SET NULL")),
    Column("position", Integer, nullable=False),
    Column("steps", Integer, nullable=False),
    Column("client", Text),
    Index("captures_by_session", "session", "at"),
    Index("captures_by_memory", "memory_id"),
    Index("captures_by_time", "at"),
)

# For each line of code that an episode wrote, its hash: see text/lines.py.
written_lines = Table(
    "written_lines",
    metadata,
    Column("hash", BigInteger, primary_key=True, autoincrement=False),
    _memory_key(primary_key=True),
    Index("written_lines_by_memory", "memory_id"),
    sqlite_with_rowid=False,
)

# One row for each text that a purged memory had, and for a document's file. It holds only their SHA-256.
purges = Table(
    "purges",
    metadata,
    Column("project", ProjectName, primary_key=True),
    # Empty if another memory still has the same text.
    Column("digest", Text, primary_key=True),
    # These two identify the memory in a backup or an export.
    Column("memory_id", BigInteger, primary_key=True),
    Column("created_at", Timestamp, nullable=False),
    Column("purged_at", Timestamp, primary_key=True),
)

# Which memories were shown to which session. The table's size is limited, and it holds no text.
recalls = Table(
    "recalls",
    metadata,
    Column("id", Id, primary_key=True),
    _memory_key(),
    Column("project", ProjectName, nullable=False),
    Column("session", Text),
    Column("at", Timestamp, nullable=False),
    Column("moment", Text, nullable=False),
    Column("tokens", Integer, nullable=False),
    Column("revision", Integer),
    Column("action", Text),
    Column("text", Text),
    Index("recalls_by_session", "session", "at"),
    Index("recalls_by_time", "at"),
    Index("recalls_by_memory", "memory_id"),
)

# See `FileLink` in queries/sharing.py.
shared_notes = Table(
    "shared_notes",
    metadata,
    Column("project", ProjectName, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("memory_id", Id, ForeignKey("memories.id", ondelete="SET NULL")),
    Column("file_print", Text, nullable=False),
    Column("memory_print", Text, nullable=False),
    Column("checkout", Text, nullable=False),
    Column("path", Text, nullable=False),
    Column("past_prints", Strings, nullable=False),
    Column("head", Text),
    Column("is_own", Boolean, nullable=False, server_default=false()),
    Index("shared_notes_by_memory", "memory_id"),
)

# See `SeenFile` in queries/sharing.py.
shared_files = Table(
    "shared_files",
    metadata,
    Column("project", ProjectName, primary_key=True),
    Column("checkout", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("file_print", Text, nullable=False),
    Column("checksum", Text, nullable=False),
    Column("head", Text),
)

insight_sources = Table(
    "insight_sources",
    metadata,
    _memory_key("insight_id", primary_key=True),
    _memory_key("memory_id", primary_key=True),
    # For a rule: the user's words in this source, or its failure.
    Column("quote", Text),
    Index("insight_sources_by_memory", "memory_id"),
)

# One row for each note that is being consolidated, or was in a batch that failed. The table can be lost safely.
consolidation_leases = Table(
    "consolidation_turns",
    metadata,
    _memory_key(primary_key=True),
    Column("failures", Integer, nullable=False),
    # When the lease runs out, or when the note joined the back of the queue.
    Column("free_at", Timestamp, nullable=False),
    Column("lease", Text),
)

documents = Table(
    "documents",
    metadata,
    _memory_key(primary_key=True),
    Column("name", Text, nullable=False),
    Column("library", Text),
    Column("version", Text),
    # The file that it was loaded from, and the SHA-256 of that file's bytes.
    Column("origin", Text),
    Column("origin_digest", Text),
    Index("documents_by_name", "name"),
    Index("documents_by_origin", "origin"),
)

# A document's text is the one with its memory's revision. Any other is being written, or waits to be removed.
document_texts = Table(
    "document_texts",
    metadata,
    Column("id", Id, primary_key=True),
    _memory_key(),
    Column("revision", Integer, nullable=False),
    # When it may be deleted; NULL for the current text. A load keeps extending it, so an interrupted load's expires.
    Column("sweep_at", Timestamp),
    # SHA-256 of the text as UTF-8.
    Column("checksum", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("characters", Integer, nullable=False),
    Column("lines", Integer, nullable=False),
    Column("chunks", Integer, nullable=False),
    Column("syntax", Text, nullable=False),
    Column("chunking", Text, nullable=False),
    Column("chunk_size", Integer, nullable=False),
    Column("pattern", Text),
    # Compressed JSON: [line, depth, title] for each heading.
    Column("outline", LargeBinary, nullable=False),
    Index("document_texts_by_memory", "memory_id", "revision", unique=True),
    Index("document_texts_by_sweep", "sweep_at"),
    sqlite_autoincrement=True,
)

# The text in pieces, each compressed separately with zlib.
document_blocks = Table(
    "document_blocks",
    metadata,
    Column("text_id", Id, ForeignKey("document_texts.id", ondelete="CASCADE"), primary_key=True),
    Column("start_char", Integer, primary_key=True),
    # The line that its first character is on.
    Column("first_line", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("document_blocks_by_line", "text_id", "first_line", "start_char"),
)

# The outcome for each file in the inbox.
inbox_files = Table(
    "inbox_files",
    metadata,
    Column("path", Text, primary_key=True),
    # The file's size and timestamps when it was last loaded, and the SHA-256 of its bytes.
    Column("signature", Text, nullable=False),
    Column("digest", Text),
    Column("status", Text, nullable=False),
    Column("reason", Text),
    # How many loads of this version of the file started and never finished.
    Column("attempts", Integer, nullable=False),
)

# Media files that no model has read yet, and what each is to be stored as.
waiting_media = Table(
    "waiting_media",
    metadata,
    Column("path", Text, primary_key=True),
    Column("project", ProjectName, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("replaces", Boolean, nullable=False),
    Column("source", Text, nullable=False),
    Column("tags", Strings, nullable=False),
    Column("library", Text),
    Column("version", Text),
    Column("author", Text),
    Column("reason", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    # NULL after the last attempt.
    Column("due_at", Timestamp),
    # Whether the user has agreed to send it to Google, by loading it while Gemini was chosen or by asking later.
    Column("may_send", Boolean, nullable=False, server_default=false()),
    Index("waiting_media_by_turn", "due_at"),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Id, primary_key=True),
    Column("name", Text, nullable=False),
    Column("digest", Text, nullable=False, unique=True),
    # NULL is every project.
    Column("projects", ProjectNames),
    Column("can_write", Boolean, nullable=False),
    Column("calls_per_minute", Integer, nullable=False),
    Column("created_at", Timestamp, nullable=False),
    Column("revoked_at", Timestamp),
    # The rate limit: a minute, counted from 1970, and how many calls all replicas together were granted in it.
    Column("minute", BigInteger, nullable=False, default=0),
    Column("granted", Integer, nullable=False, default=0),
    sqlite_autoincrement=True,
)
