"""Applying added, edited and deleted files to the store. Nothing here writes to the folder."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from agent_memory.errors import AgentMemoryError, NoStoreError
from agent_memory.formats.shared_note import ABSENT, FIELDS, SharedNote, differing_fields
from agent_memory.memory.context import Context
from agent_memory.memory.sharing.branches import changed_files, committed_removals
from agent_memory.memory.sharing.run import File, SyncState
from agent_memory.memory.write import lifecycle, save
from agent_memory.memory.write.update import update
from agent_memory.records import OWNER, Memory, now
from agent_memory.schemas.base import join_sentences
from agent_memory.schemas.sharing import FOLDER
from agent_memory.schemas.write import IngestRequest, UpdateRequest
from agent_memory.store import Tx, batched
from agent_memory.store.queries import history, jobs, memories, purges
from agent_memory.store.queries.sharing import FileLink

# Keeps each transaction short, as other writers wait for it.
_BATCH_SIZE = 64
_FOREIGN = "Its file came from another branch. It is restored wherever the file is."


def read_files(
    run: SyncState, *, take_files: bool = False, resolve_conflicts: bool = True, archive: bool = True
) -> None:
    """Pass `resolve_conflicts=False` if nobody will read the report: conflicts are then left for a later run."""
    _exclude_unreadable(run)
    files = run.folder.files
    new = [files[key] for key in run.keys - run.links.keys()]
    _follow_renames(run)
    changed = changed_files(run, take_files=take_files)
    for key in (key for key in changed if key in files):
        link = run.links[key]
        if (memory := run.memory(link)) and not _has_other_files(run, link):
            with run.skipping_on_error(key):
                _update(run, files[key], link, memory, resolve_conflicts=resolve_conflicts)
        else:
            run.links[key] = link._replace(memory_id=None, memory_print=ABSENT)
            new.append(files[key])
    # In the order of their dates, so that a correction follows what it corrects.
    started = now()
    for batch in batched(sorted(new, key=lambda file: (file.note.date or started, file.path)), _BATCH_SIZE):
        _add(run, batch)
    # Last, since a file without a key that was renamed has been added again by now.
    missing = [run.links[key] for key in changed if key not in files]
    committed = committed_removals(run, missing) | run.on_other_branches
    for link in missing:
        _delete(run, link, resolve_conflicts=resolve_conflicts, archive=archive, committed=link.key in committed)


def _exclude_unreadable(run: SyncState) -> None:
    """A file that cannot be read has not been deleted."""
    for path, reason in run.folder.skipped.items():
        run.report("skip", path, note=reason)
    if run.folder.skipped:
        run.keys -= {key for key in run.keys - run.folder.files.keys() if run.folder.is_skipped(run.path(key))}


def _follow_renames(run: SyncState) -> None:
    for key, file in run.folder.files.items():
        if (link := run.links.get(key)) and link.memory_id and link.file_print == file.fingerprint:
            run.links[key] = link._replace(path=file.path)


def _has_other_files(run: SyncState, link: FileLink) -> bool:
    return any(other.file_print != ABSENT for other in run.other_links(link))


def _update(run: SyncState, file: File, link: FileLink, memory: Memory, *, resolve_conflicts: bool) -> None:
    """Merge field by field. If both sides changed a field, the file wins and the memory's value goes to its history."""
    note, own = file.note, run.memory_print(link)
    theirs = differing_fields(file.fingerprint, link.file_print if own else ABSENT)
    ours = differing_fields(own, link.memory_print)
    clashes = theirs & ours & differing_fields(file.fingerprint, own)
    if clashes and not resolve_conflicts:
        _postpone(run, link)
        return
    # Always pass `files`, or a path that the file still lists would be dropped when the text stops naming it.
    values: dict[str, Any] = {name: getattr(note, name) for name in theirs | ({"files"} - ours)}
    if note.has_text(memory.text):
        values.pop("text", None)
    values.setdefault("kind", memory.kind)
    if run.dry_run:
        run.memories[memory.id], redacted = replace(memory, **values, state="current", role="note"), None
    else:
        run.memories[memory.id], redacted = _revise(run.ctx, memory, values, _date(note))
    run.mark_synced(file, memory.id, ahead=ours - theirs)
    if clashes and own:
        fields = " and ".join(name for name in FIELDS if name in clashes)
        kept = f"It now has the file's {fields}, and `agent-memory show {memory.id} --history` has its own."
        run.report("conflict", file.path, memory.id, join_sentences(kept, _redaction_note(redacted)))
    elif clashes:
        run.report("conflict", file.path, memory.id, "It had been archived, and is restored from the edited file.")
    elif run.memory_print(link) != own or redacted:
        run.report("update" if own else "restore", file.path, memory.id, _redaction_note(redacted))


def _revise(
    ctx: Context, memory: Memory, values: Mapping[str, Any], date: datetime | None
) -> tuple[Memory, tuple[str, ...] | None]:
    """Returns the updated memory, and the kinds of secrets that were redacted."""
    is_dated = "text" in values and date and date > memory.occurred_at
    request = UpdateRequest.of(id=memory.id, **values, occurred_at=date if is_dated else None)
    with ctx.write() as tx:
        memory = _restored(tx, memory.id)
        # Lower the trust first, so that text from a file is never trusted more, even briefly.
        if request.text and memory.trust != "imported":
            lifecycle.revise(tx, memory, trust="imported")
    redacted = update(ctx, request).redacted
    with ctx.read() as tx:
        return memories.require(tx, memory.id), redacted


def _add(run: SyncState, files: Sequence[File]) -> None:
    """Add a memory for each file. If the project already has the text, link that memory instead."""
    drafts = {file.key: _draft(file.note, run.project) for file in files}
    known: dict[str, Memory] = {}
    with suppress(NoStoreError), run.ctx.read() as tx:
        found = history.with_texts(tx, {draft.memory.text for draft in drafts.values()})
        purged = purges.load(tx)
        for key in [key for key, draft in drafts.items() if run.project in purged.projects_of(draft.memory.text)]:
            run.skip(key, "Its text was purged from this store. Delete the file, or save the text again with `add`.")
            del drafts[key]
        known = {key: old for key, one in drafts.items() if (old := found.get(("note", run.project, one.memory.text)))}
    stored = {key: replace(old, state="current") for key, old in known.items()}
    if not run.dry_run:
        stored = _store(run, {key: draft for key, draft in drafts.items() if key not in known}, known)
    run.memories |= {memory.id: memory for memory in stored.values()}
    for file in (file for file in files if file.key in run.keys):
        memory_id = stored[file.key].id if file.key in stored else None
        run.mark_synced(file, memory_id)
        repeated = file.key in known and "The store had its text already."
        run.report("add", file.path, memory_id, join_sentences(repeated, _redaction_note(drafts[file.key].redacted)))


def _draft(note: SharedNote, project: str) -> save.Draft:
    fields = {name: getattr(note, name) for name in FIELDS}
    request = IngestRequest.of(**fields, project=project, source=FOLDER, occurred_at=_date(note))
    return save.draft(request, OWNER, "imported")


def _store(run: SyncState, drafts: Mapping[str, save.Draft], known: Mapping[str, Memory]) -> dict[str, Memory]:
    embedded = save.embed(run.ctx, drafts.values())
    with run.ctx.write() as tx:
        stored = {key: _restored(tx, old.id) for key, old in known.items()}
        for key, outcome in zip(drafts, save.commit_many(tx, embedded, confirm=False), strict=True):
            if isinstance(outcome, AgentMemoryError) or outcome.recalled:
                run.skip(key, str(outcome) if isinstance(outcome, AgentMemoryError) else save.RECALLED)
            else:
                stored[key] = outcome.memory
                jobs.add(tx, "enrich", outcome.memory)
    for task in ("enrich", "embed"):
        run.ctx.wakeups.wake(task)
    return stored


def _delete(run: SyncState, link: FileLink, *, resolve_conflicts: bool, archive: bool, committed: bool) -> None:
    """Handle a missing file. If its memory was edited meanwhile, the edit wins and the file is written again."""
    memory, own = run.memory(link), run.memory_print(link)
    if _has_other_files(run, link):
        run.mark_removed(link._replace(memory_id=None))
    elif not (memory and own and archive):
        run.mark_removed(link)
    elif own == link.memory_print:
        if not committed:
            # It may be an accident, such as `git clean`.
            return
        run.mark_removed(link)
        run.memories[memory.id] = replace(memory, state="forgotten")
        if not run.dry_run:
            with run.ctx.write() as tx:
                lifecycle.archive(tx, memories.require(tx, memory.id), "forgotten")
        run.report("archive", link.path, memory.id, _FOREIGN if link.key in run.on_other_branches else None)
    elif resolve_conflicts:
        run.mark_removed(link)
        run.report("conflict", link.path, memory.id, "The file was deleted, and is written again from the memory.")
    else:
        _postpone(run, link)


def _postpone(run: SyncState, link: FileLink) -> None:
    run.keys.discard(link.key)
    run.report("conflict", run.path(link.key), link.memory_id)


def _restored(tx: Tx, memory_id: int) -> Memory:
    memory = memories.require(tx, memory_id)
    while memory.state != "current":
        memory = lifecycle.restore(tx, memory)
    return memory


def _date(note: SharedNote) -> datetime | None:
    """A date in the future would outrank every later correction."""
    return note.date and min(note.date, now())


def _redaction_note(kinds: Sequence[str] | None) -> str | None:
    return f"Redacted, but still in the file: {', '.join(kinds)}." if kinds else None
