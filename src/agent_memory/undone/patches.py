"""What commits changed, as sets of hashed lines, so that work is recognised after a rebase, a squash or a revert."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from agent_memory.checkout.git import Git
from agent_memory.text.lines import all_lines, hash_of, new_lines

# A line's hash, with its weight in the lowest bits. Negative for a line that was removed.
Lines = frozenset[int]
_MAX_WEIGHT = 63
_PUNCTUATION = re.compile(r"[\W_]+")
_MAX_FILE_BYTES = 2 * 2**20
# Of a file in a patch. More is generated or vendored.
_MAX_PATCH_CHARS = 200_000
MAX_FILES = 100
_LOG = ("log", "--no-walk=unsorted", "--ignore-missing", "--stdin", "--format=%x00%H %at %ct %P%x00%B%x00")
_DIFF = ("-p", "-U0", "--no-renames", "--full-index", "--diff-merges=first-parent")
_COMMIT = re.compile(r"\0([0-9a-f]{40,64}) (\d*) (\d*) ([0-9a-f ]*)\0([^\0]*)\0")
_PULL_REQUESTS = re.compile(r" \(#\d+\)")
_BLOBS = re.compile(r"(?m)^index (\w+)\.\.(\w+)")


class CommitKey(NamedTuple):
    """What a commit is known by in the state folder, without its message."""

    hash: str
    # The author date and a hash of the subject, both of which a rebase keeps.
    at: int
    subject: int


@dataclass(frozen=True)
class Patch:
    hash: str
    at: int
    committed_at: int
    parents: Sequence[str]
    message: str
    # By path: the text that was removed, and the text that was added.
    texts: dict[str, tuple[str, str]]

    @property
    def commit(self) -> CommitKey:
        return CommitKey(self.hash, self.at, subject_of(self.message))

    @cached_property
    def by_file(self) -> dict[str, Lines]:
        return {path: net([negated(lines_in(old)), lines_in(new)]) for path, (old, new) in self.texts.items()}

    @cached_property
    def lines(self) -> Lines:
        return net(self.by_file.values())

    @cached_property
    def written(self) -> frozenset[int]:
        """The new lines as a turn records them."""
        return frozenset(one for old, new in self.texts.values() for one in new_lines(old, new))


class Loss(BaseModel, frozen=True):
    """Work that a revert took out, or that a branch took with it. It may have come back since."""

    # The revert, or the branch's last commit.
    id: str
    reason: str
    # Those that were lost whole.
    commits: tuple[CommitKey, ...]
    # What the work had changed, by path, and its new lines as a turn records them.
    by_file: dict[str, Lines]
    written: frozenset[int]
    # A commit without the work: the revert, or where the branch began.
    base: str
    # When the work may have begun, and when it was reverted or left.
    start: float
    end: float
    # None for a revert, and empty for commits that `git reset` dropped.
    branch: str | None = None

    @cached_property
    def lines(self) -> Lines:
        return net(self.by_file.values())


def read_patches(git: Git, commits: Collection[str], paths: Collection[str] = ()) -> list[Patch]:
    """A merge is compared with its first parent. A commit that the clone lacks is left out."""
    given = os.fsencode("\n".join((*commits, "--", *paths, "")))
    pieces = _COMMIT.split(git.run(*_LOG, *_DIFF, given=given).decode(errors="replace"))[1:] if commits else []
    rows = (pieces[at : at + 6] for at in range(0, len(pieces), 6))
    return [
        Patch(hash_, int(at or 0), int(committed or 0), parents.split(), message, _texts(diff))
        for hash_, at, committed, parents, message, diff in rows
        # With none of them at hand, git shows HEAD.
        if hash_.startswith(tuple(commits))
    ]


def _texts(diff: str) -> dict[str, tuple[str, str]]:
    texts = {}
    for file in diff.split("\ndiff --git ")[1:]:
        header, _, hunks = file[:_MAX_PATCH_CHARS].partition("\n@@")
        # Both names are the same, since renames are not looked for.
        names = header.partition("\n")[0]
        path, lines = names[2 : len(names) // 2], hunks.split("\n")
        if names.startswith('"') or "\ufffd" in path:
            # Git could not be asked about such a name again.
            continue
        if hunks:
            old, new = ("\n".join(line[1:] for line in lines if line.startswith(sign)) for sign in "-+")
            texts[path] = old, new
        elif blobs := _BLOBS.search(header):
            # A binary file counts as one line.
            texts[path] = blobs[1].strip("0"), blobs[2].strip("0")
    return texts


def lines_in(text: str) -> Lines:
    """A line weighs as much as it has letters and digits, so `else:` says little and a bracket nothing."""
    weights = ((line, min(len(_PUNCTUATION.sub("", line)), _MAX_WEIGHT)) for line in set(text.split("\n")))
    return frozenset(hash_of("".join(line.split())) * (_MAX_WEIGHT + 1) + weight for line, weight in weights if weight)


def subject_of(message: str) -> int:
    return hash_of(_PULL_REQUESTS.sub("", message.strip().partition("\n")[0]).strip())


def subjects_in(message: str) -> set[int]:
    """Its own subject, and the one that it quotes or follows a prefix with, as in `Reland "…"` or `Reland: …`."""
    subject = message.strip().partition("\n")[0]
    return set(map(subject_of, (subject, subject.partition(": ")[2], *re.findall(r'"(.+)"', subject))))


def negated(lines: Iterable[int]) -> Lines:
    return frozenset(-line for line in lines)


def added(lines: Iterable[int]) -> Lines:
    return frozenset(line for line in lines if line > 0)


def net(changes: Iterable[Lines]) -> Lines:
    """Without the lines that were both added and removed, as when they move."""
    lines = frozenset[int]().union(*changes)
    return lines - negated(lines)


def weight(lines: Iterable[int]) -> int:
    return sum(abs(line) & _MAX_WEIGHT for line in lines)


def share(lines: Lines, among: Lines) -> float:
    return weight(lines & among) / max(weight(lines), 1)


def lines_now(roots: Iterable[str], paths: Collection[str], *, as_turns_do: bool = False) -> Lines:
    """Those that the files have in any of these working trees."""
    found: set[int] = set()
    for root, path in ((root, path) for root in roots for path in paths if path.isprintable()):
        file = Path(os.path.realpath(Path(root, path)))
        with suppress(OSError):
            if file.is_relative_to(root) and file.is_file() and (status := file.stat()).st_size <= _MAX_FILE_BYTES:
                found |= _lines_of_file(file, as_turns_do, (status.st_mtime_ns, status.st_size))
    return frozenset(found)


@lru_cache(maxsize=128)
def _lines_of_file(file: Path, as_turns_do: bool, _version: object) -> Lines:
    text = file.read_bytes().decode(errors="replace")
    return frozenset(all_lines(text)) if as_turns_do else lines_in(text)
