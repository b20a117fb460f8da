"""What a session is told without asking: a brief when it starts, and what bears on each prompt."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from agent_memory import limits
from agent_memory.memory.context import Context, UsageLog
from agent_memory.memory.recall.search import search
from agent_memory.records import project_label
from agent_memory.schemas.base import fenced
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
from agent_memory.text.prompts import subject_of

# More pinned memories than the largest budget can hold; of the others, what a person would read.
_PINNED = 200
_TODOS = 15
_DECISIONS = 10
_RECALLED = 3

# Claude Code swaps more than 10,000 characters for a file's path. This is 9,100, which leaves room for a reminder.
MAX_TOKENS = 2600
# A cut entry shorter than this says too little to be worth its place.
_LEAST_ENTRY_TOKENS = 30
_CUT = " … (cut; get_memories has it all)"
# The fence's tag and those that clients wrap a hook's output in, which stored text must not close or imitate.
_TAGS = ("recalledmemory", "systemreminder", "userpromptsubmithook", "sessionstarthook")
_ANGLE = re.compile("[<＜﹤‹〈⟨〈]")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")


def brief(ctx: Context, request: BriefRequest) -> BriefReply:
    with ctx.read() as tx:
        pinned = listing.pinned(tx, request.project, _PINNED)
        todos = listing.open_todos(tx, request.project, _TODOS)
        decisions = listing.recent_decisions(tx, request.project, _DECISIONS)
    lists = {"Pinned:": pinned.first, "Open todos:": todos.first, "Recent decisions:": decisions}
    sections = {heading: _unseen(map(Hit.of, found), request.shown) for heading, found in lists.items()}
    total = sum(map(len, sections.values())) + sum(found.total - len(found.first) for found in (pinned, todos))
    fitted = fit_block(f"Brief of {_scope(request.project)}.", sections, request.max_tokens, total=total)
    return BriefReply(text=fitted.text, ids=fitted.ids, left_out=total - len(fitted.ids) or None)


def briefed_projects(ctx: Context, request: BriefRequest) -> list[str]:
    """The caller's own project, or else the largest ones."""
    if request.project is not None:
        return [project_label(request.project)]
    with ctx.read() as tx:
        sizes = listing.count_memories(tx, None).by_project
    return [project_label(project) for project, _ in sizes.most_common(limits.LIST_ITEMS)]


def recall(ctx: Context, request: RecallRequest) -> RecallReply:
    """The few memories that clearly bear on a prompt and that the session has not seen."""
    if not (subject := subject_of(request.prompt)):
        return RecallReply(text="", ids=(), keys=())
    # Only what is shown counts as used; and a prompt does not wait for an embedder that is still loading.
    quiet = replace(ctx, usage=UsageLog(), embedder_wait=0)
    found = search(quiet, SearchRequest.of(query=subject, project=request.project, limit=_RECALLED), only_sure=True)
    hits = _unseen(found.results, request.shown)
    fitted = fit_block(f"From the memory of {_scope(request.project)}.", {"": hits}, request.max_tokens)
    ctx.usage.record(fitted.ids)
    return RecallReply(text=fitted.text, ids=fitted.ids, keys=tuple(map(key_of, fitted.hits)))


def last_write(ctx: Context, request: LastWriteRequest) -> LastWriteReply:
    with ctx.read() as tx:
        return LastWriteReply(id=listing.newest_own_id(tx, request.project), can_write=ctx.access.can_write)


def _unseen(hits: Iterable[Hit], shown: frozenset[str]) -> list[Hit]:
    return [hit for hit in hits if key_of(hit) not in shown]


def _scope(project: str | None) -> str:
    return "all projects" if project is None else f"project {project_label(project)}"


@dataclass(frozen=True, slots=True)
class ContextBlock:
    text: str
    hits: tuple[Hit, ...]

    @property
    def ids(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(hit.id for hit in self.hits))


def key_of(hit: Hit) -> str:
    """Two passages of a document are two things to see, though they share an id."""
    return f"{hit.id}:{hit.lines}" if hit.lines else str(hit.id)


def fit_block(title: str, sections: Mapping[str, Sequence[Hit]], max_tokens: int, *, total: int = 0) -> ContextBlock:
    """All of it stands inside the fence. `total` is how many memories there were to choose from."""
    sections = {heading: hits for heading, hits in sections.items() if hits}
    title = _inert(title)
    frame = count_tokens(fenced("\n".join([title, *sections, _left_out(total)])))
    entries = _choose(list(sections.values()), min(max_tokens, MAX_TOKENS) - frame)
    lines = [title]
    for heading, hits in sections.items():
        if chosen := [entries[key] for key in dict.fromkeys(map(key_of, hits)) if key in entries]:
            lines += [heading, *chosen]
    lines.append(_left_out(total - len(entries)))
    shown = tuple(hit for hits in sections.values() for hit in hits if key_of(hit) in entries)
    return ContextBlock(fenced("\n".join(filter(None, lines))) if entries else "", shown)


def _choose(sections: Sequence[Sequence[Hit]], room: int) -> dict[str, str]:
    """The first section has two thirds to itself, then all take turns, and then cut entries grow into what is left."""
    in_turn = [hit for row in zip_longest(*sections) for hit in row if hit]
    share = max(room // 4, _LEAST_ENTRY_TOKENS)
    entries: dict[str, str] = {}
    for hits, reserve in ((sections[0] if sections else (), room // 3), (in_turn, 0)):
        for hit in hits:
            if key_of(hit) not in entries and 0 < _cost(entry := _entry(hit, share)) <= room - reserve:
                entries[key_of(hit)] = entry
                room -= _cost(entry)
    for hit in in_turn:
        allowance = room + _cost(entries.get(key_of(hit), ""))
        if room and allowance > _LEAST_ENTRY_TOKENS and (entry := _entry(hit, allowance - 1)):
            entries[key_of(hit)] = entry
            room = allowance - _cost(entry)
    return entries


def _cost(entry: str) -> int:
    return count_tokens(entry + "\n") if entry else 0


def _entry(hit: Hit, tokens: int) -> str:
    """Empty where not even its start fits."""
    whole = hit.line()
    start = clip(whole, tokens)
    line = _inert(start)
    if start == whole and count_tokens(line) <= tokens:
        return line
    line = clip(line, tokens - count_tokens(_CUT))
    return line + _CUT if "] " in line else ""


def _inert(text: str) -> str:
    """Later lines are indented, so that none can pass for a heading or another memory."""
    text = _CONTROL.sub("", "\n  ".join(line for line in text.splitlines() if line.strip()))

    if not _ANGLE.search(text):
        return text
    # The letters alone, so that no spacing, accent or invisible character can disguise a tag.
    letters = [
        (position, letter)
        for position, character in enumerate(text)
        for letter in unicodedata.normalize("NFKD", character).lower()
        if letter.isalnum()
    ]
    skeleton = "".join(letter for _, letter in letters)

    def defuse(angle: re.Match[str]) -> str:
        return "&lt;" if skeleton.startswith(_TAGS, bisect_left(letters, (angle.end(),))) else angle[0]

    return _ANGLE.sub(defuse, text)


def _left_out(count: int) -> str:
    return f"{count} more did not fit; search_memories finds them." if count > 0 else ""
