"""The documents, and each one's outline and lines."""

from collections.abc import Sequence

import streamlit as st

from agent_memory.dashboard import markup
from agent_memory.dashboard.data import guarded
from agent_memory.dashboard.widgets import paged
from agent_memory.memory.context import Context
from agent_memory.memory.documents.read import document_info, read_document
from agent_memory.schemas.base import join_sentences
from agent_memory.schemas.documents import DocumentInfo, ReadRequest
from agent_memory.store.queries import documents

_SHOWN_TOKENS = 4000


@guarded
def show(ctx: Context) -> None:
    def fetch(limit: int, offset: int) -> list[DocumentInfo]:
        with ctx.read() as tx:
            return [document_info(document) for document in documents.current(tx, None, offset=offset, limit=limit)]

    on_page = paged("documents", fetch, _list)
    if on_page:
        left, right = st.columns([3, 1])
        names = {document.id: f"{document.name} ({document.project})" for document in on_page}
        chosen = left.selectbox("Document", list(names), format_func=names.__getitem__)
        lines = right.text_input("Lines", "1-60", key=f"lines-{chosen}")
        _read(ctx, next(document for document in on_page if document.id == chosen), lines or "1-")


def _list(page: Sequence[DocumentInfo]) -> None:
    if not page:
        markup.notice("No documents yet. Load some with: agent-memory load PATH")
        return
    rows = (
        (
            document.name,
            document.project,
            join_sentences(document.library, document.version),
            document.lines,
            document.chunks,
            document.tokens,
            markup.moment(document.loaded_at),
        )
        for document in page
    )
    markup.table(("Name", "Project", "Library", "Lines", "Chunks", "Tokens", "Loaded"), rows)


def _read(ctx: Context, document: DocumentInfo, lines: str) -> None:
    which = {"name": document.name, "project": document.project, "max_tokens": _SHOWN_TOKENS}
    outline, body = st.columns([1, 2], gap="medium")
    with outline:
        st.subheader("Outline", anchor=False)
        markup.show(markup.tag("pre", read_document(ctx, ReadRequest.of(**which)).text))
    with body:
        reply = read_document(ctx, ReadRequest.of(**which, lines=lines))
        st.subheader(f"Lines {reply.lines}", anchor=False)
        markup.show(markup.tag("pre", reply.text))
