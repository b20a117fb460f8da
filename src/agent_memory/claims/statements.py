"""A note as statements: what each is about, and what it says of that. A shallow parse, by word lists and order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from agent_memory.claims import lexicon
from agent_memory.claims.grammar import is_passive, is_past, main_verb, verb_group
from agent_memory.claims.wording import Term, claim_of, terms_of, tokens_of

_HEADING = re.compile(
    r"^[\s*>-]*(?:(?:(?P<change>update[d]?|correction|edit|change[d]?)|note|decision|fact|fyi|reminder|convention"
    r"|rule|preference|important|heads[ -]up)\s*[:,-]\s+)?"
    r"(?P<settled>(?:we |i |the team )?(?:have )?(?:decided|agreed) (?:to|that) )?",
    re.I,
)
_FROM_NOW = re.compile(
    r"\b(?:from now on|going forward|these days|any more|as of (?:today|now|this \w+)"
    r"|(?:since|as of|starting) [^,]{1,30},|(?:after|following) the [^,]{1,30},(?=.*\bnow\b))",
    re.I,
)
_WHEN = re.compile(r"\b(?:(?:last|this) (?:week|month|sprint|quarter|year|morning|night)|yesterday|today)\b", re.I)
_FORMER = re.compile(
    r"(?:\b(?:instead of|rather than|in place of|(?:up|down) from|previously|formerly|replacing)|[,(] ?(?:not|was))"
    r" (?P<former>[^,()]+?)(?=[,()]| (?:for|in|on|as|when|to)\b|$)",
    re.I,
)
_SUPPORT = re.compile(r"\b(dropped|removed|ended|added) support for\b", re.I)
_SWITCH = re.compile(r"\b(?:(?:turned|switched) )?(on|off)(?= (?:by|in|for|at|on|now|again)\b|$)")
_GETS = re.compile(r"\bgets?(?= [a-z]+ed\b)")
_BOUND = re.compile(
    r"\b(?:at (?:least|most)|no (?:more|less|fewer) than|up to|or (?:newer|later|higher|above))\b", re.I
)


@dataclass(frozen=True, slots=True)
class Statement:
    subject: tuple[Term, ...]
    # A key; "be" for a copula, and empty where none was found.
    verb: str
    predicate: tuple[Term, ...]
    keys: frozenset[str]
    # What the statement says no longer holds: "from X", "instead of X".
    former: frozenset[str]
    negated: bool
    passive: bool
    # "now", "no longer", "moved to".
    announces_change: bool
    # "also", "another".
    adds: bool
    # "only", "at least": it leaves no room for a second value.
    excludes: bool
    # Tells what happened once, and not what holds.
    is_event: bool
    # "is the ...", "is our ...".
    identifies: bool
    # No article comes before the subject.
    opens_with_name: bool

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.subject + self.predicate


@lru_cache(maxsize=1024)
def statement(sentence: str) -> Statement:
    sentence = claim_of(sentence).rstrip(".! ")
    heading = _HEADING.match(sentence)
    corrects = bool(heading and heading["change"])
    sentence, from_now = _FROM_NOW.subn("", _plainly(sentence[heading.end() if heading else 0 :]))
    sentence, dated = _WHEN.subn("", sentence)
    sentence, bounded = _BOUND.subn("", sentence)
    former = [term for match in _FORMER.finditer(sentence) for term in terms_of(tokens_of(match["former"]))]
    tokens = tokens_of(_FORMER.sub("", sentence))
    forms = [token.lower() for token in tokens]
    start, end = verb_group(tokens)
    group = forms[start:end]
    verb, past = main_verb(group), is_past(group)
    subject, predicate = terms_of(tokens[:start], opens=True), terms_of(tokens[end:])
    negations = sum(
        form in lexicon.NEGATION_FORMS or (form.isalpha() and lexicon.stem(form) in lexicon.OPPOSITES) for form in forms
    )
    moves = verb in lexicon.CHANGE_VERBS and (past or "from" in forms or (start == 0 and "to" in forms))
    if moves:
        subject, predicate, left = _moved(verb, subject, predicate, passive="by" in forms)
        former += left
    if past and (ended := _ended(verb, forms, end)):
        verb, negations, moves = ended, negations + 1, True
    keys = frozenset(term.key for term in (*subject, *predicate))
    # "Was built with X" tells how a thing is.
    made_with = is_passive(group) and forms[end : end + 1] in (["with"], ["using"])
    lasts = (
        made_with or moves or corrects or "now" in forms or verb in lexicon.SETTLING_VERBS or verb in ("enabl", "allow")
    )
    return Statement(
        subject=tuple(subject),
        verb=verb,
        predicate=tuple(predicate),
        keys=keys,
        former=frozenset(term.key for term in former) - keys,
        negated=negations % 2 == 1,
        passive=is_passive(group),
        announces_change=bool(moves or corrects or from_now or former or lexicon.CHANGE_FORMS.intersection(forms)),
        adds=not lexicon.ADDITION_FORMS.isdisjoint(forms),
        excludes=bool(bounded) or "only" in forms,
        is_event=not lasts and ((past and "been" not in group) or bool(dated and verb != "be")),
        identifies=verb == "be" and forms[end : end + 1] in (["the"], ["our"], ["my"]),
        opens_with_name=bool(forms) and forms[0] not in lexicon.DETERMINER_FORMS,
    )


def _plainly(sentence: str) -> str:
    """Without the idioms that hide a yes, a no or a passive."""
    sentence = _SUPPORT.sub(
        lambda found: "now support" if found[1].lower() == "added" else "no longer support", sentence
    )
    sentence = _GETS.sub("is", sentence)
    return _SWITCH.sub(lambda found: "enabled" if found[1] == "on" else "disabled", sentence)


def _ended(verb: str, forms: Sequence[str], end: int) -> str | None:
    """The verb that "we stopped using X" and "we dropped X" deny."""
    following = "".join(forms[end : end + 1])
    if verb == "stop" and following.endswith("ing"):
        return main_verb([following])
    gave_up = verb in ("drop", "abandon", "retir", "ditch") or (verb == "delet" and forms[0] in lexicon.PRONOUN_FORMS)
    return "use" if gave_up and "to" not in forms else None


def _moved(
    verb: str, subject: list[Term], predicate: list[Term], *, passive: bool
) -> tuple[list[Term], list[Term], list[Term]]:
    """Take what was left behind out of "moved from X to Y" and "replaced X with Y"."""
    objects = [term for term in predicate if term.after == ""]
    if verb in ("replac", "swap"):
        if passive or not objects:
            return [], predicate, subject
        return [], subject + [term for term in predicate if term not in objects], objects
    left = [term for term in predicate if term.after == "from"]
    kept = [term for term in predicate if term.after != "from"]
    # In "we raised the timeout to 60 s", the object is what the statement is about.
    goal = next((at for at, term in enumerate(kept) if term.after == "to"), 0)
    return subject + kept[:goal], kept[goal:], left
