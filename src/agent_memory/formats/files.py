"""Finding the files in a folder that are worth loading, and reading their bytes."""

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from agent_memory import limits
from agent_memory.decoding import decode
from agent_memory.errors import InvalidInputError

# Without O_NONBLOCK, opening a named pipe would wait for a writer.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)

_HIDDEN = "It is hidden."
_TEMPORARY = "It is a temporary file."
_IGNORED = "It is in .gitignore."
_GENERATED_FOLDERS = frozenset({"node_modules", "__pycache__", "site-packages", "__MACOSX"})
_GENERATED_FILES = re.compile(r".*(?:[.-]lock(?:\.json|\.yaml)?|\.min\.(?:js|css)|\.(?:js|css)\.map)|go\.sum")
_TEMPORARY_FILES = re.compile(
    r"~\$.*|#.*#|.*(?:~|\.(?:tmp|temp|swp|swx|part|partial|crdownload|download))|thumbs\.db|desktop\.ini", re.I
)
# The folder that each set of rules is relative to, outermost first.
_Rules = tuple[tuple[Path, GitIgnoreSpec], ...]


class NothingToLoadError(InvalidInputError):
    """The file is readable, but empty or of an unsupported type."""


class UnreadableError(InvalidInputError):
    """The operating system refused the file. A later attempt may succeed."""


def read_bytes(path: Path) -> bytes:
    """`path` must have its links resolved. It is refused if part of it has become a link since."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise NothingToLoadError("It is a folder. Name a file." if path.is_dir() else "It is not a regular file.")
        with os.fdopen(os.open(path, _OPEN_FLAGS), "rb") as file:
            opened = os.fstat(file.fileno())
            if Path(os.path.realpath(path)) != path or not os.path.samestat(opened, path.stat()):
                raise UnreadableError("It was moved or replaced while it was opened. Try again.")
            data = file.read(limits.DOCUMENT_BYTES + 1) if opened.st_size <= limits.DOCUMENT_BYTES else None
    except FileNotFoundError:
        raise UnreadableError("There is no such file. Check the path.") from None
    except OSError as error:
        raise UnreadableError(f"It cannot be read ({error.strerror}). Check its permissions.") from None
    if data is None or len(data) > limits.DOCUMENT_BYTES:
        raise InvalidInputError(f"It is over the limit of {limits.DOCUMENT_BYTES >> 20} MB. Split it.")
    return data


def printable_path(path: Path | str) -> str:
    """A path as one line of text. A file's name may hold any bytes."""
    text = os.fsencode(path).decode(errors="backslashreplace")
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", lambda found: ascii(found[0])[1:-1], text)


@dataclass(frozen=True, slots=True)
class WalkEntry:
    path: Path
    # Why it is skipped. A skipped folder is reported instead of its files.
    reason: str | None = None
    # The folder could not be listed.
    failed: bool = False

    @property
    def is_clutter(self) -> bool:
        """Whether it is hidden or temporary, and so not worth reporting."""
        return self.reason in (_HIDDEN, _TEMPORARY)


def walk(root: Path, *, everything: bool = False, rules_above: bool = True) -> Iterator[WalkEntry]:
    """`root` must have its links resolved. `everything` includes hidden, ignored and generated files."""
    stack = [(root, _rules_above(root) if rules_above and not everything else ())]
    while stack:
        folder, rules = stack.pop()
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            yield WalkEntry(
                folder, f"The folder cannot be read ({error.strerror}). Check its permissions.", failed=True
            )
            continue
        if not everything and any(entry.name == ".gitignore" for entry in entries):
            rules = (*rules, *_rules_in(folder, ".gitignore"))
        inner = []
        for entry in entries:
            path = folder / entry.name
            if entry.name == ".git":
                continue
            is_folder = entry.is_dir(follow_symlinks=False)
            if reason := (None if everything else _skip_reason(path, is_folder, rules)) or _symlink_reason(
                path, entry, root
            ):
                yield WalkEntry(path, reason)
            elif is_folder:
                inner.append((path, rules))
            else:
                yield WalkEntry(path)
        stack += reversed(inner)


def _skip_reason(path: Path, is_folder: bool, rules: _Rules) -> str | None:
    if path.name.startswith("."):
        return _HIDDEN
    for base, spec in reversed(rules):
        verdict = spec.check_file(path.relative_to(base).as_posix() + "/" * is_folder).include
        if verdict:
            return _IGNORED
        if verdict is not None:
            break
    if path.name in _GENERATED_FOLDERS if is_folder else _GENERATED_FILES.fullmatch(path.name):
        return "It is generated."
    return _TEMPORARY if not is_folder and _TEMPORARY_FILES.fullmatch(path.name) else None


def _symlink_reason(path: Path, entry: os.DirEntry[str], root: Path) -> str | None:
    """Links are not followed: a checkout could point one at any of the user's files."""
    # A junction on Windows looks like a plain folder.
    if not entry.is_symlink() and not (entry.is_dir() and Path(os.path.realpath(path)) != path):
        return None
    inside = Path(os.path.realpath(path)).is_relative_to(root)
    return "It is a link to another place in the folder." if inside else "It is a link that leads out of the folder."


def _rules_above(root: Path) -> _Rules:
    """The enclosing repository's ignore rules. They do not apply if they ignore `root` itself."""
    top = next((folder for folder in (root, *root.parents) if os.path.lexists(folder / ".git")), None)
    if top is None:
        return ()
    rules = _rules_in(top, ".git/info/exclude")
    folder = top
    for part in root.relative_to(top).parts:
        rules, folder = (*rules, *_rules_in(folder, ".gitignore")), folder / part
        if _skip_reason(folder, True, rules) == _IGNORED:
            return ()
    return rules


def _rules_in(folder: Path, name: str) -> _Rules:
    try:
        lines = decode(read_bytes((folder / name).resolve())).split("\n") if (folder / name).is_file() else []
    except (OSError, InvalidInputError):
        return ()
    return ((folder, GitIgnoreSpec.from_lines(filter(_is_pattern, lines))),) if lines else ()


def _is_pattern(line: str) -> bool:
    """Git ignores a line that is not a valid pattern."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True
