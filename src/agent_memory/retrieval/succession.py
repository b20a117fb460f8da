"""Putting a later note just ahead of the one that it may outdate, so that it is read first. No I/O."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from agent_memory.claims.sentences import content_words
from agent_memory.records import EVIDENT
from agent_memory.retrieval.ranking import Choice, Ranked
from agent_memory.retrieval.signals import in_period

# The log odds that a later note has the current answer: a logistic regression on the tuning sets of notes and of work.
# Its bias is raised, since an outdated first hit does more harm than a needless one.
_BIAS, _STRENGTH, _IS_BEST, _ASKS_ABOUT_CHANGE, _MATCH, _BEHIND, _LENGTH = -2.25, 1.83, 1.63, 1.92, 9.21, -0.32, -0.59
# Queries with fewer terms than this are all treated as this long.
_SHORT_TERMS = 4
_MAX_AHEAD = 2
# Below this, one of the two has nothing to do with the query, however strong their link.
_MIN_SHARED = 0.1
# A guess must be at least this close to the query, as a share of the earlier note's cosine.
_MIN_CLOSENESS = 0.4
# A difference of half this much in the `files` signal separates two notes.
_FILES_APART = 0.2


def later_first(choices: Iterable[Choice], ranked: Ranked) -> Iterator[Choice]:
    """Put each choice after its correction, and after later notes on its subject that also match the query."""
    candidates = ranked.pool.candidates
    place = {candidates[index].memory_id: index for index in reversed(ranked.order)}
    followers = _followers(ranked, place)
    dated = in_period(ranked.query, candidates)
    # A query picks a note by its period, or by an identifier or a file that the other lacks.
    picks = np.array([dated, ranked.pool.rare_identifier, ranked.signals["files"] / _FILES_APART])
    choices, done = list(choices), set[int]()
    chosen = [choice.index for choice in choices if choice.index in followers]

    def is_picked(index: int, over: int) -> bool:
        lead = picks[:, index] - picks[:, over]
        return bool(lead.max() >= 0.5 and lead.min() > -0.5)

    def ordered(index: int, *, weak: bool) -> Iterator[Choice]:
        if index in done:
            return
        done.add(index)
        later = followers.get(index, [])
        ahead = [other for other in later if not is_picked(index, other)]
        earlier = (other for other in chosen if index in followers[other] and not candidates[other].outdated_by)
        ahead += [other for other in earlier if is_picked(other, index)]
        correction = place.get(candidates[index].outdated_by or 0)
        if correction is not None and dated[index] <= dated[correction]:
            ahead.insert(0, correction)
        for other in ahead:
            yield from ordered(other, weak=weak)
        yield Choice(candidates[index], index, weak, candidates[later[0]].memory_id if later else None)

    for choice in choices:
        yield from ordered(choice.index, weak=choice.weak)


def _followers(ranked: Ranked, place: dict[int, int]) -> dict[int, list[int]]:
    """By index in the pool, the likeliest first."""
    query, pool = ranked.query, ranked.pool
    best = ranked.order[0]
    leading = {best, *(place.get(link.source_id) for link in pool.followers if place.get(link.target_id) == best)}
    found = defaultdict(list)
    for link in pool.followers:
        if link.source_id in place and link.target_id in place and link.weight > 0:
            older, newer = place[link.source_id], place[link.target_id]
            changed_words = content_words(link.reason or "")
            closest, weights = pool.closest[:, [older, newer]], (query.embedding or query).weights
            odds = (
                _BIAS
                + _STRENGTH * math.log(link.weight)
                + _IS_BEST * (older in leading)
                + _ASKS_ABOUT_CHANGE * float(query.weights @ [term in changed_words for term in query.terms])
                + _MATCH * float(weights @ closest[:, 0])
                + _BEHIND * float(ranked.scores[best] - ranked.scores[[older, newer]].min())
                + _LENGTH * math.log1p(max(len(query.terms), _SHORT_TERMS))
            )
            is_evident = link.weight >= EVIDENT
            is_likely = odds >= 0 and pool.cosine[newer] >= _MIN_CLOSENESS * pool.cosine[older]
            if (is_evident or is_likely) and weights @ closest.min(axis=1) > _MIN_SHARED:
                found[older].append((math.inf if is_evident else odds, newer))
    return {older: [newer for _, newer in sorted(own, reverse=True)[:_MAX_AHEAD]] for older, own in found.items()}
