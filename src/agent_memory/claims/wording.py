"""A note's sentences as terms: words, names and values, without what only joins them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Literal, NamedTuple

from agent_memory.claims import lexicon
from agent_memory.claims.values import UNITS, Value, value_of, with_unit
from agent_memory.text.terms import STOP_WORDS

# A longer note is a report, of which one changed figure outdates little. The limits also bound a write's work.
LONGEST_NOTE = 1500
_MOST_SENTENCES = 12

_SENTENCE = re.compile(r"(?:[^.!?;\n。]++|[.!?](?=\S)|(?<=e\.g|i\.e)\.)++[.!?]?")
_REASON = re.compile(r"[ ,](?: ?(?:because|since|due to|so that|in order to|to avoid|which)\b| (?:so|as) |[-–—]+ )")
_CONTRACTION = re.compile(r"\b(?:can['’]t|won['’]t|it['’]s)|n['’]t\b|['’](?:s|re|ve|ll|d|m)\b", re.I)
_SPELT_OUT = {"can't": "can not", "won't": "will not", "it's": "it is", "n't": " not", "'re": " are", "'ve": " have"}
_UNSPACED = re.compile("([\u3040-\u30ff\u4e00-\u9fff])")
_TOKEN = re.compile(r"`[^`]+`|[$€£#~/.@-]{0,2}\w+(?:(?:[-./:@]|://|::|,(?=\d{3}\b))\w+)*[+#%/]*|=+|%|:(?= )")
_REFERENCE = re.compile(r"#\d+|[A-Z]{2,}-\d+|(?=.*\d)(?=.*[a-f])[0-9a-f-]{7,}|\d{4}-\d\d-\d\dT.*")
_STANDARD = re.compile(r"(?:UTF|SHA|AES|ISO|GPT|RSA|BSD|GPL|MPL|HTTP|TLS|JDK)-")
_PROSE = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_LONGEST_CACHED = 100

Sort = Literal["word", "name", "number", "label"]


class Term(NamedTuple):
    key: str
    # A label says which thing is meant: "PR 101", a ticket, a commit.
    sort: Sort
    measure: str = ""
    # The preposition or condition that governs it, and the term just before it.
    after: str = ""
    follows: str = ""


class Gist(NamedTuple):
    """The keys of the words that carry meaning, and apart from them the values and denials."""

    words: list[str]
    values: list[str]


def whole_sentences(text: str) -> list[str]:
    """The first ones."""
    parts = _SENTENCE.findall(text, 0, LONGEST_NOTE)[:_MOST_SENTENCES]
    return [sentence for part in parts if (sentence := part.strip())]


def claim_of(sentence: str) -> str:
    """Without the reason that it gives."""
    return sentence[: reason.start()] if (reason := _REASON.search(sentence)) else sentence


def asides(text: str) -> str:
    """What `claim_of` leaves out, as sentences."""
    return "\n".join(f"it {part[cut.end() :]}" for part in whole_sentences(text) if (cut := _REASON.search(part)))


def from_first_difference(one: str, other: str) -> tuple[str, str]:
    """Two long notes that open alike, without the sentences that they share."""
    pairs = zip(_SENTENCE.finditer(one), _SENTENCE.finditer(other), strict=False)
    ends = [first.end() for first, _ in takewhile(lambda pair: pair[0][0] == pair[1][0], pairs)]
    # The last shared sentence stays, as a sign that both speak of one thing.
    far = len(ends) > _MOST_SENTENCES // 2 or (len(ends) > 1 and ends[-1] > LONGEST_NOTE // 2)
    return (one[ends[-2] :], other[ends[-2] :]) if far else (one, other)


def tokens_of(text: str) -> list[str]:
    if "'" in text or "’" in text:
        text = _CONTRACTION.sub(lambda found: _SPELT_OUT.get(found[0].lower().replace("’", "'"), ""), text)
    return _TOKEN.findall(text if text.isascii() else _UNSPACED.sub(r" \1 ", text))


def content_words(text: str) -> list[str]:
    return gist_of(text).words


def gist_of(text: str) -> Gist:
    """Every write pays for this, so it does without a parse."""
    words, values = [], []
    last_word = last_value = ""
    for token in tokens_of(text):
        word, value = _gist_of_token(token[:_LONGEST_CACHED])
        if last_value and token in UNITS:
            word, value = "", token
        elif value and last_word in lexicon.LABEL_NOUNS and token.isdigit():
            word = token
        if word:
            words.append(word)
        if value:
            values.append(value)
        last_word, last_value = word, value
    return Gist(words, values)


def terms_of(tokens: Sequence[str], *, opens: bool = False) -> list[Term]:
    """`opens` says that the first token starts its sentence, so that its capital proves nothing."""
    terms: list[Term] = []
    after = follows = ""
    for at, token in enumerate(tokens):
        form = token.lower()
        coming = tokens[at + 1] if at + 1 < len(tokens) else ""
        if form in UNITS and follows and terms[-1].measure in ("plain", "clock"):
            key, measure = with_unit(Value(terms[-1].key, terms[-1].measure), form)
            terms[-1] = terms[-1]._replace(key=key, measure=measure, sort="number")
            follows = key
        elif form in ("a", "an", "every") and UNITS.get(coming, ("", 0))[0] == "time" and not follows:
            terms.append(Term("1", "number", "plain", after))
            follows = "1"
        elif form in lexicon.CONDITION_FORMS or form in lexicon.PREPOSITION_FORMS:
            is_filler = (form == "of" and after) or (form == "about" and value_of(coming))
            after, follows = after if is_filler else form, ""
        elif term := term_of(token[:_LONGEST_CACHED], opens and at == 0, follows != ""):
            numbered = term.measure == "plain" and follows in lexicon.LABEL_NOUNS and token.isdigit()
            terms.append(Term(term.key, "label" if numbered else term.sort, term.measure, after, follows))
            follows = term.key
        else:
            follows = ""
    return terms


@lru_cache(maxsize=20_000)
def term_of(token: str, opens: bool = False, follows_a_word: bool = False) -> Term | None:
    if token.startswith("`") and " " not in token and (quoted := term_of(token.strip("`"))):
        return quoted._replace(sort="name") if quoted.sort == "word" else quoted
    if value := value_of(token):
        return Term(value.key, "number", value.measure)
    form = token.lower()
    if _REFERENCE.fullmatch(token) and not _STANDARD.match(token):
        return Term(form, "label")
    # "US" and the "A" of "team A" are names.
    in_capitals = token.isupper() and (len(token) == 2 or (follows_a_word and token == "A")) and form != "no"
    if not form.strip(":=%") or (not in_capitals and (form in STOP_WORDS or form == "every" or is_adverb(form))):
        return None
    if not _PROSE.fullmatch(token):
        return Term("node" if form == "node.js" else lexicon.SYNONYMS.get(form, form.strip("`")), "name")
    return Term(word_key(form), "name" if token[opens:] != form[opens:] else "word")


def word_key(form: str) -> str:
    key = lexicon.stem(form)
    return lexicon.OPPOSITES.get(key) or lexicon.SYNONYMS.get(key, key)


def is_adverb(form: str) -> bool:
    return (
        form in lexicon.NEGATION_FORMS or form in lexicon.CHANGE_FORMS or form in lexicon.FILLER_FORMS or form == "also"
    )


@lru_cache(maxsize=50_000)
def _gist_of_token(token: str) -> tuple[str, str]:
    term, form = term_of(token), token.lower()
    if term and term.sort == "number":
        return "", term.key
    denies = (
        form in lexicon.NEGATION_FORMS
        or form in ("off", "before")
        or (form.isalpha() and lexicon.stem(form) in lexicon.OPPOSITES)
    )
    joins = form in lexicon.PREPOSITION_FORMS or form in lexicon.CONDITION_FORMS
    is_empty = not term or joins or term.key in lexicon.LIGHT_VERBS or term.key in lexicon.CHANGE_VERBS
    return "" if not term or is_empty else term.key, "not" if denies else ""
