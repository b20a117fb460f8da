"""Splitting text into search terms: words and the parts of identifiers, folded and stemmed."""

import re
import threading
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import regex
import Stemmer

TERM_BYTES = 100
# Enough for the words that repeat. Hashes and ids never do, and would fill a cache of any size.
CACHED_WORDS = 8192

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ーｰﾞﾟ\u3099\u309a]"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}_]--{_UNSPACED}--[\ufe00-\ufe0f]]"
_WORD = regex.compile(
    rf"""(?P<unspaced>{_UNSPACED}+)
    | (?P<word>(?:(?<![\w\-.])(?:--?(?=\p{{L}})|\.(?=\p{{L}})))?
        {_LETTER}+ (?:(?:::|->|://|[-./\\:@]|/\.){_LETTER}+)* (?:\+\+\d*|(?<=\b\p{{L}})\#(?!\w))?)
      (?:['’](?i:s|t|re|ve|ll|d|m)\b)?
    | (?P<symbol>\p{{Emoji_Presentation}}|(?<!\S)[-+*/=<>!&|?:%^~]{{2,3}}(?!\S))""",
    regex.VERBOSE | regex.VERSION1,
)
# An identifier is split in stages, so that a path is also found by its file name, and a test id by its function name.
_SEPARATORS = tuple(map(re.compile, (r"::|://|->", r"[/\\:@]", r"\.", r"[-_]+|(?<=\+\+)(?=\d)")))
# The T between a date and a time, and the fraction of a second.
_TIME_MARKS = re.compile(r"[T.,](?:(?<=\d{4}-\d\d-\d\dT)(?=\d\d:\d\d)|(?<=\d\d:\d\d:\d\d[.,])\d{3,9}Z?\b)")
_LAST_STAGE = len(_SEPARATORS) + 1
_NUMBER = re.compile(r"\d+")
_CAMEL_CASE = regex.compile(
    r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})|(?<=\p{L})(?=\d)|(?<=\d)(?=\p{L})", regex.VERSION1
)
# Only the marks that writers leave out: Latin, Greek and Cyrillic accents, Hebrew and Arabic vowels.
_ACCENTS = regex.compile(r"[\u0300-\u036f\u0591-\u05bd\u064b-\u0652\s]")
_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "\\": "/"})
_PROSE = regex.compile(r"\p{L}[\p{Ll}\p{Lo}\p{M}]*(?:-\p{L}[\p{Ll}\p{M}]*)*|[\p{Lu}\p{M}]+s?|\d{1,2}(?:st|nd|rd|th)?")
# A stemmer is not thread-safe, so each thread has its own.
_local = threading.local()

STOP_WORDS = frozenset(
    """
    a about after again all also am an and any anything are aren as at be because been before being both but by can
    cannot could couldn did didn do does doesn doing don during each for from had hadn has hasn have haven having he
    her here hers herself him himself his how i if in into is isn it its itself just me might more most must my myself
    no nor not of on or other our ours ourselves please shall she should shouldn so some something such than that the
    their theirs them themselves then there these they this those to too until us very was wasn we were weren what
    when where whether which while who whom whose why will with would wouldn you your yours yourself
    """.split()  # noqa: SIM905
)

# Irregular forms and their base. Those that are also common nouns in code ("bit", "left", "led") are left out.
_BASE_FORMS = {
    form: base
    for base, *forms in (
        group.split("/")
        for group in """
        become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught
        child/children choose/chose/chosen come/came draw/drew/drawn drink/drank/drunk drive/drove/driven
        eat/ate/eaten fall/fell/fallen feel/felt fight/fought find/found fly/flew/flown forbid/forbade/forbidden
        forget/forgot/forgotten freeze/froze/frozen get/got/gotten give/gave/given go/went/gone/goes grow/grew/grown
        hang/hung hear/heard hide/hid/hidden hold/held index/indices keep/kept know/knew/known learn/learnt
        lose/lost make/made man/men mean/meant meet/met mouse/mice override/overrode/overridden
        overwrite/overwrote/overwritten pay/paid person/people rebuild/rebuilt rewrite/rewrote/rewritten
        ride/rode/ridden run/ran say/said see/saw/seen sell/sold send/sent shoot/shot show/shown sing/sang/sung
        sleep/slept speak/spoke/spoken spend/spent stand/stood steal/stole/stolen stick/stuck swim/swam/swum
        take/took/taken teach/taught tell/told think/thought throw/threw/thrown understand/understood wake/woke/woken
        wear/wore/worn win/won woman/women write/wrote/written
        """.split()  # noqa: SIM905
    )
    for form in forms
}


class Word(NamedTuple):
    """A run of text and its terms. An identifier's first term is the whole of it."""

    start: int
    end: int
    terms: tuple[str, ...]
    # What a query looks for: the terms without stop words. In a script without spaces, the pairs of characters.
    keys: tuple[str, ...]
    # A path, flag, code, version or name from a program, as opposed to prose.
    is_identifier: bool = False


def fold(text: str) -> str:
    """The text without letter case, accents and spaces."""
    if text.isascii():
        return "".join(text.lower().replace("\\", "/").split())
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()))
    return unicodedata.normalize("NFC", bare).translate(_LETTERS)


def words(text: str) -> Iterator[Word]:
    for match in _WORD.finditer(_split_timestamps(text), concurrent=False):
        if run := match["word"]:
            yield Word(match.start(), match.end(), *(_cached_analysis if len(run) <= TERM_BYTES else _analyse)(run))
        elif run := match["unspaced"]:
            characters = tuple(fold(run))
            pairs = tuple(map("".join, pairwise(characters)))
            yield Word(match.start(), match.end(), pairs + characters, pairs or characters)
        else:
            yield Word(match.start(), match.end(), (match[0],), (match[0],))


def index_terms(text: str) -> list[str]:
    """The terms of a stored text, in order and with repeats."""
    # No word spans white space, so each token's terms can be cached.
    tokens = _split_timestamps(text).split()
    return [term for token in tokens for term in (_cached_terms if len(token) <= TERM_BYTES else _token_terms)(token)]


def query_terms(text: str) -> list[str]:
    """The distinct terms of a query, without stop words unless it has no others."""
    found = list(words(text))
    keys = [key for word in found for key in word.keys] or [term for word in found for term in word.terms]
    return list(dict.fromkeys(keys))


def _token_terms(token: str) -> list[str]:
    terms: list[str] = []
    for unspaced, run, symbol in _WORD.findall(token, concurrent=False):
        if run:
            terms += {term: None for _, _, term in _pieces(_without_emphasis(run), 0)}
        else:
            terms += next(words(unspaced)).terms if unspaced else [symbol]
    return terms


def _split_timestamps(text: str) -> str:
    """So that a log line is found by its day or its second, without a new term for each line. Offsets do not change."""
    return _TIME_MARKS.sub(lambda mark: " " * len(mark[0]), text) if ":" in text else text


def _without_emphasis(run: str) -> str:
    return run.strip("_") if run.startswith("_") != run.startswith("__") else run


def _analyse(run: str) -> tuple[tuple[str, ...], tuple[str, ...], bool]:
    """A `Word`'s terms and keys, and whether it is an identifier."""
    pieces = _pieces(run := _without_emphasis(run), 0)
    # "IT" and "US" are names, though "it" and "us" are stop words.
    names = {folded for piece, folded, _ in pieces if len(piece) == 2 and piece.isupper()}
    terms = {term: folded in STOP_WORDS and folded not in names for _, folded, term in pieces}
    keys = tuple(term for term, is_stop in terms.items() if not is_stop)
    return tuple(terms), keys, bool(keys) and not _PROSE.fullmatch(run)


def _pieces(run: str, stage: int) -> list[tuple[str, str, str]]:
    """The run, then its parts, and theirs: each as written, folded, and as a term."""
    pieces = [(run, folded, stem(folded))] if (folded := fold(run)) else []
    parts, next_stage = _parts(run, stage)
    for part in parts:
        pieces += (_cached_pieces if len(part) <= TERM_BYTES else _pieces)(part, next_stage)
    return pieces


# These make indexing about three times as fast. Text over TERM_BYTES bypasses them: hashes and blobs do not repeat.
_cached_terms = lru_cache(CACHED_WORDS)(_token_terms)
_cached_analysis = lru_cache(CACHED_WORDS)(_analyse)
_cached_pieces = lru_cache(CACHED_WORDS)(_pieces)


def _parts(run: str, stage: int) -> tuple[list[str], int]:
    """The run's parts at the first stage that splits it, and the stage at which those continue."""
    if stage == _LAST_STAGE or run.isdigit() or (run.isalpha() and run[1:].islower()):
        return [], stage
    if not run.isalnum():
        for next_stage in range(stage + 1, _LAST_STAGE):
            if len(parts := _SEPARATORS[next_stage - 1].split(run)) > 1:
                return parts, next_stage
    # A run with more numbers is a hash, which has no parts. Of an error code such as E0502, only the number is kept.
    if len(_NUMBER.findall(run)) <= 2 and len(parts := _CAMEL_CASE.split(run, concurrent=False)) > 1:
        return [part for part in parts if len(part) > 1], _LAST_STAGE
    return [], stage


def stem(folded: str) -> str:
    """The term of a folded word."""
    if folded.isalpha() and len(folded) <= 40:
        if not hasattr(_local, "stemmer"):
            _local.stemmer = Stemmer.Stemmer("english", 0)
        folded = _local.stemmer.stemWord(_BASE_FORMS.get(folded, folded))
    if len(folded) <= TERM_BYTES // 4:
        return folded
    # The end of a long path says more than its start.
    return folded.encode()[-TERM_BYTES:].decode(errors="ignore")


STOP_TERMS = frozenset(map(stem, STOP_WORDS))
