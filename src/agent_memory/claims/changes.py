"""Whether a newer note corrects an older one, says the same, or is about something else.

Marking a true fact as outdated does more harm than missing a correction, so each doubt ends in "something else".
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from agent_memory.claims import lexicon
from agent_memory.claims.difference import Difference, is_generic
from agent_memory.claims.statements import statement
from agent_memory.claims.swaps import swaps_holder, swaps_name, swaps_number
from agent_memory.claims.wording import asides, claim_of, content_words, from_first_difference, whole_sentences
from agent_memory.text.passages import find_subject

Verdict = Literal["changes", "restates"]
# A sentence and its content words.
_Claim = tuple[str, frozenset[str]]
# A note's first statement is its point, if no more than this many follow to explain it.
_MOST_EXPLANATIONS = 2
_SAME_OPENING = 100
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y)\b")


def compare(older: str, newer: str) -> Verdict | None:
    # What one speaker says of themselves does not correct another.
    if len({find_subject(older), find_subject(newer)} - {""}) > 1 and _FIRST_PERSON.search(older):
        return None
    if older[:_SAME_OPENING] == newer[:_SAME_OPENING]:
        older, newer = from_first_difference(older, newer)
    verdict = _compare_claims(_claims(older), _claims(newer))
    if verdict == "restates" and _compare_claims(_claims(asides(older)), _claims(asides(newer))) == "changes":
        return "changes"
    return verdict


def _claims(text: str) -> list[_Claim]:
    """Questions state nothing."""
    return [_claim(sentence) for sentence in whole_sentences(text) if not sentence.endswith("?")]


@lru_cache(maxsize=4096)
def _claim(sentence: str) -> _Claim:
    return sentence, frozenset(content_words(claim_of(sentence)))


def _compare_claims(old: Sequence[_Claim], new: Sequence[_Claim]) -> Verdict | None:
    """A note is outdated when its point is changed, or another claim and the newer note speaks to half of it."""
    verdicts = [_best(claim, new) for claim in old]
    if "changes" not in verdicts:
        return "restates" if verdicts and None not in verdicts else None
    if verdicts[0] == "changes" and len(old) <= 1 + _MOST_EXPLANATIONS:
        return "changes"
    # Where the openings differ, what follows is said of different things: "Staging: ... The port is 1."
    same_topic = verdicts[0] is not None or len(new) == 1
    return "changes" if same_topic and 2 * verdicts.count(None) <= len(old) else None


def _best(old: _Claim, newer: Sequence[_Claim]) -> Verdict | None:
    """To parse a sentence is the costly part, so those that have too few words in common are passed over."""
    sentence, words = old
    if old in newer:
        return "restates"
    close = (other for other, theirs in newer if 3 * len(words & theirs) >= min(len(words), len(theirs)))
    pairs = ((statement(sentence), statement(other)) for other in close)
    verdicts = {_judge(Difference.between(*pair)) for pair in pairs if pair[0].terms and pair[1].terms}
    return "restates" if "restates" in verdicts else "changes" if "changes" in verdicts else None


def _judge(diff: Difference) -> Verdict | None:
    old, new = diff.old, diff.new
    if not diff.gone and not diff.come and diff.same_verb:
        return _judge_same_terms(diff)
    if new.is_event or (old.is_event and not new.announces_change) or any(term.sort == "label" for term in diff.terms):
        return None
    if old.negated != new.negated:
        return "changes" if _denies(diff) else None
    if new.adds or (old.negated and any(term.sort != "number" for term in diff.terms)):
        return None
    if _names_the_old(diff) or swaps_holder(diff):
        return "changes"
    if not diff.same_verb or not diff.same_subject or (old.is_event and old.verb != new.verb):
        return None
    if swaps_number(diff) or swaps_name(diff):
        return "changes"
    return "restates" if all(map(is_generic, diff.terms)) and diff.same_roles else None


def _judge_same_terms(diff: Difference) -> Verdict | None:
    old, new = diff.old, diff.new
    if diff.reverses_order or (old.verb == "prefer" and not diff.same_roles):
        return None if old.is_event or new.is_event or old.negated != new.negated else "changes"
    # What is allowed may also be required, or not.
    if not diff.same_roles or {old.verb, new.verb} == {"allow", "need"}:
        return None
    if old.negated == new.negated:
        return "restates" if old.is_event == new.is_event else None
    return None if old.is_event else "changes"


def _denies(diff: Difference) -> bool:
    """A denial covers the narrower claims, but a narrower denial is only an exception."""
    old, new = diff.old, diff.new
    gone, come = ([term for term in terms if not is_generic(term)] for terms in (diff.gone, diff.come))
    if not diff.same_verb or old.is_event or any(term in old.subject for term in gone if new.subject):
        return False
    if not gone and not come:
        return diff.same_roles and diff.same_subject
    if not new.announces_change or (gone and come) or any(term in new.subject for term in come):
        return False
    return not come if new.negated else not gone and not any(term.key in lexicon.SCOPES for term in come)


def _names_the_old(diff: Difference) -> bool:
    """ "We moved from X to Y" outdates the statements that chose X for the same thing."""
    old, new = diff.old, diff.new
    left = [term for term in diff.gone if term.key in new.former]
    if not left or not diff.come:
        return False
    if all(term in old.subject for term in left) and not (
        old.identifies or old.verb in lexicon.HOLDING_VERBS | {"use"}
    ):
        return False
    others = [term for term in diff.gone if term not in left and not is_generic(term)]
    topic = [t for t in diff.come if (t in new.subject or t.after in lexicon.CONDITION_FORMS) and not is_generic(t)]
    if any(term.key in lexicon.SCOPES for term in topic) or (topic and others):
        return False
    return left[0].sort != "number" or not old.keys.isdisjoint(new.keys) or old.verb in new.keys
