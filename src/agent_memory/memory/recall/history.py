"""The earlier turns and commits that a session is shown: for its prompt, for a file, and for lines that it replaces."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from agent_memory.embedding import Embedder, Encoded
from agent_memory.memory.recall.context_block import seen_ids
from agent_memory.memory.recall.notes import rankings
from agent_memory.records import Memory, now
from agent_memory.retrieval import selection
from agent_memory.retrieval.pool import compare
from agent_memory.retrieval.query import ParsedQuery, parse_query
from agent_memory.retrieval.ranking import rank
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import ActionRequest, RecallRequest, SessionRequest
from agent_memory.store import Tx
from agent_memory.store.filters import Filters
from agent_memory.store.queries import activity, candidates, graph, memories
from agent_memory.text import excerpts
from agent_memory.text.paths import base_name, is_same_file
from agent_memory.text.prompts import task_of, with_issue_numbers
from agent_memory.text.terms import query_terms

# These were chosen by replaying real sessions: see docs/benchmarks.md.
# A session's first prompt has nothing else to go by. Later ones mostly refer to the session itself.
FIRST_PROMPT_THRESHOLD, FIRST_PROMPT_HITS = 7.0, 2
LATER_PROMPT_THRESHOLD = 10.0
FILE_HITS = 2
# A file has many commits, and most say nothing about a given task.
COMMIT_THRESHOLD = 9.0
# A prompt with few other terms, such as "fix the failing test", is like many others and about none of them.
_ROUTINE = "add change remove delete rename update fix run failing test lint format commit push unused import typo file"
_SPECIFIC_TERMS = 3
# How many of a file's newest turns, and of its newest commits, are compared with the task.
_PER_FILE = 30
# Of the replaced lines, how many a turn must have written: in this file, and in one of another name.
_SAME_FILE_LINES, _OTHER_FILE_LINES = 2, 4
_REFERENCE = re.compile(
    r"(?P<url>https?://[^\s<>)\]\"'`]+[\w/])|(?:#|\b(?i:issue|pr|pull request)\s+)(?P<number>\d{2,7})\b"
    r"|\b(?P<ticket>(?i:(?!utf|sha|iso|gpt|rfc)[a-z]{2,6})-\d{2,6})\b(?![.-]\w)|(?P<branch>[\w.-]+[/-][\w./-]*\w)"
)
_MAX_REFERENCES = 4
_FILE_TERM_WEIGHT, _CODE_TERM_WEIGHT = 2.0, 0.5


def for_prompt(tx: Tx, request: RecallRequest, queries: Sequence[ParsedQuery]) -> list[Hit]:
    filters, seen = _others(request), seen_ids(request)
    threshold, count = (FIRST_PROMPT_THRESHOLD, FIRST_PROMPT_HITS) if request.is_first else (LATER_PROMPT_THRESHOLD, 1)
    matches: dict[int, float] = {}
    for ranked in rankings(tx, list(filter(_is_specific, queries)), filters):
        for candidate, match in zip(ranked.pool.candidates, selection.match_of(ranked), strict=True):
            matches[candidate.memory_id] = max(float(match), matches.get(candidate.memory_id, 0))
    found = memories.by_ids(tx, [id_ for id_, match in matches.items() if match >= threshold])
    best = sorted(filter(_is_worth_showing, found.values()), key=lambda memory: -matches[memory.id])
    # A commit is mostly the same work as a turn, which says more of it.
    best = [memory for memory in best if memory.kind == "episode"] or best
    chosen = {memory.id: memory for memory in (*_referred_to(tx, request, filters), *best)}
    focus = dict.fromkeys(query_terms(request.prompt), 1.0)
    return [_excerpt(memory, focus) for memory in list(chosen.values())[:count] if memory.id not in seen]


def about_file(tx: Tx, request: ActionRequest, embedder: Embedder | None) -> list[Hit]:
    """Of the turns that changed it, those that best fit the task. A commit must fit it well."""
    seen, names = seen_ids(request), set(map(base_name, request.paths))
    ids = activity.naming_files(tx, names, request.project, request.session or "", _PER_FILE)
    found = {id_: one for id_, one in memories.by_ids(tx, set(ids) - seen).items() if _has_file(one, request)}
    found = {id_: memory for id_, memory in found.items() if _is_worth_showing(memory)}
    if not found:
        return []
    scores = _fit(tx, request, list(found), embedder)
    fitting = [one for one in found.values() if one.kind == "episode" or scores.get(one.id, 0) >= COMMIT_THRESHOLD]
    fitting.sort(key=lambda one: (one.kind == "episode", scores.get(one.id, 0), one.occurred_at), reverse=True)
    count = FILE_HITS if all(one.kind == "episode" for one in fitting[:FILE_HITS]) else 1
    return [_for_file(memory, request) for memory in fitting[:count]]


def that_wrote_lines(tx: Tx, request: ActionRequest) -> list[Hit]:
    """The turn that last wrote most of the lines, unless this session did."""
    written = activity.writers(tx, request.replaced, Filters(project=request.project, only_project=True))
    found = memories.by_ids(tx, {id_ for _, id_ in written})
    order = {id_: (_has_file(memory, request), memory.occurred_at) for id_, memory in found.items()}
    last = dict(sorted(written, key=lambda pair: order[pair[1]]))
    for id_, lines in Counter(last.values()).most_common():
        needed = min(_SAME_FILE_LINES, len(request.replaced)) if order[id_][0] else _OTHER_FILE_LINES
        if lines >= needed and found[id_].session != request.session:
            return [] if id_ in seen_ids(request) else [_for_file(found[id_], request)]
    return []


def _is_specific(query: ParsedQuery) -> bool:
    return bool(query.identifiers) or len(set(query.terms).difference(query_terms(_ROUTINE))) >= _SPECIFIC_TERMS


def _fit(tx: Tx, request: ActionRequest, ids: Sequence[int], embedder: Embedder | None) -> dict[int, float]:
    """How well each memory matches the task."""
    if not (task := task_of(request.task)).text:
        return {}
    filters = _others(request)
    encoding = _encoding(embedder, task.text) if embedder else None
    [query] = parse_query(tx, task, now(), embedder, [filters], encoding=encoding)
    passages = candidates.leading_passages(tx, ids, candidates.visible(tx.access, filters), query.model, besides=())
    if not passages:
        return {}
    ranked = rank(query, compare(query, passages))
    return {one.memory_id: float(score) for one, score in zip(ranked.pool.candidates, ranked.scores, strict=True)}


@lru_cache(maxsize=16)
def _encoding(embedder: Embedder, task: str) -> Callable[[], Encoded]:
    """One task opens many files."""
    return embedder.encode_query_soon(task)


def _referred_to(tx: Tx, request: RecallRequest, filters: Filters) -> Iterator[Memory]:
    """The last turn or commit that names the same issue, URL or branch."""
    for found in list(_REFERENCE.finditer(with_issue_numbers(request.prompt)))[:_MAX_REFERENCES]:
        name = found["url"] or found["number"] or found["ticket"]
        if name:
            written = re.compile(
                rf"(?i)(?:#|issues?[ /]|pr |pull/){name}\b" if found["number"] else rf"(?i){re.escape(name)}\b"
            )
            ids = graph.neighbours_by_words(tx, query_terms(name), filters, _PER_FILE)
            naming = [memory for memory in memories.by_ids(tx, ids).values() if written.search(memory.text)]
        else:
            on_branch = activity.newest(tx, request.project, 1, branches=[found[0]], besides_session=request.session)
            naming = [memory for memory in on_branch if memory.source.endswith(f"@{found[0]}")]
        if naming:
            yield max(naming, key=lambda memory: (memory.kind == "episode", memory.occurred_at))


def _others(request: SessionRequest) -> Filters:
    """A session knows its own work."""
    return Filters(project=request.project, roles=("activity",), besides_session=request.session)


def _has_file(memory: Memory, request: ActionRequest) -> bool:
    return any(is_same_file(own, path) for own in memory.files for path in request.paths)


def _is_worth_showing(memory: Memory) -> bool:
    return memory.kind == "episode" or excerpts.explains_itself(memory.text)


def _for_file(memory: Memory, request: ActionRequest) -> Hit:
    file = base_name(request.paths[0]) if request.paths else ""
    weights = ((request.code, _CODE_TERM_WEIGHT), (request.task, 1.0), (file.rpartition(".")[0], _FILE_TERM_WEIGHT))
    return _excerpt(memory, {term: weight for text, weight in weights for term in query_terms(text)}, file)


def _excerpt(memory: Memory, focus: excerpts.Focus, file: str = "") -> Hit:
    shorten = excerpts.of_episode if memory.kind == "episode" else excerpts.of_commit
    return Hit.of(memory, text=shorten(memory.text, focus, file), partial=True)
