"""Listing, renaming and merging projects."""

import difflib
from collections import defaultdict
from typing import Any

from agent_memory.checkout.projects import known_checkouts, record_aliases
from agent_memory.errors import InvalidInputError, NotFoundError
from agent_memory.memory.context import Context
from agent_memory.memory.curate.forget import erase
from agent_memory.memory.sessions.commits import follow_under_new_name
from agent_memory.records import GLOBAL
from agent_memory.schemas.projects import ProjectInfo, ProjectsReply, RenameReply, RenameRequest
from agent_memory.store.queries import candidates, memories, projects

_COUNTED_AS = {"note": "notes", "insight": "insights", "activity": "activity", "document": "documents"}


def list_projects(ctx: Context) -> ProjectsReply:
    with ctx.read() as tx:
        sizes, aliases = projects.sizes(tx), projects.aliases(tx)
    found: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for name, role, count, newest in sizes:
        own = found[name]
        own[_COUNTED_AS[role]] = own.get(_COUNTED_AS[role], 0) + count
        own["newest"] = max(own.get("newest", newest), newest)
    if ctx.here:
        found[ctx.here.project]["here"] = True
    for checkout in known_checkouts():
        if (name := aliases.get(checkout.project, checkout.project)) in found or checkout.installed:
            found[name].setdefault("folders", []).append(checkout.folder)
    for old, name in aliases.items():
        found[name].setdefault("earlier_names", []).append(old)
    return ProjectsReply(projects=tuple(ProjectInfo(name=name, **found[name]) for name in sorted(found)))


def share_aliases(ctx: Context) -> None:
    """A folder's project is found without the store, so renames are copied to the record of checkouts."""
    with ctx.read() as tx:
        record_aliases(projects.aliases(tx))


def rename_project(ctx: Context, request: RenameRequest) -> RenameReply:
    old, new = request.old, request.new
    if GLOBAL in (old, new):
        raise InvalidInputError("Every project sees the global memories, so that name cannot be given or taken.")
    with ctx.write() as tx:
        aliases = projects.aliases(tx)
        known = {
            *candidates.projects(tx),
            *aliases.values(),
            *(one.project for one in known_checkouts()),
        } - aliases.keys()
        # A project may take one of its own earlier names back.
        new = new if aliases.get(new) == old else aliases.get(new, new)
        for name in (old, new) if request.merge else (old,):
            if name not in known:
                nearest = [aliases[name]] if name in aliases else difflib.get_close_matches(name, known, 3, 0)
                raise NotFoundError(f"There is no project {name!r}. The nearest are: {', '.join(nearest) or 'none'}.")
        if old == new:
            raise InvalidInputError(f"{old!r} is that project already. Name another.")
        if new in known and not request.merge:
            raise InvalidInputError(f"The project {new!r} exists. To join the two, use `agent-memory project merge`.")
        if shared := projects.shared_document_names(tx, old, new):
            raise InvalidInputError(
                f"Both projects have a document {shared[0]!r}. Purge one with `agent-memory forget --document`, "
                "--project and --purge."
            )
        if duplicates := projects.captured_in_both(tx, old, new):
            erase(tx, duplicates)
        moved = len(memories.ids_in(tx, old))
        projects.move(tx, old, new)
        follow_under_new_name(tx, old, new)
    share_aliases(ctx)
    return RenameReply(old=old, project=new, moved=moved, duplicates=len(duplicates) or None)
