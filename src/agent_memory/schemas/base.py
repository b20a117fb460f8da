"""What all replies share: optional fields that vanish when empty, and a structured and a readable form."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, time
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json

from agent_memory.schemas.fence import escaped, may_hold_tag


class ReplyPart(BaseModel):
    """A piece of a reply. Fields that are None are left out."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    # Whether stored text is given exactly as it is. Some clients show their model the structured content.
    exact: ClassVar[bool] = False

    def structured(self) -> dict[str, Any]:
        content = self.model_dump(mode="json", exclude_none=True)
        return dict(escaped(content)) if not self.exact and may_hold_tag(to_json(content).decode()) else content


class Reply(ReplyPart):
    def readable(self) -> str:
        """The same result for a reader, with any stored text fenced."""
        raise NotImplementedError


def local_day(moment: datetime) -> str:
    """The day on this machine. A date given without a time is stored as midnight UTC, and is that day everywhere."""
    return local_time(moment)[:10] if moment.astimezone(UTC).time() != time.min else str(moment.astimezone(UTC).date())


def local_time(moment: datetime) -> str:
    # Windows has no local time before 1970.
    with suppress(OverflowError, OSError, ValueError):
        moment = moment.astimezone()
    return moment.replace(tzinfo=None).isoformat(" ", "minutes")


def pluralize(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def join_ids(ids: Iterable[int]) -> str:
    return ", ".join(map(str, ids))


def join_sentences(*parts: object) -> str:
    """Skips parts that are falsy, so that one can be written as `condition and text`."""
    return " ".join(str(part) for part in parts if part)


def join_lines(*parts: object) -> str:
    return "\n".join(str(part) for part in parts if part)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """As the lines of a table. A column that is empty takes no room."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width).rstrip() for row in rows
    ]


def next_hint(arguments: Mapping[str, object] | None) -> str:
    listed = ", ".join(f"{name}={json.dumps(value)}" for name, value in (arguments or {}).items())
    return listed and f"Go on with {listed}."


def megabytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MB"
