"""From a ranking to the hits that are worth returning: how relevant each one is, and where to cut. Pure."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import IntEnum
from typing import TypeVar

import numpy as np

from agent_memory.retrieval.pool import Pool
from agent_memory.retrieval.query import Floats, ParsedQuery
from agent_memory.retrieval.ranking import Choice, Ranked
from agent_memory.retrieval.signals import in_period
from agent_memory.retrieval.succession import later_first

# A miss costs an agent more than a weak hit. So the weak threshold, on the cosine, is just under the worst real
# question of the data sets. The sure one, on `similarity`, flags nine in ten off-topic ones. Both are relative to the
# embedder's baseline, and so suit other models too. `python -m benchmarks weights` shows the trade-offs.
WEAK_THRESHOLD = 0.15
SURE_THRESHOLD = 0.365
# The weak threshold for a query that shares no word with any candidate.
_NO_WORDS_THRESHOLD = 0.2
# One sentence among several barely shows in a passage's vector, but does in its tokens. Off-topic questions stay below.
_TOKEN_THRESHOLD = 0.58
# The share of the query's words that makes a hit sure, with an embedder and without one.
_SURE_WORDS, _SURE_WORDS_KEYWORD = 0.75, 0.5
# The share of the hits that documents may take while a sure note waits.
_DOCUMENT_SHARE = 0.6
# An episode or a commit was not written to be recalled, and among thousands some match by chance. So one must lead a
# note by this much, and takes this share of the hits at most while notes wait that are not far behind.
# `python -m benchmarks crowding` shows what they trade.
_ACTIVITY_COST, _ACTIVITY_SHARE, _FAR_BEHIND = 2.0, 0.2, 9.0
HitT = TypeVar("HitT")


class Relevance(IntEnum):
    UNRELATED = 0
    # Not a hit by itself, but it may accompany one: an answer need not repeat its question.
    FAINT = 1
    WEAK = 2
    SURE = 3


_LEVELS = tuple(Relevance)
# How many points behind the best a passage may be. Tighter margins cost recall on commit histories.
_MARGINS = {Relevance.UNRELATED: -math.inf, Relevance.FAINT: 5.0, Relevance.WEAK: 7.0, Relevance.SURE: math.inf}
# Of the `files` signal: this much is the file itself, and not just its folder.
_SAME_FILE = 0.45

# For recall that nobody asked for, where a stray hit costs more than a miss. `python -m benchmarks prompt-hook` shows
# what the threshold trades.
HOOK_THRESHOLD = 4.8
# Among thousands of episodes and commits, one needs more, and either this share of the words or this cosine.
ACTIVITY_HOOK_THRESHOLD = 9.0
_ACTIVITY_WORDS, _ACTIVITY_COSINE = 0.5, 0.6
# The share of a signal that does not count as a match. Some only order memories that match, and a long prompt has close
# tokens in any note.
_DISCOUNTS = dict.fromkeys(("age", "subject", "tells_time", "answer", "lead_up", "words_around", "vector_around"), 1.0)
_DISCOUNTS |= {"lasting": 1.0, "stale": 1.0, "tokens": 0.5}
# Runners-up are mostly noise, so each point behind the best costs this many more. A memory that the session has
# seen counts as this much worse there, which lets the next best through.
_BEHIND_COST, _SEEN_COST = 4.0, 2.0
# Pasted output shares words with many notes.
_PASTED_COST = 1.0
# A chunk was not written to be recalled, and a document has many that match by chance.
_CHUNK_COST = 2.0
# To a model that cannot read a language, all texts in it look alike. Such a prompt must share some of its words.
_FLUENT, _SHARED_WORDS = 0.7, 0.2


def relevant(ranked: Ranked) -> list[Choice]:
    """Best first: a note once, by its best passage, and behind whatever corrects it; a document with each chunk."""
    level = _relevance_levels(ranked)
    if max(level) < Relevance.WEAK:
        return []
    behind = (ranked.scores.max() - ranked.scores).tolist()
    kept = [
        Choice(ranked.pool.candidates[index], index, level[index] < Relevance.SURE)
        for index in ranked.order
        if behind[index] <= _MARGINS[level[index]]
    ]
    return list(later_first(kept, ranked))


def for_prompt(
    rankings: Sequence[Ranked], seen: Collection[int] = (), threshold: float = HOOK_THRESHOLD
) -> list[Choice]:
    """What a hook may show, best first. Of several rankings, all but the last are for a prompt with pasted output."""
    scored = []
    for ranked in rankings:
        match = _match(ranked) - _PASTED_COST * (ranked is not rankings[-1])
        lead = (match - _SEEN_COST * np.array([one.memory_id in seen for one in ranked.pool.candidates])).max()
        match -= _BEHIND_COST * np.maximum(lead - match, 0)
        kept = [Choice(ranked.pool.candidates[i], i, weak=False) for i in ranked.order if match[i] >= threshold]
        scored += [(float(match.max()), choice) for choice in later_first(kept, ranked)]
    return list(_deduplicate(choice for _, choice in sorted(scored, key=lambda pair: -pair[0])))


def reordered(choices: Sequence[Choice], ranked: Ranked) -> list[Choice]:
    """The same choices in the order of a new ranking of their pool."""
    own = {choice.index: choice for choice in choices}
    ordered = later_first((own[index] for index in ranked.order if index in own), ranked)
    return [choice for choice in ordered if choice.index in own]


def best(choices: list[Choice], limit: int) -> list[Choice]:
    """The first `limit`, but with room left for notes among many chunks."""
    if all(choice.candidate.role != "document" for choice in choices[:limit]):
        return choices[:limit]
    sure_notes = [choice for choice in choices if choice.candidate.role != "document" and not choice.weak]
    reserved = {choice.index for choice in sure_notes[: int(limit * (1 - _DOCUMENT_SHARE) + 0.01)]}
    others = [choice.index for choice in choices if choice.index not in reserved][: limit - len(reserved)]
    return [choice for choice in choices if choice.index in reserved.union(others)]


def merged(saved: Sequence[tuple[float, HitT]], activity: Sequence[tuple[float, HitT]], limit: int) -> list[HitT]:
    """Two lists with their scores, each in its own order. What was saved keeps most places, unless it is far behind."""
    best_activity = max((score for score, _ in activity), default=0)
    protected = sum(score >= best_activity - _FAR_BEHIND for score, _ in saved)
    room = max(limit - protected, int(limit * _ACTIVITY_SHARE + 0.01), 1)
    notes, others, hits = list(saved), list(activity[:room]), list[HitT]()
    while others and notes:
        is_ahead = others[0][0] - _ACTIVITY_COST > max(score for score, _ in notes)
        hits.append((others if is_ahead else notes).pop(0)[1])
    return [*hits, *(hit for _, hit in notes + others)][:limit]


def similarity(query: ParsedQuery, pool: Pool) -> Floats:
    """A stray shared word raises both similarities without making a passage relevant, so some of it is subtracted."""
    return np.asarray((pool.cosine + _token_share(query, pool) - query.weights @ pool.matched / 4) / 2, np.float32)


def _match(ranked: Ranked) -> Floats:
    is_chunk = np.array([candidate.role == "document" for candidate in ranked.pool.candidates])
    discount = sum(ranked.shares[name] * share for name, share in _DISCOUNTS.items())
    match = ranked.scores - discount - _CHUNK_COST * is_chunk
    if ranked.pool.candidates[0].role == "activity":
        match *= (ranked.query.weights @ ranked.pool.matched >= _ACTIVITY_WORDS) | (
            ranked.pool.cosine >= _ACTIVITY_COSINE
        )
    if (embedding := ranked.query.embedding) and embedding.fluency < _FLUENT:
        match *= (ranked.query.weights @ ranked.pool.matched >= _SHARED_WORDS) | (ranked.pool.rare_identifier > 0)
    return np.asarray(match, np.float32)


def _token_share(query: ParsedQuery, pool: Pool) -> Floats:
    """The root makes a fair match of every token count for more than a perfect match of a few."""
    return np.asarray((query.embedding or query).weights @ np.sqrt(np.maximum(pool.closest, 0)), np.float32)


def _relevance_levels(ranked: Ranked) -> list[Relevance]:
    query, signals = ranked.query, ranked.signals
    words = query.weights @ ranked.pool.matched
    if query.embedding:
        faint = np.ones(len(words), bool)
        weak_threshold = _NO_WORDS_THRESHOLD if query.literal and not words.any() else WEAK_THRESHOLD
        weak = (ranked.pool.plain_cosine >= weak_threshold) | (_token_share(query, ranked.pool) >= _TOKEN_THRESHOLD)
        sure = (similarity(query, ranked.pool) >= SURE_THRESHOLD) & weak | (words > _SURE_WORDS)
    else:
        faint, weak, sure = words > 0, words > 0, words >= _SURE_WORDS_KEYWORD
    sure |= ranked.pool.rare_identifier > 0
    # "What did we do yesterday?" has no topic, and a cause need not resemble its effect.
    if query.only_date:
        sure |= in_period(query, ranked.pool.candidates)
    if "linked" in ranked.shares:
        faint = faint | (ranked.shares["linked"] > 0)
    weak = weak | (signals["files"] >= _SAME_FILE)
    levels = np.maximum(np.maximum(sure * Relevance.SURE.value, weak * Relevance.WEAK.value), faint)
    return list(map(_LEVELS.__getitem__, levels.tolist()))


def _deduplicate(choices: Iterable[Choice]) -> Iterator[Choice]:
    seen: set[tuple[int, int]] = set()
    for choice in choices:
        candidate = choice.candidate
        key = (candidate.memory_id, candidate.id if candidate.role == "document" else 0)
        if key not in seen:
            seen.add(key)
            yield choice
