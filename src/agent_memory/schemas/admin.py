"""Statistics, status, backups, migrations, checks, tokens and the choice of model."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, computed_field, model_validator

from agent_memory import limits
from agent_memory.records import CLIENT_PROVIDERS, Provider
from agent_memory.schemas.base import Reply, ReplyPart, join_ids, join_lines, local_time, megabytes, pluralize
from agent_memory.schemas.fields import Name, NotBlank, Project, Request, as_list

_ORIGINS = {
    "config": "from memory-config.json",
    "environment": "from the environment",
    "default": "the default",
    "store": "chosen for all servers of this store",
}


class StatsRequest(Request):
    project: Project | None = None


class StatsReply(Reply):
    total_memories: int
    unconsolidated: int
    consolidations: int
    documents: int
    inactive: int
    pending: int
    # Summaries that will be written once a provider is chosen.
    awaiting_model: int | None = None
    # Jobs that failed too often and are no longer retried.
    parked: int | None = None
    provider: str
    model: str
    by_project: dict[str, int]
    by_kind: dict[str, int]
    by_edge: dict[str, int]
    note: str | None = None

    def readable(self) -> str:
        parked = f", {self.parked} set aside" if self.parked else ""
        return (
            f"{self.total_memories} memories ({self.unconsolidated} unconsolidated), {self.consolidations} insights, "
            f"{self.documents} documents. Jobs: {self.pending} pending{parked}. "
            f"Model: {self.provider} {self.model}".rstrip()
            + (f". {self.note}" if self.note else ".")
        )


class ParkedJob(ReplyPart):
    memory: int
    kind: str
    attempts: int
    error: str | None = None


class SummaryFailure(ReplyPart):
    memory: int
    error: str
    # By a running server. None if every job has been set aside.
    next_attempt: datetime | None = None

    def readable(self) -> str:
        due = f"The next attempt is due at {local_time(self.next_attempt)}. " if self.next_attempt else ""
        return f"The summary of Memory {self.memory} failed. {self.error} {due}`agent-memory model --retry` tries now."


class FileProblem(ReplyPart):
    path: str
    status: str
    reason: str | None = None


class StatusReply(StatsReply):
    """All of `memory_stats`, and what only an operator needs."""

    version: str
    store: str
    format: int
    size_bytes: int
    embedding_model: str
    # Passages that only a keyword search finds so far.
    unembedded: int
    last_backup: datetime | None = None
    # The first few; `parked` counts them all.
    parked_jobs: tuple[ParkedJob, ...] = ()
    summary_failure: SummaryFailure | None = None
    # The first few of `inbox_problem_count`, failures first.
    inbox_problems: tuple[FileProblem, ...] = ()
    inbox_problem_count: int = 0
    # Each is one sentence that names the fix.
    warnings: tuple[str, ...] = ()
    # What answers on the configured port. Only the command line checks.
    server: str | None = None

    def readable(self) -> str:
        jobs = {"pending": self.pending, "waiting for a model": self.awaiting_model, "set aside": self.parked}
        rows = {
            "Store": f"{self.store} ({megabytes(self.size_bytes)}, format {self.format})",
            "Server": self.server,
            "Memories": f"{self.total_memories:,} ({self.unconsolidated:,} unconsolidated), {self.inactive:,} inactive",
            "Insights": f"{self.consolidations:,}",
            "Documents": f"{self.documents:,}",
            "Projects": ", ".join(f"{name} {count:,}" for name, count in self.by_project.items()),
            "Model": f"{self.provider} {self.model}".strip(),
            "Embedder": self.embedding_model + (f" ({self.unembedded:,} passages to go)" if self.unembedded else ""),
            "Jobs": ", ".join(f"{count:,} {name}" for name, count in jobs.items() if count) or "none",
            "Failed": self.summary_failure and self.summary_failure.readable(),
            "Backup": self.last_backup and local_time(self.last_backup),
        }
        lines = [f"{name:<10} {value}" for name, value in rows.items() if value]
        lines += [f"Set aside  {job.kind} of Memory {job.memory}: {job.error}" for job in self.parked_jobs]
        lines += [f"Inbox      {file.path}: {file.reason or file.status}" for file in self.inbox_problems]
        if more := self.inbox_problem_count - len(self.inbox_problems):
            lines.append(f"Inbox      and {more:,} more files")
        return "\n".join(lines + [f"Warning    {warning}" for warning in self.warnings])


class BackupReply(Reply):
    file: str
    size_bytes: int

    def readable(self) -> str:
        return f"Backed up to {self.file} ({megabytes(self.size_bytes)})."


class ListedBackup(ReplyPart):
    file: str
    reason: str
    made_at: datetime
    size_bytes: int


class BackupList(Reply):
    folder: str
    backups: tuple[ListedBackup, ...]

    def readable(self) -> str:
        lines = [
            f"{local_time(item.made_at)}  {item.reason:<8}  {megabytes(item.size_bytes):>10}  {item.file}"
            for item in self.backups
        ]
        if not lines:
            return f"There are no backups in {self.folder}."
        return "\n".join([*lines, "Go back to one with `agent-memory restore FILE`."])


class RestoreReply(Reply):
    store: str
    memories: int
    # How many of the backup's memories were left out, because they have been purged since.
    purged: int | None = None
    # Where the replaced store was saved.
    replaced: str | None = None

    def readable(self) -> str:
        kept = f" What it held before is kept as {self.replaced}." if self.replaced else ""
        purged = f" Left out {self.purged:,} that you have purged since." if self.purged else ""
        return f"Restored {pluralize(self.memories, 'memory', 'memories')} to {self.store}.{purged}{kept}"


class MigrateReply(Reply):
    store: str
    format: int
    upgraded_from: int | None = None
    backup: str | None = None

    def readable(self) -> str:
        if self.upgraded_from is None:
            return f"{self.store} has the newest format, {self.format}."
        kept = f" It was first copied to {self.backup}." if self.backup else ""
        return f"Upgraded {self.store} from format {self.upgraded_from} to {self.format}.{kept}"


class Check(ReplyPart):
    name: str
    verdict: Literal["ok", "warn", "fail"]
    # What was found; for a warning or a failure, also the fix.
    detail: str


class DoctorReply(Reply):
    checks: tuple[Check, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return all(check.verdict != "fail" for check in self.checks)

    def readable(self) -> str:
        return "\n".join(
            f"{check.verdict if check.verdict == 'ok' else check.verdict.upper():<5} {check.name:<9} {check.detail}"
            for check in self.checks
        )


class Finding(ReplyPart):
    check: str
    detail: str
    # The first few of the memories concerned.
    memories: tuple[int, ...] | None = None
    # Whether it can be rebuilt from the text.
    repairable: bool

    def line(self) -> str:
        return f"{self.check}: {self.detail}" + (f" (Memory {join_ids(self.memories)})" if self.memories else "")


class VerifyReply(Reply):
    # Notes, insights and documents, in any state.
    checked: int
    problems: tuple[Finding, ...]
    repaired: tuple[Finding, ...] | None = None
    note: str | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not self.problems

    def readable(self) -> str:
        lines = [f"Repaired {finding.line()}" for finding in self.repaired or ()]
        lines += [f"PROBLEM  {finding.line()}" for finding in self.problems]
        checked = f"Checked {pluralize(self.checked, 'memory', 'memories')}"
        return join_lines(*lines, f"{checked}: the store is sound." if self.ok else f"{checked}.", self.note)


class TokenRequest(Request):
    name: Annotated[Name, NotBlank]
    projects: Annotated[tuple[Project, ...], Field(min_length=1), BeforeValidator(as_list)] | None = None
    read_only: bool = False
    calls_per_minute: int = Field(limits.DEFAULT_CALLS_PER_MINUTE, ge=1, le=10**9)


def _provider(name: object) -> str:
    """Let "LM Studio" and "lm-studio" mean `lmstudio`."""
    return "".join(filter(str.isalnum, str(name))).lower()


class ModelRequest(Request):
    provider: Annotated[Provider, BeforeValidator(_provider)] | None = None
    model: Name | None = None
    reset: bool = False
    retry: bool = False
    send_media: bool = False

    @model_validator(mode="after")
    def _one_choice(self) -> Self:
        if self.reset and self.provider:
            raise ValueError("Name a provider or reset the choice, not both.")
        if self.model and self.provider in (None, "none"):
            raise ValueError("A model needs a provider: lmstudio, ollama, gemini, claude or codex.")
        return self


class ModelReply(Reply):
    provider: str
    model: str
    origin: str
    # Why a call would fail now.
    problem: str | None = None
    retried: int | None = None
    # What a client's own model is sent, or about media files that were loaded before Gemini was chosen.
    note: str | None = None

    def readable(self) -> str:
        working = "It is logged in." if self.provider in CLIENT_PROVIDERS else "The provider offers this model."
        return join_lines(
            f"{f'{self.provider} {self.model}'.strip()} ({_ORIGINS[self.origin]})",
            self.problem or ("Memories are saved verbatim." if self.provider == "none" else working),
            None if self.retried is None else f"Queued {pluralize(self.retried, 'summary', 'summaries')} again.",
            self.note,
        )


class ModelListReply(Reply):
    provider: str
    models: tuple[str, ...]

    def readable(self) -> str:
        return "\n".join(self.models) or f"The provider {self.provider} offers no chat model."
