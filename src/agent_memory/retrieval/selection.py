"""Choosing which ranked passages to return: how relevant each is, and where to cut. No I/O."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import IntEnum
from typing import TypeVar

import numpy as np

from agent_memory.retrieval.pool import CandidatePool
from agent_memory.retrieval.query import Floats, ParsedQuery
from agent_memory.retrieval.ranking import Choice, Ranked
from agent_memory.retrieval.signals import in_period
from agent_memory.retrieval.succession import later_first

# A miss costs an agent more than a weak hit. So the weak threshold, a cosine, is just below the worst real question in
# the data sets. The sure threshold, on `similarity`, flags nine in ten off-topic questions. Both are relative to the
# embedder's baseline, so they suit other models too. `python -m benchmarks weights` shows the trade-offs.
WEAK_THRESHOLD = 0.15
SURE_THRESHOLD = 0.365
# The weak threshold for a query that shares no word with any candidate.
_NO_WORDS_THRESHOLD = 0.2
# One sentence among several barely shows in a passage's vector, but does in its tokens. Off-topic questions stay below.
_TOKEN_THRESHOLD = 0.58
# The share of the query's words that makes a hit sure, with an embedder and without one.
_SURE_WORDS, _SURE_WORDS_KEYWORD = 0.75, 0.5
# The largest share of the hits that documents may take, if a sure note would otherwise be left out.
_DOCUMENT_SHARE = 0.6
# Among thousands of episodes and commits, some match by chance. So one must beat a note by this many points to go ahead
# of it, and together they get at most this share of the hits, unless the notes are far behind. `python -m benchmarks
# crowding` shows the trade-offs.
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
# From this value on, the `files` signal means the same file, and not just the same folder.
_SAME_FILE = 0.45

# For the prompt hook, where a wrong hit costs more than a miss. `python -m benchmarks prompt-hook` shows the trade-off.
HOOK_THRESHOLD = 4.8
# How much of each signal the prompt hook ignores. Some signals only order memories that already match, and a long
# prompt has similar tokens in any note.
_DISCOUNTS = dict.fromkeys(("age", "subject", "tells_time", "answer", "lead_up", "words_around", "vector_around"), 1.0)
_DISCOUNTS |= {"lasting": 1.0, "stale": 1.0, "tokens": 0.5}
# Runners-up are mostly noise, so each point behind the best hit costs this many more. If the session has already seen
# the best hit, it counts as this much lower, which lets the next one through.
_BEHIND_COST, _SEEN_COST = 4.0, 2.0
# Pasted output shares words with many notes.
_PASTED_COST = 1.0
# A document has many chunks, and some match by chance.
_CHUNK_COST = 2.0
# To a model that cannot read a language, all texts in it look alike. Such a prompt must share some of its words.
_FLUENT, _SHARED_WORDS = 0.7, 0.2


def relevant(ranked: Ranked) -> list[Choice]:
    """Best first. A note appears once, after any note that corrects it. A document appears once for each chunk."""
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
        match = match_of(ranked) - _PASTED_COST * (ranked is not rankings[-1])
        lead = (match - _SEEN_COST * np.array([one.memory_id in seen for one in ranked.pool.candidates])).max()
        match -= _BEHIND_COST * np.maximum(lead - match, 0)
        kept = [Choice(ranked.pool.candidates[i], i, weak=False) for i in ranked.order if match[i] >= threshold]
        scored += [(float(match.max()), choice) for choice in later_first(kept, ranked)]
    return list(_deduplicate(choice for _, choice in sorted(scored, key=lambda pair: -pair[0])))


def is_on_topic(choice: Choice, ranked: Ranked) -> bool:
    """For a prompt of very few words. Those that the embedder does not know may be "go on" in another language."""
    if (embedding := ranked.query.embedding) and embedding.fluency >= _FLUENT:
        return True
    return len(ranked.query.terms) > 1 and bool(ranked.pool.matched[:, choice.index].all())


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
    """Merge two scored lists, keeping each one's order. Notes get most places, unless they are far behind."""
    best_activity = max((score for score, _ in activity), default=0)
    protected = sum(score >= best_activity - _FAR_BEHIND for score, _ in saved)
    room = max(limit - protected, int(limit * _ACTIVITY_SHARE + 0.01), 1)
    notes, others, hits = list(saved), list(activity[:room]), list[HitT]()
    while others and notes:
        is_ahead = others[0][0] - _ACTIVITY_COST > max(score for score, _ in notes)
        hits.append((others if is_ahead else notes).pop(0)[1])
    return [*hits, *(hit for _, hit in notes + others)][:limit]


def similarity(query: ParsedQuery, pool: CandidatePool) -> Floats:
    """A stray shared word raises both similarities without making a passage relevant, so some of it is subtracted."""
    return np.asarray((pool.cosine + _token_share(query, pool) - query.weights @ pool.matched / 4) / 2, np.float32)


def match_of(ranked: Ranked) -> Floats:
    """How well each candidate matches the query itself, for a threshold."""
    is_chunk = np.array([candidate.role == "document" for candidate in ranked.pool.candidates])
    discount = sum(ranked.shares[name] * share for name, share in _DISCOUNTS.items())
    match = ranked.scores - discount - _CHUNK_COST * is_chunk
    if (embedding := ranked.query.embedding) and embedding.fluency < _FLUENT:
        match *= (ranked.query.weights @ ranked.pool.matched >= _SHARED_WORDS) | (ranked.pool.rare_identifier > 0)
    return np.asarray(match, np.float32)


def _token_share(query: ParsedQuery, pool: CandidatePool) -> Floats:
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
