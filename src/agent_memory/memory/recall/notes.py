"""The saved notes that a session is shown: for its prompt, for a file, and for the code or command of an action."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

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
from agent_memory.store.queries import listing
from agent_memory.text.paths import glob_names, is_inside, is_same_file, matches_glob
from agent_memory.text.prompts import says_little, task_of

MAX_RECALLED = 3
# Room for those that the session has seen already.
_CONSIDERED = 8
_CONSIDERED_FOR_A_FILE = 200


def for_prompt(tx: Tx, request: RecallRequest, queries: Sequence[ParsedQuery], filters: Filters) -> list[Hit]:
    ranked = list(rankings(tx, queries, filters))
    choices = selection.for_prompt(ranked, seen_ids(request))
    if says_little(request.prompt):
        # The last ranking is that of the request by itself.
        own = selection.for_prompt(ranked[-1:] if request.prompt.isascii() else [], seen_ids(request))
        choices = [choice for choice in own if selection.is_on_topic(choice, ranked[-1])]
    return unseen(as_hits(tx, choices), request)[:MAX_RECALLED]


def about_file(tx: Tx, request: ActionRequest) -> list[Hit]:
    """The notes about a file, then those about its folders. It runs on every read, so nothing is embedded."""
    names = list(dict.fromkeys(name for path in request.paths for name in (*path.split("/"), *glob_names(path))))
    named = listing.naming_files(tx, request.project, names, _CONSIDERED_FOR_A_FILE)
    closeness = {note.id: max(_closeness(note, path) for path in request.paths) for note in named}

    def priority(note: Memory) -> tuple[object, ...]:
        return note.outdated_by is None, closeness[note.id], note.feedback, note.importance

    about = sorted((note for note in named if closeness[note.id]), key=priority, reverse=True)
    return with_newer(tx, unseen(map(Hit.of, about), request)[:MAX_RECALLED])


def for_action(tx: Tx, request: ActionRequest, embedder: Embedder | None) -> list[Hit]:
    """Searches with the task and the new code, or the command, together."""
    filters = Filters(project=request.project, roles=SAVED_ROLES)
    if not listing.has_notes(tx, request.project):
        return []
    task = task_of(request.task)
    asked = replace(task, output=request.code or request.command, files=(*request.paths[:1], *task.files))
    ranked = list(rankings(tx, parse_query(tx, asked, now(), embedder, [filters]), filters))
    return unseen(as_hits(tx, selection.for_prompt(ranked, seen_ids(request))), request)[:1]


def rankings(tx: Tx, queries: Sequence[ParsedQuery], filters: Filters) -> Iterator[Ranked]:
    for query in queries:
        retriever = Retriever(tx, query, filters, _CONSIDERED)
        if (matches := retriever.matches()).candidates:
            yield rank(query, retriever.in_context(matches))


def as_hits(tx: Tx, choices: Sequence[Choice]) -> list[Hit]:
    return to_hits(tx, {choice.candidate.id: {"newer": choice.newer} for choice in choices}, None)


def _closeness(note: Memory, path: str) -> float:
    """0 for a note about other files. One that names few files says more about each."""
    if any(is_same_file(own, path) for own in note.files):
        return 2 if len(note.files) <= 3 else 1.5
    return float(any(is_inside(path, own) or matches_glob(path, own) for own in note.files))
