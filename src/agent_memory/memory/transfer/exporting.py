"""Writing a store out, from one snapshot: as JSON Lines that `import` takes back, or as Markdown for people."""

import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from agent_memory.atomic import atomic_write
from agent_memory.errors import InvalidInputError
from agent_memory.formats.entries import DocumentBody, Record
from agent_memory.formats.exports import jsonl, markdown
from agent_memory.memory.context import Context
from agent_memory.records import Edge
from agent_memory.schemas.transfer import ExportReply, ExportRequest
from agent_memory.store import Tx, batched
from agent_memory.store.queries import activity, document_texts, documents, graph, history, insights, memories

_PAGE_SIZE = 500


def export(ctx: Context, request: ExportRequest, stream: BinaryIO | None = None) -> ExportReply:
    """If `stream` is given, the export is written to it, and the path is used only in the reply."""
    path = Path(os.path.realpath(request.path))
    ctx.store.refuse_own_file(path)
    as_pages = stream is None and (request.markdown or path.is_dir())
    if stream is None and not as_pages and not request.force:
        _require_replaceable(
            request.path, request.project if ctx.here and ctx.here.project == request.project else None
        )
    roles = Counter[str]()
    with ctx.read() as tx:
        ids = memories.ids_in(tx, request.project)
        if not ids and request.project is not None:
            raise InvalidInputError(
                f"The project {request.project!r} has no memories. `agent-memory project` lists the projects, "
                "and --all-projects exports them all."
            )
        left_out = len(memories.ids_in(tx, None)) - len(ids) if request.project else 0
        records = _counting(stored_records(tx, ids), roles)
        lines = jsonl.export_lines(records, activity.not_kept(tx, request.project))
        if stream:
            _write_lines(lines, stream)
        elif as_pages:
            _write_folder(records, path)
        else:
            _write_file(lines, request.path)
    return ExportReply(
        path=str(request.path),
        format="Markdown" if as_pages else "JSON Lines",
        memories=roles["note"] + roles["activity"],
        insights=roles["insight"],
        documents=roles["document"],
        project=request.project,
        left_out=left_out or None,
    )


def stored_records(tx: Tx, ids: Sequence[int]) -> Iterator[Record]:
    """In the order of `ids`, without the links that lead outside them."""
    exported = set(ids)
    for page in batched(ids, _PAGE_SIZE):
        found, histories = memories.by_ids(tx, page), history.histories(tx, page)
        sources, links = insights.sources_of(tx, page), _edges_by_end(tx, page, exported)
        captures, lines = defaultdict(list), activity.lines_of(tx, page)
        for capture in activity.of_memories(tx, page):
            captures[capture.memory_id].append(capture)
        for memory in (found[memory_id] for memory_id in page):
            body = _document(tx, memory.id) if memory.role == "document" else None
            # A document whose first load has not finished has no text yet.
            if memory.role == "document" and body is None:
                continue
            yield Record(
                place=f"Memory {memory.id}",
                memory=replace(
                    memory,
                    replaced_by=memory.replaced_by if memory.replaced_by in exported else None,
                    outdated_by=memory.outdated_by if memory.outdated_by in exported else None,
                ),
                versions=histories.get(memory.id, ()),
                edges=tuple(links[memory.id]),
                sources=tuple(sorted(one.id for one in sources[memory.id] if one.id in exported)),
                quotes={one.id: one.quote for one in sources[memory.id] if one.quote and one.id in exported},
                document=body,
                captures=tuple(captures[memory.id]),
                lines=lines.get(memory.id, ()),
            )


def _require_replaceable(path: Path, project_here: str | None) -> None:
    """`export CLAUDE.md` is an easy mistake for `import CLAUDE.md`, and so is leaving out --all-projects."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        start = file.read(100)
        if start and not jsonl.is_export(start):
            raise InvalidInputError(f"{path} exists, and is not an earlier export. Name another file, or pass --force.")
        if project_here and any(project != project_here for project in jsonl.projects_in(file)):
            raise InvalidInputError(
                f"{path} holds more than the project {project_here}, and would lose that. "
                "Pass --all-projects, name another file, or pass --force."
            )


def _counting(records: Iterable[Record], roles: Counter[str]) -> Iterator[Record]:
    for record in records:
        roles[record.memory.role] += 1
        yield record


def _write_lines(lines: Iterable[str], stream: BinaryIO) -> None:
    stream.writelines(line.encode() for line in lines)
    stream.flush()


def _write_file(lines: Iterable[str], path: Path) -> None:
    """An earlier export is replaced only once the new one is complete. Only its owner can read the file."""
    if path.exists() and not path.is_file():
        with path.open("wb") as pipe:
            _write_lines(lines, pipe)
        return
    with atomic_write(path, private=True) as file:
        _write_lines(lines, file)


def _write_folder(records: Iterable[Record], folder: Path) -> None:
    earlier = _earlier_export(folder)
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.TemporaryDirectory(".part", ".export.", folder) as name:
        staging = Path(name)
        written = _write_pages(records, staging)
        _remove(earlier, folder)
        for page in written:
            (folder / page).parent.mkdir(parents=True, exist_ok=True)
            (staging / page).replace(folder / page)


def _write_pages(records: Iterable[Record], folder: Path) -> list[str]:
    pages, written = markdown.Pages(), {markdown.INDEX: None}
    for record in records:
        for page, text in pages.add(record):
            if page not in written:
                (folder / page).parent.mkdir(parents=True, exist_ok=True)
                written[page] = None
            with (folder / page).open("ab") as file:
                file.write(text.encode())
    (folder / markdown.INDEX).write_bytes(pages.index().encode())
    return list(written)


def _earlier_export(folder: Path) -> list[Path]:
    """The files of an earlier export in this folder. They are deleted, so that they keep no purged text."""
    index = folder / markdown.INDEX
    if index.is_file() and (text := index.read_text("utf-8", "replace")).startswith(markdown.MARK):
        return [folder / path for path in markdown.listed_files(text)]
    if folder.exists() and not (folder.is_dir() and all(item.name.startswith(".") for item in folder.iterdir())):
        raise InvalidInputError(
            f"{folder} is neither an empty folder nor an earlier export. Name a new folder, or a file for JSON Lines."
        )
    return []


def _remove(files: Iterable[Path], folder: Path) -> None:
    for file in files:
        file.unlink(missing_ok=True)
        with suppress(OSError):
            for parent in file.relative_to(folder).parents[:-1]:
                (folder / parent).rmdir()


def _edges_by_end(tx: Tx, page: Sequence[int], exported: set[int]) -> defaultdict[int, list[Edge]]:
    links: defaultdict[int, list[Edge]] = defaultdict(list)
    for edge in sorted(graph.edges_touching(tx, page), key=lambda edge: (edge.source_id, edge.target_id, edge.kind)):
        if edge.source_id in exported and edge.target_id in exported:
            links[edge.source_id].append(edge)
            links[edge.target_id].append(edge)
    return links


def _document(tx: Tx, memory_id: int) -> DocumentBody | None:
    if (document := documents.by_id(tx, memory_id)) is None:
        return None
    return DocumentBody(
        name=document.name,
        text=document_texts.full_text(tx, document.text),
        recipe=document.text.options,
        library=document.library,
        version=document.version,
    )
