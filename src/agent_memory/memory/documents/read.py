"""Reading a piece of a document, its outline, or the list of documents."""

import difflib
from collections.abc import Sequence
from dataclasses import asdict
from itertools import accumulate

from agent_memory.errors import InvalidInputError, NotFoundError
from agent_memory.memory.context import Context
from agent_memory.memory.documents import excerpts
from agent_memory.records import GLOBAL, project_label
from agent_memory.schemas.base import DATA_NOTICE
from agent_memory.schemas.documents import DocumentInfo, ReadReply, ReadRequest
from agent_memory.store import Tx
from agent_memory.store.queries import document_texts, documents
from agent_memory.store.queries.documents import Document
from agent_memory.text.budget import clip, count_tokens, tokens_in_bytes
from agent_memory.text.outline import Heading

# An entry of the list takes at least this many tokens.
_ENTRY_TOKENS = 40

_PREVIEW_TOKENS = 50


def read_document(ctx: Context, request: ReadRequest) -> ReadReply:
    with ctx.read() as tx:
        if request.name is None:
            return _listing(tx, request)
        document = _find(tx, request.name, request.project)
        ctx.usage.record([document.memory.id])
        if request.lines is not None:
            excerpt = excerpts.of_lines(tx, document.text, request)
        elif request.chunk is not None:
            excerpt = excerpts.of_chunk(tx, document.text, request)
        elif request.pattern is not None:
            excerpt = excerpts.of_matches(tx, document.text, request)
        else:
            return _outline_reply(tx, document, request)
    return ReadReply(
        name=document.name,
        project=project_label(document.memory.project),
        total_lines=document.text.stats.lines,
        notice=DATA_NOTICE if excerpt.text else None,
        **asdict(excerpt),
    )


def _find(tx: Tx, name: str, project: str | None) -> Document:
    found = documents.find(tx, name, project)
    current = [document for document in found if document.memory.state == "current"]
    if len(current) > 1 and project is None and current[0].memory.project != GLOBAL:
        projects = ", ".join(sorted(project_label(document.memory.project) for document in current))
        raise InvalidInputError(f"Several projects have a document {name!r}. Pass `project`: {projects}.")
    if current:
        return current[0]
    if found:
        raise NotFoundError(
            f"The document {name!r} is archived. Restore it with forget_memory and `undo`, or load it again."
        )
    where = f" in {project_label(project)!r}" if project is not None else ""
    close = _close_names(name, documents.current_names(tx, project))
    way_out = f"Did you mean {' or '.join(map(repr, close))}?" if close else "Leave out `name` to list the documents."
    raise NotFoundError(f"There is no document {name!r}{where}. {way_out}")


def _close_names(name: str, names: list[str]) -> list[str]:
    wanted = name.casefold().replace("\\", "/")
    related = [known for known in names if wanted in known.casefold() or wanted.endswith(f"/{known.casefold()}")]
    return list(dict.fromkeys(sorted(related, key=len) or difflib.get_close_matches(name, names)))[:3]


def _outline_reply(tx: Tx, document: Document, request: ReadRequest) -> ReadReply:
    entries = outline_entries(document_texts.outline(tx, document.text), document.text.stats.lines)
    if not entries:
        text, count = preview(tx, document, request.max_tokens), 0
    elif request.offset >= len(entries):
        raise InvalidInputError(f"The outline has {len(entries):,} headings. Pass a smaller `offset`.")
    else:
        count = max(1, fitting(entries[request.offset :], request.max_tokens))
        text = clip("\n".join(entries[request.offset : request.offset + count]), request.max_tokens)
    has_more = request.offset + count < len(entries)
    return ReadReply(
        text=text,
        document=document_info(document),
        truncated=has_more or None,
        next={"offset": request.offset + count} if has_more else None,
        note=None if entries else "It has no headings; this is how it opens. Read it by `lines`, `chunk` or `pattern`.",
        notice=DATA_NOTICE,
    )


def _listing(tx: Tx, request: ReadRequest) -> ReadReply:
    total = documents.count_current(tx, request.project)
    most = request.max_tokens // _ENTRY_TOKENS + 1
    found = list(map(document_info, documents.current(tx, request.project, offset=request.offset, limit=most)))
    if not found:
        where = f" in {project_label(request.project)!r}" if request.project is not None else ""
        note = f"There are only {total:,} documents{where}." if total else f"There are no documents{where} yet."
        return ReadReply(text="", documents=(), note=note)
    # A client may show the model both forms.
    costs = [f"{item.line()}{item.model_dump_json(exclude_none=True)}" for item in found]
    shown = found[: max(1, fitting(costs, request.max_tokens))]
    has_more = (reached := request.offset + len(shown)) < total
    return ReadReply(
        text="\n".join(item.line() for item in shown),
        documents=tuple(shown),
        truncated=has_more or None,
        next={"offset": reached} if has_more else None,
        note=f"Documents {request.offset + 1:,} to {reached:,} of {total:,}." if has_more else None,
        notice=DATA_NOTICE,
    )


def document_info(document: Document) -> DocumentInfo:
    stats = document.text.stats
    return DocumentInfo(
        id=document.memory.id,
        name=document.name,
        project=project_label(document.memory.project),
        size=stats.size,
        tokens=tokens_in_bytes(stats.size),
        lines=stats.lines,
        chunks=document.text.chunks,
        library=document.library,
        version=document.version,
        loaded_at=document.memory.occurred_at.replace(microsecond=0),
    )


def preview(tx: Tx, document: Document, tokens: int = _PREVIEW_TOKENS) -> str:
    opening = document_texts.first_block(tx, document.text)
    shown = clip(opening.strip(), min(tokens, _PREVIEW_TOKENS) - 1)
    return shown if shown == opening.strip() and len(opening) == document.text.stats.characters else f"{shown}…"


def outline_entries(headings: Sequence[Heading], total_lines: int) -> list[str]:
    """For each heading, the lines that it covers and its title, indented by its depth."""
    ends = [total_lines] * len(headings)
    above: list[int] = []
    for position, heading in enumerate(headings):
        while above and headings[above[-1]].depth >= heading.depth:
            ends[above.pop()] = heading.line - 1
        above.append(position)
    return [
        f"{'  ' * (heading.depth - 1)}{heading.line}-{max(end, heading.line)} {heading.title}"
        for heading, end in zip(headings, ends, strict=True)
    ]


def short_outline(tx: Tx, document: Document, tokens: int) -> list[str]:
    """The upper levels, as many as fit, so that it spans the whole document where it can."""
    headings = document_texts.outline(tx, document.text)
    entries = outline_entries(headings, document.text.stats.lines)
    shown: list[str] = []
    for depth in sorted({heading.depth for heading in headings}):
        level = [entry for entry, heading in zip(entries, headings, strict=True) if heading.depth <= depth]
        count = fitting(level, tokens)
        # A title alone says too little.
        if count == len(level) or len(shown) < 2:
            shown = level[:count]
        if count < len(level):
            return [*shown, f"… {len(entries) - len(shown):,} more headings"]
    return shown


def fitting(entries: Sequence[str], tokens: int) -> int:
    """How many of the entries fit, a line each."""
    totals = accumulate(count_tokens(f"{entry}\n") for entry in entries)
    return next((count for count, total in enumerate(totals) if total > tokens), len(entries))
