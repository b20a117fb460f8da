"""The commits behind lines of a file: the last to change each line, and those that wrote its earlier versions."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from agent_memory.checkout.git import Git, GitError
from agent_memory.checkout.repository import Repository, read_text

# The last change to a line is often a rename or a cleanup, and the reason is in the one before.
_VERSIONS = 3
# Each step back is two runs of git, so only this many commits are followed, those with the most lines first.
_MAX_STEPS = 12
# Comparing takes quadratic time.
_MAX_HUNK_TOKENS = 4000
# The share of a line's characters that an earlier line must have to be a version of it.
_ALIKE = 0.5
# Without its layout. A shorter line, such as `return NULL`, is removed here and added there by chance.
_MIN_MOVED_CHARS = 12
# Git sees that code came from another file only in a block of some size, so the lines around are blamed too.
_CONTEXT = 2
# A formatter adds and removes the characters that this skips.
_TOKEN = re.compile(r"""\w+|[^\s\w'"`,;(){}\\]""")
_HASH = re.compile(r"(?m)^\s*([0-9a-f]{64}|[0-9a-f]{40})\b")
_ENTRY = re.compile(rb"(?ms)^([0-9a-f]{40,64}) (\d+) (\d+) (\d+)\n(.*?)^filename ([^\n]*)\n")
_PREVIOUS = re.compile(rb"(?m)^previous (\w+) (.*)$")
_HUNK = re.compile(r"(?m)^@@ -(\d+)\S* \+(\d+).*\n((?:[-+\\].*\n)*)")
# The user's own settings change nothing, and name no program to run.
_BLAME = ("blame", "--incremental", "-w", "-M", "-C", "--root", "--no-textconv", "--no-ignore-revs-file")
_DIFF = ("diff", "-U0", "--inter-hunk-context=0", "--histogram", "--no-color", "--no-ext-diff", "--no-textconv")


class Change(NamedTuple):
    commit: str
    # Its number today.
    line: int
    # How many later commits changed more than the line's layout.
    age: int
    is_layout: bool


@dataclass(slots=True)
class Blame:
    changes: list[Change] = field(default_factory=list)
    # The paths that the lines have been in.
    paths: set[str] = field(default_factory=set)
    uncommitted: set[int] = field(default_factory=set)
    # Lines that are older than a shallow clone's history.
    cut_off: set[int] = field(default_factory=set)
    # Git failed or ran out of time.
    is_incomplete: bool = False


class _Version(NamedTuple):
    # Empty for the working tree.
    commit: str
    path: str


class _Token(NamedTuple):
    line: int
    text: str


class _Line(NamedTuple):
    today: int
    age: int


# By their numbers in one version of the file. A formatter may have split one line into several of today's.
_Lines = Mapping[int, Collection[_Line]]


def blame(repository: Repository, path: str, lines: Collection[int], seconds: float) -> Blame:
    """Of the file as it is in the working tree. What is found before the time is up is returned."""
    git, found = Git(repository.root, seconds), Blame()
    try:
        git.run("rev-parse", "--verify", "HEAD")
        git.run("ls-files", "--error-unmatch", "--", path)
    except GitError:
        # No commit yet, or a file that git does not track, unless git does not work at all.
        found.is_incomplete = not _works(git)
        found.uncommitted.update(() if found.is_incomplete else lines)
        return found
    with tempfile.TemporaryDirectory() as folder:
        # Git gives up on a list that is missing, or has a line that is not a whole hash.
        ignored = Path(folder, "ignored")
        ignored.write_text("".join(f"{commit}\n" for commit in _ignored_commits(git)), "ascii")
        shallow = read_text(repository.git_folder / "shallow").split()
        _Walk(git, ignored, shallow, found).follow(_Version("", path), {one: [_Line(one, 0)] for one in lines})
    return found


def _works(git: Git) -> bool:
    try:
        return bool(git.run("rev-parse", "--git-dir"))
    except GitError:
        return False


def _ignored_commits(git: Git) -> list[str]:
    try:
        named = os.fsdecode(git.run("config", "--path", "--get-all", "blame.ignoreRevsFile")).splitlines()
    except GitError:
        named = []
    return [
        one for name in (".git-blame-ignore-revs", *named) for one in _HASH.findall(read_text(Path(git.root, name)))
    ]


@dataclass(slots=True)
class _Walk:
    git: Git
    ignored: Path
    shallow: Collection[str]
    found: Blame

    def follow(self, version: _Version, lines: _Lines) -> None:
        waiting = self._blame(version, lines)
        for _ in range(_MAX_STEPS):
            if not waiting:
                return
            waiting.sort(key=lambda one: (min(line.age for own in one[2].values() for line in own), -len(one[2])))
            if earlier := self._step_back(*(step := waiting.pop(0))):
                waiting += self._blame(step[1], earlier)

    def _blame(self, version: _Version, lines: _Lines) -> list[tuple[_Version, _Version, _Lines]]:
        """Record who changed the lines. Returns each of those changes as after, before and the lines after it."""
        ranges = (f"-L{max(first - _CONTEXT, 1)},{last + _CONTEXT}" for first, last in runs_of(lines))
        options = (*_BLAME, f"--ignore-revs-file={self.ignored}", *ranges, *filter(None, [version.commit]))
        try:
            output = self.git.run(*options, "--", version.path)
        except GitError as failure:
            output = failure.partial
        missing = set(lines)
        steps: defaultdict[tuple[_Version, _Version], dict[int, list[_Line]]] = defaultdict(dict)
        for hash_, then, now, count, details, path in _ENTRY.findall(output):
            after = _Version(hash_.decode() if hash_.strip(b"0") else "", os.fsdecode(path))
            own = {int(then) + at: lines.get(int(now) + at, ()) for at in range(int(count))}
            missing.difference_update(range(int(now), int(now) + int(count)))
            if not any(own.values()):
                continue
            self._record(after, [line for same in own.values() for line in same])
            if previous := _PREVIOUS.search(details):
                step = steps[after, _Version(previous[1].decode(), os.fsdecode(previous[2]))]
                step |= {number: [*step.get(number, ()), *same] for number, same in own.items() if same}
        self.found.is_incomplete |= bool(missing)
        return [(after, before, own) for (after, before), own in steps.items()]

    def _record(self, version: _Version, lines: Collection[_Line]) -> None:
        self.found.paths.add(version.path)
        if not version.commit:
            self.found.uncommitted.update(line.today for line in lines)
        elif version.commit in self.shallow:
            self.found.cut_off.update(line.today for line in lines if not line.age)
        else:
            self.found.changes += [Change(version.commit, *line, is_layout=False) for line in lines]

    def _step_back(self, after: _Version, before: _Version, lines: _Lines) -> _Lines:
        """The lines as they were before a change. If it changed only their layout, that is recorded."""
        new = [f"{after.commit}:{after.path}"] if after.commit else ["--", after.path]
        try:
            diff = self.git.run(*_DIFF, f"{before.commit}:{before.path}", *new).decode(errors="replace")
        except GitError:
            self.found.is_incomplete = True
            return {}
        earlier: defaultdict[int, set[_Line]] = defaultdict(set)
        reformatted = set()
        for number, old_numbers, is_layout in _earlier_lines(diff, lines):
            for line in lines[number]:
                if is_layout:
                    reformatted.add((after.commit, *line))
                if (age := line.age + (not is_layout)) < _VERSIONS:
                    for old in old_numbers:
                        earlier[old].add(_Line(line.today, age))
        self.found.changes = [
            one._replace(is_layout=True) if one[:3] in reformatted else one for one in self.found.changes
        ]
        return earlier


def _earlier_lines(diff: str, wanted: Collection[int]) -> Iterator[tuple[int, set[int], bool]]:
    """Each wanted line that was there before, its numbers then, and whether only its layout or place differs."""
    hunks = [(_tokens(body, "-", int(old)), _tokens(body, "+", int(new))) for old, new, body in _HUNK.findall(diff)]
    removed = defaultdict(set)
    for number, line in _by_line(token for old, _ in hunks for token in old).items():
        removed[line].add(number)
    for old, new in hunks:
        if not (lines := {number: line for number, line in _by_line(new).items() if number in wanted}):
            continue
        edited = dict(_edited(old, new)) if len(old) + len(new) <= _MAX_HUNK_TOKENS else {}
        for number, line in lines.items():
            # Git does not follow a short line that has moved.
            if len(same := removed.get(line, set())) == 1 and len("".join(line)) >= _MIN_MOVED_CHARS:
                yield number, same, True
            elif number in edited:
                yield number, *edited[number]


def _edited(old: Sequence[_Token], new: Sequence[_Token]) -> Iterator[tuple[int, tuple[set[int], bool]]]:
    """Each new line of a hunk that is like old ones, with their numbers, and whether it has just their tokens."""
    matcher = SequenceMatcher(None, [one.text for one in old], [one.text for one in new], autojunk=False)
    partner = {b + at: a + at for a, b, size in matcher.get_matching_blocks() for at in range(size)}
    kept = set(partner.values())
    shortened = {one.line for at, one in enumerate(old) if at not in kept}
    for number, group in groupby(range(len(new)), key=lambda at: new[at].line):
        places = list(group)
        matched = [old[partner[at]] for at in places if at in partner]
        if sum(len(one.text) for one in matched) >= _ALIKE * sum(len(new[at].text) for at in places):
            sources = {one.line for one in matched if one.text.isidentifier()} or {one.line for one in matched}
            yield number, (sources, len(matched) == len(places) and shortened.isdisjoint(sources))


def _by_line(tokens: Iterable[_Token]) -> dict[int, tuple[str, ...]]:
    return {number: tuple(one.text for one in own) for number, own in groupby(tokens, key=lambda one: one.line)}


def _tokens(hunk: str, sign: str, start: int) -> list[_Token]:
    lines = (line[1:] for line in hunk.split("\n") if line.startswith(sign))
    return [_Token(number, token) for number, line in enumerate(lines, start) for token in _TOKEN.findall(line)]


def runs_of(numbers: Collection[int]) -> list[tuple[int, int]]:
    """The first and last of each run of consecutive numbers."""
    groups = groupby(enumerate(sorted(set(numbers))), key=lambda pair: pair[1] - pair[0])
    return [(run[0][1], run[-1][1]) for run in (list(group) for _, group in groups)]
