"""Pairing a note with its rivals: notes on the same subject, of which the later may make the earlier outdated.

Each pair is judged once. `similar`, `rivals`, `newer`, `outdated_by` and the review are all read from that judgement.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from agent_memory.claims.changes import Verdict, changed_sentence, compare
from agent_memory.claims.edits import Edit, find_edit, swaps_code
from agent_memory.claims.rivals import Signals, announces_change, closest_sentence, log_odds, signals, wording_of
from agent_memory.claims.sentences import LONGEST_NOTE
from agent_memory.embedding.embedder import Baseline
from agent_memory.records import EVIDENT, Edge, Memory, now
from agent_memory.retrieval import neighbours
from agent_memory.retrieval.neighbours import Comparison, Neighbour, Profile
from agent_memory.schemas.write import RivalStatement
from agent_memory.store import Tx
from agent_memory.store.queries import candidates, graph, history, memories

# A pair's strength is the square root of the chance that the later note outdates the earlier. From these strengths on,
# it is linked for search, named to the writer, and shown as `newer` without a query. `python -m benchmarks rivals`
# shows what the thresholds trade.
LINKED, NAMED, SHOWN = 0.06, 0.33, 0.45
# Among more notes, more are close by chance, so naming takes more between these numbers of notes.
_FEW_NOTES, _MANY_NOTES = 100, 450
# Likeness alone is never evident.
_MOST_LIKELY = 0.95
# An announced change is good evidence if its rival is the only one this strong that it fits.
ANNOUNCED = 0.5
# Notes from one sitting that differ in a command or a path are a list, such as each package's test command.
_SITTING = timedelta(minutes=10)
# The strength of an edited copy, plus this much of the share of words that both have, so that the closest is first.
_EDITED, _EDITED_OVERLAP = 0.6, 0.3
MAX_RIVALS = 3
# In log odds, between the rivals of one note. Fitted with a softmax on the tuning sets.
_FIT_WEIGHT = 8.0
# A change often shares no rare word with the note that it outdates. Words find repeats, and what has no vector yet.
_BY_MEANING, _BY_WORDS = 12, 4
# How many neighbours are compared sentence by sentence.
_READ = 6
# Notes that share fewer of their words have no sentence in common that is worth looking for.
_MIN_OVERLAP = 0.1
_MIN_COPY_OVERLAP = 0.3
# In log odds, for two turns of conversations, which often return to a topic without changing any fact.
_TURNS_COST = 4.0
# A note that is less alike than this has nothing to do with the other, and is not sent to a model.
_MIN_COSINE = 0.12
_SENTENCE_CHARS = 500


class Pair(NamedTuple):
    older: Memory
    newer: Memory
    # The share of their words that both have.
    overlap: float
    # What the wording alone proves.
    verdict: Verdict | None
    # Whether the older note can be outdated by the newer at all, and the grounds, unless the wording proves it.
    are_rivals: bool = False
    edit: Edit | None = None
    signals: Signals | None = None
    # The newer note's cosine with each sentence of the older.
    meanings: Sequence[float] = ()
    # Beside the note's other neighbours.
    fit: float = 0
    # What its setting takes off the log odds.
    cost: float = 0

    @property
    def sentence(self) -> str:
        """The older note's sentence in question."""
        if self.verdict == "changes":
            return changed_sentence(self.older.text, self.newer.text)
        return closest_sentence(self.older.text, self.newer.text, self.meanings)

    def other_than(self, note: Memory) -> Memory:
        return self.newer if self.older.id == note.id else self.older


class _Chosen(NamedTuple):
    id: int
    overlap: float
    # Among the neighbours. `compared` is set for a likely rival.
    place: int
    compared: Comparison | None


# For each note's id, its pairs.
Pairs = Mapping[int, Sequence[Pair]]
# For each note's id, the notes that share its rare words.
ByWords = dict[int, list[int]]


def by_words(tx: Tx, notes: Sequence[Memory], baseline: Baseline | None) -> ByWords:
    # Cached for `find_pairs`, since a single note is still being embedded now.
    if len(notes) == 1:
        wording_of(notes[0].text)
    return neighbours.sharing_rare_words(tx, notes, narrow=len(notes) > 1 or bool(baseline))


def find_pairs(
    tx: Tx, notes: Sequence[Memory], baseline: Baseline | None = None, found: ByWords | None = None
) -> Pairs:
    """The notes must be indexed already. Without the embedder's `baseline`, they are compared by words alone."""
    profiles, is_bulk = neighbours.profiles(tx, [note.id for note in notes]), len(notes) > 1
    found = found or by_words(tx, notes, baseline)
    # A search by meaning slows as the store grows, so an import does without.
    for note in notes if baseline and not is_bulk else ():
        near = neighbours.near_in_meaning(tx, note, profiles[note.id], _BY_MEANING)
        found[note.id] = list(dict.fromkeys(found[note.id][:_BY_WORDS] + near))
    profiles |= neighbours.profiles(tx, {id_ for ids in found.values() for id_ in ids} - profiles.keys())
    chosen = {note.id: _choose(note, found[note.id], profiles, baseline) for note in notes}
    known = {note.id: note for note in notes}
    known |= memories.by_ids(tx, {one.id for own in chosen.values() for one in own} - known.keys())
    return {note.id: [_pair(note, known[one.id], one) for one in chosen[note.id]] for note in notes}


def link_rivals(tx: Tx, pairs: Pairs, settled: Collection[int] = ()) -> None:
    """Each link runs from the earlier note to the later, whichever of them is the new one."""
    links = []
    for id_, own in pairs.items():
        open_ = [one for one in own if one.older.id not in settled and one.newer.id not in settled]
        links += _best_links(one for one in open_ if one.newer.id == id_)
        # Two new notes are linked once, when it is the later one's turn.
        links += _best_links(one for one in open_ if one.newer.id not in pairs)
    graph.put_edges(tx, links)


def strongest(pairs: Iterable[Pair], odds_of: Callable[[Signals], float] = log_odds) -> list[tuple[float, Pair]]:
    """The signals give the chance that there is a change at all, and the pairs share it by how well each fits."""
    scored, guessed, chance = [], [], 0.0
    for one in pairs:
        if one.signals:
            guessed.append((math.exp(_FIT_WEIGHT * one.fit), one))
            chance += 1 / (1 + math.exp(one.cost - odds_of(one.signals)))
        elif one.are_rivals:
            scored.append((_EDITED + _EDITED_OVERLAP * one.overlap if one.edit else EVIDENT, one))
    # A guess never goes ahead of what the wording shows.
    most, shares = _EDITED if scored else _MOST_LIKELY, sum(share for share, _ in guessed)
    scored += [(min(math.sqrt(chance * share / shares), most), one) for share, one in guessed]
    # Of equally close versions of a note, the last comes first.
    return sorted(scored, key=lambda one: (one[0], when(one[1].older)), reverse=True)[:MAX_RIVALS]


def is_announced(best: Sequence[tuple[float, Pair]], threshold: float = ANNOUNCED) -> bool:
    """Whether the first of a note's pairs, which come strongest first, is clearly the change that it announces."""
    fits = (announces_change(one.older.text, one.newer.text) for strength, one in best if strength >= threshold)
    return next(fits, False) and not any(fits)


def current_rivals(tx: Tx, note: Memory) -> tuple[RivalStatement, ...]:
    """All its rivals, if together they are worth the writer's look. Those that it has superseded are left out."""
    links = graph.rivals_of(tx, note.id)
    if math.hypot(*(one.weight for one in links)) < NAMED:
        return ()
    older = memories.by_ids(tx, [one.source_id for one in links])
    links = [one for one in links if older[one.source_id].state == "current"][:MAX_RIVALS]
    notes = candidates.count_notes(tx, note.project, _MANY_NOTES)
    if math.hypot(*(one.weight for one in links)) < naming_threshold(notes):
        return ()
    return tuple(RivalStatement(id=one.source_id, sentence=(one.reason or "")[:_SENTENCE_CHARS]) for one in links)


def naming_threshold(notes: int, base: float = NAMED) -> float:
    return base * math.pow(min(max(notes, _FEW_NOTES), _MANY_NOTES) / _FEW_NOTES, 0.25)


def for_a_model(tx: Tx, note: Memory, count: int) -> dict[Memory, str]:
    """The unmarked earlier notes that a model should judge, likeliest first, each with its sentence in question."""
    if _is_undated(note):
        return {}
    own, linked = neighbours.profiles(tx, [note.id])[note.id], {one.source_id for one in graph.rivals_of(tx, note.id)}
    by_words = neighbours.sharing_rare_words(tx, [note])[note.id]
    ids = dict.fromkeys([*by_words, *linked, *neighbours.near_in_meaning(tx, note, own, 3 * count)])
    # Editing one fact does not make the rest of a note later than the notes that came in between.
    since = min([note.occurred_at, *(version.valid_from for version in history.versions_of(tx, [note.id]))])
    earlier = {
        id_: other
        for id_, other in memories.by_ids(tx, ids).items()
        if other.state == "current" and other.outdated_by is None and (other.occurred_at < since or id_ in linked)
    }
    near = neighbours.nearest(own, [id_ for id_ in ids if id_ in earlier], neighbours.profiles(tx, earlier), 2 * count)
    near = [one for one in near if one.cosine is None or one.cosine >= _MIN_COSINE]
    return _ranked(note, own, near, earlier, count) if near else {}


def confirm(tx: Tx, older: Memory, newer: Memory) -> None:
    """Link a pair in which a model has found a change."""
    profiles = neighbours.profiles(tx, [older.id, newer.id])
    near = neighbours.nearest(own := profiles[newer.id], [older.id], profiles, 1)
    graph.put_edges(tx, [link(older, newer, _ranked(newer, own, near, {older.id: older}, 1)[older])])


def link(older: Memory, newer: Memory, sentence: str, weight: float = EVIDENT) -> Edge:
    ends = {"source_id": older.id, "target_id": newer.id}
    return Edge(**ends, kind="follows", origin="text", weight=weight, touched_at=now(), reason=sentence)


def may_follow(newer: Memory, older: Memory) -> bool:
    """An imported line without a date is not newer than a note written here just because it was imported later."""
    return older.trust == "imported" or not _is_undated(newer)


def when(note: Memory) -> tuple[datetime, int]:
    return note.occurred_at, note.id


def _best_links(pairs: Iterable[Pair]) -> list[Edge]:
    if (best := strongest(pairs)) and (best[0][1].edit in ("figure", "name") or is_announced(best)):
        best[0] = EVIDENT, best[0][1]
    return [link(one.older, one.newer, one.sentence, strength) for strength, one in best if strength >= LINKED]


def _ranked(
    note: Memory, own: Profile, near: Sequence[Neighbour], earlier: Mapping[int, Memory], count: int
) -> dict[Memory, str]:
    # Only the order matters here, which a baseline hardly changes.
    compared, found = Comparison(own, near, Baseline(0, 0)), {}
    for index in compared.best_first()[:count]:
        older = earlier[near[index].id]
        found[older] = closest_sentence(older.text, note.text, compared.sentence_cosines(index, older.text))
    return found


def _is_undated(note: Memory) -> bool:
    """An imported line with no time of its own. Its place in a file says little about what came later."""
    return note.trust == "imported" and note.occurred_at == note.created_at


def _is_in_latin_script(text: str) -> bool:
    """To a model of English, all texts in another script look alike, so their words say more."""
    letters = [] if text.isascii() else [one.isascii() for one in text[:LONGEST_NOTE] if one.isalpha()]
    return 2 * sum(letters) >= len(letters)


def _choose(
    note: Memory, ids: Sequence[int], profiles: Mapping[int, Profile], baseline: Baseline | None
) -> list[_Chosen]:
    """The neighbours whose text is worth reading: those that share many words, and the likeliest rivals."""
    own = profiles[note.id]
    near = neighbours.nearest(own, ids, profiles, neighbours.COMPARED)
    compared, likely = None, []
    if near and not _is_undated(note):
        compared = Comparison(own, near, baseline if _is_in_latin_script(note.text) else None)
        order = compared.best_first()
        later = [index for index in order if near[index].profile.timestamp > note.occurred_at.timestamp()]
        likely = [*later[:MAX_RIVALS], *[index for index in order if index not in later][:MAX_RIVALS]]
    chosen = (
        _Chosen(one.id, own.overlap(one.profile) if index < _READ else 0, index, compared if index in likely else None)
        for index, one in enumerate(near)
    )
    return [one for one in chosen if one.compared or one.overlap >= _MIN_OVERLAP]


def _pair(note: Memory, other: Memory, chosen: _Chosen) -> Pair:
    older, newer = sorted((note, other), key=when)
    verdict = compare(older.text, newer.text) if chosen.overlap >= _MIN_OVERLAP else None
    in_one_sitting = newer.occurred_at - older.occurred_at < _SITTING
    if verdict == "changes" and in_one_sitting and swaps_code(older.text, newer.text):
        verdict = None
    pair = Pair(older, newer, chosen.overlap, verdict)
    if verdict == "restates" or older.occurred_at == newer.occurred_at or not may_follow(newer, older):
        return pair
    if verdict == "changes":
        return pair._replace(are_rivals=True)
    if _is_undated(newer):
        return pair
    are_turns = bool(older.session and newer.session)
    if chosen.overlap >= _MIN_COPY_OVERLAP and not are_turns and (edit := find_edit(older.text, newer.text)):
        return pair._replace(are_rivals=True, edit="wording" if edit == "name" and in_one_sitting else edit)
    if (compared := chosen.compared) is None:
        return pair
    meanings = compared.sentence_cosines(chosen.place, other.text) if other is older else ()
    meaning = max(meanings, default=compared.cosines[chosen.place])
    found = signals(older.text, newer.text, meaning, compared.lead(chosen.place), compared.crowding)
    cost = _TURNS_COST * are_turns
    return pair._replace(are_rivals=True, signals=found, meanings=meanings, fit=compared.fits[chosen.place], cost=cost)
