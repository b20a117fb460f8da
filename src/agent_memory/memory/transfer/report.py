"""The running totals of an import."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from agent_memory.records import Memory
from agent_memory.schemas.base import local_day
from agent_memory.schemas.transfer import ImportReply, Problem

_PREVIEWED = 5
_PREVIEW_CHARS = 160


@dataclass(slots=True)
class ImportReport:
    stored: int = 0
    updated: int = 0
    superseded: int = 0
    already_there: int = 0
    purged: int = 0
    rejected: list[Problem] = field(default_factory=list)
    redacted: dict[str, None] = field(default_factory=dict)
    remarks: dict[str, None] = field(default_factory=dict)
    by_project: Counter[str] = field(default_factory=Counter)
    first_stored: list[Memory] = field(default_factory=list)

    @property
    def seen(self) -> int:
        return self.stored + self.updated + self.already_there + self.purged + len(self.rejected)

    def add(self, memory: Memory) -> None:
        self.stored += 1
        self.by_project[memory.project] += 1
        if len(self.first_stored) < _PREVIEWED:
            self.first_stored.append(memory)

    def reject(self, place: str, reason: str) -> None:
        self.rejected.append(Problem(place=place, reason=reason))

    def remark(self, text: str) -> None:
        self.remarks[text] = None

    def add_redacted(self, kinds: Iterable[str]) -> None:
        self.redacted.update(dict.fromkeys(kinds))

    def reply(self, format_name: str, *, dry_run: bool) -> ImportReply:
        return ImportReply(
            format=format_name,
            dry_run=dry_run or None,
            stored=self.stored,
            updated=self.updated,
            superseded=self.superseded or None,
            already_there=self.already_there,
            purged=self.purged or None,
            rejected=tuple(sorted(self.rejected, key=_line)),
            redacted=tuple(self.redacted) or None,
            notes=tuple(self.remarks) or None,
            preview=tuple(map(_previewed, self.first_stored)) if dry_run and self.stored else None,
        )


def _line(problem: Problem) -> float:
    """The sort key: the store may reject a line after the reader has rejected later ones."""
    found = re.match(r"line (\d+)", problem.place)
    return int(found[1]) if found else math.inf


def _previewed(memory: Memory) -> str:
    words = " ".join(memory.text.split())
    labels = ", ".join((local_day(memory.occurred_at), memory.project, memory.kind, *memory.tags))
    return f"  ({labels}) {words[:_PREVIEW_CHARS]}{'...' * (len(words) > _PREVIEW_CHARS)}"
