"""Fit the ranking's weights, cross-validate them, and show what each mark of doubt trades."""

import argparse
from collections.abc import Sequence
from statistics import mean

from agent_memory.retrieval import selection
from agent_memory.retrieval.ranking import FITTED, WEIGHTS
from benchmarks.support import cases, datasets
from benchmarks.support.cases import Case
from benchmarks.support.scores import print_table


def run(all_cases: Sequence[Case]) -> None:
    names = list(FITTED)
    fitted = cases.fit(all_cases, names)
    by_fold = [cases.fit(training, names) for training, _ in cases.folds(all_cases)]
    spread = {name: [weights[name] for weights in by_fold] for name in names}
    rows = {
        name: {"shipped": FITTED[name], "fitted": fitted[name], "least in a fold": min(own), "most": max(own)}
        for name, own in spread.items()
    }
    print_table("Weight", rows, digits=1)
    recall = {
        "shipped weights": cases.score(all_cases, WEIGHTS),
        "fitted on all sets": cases.score(all_cases, fitted),
        "each set held out": cases.cross_validate(all_cases, names),
    }
    print_table("Evidence recall", {name: scores.means() for name, scores in recall.items()})
    _marks([case for case in all_cases if case.data.kind == "notes"])


def _marks(judged: Sequence[Case]) -> None:
    cosines = [float(case.pool.plain_cosine.max()) for case in judged]
    likenesses = [float(selection.similarity(case.question, case.pool).max()) for case in judged]
    kinds = [f"{case.item.family}, {'real' if case.item.evidence else 'off topic'}" for case in judged]
    for name, shipped, values in (
        ("low", selection.WEAK_THRESHOLD, cosines),
        ("high", selection.SURE_THRESHOLD, likenesses),
    ):
        rows = {
            f"{mark:.3f}{' (shipped)' * (mark == shipped)}": {
                kind: mean(value < mark for own, value in zip(kinds, values, strict=True) if own == kind)
                for kind in dict.fromkeys(kinds)
            }
            for mark in (shipped + step for step in (-0.04, -0.02, 0, 0.02, 0.04))
        }
        print_table(f"Share under the {name} mark", rows, digits=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_arguments(parser)
    run(cases.gather(datasets.from_arguments(parser.parse_args())))
