"""Changing the list of rules, one checked item at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_memory.agents.rule_checks import Change, ListedRule, RefusedError, RuleKind, refusal
from agent_memory.claims.duplicates import says_the_same
from agent_memory.memory.write import corrections, indexing, lifecycle
from agent_memory.memory.write.derived import save_derived
from agent_memory.records import RULE_TAG, Kind, Memory, now
from agent_memory.store import Tx
from agent_memory.store.queries import insights, memories, rules
from agent_memory.text.budget import first_words
from agent_memory.text.paths import with_named

_STORED_AS: dict[RuleKind, Kind] = {"preference": "preference", "lesson": "finding", "decision": "decision"}
_LISTED_AS = {stored: kind for kind, stored in _STORED_AS.items()}
_MAX_RULES, _MAX_SAVED, _MAX_ENDED = 300, 30, 1000
_SAVED_TOKENS = 50
# The share of content words in common. A wrong merge hides a rule, but one that comes back after `forget` is worse.
_SAME_RULE, _SAME_AS_ENDED = 0.75, 0.5


def current_list(tx: Tx, project: str, author: str | None) -> list[ListedRule]:
    """What a reader of this person's turns is shown. The dropped ones come first, so that they always fit."""
    dropped = rules.listed(tx, project, author, _MAX_RULES, ("forgotten",))
    notes = rules.saved(tx, project, author, ("preference", "decision"), _MAX_SAVED)
    return [
        ListedRule(one.id, _LISTED_AS[one.kind], _shortened(one), one.state == "forgotten")
        for one in (*dropped, *rules.listed(tx, project, author, _MAX_RULES), *notes)
    ]


@dataclass(slots=True)
class Editor:
    """Applies changes in one transaction, and keeps account of them. `turns` are those that they cite."""

    tx: Tx
    turns: Mapping[int, Memory]
    added: list[int] = field(default_factory=list)
    confirmed: list[int] = field(default_factory=list)
    ended: list[int] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)

    def apply(self, change: Change, passages: indexing.Prepared) -> None:
        try:
            self._apply(change, passages)
        except RefusedError as error:
            self.refused.append(refusal(change.text, error))

    def _apply(self, change: Change, passages: indexing.Prepared) -> None:
        """Every refusal comes before the first write."""
        if not self.turns.keys() >= change.sources.keys():
            raise RefusedError("a turn that it cites was changed or forgotten meanwhile")
        turns = sorted((self.turns[id_] for id_ in change.sources), key=lambda turn: turn.occurred_at)
        last = turns[-1]
        replaced = [self._replaceable(id_, change, last) for id_ in change.replaces if id_ != change.confirms]
        same = self._current(change.confirms, last) if change.confirms else self._same_rule(change, last)
        if same and same.project != last.project:
            raise RefusedError(f"the global Memory {same.id} says so already")
        if same and not (change.confirms and _is_own(same) and change.text and change.text != same.text):
            successor = self._confirm(same, change.sources)
        elif change.text:
            self._require_new(change, last)
            successor = self._add(change, passages, turns, reworded=same)
        else:
            successor = None
        for old in replaced:
            if _is_own(old):
                lifecycle.replace(self.tx, old, successor, "superseded", last.occurred_at)
            elif successor:
                corrections.outdate(self.tx, old, successor)
            self.ended.append(old.id)

    def _current(self, memory_id: int, turn: Memory) -> Memory:
        found = memories.by_ids(self.tx, [memory_id]).get(memory_id)
        if not found or found.state != "current":
            raise RefusedError(f"Memory {memory_id} is no longer current")
        if found.project != turn.project:
            raise RefusedError(f"Memory {memory_id} is global, so the turns of one project do not change it")
        return found

    def _replaceable(self, memory_id: int, change: Change, turn: Memory) -> Memory:
        old = self._current(memory_id, turn)
        if not (_is_own(old) or change.text):
            raise RefusedError(f"Memory {old.id} was saved by a caller, so only a new `text` can mark it as outdated")
        # Old sessions can be learnt after new ones.
        if turn.occurred_at < max(
            [old.occurred_at, *(source.at for source in insights.sources_of(self.tx, [old.id])[old.id])]
        ):
            raise RefusedError(f"Memory {old.id} was said again after these turns")
        return old

    def _same_rule(self, change: Change, turn: Memory) -> Memory | None:
        kind = _STORED_AS[change.kind]
        listed = rules.listed(self.tx, turn.project, turn.author, _MAX_RULES)
        others = (*listed, *rules.saved(self.tx, turn.project, turn.author, [kind], _MAX_SAVED))
        kept = (one for one in others if one.kind == kind and one.id not in change.replaces and not one.outdated_by)
        return next((one for one in kept if says_the_same(one.text, change.text, _SAME_RULE)), None)

    def _require_new(self, change: Change, turn: Memory) -> None:
        """Neither one that the user dropped, nor one that a later turn reversed."""
        ended = rules.listed(self.tx, turn.project, turn.author, _MAX_ENDED, ("forgotten", "superseded"))
        sources = insights.sources_of(self.tx, [old.id for old in ended])
        for old in ended:
            is_dropped = old.state == "forgotten"
            if change.confirms and not is_dropped:
                continue
            is_requoted = any(one.quote and change.sources.get(one.id) == one.quote for one in sources[old.id])
            is_same = says_the_same(old.text, change.text, _SAME_AS_ENDED) or (is_dropped and is_requoted)
            if is_same and (is_dropped or turn.occurred_at < (old.ended_at or now())):
                why = "the user dropped" if is_dropped else "a later turn reversed"
                raise RefusedError(f"{why} that rule, Memory {old.id}")

    def _confirm(self, rule: Memory, sources: Mapping[int, str | None]) -> Memory:
        known = {source.id for source in insights.sources_of(self.tx, [rule.id])[rule.id]}
        if new := {id_: quote for id_, quote in sources.items() if id_ not in known}:
            if rule.role == "insight":
                insights.add_sources(self.tx, rule.id, new)
            rule = memories.change(self.tx, rule, confirmations=rule.confirmations + len(new), updated_at=now())
            self.confirmed.append(rule.id)
        return rule

    def _add(
        self, change: Change, passages: indexing.Prepared, turns: Sequence[Memory], reworded: Memory | None
    ) -> Memory:
        """A rule that is reworded keeps its sources."""
        quotes = (
            {one.id: one.quote for one in insights.sources_of(self.tx, [reworded.id])[reworded.id]} if reworded else {}
        )
        quotes |= {id_: quote or quotes.get(id_) for id_, quote in change.sources.items()}
        sources = list(memories.by_ids(self.tx, quotes).values())
        fields: dict[str, Any] = {
            "kind": _STORED_AS[change.kind],
            "tags": (RULE_TAG,),
            "confirmations": len(sources) - 1,
        }
        # A preference or a lesson is not about the files and the branch that happened to be at hand.
        fields |= {"source": turns[-1].source} if change.kind == "decision" else {"files": with_named((), change.text)}
        rule = save_derived(self.tx, change.text, passages, sources, quotes, **fields, author=turns[-1].author)
        if reworded:
            lifecycle.replace(self.tx, reworded, rule, "merged", rule.occurred_at)
        self.added.append(rule.id)
        return rule


def _is_own(memory: Memory) -> bool:
    """A rule that a person has vouched for is theirs."""
    return memory.is_rule and memory.trust != "user"


def _shortened(memory: Memory) -> str:
    return memory.text if memory.is_rule else first_words(memory.text, _SAVED_TOKENS)
