"""Each question's candidates, gathered once, so that any weights can be tried on them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp

from agent_memory.memory.recall import spelling
from agent_memory.memory.recall.search import prompt_of
from agent_memory.memory.write.indexing import texts_of
from agent_memory.records import now
from agent_memory.retrieval import selection
from agent_memory.retrieval.candidates import Retriever
from agent_memory.retrieval.pool import CandidatePool
from agent_memory.retrieval.query import ParsedQuery, parse_query
from agent_memory.retrieval.ranking import FIXED, Choice, Ranked, rank
from agent_memory.schemas.search import SearchRequest
from agent_memory.store.filters import Filters
from benchmarks.support.datasets import DataSet, Item
from benchmarks.support.scores import CUTS, Scores
from benchmarks.support.scratch import filled

Weights = Mapping[str, float]
# Just enough to share weight among signals that say the same.
_RIDGE = 1e-4
# Each kind of data's share of the loss, however many questions it has.
_SHARES = {"commits": 0.35, "work": 0.4, "notes": 0.1, "locomo": 0.15}


@dataclass(frozen=True)
class Case:
    data: DataSet
    item: Item
    question: ParsedQuery
    pool: CandidatePool
    # For each candidate.
    keys: Sequence[set[str]]
    texts: Sequence[str]

    @cached_property
    def fixed(self) -> Ranked:
        """With every signal, and the scores that no fitting changes."""
        return rank(self.question, self.pool, FIXED)

    def hits(self, weights: Weights) -> list[Choice]:
        return selection.best(selection.relevant(rank(self.question, self.pool, weights)), max(CUTS))


def gather(sets: Iterable[DataSet]) -> list[Case]:
    cases = []
    for data in sets:
        with filled(data) as store, store.ctx.read() as tx:
            for item in data.questions + data.off_topic:
                filters, embedder = Filters(until=item.until), store.ctx.embedder
                prompt = prompt_of(SearchRequest(query=item.question, files=item.files))
                prompt, _ = spelling.correct_prompt(tx, prompt, filters, embedder)
                [question] = parse_query(tx, prompt, now(), embedder, [filters], until=item.until)
                retriever = Retriever(tx, question, filters, max(CUTS) if data.kind == "locomo" else 5)
                if (matches := retriever.matches()).candidates:
                    pool = retriever.in_context(matches).by_memory()
                    texts = texts_of(tx, [one.id for one in pool.candidates])
                    keys = store.keys_of(one.memory_id for one in pool.candidates)
                    cases.append(Case(data, item, question, pool, keys, [texts[one.id] for one in pool.candidates]))
    return cases


def score(cases: Iterable[Case], weights: Weights, scores: Scores | None = None) -> Scores:
    scores = scores or Scores()
    for case in cases:
        if case.item.evidence:
            scores.add(case.item, [case.keys[choice.index] for choice in case.hits(weights)])
    return scores


def fit(cases: Iterable[Case], names: Sequence[str]) -> dict[str, float]:
    """The weights, none below zero, under which a softmax of the scores gives the evidence the most probability."""
    cases = [case for case in cases if case.item.evidence]
    sizes = Counter(case.data.kind for case in cases)
    rows = [_row(case, names, _SHARES[case.data.kind] / sizes[case.data.kind]) for case in cases]
    width = max(len(target) for _, _, target in rows)
    signals = np.zeros((len(rows), width, len(names)))
    fixed, targets = np.full((len(rows), width), -1e4), np.zeros((len(rows), width))
    for number, (own_signals, own_fixed, target) in enumerate(rows):
        filled_part = (number, slice(len(target)))
        signals[filled_part], fixed[filled_part], targets[filled_part] = own_signals, own_fixed, target

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        scores = np.einsum("qcs,s->qc", signals, weights) + fixed
        log_odds = scores - logsumexp(scores, axis=1, keepdims=True)
        error = np.exp(log_odds) * targets.sum(axis=1, keepdims=True) - targets
        value = -(targets * log_odds).sum() + _RIDGE / 2 * (weights @ weights)
        return value, np.einsum("qc,qcs->s", error, signals) + _RIDGE * weights

    best = minimize(loss, np.ones(len(names)), jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(names))
    return dict(zip(names, best.x.tolist(), strict=True)) | FIXED


def folds(cases: Sequence[Case]) -> Iterator[tuple[list[Case], list[Case]]]:
    """Each data set in turn is held out whole."""
    for name in dict.fromkeys(case.data.name for case in cases):
        held_out = [case for case in cases if case.data.name == name]
        yield [case for case in cases if case.data.name != name] or held_out, held_out


def cross_validate(cases: Sequence[Case], names: Sequence[str]) -> Scores:
    scores = Scores()
    for training, held_out in folds(cases):
        score(held_out, fit(training, names), scores)
    return scores


def _row(
    case: Case, names: Sequence[str], weight: float
) -> tuple[NDArray[np.float32], NDArray[np.float32], list[float]]:
    ranked = case.fixed
    target = [weight * len(keys & case.item.evidence) / len(case.item.evidence) for keys in case.keys]
    return np.stack([ranked.signals[name] for name in names], axis=1), ranked.scores, target
