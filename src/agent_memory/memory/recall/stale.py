"""Marking hits as stale when the code that they mention has changed in their project's checkout."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from agent_memory.checkout.projects import checkouts_of
from agent_memory.checkout.quotes import Quote
from agent_memory.checkout.repository import Repository, find_repository
from agent_memory.checkout.staleness import Citation, Mark, Subject, find_stale, key_of
from agent_memory.memory.context import Context
from agent_memory.memory.recall import undone
from agent_memory.memory.recall.hits import HitT
from agent_memory.records import ACTIVITY_KINDS, GLOBAL, Memory, Version
from agent_memory.schemas.memories import Hit
from agent_memory.store import Tx
from agent_memory.store.queries import documents, history, memories, projects

_SECONDS = 2.0
# Of a longer note, only the start is checked.
_MAX_CHARS = 8000
_MAX_FILES = 20


def clones_of(ctx: Context, tx: Tx | None, project: str | None) -> list[Repository]:
    """The checkout that the caller is in, or else the project's known ones. A team server has neither."""
    if project is None or project == GLOBAL:
        return []
    if ctx.here and ctx.here.project == project:
        return [found] if (found := find_repository(ctx.here.folder)) else []
    return checkouts_of(projects.names_of(tx, project) if tx else [project])


def checkout_of(ctx: Context, tx: Tx, project: str | None) -> Repository | None:
    """A tool call does not say which clone it comes from, so the one that was last worked in is read."""
    return max(clones_of(ctx, tx, project), key=lambda clone: clone.used_at, default=None)


def stale_among(ctx: Context, tx: Tx, hits: Iterable[Hit], seconds: float = _SECONDS) -> dict[int, Mark]:
    by_project = defaultdict(list)
    for hit in hits:
        if hit.document or _cites_code(hit):
            by_project[hit.project].append(hit)
    stale: dict[int, Mark] = {}
    for project, own in by_project.items():
        if checkout := checkout_of(ctx, tx, project):
            stale |= find_stale(checkout, citations_by_id(tx, [hit.id for hit in own]), seconds)
    return stale


def marked(hits: Iterable[HitT], stale: Mapping[int, Mark]) -> list[HitT]:
    changes = {id_: {name: why for name, why in mark._asdict().items() if why} for id_, mark in stale.items()}
    return [hit.model_copy(update=changes[hit.id]) if hit.id in changes else hit for hit in hits]


def checked(ctx: Context, tx: Tx, hits: Sequence[HitT]) -> list[HitT]:
    """With every mark that depends on the checkout: `stale`, `undone` and `branch`."""
    return undone.checked(tx, marked(hits, stale_among(ctx, tx, hits)), partial(checkout_of, ctx, tx))


def citations(tx: Tx, hits: Iterable[Hit]) -> list[dict[str, Any]]:
    """The arguments of a `Citation` for each hit that mentions files or was loaded from one."""
    return [asdict(one) for one in citations_by_id(tx, [hit.id for hit in hits if hit.document or _cites_code(hit)])]


def citations_by_id(tx: Tx, ids: Iterable[int]) -> list[Citation]:
    found = memories.by_ids(tx, set(ids)).values()
    edited = history.histories(tx, [one.id for one in found if one.version > 1 and one.role != "document"])
    cited = []
    for memory in found:
        if memory.role != "document":
            cited.append(citation_of(memory, edited.get(memory.id, ())))
        # Only the owner may see a path of the server's machine.
        elif (
            tx.access.projects is None and (own := documents.by_id(tx, memory.id)) and own.origin and own.origin_digest
        ):
            cited.append(replace(citation_of(memory), text="", origin=own.origin, digest=own.origin_digest))
    return cited


def citation_of(note: Memory, versions: Sequence[Version] = ()) -> Citation:
    """What an edit has kept is as old as the first of the unbroken run of versions that say it."""
    cited = _cite(note.id, note.occurred_at.timestamp(), note)
    # From each thing that it says now to its form in the version at hand.
    forms, later = {one: one for one in cited.subjects}, cited
    since, values, files = dict[str, float](), dict[str, str](), dict.fromkeys(cited.files)
    for version in reversed(versions):
        earlier = _cite(note.id, version.valid_from.timestamp(), version)
        if not (forms := {own: old for own, form in forms.items() if (old := _earlier_form(form, earlier, later))}):
            break
        since |= dict.fromkeys(map(key_of, forms), min(earlier.written_at, cited.written_at))
        values |= {key_of(own): old.value for own, old in forms.items() if isinstance(old, Quote) and old != own}
        files, later = files | dict.fromkeys(earlier.files), earlier
    return replace(
        cited,
        since=since,
        former_values=values,
        former_files=[*files][len(cited.files) : _MAX_FILES],
        checked_at=note.checked_at.timestamp() if note.checked_at else 0,
        absent=note.absent,
    )


def _earlier_form(subject: Subject, earlier: Citation, later: Citation) -> Subject | None:
    """Itself, or its name with the value that the edit took out."""
    if subject in earlier.subjects:
        return subject
    if not (isinstance(subject, Quote) and subject.value):
        return None
    dropped = (one for one in earlier.quotes if one.value and one not in later.quotes)
    return next((one for one in dropped if replace(one, value=subject.value) == subject), None)


def _cite(memory_id: int, written_at: float, content: Memory | Version) -> Citation:
    return Citation(memory_id, written_at, content.text[:_MAX_CHARS], content.files[:_MAX_FILES])


def _cites_code(hit: Hit) -> bool:
    """An episode or a commit is a record of the past, so it never goes stale."""
    return bool(hit.files) and hit.kind not in ACTIVITY_KINDS
