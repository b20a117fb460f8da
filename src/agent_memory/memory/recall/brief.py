"""What hooks add to a session's context: a brief when it starts, and the memories relevant to each prompt."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import zip_longest

from agent_memory import limits
from agent_memory.memory.context import Context, UsageLog
from agent_memory.memory.recall.search import search
from agent_memory.schemas.fence import fenced, quoted
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import (
    BriefReply,
    BriefRequest,
    LastWriteReply,
    LastWriteRequest,
    RecallReply,
    RecallRequest,
)
from agent_memory.schemas.search import SearchRequest
from agent_memory.store.queries import listing
from agent_memory.text.budget import clip, count_tokens
from agent_memory.text.terms import query_terms

# More pinned memories than the largest budget can hold; of the others, what a person would read.
_MAX_PINNED = 200
_MAX_TODOS = 15
_MAX_DECISIONS = 10
_MAX_RECALLED = 3
# Claude Code swaps more than 10,000 characters for a file's path. This is 9,100, which leaves room for a reminder.
_MAX_TOKENS = 2600
# A truncated entry shorter than this says too little to be worth including.
_MIN_ENTRY_TOKENS = 30
_TRUNCATED = " … (cut; get_memories has it all)"
# Words that only steer an agent, as in "no, try that again". Words for acts that people have rules about (commit,
# review, test, deploy, format, merge) are left out on purpose.
_FILLER_WORDS = """
yes yeah yep no nope ok okay sure fine good great nice perfect cool right wrong better worse bad please thanks thank
sorry hello hi hey hmm oops actually really maybe still again instead rest next last previous first second other
another one two three both thing something anything everything nothing way bit little lot much many more less
go ahead continue proceed carry keep resume stop wait hold finish done start try retry redo undo repeat skip ignore
never mind let make made get got give take put use need want like think know mean say said tell see look seem sound
work broken help show explain describe summarise summarize check fix change edit update add remove delete rename move
split replace rewrite refactor simplify clean tidy improve shorten short shorter long longer simple simpler simply clear
clearer code function method variable file line comment part step option version idea plan answer now later today
"""
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


@dataclass(frozen=True, slots=True)
class ContextBlock:
    text: str
    hits: tuple[Hit, ...]

    @property
    def ids(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(hit.id for hit in self.hits))


def brief(ctx: Context, request: BriefRequest) -> BriefReply:
    with ctx.read() as tx:
        pinned = listing.pinned(tx, request.project, _MAX_PINNED)
        todos = listing.open_todos(tx, request.project, _MAX_TODOS)
        decisions = listing.recent_decisions(tx, request.project, _MAX_DECISIONS)
    lists = {"Pinned:": pinned.first, "Open todos:": todos.first, "Recent decisions:": decisions}
    sections = {heading: _unseen(map(Hit.of, found), request.shown) for heading, found in lists.items()}
    total = sum(map(len, sections.values())) + sum(found.total - len(found.first) for found in (pinned, todos))
    block = fit_block(f"Brief of {_scope(request.project)}.", sections, request.max_tokens, total=total)
    return BriefReply(text=block.text, ids=block.ids, left_out=total - len(block.ids) or None)


def briefed_projects(ctx: Context, request: BriefRequest) -> list[str]:
    """The caller's own project, or else the largest ones."""
    if request.project is not None:
        return [request.project]
    with ctx.read() as tx:
        sizes = listing.count_memories(tx, None).by_project
    return [project for project, _ in sizes.most_common(limits.LIST_ITEMS)]


def recall(ctx: Context, request: RecallRequest) -> RecallReply:
    """The few memories that are clearly relevant to a prompt, and that the session has not seen."""
    if not (topic := _topic_of(request.prompt)):
        return RecallReply(text="", ids=(), keys=())
    # Only what is shown counts as used; and a prompt does not wait for an embedder that is still loading.
    quiet = replace(ctx, usage=UsageLog(), embedder_wait=0)
    found = search(quiet, SearchRequest.of(query=topic, project=request.project, limit=_MAX_RECALLED), only_sure=True)
    hits = _unseen(found.results, request.shown)
    block = fit_block(f"From the memory of {_scope(request.project)}.", {"": hits}, request.max_tokens)
    ctx.usage.record(block.ids)
    return RecallReply(text=block.text, ids=block.ids, keys=tuple(map(_key_of, block.hits)))


def last_write(ctx: Context, request: LastWriteRequest) -> LastWriteReply:
    with ctx.read() as tx:
        return LastWriteReply(id=listing.newest_own_id(tx, request.project), can_write=ctx.access.can_write)


def fit_block(title: str, sections: Mapping[str, Sequence[Hit]], max_tokens: int, *, total: int = 0) -> ContextBlock:
    """All of it goes inside the fence. `total` is how many memories there were to choose from."""
    sections = {heading: hits for heading, hits in sections.items() if hits}
    title = quoted(title)
    frame = count_tokens(fenced("\n".join([title, *sections, _left_out(total)])))
    entries = _choose(list(sections.values()), min(max_tokens, _MAX_TOKENS) - frame)
    lines = [title]
    for heading, hits in sections.items():
        if chosen := [entries[key] for key in dict.fromkeys(map(_key_of, hits)) if key in entries]:
            lines += [heading, *chosen]
    lines.append(_left_out(total - len(entries)))
    shown = tuple(hit for hits in sections.values() for hit in hits if _key_of(hit) in entries)
    return ContextBlock(fenced("\n".join(filter(None, lines))) if entries else "", shown)


def _unseen(hits: Iterable[Hit], shown: frozenset[str]) -> list[Hit]:
    return [hit for hit in hits if _key_of(hit) not in shown]


def _scope(project: str | None) -> str:
    return "all projects" if project is None else f"project {project}"


def _key_of(hit: Hit) -> str:
    """Two passages of a document are two things to see, though they share an id."""
    return f"{hit.id}:{hit.lines}" if hit.lines else str(hit.id)


def _choose(sections: Sequence[Sequence[Hit]], room: int) -> dict[str, str]:
    """The first section gets up to two thirds, then all go round-robin, then truncated entries grow into the rest."""
    interleaved = [hit for row in zip_longest(*sections) for hit in row if hit]
    share = max(room // 4, _MIN_ENTRY_TOKENS)
    entries: dict[str, str] = {}
    for hits, reserve in ((sections[0] if sections else (), room // 3), (interleaved, 0)):
        for hit in hits:
            if _key_of(hit) not in entries and 0 < _cost(entry := _entry(hit, share)) <= room - reserve:
                entries[_key_of(hit)] = entry
                room -= _cost(entry)
    for hit in interleaved:
        allowance = room + _cost(entries.get(_key_of(hit), ""))
        if room and allowance > _MIN_ENTRY_TOKENS and (entry := _entry(hit, allowance - 1)):
            entries[_key_of(hit)] = entry
            room = allowance - _cost(entry)
    return entries


def _cost(entry: str) -> int:
    return count_tokens(entry + "\n") if entry else 0


def _entry(hit: Hit, tokens: int) -> str:
    """Empty where not even its start fits."""
    if count_tokens(line := hit.line()) <= tokens:
        return line
    line = clip(line, tokens - count_tokens(_TRUNCATED))
    return line + _TRUNCATED if "] " in line else ""


def _left_out(count: int) -> str:
    return f"{count} more did not fit; search_memories finds them." if count > 0 else ""


def _topic_of(prompt: str) -> str:
    """The sentences that have a topic. Empty if none has, since any match would then be chance."""
    sentences = _SENTENCE_END.split(prompt)
    return " ".join(sentence for sentence in sentences if not _filler_terms().issuperset(query_terms(sentence)))


@cache
def _filler_terms() -> frozenset[str]:
    return frozenset(term for word in _FILLER_WORDS.split() for term in query_terms(word))
