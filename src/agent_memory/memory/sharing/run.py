"""What one sync works on: a checkout's files, the shared memories, and the links that say when they last agreed.

Links are saved last. After an interruption the next run finds both sides changed alike, which is no conflict.
"""

import socket
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from agent_memory.checkout.repository import Repository
from agent_memory.errors import AccessError, AgentMemoryError, InvalidInputError, NoStoreError, NotFoundError
from agent_memory.formats.files import printable_path
from agent_memory.formats.shared_note import ABSENT, SharedNote, with_fields_of
from agent_memory.memory.context import Context
from agent_memory.memory.sharing.folder import File, Folder
from agent_memory.records import GLOBAL, OWNER, Memory
from agent_memory.schemas.sharing import FOLDER, Action, FileChange, SyncReply
from agent_memory.store import Tx
from agent_memory.store.queries import memories, sharing
from agent_memory.store.queries.sharing import Link, Sighting

_PAST_PRINTS = 20
_LOCK_SECONDS, _LOCK_POLL_SECONDS = 600, 0.05


class Run:
    """A dry run changes only what is held here."""

    def __init__(self, ctx: Context, repository: Repository, project: str, *, dry_run: bool) -> None:
        self.ctx, self.repository, self.project, self.dry_run = ctx, repository, project, dry_run
        self.checkout = on_this_machine(ctx, repository.root)
        self.head = repository.head or ""
        self._saved: dict[str, Link] = {}
        self.sightings: dict[str, Sighting] = {}
        with suppress(NoStoreError), ctx.read() as tx:
            self._saved = sharing.links(tx, project)
            self.sightings = sharing.sightings(tx, project, self.checkout)
        self.links = dict(self._saved)
        self.folder = Folder(repository.root, self.links.values(), self.sightings.values(), dry_run=dry_run)
        # Those that this run answers for. One that it cannot settle is taken out, and so is looked at again next time.
        self.keys = {*self.links, *self.folder.files}
        self.changes: list[FileChange] = []

    @cached_property
    def memories(self) -> dict[int, Memory]:
        """Not needed at a session's start, unless a file has changed."""
        if not (ids := {link.memory_id for link in self._saved.values() if link.memory_id}):
            return {}
        with self.ctx.read() as tx:
            return memories.by_ids(tx, ids)

    def file_print(self, key: str) -> str:
        return file.fingerprint if (file := self.folder.files.get(key)) else ABSENT

    def memory_print(self, link: Link) -> str:
        return note.fingerprint() if (note := self.note(link)) else ABSENT

    def path(self, key: str) -> str:
        return file.path if (file := self.folder.files.get(key)) else self.links[key].path

    def memory(self, link: Link) -> Memory | None:
        return self.memories.get(link.memory_id or 0)

    def note(self, link: Link) -> SharedNote | None:
        """What its file should say. A note that was merged into one that is not shared keeps its file."""
        if not (memory := self.memory(link)) or memory.role != "note":
            return None
        is_kept = memory.state == "current" or (memory.state == "merged" and memory.replaced_by not in self.memories)
        return SharedNote.of(memory, link.key, self.repository) if is_kept else None

    def twins(self, link: Link) -> list[Link]:
        """Two people may have shared the same words, which are one memory with two keys."""
        own = link.memory_id
        return [other for other in self.links.values() if other.memory_id == own and other.key != link.key and own]

    def agree(self, file: File, memory_id: int | None, ahead: Collection[str] = ()) -> None:
        """`ahead` names the fields in which the memory has a change that the file still lacks."""
        before = self.links.get(file.key, Link(file.key))
        past = (*(one for one in before.past_prints if one != file.fingerprint), file.fingerprint)[-_PAST_PRINTS:]
        link = Link(file.key, memory_id, file.fingerprint, ABSENT, self.checkout, file.path, past, self.head or None)
        own = with_fields_of(self.memory_print(link), before.memory_print, ahead)
        self.links[file.key] = link._replace(memory_print=own)
        # A memory that has come back does not bring back the other files that it once had.
        for twin in self.twins(link):
            if twin.file_print == ABSENT:
                self.links[twin.key] = twin._replace(memory_id=None, memory_print=ABSENT)

    def agree_on_none(self, link: Link) -> None:
        self.links[link.key] = link._replace(file_print=ABSENT, memory_print=ABSENT, checkout=self.checkout)

    def report(self, action: Action, path: str, memory_id: int | None = None, note: str | None = None) -> None:
        shown = f"{FOLDER}/{printable_path(path)}"
        self.changes.append(FileChange(action=action, path=shown, id=memory_id, note=note or None))

    def skip(self, key: str, reason: str) -> None:
        self.keys.discard(key)
        self.report("skip", self.path(key), note=reason)

    @contextmanager
    def skipping_on_error(self, key: str) -> Iterator[None]:
        try:
            yield
        except (InvalidInputError, NotFoundError) as error:
            self.skip(key, str(error))
        except OSError as error:
            self.skip(key, f"It cannot be written ({error.strerror}). Check its permissions.")

    def reply(self, note: str | None = None) -> SyncReply:
        changes, files = tuple(self.changes), len(self.folder.files)
        return SyncReply(project=self.project, dry_run=self.dry_run, changes=changes, files=files, note=note)

    def save(self) -> None:
        # A file's name has the first words of its text, which a later purge must not leave here.
        links = [link if link.file_print else link._replace(path="") for link in self.links.values()]
        links = [link for link in links if link != self._saved.get(link.key)]
        sightings = [one for one in map(self._sighting, self.keys) if one != self.sightings.get(one.key)]
        if links or sightings:
            with self.ctx.write() as tx:
                existing = memories.existing(tx, [link.memory_id for link in links if link.memory_id])
                links = [link if link.memory_id in existing else link._replace(memory_id=None) for link in links]
                if not self.sightings:
                    self._drop_removed_checkouts(tx)
                sharing.put(tx, self.project, self.checkout, links, sightings)

    def _sighting(self, key: str) -> Sighting:
        file, found = self.folder.files.get(key), self.file_print(key)
        is_left = found != self.links[key].file_print
        return Sighting(key, found, file.checksum if file else "", self.head if is_left else None)

    def _drop_removed_checkouts(self, tx: Tx) -> None:
        host = on_this_machine(self.ctx, "")
        own = (one for one in sharing.checkouts(tx, self.project) if one.startswith(host))
        sharing.remove_checkouts(tx, [one for one in own if not Path(one.removeprefix(host)).exists()])


@contextmanager
def open_run(ctx: Context, repository: Repository, project: str, *, dry_run: bool = False) -> Iterator[Run]:
    """One at a time for each store."""
    if ctx.access != OWNER:
        raise AccessError("A token cannot reach the server's files. Run `agent-memory share` in your checkout.")
    if project == GLOBAL:
        raise InvalidInputError("Every project sees the global memories, so no repository's files may be among them.")
    if dry_run:
        yield Run(ctx, repository, project, dry_run=True)
        return
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        with ctx.store.backend.try_lock("sharing") as locked:
            if locked:
                yield (run := Run(ctx, repository, project, dry_run=False))
                run.save()
                return
        time.sleep(_LOCK_POLL_SECONDS)
    raise AgentMemoryError("Another sync of this store is still running. Try again when it has ended.")


def on_this_machine(ctx: Context, path: str) -> str:
    """Where several machines use the store, the same path may be on each."""
    return (f"{socket.gethostname()}:" if ctx.store.backend.shared else "") + printable_path(path)
