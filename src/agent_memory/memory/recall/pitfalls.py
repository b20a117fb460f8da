"""Failures that will happen again, which an agent is warned of at the start, or before it runs the command."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from agent_memory.capture import shell
from agent_memory.memory.recall.failures import error_key, is_safe_fix
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import ActionRequest, SessionRequest
from agent_memory.store import Tx
from agent_memory.store.queries import activity, memories
from agent_memory.text.budget import first_words
from agent_memory.text.episodes import Failure, parse_episode
from agent_memory.text.errors import REFUSAL, is_footer, reports_findings, signature

# How many of the newest episodes with a failure are looked through, and how many failures a brief names.
_RECENT_EPISODES, _IN_BRIEF, _MET_ONCE_IN_BRIEF = 200, 4, 2
_COMMAND_TOKENS, _ERROR_TOKENS = 22, 26


class _Pitfall(NamedTuple):
    """A failure, from the latest episode that fixed it, or else from the latest that met it."""

    episode_id: int
    failure: Failure
    sessions: frozenset[str | None]

    @property
    def key(self) -> str:
        """Failures with one fix are one warning."""
        return f"warned of {error_key(' '.join(sorted(_kind_of_fix(self.failure))))}"


def for_brief(tx: Tx, request: SessionRequest, explained: Collection[int] = ()) -> tuple[list[Hit], tuple[str, ...]]:
    """Those that the most sessions have met, then the latest that were met once, and their keys.

    A lesson covers the episodes in `explained`.
    """
    by_fix: dict[str, _Pitfall] = {}
    for pitfall in sorted(_pitfalls(tx, request), key=lambda pitfall: -len(pitfall.sessions)):
        first = by_fix.setdefault(pitfall.key, pitfall)
        by_fix[pitfall.key] = first._replace(sessions=first.sessions | pitfall.sessions)
    unexplained = (pitfall for pitfall in by_fix.values() if pitfall.episode_id not in explained)
    found = sorted(unexplained, key=lambda pitfall: -len(pitfall.sessions))
    recurring = sum(len(pitfall.sessions) > 1 for pitfall in found)
    return _warnings(tx, found[: min(recurring + _MET_ONCE_IN_BRIEF, _IN_BRIEF)])


def before_command(tx: Tx, request: ActionRequest) -> tuple[list[Hit], tuple[str, ...]]:
    """One that this command is about to repeat, and its key."""
    return _warnings(tx, [one for one in _pitfalls(tx, request) if _is_repeated(one, request.command)][:1])


def _pitfalls(tx: Tx, request: SessionRequest) -> list[_Pitfall]:
    by_cause: dict[str, list[tuple[int, Failure, str | None]]] = {}
    for episode_id, session, text in activity.with_failures(tx, request.project, _RECENT_EPISODES):
        for cause, failure in _failures_in(text) if session != request.session else ():
            by_cause.setdefault(cause, []).append((episode_id, failure, session))
    found = (
        _Pitfall(*max(met, key=lambda one: is_safe_fix(one[1]))[:2], frozenset(session for *_, session in met))
        for met in by_cause.values()
    )
    return [pitfall for pitfall in found if _lasts(pitfall) and pitfall.key not in request.shown]


@lru_cache(maxsize=4 * _RECENT_EPISODES)
def _failures_in(episode: str) -> list[tuple[str, Failure]]:
    """With the signature of each. One that edits fixed was a fault in the code, which is gone."""
    failures = (one for one in parse_episode(episode).failures if one.error and not one.took_edits)
    lines = ((one.error.partition("\n")[0], one) for one in failures)
    return [(signature(line), failure) for line, failure in lines if not is_footer(line)]


def _lasts(pitfall: _Pitfall) -> bool:
    failure = pitfall.failure
    if not is_safe_fix(failure):
        return bool(REFUSAL.search(failure.error) and _blamed(failure))
    # A step such as an install or a formatter's run is needed once. Only its return shows that it does not last.
    is_other_command = len(failure.worked) == 1 and not reports_findings(failure.error)
    # To leave out a `cd` worked only because of where the shell then was.
    relied_on_folder = _changes_folder(failure.command) and not _changes_folder(failure.worked[-1])
    return (len(pitfall.sessions) > 1 or is_other_command) and not relied_on_folder


def _kind_of_fix(failure: Failure) -> frozenset[str]:
    """A wrong folder gives many errors, and one warning covers them."""
    if failure.worked and _changes_folder(failure.worked[-1]) and not _changes_folder(failure.command):
        return frozenset({"cd"})
    return frozenset(_words(" && ".join(failure.worked) or failure.command) or _blamed(failure))


def _changes_folder(line: str) -> bool:
    return shell.first_folder(line) != "."


def _is_repeated(pitfall: _Pitfall, command: str) -> bool:
    """Whether the command has the words that failed or, if the fix only added some, lacks those."""
    failure, given = pitfall.failure, _words(command)
    if _kind_of_fix(failure) == {"cd"} and _changes_folder(command):
        return False
    failed, fixed = _words(failure.command), _words(" && ".join(failure.worked))
    wrong = _blamed(failure) if not is_safe_fix(failure) else _blamed(failure) - fixed or failed - fixed
    earlier, own = (
        {call.program if wrong else call.text for call in shell.working_calls(line)}
        for line in (failure.command, command)
    )
    return bool(earlier & own) and (wrong <= given if wrong else not fixed - failed <= given)


def _blamed(failure: Failure) -> set[str]:
    """The arguments that the error names. Of an option it may leave out the dashes, and of a path the end."""
    named = set(re.findall(r"[\w.@][\w./@:=-]*\w|\w", failure.error))
    calls = shell.working_calls(failure.command) or shell.calls_in(failure.command)
    arguments = (word for call in calls for word in call.words[1:])
    return {word for word in arguments if {word.lstrip("-").partition("=")[0], word.rpartition("/")[0]} & named}


def _words(line: str) -> set[str]:
    """Those that decide what the line does: not what only looks at its output."""
    calls = (call for call in shell.calls_in(line) if call.does_work or call.changes_folder or call.sets_variables)
    return {word for call in calls for word in (*call.variables, *call.words)}


def _warnings(tx: Tx, pitfalls: Sequence[_Pitfall]) -> tuple[list[Hit], tuple[str, ...]]:
    lines: dict[int, list[str]] = {}
    for pitfall in pitfalls:
        lines.setdefault(pitfall.episode_id, []).append(_warning(pitfall))
    episodes = memories.by_ids(tx, lines)
    hits = [Hit.of(episodes[id_], text="\n".join(own)) for id_, own in lines.items()]
    return hits, tuple(pitfall.key for pitfall in pitfalls)


def _warning(pitfall: _Pitfall) -> str:
    failure, sessions = pitfall.failure, len(pitfall.sessions)
    # A line that ends with a colon is followed by what it is about.
    error = failure.error if reports_findings(failure.error) else failure.error.replace(":\n", ": ")
    command = first_words(failure.command, _COMMAND_TOKENS)
    often = f" (it or the like in {sessions} sessions)" if sessions > 1 else ""
    told = f"`{command}` failed{often}: {first_words(error.splitlines()[0], _ERROR_TOKENS)}"
    worked = ", then ".join(f"`{first_words(line, 2 * _COMMAND_TOKENS)}`" for line in failure.worked)
    return f"{told}\nWorked: {worked}" if is_safe_fix(failure) else told
