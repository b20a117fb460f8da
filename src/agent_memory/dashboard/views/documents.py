"""The documents, and each one's outline, lines and chunks."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import streamlit as st

from agent_memory.dashboard import markup, times, widgets
from agent_memory.dashboard.markup import Html, link, tag
from agent_memory.errors import InvalidInputError
from agent_memory.memory.context import Context
from agent_memory.memory.documents.read import document_info
from agent_memory.records import Span
from agent_memory.schemas.base import join_sentences
from agent_memory.schemas.documents import DocumentInfo, ReadRequest
from agent_memory.store import Tx
from agent_memory.store.queries import document_texts, documents
from agent_memory.store.queries.documents import Document
from agent_memory.text.outline import Heading

# A page has this many pieces, and a longer line is several.
_PIECES_SHOWN, _PIECE_CHARS = 250, 400
_HEADINGS_SHOWN, _CHUNKS_SHOWN = 30, 5


class _Piece(NamedTuple):
    line: int
    text: str
    ends_line: bool


def show(ctx: Context) -> None:
    if document_id := widgets.number_in(st.query_params.get("document", "")):
        markup.show(tag("footer", link("← All documents", "documents")))
        show_document(ctx, document_id)
        return
    project = widgets.choose_project(ctx)

    def fetch(limit: int, offset: int) -> list[DocumentInfo]:
        with ctx.read() as tx:
            return list(map(document_info, documents.current(tx, project, offset=offset, limit=limit)))

    widgets.paged(fetch, lambda page: _list(page, project))


def show_document(ctx: Context, document_id: int) -> None:
    with ctx.read() as tx:
        document = documents.require(tx, document_id)
        state = markup.chip(state, "bad") if (state := document.memory.state) != "current" else None
        markup.show(tag("h3", document.name, state), markup.facts(_facts(document_info(document))))
        headings = document_texts.outline(tx, document.text)
        body, outline = st.columns([5, 2], gap="medium")
        with outline:
            widgets.paged(headings, lambda page: _outline(document_id, page), _HEADINGS_SHOWN, "outline-page")
        with body:
            if asked := _asked_lines(document):
                (_chunks if "chunks" in st.query_params else _lines)(tx, document, *asked)


def _list(page: Sequence[DocumentInfo], project: str | None) -> None:
    if page:
        rows = ((link(one.name, "documents", document=one.id), *_facts(one).values()) for one in page)
        markup.table(("Name", *_facts(page[0])), rows)
    elif project:
        markup.none_match(f"{project} has no documents.", "documents")
    else:
        markup.empty("No documents yet. To load a repository's, run there:", "agent-memory load docs/")


def _facts(document: DocumentInfo) -> dict[str, object]:
    return {
        "Project": document.project,
        "Library": join_sentences(document.library, document.version),
        "Lines": document.lines,
        "Chunks": document.chunks,
        "Tokens": document.tokens,
        "Loaded": times.moment(document.loaded_at),
    }


def _outline(document_id: int, page: Sequence[Heading]) -> None:
    kept = {"document": document_id} | {name: st.query_params.get(name) for name in ("outline-page", "chunks")}
    rows = (
        tag(
            "a",
            tag("span", heading.title),
            tag("small", heading.line),
            href=markup.url("documents", **kept, lines=f"{heading.line}-"),
            style=f"padding-left:{0.7 * heading.depth - 0.2:g}rem",
        )
        for heading in page
    )
    markup.show(tag("nav", *rows, class_="tree") if page else markup.aside("It has no headings."))


def _asked_lines(document: Document) -> tuple[int, int] | None:
    typed, total = widgets.text("Lines", "lines", placeholder="Such as 10-40", width=160), document.text.stats.lines
    try:
        first, last = ReadRequest.of(name=document.name, lines=typed).line_range
    except InvalidInputError:
        markup.notice("Write the lines as 10-40, as 10, or as 10- for all from there on.", "warn")
        return None
    if first > total:
        markup.notice(f"The document ends at line {total:,}.", "warn")
        return None
    return first, min(last or total, total)


def _lines(tx: Tx, document: Document, first: int, last: int) -> None:
    total = document.text.stats.lines

    def draw(page: Sequence[_Piece]) -> None:
        rows = (
            tag("div", tag("small", line), tag("span", *(piece.text for piece in pieces)))
            for line, pieces in groupby(page, lambda piece: piece.line)
        )
        end = page[-1]
        rest = None if end.ends_line else markup.aside(f"Line {end.line} continues on the next page.")
        if end.ends_line and end.line == last and last < total:
            rest = tag("footer", link("Read more", "documents", document=document.memory.id, lines=f"{last + 1}-"))
        as_chunks = link("Show as chunks", "documents", document=document.memory.id, lines=f"{page[0].line}-", chunks=1)
        title = tag("header", markup.aside(f"Lines {page[0].line}-{end.line} of {total:,}"), as_chunks)
        markup.show(title, tag("div", *rows, class_="lines"), rest)

    def fetch(limit: int, offset: int) -> list[_Piece]:
        return list(islice(_pieces(tx, document, first, last), offset, offset + limit))

    widgets.paged(fetch, draw, _PIECES_SHOWN)


def _pieces(tx: Tx, document: Document, first: int, last: int) -> Iterator[_Piece]:
    for start, lines in document_texts.lines_from(tx, document.text, first):
        for number, line in enumerate(lines, start):
            if number > last:
                return
            for at in range(0, len(line) or 1, _PIECE_CHARS):
                yield _Piece(number, line[at : at + _PIECE_CHARS], at + _PIECE_CHARS >= len(line))


def _chunks(tx: Tx, document: Document, first: int, last: int) -> None:
    def chunk(position: int, span: Span) -> Html:
        [text] = document_texts.slices(tx, document.text.id, [span])
        lines = f"{span.first_line}-{span.last_line}"
        header = tag(
            "header",
            tag("b", f"Chunk {position + 1}"),
            link(f"lines {lines}", "documents", document=document.memory.id, lines=lines),
            markup.chip(span.heading) if span.heading else None,
        )
        return tag("article", header, tag("pre", text))

    def draw(positions: Sequence[int]) -> None:
        line = max(span_of(positions[0]).first_line or 1, first) if positions else first
        as_lines = link("Show as lines", "documents", document=document.memory.id, lines=f"{line}-")
        markup.show(tag("header", as_lines), *(chunk(position, span_of(position)) for position in positions))

    def span_of(position: int) -> Span:
        return document_texts.chunk_span(tx, document.text, position) or Span(0, 0)

    every = range(document.text.chunks)
    start = bisect_left(every, first, key=lambda position: span_of(position).last_line or 0)
    end = bisect_right(every, last, key=lambda position: span_of(position).first_line or 0)
    widgets.paged(every[start:end], draw, _CHUNKS_SHOWN)
