"""Running an operation for a command: its default project, and its reply as terminal output.

A command calls this in its own process, or a running server does so on its behalf.
"""

import json
import os
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agent_memory import operations
from agent_memory.checkout.projects import find_project
from agent_memory.checkout.repository import find_repository
from agent_memory.errors import InvalidInputError, NotFoundError
from agent_memory.memory.context import Context, Here
from agent_memory.memory.recall.why import read_lines
from agent_memory.records import GLOBAL
from agent_memory.schemas.base import Reply, aligned, join_lines, local_day
from agent_memory.schemas.fence import FENCE_CLOSE, FENCE_OPEN, quoted
from agent_memory.schemas.fields import project_key, source_project
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.search import SearchReply, score_line
from agent_memory.text.paths import split_lines

_MIN_TEXT_WIDTH = 30


@dataclass(frozen=True)
class View:
    as_json: bool = False
    # None if the output is not a terminal, and then text is not wrapped.
    columns: int | None = None
    lines_per_hit: int | None = None


def in_folder(ctx: Context, folder: str) -> Context:
    """With the folder's repository and project. `install` can also give a project to a folder outside git."""
    repository, found = find_repository(folder), find_project(Path(folder))
    if found.notice:
        ctx.progress(found.notice)
    if not repository and found.name == GLOBAL:
        return ctx
    project, path = project_key(found.name), ctx.store.backend.path
    # Looking up an alias would create the store, which some commands must not do.
    if path is None or path.exists():
        project = ctx.resolve_alias(project)
    return replace(ctx, here=Here(project, repository.outermost.root if repository else folder))


def scoped(ctx: Context, project: str | None, all_projects: bool = False, *, source: str | None = None) -> Context:
    """Make this repository's project the default. The `source` of a write, as `<repo>@<branch>`, can name another."""
    if project and all_projects:
        raise InvalidInputError("Pass either --all-projects or --project.")
    if project or all_projects or source_project(source or "") or not ctx.here:
        return ctx
    return replace(ctx, project=ctx.here.project)


def scope_note(ctx: Context) -> str | None:
    return ctx.project and f"This covers only {ctx.project}, this repository's project. Pass --all-projects for all."


def explain_miss(ctx: Context, error: NotFoundError) -> NotFoundError:
    return NotFoundError(f"{error} {scope_note(ctx)}") if ctx.project else error


def answer(ctx: Context, name: str, arguments: Mapping[str, Any], all_projects: bool, view: View) -> str:
    """The output of a command that is one operation. Notes for the user go to `ctx.progress`."""
    operation = operations.SERVED[name]
    if "place" in arguments:
        return render(_why(ctx, **arguments), view)
    is_new = operation is operations.INGEST
    ctx = scoped(ctx, arguments.get("project"), all_projects, source=arguments.get("source") if is_new else None)
    try:
        reply = operations.run(operation, ctx, arguments)
    except NotFoundError as error:
        raise error if is_new else explain_miss(ctx, error) from None
    is_poor = getattr(reply, "weak", None) or any(getattr(reply, one, None) == () for one in ("results", "citations"))
    is_sweep = operation is operations.MAINTAIN and "ids" not in arguments
    if (is_poor or is_sweep) and (note := scope_note(ctx)):
        ctx.progress(note)
    return render(reply, view)


def render(reply: Reply, view: View) -> str:
    if view.as_json:
        return json.dumps(reply.structured(), indent=2)
    if isinstance(reply, SearchReply) and reply.results:
        return join_lines(*_table(reply.results, view), reply.model_copy(update={"results": ()}).readable())
    return reply.readable().replace(f"{FENCE_OPEN}\n", "").replace(f"\n{FENCE_CLOSE}", "")


def _why(ctx: Context, place: str, folder: str, **arguments: Any) -> SearchReply:
    """The file's repository gives the project, wherever the command runs."""
    name, asked = (place, None) if os.path.lexists(Path(folder, place)) else split_lines(place)
    file = Path(os.path.realpath(Path(folder, os.path.expanduser(name))))  # noqa: PTH111
    _, lines = read_lines(file, name, [asked] if asked else [])
    if not (repository := find_repository(file.parent)):
        raise InvalidInputError(f"{name} is not in a git repository. Use `agent-memory search --file`.")
    files = [f"{file.relative_to(repository.outermost.root).as_posix()}:{min(lines)}-{max(lines)}"]
    ctx = in_folder(ctx, str(file.parent))
    return operations.run(
        operations.SEARCH, ctx, {"files": files, "project": ctx.here and ctx.here.project, **arguments}
    )


def _table(hits: tuple[Hit, ...], view: View) -> Iterator[str]:
    """Each row starts with `[Memory N]`, for scripts."""
    several = len({hit.project for hit in hits}) > 1
    rows = [
        (f"[Memory {hit.id}]", local_day(hit.occurred_at), _kind(hit), hit.project * several, _marks(hit), "|")
        for hit in hits
    ]
    for hit, start in zip(hits, aligned(rows), strict=True):
        width = view.columns and max(view.columns - len(start) - 1, _MIN_TEXT_WIDTH)
        text, details = _lines(hit.text, width), _lines(join_lines(*_details(hit)), width)
        if (most := view.lines_per_hit) and len(text) > most:
            text[most - 1 :] = [f"{text[most - 1]} …"]
        first, *rest = text + details or [""]
        yield f"{start} {first}"
        yield from (f"{'|':>{len(start)}} {line}" for line in rest)


def _kind(hit: Hit) -> str:
    return "document" if hit.document else "insight" if hit.derived and not hit.is_rule else hit.kind


def _marks(hit: Hit) -> str:
    marks = {"pinned": hit.pinned, "stale": hit.stale, "outdated": hit.outdated_by, hit.state or "": hit.state}
    marks |= {"undone": hit.undone, "unchecked": hit.unchecked, "newer": hit.newer not in (None, hit.outdated_by)}
    return ", ".join(name for name, value in marks.items() if value)


def _details(hit: Hit) -> Iterator[str]:
    marks = (hit.outdated_by, hit.newer, hit.stale, hit.undone, hit.unchecked, hit.branch, hit.blame)
    if hit.document or hit.derived or any(marks) or hit.kind == "commit":
        yield f"({hit.labels().partition('; ')[2]})"
    if hit.signals:
        yield score_line(hit)


def _lines(text: str, width: int | None) -> list[str]:
    lines = [line.removeprefix("  ") for line in quoted(text).splitlines()]
    return [piece for line in lines for piece in textwrap.wrap(line, width)] if width else lines
