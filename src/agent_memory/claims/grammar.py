"""Finding the verb of an English sentence, by word lists, endings and order."""

from collections.abc import Sequence
from itertools import pairwise

from agent_memory.claims import lexicon
from agent_memory.claims.values import value_of
from agent_memory.claims.wording import is_adverb, word_key
from agent_memory.text.terms import STOP_WORDS

_HAVE = ("has", "have", "had")
_LONGEST_VALUE = 5
_JOINERS = lexicon.DETERMINER_FORMS | lexicon.PREPOSITION_FORMS | lexicon.CONDITION_FORMS


def verb_group(tokens: Sequence[str]) -> tuple[int, int]:
    """Where the verb stands, with its auxiliaries and adverbs. Without one, all of the sentence is its subject."""
    forms = [_form(token, opens=at == 0) for at, token in enumerate(tokens)]
    start = _finite_verb(forms)
    if start is None:
        return len(forms), len(forms)
    end = start + 1
    for at in range(start + 1, len(forms)):
        last, form = forms[end - 1], forms[at]
        if is_adverb(form):
            continue
        if last in lexicon.COPULA_FORMS or last in _HAVE:
            describes = last in _HAVE and form != "been" and _opens_object(forms, at + 1)
            continues = form in lexicon.COPULA_FORMS or (_is_participle(form) and not describes and last not in ":=")
        else:
            continues = last in lexicon.AUXILIARY_FORMS and form.isalpha()
        if not continues:
            break
        end = at + 1
    while end < len(forms) and is_adverb(forms[end]):
        end += 1
    return start, end


def main_verb(group: Sequence[str]) -> str:
    """Its key: "be" for a copula, and empty for no verb."""
    main = next((form for form in reversed(group) if not is_adverb(form)), "")
    if main in lexicon.COPULA_FORMS or main.startswith("="):
        return "be"
    return "have" if main in _HAVE else main and word_key(main)


def is_passive(group: Sequence[str]) -> bool:
    *helpers, main = [form for form in group if not is_adverb(form)] or [""]
    return any(form in lexicon.COPULA_FORMS for form in helpers) and not main.endswith("ing")


def is_past(group: Sequence[str]) -> bool:
    first, *rest = [form for form in group if not is_adverb(form)] or [""]
    regular = first.endswith("ed") and not first.endswith(("eed", "mbed"))
    return regular or first in lexicon.PAST_FORMS or first in ("agreed", "cut") or (first in _HAVE and bool(rest))


def _form(token: str, *, opens: bool) -> str:
    """In lower case. A name is kept from passing for a verb: "Ahmed", "Sterling"."""
    form = token.lower()
    is_name = not opens and token.istitle() and form not in STOP_WORDS and not is_adverb(form)
    return f"{form}_" if is_name and form.endswith(("ed", "ing")) else form


def _finite_verb(forms: Sequence[str]) -> int | None:
    likely = guessed = None
    before = ""
    for at, form in enumerate(forms):
        if is_adverb(form):
            continue
        if (form in lexicon.COPULA_FORMS and form != ":") or form in lexicon.AUXILIARY_FORMS or form.startswith("="):
            if form not in ("am", "may") or not any(near[:1].isdigit() for near in forms[at - 1 : at + 2]):
                return at
        elif form in ("that", "when", "if", "and", "but") and (likely or guessed):
            break
        elif (
            form.isalpha()
            and form not in STOP_WORDS
            and _agrees(before, form, after_verb=bool(likely or guessed))
            and not _is_noun(form)
        ):
            key = lexicon.stem(form)
            if before in lexicon.PRONOUN_FORMS or (
                key in lexicon.SURE_VERBS and (before or not form.endswith(("s", "ed")))
            ):
                return at
            # In "the build runs" the first is a noun; in "retries failed jobs" the second is an adjective.
            outdoes = likely == at - 1 and not (form.endswith("ed") and _opens_object(forms, at + 1))
            if key in lexicon.VERBS and before and (likely is None or outdoes):
                likely = at
            elif guessed is None and before and _looks_finite(before, forms, at):
                guessed = at
        elif guessed is None and _is_far_from_subject(forms, at):
            guessed = at
        before = form
    return next((at for at in (likely, _colon(forms), _command(forms), guessed) if at is not None), None)


def _colon(forms: Sequence[str]) -> int | None:
    """That of "package manager: bun" stands for "is". That of "Ana: good idea" does not."""
    if ":" not in forms[1:-1] or len(forms) - (at := forms.index(":")) > _LONGEST_VALUE:
        return None
    return (
        at
        if lexicon.stem(forms[at - 1]) in lexicon.ATTRIBUTE_NOUNS or value_of(forms[at + 1]) or "_" in forms[0]
        else None
    )


def _command(forms: Sequence[str]) -> int | None:
    """A verb that opens the sentence: "Pin numpy", "Fixed the login"."""
    at = next((at for at, form in enumerate(forms) if not is_adverb(form)), None)
    if at is None or forms[at].endswith(("s", "ing")):
        return None
    following = "".join(forms[at + 1 : at + 2])
    if following.isdigit() and forms[at] in lexicon.LABEL_NOUNS:
        return None
    takes_object = forms[at].isalpha() and following in lexicon.DETERMINER_FORMS
    is_verb = lexicon.stem(forms[at]) in lexicon.VERBS or forms[at].endswith("ed") or forms[at] in lexicon.PAST_FORMS
    return at if is_verb or (takes_object and forms[at] not in STOP_WORDS) else None


def _is_noun(form: str) -> bool:
    """One whose stem is a verb's: "container", "requirements"."""
    singular = form.removesuffix("s")
    return singular.endswith(("er", "ment", "ion", "ency", "encie", "ance")) and lexicon.stem(form) != singular


def _agrees(before: str, form: str, *, after_verb: bool) -> bool:
    """Whether a finite verb could have this form after that word."""
    if before in _JOINERS:
        return False
    if not before or before in lexicon.PRONOUN_FORMS or form.endswith("ed") or form in lexicon.PAST_FORMS:
        return True
    if form.endswith("s") and not form.endswith("ss"):
        counted = value_of(before) is not None and (before.isalpha() or after_verb)
        return not (before.endswith("s") and lexicon.stem(before) in lexicon.VERBS) and not counted
    return before.endswith("s") and not form.endswith("ing")


def _looks_finite(before: str, forms: Sequence[str], at: int) -> bool:
    """For a word that is in no list: "the proxy buffers", "workers heartbeat every minute"."""
    if forms[at].endswith("ed") or forms[at] in lexicon.PAST_FORMS:
        return True
    return at + 1 < len(forms) and (forms[at].endswith("s") or before.endswith("s"))


def _is_far_from_subject(forms: Sequence[str], at: int) -> bool:
    """A plural's verb after the words that describe it: "questions about billing go"."""
    described = any(one.endswith("s") and other in _JOINERS for one, other in pairwise(forms[:at]))
    return described and forms[at] in lexicon.VERBS and forms[at - 1] not in _JOINERS


def _opens_object(forms: Sequence[str], at: int) -> bool:
    return at < len(forms) and forms[at].isalpha() and forms[at] not in _JOINERS and not is_adverb(forms[at])


def _is_participle(form: str) -> bool:
    key = lexicon.stem(form)
    if not form.isalpha() or form in ("closed", "open", "red", "automated", "warning"):
        return False
    irregular = key in lexicon.VERBS and not form.endswith("s") and (key != form or key in ("set", "run"))
    return (
        form.endswith("ed")
        or (form.endswith("ing") and key not in lexicon.SCOPES)
        or irregular
        or form in ("mandatory", "optional", "unnecessary")
    )
