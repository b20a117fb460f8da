"""The saved notes that a session is shown: for its prompt, for a file, and for the code or command of an action."""

import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from agent_memory.capture import shell
from agent_memory.embedding import Embedder
from agent_memory.memory.recall.context_block import seen_ids, unseen
from agent_memory.memory.recall.hits import to_hits, with_newer
from agent_memory.records import SAVED_ROLES, Memory, now
from agent_memory.retrieval import selection
from agent_memory.retrieval.candidates import Retriever
from agent_memory.retrieval.query import ParsedQuery, parse_query
from agent_memory.retrieval.ranking import Choice, Ranked, rank
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import ActionRequest, RecallRequest
from agent_memory.store import Tx
from agent_memory.store.filters import Filters
from agent_memory.store.queries import candidates, listing
from agent_memory.text.code import names_in, plain_words, telling_words
from agent_memory.text.paths import (
    base_name,
    find_paths,
    glob_names,
    is_inside,
    is_overview,
    is_same_file,
    matches_glob,
)
from agent_memory.text.prompts import Prompt, says_little, task_of
from agent_memory.text.terms import index_terms, query_terms

MAX_RECALLED = 3
# Room for those that the session has seen already.
_CONSIDERED = 8
# An action shows at most three, and none moves up for one that was seen.
_CONSIDERED_FOR_AN_ACTION = 4
_CONSIDERED_FOR_A_FILE = 200
# A folder that a note only mentions stands for the files down to this depth. One in its `files` stands for all.
_MENTIONED_DEPTH = 2
# The parts of an action's query. Longer ones take longer to embed, and found no more.
_REQUEST_CHARS, _OUTPUT_CHARS, _ACTION_WORDS = 300, 200, 32
# A name in up to this many passages goes into the query, and a rarer one may bring up its note by itself.
_RARE_PASSAGES, _RAREST_PASSAGES, _MAX_NAMES = 5, 2, 6
# In choosing lines of code, a name that is in one passage counts as this many of the task's words.
_NAME_WEIGHT = 2
# The notes about a folder come up for each of its files.
_paths_in = lru_cache(2 * _CONSIDERED_FOR_A_FILE)(find_paths)


class ActionQuery(NamedTuple):
    queries: Sequence[ParsedQuery]
    filters: Filters
    # The terms of the action's names that few notes have.
    names: Sequence[str]


def for_prompt(tx: Tx, request: RecallRequest, queries: Sequence[ParsedQuery], filters: Filters) -> list[Hit]:
    ranked = list(rankings(tx, queries, filters))
    choices = selection.for_prompt(ranked, seen_ids(request))
    if says_little(request.prompt):
        # The last ranking is that of the request by itself.
        own = selection.for_prompt(ranked[-1:] if request.prompt.isascii() else [], seen_ids(request))
        choices = [choice for choice in own if selection.is_on_topic(choice, ranked[-1])]
    return unseen(as_hits(tx, choices), request)[:MAX_RECALLED]


def about_file(tx: Tx, request: ActionRequest) -> list[Hit]:
    about = map(Hit.of, about_paths(tx, request.project, request.paths))
    return with_newer(tx, unseen(about, request)[:MAX_RECALLED])


def about_paths(tx: Tx, project: str | None, paths: Sequence[str]) -> list[Memory]:
    """The notes about a file, then those about its folders. It runs on every read, so nothing is embedded."""
    names = list(dict.fromkeys(name for path in paths for name in (*path.split("/"), *glob_names(path))))
    named = listing.naming_files(tx, project, names, _CONSIDERED_FOR_A_FILE)
    closeness = {note.id: max(_closeness(note, path) for path in paths) for note in named}

    def priority(note: Memory) -> tuple[object, ...]:
        return note.outdated_by is None, closeness[note.id], note.feedback, note.importance

    return sorted((note for note in named if closeness[note.id]), key=priority, reverse=True)


def action_query(tx: Tx, request: ActionRequest, embedder: Embedder | None) -> ActionQuery | None:
    """Of the task and the new code, or the command, together. It is embedded while the caller goes on."""
    if not listing.has_notes(tx, request.project):
        return None
    asked, names = _action_prompt(tx, request, embedder)
    filters = Filters(project=request.project, roles=SAVED_ROLES)
    return ActionQuery(parse_query(tx, asked, now(), embedder, [filters]), filters, names) if asked.text else None


def for_action(tx: Tx, request: ActionRequest, query: ActionQuery) -> tuple[list[Hit], tuple[str, ...]]:
    """The keys count the notes of this task."""
    queries, filters, names = query
    if not (ranked := next(rankings(tx, queries, filters, _CONSIDERED_FOR_AN_ACTION), None)):
        return [], ()
    of_task = f"task:{zlib.crc32(ascii(request.task).encode())}:"
    choices = selection.for_action(ranked, names, sum(key.startswith(of_task) for key in request.shown))
    hits = [hit for hit in unseen(as_hits(tx, choices), request) if _may_concern(hit, request)][:MAX_RECALLED]
    return hits, tuple(f"{of_task}{hit.id}" for hit in hits)


def rankings(tx: Tx, queries: Sequence[ParsedQuery], filters: Filters, limit: int = _CONSIDERED) -> Iterator[Ranked]:
    for query in queries:
        retriever = Retriever(tx, query, filters, limit)
        if (matches := retriever.matches()).candidates:
            yield rank(query, retriever.in_context(matches))


def as_hits(tx: Tx, choices: Sequence[Choice]) -> list[Hit]:
    return to_hits(tx, {choice.candidate.id: {"newer": choice.newer} for choice in choices}, None)


def _action_prompt(tx: Tx, request: ActionRequest, embedder: Embedder | None) -> tuple[Prompt, list[str]]:
    """A short query, and the terms of the action's names that few notes have."""
    task, action = task_of(request.task), request.code or request.command
    names = names_in(action, lambda word: not embedder or embedder.knows(word))
    counts = candidates.term_counts(tx, names)
    rare = sorted((term for term in counts if counts[term] <= _RARE_PASSAGES), key=lambda term: (counts[term], term))[
        :_MAX_NAMES
    ]
    weighted = {names[term]: _NAME_WEIGHT / counts[term] for term in rare}
    # The file and its folder.
    place = plain_words(" ".join(request.paths[0].split("/")[-2:])) if request.paths else []
    found = dict.fromkeys((*place, *weighted, *telling_words(action, set(query_terms(task.text)), weighted)))
    output = " ".join((task.output[:_OUTPUT_CHARS], *list(found)[:_ACTION_WORDS]))
    # No files: comparing them is slow and did not pay, and opening a file has brought up its notes.
    asked = Prompt(task.request[:_REQUEST_CHARS], output, ())
    return asked, [term for term in rare if counts[term] <= _RAREST_PASSAGES]


def _may_concern(hit: Hit, request: ActionRequest) -> bool:
    if request.command and hit.trust == "imported":
        # A section of an imported guide is about most tasks in its project, so it must name the command.
        return any(" ".join(call.text.split()[:2]) in hit.text for call in shell.working_calls(request.command))
    # Without a task the query is a few words, which are close to some note by chance.
    return bool(request.task or set(query_terms(request.code or request.command)) & set(index_terms(hit.text)))


def _closeness(note: Memory, path: str) -> float:
    """0 for a note about other files. One that names few files says more about each."""
    if is_overview(mentioned := _paths_in(note.text)):
        return float(any(_covers(own, path) for own in note.files if own not in mentioned))
    if any(is_same_file(own, path) for own in note.files):
        return 2 if len(note.files) <= 3 else 1.5
    nearby = path.split("/")[:-1][-_MENTIONED_DEPTH:]
    return float(any(_covers(own, path) for own in note.files if own not in mentioned or base_name(own) in nearby))


def _covers(own: str, path: str) -> bool:
    return is_same_file(own, path) or is_inside(path, own) or matches_glob(path, own)
