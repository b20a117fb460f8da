"""Fit the weights that judge rivals, and show what each threshold trades when every set is scored by the others."""

import argparse
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent_memory.claims.rivals import Signals
from agent_memory.memory.context import Context
from agent_memory.memory.write import rivals
from agent_memory.memory.write.rivals import Pair
from agent_memory.store.queries import memories
from benchmarks import revisions
from benchmarks.changes import Write, writes
from benchmarks.support import datasets
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import opened

# Of the squared weights, with each signal scaled to a deviation of 1.
_PENALTY = 20.0
_NEWTON_STEPS = 12
# A note that resembles another is worth a question to its writer, so a false alarm on it counts for less.
_ADDITION = 0.15
# A real history has many more notes than an invented project, and few reworded changes.
_REAL = 0.1


class Case(NamedTuple):
    # The name of its set or history.
    source: str
    is_real: bool
    write: Write
    # With the earlier notes that it may outdate.
    pairs: list[Pair]

    @property
    def weight(self) -> float:
        return _REAL if self.is_real else _ADDITION if self.write.kind == "addition" else 1


def gather(source: str, save: Callable[[Context], Iterator[Write]], *, is_real: bool) -> Iterator[Case]:
    with opened() as ctx:
        for write in (write for write in save(ctx) if write.kind != "unknown"):
            with ctx.read() as tx:
                note = memories.require(tx, write.reply.id)
                pairs = rivals.find_pairs(tx, [note], ctx.embedder.baseline)[note.id]
            yield Case(source, is_real, write, [pair for pair in pairs if pair.are_rivals and pair.newer.id == note.id])


def fit(cases: Sequence[Case]) -> NDArray[np.float64]:
    """The bias, and then the weights."""
    guessed = [(case, pair, pair.signals) for case in cases for pair in case.pairs if pair.signals]
    rows = np.array([(1, *signals) for *_, signals in guessed], float)
    is_change = np.array([pair.older.id == case.write.old for case, pair, _ in guessed])
    counts = np.array([case.weight for case, *_ in guessed])
    weights, penalty = np.zeros(rows.shape[1]), np.diag(_PENALTY * rows.var(axis=0))
    for _ in range(_NEWTON_STEPS):
        chances = 1 / (1 + np.exp(-rows @ weights))
        curvature = (rows.T * counts * chances * (1 - chances)) @ rows + penalty
        weights += np.linalg.solve(curvature, rows.T @ (counts * (is_change - chances)) - penalty @ weights)
    return weights


def strengths(cases: Sequence[Case]) -> Iterator[tuple[Case, list[tuple[float, Pair]]]]:
    """Each case's strongest pairs, by weights that were fitted on the other sets."""
    for name in dict.fromkeys(case.source for case in cases):
        weights = fit([case for case in cases if case.source != name])
        odds_of = partial(_log_odds, weights)
        yield from ((case, rivals.strongest(case.pairs, odds_of)) for case in cases if case.source == name)


def _log_odds(weights: NDArray[np.float64], signals: Signals) -> float:
    return float(weights @ (1, *signals))


def _naming(scored: Sequence[tuple[Case, list[tuple[float, Pair]]]], threshold: float) -> dict[str, float]:
    held = defaultdict(list)
    for case, own in scored:
        linked = {pair.older.id: strength for strength, pair in own if strength >= rivals.LINKED}
        fires = math.hypot(*linked.values()) >= rivals.naming_threshold(case.write.reply.id, threshold)
        kind = "real" if case.is_real else "invented"
        if case.write.old:
            held[f"{kind} changes named"].append(fires and case.write.old in linked)
        elif case.write.kind == "note":
            held[f"{kind} new notes without rivals"].append(not fires)
    return {name: mean(own) for name, own in held.items()}


def _listing(scored: Sequence[tuple[Case, list[tuple[float, Pair]]]], threshold: float) -> dict[str, float | str]:
    right = [own[0][1].older.id == case.write.old for case, own in scored if rivals.is_announced(own, threshold)]
    return {"pairs": str(len(right)), "changes among them": mean(right or [0])}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    datasets.add_arguments(parser, datasets.OWN_DATA / "work")
    parser.add_argument("--histories", nargs="+", type=Path, default=[], metavar="REPOSITORY", help="as in `revisions`")


def run(options: argparse.Namespace) -> None:
    cases: list[Case] = []
    for data in datasets.uncued_work(datasets.from_arguments(options)):
        cases += gather(data.name, partial(writes, data), is_real=False)
    for repository in options.histories:
        history = revisions.read_history(repository, revisions.STATEMENTS)
        cases += gather(str(repository), partial(revisions.writes, history), is_real=True)
    weights = dict(zip(("bias", *Signals._fields), fit(cases).tolist(), strict=True))
    print_table("Signal", {name: {"weight": weight} for name, weight in weights.items()}, digits=2)
    scored = list(strengths(cases))
    print_table("NAMED", {f"{one:.2f}": _naming(scored, one) for one in np.arange(0.28, 0.39, 0.02).tolist()}, digits=2)
    print_table(
        "ANNOUNCED", {f"{one:.2f}": _listing(scored, one) for one in np.arange(0.3, 0.85, 0.1).tolist()}, digits=2
    )
