"""Linking a note to others: by its entities, near-duplicates and rivals, and the causes and effects that it names."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from agent_memory.claims.causes import Clause, causal_clauses, fit, follows_on
from agent_memory.embedding.embedder import Baseline
from agent_memory.memory.write import corrections, rivals
from agent_memory.records import Edge, Memory, now
from agent_memory.store import Tx
from agent_memory.store.filters import Filters, visible_memories
from agent_memory.store.queries import candidates, graph, memories
from agent_memory.text.entities import entity_key, find_entities
from agent_memory.text.terms import query_terms

# Only a clause's rarest words are looked up, and only rare ones, so that the cost does not grow with the store.
_MAX_TERMS = 4
_RARE_PASSAGES = 200
_MAX_CANDIDATES = 6
_LINKS_PER_CLAUSE = 2
_FOLLOWS_ON_WEIGHT = 0.7


class NewLinks:
    """Links new notes in two steps, of which the first needs their words in the index, but not their vectors."""

    def __init__(self, tx: Tx, notes: Sequence[Memory], baseline: Baseline | None) -> None:
        self._tx, self._notes, self._baseline = tx, notes, baseline
        self._by_words: rivals.ByWords | None = None

    def begin(self) -> None:
        add_mentions(self._tx, self._notes)
        _link_causes(self._tx, self._notes)
        self._by_words = rivals.by_words(self._tx, self._notes, self._baseline)

    def finish(self) -> dict[int, tuple[int, ...]]:
        """Returns the near-duplicates of each."""
        pairs = rivals.find_pairs(self._tx, self._notes, self._baseline, self._by_words)
        rivals.link_rivals(self._tx, pairs)
        return corrections.link_similar(self._tx, self._notes, pairs)


def relink(tx: Tx, note: Memory, baseline: Baseline | None, *, in_part: bool) -> tuple[int, ...]:
    """Link a note whose text changed. It stays a later note's rival only if it still has the disputed sentence."""
    followers = graph.followers(tx, [note.id])
    kept = [edge for edge in followers if (edge.reason or "") in note.text]
    # Changing one fact does not make the rest of the note new, so it keeps its rivals and gets no others.
    kept += graph.rivals_of(tx, note.id) if in_part else []
    graph.remove_edges(tx, note.id)
    graph.put_edges(tx, kept)
    index_mentions(tx, note)
    _link_causes(tx, [note])
    pairs = rivals.find_pairs(tx, [note], baseline)
    if not in_part:
        rivals.link_rivals(tx, pairs, settled={edge.target_id for edge in followers})
    similar = corrections.link_similar(tx, [note], pairs)[note.id]
    corrections.recheck_outdated(tx, note)
    return similar


def unlink(tx: Tx, former_note: Memory) -> None:
    graph.remove_edges(tx, former_note.id)
    graph.remove_mentions(tx, former_note.id)
    corrections.recheck_outdated(tx, former_note)


def add_mentions(tx: Tx, new: Sequence[Memory]) -> None:
    """Index the entities in the text, and those that the model named."""
    graph.add_mentions(tx, {memory.id: mentioned(memory) for memory in new})


def index_mentions(tx: Tx, memory: Memory) -> None:
    graph.remove_mentions(tx, memory.id)
    add_mentions(tx, [memory])


def mentioned(memory: Memory) -> set[str]:
    if memory.role == "activity":
        return set()
    return set(map(entity_key, (*find_entities(memory.text), *memory.entities))) - {""}


def inferred_causal_edges(memory: Memory, others: Collection[Memory]) -> list[Edge]:
    """Causal links that could not be stored at write time, because the explaining note was saved before its cause."""
    own = [edge for clause in causal_clauses(memory.text) for edge in _edges_for_clause(memory, clause, others)]
    clauses = ((other, clause) for other in others for clause in causal_clauses(other.text))
    return own + [edge for other, clause in clauses for edge in _edges_for_clause(other, clause, [memory])]


def _link_causes(tx: Tx, notes: Sequence[Memory]) -> None:
    """The notes must be indexed already."""
    found = [edge for note in notes if follows_on(note.text) for edge in _to_previous(tx, note)]
    clauses = [(note, clause, query_terms(clause.text)) for note in notes for clause in causal_clauses(note.text)]
    counts = candidates.term_counts(tx, {term for *_, terms in clauses for term in terms}) if clauses else {}
    for note, clause, terms in clauses:
        # The counts include the note itself.
        rare = sorted((term for term in terms if 1 < counts.get(term, 0) <= _RARE_PASSAGES), key=counts.__getitem__)
        ids = graph.neighbours_by_words(tx, rare[:_MAX_TERMS], _notes_near(note), _MAX_CANDIDATES) if rare else []
        if wanted := {*ids, *clause.cited} - {note.id}:
            found += _edges_for_clause(note, clause, memories.by_ids(tx, wanted).values())
    graph.put_edges(tx, found)


def _edges_for_clause(note: Memory, clause: Clause, others: Iterable[Memory]) -> list[Edge]:
    fits = [(1.0 if other.id in clause.cited else fit(clause, other.text), other.id) for other in others]
    best = sorted(fits, reverse=True)[:_LINKS_PER_CLAUSE]
    return [_edge(*((id_, note.id) if clause.is_cause else (note.id, id_)), weight) for weight, id_ in best if weight]


def _to_previous(tx: Tx, note: Memory) -> Iterator[Edge]:
    visible = visible_memories(tx.access, _notes_near(note))
    for previous in graph.neighbours_in_time(tx, note, visible, 1, later=False):
        yield _edge(previous.id, note.id, _FOLLOWS_ON_WEIGHT)


def _notes_near(note: Memory) -> Filters:
    return Filters(project=note.project, roles=("note",))


def _edge(cause: int, effect: int, weight: float) -> Edge:
    return Edge(source_id=cause, target_id=effect, kind="causal", origin="text", weight=weight, touched_at=now())
