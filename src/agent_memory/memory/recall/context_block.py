"""Fitting memories into a session's context, within a budget of tokens."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from agent_memory.checkout.staleness import Mark
from agent_memory.memory.recall import undone
from agent_memory.memory.recall.stale import citations, marked
from agent_memory.records import DEFAULT_IMPORTANCE
from agent_memory.schemas.fence import RULES_OPEN, fenced, quoted
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import BriefReply, RecallReply, Section, SessionRequest
from agent_memory.store import Tx
from agent_memory.text.budget import clip, count_tokens, first_words

# About 9,100 characters, which leaves room for a reminder. Claude Code replaces over 10,000 with the path of a file.
_MAX_TOKENS = 2600
# A truncated entry shorter than this says too little to be worth including.
_MIN_ENTRY_TOKENS = 36
_TITLE_TOKENS = 22
_TRUNCATED = " … (cut; get_memories has it all)"
_TITLES_HEADING = "Other notes, by their first words; get_memories has them whole:"
_SUMMARY_CHARS = 110
_OWN_WORK = "This session so far:"
# These have a fence of their own, whose note is their heading.
_STANDING = "standing"
# In the order in which they are shown.
_HEADINGS: dict[Section, str] = {
    "rules": "Lessons from earlier failures:",
    "last_session": "Where the last session stopped:",
    "pinned": "Pinned:",
    "preferences": "Preferences:",
    "todos": "Open todos:",
    "decisions": "Recent decisions:",
    "matches": "",
    "failures": "Commands that have failed here:",
    "writers": "This turn wrote the lines that you are replacing:",
}


def key_of(hit: Hit) -> str:
    """How a session records that it has seen a hit. An edited text or another chunk has a new key, and is shown."""
    return f"{hit.id}:{hit.lines or ''}:{hit.occurred_at:%y%j%H%M%S%f}"


def seen_ids(request: SessionRequest) -> set[int]:
    ids = (key.partition(":")[0] for key in request.shown)
    return {int(id_) for id_ in ids if id_.isdecimal()}


def unseen(hits: Iterable[Hit], request: SessionRequest) -> list[Hit]:
    return [hit for hit in hits if not {key_of(hit), str(hit.id)} & request.shown]


@dataclass(slots=True)
class ContextBlock:
    """Entries are added in the order of their priority, and shown under their headings."""

    title: str
    max_tokens: int
    # How many memories there were to choose from. If set, the text says how many were left out.
    total: int = 0
    _sections: dict[str, dict[str, str]] = field(default_factory=dict)
    _hits: dict[str, Hit] = field(default_factory=dict)
    _titled: dict[str, Hit] = field(default_factory=dict)

    def fill(self, entries: Sequence[tuple[str, Hit]], *, share: float = 1.0) -> None:
        """Add (heading, hit) pairs within that share of the budget. Long ones are cut, and then grow into the rest."""
        if not entries:
            return
        reserve = int(self._room() * (1 - share))
        each = max(self._room() // min(len(entries), 4), _MIN_ENTRY_TOKENS)
        for allowance in (each, _MAX_TOKENS):
            for heading, hit in entries:
                present = self._sections.get(heading, {}).get(key_of(hit), "")
                room = self._room(heading) - reserve + _cost(present) - 1
                line = self._line(hit, min(allowance, room))
                # Half a rule may say the opposite.
                may_cut = room >= _MIN_ENTRY_TOKENS and not hit.is_rule
                if len(line) > len(present) and (may_cut or not line.endswith(_TRUNCATED)):
                    self._sections.setdefault(heading, {})[key_of(hit)] = line
                    self._hits[key_of(hit)] = hit

    def add_lines(self, heading: str, lines: Iterable[str]) -> None:
        """Add the lines that fit. They are plain text, not memories."""
        for line in map(quoted, lines):
            if _cost(line) <= self._room(heading):
                entries = self._sections.setdefault(heading, {})
                entries[f"line:{len(entries)}"] = line

    def list_titles(self, hits: Iterable[Hit], shown: Collection[str]) -> None:
        """List memories by their first words. That does not count as seeing them, so a prompt may still recall them."""
        for hit in hits:
            line = self._line(hit.model_copy(update={"text": first_words(hit.text, _TITLE_TOKENS)}), _MAX_TOKENS)
            if (key := f"title:{key_of(hit)}") not in shown and _cost(line) <= self._room(_TITLES_HEADING):
                self._sections.setdefault(_TITLES_HEADING, {})[key] = line
                self._titled[key] = hit

    def costs(self, text: str) -> tuple[Counter[int], Counter[int]]:
        """The reply's tokens, divided among its memories: by id for the entries, and by id for the titles."""
        sizes = {key: _cost(line) for entries in self._sections.values() for key, line in entries.items()}
        tokens, own = count_tokens(text), sum(sizes[key] for key in (*self._hits, *self._titled))
        entries: Counter[int] = Counter()
        titles: Counter[int] = Counter()
        for costs, hits in ((entries, self._hits), (titles, self._titled)):
            for key, hit in hits.items():
                costs[hit.id] += round(tokens * sizes[key] / own)
        return entries, titles

    def reply(self) -> BriefReply:
        order = (_STANDING, _OWN_WORK, *_HEADINGS.values())
        sections = {heading: self._sections[heading] for heading in order if heading in self._sections} | self._sections
        keys = tuple(key for entries in sections.values() for key in entries)
        hits = [self._hits[key] for key in keys if key in self._hits]
        return BriefReply(
            text=self._text(sections, self.total - len(hits)) if keys else "",
            ids=tuple(dict.fromkeys(hit.id for hit in hits)),
            keys=keys,
            left_out=max(self.total - len(hits), 0) or None,
            summary=_summary(hits) if hits else None,
        )

    def _room(self, *headings: str) -> int:
        sections: dict[str, dict[str, str]] = {heading: {} for heading in headings} | self._sections
        return min(self.max_tokens, _MAX_TOKENS) - count_tokens(self._text(sections, self.total))

    def _text(self, sections: Mapping[str, Mapping[str, str]], left_out: int) -> str:
        lines = [line for name, own in sections.items() if name != _STANDING for line in (name, *own.values())]
        more = f"{left_out} more did not fit; search_memories finds them." if left_out > 0 else ""
        data = fenced("\n".join(filter(None, (quoted(self.title), *lines, more))))
        if _STANDING not in sections:
            return data
        return fenced("\n".join(sections[_STANDING].values()), opening=RULES_OPEN) + f"\n{data}" * bool(lines or more)

    def _line(self, hit: Hit, tokens: int) -> str:
        """The hit on one line, cut to `tokens`. Empty if not even its labels fit."""
        line = hit.line()
        if count_tokens(line) <= tokens:
            return line
        line = clip(line, max(tokens - count_tokens(_TRUNCATED), 0))
        return line + _TRUNCATED if len(line) > len(hit.model_copy(update={"text": ""}).line()) else ""


def reply_with(
    tx: Tx, request: SessionRequest, title: str, sections: Mapping[Section, Sequence[Hit]], **more: Any
) -> RecallReply:
    sections = {name: [hit for hit in hits if _applies(hit, tx)] for name, hits in sections.items()}
    if not any(sections.values()):
        return RecallReply.model_validate({"title": title, "sections": sections} | more)
    # A global note may speak of any repository's files.
    own = (hit for hit in chain(*sections.values()) if hit.project == request.project)
    checks = {"citations": citations(tx, own), "past": undone.in_sections(tx, request.project, sections)}
    return RecallReply.model_validate({"title": title, "sections": sections} | checks | more)


def _applies(hit: Hit, tx: Tx) -> bool:
    """A teammate's preference is theirs, unless it is pinned for everyone."""
    return hit.kind != "preference" or bool(hit.pinned) or hit.author in (None, tx.access.author)


def scope_of(request: SessionRequest) -> str:
    return "all projects" if request.project is None else f"project {request.project}"


def lay_out(found: RecallReply, stale: Mapping[int, Mark], tokens: int, shown: Collection[str] = ()) -> ContextBlock:
    def entries(*sections: Section) -> list[tuple[str, Hit]]:
        return [(_heading(one, hit), hit) for one in sections for hit in marked(found.sections.get(one, ()), stale)]

    block = ContextBlock(found.title, tokens, found.total)
    block.add_lines(_OWN_WORK, found.own_work)
    block.fill(entries("last_session"), share=1 / 3)
    # Rules come first, but leave a third to the rest. Of todos and decisions, the old ones are dropped first.
    learnt = entries("rules")
    block.fill(rules := entries("pinned", "preferences"), share=1 / 2 if learnt else 2 / 3)
    if learnt:
        block.fill(sorted(entries("todos"), key=lambda entry: _priority(entry[1]), reverse=True), share=1 / 5)
        block.fill(learnt)
    block.fill(entries("failures", "writers"), share=1 if "matches" in found.sections else 1 / 2)
    block.fill(sorted(entries("todos", "decisions"), key=lambda entry: _priority(entry[1]), reverse=True))
    block.fill(rules)
    block.fill(entries("matches"))
    block.list_titles(marked(found.sections.get("others", ()), stale), shown)
    return block


def _heading(section: Section, hit: Hit) -> str:
    if section != "rules" or hit.kind == "finding":
        return _HEADINGS[section]
    if hit.kind == "decision":
        return _HEADINGS["decisions"]
    # Whoever wrote an imported file, it was not this user's typing.
    return _HEADINGS["preferences"] if hit.trust == "imported" else _STANDING


def _priority(hit: Hit) -> tuple[object, ...]:
    importance = hit.importance if hit.importance is not None else DEFAULT_IMPORTANCE
    return not hit.undone, importance, hit.occurred_at, hit.id


def _cost(line: str) -> int:
    return count_tokens(line + "\n") if line else 0


def _summary(hits: Sequence[Hit]) -> str:
    ids = list(dict.fromkeys(hit.id for hit in hits))
    if len(ids) > 3:
        return f"agent-memory recalled {len(ids)} memories."
    tokens = _SUMMARY_CHARS // len(ids) // 4
    titles = {
        hit.id: "(undone) " * bool(hit.undone) + quoted(hit.document or first_words(hit.text, tokens)) for hit in hits
    }
    return "agent-memory recalled " + "; ".join(f"{id_}: {title}" for id_, title in titles.items())
