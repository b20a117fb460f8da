"""What two statements do not have in common."""

from dataclasses import dataclass
from typing import Self

from agent_memory.claims import alternatives, lexicon
from agent_memory.claims.statements import Statement
from agent_memory.claims.values import refines
from agent_memory.claims.wording import Term

_EMPTY_WORDS = ("use", "set", "run", "there")
_LIMITING = ("without", "outside", "unless", "except", "before", "below")
_OPPOSED = {"before": "after", "after": "before"}


def is_generic(term: Term) -> bool:
    return term.sort == "word" and term.key in lexicon.GENERIC_NOUNS


@dataclass(frozen=True, slots=True)
class Difference:
    old: Statement
    new: Statement
    # The terms of the old statement that the new one lacks, and the reverse.
    gone: list[Term]
    come: list[Term]

    @classmethod
    def between(cls, old: Statement, new: Statement) -> Self:
        return cls(old, new, _missing(old, new), _missing(new, old))

    @property
    def terms(self) -> list[Term]:
        return self.gone + self.come

    @property
    def same_verb(self) -> bool:
        old, new = self.old, self.new
        if old.verb == new.verb or old.verb in new.keys or new.verb in old.keys:
            return True
        light = [verb in lexicon.LIGHT_VERBS or verb in lexicon.SETTLING_VERBS for verb in (old.verb, new.verb)]
        # "Tokens expire after an hour", and then "Tokens are now valid for a day".
        reworded = new.announces_change and bool(old.verb and new.verb) and old.negated == new.negated
        return all(light) or (any(light) and reworded)

    @property
    def same_subject(self) -> bool:
        lost = [term for term in self.gone if term in self.old.subject]
        added = [term for term in self.come if term in self.new.subject]
        if lost and added:
            return all(term.sort == "number" for term in lost + added) and self._opens_with_value(lost[0])
        # "The API's limit is 100 requests" is about what "The API allows 100 requests" is about.
        return all(is_generic(term) or term.key in lexicon.LIGHT_VERBS for term in lost + added)

    @property
    def same_roles(self) -> bool:
        """ "A calls B" is not "B calls A", nor is "from A to B" "from B to A"."""
        old, new = self.old, self.new
        if old.verb != new.verb or old.verb == "be" or old.passive != new.passive:
            return True
        shared = old.keys & new.keys
        first, second = (
            {term.key: (term in one.subject, term.after) for term in one.terms if term.key in shared}
            for one in (old, new)
        )
        return list(first) == list(second) or sum(first[key] != second[key] for key in shared) < 2

    @property
    def reverses_order(self) -> bool:
        """ "Before the deploy" has become "after the deploy"."""
        now = {(term.key, term.after) for term in self.new.predicate}
        return any((term.key, _OPPOSED.get(term.after)) in now for term in self.old.predicate) and not now.issuperset(
            (term.key, term.after) for term in self.old.predicate
        )

    @property
    def changes_condition(self) -> bool:
        """The same word stands for another case: "with the index", "without the index"."""
        was = {term.key: term.after for term in self.old.terms if term.sort != "number"}
        pairs = ({was[term.key], term.after} for term in self.new.terms if term.key in was)
        return any(len(pair) == 2 and not pair.isdisjoint(_LIMITING) for pair in pairs)

    def _opens_with_value(self, number: Term) -> bool:
        """A number in the subject picks out a thing, but for "Two approvals are needed" and "Node 18 is required"."""
        old = self.old
        if not old.verb:
            return True
        if number.after or any(term.sort == "number" for term in self.gone if term in old.predicate):
            return False
        is_year = len(number.key) == 4 and number.key.startswith("20")
        if number == old.subject[0]:
            return (
                number.measure in ("plain", "size", "share") and not is_year and (len(old.subject) > 1 or old.passive)
            )
        chosen = old.passive and old.verb in ("need", "use", "pin", "instal", "recommend", "prefer")
        # "Postgres 14 holds the orders".
        does_the_job = alternatives.is_known(number.follows) and old.verb not in lexicon.LISTING_VERBS | {"be"}
        return number.measure == "plain" and (chosen or does_the_job or old.identifies)


def _missing(one: Statement, other: Statement) -> list[Term]:
    numbers = [term.key for term in other.terms if term.sort == "number"]
    return [
        term
        for term in one.terms
        if term.key not in other.keys
        and term.key != other.verb
        and not (term.sort == "word" and term.key in _EMPTY_WORDS)
        and not (term.sort == "number" and any(refines(term.key, number) for number in numbers))
    ]
