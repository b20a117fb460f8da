"""Fit the weights that judge rivals, and show what each threshold trades when every set is scored by the others."""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import mean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent_memory.claims.rivals import Signals
from agent_memory.memory.write import rivals
from agent_memory.memory.write.rivals import Pair
from agent_memory.store.queries import memories
from benchmarks.changes import Write, writes
from benchmarks.support import datasets
from benchmarks.support.datasets import DataSet
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import opened

# Of the squared weights, with each signal scaled to a deviation of 1.
_PENALTY = 20.0
_NEWTON_STEPS = 12
# A note that resembles another is worth a question to its writer, so a false alarm on it counts for less.
_ADDITION = 0.15


class Case(NamedTuple):
    data: DataSet
    write: Write
    # With the earlier notes, where the wording alone does not settle it.
    pairs: list[Pair]


def gather(data: DataSet) -> Iterator[Case]:
    with opened() as ctx:
        for write in writes(data, ctx):
            with ctx.read() as tx:
                note = memories.require(tx, write.reply.id)
                pairs = rivals.find_pairs(tx, [note], ctx.embedder.baseline)[note.id]
            yield Case(data, write, [pair for pair in pairs if pair.signals and pair.newer.id == note.id])


def fit(cases: Sequence[Case]) -> NDArray[np.float64]:
    """The bias, and then the weights."""
    rows = _rows([pair for case in cases for pair in case.pairs])
    is_change = np.array([pair.older.id == case.write.old for case in cases for pair in case.pairs])
    counts = np.array([_ADDITION if case.write.kind == "addition" else 1 for case in cases for _ in case.pairs])
    weights, penalty = np.zeros(rows.shape[1]), np.diag(_PENALTY * rows.var(axis=0))
    for _ in range(_NEWTON_STEPS):
        chances = 1 / (1 + np.exp(-rows @ weights))
        curvature = (rows.T * counts * chances * (1 - chances)) @ rows + penalty
        weights += np.linalg.solve(curvature, rows.T @ (counts * (is_change - chances)) - penalty @ weights)
    return weights


def strengths(cases: Sequence[Case]) -> Iterator[tuple[Case, list[tuple[float, Pair]]]]:
    """Each case's strongest pairs, by weights that were fitted on the other sets."""
    for name in dict.fromkeys(case.data.name for case in cases):
        weights = fit([case for case in cases if case.data.name != name])
        odds_of = partial(_log_odds, weights)
        yield from ((case, rivals.strongest(case.pairs, odds_of)) for case in cases if case.data.name == name)


def _log_odds(weights: NDArray[np.float64], signals: Signals) -> float:
    return float(weights @ (1, *signals))


def _rows(pairs: Sequence[Pair]) -> NDArray[np.float64]:
    return np.array([(1, *pair.signals) for pair in pairs if pair.signals], float).reshape(-1, len(Signals._fields) + 1)


def _naming(scored: Sequence[tuple[Case, list[tuple[float, Pair]]]], threshold: float) -> dict[str, float]:
    named, quiet = [], []
    for case, own in scored:
        linked = {pair.older.id: strength for strength, pair in own if strength >= rivals.LINKED}
        fires = sum(strength**2 for strength in linked.values()) >= threshold**2
        if case.write.old:
            named.append(fires and case.write.old in linked)
        elif case.write.kind == "note" and case.data.kind == "work":
            quiet.append(not fires)
    return {"changes named": mean(named), "new notes without rivals": mean(quiet)}


def _listing(scored: Sequence[tuple[Case, list[tuple[float, Pair]]]], threshold: float) -> dict[str, float | str]:
    right = [own[0][1].older.id == case.write.old for case, own in scored if rivals.is_announced(own, threshold)]
    return {"pairs": str(len(right)), "changes among them": mean(right or [0])}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    datasets.add_arguments(parser, datasets.OWN_DATA / "work")


def run(options: argparse.Namespace) -> None:
    cases = [case for data in datasets.from_arguments(options) if not data.is_cued for case in gather(data)]
    weights = dict(zip(("bias", *Signals._fields), fit(cases).tolist(), strict=True))
    print_table("Signal", {name: {"weight": weight} for name, weight in weights.items()}, digits=2)
    scored = list(strengths(cases))
    print_table("NAMED", {f"{one:.2f}": _naming(scored, one) for one in np.arange(0.3, 0.45, 0.02).tolist()}, digits=2)
    print_table(
        "ANNOUNCED", {f"{one:.2f}": _listing(scored, one) for one in np.arange(0.3, 0.85, 0.1).tolist()}, digits=2
    )
