"""Hits as a table. Each row starts with its citation, for scripts, and its text is wrapped only on a terminal."""

import textwrap
from collections.abc import Iterator

from agent_memory.cli.common import echo, print_reply, terminal_columns
from agent_memory.schemas.base import aligned, join_lines, local_day
from agent_memory.schemas.fence import quoted
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.search import SearchReply, score_line

_MIN_TEXT_WIDTH = 30


def print_hits(reply: SearchReply, as_json: bool, max_lines: int | None = None) -> None:
    if as_json or not reply.results:
        print_reply(reply, as_json)
        return
    has_several = len({hit.project for hit in reply.results}) > 1
    rows = [
        (f"[Memory {hit.id}]", local_day(hit.occurred_at), _kind(hit), hit.project * has_several, _marks(hit), "|")
        for hit in reply.results
    ]
    for hit, start in zip(reply.results, aligned(rows), strict=True):
        text, details = (_lines(part, len(start) + 1) for part in (hit.text, join_lines(*_details(hit))))
        if max_lines and len(text) > max_lines:
            text[max_lines - 1 :] = [f"{text[max_lines - 1]} …"]
        first, *rest = text + details or [""]
        echo("\n".join((f"{start} {first}", *(f"{'|':>{len(start)}} {line}" for line in rest))))
    if remarks := reply.model_copy(update={"results": ()}).readable():
        echo(remarks)


def _kind(hit: Hit) -> str:
    return "document" if hit.document else "insight" if hit.derived else hit.kind


def _marks(hit: Hit) -> str:
    marks = {"pinned": hit.pinned, "stale": hit.stale, "outdated": hit.outdated_by, hit.state or "": hit.state}
    marks["newer"] = hit.newer not in (None, hit.outdated_by)
    return ", ".join(name for name, value in marks.items() if value)


def _details(hit: Hit) -> Iterator[str]:
    if hit.document or hit.derived or hit.outdated_by or hit.newer or hit.stale or hit.kind == "commit":
        yield f"({hit.labels().partition('; ')[2]})"
    if hit.signals:
        yield score_line(hit)


def _lines(text: str, indent: int) -> list[str]:
    lines = [line.removeprefix("  ") for line in quoted(text).splitlines()]
    if (columns := terminal_columns()) is None:
        return lines
    width = max(columns - indent, _MIN_TEXT_WIDTH)
    return [piece for line in lines for piece in textwrap.wrap(line, width)]
