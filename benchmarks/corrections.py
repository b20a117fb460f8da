"""How often a corrected fact comes first, and how often a fact that is still true is marked as outdated. No LLM."""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from agent_memory.memory.context import Context
from agent_memory.memory.recall.search import search
from agent_memory.memory.write import save
from agent_memory.schemas.search import SearchRequest
from agent_memory.schemas.write import IngestRequest
from agent_memory.store.filters import permitted
from agent_memory.store.queries import history, memories
from benchmarks.support import datasets
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import filled

TUNING = datasets.OWN_DATA / "corrections-tuning.txt"
HELD_OUT = datasets.OWN_DATA / "corrections-held-out.txt"
LEAST_FIRST, MOST_WRONG = 0.95, 0.02


@dataclass(frozen=True)
class Pair:
    kind: str
    older: str
    newer: str
    # Only where the newer note corrects the older.
    question: str | None = None


@dataclass(frozen=True)
class Outcome:
    pair: Pair
    marked: bool
    comes_first: bool

    @property
    def is_right(self) -> bool:
        return self.marked and self.comes_first if self.pair.question else not self.marked


def read_pairs(path: Path) -> list[Pair]:
    pairs, kind = [], ""
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            kind = line.strip("[]")
        elif line and not line.startswith("#"):
            pairs.append(Pair(kind, *line.split(" | ")))
    return pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="*", type=Path, default=[TUNING, HELD_OUT], help="files of pairs")
    parser.add_argument("--among", nargs="+", type=Path, default=[datasets.OWN_DATA], help="data sets of other notes")
    parser.add_argument("--size", type=int, help="about this many pairs a file, and other notes, for a quick run")
    parser.add_argument("--misses", action="store_true", help="list the pairs that went wrong")
    options = parser.parse_args()
    notes = [note for data in datasets.load(options.among) for note in data.memories.values()][: options.size]
    others = datasets.DataSet("others", "notes", {str(n): note for n, note in enumerate(notes)}, ())
    with filled(others) as store:
        with store.ctx.read() as tx:
            print(f"Of {len(notes):,} other notes, {len(history.corrections(tx, permitted(tx.access)))} are marked.")
        for path in options.pairs:
            pairs = read_pairs(path)
            step = max(1, len(pairs) // (options.size or len(pairs)))
            outcomes = [_try(store.ctx, pair, f"{path.stem}-{n}") for n, pair in enumerate(pairs[::step])]
            _report(path.stem, outcomes, options.misses)
    print(f"\nGoals: the current fact first in at least {LEAST_FIRST}, wrongly marked in at most {MOST_WRONG}.")


def _try(ctx: Context, pair: Pair, project: str) -> Outcome:
    """Each pair has a project of its own, whose searches also see the other notes."""
    drafts = save.prepare(ctx, [IngestRequest.of(text=text, project=project) for text in (pair.older, pair.newer)])
    with ctx.write() as tx:
        older, newer = (save.commit(tx, draft).memory.id for draft in drafts)
        marked = memories.require(tx, older).outdated_by == newer
    hits = search(ctx, SearchRequest.of(query=pair.question, project=project)).results if pair.question else ()
    return Outcome(pair, marked, [hit.id for hit in hits[:1]] == [newer])


def _report(name: str, outcomes: Sequence[Outcome], list_misses: bool) -> None:
    by_kind = defaultdict(list)
    for outcome in outcomes:
        by_kind[outcome.pair.kind].append(outcome)
    print_table(name, {kind: _rates(some) for kind, some in ({"all": outcomes} | by_kind).items()})
    for outcome in outcomes:
        if list_misses and not outcome.is_right:
            print(f"{'marked' if outcome.marked else 'unmarked'}: {outcome.pair.older} | {outcome.pair.newer}")


def _rates(outcomes: Sequence[Outcome]) -> dict[str, str]:
    corrected = [outcome for outcome in outcomes if outcome.pair.question]
    return {
        "Current fact first": _share(outcome.comes_first for outcome in corrected),
        "Correction marked": _share(outcome.marked for outcome in corrected),
        "True fact wrongly marked": _share(outcome.marked for outcome in outcomes if not outcome.pair.question),
    }


def _share(flags: Iterable[bool]) -> str:
    counted = list(flags)
    return f"{sum(counted) / len(counted):.3f} ({sum(counted)}/{len(counted)})" if counted else ""


if __name__ == "__main__":
    main()
