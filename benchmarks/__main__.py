"""The figures of docs/benchmarks.md that depend on search, writes and the server, in the page's order."""

import argparse
import tempfile
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from benchmarks import (
    ablation,
    changes,
    crowding,
    latency,
    overhead,
    peers,
    prompt_hook,
    recall,
    reranking,
    tokens,
    waiting,
)
from benchmarks.support import cases, datasets


def _tuning_and_held_out(options: Namespace) -> dict[str, Namespace]:
    """Only the held-out sets are given to the peers and drawn, if there are any."""
    if not options.held_out:
        return {"Tuning sets": options}
    names = [data.name for data in datasets.load(options.held_out)]
    return {
        "Tuning sets": Namespace(**vars(options) | {"peers": None, "chart": None}),
        "Held-out sets": Namespace(**vars(options) | {"data": options.held_out, "only": names}),
    }


def _on_both(run: Callable[[Namespace], None]) -> Callable[[Namespace], None]:
    def section(options: Namespace) -> None:
        for title, own in _tuning_and_held_out(options).items():
            print(f"\n### {title}")
            run(own)

    return section


def _weights(options: Namespace) -> None:
    all_cases = cases.gather(datasets.from_arguments(options))
    ablation.run(all_cases)
    if options.reranker:
        reranking.run(all_cases, options.reranker)


def _crowding(options: Namespace) -> None:
    histories = [data for data in datasets.from_arguments(options) if data.kind == "commits"]

    def among_histories(own: Namespace) -> None:
        with tempfile.TemporaryDirectory() as folder:
            work = [data for data in datasets.from_arguments(own) if data.kind == "work"]
            crowding.run([*histories, *work], Path(folder))

    if histories:
        _on_both(among_histories)(options)
    else:
        print("Left out, since no commit history was given.")


def _if_work(run: Callable[[Namespace], None]) -> Callable[[Namespace], None]:
    def section(options: Namespace) -> None:
        if any(data.kind == "work" for data in datasets.from_arguments(options)):
            run(options)
        else:
            print("Left out, since no set of work was given.")

    return section


def _waiting(options: Namespace) -> None:
    if options.repository:
        waiting.run(options.repository)
    else:
        print("Left out, since no --repository was given.")


SECTIONS = {
    "recall": _on_both(recall.run),
    "weights": _weights,
    "changes": _on_both(_if_work(changes.run)),
    "hook": _on_both(prompt_hook.run),
    "crowding": _crowding,
    "tokens": tokens.run,
    "latency": latency.run,
    "overhead": overhead.run,
    "waiting": _waiting,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    for module in (datasets, recall, latency, overhead):
        module.add_arguments(parser)
    peers.add_argument(parser)
    parser.add_argument("--held-out", nargs="+", type=Path, metavar="DATA", help="sets that nothing was tuned on")
    parser.add_argument("--repository", type=Path, help="a checkout to learn while searches are timed")
    parser.add_argument("--reranker", metavar="MODEL", help="also measure this cross-encoder")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    options = parser.parse_args()
    print("Recall is the share of a question's labelled evidence that is returned. It is not LLM-judged accuracy.")
    for name in options.sections:
        print(f"\n## {name.capitalize()}")
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
