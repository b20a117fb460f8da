"""Choosing which ranked passages to return: how relevant each is, and where to cut. No I/O."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import IntEnum
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from agent_memory.retrieval.pool import CandidatePool
from agent_memory.retrieval.query import Floats, ParsedQuery
from agent_memory.retrieval.ranking import Choice, Ranked
from agent_memory.retrieval.signals import in_period
from agent_memory.retrieval.succession import later_first
from agent_memory.text.paths import is_overview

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

# Code has many words that the model does not know, in any language.
_FLUENT_WITH_CODE = 0.5

# The log odds that a note is the one that a session needs: a softmax over the candidates and "none", fitted on the
# actions of the tuning sets of work. These signals count as in search, and its others did not pay.
_AS_IN_SEARCH = ("vector", "overall", "distinct", "standing")
_NEED_BIAS, _WORDS, _OWN_TOKENS, _OVERVIEW_COST = -8.1, 3.1, 3.4, 4.0
# Only the best few compete, or a subject with many notes would get none.
_RIVALS = 5
_USUAL_CANDIDATES = 10
# The least chance of being needed. `python -m benchmarks prompt-hook --chance` shows the trade-off for actions.
ACTION_CHANCE, _PROMPT_CHANCE = 0.09, 0.15
# Each further note for one task needs this many times the chance, up to a limit.
_GROWTH, _SURE_CHANCE = 1.5, 0.6
_FOR_AN_ACTION = 2
# For a note that has one of the action's rare names. Chosen on notes that forbid an API, and on unrelated real edits.
_NAME_BONUS, _NAME_CHANCE = 3.0, 0.25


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
        seen_costs = _SEEN_COST * np.array([one.memory_id in seen for one in ranked.pool.candidates], np.float32)
        lead = (match - seen_costs).max()
        match -= _BEHIND_COST * np.maximum(lead - match, 0)
        is_kept = (match >= threshold) & (_chances(_odds(ranked) / np.exp(seen_costs)) >= _PROMPT_CHANCE)
        kept = [Choice(ranked.pool.candidates[i], i, weak=False) for i in ranked.order if is_kept[i]]
        scored += [(float(match.max()), choice) for choice in later_first(kept, ranked)]
    return list(_deduplicate(choice for _, choice in sorted(scored, key=lambda pair: -pair[0])))


def for_action(ranked: Ranked, names: Collection[str], shown: int) -> list[Choice]:
    """What an edit or a command may show. Notes that the session has seen still compete, so none moves up for them.

    `names` are the terms of its rare names. `shown` is how many notes the task's earlier actions brought up.
    """
    candidates, odds = ranked.pool.candidates, _odds(ranked) * _is_understood(ranked, _FLUENT_WITH_CODE)
    chances = _chances(odds)
    best = enumerate(np.argsort(-chances)[:_FOR_AN_ACTION].tolist(), shown)
    kept = [i for place, i in best if chances[i] >= min(ACTION_CHANCE * _GROWTH**place, _SURE_CHANCE)]
    # A forbidden API is seldom the task's subject, so its note does not compete with the notes on the task.
    has_name = [any(f" {name} " in f" {one.terms} " for name in names) for one in candidates]
    if (by_name := _chances(odds * has_name * math.exp(_NAME_BONUS))).max() >= _NAME_CHANCE:
        kept.append(int(by_name.argmax()))
    return list(later_first([Choice(candidates[i], i, weak=False) for i in kept], ranked))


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
    discount = sum(ranked.shares[name] * share for name, share in _DISCOUNTS.items())
    return np.asarray((ranked.scores - discount - _chunk_costs(ranked)) * _is_understood(ranked, _FLUENT), np.float32)


def _odds(ranked: Ranked) -> Floats:
    """Of each candidate being the needed note, against none being needed."""
    weights, closest = (ranked.query.embedding or ranked.query).weights, np.maximum(ranked.pool.closest, 0)
    # A token that all candidates match, such as the project's subject, picks none. A small pool counts as filled up.
    usual = closest.sum(axis=1, keepdims=True) / max(len(ranked.order), _USUAL_CANDIDATES)
    own_tokens = weights @ np.maximum(closest - usual, 0) / max(float(np.linalg.norm(weights)), 1e-9)
    overviews = np.array([is_overview(candidate.files) for candidate in ranked.pool.candidates])
    points = sum(ranked.shares[name] for name in _AS_IN_SEARCH) + _WORDS * ranked.signals["words"]
    points += _OWN_TOKENS * own_tokens - _OVERVIEW_COST * overviews - _chunk_costs(ranked)
    return np.asarray(np.exp(_NEED_BIAS + points), np.float32)


def _chances(odds: Floats) -> Floats:
    """The more notes match, the less each match says. So a large store needs a closer one."""
    return np.asarray(odds / (1 + np.sort(odds)[-_RIVALS:].sum()), np.float32)


def _chunk_costs(ranked: Ranked) -> Floats:
    return np.array([_CHUNK_COST * (one.role == "document") for one in ranked.pool.candidates], np.float32)


def _is_understood(ranked: Ranked, fluent: float) -> NDArray[np.bool_]:
    is_fluent = not (embedding := ranked.query.embedding) or embedding.fluency >= fluent
    shares_words = ranked.query.weights @ ranked.pool.matched >= _SHARED_WORDS
    return np.asarray(is_fluent | shares_words | (ranked.pool.rare_identifier > 0))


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
        # The pieces of a word that the model does not know match any hash or odd name.
        is_read = (query.embedding.fluency >= _FLUENT_WITH_CODE) | (words > 0)
        sure = (similarity(query, ranked.pool) >= SURE_THRESHOLD) & weak & is_read | (words > _SURE_WORDS)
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
