"""The state of one sync: a checkout's files, the shared memories, and the links that record when they last matched.

Links are saved last. After an interruption the next run finds both sides changed alike, which is no conflict.
"""

import hashlib
import os
import socket
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agent_memory.atomic import atomic_write
from agent_memory.checkout.repository import Repository
from agent_memory.errors import AccessError, AgentMemoryError, InvalidInputError, NoStoreError, NotFoundError
from agent_memory.formats.files import printable_path, walk
from agent_memory.formats.shared_note import ABSENT, MAX_BYTES, SharedNote, parse, render, with_fields_of
from agent_memory.memory.context import Context
from agent_memory.records import GLOBAL, OWNER, Memory
from agent_memory.schemas.sharing import FOLDER, Action, FileChange, SyncReply
from agent_memory.store import Tx
from agent_memory.store.queries import memories, sharing
from agent_memory.store.queries.sharing import FileLink, SeenFile

KEY_CHARS = 12
# A README describes the folder, and is not a memory.
_README = "readme.md"
_PAST_PRINTS = 20
_LOCK_SECONDS, _LOCK_POLL_SECONDS = 600, 0.05


@dataclass(frozen=True, slots=True)
class File:
    path: str
    key: str
    fingerprint: str
    checksum: str
    data: bytes
    # None if the file is unchanged since the last sync, and so was not parsed.
    parsed: SharedNote | None

    @property
    def note(self) -> SharedNote:
        return self.parsed or parse(self.data)


class Folder:
    """Paths are from the folder, with forward slashes."""

    def __init__(self, root: str, links: Iterable[FileLink], seen_files: Iterable[SeenFile], *, dry_run: bool) -> None:
        self._path, self._dry_run = Path(root, FOLDER), dry_run
        if Path(os.path.realpath(self._path)) != self._path or self._path.is_file():
            raise InvalidInputError(f"{self._path} is a link or a file, and was not followed. Make it a folder.")
        self._key_at = {link.path: link.key for link in links}
        self._known = {one.checksum: one for one in seen_files}
        self.files: dict[str, File] = {}
        # Why each file or subfolder could not be read, by path.
        self.skipped: dict[str, str] = {}
        start = len(self._path.as_posix()) + 1
        for entry in walk(self._path, rules_above=False) if self._path.exists() else ():
            path = entry.path.as_posix()[start:]
            try:
                if entry.reason and not entry.is_clutter:
                    raise InvalidInputError(entry.reason)
                if not entry.reason and path.lower() != _README:
                    self._add(self._read(path, entry.path))
            except InvalidInputError as error:
                self.skipped[path] = str(error)

    def is_skipped(self, path: str) -> bool:
        return any(not other or f"{path}/".startswith(f"{other}/") for other in self.skipped)

    def write(self, key: str, path: str, note: SharedNote) -> None:
        file = self._file(path, render(note, self.files[key].data if key in self.files else None))
        self._require_unchanged(key, path)
        if not self._dry_run:
            with atomic_write(self._path / path) as target:
                target.write(file.data)
        self.files[key] = file

    def remove(self, file: File) -> None:
        self._require_unchanged(file.key, file.path)
        if not self._dry_run:
            (self._path / file.path).unlink()
        del self.files[file.key]

    def _read(self, path: str, full: Path) -> File:
        if not path.lower().endswith(".md"):
            raise InvalidInputError("Only files that end in .md are read. Rename it.")
        if printable_path(path) != path:
            raise InvalidInputError("Its name is not printable. Rename it.")
        return self._file(path, _read_bytes(full))

    def _file(self, path: str, data: bytes) -> File:
        checksum = hashlib.blake2b(f"{path}\0".encode() + data, digest_size=12).hexdigest()
        if known := self._known.get(checksum):
            return File(path, known.key, known.file_print, checksum, data, None)
        note = parse(data)
        # Every clone gives a file that was written by hand the same key, so none has to write to it.
        key = note.key or self._key_at.get(path) or hashlib.sha256(path.encode()).hexdigest()[:KEY_CHARS]
        return File(path, key, note.fingerprint(), checksum, data, note)

    def _add(self, file: File) -> None:
        if other := self.files.get(file.key):
            file, copy = (file, other) if self._key_at.get(file.path) == file.key else (other, file)
            self.skipped[copy.path] = f"It has the key of {file.path}. Remove its `key` line to make it a new memory."
        self.files[file.key] = file

    def _require_unchanged(self, key: str, path: str) -> None:
        full, read = self._path / path, self.files.get(key)
        if (_read_bytes(full) if os.path.lexists(full) else None) != (read.data if read else None):
            raise InvalidInputError("It was changed just now, or another file has its name. Sync again.")


def _read_bytes(path: Path) -> bytes:
    """The walk has refused links, so this does not resolve each path again, which would double the time of a sync."""
    try:
        if not stat.S_ISREG((found := path.lstat()).st_mode):
            raise InvalidInputError("It is not a regular file.")
        with path.open("rb", buffering=0) as file:
            return file.read(min(found.st_size, MAX_BYTES) + 1)
    except OSError as error:
        raise InvalidInputError(f"It cannot be read ({error.strerror}). Check its permissions.") from None


class SyncState:
    """A dry run changes only this object, and neither the store nor the files."""

    def __init__(self, ctx: Context, repository: Repository, project: str, *, dry_run: bool) -> None:
        self.ctx, self.repository, self.project, self.dry_run = ctx, repository, project, dry_run
        self.checkout = with_host(ctx, repository.root)
        self.head = repository.head or ""
        self._saved: dict[str, FileLink] = {}
        self.seen_files: dict[str, SeenFile] = {}
        with suppress(NoStoreError), ctx.read() as tx:
            self._saved = sharing.links(tx, project)
            self.seen_files = sharing.seen_files(tx, project, self.checkout)
        self.links = dict(self._saved)
        self.folder = Folder(repository.root, self.links.values(), self.seen_files.values(), dry_run=dry_run)
        # The keys that this run syncs. One that fails is removed from the set, so the next run tries it again.
        self.keys = {*self.links, *self.folder.files}
        self.changes: list[FileChange] = []
        # By key: the state of git in which a file that differs was judged.
        self.left_on: dict[str, str] = {}
        # The keys of missing files that only another branch has or had.
        self.on_other_branches: set[str] = set()

    @cached_property
    def memories(self) -> dict[int, Memory]:
        """Not needed at a session's start, unless a file has changed."""
        if not (ids := {link.memory_id for link in self._saved.values() if link.memory_id}):
            return {}
        with self.ctx.read() as tx:
            return memories.by_ids(tx, ids)

    def file_print(self, key: str) -> str:
        return file.fingerprint if (file := self.folder.files.get(key)) else ABSENT

    def memory_print(self, link: FileLink) -> str:
        return note.fingerprint() if (note := self.note(link)) else ABSENT

    def path(self, key: str) -> str:
        return file.path if (file := self.folder.files.get(key)) else self.links[key].path

    def memory(self, link: FileLink) -> Memory | None:
        return self.memories.get(link.memory_id or 0)

    def note(self, link: FileLink) -> SharedNote | None:
        """What its file should say. A note that was merged into one that is not shared keeps its file."""
        if not (memory := self.memory(link)) or memory.role != "note":
            return None
        is_kept = memory.state == "current" or (memory.state == "merged" and memory.replaced_by not in self.memories)
        return SharedNote.of(memory, link.key, self.repository) if is_kept else None

    def other_links(self, link: FileLink) -> list[FileLink]:
        """The memory's other links. If two people share the same text, it is one memory with two files."""
        own = link.memory_id
        return [other for other in self.links.values() if other.memory_id == own and other.key != link.key and own]

    def mark_synced(
        self, file: File, memory_id: int | None, ahead: Collection[str] = (), *, is_own: bool = False
    ) -> None:
        """Record that the file and the memory match, except for the fields in `ahead`, which the file still lacks."""
        before = self.links.get(file.key, FileLink(file.key))
        past = (*(one for one in before.past_prints if one != file.fingerprint), file.fingerprint)[-_PAST_PRINTS:]
        link = FileLink(
            file.key, memory_id, file.fingerprint, ABSENT, self.checkout, file.path, past, self.head or None
        )
        own = with_fields_of(self.memory_print(link), before.memory_print, ahead)
        self.links[file.key] = link._replace(memory_print=own, is_own=is_own)
        # A memory that has come back does not bring back the other files that it once had.
        for other in self.other_links(link):
            if other.file_print == ABSENT:
                self.links[other.key] = other._replace(memory_id=None, memory_print=ABSENT)

    def mark_removed(self, link: FileLink, *, is_own: bool = False) -> None:
        self.links[link.key] = link._replace(
            file_print=ABSENT, memory_print=ABSENT, checkout=self.checkout, is_own=is_own
        )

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
        seen_files = [one for one in map(self._seen_file, self.keys) if one != self.seen_files.get(one.key)]
        if links or seen_files:
            with self.ctx.write() as tx:
                existing = memories.existing(tx, [link.memory_id for link in links if link.memory_id])
                links = [link if link.memory_id in existing else link._replace(memory_id=None) for link in links]
                if not self.seen_files:
                    self._drop_removed_checkouts(tx)
                sharing.put(tx, self.project, self.checkout, links, seen_files)

    def _seen_file(self, key: str) -> SeenFile:
        file, found = self.folder.files.get(key), self.file_print(key)
        is_left = found != self.links[key].file_print
        return SeenFile(key, found, file.checksum if file else "", self.left_on.get(key) if is_left else None)

    def _drop_removed_checkouts(self, tx: Tx) -> None:
        host = with_host(self.ctx, "")
        own = (one for one in sharing.checkouts(tx, self.project) if one.startswith(host))
        sharing.remove_checkouts(tx, [one for one in own if not Path(one.removeprefix(host)).exists()])


@contextmanager
def open_sync(ctx: Context, repository: Repository, project: str, *, dry_run: bool = False) -> Iterator[SyncState]:
    """Waits for any other sync of this store, and saves the links at the end."""
    if ctx.access != OWNER:
        raise AccessError("A token cannot reach the server's files. Run `agent-memory share` in your checkout.")
    if project == GLOBAL:
        raise InvalidInputError("A repository's files cannot be synced into `global`, which every project sees.")
    if dry_run:
        yield SyncState(ctx, repository, project, dry_run=True)
        return
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        with ctx.store.backend.try_lock("sharing") as locked:
            if locked:
                yield (run := SyncState(ctx, repository, project, dry_run=False))
                run.save()
                return
        time.sleep(_LOCK_POLL_SECONDS)
    raise AgentMemoryError("Another sync of this store is still running. Try again when it has ended.")


def with_host(ctx: Context, path: str) -> str:
    """Add the host's name if several machines use the store, since the same path may exist on each."""
    return (f"{socket.gethostname()}:" if ctx.store.backend.shared else "") + printable_path(path)
