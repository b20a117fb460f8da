"""What a store holds, and its state."""

from datetime import datetime

from agent_memory.schemas.base import Reply, ReplyPart, megabytes
from agent_memory.schemas.fields import Project, Request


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
            "Backup": self.last_backup and f"{self.last_backup:%Y-%m-%d %H:%M} UTC",
        }
        lines = [f"{name:<10} {value}" for name, value in rows.items() if value]
        lines += [f"Set aside  {job.kind} of Memory {job.memory}: {job.error}" for job in self.parked_jobs]
        lines += [f"Inbox      {file.path}: {file.reason or file.status}" for file in self.inbox_problems]
        if more := self.inbox_problem_count - len(self.inbox_problems):
            lines.append(f"Inbox      and {more:,} more files")
        return "\n".join(lines + [f"Warning    {warning}" for warning in self.warnings])
