"""Whether the one thing in which two statements differ is a value, of which only one can hold."""

import re
from collections.abc import Sequence

from agent_memory.claims import alternatives, lexicon
from agent_memory.claims.difference import Difference, is_generic
from agent_memory.claims.statements import Statement
from agent_memory.claims.wording import Term

# Rewording adds or drops a word or two. More than that says something new.
_MOST_LOOSE_WORDS = 2
_LONGEST_NAME = 4
_CALENDAR = ("day", "month", "date")
_CASES = ("if", "when", "unless", "during", "while", "except")
_CASE_SLOTS = {*lexicon.CONDITION_FORMS, "of", "per"}
_VERSION = re.compile(r"\d[\da-z.]*")
# With these, several versions or platforms hold at once.
_RANGING_VERBS = ("support", "test", "work", "affect", "compat", "pass")
_REACHING_VERBS = tuple(
    map(lexicon.stem, ("sync", "ship", "deliver", "communicate", "collaborate", "meet", "link", "pair"))
)


def swaps_number(diff: Difference) -> bool:
    old, new = diff.old, diff.new
    before, after = (_numbers(terms) for terms in (diff.gone, diff.come))
    if not before or not after or not _measure_alike(before, after):
        return False
    if not old.verb and not all(_is_amount(term, old) for term in before):
        return False
    if not new.announces_change and (_picks_a_case(before, old) or _is_one_of_many(before[0], old)):
        return False
    if diff.changes_condition:
        return False
    lost, added = ([t for t in terms if t.sort != "number" and not is_generic(t)] for terms in (diff.gone, diff.come))
    loose = lost + added
    if _counted(before, diff.gone) and _counted(after, diff.come):
        return False
    if (lost and added) or len(loose) > _MOST_LOOSE_WORDS or any(_narrows(term, diff) for term in loose):
        return False
    return not old.keys.isdisjoint(new.keys) or old.verb in {new.verb, *new.keys}


def swaps_name(diff: Difference) -> bool:
    """One slot of the predicate holds another name, and it is a slot that holds only one."""
    old, new = diff.old, diff.new
    gone, come = ([term for term in terms if not is_generic(term)] or terms for terms in (diff.gone, diff.come))
    if not old.verb or not _is_one_slot(gone, old) or not _is_one_slot(come, new):
        return False
    was, now = gone[0], come[0]
    if {was.after, now.after} & _CASE_SLOTS or (old.verb in lexicon.HOLDING_VERBS and not old.passive):
        return False
    moved = new.announces_change
    if _abbreviates(gone, come) or _abbreviates(come, gone):
        return False
    are_rivals = any(
        alternatives.are_alternatives(one.key, other.key) for one in gone for other in come
    ) or _same_family(was, now)
    if not are_rivals and not moved and (was.after != now.after or "number" in (was.sort, now.sort)):
        return False
    if moved and new.verb in lexicon.CHANGE_VERBS:
        same_slot = old.verb not in lexicon.CHANGE_VERBS or was.after == now.after
        return are_rivals or (bool(new.subject) and same_slot and old.verb not in _RANGING_VERBS)
    if (
        was.key in lexicon.SCOPES
        and now.key in lexicon.SCOPES
        and not (moved or old.excludes or _is_attribute(old, was))
    ):
        return False
    if _lists(old, was):
        return (old.excludes and new.excludes) or ((are_rivals or moved) and _is_a_means(old, was))
    return are_rivals or _holds_one(diff, was, now)


def swaps_holder(diff: Difference) -> bool:
    """ "Ana owns billing", and then "Bo owns billing"."""
    old, new, gone, come = diff.old, diff.new, diff.gone, diff.come
    if not (gone and come and old.predicate and old.opens_with_name and new.opens_with_name) or old.verb != new.verb:
        return False
    if list(old.subject) != gone or list(new.subject) != come or any(term.key in lexicon.SCOPES for term in diff.terms):
        return False
    if _numbers(diff.terms) or any(term.sort != "name" for term in gone[1:] + come[1:]):
        return False
    first = old.predicate[0]
    if old.passive:
        return old.verb == "use" and first.after in ("for", "as", "to")
    if old.verb == "be":
        return (old.identifies and new.identifies) or first.key in lexicon.HOLDING_WORDS
    does_the_job = old.verb not in lexicon.LISTING_VERBS and alternatives.are_alternatives(gone[0].key, come[0].key)
    return not first.after and (
        old.verb in lexicon.HOLDING_VERBS or (does_the_job and old.verb in lexicon.PLACING_VERBS)
    )


def _numbers(terms: Sequence[Term]) -> list[Term]:
    return [term for term in terms if term.sort == "number"]


def _counted(numbers: list[Term], terms: list[Term]) -> bool:
    """Whether the noun after a number is among the terms: "12 servers" and "2 switches" count different things."""
    return any(term.follows == number.key and term.sort != "number" for term in terms for number in numbers)


def _measure_alike(before: list[Term], after: list[Term]) -> bool:
    first, second = ({"day" if t.measure in _CALENDAR else t.measure for t in terms} for terms in (before, after))
    return bool(first & second) or first | second == {"plain", "clock"}


def _is_amount(number: Term, statement: Statement) -> bool:
    """Without a verb, as in another language: not the 12 of "sample 12", nor the day of "lunch on Monday"."""
    place = statement.terms.index(number)
    if number.measure in _CALENDAR or any(term.measure == "month" for term in statement.terms):
        return False
    counts = 2 <= place < len(statement.terms) - 1 and not statement.terms[place + 1].after
    return place > 0 and (number.measure != "plain" or number.follows in lexicon.ATTRIBUTE_NOUNS or counts)


def _picks_a_case(before: list[Term], old: Statement) -> bool:
    """ "Retry 3 times if the status is 503", and a day beside a figure, as in a line of a log."""
    if len(before) < 2:
        return False
    if any(term.after in _CASES for term in before):
        return True
    # "March 3" and "Monday at 9:00" are one value each.
    months = {term.key for term in old.terms if term.measure == "month"}
    beside_month = {term.follows for term in old.terms if term.key in months}
    figures = [t for t in before if t.measure not in (*_CALENDAR, "clock") and t.follows not in months]
    figures = [term for term in figures if term.key not in beside_month]
    in_a_year = any(term.after == "in" and term.key.startswith("20") and len(term.key) == 4 for term in before)
    return in_a_year or (bool(figures) and any(term.measure in _CALENDAR for term in before))


def _is_one_of_many(number: Term, old: Statement) -> bool:
    """ "We support Python 3.11", but not "We support 100 users" or "We only support Python 3.11"."""
    if number.follows == "port" and old.verb in ("allow", "expos", "open", "forward"):
        return not old.excludes
    is_version = number.measure == "plain" and number.follows != ""
    ranges = old.verb in _RANGING_VERBS or (old.verb == "be" and old.predicate[0].key in _RANGING_VERBS)
    return is_version and ranges and not old.excludes


def _narrows(term: Term, diff: Difference) -> bool:
    """Whether a word that only one statement has limits it to some cases."""
    if term.key in lexicon.SCOPES or term.after in ("for", "outside", *_CASES):
        return True
    return term.after in ("on", "in") and term.sort == "name" and not diff.new.announces_change


def _is_one_slot(terms: list[Term], statement: Statement) -> bool:
    if not terms or any(term not in statement.predicate for term in terms) or len({t.after for t in terms}) > 1:
        return False
    return statement.predicate.index(terms[-1]) - statement.predicate.index(terms[0]) < _LONGEST_NAME


def _abbreviates(short: list[Term], long: list[Term]) -> bool:
    initials = "".join(term.key[0] for term in long)
    return len(short) == 1 and len(long) > 1 and short[0].key in (initials, lexicon.stem(initials))


def _same_family(one: Term, other: Term) -> bool:
    """Names that differ in a version alone: "gpt-4o" and "gpt-5"."""
    return one.sort == other.sort == "name" and _VERSION.sub("#", one.key) == _VERSION.sub("#", other.key)


def _lists(old: Statement, slot: Term) -> bool:
    """Whether many things can fill the slot at once: "supports JSON", "is slow on Android"."""
    if old.verb == "be":
        described = _has_object(old, slot) and old.predicate[0].sort == "word" and not old.identifies
        return (described and slot.after in ("on", "in", "with", "to")) or (slot.after == "in" and old.opens_with_name)
    if old.passive and (old.verb in lexicon.HOLDING_VERBS or old.verb in ("call", "track", "monitor", "review")):
        return False
    # "Syncs with X" and "ships to X" name one partner of several.
    if old.verb in _REACHING_VERBS and not old.passive and not _has_object(old, slot):
        return slot.after in ("with", "to")
    if old.passive and old.verb in ("provid", "offer") and slot.after == "by":
        return False
    if old.verb == "enabl" or (old.verb, slot.after) == ("work", "at"):
        return slot.after not in ("", "at")
    return old.verb in lexicon.LISTING_VERBS and slot.follows not in lexicon.ATTRIBUTE_NOUNS


def _has_object(statement: Statement, slot: Term) -> bool:
    return statement.predicate[0] != slot and not statement.predicate[0].after


def _is_attribute(old: Statement, slot: Term) -> bool:
    """ "The default branch is X", "the name of the bucket is X", "in region X"."""
    heads = [term for term in old.subject if not term.after][-1:]
    return slot.follows in lexicon.ATTRIBUTE_NOUNS or (
        old.verb == "be" and not slot.after and any(term.key in lexicon.ATTRIBUTE_NOUNS for term in heads)
    )


def _is_a_means(old: Statement, was: Term) -> bool:
    """Not one item of a list, but how its job is done: "is installed with pip", "depends on X for dates"."""
    if old.verb in _RANGING_VERBS or old.verb == "be":
        return False
    by_tool = was.after != "" and (old.passive or _has_object(old, was) or old.verb == "happen")
    return by_tool or _has_purpose(old)


def _has_purpose(statement: Statement) -> bool:
    return any(term.after in ("for", "as", "to", "about") for term in statement.predicate[1:])


def _holds_one(diff: Difference, was: Term, now: Term) -> bool:
    """For two names that are not known to be alternatives."""
    old, moved = diff.old, diff.new.announces_change
    named = any(term.sort == "name" or alternatives.is_known(term.key) for term in (was, now))
    # Both are known, and for different jobs.
    unlike = alternatives.is_known(was.key) and alternatives.is_known(now.key)
    # In "uses RS256 signatures" and "on the batch cluster", the noun says what the name is chosen for.
    nouns = {term.key for term in old.predicate if term.follows == was.key} & diff.new.keys
    if _is_attribute(old, was) or (was.after and nouns & lexicon.ATTRIBUTE_NOUNS):
        return named or moved or old.verb in lexicon.PLACING_VERBS
    if was.after:
        placed = old.verb in lexicon.PLACING_VERBS and was.after in ("in", "on", "at", "to", "under", "from")
        if placed and old.verb in ("be", "run"):
            return moved or (named and was.sort == now.sort)
        if placed or moved or old.verb in lexicon.HOLDING_VERBS:
            return True
        by_tool = old.passive and was.after in ("with", "via", "using")
        return (named or by_tool) and not unlike
    if old.verb == "be":
        return was.sort == now.sort == "name" or (
            "name" in (was.sort, now.sort) and not old.opens_with_name and not unlike
        )
    if old.verb not in lexicon.CHOOSING_VERBS | {"run"}:
        return old.verb in ("name", "call") and old.passive
    picked = was.sort == now.sort == "name" and not unlike and old.verb not in ("use", "run")
    return (moved and not unlike) or ((named or "-" in was.key) and (_has_purpose(old) or bool(nouns) or picked))
