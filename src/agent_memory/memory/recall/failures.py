"""What an agent is told when a command fails: what worked the last time, or a note that explains it."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from agent_memory.embedding import Embedder
from agent_memory.records import Memory, now
from agent_memory.retrieval import selection
from agent_memory.retrieval.candidates import Retriever
from agent_memory.retrieval.query import parse_query
from agent_memory.retrieval.ranking import Choice, rank
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.sessions import FailureRequest
from agent_memory.store import Tx
from agent_memory.store.filters import Filters
from agent_memory.store.queries import graph, memories
from agent_memory.text.budget import first_words
from agent_memory.text.episodes import Failure, parse_episode
from agent_memory.text.output import signature, without_places, without_type
from agent_memory.text.prompts import Prompt
from agent_memory.text.terms import query_terms

_EPISODES_READ = 40
# An error of fewer words, such as "1 failed", says nothing without its command.
_SPECIFIC_WORDS, _VERY_SPECIFIC_WORDS = 3, 6
_NAMES_A_THING = re.compile(r"""['"`‘_]|::""")
_ANSWER_TOKENS = 60
# The share of the error's words that a note must have, or half of that with one of its identifiers.
_SHARED_WORDS = 0.5


def what_worked(tx: Tx, request: FailureRequest) -> list[Hit]:
    """From the latest episode that met this error and got past it."""
    terms = query_terms(f"{signature(request.error)} {without_places(request.error)} {request.command} failed worked")
    filters = Filters(project=request.project, only_project=True, kind="episode")
    found = memories.by_ids(tx, graph.neighbours_by_words(tx, list(dict.fromkeys(terms)), filters, _EPISODES_READ))
    mended = list(_mended(request, list(found.values())))
    if not mended:
        return []
    memory, failure = max(mended, key=lambda pair: (pair[1].command == request.command, pair[0].occurred_at))
    lines = [f"Failed: {failure.command}", *(f"Worked: {line}" for line in failure.worked)]
    if failure.worked == (failure.command,):
        answer = parse_episode(memory.text).exchanges[-1:]
        lines += [f"After changes to: {', '.join(memory.files[:5])}"] if memory.files else []
        lines += [f"Answer: {first_words(one.answer, _ANSWER_TOKENS)}" for one in answer]
    return [Hit.of(memory, text="\n".join(lines))]


def explanations(tx: Tx, request: FailureRequest, embedder: Embedder | None) -> list[Choice]:
    """Notes that a prompt with this error would bring up, and that have its very words."""
    if not (cause := without_places(request.error.partition("\n")[0]).strip()):
        return []
    filters = Filters(project=request.project, roles=("note", "insight"))
    [query] = parse_query(tx, Prompt(cause, "", ()), now(), embedder, [filters])
    retriever = Retriever(tx, query, filters, 3)
    if len(query.terms) < 2 or not (matches := retriever.matches()).candidates:
        return []
    ranked = rank(query, retriever.in_context(matches))
    # The name of an exception is shared by many faults.
    telling = [not name.endswith(("error", "exception")) for name in query.identifiers]
    needed = _SHARED_WORDS / (1 + ranked.pool.identifiers[telling].any(axis=0))
    in_message = query.weights * np.isin(query.terms, query_terms(without_type(cause)))
    weights = in_message / in_message.sum() if np.count_nonzero(in_message) > 1 else query.weights
    has_words = np.maximum(query.weights @ ranked.pool.matched, weights @ ranked.pool.matched) >= needed
    return [choice for choice in selection.for_prompt([ranked]) if has_words[choice.index]]


def _mended(request: FailureRequest, episodes: Sequence[Memory]) -> Iterator[tuple[Memory, Failure]]:
    lines = list(map(signature, request.error.splitlines()))
    for memory in episodes:
        for failure in parse_episode(memory.text).failures:
            earlier = list(map(signature, failure.error.splitlines()))
            if not (failure.worked and lines and earlier) or earlier[0] != lines[0]:
                continue
            words = len(lines[0].split())
            if failure.worked == (failure.command,):
                # Edits mended it. That helps only if this is the very same fault, and no other of its class.
                is_same = earlier == lines and (words >= _VERY_SPECIFIC_WORDS or _NAMES_A_THING.search(request.error))
            else:
                is_same = words >= _SPECIFIC_WORDS or (earlier, failure.command) == (lines, request.command)
            if is_same:
                yield memory, failure
