"""Saying in a few lines what a session did: for the next one, for itself after a compaction, or when asked."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from agent_memory.memory.recall.failures import is_safe_fix
from agent_memory.memory.recall.undone import MAX_SOURCES
from agent_memory.records import Memory, now
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import RecallRequest, StartRequest
from agent_memory.store import Tx
from agent_memory.store.queries import activity
from agent_memory.text import excerpts
from agent_memory.text.budget import clip, count_tokens, first_words, last_words
from agent_memory.text.dates import find_dates
from agent_memory.text.episodes import HEADLESS_TAG, REWOUND_TAG, is_small_talk, parse_episode
from agent_memory.text.recaps import asks_for_recap

# In tokens. With their labels they make about 200.
_ASKED, _DONE, _FILES, _ENDING = 30, 45, 25, 60
_OWN_FILES, _OWN_COMMANDS = 100, 120
_MAX_EPISODES = 200
_MAX_SESSIONS = 3


def last_session(tx: Tx, request: StartRequest | RecallRequest) -> list[Hit]:
    """The last one on this branch, if there is one. A script's single turn counts only if there is no other."""
    left = request.left_branches if isinstance(request, StartRequest) else ()
    branches = (request.branch, *left) if request.branch else ()
    recent = activity.newest(tx, request.project, _MAX_EPISODES, branches=branches, besides_session=request.session)
    turns = Counter(one.session for one in recent for _ in parse_episode(one.text).exchanges)
    by_a_person = (one for one in recent if HEADLESS_TAG not in one.tags or turns[one.session] > 1)
    if not (last := next(chain(by_a_person, recent), None)):
        return []
    if not last.session:
        return [_summary([last])]
    return [_summary(activity.newest(tx, request.project, _MAX_EPISODES, session=last.session))]


def asked_for(tx: Tx, request: RecallRequest, prompt: str) -> list[Hit] | None:
    """None unless the prompt asks where we stopped, or what we did at some time."""
    if not asks_for_recap(prompt):
        return None
    if not (periods := [period for phrase in find_dates(prompt, now()) for period in phrase.periods]):
        return last_session(tx, request) or None
    found = activity.newest(
        tx, request.project, _MAX_EPISODES, kind=None, periods=periods, besides_session=request.session
    )
    sessions: dict[object, list[Memory]] = {}
    for memory in sorted(found, key=lambda memory: memory.kind != "episode"):
        sessions.setdefault(memory.session or memory.id, []).append(memory)
    groups = list(sessions.values())[:_MAX_SESSIONS]
    return [_summary(group) if group[0].kind == "episode" else Hit.of(group[0]) for group in groups] or None


def own_work(tx: Tx, request: StartRequest) -> list[str]:
    """The files that this session has changed and the commands that worked, the latest first."""
    episodes = activity.newest(tx, request.project, _MAX_EPISODES, session=request.session) if request.session else []
    files = [*request.files, *(path for one in episodes for path in one.files)]
    failures = (failure for one in episodes for failure in parse_episode(one.text).failures if is_safe_fix(failure))
    fixes = (line for failure in failures for line in failure.worked)
    commands = [f"`{line}`" for line in (*request.commands, *fixes)]
    lines = {"Files changed": _listed(files, _OWN_FILES), "Commands that worked": _listed(commands, _OWN_COMMANDS)}
    return [f"{label}: {value}" for label, value in lines.items() if value]


def _summary(newest_first: Sequence[Memory]) -> Hit:
    turns = [(one, exchange) for one in reversed(newest_first) for exchange in parse_episode(one.text).exchanges]
    if not turns:
        return Hit.of(newest_first[0])
    first, last_asked = turns[0][1].prompt, parse_episode(turns[-1][0].text).exchanges[0].prompt
    # The reply to "thanks" is not where the work ended.
    is_thanks = {said for one in newest_first for said in parse_episode(one.text).exchanges[1:] if is_small_talk(said)}
    turns = [(one, said) for one, said in turns if said not in is_thanks] or turns
    ending = last_words(turns[-1][1].answer, _ENDING) or "(no answer: the turn was interrupted)"
    # The start of an answer says what was done. Turns that changed files did the most.
    told = [turn for changed in (True, False) for turn in reversed(turns) if bool(turn[0].files) == changed]
    starts = (first_words(excerpts.conclusion_of(exchange.answer), _DONE - 2) for _, exchange in told)
    lines = {
        "Asked": first_words(excerpts.request_in(first), _ASKED),
        "Last asked": first_words(excerpts.request_in(last_asked), _ASKED) if last_asked != first else "",
        "Done": _listed((start for start in starts if start and start not in ending), _DONE, " "),
        "Files": _listed((path for one in newest_first for path in one.files), _FILES),
        "Ended with": ending,
    }
    text = "\n".join(f"{label}: {value}" for label, value in lines.items() if value)
    sources = [one.id for one in newest_first if one.files or REWOUND_TAG in one.tags or one is newest_first[0]]
    return Hit.of(newest_first[0], text=text, sources=sources[:MAX_SOURCES])


def _listed(items: Iterable[str], tokens: int, separator: str = ", ") -> str:
    distinct = list(dict.fromkeys(items))
    count = len(distinct)
    while count > 1 and count_tokens(separator.join(distinct[:count])) > tokens:
        count = min(count - 1, tokens)
    more = f" (and {len(distinct) - count} more)" if count < len(distinct) else ""
    return clip(separator.join(distinct[:count]), tokens) + more
