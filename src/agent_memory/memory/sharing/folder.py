"""The folder of shared files in one checkout: reading all of it, and writing or removing one file."""

import hashlib
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from agent_memory.atomic import atomic_write
from agent_memory.errors import InvalidInputError
from agent_memory.formats.files import printable_path, walk
from agent_memory.formats.shared_note import MAX_BYTES, SharedNote, parse, render
from agent_memory.schemas.sharing import FOLDER
from agent_memory.store.queries.sharing import Link, SeenFile

KEY_CHARS = 12
# A README describes the folder, and is not a memory.
_README = "readme.md"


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

    def __init__(self, root: str, links: Iterable[Link], seen_files: Iterable[SeenFile], *, dry_run: bool) -> None:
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
