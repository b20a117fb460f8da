"""Sharing memories and syncing them both ways: first files are read into the store, then memories are written out."""

import uuid

from agent_memory.checkout.repository import Repository
from agent_memory.errors import InvalidInputError
from agent_memory.formats.shared_note import ABSENT, SharedNote, file_name
from agent_memory.memory.context import Context
from agent_memory.memory.sharing.incoming import read_files
from agent_memory.memory.sharing.run import KEY_CHARS, SyncState, open_sync
from agent_memory.memory.sharing.session_start import allow_taking_in
from agent_memory.records import GLOBAL, Memory
from agent_memory.schemas.base import join_ids, join_sentences
from agent_memory.schemas.sharing import ShareRequest, SyncReply, SyncRequest
from agent_memory.store.queries import memories, sharing
from agent_memory.store.queries.sharing import FileLink

_MISSING = "The memory is kept until a commit removes the file, or you forget it."
_KEPT = "This store keeps the memory. Other people's stores archive it when they pull the removal."


def sync(ctx: Context, request: SyncRequest, repository: Repository) -> SyncReply:
    with open_sync(ctx, repository, request.project, dry_run=request.dry_run) as run:
        read_files(run, take_files=request.take_files)
        _write_files(run)
    allow_taking_in(run)
    return run.reply()


def share(ctx: Context, request: ShareRequest, repository: Repository) -> SyncReply:
    """Sync only the named memories. Edits to their files are read first, so that none is overwritten."""
    named = _named(ctx, request)
    with open_sync(ctx, repository, request.project, dry_run=request.dry_run) as run:
        run.memories |= named
        _limit_to(run, named)
        read_files(run, archive=False)
        links = [link for link in run.links.values() if link.memory_id in named]
        unshared = sorted(named.keys() - {link.memory_id for link in links})
        if request.undo:
            run.links |= {link.key: link._replace(memory_id=None) for link in links if link.key in run.keys}
        else:
            for memory_id in unshared:
                run.keys.add(key := uuid.uuid4().hex[:KEY_CHARS])
                run.links[key] = FileLink(key, memory_id)
        _write_files(run, force=not request.undo)
    allow_taking_in(run)
    if not named:
        return run.reply(f"{request.project} has no memory of the kind {request.kind}.")
    if request.undo:
        idle = request.ids and unshared and f"Memory {join_ids(unshared)} was not shared."
        return run.reply(join_sentences(idle, links and _KEPT) or None)
    return run.reply()


def _named(ctx: Context, request: ShareRequest) -> dict[int, Memory]:
    with ctx.read() as tx:
        if request.kind:
            found = sharing.of_kind(tx, request.project, request.kind)
        else:
            found = [memories.require(tx, memory_id) for memory_id in request.ids]
    for memory in found:
        if memory.project != request.project:
            where = "global" if memory.project == GLOBAL else f"in {memory.project}"
            raise InvalidInputError(
                f"Memory {memory.id} is {where}, and this repository shares only memories of {request.project}. "
                "Save it there, as `agent-memory add --here` does, and share that."
            )
        if memory.role != "note" and not request.undo:
            what = memory.kind if memory.role == "activity" else memory.role
            raise InvalidInputError(
                f"Only notes are shared, and Memory {memory.id} is one of the {what}s. Save what it teaches as a note."
            )
        if memory.state != "current" and not request.undo:
            raise InvalidInputError(f"Memory {memory.id} is {memory.state}. `forget --undo` restores it.")
    return {memory.id: memory for memory in found}


def _limit_to(run: SyncState, named: dict[int, Memory]) -> None:
    """Limit the run to these memories' files, and to new files with the same text, so that none gets a second file."""
    texts = {memory.text for memory in named.values()}
    run.keys = {key for key, link in run.links.items() if link.memory_id in named}
    run.keys |= {key for key, file in run.folder.files.items() if key not in run.links and file.note.text in texts}


def _write_files(run: SyncState, *, force: bool = False) -> None:
    """A file that exists only on another branch is not written here, unless `force` is set."""
    for key in sorted(run.keys, key=lambda key: (run.links[key].memory_id or 0, key)):
        link = run.links[key]
        note, found = run.note(link), run.file_print(key)
        is_ahead = (note.fingerprint() if note else ABSENT) != link.memory_print
        if force or (is_ahead and (found != ABSENT or link.file_print == ABSENT)):
            with run.skipping_on_error(key):
                if note:
                    _write(run, link, note)
                else:
                    _remove(run, link)
        elif found != link.file_print and (link.memory_id or found != ABSENT):
            run.report("leave", run.path(key), link.memory_id, _MISSING if found == ABSENT else None)


def _write(run: SyncState, link: FileLink, note: SharedNote) -> None:
    if run.file_print(link.key) != note.fingerprint():
        run.links[link.key] = link._replace(path=(path := run.path(link.key) or file_name(note)))
        run.folder.write(link.key, path, note)
        run.report("write", path, link.memory_id)
    run.mark_synced(run.folder.files[link.key], link.memory_id, is_own=True)


def _remove(run: SyncState, link: FileLink) -> None:
    if file := run.folder.files.get(link.key):
        run.folder.remove(file)
        run.report("remove", file.path, link.memory_id, _why_removed(run, link))
    run.mark_removed(link, is_own=True)


def _why_removed(run: SyncState, link: FileLink) -> str | None:
    if not (memory := run.memory(link)):
        return None
    if memory.replaced_by and memory.replaced_by not in run.memories:
        return f"Memory {memory.replaced_by} replaced Memory {memory.id}, and is not shared unless you name it."
    return f"Memory {memory.id} is {memory.state if memory.role == 'note' else 'no longer a note'}."
