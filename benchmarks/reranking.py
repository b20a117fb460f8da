"""What a cross-encoder adds at each weight, and what it costs."""

import argparse
import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from agent_memory.embedding.onnx import locate
from agent_memory.embedding.reranker import CrossEncoder
from agent_memory.retrieval.ranking import RERANKED, WEIGHTS, rank
from benchmarks.support import cases, datasets
from benchmarks.support.cases import Case
from benchmarks.support.scores import print_table


def run(all_cases: Sequence[Case], model: str) -> None:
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_arguments(parser)
    parser.add_argument("--reranker", required=True, metavar="MODEL", help="as in MEMORY_RERANKER")
    options = parser.parse_args()
    run(cases.gather(datasets.from_arguments(options)), options.reranker)
