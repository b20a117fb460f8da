"""A query as ranking sees it: weighted terms and tokens, the time that it names, and what kind of answer it wants."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache

import numpy as np
from numpy.typing import NDArray

from agent_memory.embedding import Embedder
from agent_memory.embedding.embedder import Baseline
from agent_memory.embedding.vectors import Encoded, QueryTokens, normalize
from agent_memory.store import Tx
from agent_memory.store.filters import Filters
from agent_memory.store.queries import candidates
from agent_memory.store.tables import ALL_PASSAGES
from agent_memory.text.dates import DatePhrase, Period, find_dates
from agent_memory.text.prompts import Prompt
from agent_memory.text.terms import Word, fold, index_terms, query_terms, words

Floats = NDArray[np.float32]

# In a long prompt, only the terms and tokens with the highest weights are compared.
_MAX_TERMS = 32
_MAX_TOKENS = 48
# A word is too common to look up if it is in more than this share and this number of passages. The query's rarest few
# words are always looked up.
_COMMON_SHARE, _COMMON_PASSAGES, _ALWAYS_LOOKED_UP = 0.06, 200, 4
# On the IDF scale, where a word in one passage of a hundred has 4.6. Stop words do carry some of the meaning.
_STOP_WORD_WEIGHT = 1.0
# How much more a task's title counts than its description. Chosen on commit histories, from 2, 3 and 5.
_TITLE_WEIGHT = 3.0
# A query of up to this many words may be an identifier spelt out.
_SPELT_OUT_WORDS = 6

_NO_TOPIC = frozenset(
    index_terms("happen work change decide decision learn find note save remember discuss talk say go new news summary")
)
_ERROR_NAME = re.compile(r"(?:E|SIG)[A-Z]{3,}")
_WHEN = re.compile(r"^\W*(?:\w+,? )?when\b|\bhow long\b|\b(?:what|which) (?:year|month|week|date|day|time)\b", re.I)
_WHY = re.compile(r"\b(?:why|how come|reasons?|caus(?:e[ds]?|ing)|led to|rationale|consequences?)\b", re.I)
_SEQUENCE = re.compile(r"\b(?:happened|came|did \w+ do)(?: \w+)? (?:(?P<earlier>before)|after|next)\b", re.I)


@dataclass(frozen=True, slots=True, kw_only=True)
class QueryEmbedding:
    baseline: Baseline
    # The query's plain vector, and the same vector shifted towards its rare words.
    plain: Floats
    vector: Floats
    tokens: QueryTokens
    # These sum to 1.
    weights: Floats
    # Maps tokens (rows) to the terms of their word (columns). Each row sums to 1 or 0.
    spelling: Floats
    known: NDArray[np.bool_]
    # The share of the plain words that are one token. It is low in a language that the model cannot read.
    fluency: float


@dataclass(frozen=True, slots=True, kw_only=True)
class ParsedQuery:
    text: str
    terms: tuple[str, ...]
    # Each term's share of the summed IDF.
    weights: Floats
    # The terms and identifiers that candidates are looked up by.
    lookup_terms: tuple[str, ...]
    # Whether a word is in no memory, and so may be a typo.
    has_unknown_word: bool
    # Whole identifiers, each with its share of the query and the number of passages that contain it.
    identifiers: Mapping[str, tuple[float, int]]
    # Case-folded words that may name a speaker, and capitalised ones that may be short for a name.
    names: frozenset[str]
    nicknames: tuple[str, ...]
    # The files that the caller passed, and those that the text names.
    files: tuple[str, ...]
    # The moment from which ages are counted.
    now: datetime
    periods: tuple[Period, ...]
    # It names a time and no topic.
    only_date: bool
    asks_when: bool
    asks_why: bool
    # -1 for "what happened before", 1 for "after", else 0.
    asks_sequence: int
    # False in a semantic search.
    literal: bool
    # The embedder's name. None in a keyword search.
    model: str | None
    wait_for_embedding: Callable[[], QueryEmbedding | None]

    @property
    def embedding(self) -> QueryEmbedding | None:
        """Waits for another thread, so do any work that does not need it first."""
        return self.wait_for_embedding()


def parse_query(
    tx: Tx,
    prompt: Prompt,
    now: datetime,
    embedder: Embedder | None,
    lanes: Sequence[Filters],
    *,
    literal: bool = True,
    until: datetime | None = None,
    encoding: Callable[[], Encoded] | None = None,
) -> list[ParsedQuery]:
    """One for each set of filters, since a word's weight depends on its rarity there. The text is embedded once."""
    encoded = (embedder, encoding or embedder.encode_query_soon(prompt.text)) if embedder else None
    found = [word for word in words(prompt.text) if word.terms]
    joined = _joined_forms(prompt.text, found)
    wanted = {ALL_PASSAGES, *(term for word in found for term in word.terms), *joined}
    counts = [candidates.term_counts(tx, wanted, activity=lane.only_activity) for lane in lanes]
    return [_weigh_terms(prompt, found, joined, own, encoded, now, until, literal=literal) for own in counts]


def _weigh_terms(
    prompt: Prompt,
    found: Sequence[Word],
    joined: Sequence[str],
    counts: Mapping[str, int],
    encoded: tuple[Embedder, Callable[[], Encoded]] | None,
    now: datetime,
    until: datetime | None,
    *,
    literal: bool,
) -> ParsedQuery:
    text = prompt.text
    keys = {key for word in found for key in word.keys} or {term for word in found for term in word.terms}
    idf = {key: _idf(counts.get(key, 0), counts.get(ALL_PASSAGES, 0)) for key in keys}
    terms = _top_terms(idf, counts)
    title, _, description = prompt.request.partition("\n")
    in_title = set(query_terms(title)) if description else set()
    # A date in pasted output is not what the user is asking about.
    dates = find_dates(prompt.request, now)
    weights = [_weight(word, idf, dates) for word in found]
    names, nicknames = _names(text, found)
    sequence = _SEQUENCE.search(prompt.request)
    identifiers = _identifiers(text, found, joined, weights, counts) if literal else {}
    return ParsedQuery(
        text=text,
        terms=terms,
        weights=np.array(_fractions([idf[term] * (_TITLE_WEIGHT if term in in_title else 1) for term in terms]), "f4"),
        lookup_terms=_without_common({*terms, *identifiers}, counts) if encoded else (*{*terms, *identifiers},),
        has_unknown_word=not counts.keys() >= keys,
        identifiers=identifiers,
        names=names,
        nicknames=nicknames,
        files=prompt.files,
        now=min(now, until or now),
        periods=tuple(period for phrase in dates for period in phrase.periods),
        only_date=bool(dates) and all(_within(word, dates) or _NO_TOPIC.issuperset(word.keys) for word in found),
        asks_when=bool(_WHEN.search(prompt.request)),
        asks_why=bool(_WHY.search(prompt.request)),
        asks_sequence=0 if not sequence else -1 if sequence["earlier"] else 1,
        literal=literal,
        model=encoded[0].name if encoded else None,
        wait_for_embedding=cache(lambda: encoded and _embed(encoded[0], encoded[1](), text, found, weights, terms)),
    )


def _idf(count: int, total: int) -> float:
    """BM25's inverse document frequency. A word that is nowhere weighs no more than one that is there once."""
    return math.log(1 + (max(total - count, 0) + 0.5) / (max(count, 1) + 0.5))


def _top_terms(idf: Mapping[str, float], counts: Mapping[str, int]) -> tuple[str, ...]:
    """Known and unknown terms keep their proportion, so that a long text on another topic still matches badly."""
    ordered = sorted(idf, key=lambda term: (-idf[term], term))
    stored, unknown = [term for term in ordered if term in counts], [term for term in ordered if term not in counts]
    kept = min(1, _MAX_TERMS / max(len(ordered), 1))
    return (*stored[: math.ceil(len(stored) * kept)], *unknown[: math.ceil(len(unknown) * kept)])


def _without_common(terms: Collection[str], counts: Mapping[str, int]) -> tuple[str, ...]:
    """Drop common words, which are slow to look up and seldom find a candidate. They still count in ranking."""
    common = max(_COMMON_SHARE * counts.get(ALL_PASSAGES, 0), _COMMON_PASSAGES)
    stored = sorted((counts[term], term) for term in terms if term in counts)
    left_out = {term for count, term in stored[_ALWAYS_LOOKED_UP:] if count > common}
    return tuple(term for term in terms if term not in left_out)


def _weight(word: Word, idf: Mapping[str, float], dates: Sequence[DatePhrase]) -> float:
    """A date is matched against when a memory occurred, so its words count for little."""
    # In a store of a few memories no word is rare, and a stop word must still weigh less than the others.
    low = min(_STOP_WORD_WEIGHT, max(idf.values()) / 4)
    if not word.keys:
        return low
    if _within(word, dates) and (not word.is_identifier or word.keys[0].isdigit()):
        return low / 4
    return max(idf[key] for key in word.keys)


def _within(word: Word, dates: Sequence[DatePhrase]) -> bool:
    return any(phrase.start <= word.start < phrase.end for phrase in dates)


def _fractions(weights: Sequence[float]) -> list[float]:
    total = sum(weights) + 1e-6 * len(weights)
    return [(weight + 1e-6) / total for weight in weights]


def _joined_forms(text: str, found: Sequence[Word]) -> list[str]:
    """The identifiers that "get user by id" may stand for."""
    parts = [fold(text[word.start : word.end]) for word in found] if 1 < len(found) <= _SPELT_OUT_WORDS else []
    return [term for separator in ("", "_", "-") for word in words(separator.join(parts)) for term in word.terms[:1]]


def _is_code(text: str, word: Word) -> bool:
    """An identifier, or an error's name such as ECONNRESET."""
    return word.is_identifier or (bool(_ERROR_NAME.fullmatch(text, word.start, word.end)) and not text.isupper())


def _identifiers(
    text: str, found: Sequence[Word], joined: Sequence[str], weights: Sequence[float], counts: Mapping[str, int]
) -> dict[str, tuple[float, int]]:
    shares = dict.fromkeys(joined, 0.5)
    for word, share in zip(found, _fractions(weights), strict=True):
        # A year or a small number turns up anywhere.
        if _is_code(text, word) and not (word.terms[0].isdigit() and len(word.terms[0]) < 5 and len(found) > 3):
            shares[word.terms[0]] = shares.get(word.terms[0], 0) + share
    stored = sorted((term for term in shares if term in counts), key=lambda term: counts[term])
    return {term: (shares[term], counts[term]) for term in stored[:_MAX_TERMS]}


def _names(text: str, found: Sequence[Word]) -> tuple[frozenset[str], tuple[str, ...]]:
    written = {word: re.split("['’]", text[word.start : word.end])[0] for word in found}
    # "Will" is a name, though "will" is a stop word.
    proper = {word for word, name in written.items() if word.start > 0 and name.istitle()}
    names = frozenset(fold(name) for word, name in written.items() if word.keys or word in proper)
    return names, tuple(fold(written[word]) for word in proper if word.keys and len(written[word]) > 2)


def _embed(
    embedder: Embedder,
    encoded: Encoded,
    text: str,
    found: Sequence[Word],
    word_weights: Sequence[float],
    terms: Sequence[str],
) -> QueryEmbedding | None:
    starts = [word.start for word in found]
    before = [bisect_right(starts, end) - 1 for end in encoded.token_ends]
    owners = {token: i for token, i in enumerate(before) if i >= 0 and encoded.token_ends[token] < found[i].end}
    if not owners:
        return None
    # A word in several pieces weighs more than a word in one, but not as much as several words.
    pieces = Counter(owners.values())
    weight = {token: word_weights[i] / math.sqrt(pieces[i]) for token, i in owners.items()}
    kept = sorted(weight, key=lambda token: -weight[token])[:_MAX_TOKENS]
    weights, tokens = np.array(_fractions([weight[token] for token in kept]), "f4"), encoded.tokens.take(kept, axis=0)
    contains = np.array([list(map(found[owners[token]].keys.__contains__, terms)) for token in kept], np.float32)
    plain_words = [count for i, count in pieces.items() if not _is_code(text, found[i])] or [1]
    return QueryEmbedding(
        baseline=embedder.baseline,
        plain=encoded.sentence,
        vector=normalize(encoded.sentence + normalize(weights @ tokens)),
        tokens=QueryTokens.of(tokens),
        weights=weights,
        spelling=contains / np.maximum(contains.sum(axis=1, keepdims=True), 1),
        known=np.array([encoded.known[token] for token in kept]),
        fluency=plain_words.count(1) / len(plain_words),
    )
