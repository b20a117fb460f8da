"""Finding stale memories: those whose code has changed.

A note is stale if a file or a piece of code that it mentions was there when it was written, or came later, and is gone
now. That depends on the checkout, so it is never stored. A note may also report a removal. That shows in the history:
the thing was gone when the note was saved, or it went with the change that brought something else of the note's.
When in doubt, a note is not marked.
"""

import hashlib
import os
import time
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from agent_memory.checkout.git import Git, GitError, GitTimeoutError, why_unchecked
from agent_memory.checkout.quotes import Quote, find_quotes
from agent_memory.checkout.renames import later_name
from agent_memory.checkout.repository import Repository
from agent_memory.checkout.timeline import COMMIT_DELAY_SECONDS, MERGE_DELAY_SECONDS, Step, Timeline

# A quote, a path as the note gives it, or the digest of a document's file.
Subject = str | Quote

_MAX_FILE_BYTES = 2 * 2**20
_MAX_REPORTED = 3
# A partial path that fits more files than this is not looked into.
_MAX_NAMESAKES = 3
# Any commit this soon after a note may be part of its work, and not only the first.
_SAME_WORK_SECONDS = 3600


@dataclass(frozen=True)
class Citation:
    """What one memory says about the code. A team's server sends it as JSON, for the user's machine to check."""

    id: int
    written_at: float
    text: str = ""
    files: Sequence[str] = ()
    # For an edited note, by `key_of`: when it first said each thing that it has kept.
    since: Mapping[str, float] = field(default_factory=dict)
    # The value that a name had there, where an edit has given it another.
    former_values: Mapping[str, str] = field(default_factory=dict)
    # Those of its earlier versions, in which a kept quote may have been.
    former_files: Sequence[str] = ()
    # When it was last held against a working tree, and the keys of what it was known to lack then.
    checked_at: float = 0
    absent: Sequence[str] = ()
    # For a document: its file, and that file's SHA-256 when it was loaded.
    origin: str = ""
    digest: str = ""

    @cached_property
    def paths(self) -> list[str]:
        """The files without any that lead out of the checkout."""
        return [path.rstrip("/") for path in self.files if _is_inside_checkout(path)]

    @cached_property
    def quotes(self) -> list[Quote]:
        """The names of its own files are not looked for inside those files."""
        return [one for one in find_quotes(self.text) if not any(path.endswith(one.piece) for path in self.files)]

    @property
    def subjects(self) -> list[Subject]:
        return [*self.paths, *self.quotes]

    def said_at(self, subject: Subject) -> float:
        return self.since.get(key_of(subject), self.written_at) if self.since else self.written_at

    def time_of(self, subject: Subject) -> float:
        """The moment from which its history counts."""
        return self.checked_at if key_of(subject) in self.absent else self.said_at(subject)


@dataclass(frozen=True)
class Finding:
    """One thing that a memory says and that the checkout no longer does."""

    subject: Subject
    reason: str
    # For a file, its new path.
    moved: str | None = None
    # For a quote: as the file had it, and that file's text then and now.
    said: Quote | None = None
    texts: tuple[str, str] = ("", "")

    @cached_property
    def replacement(self) -> str | None:
        return self.said.replacement(*self.texts) if self.said else self.moved


class Mark(NamedTuple):
    stale: str | None = None
    # Why git could not say.
    unchecked: str | None = None


def key_of(subject: Subject) -> str:
    """A checksum, so that what is stored holds no copy of a note's words."""
    words = (subject.piece, subject.value) if isinstance(subject, Quote) else subject
    return f"{zlib.crc32(ascii(words).encode()):08x}"


def find_stale(repository: Repository, citations: list[Citation], seconds: float) -> dict[int, Mark]:
    """By id, for each memory that is stale, or that git failed or was too slow to check."""
    marks, open_ids = dict[int, Mark](), {one.id for one in citations}
    try:
        for memory_id, findings in _findings(repository, citations, seconds):
            open_ids.discard(memory_id)
            marks |= {memory_id: Mark(reason_for(findings))} if findings else {}
    except (GitError, OSError) as error:
        marks |= dict.fromkeys(open_ids, Mark(unchecked=why_unchecked(error)))
    return marks


def find_changes(repository: Repository, citations: list[Citation], seconds: float) -> dict[int, list[Finding]]:
    """All that is stale in each memory. Raises GitError."""
    return {memory_id: own for memory_id, own in _findings(repository, citations, seconds) if own}


def find_absent(repository: Repository, citation: Citation, seconds: float) -> list[Subject]:
    """What it mentions and the working tree lacks. Raises GitError."""
    tree = _WorkingTree(Git(repository.root, seconds))
    places = {path: [path] if tree.has(path) else tree.ending_in(path) for path in citation.paths}
    quotes = tree.missing(citation.quotes, [place for own in places.values() for place in own[:_MAX_NAMESAKES]])
    return [*(path for path, own in places.items() if not own), *quotes]


def reason_for(findings: Sequence[Finding]) -> str:
    """Leaves out a quote that is part of an earlier one."""
    told: list[Finding] = []
    for one in findings:
        longer = (other.subject.piece for other in told if isinstance(other.subject, Quote))
        if not (isinstance(quote := one.subject, Quote) and any(quote.piece in piece for piece in longer)):
            told.append(one)
    return "; ".join(one.reason for one in told[:_MAX_REPORTED])


def _findings(repository: Repository, citations: list[Citation], seconds: float) -> Iterator[tuple[int, list[Finding]]]:
    """Those that need no git come first."""
    tree = _WorkingTree(git := Git(repository.root, seconds))
    suspects = {one.id: one for one in citations if tree.may_differ(one)}
    for citation in sorted(citations, key=lambda one: bool(one.origin)):
        if citation.origin and (change := _changed_document(repository, tree, git, citation)):
            yield citation.id, [change]
        elif citation.id not in suspects:
            yield citation.id, []
    # Before the first commit there is no history, which is no error.
    if suspects and (repository.head or git.problem()):
        history = _History(git, tree, list(suspects.values()))
        for citation in suspects.values():
            if findings := history.findings(citation):
                yield citation.id, findings


class _WorkingTree:
    def __init__(self, git: Git) -> None:
        self._git, self._root = git, Path(git.root)
        self._texts: dict[str, str | None] = {}
        self.changed_at = cache(self._changed_at)

    def has(self, path: str) -> bool:
        return os.path.lexists(self._root / path)

    def file(self, path: str) -> Path | None:
        """None unless it is a regular file, and inside the checkout after links are resolved."""
        real = Path(os.path.realpath(self._root / path))
        return real if real.is_relative_to(self._root) and real.is_file() else None

    def text(self, path: str) -> str | None:
        if path not in self._texts:
            file = self.file(path)
            is_readable = file and file.stat().st_size <= _MAX_FILE_BYTES
            self._texts[path] = file.read_bytes().decode(errors="replace") if file and is_readable else None
        return self._texts[path]

    def _changed_at(self, path: str) -> float:
        """For a missing file, when its folder changed."""
        nearest = next(one for one in (Path(path), *Path(path).parents) if self.has(str(one)))
        status = (self.file(path) or self._root / nearest).lstat()
        return max(status.st_mtime, status.st_ctime)

    def ending_in(self, end: str) -> list[str]:
        """The tracked files and folders that a partial path fits."""
        return _ending_in(end, self._tracked)

    def missing(self, quotes: Iterable[Quote], paths: Iterable[str]) -> list[Quote]:
        texts = [text for path in paths if (text := self.text(path))]
        return [quote for quote in quotes if not any(map(quote.may_be_in, texts))]

    def may_differ(self, citation: Citation) -> bool:
        """The usual case needs no git: the files are as they were, or all that is quoted is still in them."""
        paths, oldest = citation.paths, min([citation.written_at, *citation.since.values()])
        return not all(map(self.has, paths)) or (
            any(self.changed_at(path) >= oldest - 1 for path in paths) and bool(self.missing(citation.quotes, paths))
        )

    @cached_property
    def _tracked(self) -> list[str]:
        return self._git.names("ls-files", "-z")


class _History:
    """The cited files as they were. All notes are looked up together, in a few calls of git."""

    def __init__(self, git: Git, tree: _WorkingTree, citations: list[Citation]) -> None:
        self._git, self._tree = git, tree
        self._later_name = cache(lambda path: _later_name(git, path))
        self._is_in = cache(lambda quote: cache(lambda blob: quote.is_in(self._texts[blob])))
        moments = {one.id: {one.time_of(subject) for subject in one.subjects} for one in citations}
        timeline = Timeline(git, set().union(*moments.values()))
        named = {one.id: [*one.paths, *filter(_is_inside_checkout, one.former_files)] for one in citations}
        self._fits = self._find_fits(timeline, set().union(*named.values()))
        paths = {memory_id: {fit for path in own for fit in self._fits[path]} for memory_id, own in named.items()}
        timeline.read_changes(set().union(*paths.values()))
        self._steps = {(id_, at): timeline.steps(at, paths[id_]) for id_, own in moments.items() for at in own}
        commits = {
            (id_, commit)
            for (id_, _), own in self._steps.items()
            for step in own
            for commit in (step.commit, step.parent)
        }
        wanted = {(commit, path) for id_, commit in commits for path in paths[id_]}
        found = git.object_ids([(commit, path) for commit, path in wanted if commit])
        self._blobs = {key: blob for key, (blob, _) in found.items()}
        distinct = {blob: key for key, (blob, size) in found.items() if size <= _MAX_FILE_BYTES}
        contents = git.contents(list(distinct.values())) if distinct else {}
        self._texts = defaultdict(
            str, {self._blobs[key]: data.decode(errors="replace") for key, data in contents.items()}
        )

    def _find_fits(self, timeline: Timeline, named: set[str]) -> dict[str, list[str]]:
        """The files that each path may mean, as a note may give only the end of one."""
        fits = {path: [path] for path in named}
        if missing := [path for path in named if not self._tree.has(path)]:
            changed = timeline.changed_paths()
            for path in missing:
                longer = {*self._tree.ending_in(path), *_ending_in(path, changed)}
                fits[path] += sorted(filter(_is_inside_checkout, longer)) if len(longer) <= _MAX_NAMESAKES else []
        return fits

    def findings(self, citation: Citation) -> list[Finding]:
        then = {path: self._meant(citation, path) for path in citation.paths}
        # From each file's path then to its path now.
        places = {path: path for path in then.values() if self._tree.has(path)}
        findings = []
        for named, path in then.items():
            if path not in places and self._left_at(citation, named, then, [path]) and not self._is_sparse(path):
                moved = self._later_name(path)
                places |= {path: moved} if moved else {}
                # A partial path may still fit, after a move or as another file's.
                if path == named or not any(map(self._tree.has, self._tree.ending_in(named))):
                    findings.append(Finding(named, f"{path} is now {moved}" if moved else f"{path} is gone", moved))
        for path in (self._meant(citation, named) for named in citation.former_files if named in self._fits):
            if not self._tree.has(path) and (moved := self._later_name(path)) in places:
                places[path], then[path] = str(moved), path
        readable = {path: place for path, place in places.items() if self._tree.text(place) is not None}
        for quote in self._tree.missing(citation.quotes, places.values()) if readable else ():
            # A value that was edited to another wrong one is judged by the first.
            first = replace(quote, value=citation.former_values.get(key_of(quote), quote.value))
            for said in self._tree.missing(dict.fromkeys((quote, first)), places.values()):
                last = self._left_at(citation, quote, then, places.values(), said)
                holders = (path for path in readable if last and self._holds(last.commit, said, {path: path}))
                if last and (path := next(holders, "")):
                    texts = self._texts[self._blobs[last.commit, path]], self._tree.text(places[path]) or ""
                    reason = f"{quote} is {'no longer' if said == quote else 'not'} in {places[path]}"
                    findings.append(Finding(quote, reason, said=said, texts=texts))
                    break
        return [one for one in findings if not _is_corrected(citation, one)]

    def _meant(self, citation: Citation, named: str) -> str:
        """The only file that the path fitted at the note's time, or else the path itself."""
        steps = self._steps[citation.id, citation.time_of(named) if named in citation.paths else self._oldest(citation)]
        fitting = ([path for path in self._fits[named] if (step.commit, path) in self._blobs] for step in steps[1:])
        first = next(filter(None, fitting), [])
        return first[0] if len(first) == 1 else named

    def _oldest(self, citation: Citation) -> float:
        return min(at for memory_id, at in self._steps if memory_id == citation.id)

    def _holds(self, commit: str, subject: Subject, paths: Mapping[str, str]) -> bool:
        return bool(self._any_holds([commit], [subject], paths))

    def _any_holds(
        self, commits: Collection[str], subjects: Iterable[Subject], paths: Mapping[str, str]
    ) -> set[Subject]:
        """The subjects that one of the commits has. Most commits share a version of a file, which is searched once."""
        blobs = {blob for commit in commits for path in paths.values() if (blob := self._blobs.get((commit, path)))}
        return {
            one
            for one in subjects
            if (
                any((commit, paths[one]) in self._blobs for commit in commits)
                if isinstance(one, str)
                else any(map(self._is_in(one), blobs))
            )
        }

    def _left_at(
        self,
        citation: Citation,
        subject: Subject,
        paths: Mapping[str, str],
        now: Iterable[str],
        said: Quote | None = None,
    ) -> Step | None:
        """The last step that had what is missing now. None if none had it, or if the note may report its removal."""
        at = citation.time_of(subject)
        steps = self._steps[citation.id, at]
        # Most of what a working tree lacks was never code.
        if not self._any_holds({step.commit for step in steps[1:]}, [said or subject], paths):
            return None
        if not (held := self._held(said or subject, steps, paths)):
            return None
        # What came after the note, or came back, is not what the note says was removed.
        removal, first = held[-1] + 1, steps[held[0]]
        is_from_start = held == list(range(held[0], removal)) and first.at <= at and not first.parent
        if citation.checked_at >= at:
            is_reported = is_from_start and key_of(subject) in citation.absent
        else:
            is_reported = (is_from_start and self._came_with(citation, subject, removal, paths)) or (
                self._may_be_own_work(at, steps, removal, now)
                and not self._got_new_value(subject, steps[removal - 1 : removal + 1], paths)
            )
        if is_reported:
            return None
        return next(
            steps[index] for index in reversed(held) if self._holds(steps[index].commit, said or subject, paths)
        )

    def _held(self, subject: Subject, steps: Sequence[Step], paths: Mapping[str, str]) -> list[int]:
        """The steps from the note on that had it. A commit of another branch counts only for what it changed."""
        held: list[int] = []
        for index, step in enumerate(steps[1:], 1):
            has_it = self._holds(step.commit, subject, paths)
            is_unchanged = step.parent and has_it == self._holds(step.parent, subject, paths)
            if index - 1 in held if is_unchanged else has_it:
                held.append(index)
        return held

    def _may_be_own_work(self, at: float, steps: Sequence[Step], removal: int, now: Iterable[str]) -> bool:
        """Where nobody saw the working tree at the note's time, only the file's time shows that it changed later."""
        changed_at = max(map(self._tree.changed_at, now))
        if removal == len(steps):
            return changed_at <= at
        step = steps[removal]
        is_next = step.is_close and (not steps[removal - 1].parent or step.at < at + _SAME_WORK_SECONDS)
        return is_next and not at < changed_at < step.at + 2

    def _got_new_value(self, subject: Subject, steps: Sequence[Step], paths: Mapping[str, str]) -> bool:
        """Between these two steps. A note about that change would have given the new value."""
        if not (isinstance(subject, Quote) and subject.value and len(steps) == 2):
            return False
        texts = ([self._texts[self._blobs.get((step.commit, path), "")] for step in steps] for path in paths.values())
        return any(subject.replacement(before, after) for before, after in texts)

    def _came_with(self, citation: Citation, gone: Subject, index: int, paths: Mapping[str, str]) -> bool:
        """Whether this step, which may be the working tree, is the first to have something else that the note says."""
        at = citation.time_of(gone)
        steps = self._steps[citation.id, at]
        step = steps[index] if index < len(steps) else Step("", time.time())
        if step.at > at + MERGE_DELAY_SECONDS:
            return False
        # Days of others' commits may bring a quote by chance, which says nothing about a file.
        is_late = isinstance(gone, str) and step.at > at + COMMIT_DELAY_SECONDS
        known = [one for one in (citation.paths if is_late else citation.subjects) if citation.said_at(one) <= at]
        earlier = self._any_holds({old.commit for old in steps[:index]}, known, paths)
        # A value that another name had says nothing new.
        taken = {one.value for one in earlier if isinstance(one, Quote) and one.value}
        new = [one for one in known if one not in earlier and not (isinstance(one, Quote) and one.value in taken)]
        if step.commit:
            # Work may take several commits.
            work = {step.commit, *(later.commit for later in steps[index:] if later.parent)}
            return bool(self._any_holds(work, new, paths))
        texts = [text for path in paths.values() if (text := self._tree.text(path))]
        return any(self._tree.has(paths[one]) if isinstance(one, str) else any(map(one.is_in, texts)) for one in new)

    def _is_sparse(self, path: str) -> bool:
        return self._git.run("ls-files", "-t", "--", path).startswith(b"S")


def _is_corrected(citation: Citation, finding: Finding) -> bool:
    """Whether a later edit put the replacement beside it, as in "was 3, is now 5"."""
    at = citation.time_of(finding.subject)
    later = [one for one in citation.subjects if citation.said_at(one) > at]
    return bool(later) and finding.replacement in {
        one if isinstance(one, str) else one.value or one.piece for one in later
    }


def _later_name(git: Git, path: str) -> str | None:
    """A partial clone may lack the contents by which git would recognise a rename."""
    try:
        return later_name(git, path)
    except GitTimeoutError:
        raise
    except GitError:
        return None


def _ending_in(end: str, paths: Sequence[str]) -> list[str]:
    """Files, and the folders on their way."""
    ending = f"/{end}"
    fitting = (f"{path}/".partition(f"{ending}/") for path in paths if ending in path)
    return list(dict.fromkeys(start + ending for start, found, _ in fitting if found))


def _changed_document(repository: Repository, tree: _WorkingTree, git: Git, citation: Citation) -> Finding | None:
    if not (path := repository.relative_path(citation.origin)):
        return None
    state = path
    if tree.has(path):
        if tree.changed_at(path) < citation.written_at - 1 or not (file := tree.file(path)):
            return None
        with file.open("rb") as opened:
            state = hashlib.file_digest(opened, "sha256").hexdigest()
    if state == citation.digest or key_of(state) in citation.absent:
        return None
    # Raises if this is not a checkout after all.
    git.run("rev-parse", "--git-dir")
    if tree.has(path):
        return Finding(state, f"{path} has changed since it was loaded")
    moved = _later_name(git, path)
    return Finding(state, f"{path} is now {moved}" if moved else f"{path} is gone", moved)


def _is_inside_checkout(path: str) -> bool:
    """Judged by its spelling alone. Paths in .git do not count."""
    parts = path.rstrip("/").lower().split("/")
    return path.isprintable() and not {"", ".", "..", ".git"} & {*parts} and "\\" not in path and path[1:2] != ":"
