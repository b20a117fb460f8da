"""Loading the files and folders that the store's owner names, and saying what became of each."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from agent_memory.errors import InvalidInputError
from agent_memory.formats.files import NothingToLoadError, WalkEntry, printable_path, walk
from agent_memory.memory.context import Context
from agent_memory.memory.curate.forget import forget
from agent_memory.memory.documents.load import load_file
from agent_memory.memory.documents.save import is_gone
from agent_memory.memory.documents.storage import sweep
from agent_memory.memory.write.save import project_for_write
from agent_memory.schemas.curate import ForgetRequest
from agent_memory.schemas.documents import DocumentRequest, FileResult, FilesReply
from agent_memory.store.queries import documents
from agent_memory.store.queries.documents import Document
from agent_memory.text.safe_regex import SafeRegex


@dataclass(frozen=True, slots=True)
class _Planned:
    found: WalkEntry
    # As the user would type it.
    shown: str
    name: str


def load_paths(
    ctx: Context,
    paths: Iterable[Path | str],
    options: DocumentRequest,
    *,
    everything: bool = False,
    prune: bool = False,
    on_file: Callable[[int, int, str], None] = lambda done, total, path: None,
) -> FilesReply:
    """MEMORY_ALLOWED_DIRS does not apply. For a folder, `options.name` stands in place of the folder's name."""
    given = [match for path in paths for match in _expanded(Path(path))]
    if options.name and len(given) > 1:
        raise InvalidInputError("A name is for one file or one folder. Load them one at a time, or leave it out.")
    if options.pattern:
        SafeRegex(options.pattern)
    plan = list({item.found.path: item for path in given for item in _plan(path, options, everything)}.values())
    results, pending = [], 0
    for done, item in enumerate(plan):
        on_file(done, len(plan), item.shown)
        result, unembedded = _load(ctx, item, options)
        results.append(result)
        pending += unembedded
    # Where no server ever runs, nothing else clears away what a killed load left.
    sweep(ctx)
    orphans = _orphans(ctx, given, options)
    for document in orphans if prune else ():
        forget(ctx, ForgetRequest.of(id=document.memory.id))
    names = tuple(document.name for document in orphans) or None
    return FilesReply(
        files=tuple(results), pending=pending or None, orphans=None if prune else names, pruned=names if prune else None
    )


def _orphans(ctx: Context, given: list[Path], options: DocumentRequest) -> list[Document]:
    """The documents that came from these folders, and whose files are gone."""
    project = project_for_write(ctx.access, options.project, options.source)
    prefixes = [printable_path(os.path.realpath(path)) + os.sep for path in given if os.path.isdir(path)]  # noqa: PTH112
    with ctx.read() as tx:
        found = {item.name: item for prefix in prefixes for item in documents.from_folder(tx, prefix, project)}
    return [document for document in found.values() if is_gone(document.origin or "")]


def _expanded(path: Path) -> list[Path]:
    """Shells on Windows leave wildcards to the program."""
    matches = [] if os.path.lexists(path) else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
    return [Path(match) for match in matches] or [path]


def _plan(given: Path, options: DocumentRequest, everything: bool) -> Iterator[_Planned]:
    root = Path(os.path.realpath(given))
    if not os.path.isdir(root):  # noqa: PTH112
        yield _Planned(WalkEntry(root), printable_path(given), options.name or given.name)
        return
    prefix = options.name or ("" if root == Path.cwd().resolve() else root.name)
    for found in walk(root, everything=everything):
        inner = found.path.relative_to(root)
        yield _Planned(found, printable_path(given / inner), Path(prefix, inner).as_posix())


def _load(ctx: Context, item: _Planned, options: DocumentRequest) -> tuple[FileResult, int]:
    if item.found.reason:
        return FileResult(
            path=item.shown, status="failed" if item.found.failed else "skipped", reason=item.found.reason
        ), 0
    try:
        outcome = load_file(ctx, item.found.path, item.name, options, "full")
    except InvalidInputError as error:
        is_skip = isinstance(error, NothingToLoadError)
        return FileResult(path=item.shown, status="skipped" if is_skip else "failed", reason=str(error)), 0
    if (saved := outcome.saved) is None:
        return FileResult(path=item.shown, status="waiting", name=outcome.place.name, reason=outcome.note), 0
    result = FileResult(
        path=item.shown,
        status=saved.status,
        name=saved.document.name,
        chunks=saved.document.text.chunks,
        reason=outcome.note,
        redacted=saved.redacted or None,
    )
    return result, saved.vectors.pending
