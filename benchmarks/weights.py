"""Fit the ranking's weights, cross-validate them, and show what each confidence threshold costs."""

import argparse
import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import mean, median

from agent_memory.embedding.onnx import locate
from agent_memory.embedding.reranker import CrossEncoder
from agent_memory.retrieval import selection
from agent_memory.retrieval.ranking import FITTED, RERANKED, WEIGHTS, rank
from benchmarks.support import cases, datasets
from benchmarks.support.cases import Case
from benchmarks.support.scores import print_table

# Signals that stand in for each other only show their worth when they go together.
_GROUPS = {
    "sentence vectors": ("vector", "overall", "distinct", "vector_around"),
    "context": ("answer", "lead_up", "words_around", "vector_around"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    datasets.add_arguments(parser)
    parser.add_argument("--ablation", action="store_true", help="also fit without each signal, which takes long")
    parser.add_argument("--reranker", metavar="MODEL", help="also compare weights for this cross-encoder")


def run(options: argparse.Namespace) -> None:
    all_cases = cases.gather(datasets.from_arguments(options))
    _fit(all_cases)
    _thresholds([case for case in all_cases if case.data.kind == "notes"])
    if options.ablation:
        _ablation(all_cases)
    if options.reranker:
        _reranker(all_cases, options.reranker)


def _fit(all_cases: Sequence[Case]) -> None:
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


def _thresholds(judged: Sequence[Case]) -> None:
    cosines = [float(case.pool.plain_cosine.max()) for case in judged]
    likenesses = [float(selection.similarity(case.question, case.pool).max()) for case in judged]
    kinds = [f"{case.item.family}, {'real' if case.item.evidence else 'off topic'}" for case in judged]
    for name, shipped, values in (
        ("weak", selection.WEAK_THRESHOLD, cosines),
        ("confident", selection.SURE_THRESHOLD, likenesses),
    ):
        rows = {
            f"{threshold:.3f}{' (shipped)' * (threshold == shipped)}": {
                kind: mean(value < threshold for own, value in zip(kinds, values, strict=True) if own == kind)
                for kind in dict.fromkeys(kinds)
            }
            for threshold in (shipped + step for step in (-0.04, -0.02, 0, 0.02, 0.04))
        }
        print_table(f"Share under the {name} threshold", rows, digits=2)


def _ablation(all_cases: Sequence[Case]) -> None:
    """Recall without each signal, with the other weights fitted again and each set held out in turn."""
    without = {name: (name,) for name in FITTED} | _GROUPS
    variants = {"all signals": list(FITTED)}
    variants |= {f"no {label}": [name for name in FITTED if name not in gone] for label, gone in without.items()}
    print_table(
        "Ablation", {label: cases.cross_validate(all_cases, names).means() for label, names in variants.items()}
    )


def _reranker(all_cases: Sequence[Case], model: str) -> None:
    encoder = CrossEncoder(locate(model))
    judged, seconds = [], []
    for case in all_cases:
        if case.item.evidence:
            places, started = rank(case.question, case.pool).order[:RERANKED], time.process_time()
            verdicts = encoder.score(case.question.text, [case.texts[place] for place in places])
            seconds.append(time.process_time() - started)
            by_id = {case.pool.candidates[place].id: verdict for place, verdict in zip(places, verdicts, strict=True)}
            judged.append(replace(case, pool=replace(case.pool, rerank_scores=by_id)))
    rows = {
        f"{weight}{' (shipped)' * (weight == WEIGHTS['reranker'])}": cases.score(judged, WEIGHTS | {"reranker": weight})
        for weight in sorted({0, 0.1, 0.2, 0.3, 0.4, 0.6, 1, WEIGHTS["reranker"]})
    }
    print_table("Reranker's weight", {label: scores.means() for label, scores in rows.items()})
    print(f"\nReranking took {median(seconds) * 1000:.0f} ms of CPU a search (median).")
