"""The frozen records that cross the layers."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, get_args

Kind = Literal["decision", "fact", "preference", "finding", "todo", "general", "episode", "commit"]
Trust = Literal["imported", "agent", "user"]
EdgeKind = Literal["semantic", "temporal", "causal", "entity"]
Provider = Literal["lmstudio", "ollama", "gemini", "claude", "codex", "none"]
# All roles share one table, with one id sequence and one set of filters. Activity is recorded automatically: episodes
# and commits. It is searched, but never summarised, linked or merged.
Role = Literal["note", "insight", "document", "activity"]
# Only "current" is served by default. "expired" is archived by retention.
# "invalidated" is an insight whose source has changed.
State = Literal["current", "superseded", "forgotten", "merged", "expired", "invalidated"]
JobKind = Literal["enrich", "embed"]

TRUST_LEVELS: tuple[Trust, ...] = get_args(Trust)
PROVIDERS: tuple[Provider, ...] = get_args(Provider)
# The origin of a commit, and of a turn whose client is not known.
NO_CLIENT = ""
# These run the CLI of the client that has their name, on the user's own plan.
CLIENT_PROVIDERS: tuple[Provider, ...] = ("claude", "codex")
# Every project also sees the memories of this one. A project of None means all projects.
GLOBAL = "global"
DEFAULT_IMPORTANCE = 0.5
ACTIVITY_KINDS: tuple[Kind, ...] = ("episode", "commit")
SAVED_ROLES: tuple[Role, ...] = ("note", "insight", "document")
# The roles of a text that a caller can write and edit. Its kind decides between them.
WRITTEN_ROLES: tuple[Role, ...] = ("note", "activity")
# A rule is an insight with this tag, which was learnt from captured turns. A lesson has the kind "finding".
RULE_TAG = "rule"
RULE_KINDS: tuple[Kind, ...] = ("preference", "finding", "decision")


def now() -> datetime:
    return datetime.now(UTC)


def role_of(kind: Kind) -> Role:
    return "activity" if kind in ACTIVITY_KINDS else "note"


@dataclass(frozen=True, slots=True)
class Access:
    """Who is calling, and what they may touch."""

    author: str | None = None
    # None is every project. A limited token sees global memories only if it names GLOBAL.
    projects: frozenset[str] | None = None
    can_write: bool = True

    def allows(self, project: str) -> bool:
        return self.projects is None or project in self.projects


OWNER = Access()


@dataclass(frozen=True, slots=True, kw_only=True)
class Memory:
    id: int
    text: str
    role: Role = "note"
    state: State = "current"
    source: str = ""
    project: str = GLOBAL
    session: str | None = None
    kind: Kind = "general"
    tags: tuple[str, ...] = ()
    # The files that the caller gave, and those that the text names.
    files: tuple[str, ...] = ()
    # Cues: the tasks, symptoms or questions for which it will be needed.
    recall_when: tuple[str, ...] = ()
    importance: float = DEFAULT_IMPORTANCE
    # The caller set `importance`, so a model may not replace it.
    importance_given: bool = False
    pinned: bool = False
    trust: Trust = "agent"
    author: str | None = None
    summary: str | None = None
    entities: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    # When the current text became true, and when it stopped being served.
    occurred_at: datetime
    ended_at: datetime | None = None
    created_at: datetime
    updated_at: datetime
    # `version` counts every change; `revision` only those of the text, which passages and jobs are tied to.
    version: int = 1
    revision: int = 1
    replaced_by: int | None = None
    outdated_by: int | None = None
    confirmations: int = 0
    feedback: int = 0
    used_at: datetime | None = None
    consolidated_at: datetime | None = None
    # When it was last held against a working tree, and checksums of what it may mention though that tree lacked it.
    checked_at: datetime | None = None
    absent: tuple[str, ...] = ()

    @property
    def is_rule(self) -> bool:
        return self.role == "insight" and RULE_TAG in self.tags


@dataclass(frozen=True, slots=True, kw_only=True)
class Version:
    """An earlier version of a memory, and the interval in which it was valid."""

    memory_id: int
    version: int
    revision: int
    text: str
    kind: Kind
    tags: tuple[str, ...]
    files: tuple[str, ...] = ()
    recall_when: tuple[str, ...] = ()
    importance: float
    pinned: bool
    trust: Trust
    author: str | None
    valid_from: datetime
    valid_until: datetime


@dataclass(frozen=True, slots=True)
class Span:
    """A piece of a text, by character offsets. Pieces of documents also know their lines and headings."""

    start: int
    end: int
    first_line: int | None = None
    last_line: int | None = None
    heading: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Passage:
    """The unit of search: all of a short memory, a piece of a long one or of a document, or a cue.

    A cue has a negative position and an empty span, whose heading is the cue.
    """

    id: int
    memory_id: int
    revision: int
    position: int
    span: Span
    terms: tuple[str, ...]
    # Terms from the memory's tags, files, summary, entities and topics.
    hints: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Embedding:
    """A passage's vectors as they are stored. Only vectors of the same `model` can be compared."""

    model: str
    sentence: bytes
    tokens: bytes


@dataclass(frozen=True, slots=True, kw_only=True)
class Edge:
    """A stored link. A causal one runs from cause to effect; a semantic one from the lower id to the higher.

    "follows" runs from a note to a later one that may outdate it, and its `reason` is the earlier one's sentence.
    """

    source_id: int
    target_id: int
    kind: Literal["semantic", "causal", "follows"]
    origin: Literal["text", "model", "recall"]
    weight: float
    touched_at: datetime
    reason: str | None = None


# The weight of a "follows" link with good evidence, which a review lists and a search always heeds.
EVIDENT = 1.0


def upgraded_strength(weight: float) -> float:
    """A "follows" weight of format 5 on today's scale. The same links are shown, and none counts as evidence."""
    return min(max(0.451 + 2.55 * (weight - 0.3), 0.06), 0.7)


@dataclass(frozen=True, slots=True, kw_only=True)
class Capture:
    """A record that a turn or a commit was captured. It has no text and outlasts a purge, so none is captured twice."""

    # A hash of the turn's id, of the commit, or of a session that was forgotten up to `at`.
    key: str
    project: str
    # A hash too. None for a commit.
    session: str | None = None
    at: datetime
    # None if no memory holds it.
    memory_id: int | None = None
    # Its index among the episode's exchanges, and how many steps the turn had when it was captured.
    position: int = 0
    steps: int = 0
    # None for a commit, and where it is not known.
    client: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    id: int
    kind: JobKind
    memory_id: int
    revision: int
    attempts: int
    # A fencing token: a worker whose lease was taken over can no longer finish the job.
    lease: str | None = None
    error: str | None = None


@dataclass(frozen=True, slots=True)
class ModelChoice:
    provider: Provider
    model: str
    origin: Literal["config", "environment", "default", "store"] = "default"
    # Why the config file was not applied, when this is the last good choice instead.
    problem: str | None = None

    @property
    def name(self) -> str:
        return f"{self.provider} {self.model}".strip()

    @property
    def is_client(self) -> bool:
        return self.provider in CLIENT_PROVIDERS


@dataclass(frozen=True, slots=True, kw_only=True)
class Token:
    """A bearer token, without its secret."""

    id: int
    name: str
    projects: tuple[str, ...] | None
    can_write: bool
    calls_per_minute: int
    created_at: datetime
    revoked_at: datetime | None = None

    @property
    def access(self) -> Access:
        return Access(self.name, None if self.projects is None else frozenset(self.projects), self.can_write)
