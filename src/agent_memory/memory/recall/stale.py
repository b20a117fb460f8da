"""Marking hits as stale when the code that they mention has changed in their project's checkout."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from agent_memory.checkout.projects import checkouts_of
from agent_memory.checkout.repository import Repository, find_repository
from agent_memory.checkout.staleness import Citation, find_stale
from agent_memory.claims.sentences import sentences
from agent_memory.memory.context import Context
from agent_memory.memory.recall.hits import HitT
from agent_memory.records import ACTIVITY_KINDS, GLOBAL
from agent_memory.schemas.memories import Hit
from agent_memory.store import Tx
from agent_memory.store.queries import documents, projects
from agent_memory.text.paths import base_name
from agent_memory.text.quotes import describes_removal, find_quotes

_SECONDS = 2.0
_MAX_QUOTES = 24


def checkout_of(ctx: Context, tx: Tx, project: str | None) -> Repository | None:
    """The checkout that the caller is in, or else the project's only known one. A team server has neither."""
    if project is None or project == GLOBAL:
        return None
    if ctx.here and ctx.here.project == project:
        return find_repository(ctx.here.folder)
    found = checkouts_of(projects.names_of(tx, project))
    return found[0] if len(found) == 1 else None


def stale_among(ctx: Context, tx: Tx, hits: Iterable[Hit], seconds: float = _SECONDS) -> dict[int, str]:
    by_project = defaultdict(list)
    for hit in hits:
        if hit.document or _cites_code(hit):
            by_project[hit.project].append(hit)
    stale: dict[int, str] = {}
    for project, own in by_project.items():
        if checkout := checkout_of(ctx, tx, project):
            stale |= find_stale(checkout, [Citation(**one) for one in citations(tx, own)], seconds)
    return stale


def marked(hits: Iterable[HitT], stale: Mapping[int, str]) -> list[HitT]:
    return [hit.model_copy(update={"stale": stale[hit.id]}) if hit.id in stale else hit for hit in hits]


def checked(ctx: Context, tx: Tx, hits: Sequence[HitT]) -> list[HitT]:
    return marked(hits, stale_among(ctx, tx, hits))


def citations(tx: Tx, hits: Iterable[Hit]) -> list[dict[str, Any]]:
    """The arguments of a `Citation` for each hit that mentions files or was loaded from one."""
    found: dict[int, dict[str, Any]] = {}
    for hit in hits:
        if hit.document is None and _cites_code(hit):
            found[hit.id] = citation_of_note(hit)
        # Only the owner may see a path of the server's machine.
        elif hit.document and hit.id not in found and tx.access.projects is None:
            document = documents.by_id(tx, hit.id)
            if document and document.origin and document.origin_digest:
                file = {"origin": document.origin, "digest": document.origin_digest}
                found[hit.id] = file | {"id": hit.id, "written_at": hit.occurred_at.timestamp()}
    return list(found.values())


def citation_of_note(hit: Hit) -> dict[str, Any]:
    retired = {sentence: describes_removal(sentence) for sentence in sentences(hit.text)}
    quotes: dict[tuple[str, str], bool] = {}
    for sentence, is_retired in retired.items():
        for quote in find_quotes(sentence):
            quotes[quote] = quotes.get(quote, False) or is_retired
    files = {}
    for path in hit.files or ():
        naming = [is_retired for sentence, is_retired in retired.items() if base_name(path) in sentence]
        files[path] = any(naming or retired.values())
    # The names of the note's own files are not quotes to look for inside those files.
    own = [(*quote, flag) for quote, flag in quotes.items() if not any(path.endswith(quote[0]) for path in files)]
    return {"id": hit.id, "written_at": hit.occurred_at.timestamp(), "files": files, "quotes": own[:_MAX_QUOTES]}


def _cites_code(hit: Hit) -> bool:
    """An episode or a commit is a record of the past, so it never goes stale."""
    return bool(hit.files) and hit.kind not in ACTIVITY_KINDS
