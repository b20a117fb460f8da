"""Removing purged text from the copies that we made of a store: the part that both back ends share."""

import gzip
import shutil
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

_BLOCK_BYTES = 2**22
_DIGEST_CHARS = 64


@dataclass(slots=True)
class CleanedCopies:
    rewritten: list[Path] = field(default_factory=list)
    # Copies that held purged text and could not be edited.
    deleted: list[Path] = field(default_factory=list)
    # Why, for each copy that may still hold it.
    failed: dict[Path, str] = field(default_factory=dict)

    def delete_unfinished(self, paths: Iterable[Path]) -> None:
        """The temporary files of a copy that was interrupted. One that is still being written then fails."""
        for path in paths:
            try:
                with suppress(FileNotFoundError):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            except OSError as error:
                self.failed[path] = error.strerror or str(error)

    def delete_if_affected(self, files: Iterable[Path], purged: Iterable[tuple[str, int]]) -> None:
        """For a copy that cannot be edited, which may be several files. `purged` has digests and their purge times.

        Each text is stored beside its digest, so searching the bytes works even where the database does not open.
        """
        if not (files := [file for file in files if file.exists()]):
            return
        try:
            written = min(file.stat().st_mtime_ns for file in files) // 1000
            digests = {digest.encode() for digest, purged_at in purged if digest and purged_at >= written}
            if digests and any(_contains_any(file, digests) for file in files):
                for file in files:
                    file.unlink()
                self.deleted.append(files[0])
        except OSError as error:
            self.failed[files[0]] = error.strerror or str(error)


def _contains_any(path: Path, wanted: set[bytes]) -> bool:
    tail = b""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                block = tail + block
                if any(digest in block for digest in wanted):
                    return True
                tail = block[-_DIGEST_CHARS:]
    except (EOFError, gzip.BadGzipFile, zlib.error):
        # What is behind the damage cannot be checked, and such a dump would not load anyway.
        return True
    return False
