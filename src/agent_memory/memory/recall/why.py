"""What is behind lines of code: the turns that wrote them, their commits, and the notes that name something in them."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from agent_memory import limits
from agent_memory.checkout.blame import Blame, blame, runs_of
from agent_memory.checkout.git import GitError
from agent_memory.checkout.projects import checkouts_of, known_checkouts
from agent_memory.checkout.repository import Repository, find_repository, read_text
from agent_memory.errors import AccessError, InvalidInputError, StoreError
from agent_memory.memory.context import Context
from agent_memory.memory.recall.hits import to_hits
from agent_memory.memory.sessions import commits
from agent_memory.records import GLOBAL, Memory
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.search import SearchRequest
from agent_memory.store import Tx
from agent_memory.store.filters import Filters
from agent_memory.store.queries import activity, candidates, insights, listing, memories, projects
from agent_memory.text import excerpts
from agent_memory.text.lines import hashes_by_line
from agent_memory.text.paths import base_name, is_same_file, split_lines
from agent_memory.text.terms import query_terms

# For all the files of one call.
_GIT_SECONDS = 10.0
_MAX_FILES = 10
# What a line counts for: each later change halves it, and a change of layout explains next to nothing.
_AGE_FACTOR, _LAYOUT_FACTOR = 0.5, 0.05
# A turn has the request and the reasoning, so it goes ahead of the commit of the same lines.
_TURN_FACTOR = 1.5
# Code that a turn wrote in another file has moved here only if this many lines within the distance are that turn's.
_MOVED_LINES, _NEAR = 4, 6
_NOTES_CONSIDERED, _RUNS_SHOWN = 200, 4
# A name that prose would not have: `snake_case`, `camelCase` or `a.call`.
_NAME = re.compile(r"[^\W\d]\w*(?:_|[a-z](?=[A-Z]))\w+|[^\W\d]\w+\.[^\W\d]\w{2,}")
# With a question, the share of the hits that is kept for what is behind the lines, its weight against the query's
# matches, and the constant of rank fusion. They were chosen on curl's history: see `python -m benchmarks why`.
_SHARE, _WEIGHT, _FUSION = 0.4, 0.75, 10


class Source(NamedTuple):
    """A file of a checkout, and the lines that were asked about."""

    project: str
    repository: Repository
    # From the root of `repository`, which may be a submodule.
    path: str
    text: str
    lines: frozenset[int]


@dataclass(slots=True)
class Clue:
    weight: float
    # What the memory has to do with the lines.
    label: str
    focus: excerpts.Focus
    # Those of the lines that it wrote as they are now.
    wrote: frozenset[int] = frozenset()


@dataclass(slots=True)
class Origins:
    # By memory.
    clues: dict[int, Clue] = field(default_factory=dict)
    # By hash, the commits that are not in the store.
    unstored: dict[str, Clue] = field(default_factory=dict)
    # The files from their repository's root, and those that the lines were in before.
    paths: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def add(self, memory_id: int, clue: Clue) -> None:
        if known := self.clues.get(memory_id):
            label, focus = f"{known.label}, {clue.label}", {**known.focus, **clue.focus}
            clue = Clue(known.weight + clue.weight, label, focus, known.wrote | clue.wrote)
        self.clues[memory_id] = clue


def find_origins(ctx: Context, request: SearchRequest, *, store_commits: bool = True) -> Origins | None:
    """None if no file names lines. Call it outside a transaction: git is slow, and an old commit is stored first."""
    wanted = defaultdict(list)
    for path, lines in map(split_lines, request.files):
        if lines:
            wanted[path].append(lines)
    if not wanted:
        return None
    origins = Origins()
    if not ctx.is_local:
        origins.problems.append("This server reads no files for you, so it searched by file and not by line.")
        return origins
    if len(wanted) > _MAX_FILES:
        origins.problems.append(f"Lines are looked up in the first {_MAX_FILES} files only.")
    chosen = list(wanted.items())[:_MAX_FILES]
    for path, ranges in chosen:
        try:
            source = _find_source(ctx, request.project, path, ranges)
        except InvalidInputError as error:
            origins.problems.append(f"{error} It was searched by file and not by line.")
        else:
            if not ctx.here and not Path(path).is_absolute() and _differs_in_a_worktree(source):
                origins.remarks.append(f"{path} was read in the main worktree. For another, pass its full path.")
            _trace(ctx, source, origins, request.limit if store_commits else 0, _GIT_SECONDS / len(chosen))
    return origins


def read_lines(file: Path, name: str, ranges: Iterable[tuple[int, int]]) -> tuple[str, frozenset[int]]:
    """The file's text, and the numbers in the ranges, or all without any. `name` is what the user calls it."""
    try:
        if not file.is_file():
            raise InvalidInputError(f"{name} is a folder. Name a file." if file.is_dir() else f"{name} does not exist.")
        if file.stat().st_size > limits.SOURCE_FILE_BYTES:
            raise InvalidInputError(f"{name} is over {limits.SOURCE_FILE_BYTES // 2**20} MB, too large to trace.")
        # Git counts a line at each line feed, whatever the encoding.
        text = file.read_bytes().decode("utf-8-sig", "replace")
    except OSError as error:
        raise InvalidInputError(f"{name} cannot be read: {error.strerror}.") from None
    if not text or "\0" in text:
        raise InvalidInputError(f"{name} is {'binary or UTF-16' if text else 'empty'}, so git sees no lines in it.")
    count, numbers = text.removesuffix("\n").count("\n") + 1, set[int]()
    for first, last in ranges or [(1, count)]:
        if not 1 <= first <= last <= count:
            asked = f"line {first}" if first == last else f"lines {first}-{last}"
            raise InvalidInputError(f"{name} has no {asked}. Its lines are 1-{count}.")
        numbers.update(range(first, last + 1))
    return text, frozenset(numbers)


def hits_of(tx: Tx, origins: Origins, filters: Filters) -> list[Hit]:
    """Those that pass the filters, the weightiest first."""
    passages = candidates.leading_passages(tx, origins.clues, candidates.visible(tx.access, filters), None, besides=())
    first = {one.memory_id: one.id for one in sorted(passages, key=lambda one: -one.id)}
    hits = to_hits(tx, {first[id_]: {"blame": origins.clues[id_].label} for id_ in first}, filters.as_of)
    hits.sort(key=lambda hit: (origins.clues[hit.id].weight, hit.occurred_at, hit.id), reverse=True)
    long_turns = [hit.id for hit in hits if hit.partial and hit.kind == "episode" and not filters.as_of]
    texts = {
        id_: excerpts.of_episode(memory.text, origins.clues[id_].focus)
        for id_, memory in memories.by_ids(tx, long_turns).items()
    }
    return [hit.model_copy(update={"text": texts[hit.id]}) if hit.id in texts else hit for hit in hits]


def put_first(behind: Sequence[Hit], matching: Sequence[Hit], limit: int) -> list[Hit]:
    """The best of what is behind the lines, and then the best of both lists. A hit that is in both gains."""
    labels = {hit.id: hit.blame for hit in behind}
    matching = [hit.model_copy(update={"blame": labels[hit.id]}) if hit.id in labels else hit for hit in matching]
    # A document has a hit for each chunk. A hit that matches has the passage that does.
    hits = {(hit.id, hit.lines): hit for hit in (*behind, *matching)}
    scores = dict.fromkeys(hits, 0.0)
    for ranking, weight in ((behind, _WEIGHT), (matching, 1)):
        for place, hit in enumerate(ranking):
            scores[hit.id, hit.lines] += weight / (_FUSION + place)
    best = sorted(hits, key=lambda key: -scores[key])
    first = [key for key in best if key[0] in labels][: max(round(limit * _SHARE), 1)]
    return [hits[key] for key in dict.fromkeys((*first, *best))][:limit]


def _find_source(ctx: Context, project: str | None, path: str, ranges: Sequence[tuple[int, int]]) -> Source:
    """Only a file inside a checkout of the project is read, also where a link leads."""
    checkouts, found = list(_checkouts(ctx, project)), []
    if not checkouts:
        raise InvalidInputError(f"No checkout is known for {path}. Run `agent-memory learn` in its repository.")
    for own, checkout in checkouts:
        file = Path(os.path.realpath(Path(checkout.root, path)))
        holder = find_repository(file.parent)
        if holder and holder.outermost.git_folder == checkout.git_folder and os.path.lexists(file):
            found.append((own, holder, file))
    if len(found) != 1:
        problem = "is in several checkouts: pass its full path" if found else "is not a file of the project's checkout"
        raise InvalidInputError(f"{path} {problem}.")
    own, holder, file = found[0]
    return Source(own, holder, file.relative_to(holder.root).as_posix(), *read_lines(file, path, ranges))


def _differs_in_a_worktree(source: Source) -> bool:
    texts = {read_text(Path(root, source.path)) for root in source.repository.worktrees()}
    return len(texts - {""}) > 1


def _checkouts(ctx: Context, project: str | None) -> Iterator[tuple[str, Repository]]:
    """The one that the caller stands in, or else those that are known, each with its project."""
    if ctx.here and project in (None, ctx.here.project) and (here := find_repository(ctx.here.folder)):
        yield ctx.here.project, here
        return
    with ctx.read() as tx:
        aliases = projects.aliases(tx)
        wanted = [project] if project else {aliases.get(one.project, one.project) for one in known_checkouts()}
        names = {one: projects.names_of(tx, one) for one in wanted if ctx.access.allows(one)}
    yield from ((one, checkout) for one, own in names.items() for checkout in checkouts_of(own))


def _trace(ctx: Context, source: Source, origins: Origins, limit: int, seconds: float) -> None:
    texts = source.text.split("\n")
    # A blank line or a lone bracket is from wherever git happens to align it.
    lines = {number for number in source.lines if any(map(str.isalnum, texts[number - 1]))} or source.lines
    code = "\n".join(texts[number - 1] for number in sorted(lines))
    name, focus = base_name(source.path), dict.fromkeys(query_terms(code[: limits.QUERY_CHARS]), 1.0)
    found = blame(source.repository, source.path, lines, seconds)
    paths = list(dict.fromkeys((source.path, *sorted(found.paths))))
    origins.paths += paths
    if found.is_incomplete:
        origins.problems.append(f"git blame failed on {name} or took too long, so commits may be missing.")
    if found.cut_off:
        origins.problems.append(
            f"This clone is too shallow for {_place(name, found.cut_off)}: `git fetch --unshallow`."
        )
    if found.uncommitted:
        origins.remarks.append(f"Not committed yet: {_place(name, found.uncommitted)}.")
    clues = _commit_clues(found, name, len(lines), focus)
    for commit, memory_id in _stored_commits(ctx, source, list(clues), limit, origins).items():
        if memory_id:
            origins.add(memory_id, clues[commit])
        else:
            origins.unstored[commit] = clues[commit]
    with ctx.read() as tx:
        turns = _writers(tx, source, lines, paths)
        for id_, own in turns.items():
            weight = _TURN_FACTOR * len(own) / len(lines)
            origins.add(id_, Clue(weight, f"wrote {_place(name, own)}", focus, frozenset(own)))
        for id_, clue in _note_clues(tx, source, paths, code, turns):
            origins.add(id_, clue)


def _commit_clues(found: Blame, name: str, count: int, focus: excerpts.Focus) -> dict[str, Clue]:
    """The weightiest first."""
    weights: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for one in found.changes:
        weight = _AGE_FACTOR**one.age * (_LAYOUT_FACTOR if one.is_layout else 1)
        weights[one.commit][one.line] = max(weight, weights[one.commit].get(one.line, 0))
    clues = {}
    for commit, own in sorted(weights.items(), key=lambda pair: -sum(pair[1].values())):
        best = max(own.values())
        verb = (
            "wrote"
            if best == 1
            else "moved or reformatted"
            if best <= _LAYOUT_FACTOR
            else "wrote an earlier version of"
        )
        lines = [line for line, weight in own.items() if best < 1 or weight == 1]
        wrote = frozenset(lines if best == 1 else ())
        clues[commit] = Clue(sum(own.values()) / count, f"{verb} {_place(name, lines)}", focus, wrote)
    return clues


def _stored_commits(
    ctx: Context, source: Source, ids: Sequence[str], limit: int, origins: Origins
) -> dict[str, int | None]:
    """Each commit's memory. Those that `learn` has not read are stored now, as many as the reply can show."""
    project, repository = source.project, source.repository
    # Every project would see a global commit.
    room = 0 if project == GLOBAL else limit
    try:
        stored = commits.memories_of(ctx, project, repository, ids)
        if new := [commit for commit in ids if commit in stored and stored[commit] is None][:room]:
            try:
                commits.store_commits(ctx, project, repository, new, dry_run=False)
            except (AccessError, StoreError):
                hashes = " ".join(commit[:12] for commit in new)
                origins.problems.append(f"Some commits are not in the store, and cannot be added: `git show {hashes}`.")
            else:
                ctx.wakeups.wake("embed")
                stored |= commits.memories_of(ctx, project, repository, new)
    except GitError:
        origins.problems.append(f"Git could not read the commits of {source.path}.")
        return {}
    return stored


def _writers(tx: Tx, source: Source, lines: Collection[int], paths: Sequence[str]) -> dict[int, set[int]]:
    """The turns, each with the lines that it wrote."""
    near = {number + step for number in lines for step in range(-_NEAR, _NEAR + 1)}
    places = hashes_by_line(source.text, near)
    written: defaultdict[int, set[int]] = defaultdict(set)
    for hash_, id_ in activity.writers(tx, places, Filters(project=source.project, only_project=True)):
        written[id_] |= places[hash_]
    turns = memories.by_ids(tx, written)
    in_file = {id_ for id_, turn in turns.items() if _has_file(turn, paths)}
    chosen = defaultdict(set)
    for line in lines:
        window = range(line - _NEAR, line + _NEAR + 1)
        nearby = {id_: len(own.intersection(window)) for id_, own in written.items() if line in own}
        if fitting := [id_ for id_, count in nearby.items() if id_ in in_file or count >= _MOVED_LINES]:
            # A common line is in many turns, which its neighbours tell apart. Of equals, the later ones only copied it.
            chosen[min(fitting, key=lambda id_: (-min(nearby[id_], 2), turns[id_].occurred_at, id_))].add(line)
    return chosen


def _note_clues(
    tx: Tx, source: Source, paths: Sequence[str], code: str, turns: Mapping[int, Collection[int]]
) -> Iterator[tuple[int, Clue]]:
    """The file's notes that name something in the lines, and those that were derived from one of the turns."""
    names = set(_NAME.findall(code)) - set(map(base_name, paths))
    for note in listing.naming_files(tx, source.project, set(map(base_name, paths)), _NOTES_CONSIDERED):
        if _has_file(note, paths) and (shared := sorted(names.intersection(_NAME.findall(note.text)))):
            yield note.id, Clue(1, f"names {shared[0]}", {})
    for insight in memories.by_ids(tx, insights.derived_from(tx, turns)).values():
        if _has_file(insight, paths) or names.intersection(_NAME.findall(insight.text)):
            yield insight.id, Clue(_AGE_FACTOR, f"from a turn that wrote {base_name(source.path)}", {})


def _has_file(memory: Memory, paths: Iterable[str]) -> bool:
    return any(is_same_file(own, path) for path in paths for own in memory.files)


def _place(name: str, lines: Collection[int]) -> str:
    runs = [str(first) if first == last else f"{first}-{last}" for first, last in runs_of(lines)]
    return f"{name}:{','.join(runs[:_RUNS_SHOWN])}{',…' * (len(runs) > _RUNS_SHOWN)}"
