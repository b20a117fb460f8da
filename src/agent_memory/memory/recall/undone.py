"""Marking hits whose work was undone, or is on another branch. The store knows later turns, and git the rest."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta

from agent_memory.checkout.repository import Repository
from agent_memory.memory.recall.hits import HitT
from agent_memory.records import GLOBAL, Memory
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import RecallReply, Section
from agent_memory.schemas.undone import BranchDeletion, PastWork, Work
from agent_memory.store import Tx
from agent_memory.store.filters import Filters
from agent_memory.store.queries import activity, insights, memories
from agent_memory.text import excerpts
from agent_memory.text.budget import first_words
from agent_memory.text.episodes import REWOUND_TAG, parse_episode
from agent_memory.text.lines import Trace, discards_of
from agent_memory.undone.verdicts import LOST, Verdict, judge

SECONDS = 10.0
# A sample of a turn's lines stands for all. Sorted hashes are a random one.
_SAMPLE = 64
# So few may be a log line beside the real work, and a turn that writes more may drop them in passing.
_FEW_LINES = 2
# In real sessions, a later command was tidying up after work that had served its purpose.
_DISCARD_TIME = timedelta(hours=1)
MAX_SOURCES = 8
_MAX_DELETIONS = 20
_PROMPT_TOKENS, _TEXT_CHARS = 30, 500
# The kinds that outlast the work in which they were saved, or from which they were learnt.
_SAVED, _LEARNT = ("preference",), ("preference", "finding")
_COMMIT = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{7,40}\b")


def checked(tx: Tx, hits: Sequence[HitT], checkout_of: Callable[[str], Repository | None]) -> list[HitT]:
    marked = list(hits)
    for project in {hit.project for hit in hits} - {GLOBAL}:
        checkout = checkout_of(project)
        own = [hit for hit in hits if hit.project == project and (checkout or hit.kind == "episode" or hit.derived)]
        verdicts = judge(checkout, past := past_work(tx, project, own), SECONDS)
        marked = [_marked(hit, verdicts, past) for hit in marked]
    return marked


def judged(found: RecallReply, checkout: Repository | None, seconds: float = SECONDS) -> RecallReply:
    """With each section's hits marked, and those that stand first. For the machine that has the checkout."""
    verdicts = judge(checkout, found.past, seconds)
    sections = {
        name: tuple(sorted((_marked(hit, verdicts, found.past) for hit in hits), key=lambda hit: bool(hit.undone)))
        for name, hits in found.sections.items()
        if name != "failures"
    }
    return found.model_copy(update={"sections": found.sections | sections})


def in_sections(tx: Tx, project: str | None, sections: Mapping[Section, Sequence[Hit]]) -> PastWork:
    """What fixed a command still does so, whatever became of that turn's work."""
    hits = (hit for name, own in sections.items() for hit in own if name != "failures" and hit.project == project)
    return past_work(tx, project, list(hits)) if project and project != GLOBAL else PastWork()


def past_work(tx: Tx, project: str, hits: Sequence[Hit]) -> PastWork:
    """What a checkout needs to know to judge these hits, and the turns that they were made from."""
    later = {id_ for hit in hits for id_ in (hit.outdated_by, hit.newer) if id_}
    hits = [hit for hit in hits if not hit.document and hit.kind not in (_LEARNT if hit.derived else _SAVED)]
    hits += (Hit.of(one) for one in memories.by_ids(tx, later).values() if (one.role, one.project) == ("note", project))
    sources = {hit.id: hit.sources for hit in hits if hit.sources}
    if derived := [hit.id for hit in hits if hit.derived]:
        sources |= {id_: tuple(one.id for one in own) for id_, own in insights.sources_of(tx, derived).items()}
    sources = {id_: tuple(own[-MAX_SOURCES:]) for id_, own in sources.items()}
    # A hit has only some of a turn's files, and may have only a passage of a text.
    wanted = {hit.id for hit in hits if hit.kind == "episode" or hit.partial}
    stored = memories.by_ids(tx, wanted.union(*sources.values()))
    turns = [id_ for id_, one in stored.items() if one.kind == "episode"]
    traces = activity.lines_of(tx, turns) if turns else {}
    whole: dict[int, Hit | Memory] = {**{hit.id: hit for hit in hits}, **stored}
    works = [_work(tx, one) for id_, one in whole.items() if id_ not in turns and one.kind not in _SAVED]
    works += [_turn(tx, stored[id_], traces.get(id_, ())) for id_ in turns]
    deletions = _deletions(tx, project) if any(work.commit or work.branch or work.lines for work in works) else ()
    return PastWork(works=tuple(works), deletions=deletions, sources=sources)


def _marked(hit: HitT, verdicts: Mapping[int, Verdict], past: PastWork) -> HitT:
    undone, branch, unchecked = verdicts.get(hit.id, Verdict())
    sources = {id_: verdicts.get(id_, Verdict()) for id_ in past.sources.get(hit.id, ())}
    reasons = [one.undone for one in sources.values()]
    parts = [f"the work of Memory {id_}: {one.undone}" for id_, one in sources.items() if one.undone]
    if hit.derived and all(reasons):
        undone = next(reversed(reasons), None)
    elif hit.is_rule:
        # A later turn that stands has made the decision again, or has given the approach up.
        undone = parts[-1] if reasons[-1] else None
    elif not all(reasons):
        # An insight, or the summary of a session.
        undone = next(iter(parts), None)
    unchecked = next(filter(None, (unchecked, *(one.unchecked for one in sources.values()))), None)
    marks = {"undone": undone, "branch": branch, "unchecked": not undone and unchecked}
    changes = {name: mark for name, mark in marks.items() if mark}
    # A note that is undone outdates no other.
    cleared = {name: None for name in ("outdated_by", "newer") if verdicts.get(getattr(hit, name), Verdict()).undone}
    return hit.model_copy(update=changes | cleared) if changes or cleared else hit


def _work(tx: Tx, one: Hit | Memory) -> Work:
    _, _, branch = one.source.lstrip("@").partition("@")
    commit = re.fullmatch(r"commit ([0-9a-f]{12})", one.source) if one.kind == "commit" else None
    return Work(
        id=one.id,
        kind=one.kind,
        at=one.occurred_at.timestamp(),
        text=one.text[:_TEXT_CHARS],
        files=one.files or (),
        branch=branch if branch and "://" not in one.source else None,
        commit=commit[1] if commit else None,
        is_own=one.author == tx.access.author,
    )


def _turn(tx: Tx, turn: Memory, traces: Sequence[int]) -> Work:
    # Without those that it took out again itself.
    lines = sorted(Trace.WROTE.among(traces) - Trace.EDITED.among(traces) - Trace.DELETED.among(traces))[:_SAMPLE]
    found: dict[str, object] = {"text": "", "lines": tuple(lines)}
    if not turn.files:
        found["named"] = tuple(_COMMIT.findall(" ".join(one.answer for one in parse_episode(turn.text).exchanges)))
    if REWOUND_TAG in turn.tags:
        found["taken_out"] = "the user rewound the conversation to before this turn"
    elif lines and (later := _taker(tx, turn, lines, traces)):
        found |= {"taken_out": f"its lines were taken out by {_said(later[0])}", "is_sure": later[1]}
    return _work(tx, turn).model_copy(update=found)


def _taker(tx: Tx, turn: Memory, lines: Sequence[int], traces: Sequence[int]) -> tuple[Memory, bool] | None:
    """The later turn that took the lines out, and whether that is sure: it edited them, and on the same branch."""
    replaced = sorted(Trace.EDITED.among(traces) - Trace.WROTE.among(traces))[:_SAMPLE]
    wanted = [*(kind.of(line) for kind in (Trace.WROTE, Trace.EDITED, Trace.DELETED) for line in lines), *replaced]
    done: defaultdict[int, set[int]] = defaultdict(set)
    found = activity.writers(tx, wanted, Filters(project=turn.project, only_project=True))
    found += activity.writers(tx, discards_of(turn.files), Filters(session=turn.session)) if turn.session else []
    for trace, id_ in found:
        done[id_].add(trace)
    later = [one for one in memories.by_ids(tx, done.keys() - {turn.id}).values() if one.occurred_at > turn.occurred_at]
    taker, standing = None, set(lines)
    for one in sorted(later, key=lambda one: one.occurred_at):
        own = done[one.id]
        deleted, edited = Trace.DELETED.among(own), Trace.EDITED.among(own)
        if REWOUND_TAG in one.tags:
            continue
        # To edit lines is to improve them, unless that puts back what they had replaced.
        is_restored = bool(replaced) and len(own.intersection(replaced)) >= LOST * len(replaced)
        is_soon = one.occurred_at < turn.occurred_at + _DISCARD_TIME
        is_discarded = is_soon and all(own & discards_of([path]) for path in turn.files)
        if len(standing & (deleted | edited if is_restored else deleted)) >= LOST * len(lines):
            if is_restored or len(lines) > _FEW_LINES or not _writes_more(tx, one, len(lines)):
                taker = one, one.source == turn.source
        elif not taker and is_discarded and len(standing - deleted - edited) >= LOST * len(lines):
            taker = one, False
        standing = (standing - deleted - edited) | own.intersection(lines)
        if len(own.intersection(lines)) > (1 - LOST) * len(lines):
            taker = None
    return taker


def _writes_more(tx: Tx, turn: Memory, count: int) -> bool:
    return len(Trace.WROTE.among(activity.lines_of(tx, [turn.id]).get(turn.id, ()))) > count


def _deletions(tx: Tx, project: str) -> tuple[BranchDeletion, ...]:
    found = activity.with_traces_from(tx, Trace.DELETED_BRANCH.of(0), project, _MAX_DELETIONS)
    return tuple(
        BranchDeletion(id=turn.id, at=turn.occurred_at.timestamp(), branch=trace, turn=_said(turn))
        for trace, turn in found
    )


def _said(turn: Memory) -> str:
    prompt = next((one.prompt for one in parse_episode(turn.text).exchanges), "")
    asked = first_words(excerpts.request_in(prompt), _PROMPT_TOKENS)
    return f"Memory {turn.id}" + (f": “{asked}”" if asked else "")
