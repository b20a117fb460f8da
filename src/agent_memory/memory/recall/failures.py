"""What an agent is told when a command fails with an error that was met before."""

import re
import zlib
from collections.abc import Iterable

import numpy as np

from agent_memory.capture import shell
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
from agent_memory.text import excerpts
from agent_memory.text.budget import first_words
from agent_memory.text.episodes import Failure, parse_episode
from agent_memory.text.errors import (
    exact_signature,
    is_footer,
    reports_findings,
    signature,
    split_names,
    without_places,
    without_type,
)
from agent_memory.text.prompts import Prompt
from agent_memory.text.terms import query_terms

_EPISODES_READ = 40
# An error of fewer words, such as "access denied", says nothing without its command.
_SPECIFIC_WORDS = 3
# A quoted name, a file or an identifier.
_NAMES_A_THING = re.compile(r"""(?<!\w)['"`‘]\w|\w_\w|::|\w\.[a-z]{1,4}[:(]\d|[a-z][A-Z](?!rror|xception)""")
_ANSWER_TOKENS = 60
# The share of the error's words that a note must have, or half of that with one of its identifiers.
_SHARED_WORDS = 0.5


def error_key(error: str) -> str:
    """What a session remembers of having been told about this error."""
    return f"error:{zlib.crc32(signature(error).encode())}"


def what_worked(tx: Tx, request: FailureRequest) -> list[Hit]:
    """From the latest episode that met this error and got past it, or else that explained it."""
    terms = query_terms(f"{signature(request.error)} {without_places(request.error)} {request.command} failed worked")
    filters = Filters(project=request.project, only_project=True, kind="episode")
    found = memories.by_ids(tx, graph.neighbours_by_words(tx, list(dict.fromkeys(terms)), filters, _EPISODES_READ))
    fixes = [
        (memory, failure)
        for memory in found.values()
        for failure in parse_episode(memory.text).failures
        if is_safe_fix(failure) and _applies(failure, request)
    ]
    if not fixes:
        return _without_a_fix(found.values(), request)
    memory, failure = max(fixes, key=lambda pair: (pair[1].command == request.command, pair[0].occurred_at))
    lines = [f"Failed: {failure.command}"]
    if failure.took_edits:
        files = failure.edited or memory.files[:5]
        lines += [f"Passed after changes to: {', '.join(files)}"] if files else []
        lines += [
            f"Answer: {first_words(one.answer, _ANSWER_TOKENS)}"
            for one in parse_episode(memory.text).exchanges[-1:]
            if one.answer
        ]
    else:
        if signature(failure.error.partition("\n")[0]) != signature(request.error.partition("\n")[0]):
            lines.append(f"With a similar error: {failure.error.splitlines()[0]}")
        lines += [f"Worked: {line}" for line in failure.worked]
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


def _without_a_fix(episodes: Iterable[Memory], request: FailureRequest) -> list[Hit]:
    """No fix is recorded where it is unclear, or deletes files. It still helps to know that the failure is not new."""
    others = sorted((one for one in episodes if one.session != request.session), key=lambda one: one.occurred_at)[::-1]
    for memory in others:
        if said := excerpts.of_error(memory.text, request.error):
            return [Hit.of(memory, text=f"No fix is known. The answer then: {said}", partial=True)]
    same = [(one, own) for one in others for own in parse_episode(one.text).failures if _is_same_fault(own, request)]
    sessions = len({memory.session for memory, _ in same})
    if not same or any(failure.worked for _, failure in same):
        return []
    met = "an earlier session" if sessions == 1 else f"{sessions} earlier sessions"
    return [Hit.of(same[0][0], text=f"It is not new: `{same[0][1].command}` failed so in {met}. No fix is known.")]


def _is_same_fault(failure: Failure, request: FailureRequest) -> bool:
    earlier, own = (exact_signature(one.error.partition("\n")[0]) for one in (failure, request))
    # A finding that names nothing, such as "the imports are not sorted", is a new one each time.
    is_specific = _NAMES_A_THING.search(request.error) or not reports_findings(request.error)
    is_telling = len(own.split()) >= _SPECIFIC_WORDS and not is_footer(request.error.partition("\n")[0])
    return earlier == own and is_telling and bool(is_specific)


def is_safe_fix(failure: Failure) -> bool:
    """Checked again here, as an episode may have been imported, edited, or captured by an earlier release."""
    return bool(failure.worked) and not any(
        shell.discards_work(line) or shell.only_looks(line) for line in failure.worked
    )


def _applies(failure: Failure, request: FailureRequest) -> bool:
    earlier, lines = failure.error.splitlines(), request.error.splitlines()
    if not (earlier and lines) or is_footer(lines[0]):
        return False
    if failure.took_edits:
        # Edits help only with the very same fault, and no other of its class.
        is_same = list(map(exact_signature, earlier)) == list(map(exact_signature, lines))
        return is_same and bool(_NAMES_A_THING.search(request.error))
    is_same = list(map(signature, earlier)) == list(map(signature, lines))
    if reports_findings(failure.error):
        return is_same
    if signature(earlier[0]) == signature(lines[0]):
        return len(signature(lines[0]).split()) >= _SPECIFIC_WORDS or (is_same and failure.command == request.command)
    return _has_same_cause(failure, request)


def _has_same_cause(failure: Failure, request: FailureRequest) -> bool:
    """The same program gives the same message about another name or path, and the fix was not about that name."""
    (wording, names), (new_wording, new_names) = (
        split_names(one.error.partition("\n")[0]) for one in (failure, request)
    )
    programs, new_programs = ({call.program for call in shell.working_calls(one.command)} for one in (failure, request))
    if wording != new_wording or len(wording.split()) < _SPECIFIC_WORDS or not programs & new_programs:
        return False
    before, attempt, steps = (
        set(signature(line).split()) for line in (failure.command, failure.worked[-1], " ".join(failure.worked[:-1]))
    )
    changed = (before ^ attempt) | steps
    # A package is seldom named as its module is, so to install one says nothing of another.
    installs_one = any(
        re.search(r" (?:install|add|i|get) (?:-\S+ )*[^-\s]", line) for line in failure.worked if "git " not in line
    )
    return not installs_one and not any(changed.intersection(name.split()) for name in names if name not in new_names)
