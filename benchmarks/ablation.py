"""What each signal earns: recall without it, with the other weights fitted again and each set held out in turn."""

import argparse
from collections.abc import Sequence

from agent_memory.retrieval.ranking import FITTED
from benchmarks.support import cases, datasets
from benchmarks.support.cases import Case
from benchmarks.support.scores import print_table

# Signals that stand in for each other only show their worth when they go together.
_GROUPS = {
    "sentence vectors": ("vector", "overall", "distinct", "vector_around"),
    "context": ("answer", "lead_up", "words_around", "vector_around"),
}


def run(all_cases: Sequence[Case]) -> None:
    without = {name: (name,) for name in FITTED} | _GROUPS
    variants = {"all signals": list(FITTED)}
    variants |= {f"no {label}": [name for name in FITTED if name not in gone] for label, gone in without.items()}
    print_table(
        "Ablation", {label: cases.cross_validate(all_cases, names).means() for label, names in variants.items()}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_arguments(parser)
    run(cases.gather(datasets.from_arguments(parser.parse_args())))
