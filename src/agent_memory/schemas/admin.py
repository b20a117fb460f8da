"""Backups, migrations, checks, tokens and the choice of model."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, computed_field, model_validator

from agent_memory.records import Provider
from agent_memory.schemas.base import Reply, ReplyPart, join_ids, join_lines, megabytes, pluralize
from agent_memory.schemas.fields import Name, NotBlank, Project, Request, as_list

# Ten calls a second: far above one busy agent, and far below what one server can answer.
DEFAULT_CALLS_PER_MINUTE = 600

_ORIGINS = {
    "config": "from memory-config.json",
    "environment": "from the environment",
    "default": "the default",
    "store": "chosen for all servers of this store",
}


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
            f"{item.made_at:%Y-%m-%d %H:%M} UTC  {item.reason:<8}  {megabytes(item.size_bytes):>10}  {item.file}"
            for item in self.backups
        ]
        if not lines:
            return f"There are no backups in {self.folder}."
        return "\n".join([*lines, "Go back to one with `agent-memory restore FILE`."])


class RestoreReply(Reply):
    store: str
    memories: int
    # Where the replaced store was saved.
    replaced: str | None = None

    def readable(self) -> str:
        kept = f" What it held before is kept as {self.replaced}." if self.replaced else ""
        return f"Restored {pluralize(self.memories, 'memory', 'memories')} to {self.store}.{kept}"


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
    calls_per_minute: int = Field(DEFAULT_CALLS_PER_MINUTE, ge=1, le=10**9)


def _provider(name: object) -> str:
    """Let "LM Studio" and "lm-studio" mean `lmstudio`."""
    return "".join(filter(str.isalnum, str(name))).lower()


class ModelRequest(Request):
    provider: Annotated[Provider, BeforeValidator(_provider)] | None = None
    model: Name | None = None
    reset: bool = False
    retry: bool = False

    @model_validator(mode="after")
    def _one_choice(self) -> Self:
        if self.reset and self.provider:
            raise ValueError("Name a provider or reset the choice, not both.")
        if self.model and self.provider in (None, "none"):
            raise ValueError("A model needs a provider: lmstudio, ollama or gemini.")
        return self


class ModelReply(Reply):
    provider: str
    model: str
    origin: str
    # Why a call would fail now.
    problem: str | None = None
    retried: int | None = None

    def readable(self) -> str:
        working = "Memories are saved verbatim." if self.provider == "none" else "The provider offers this model."
        return join_lines(
            f"{f'{self.provider} {self.model}'.strip()} ({_ORIGINS[self.origin]})",
            self.problem or working,
            None if self.retried is None else f"Queued {self.retried} summaries again.",
        )


class ModelListReply(Reply):
    provider: str
    models: tuple[str, ...]

    def readable(self) -> str:
        return "\n".join(self.models) or f"The provider {self.provider} offers no chat model."
