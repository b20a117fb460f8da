"""Evidence recall, and tables of it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from statistics import mean

from benchmarks.support.datasets import Item

CUTS = (1, 5, 10)


class Scores:
    """Recall for each question, by family and cut."""

    def __init__(self) -> None:
        self._values: defaultdict[tuple[str, int], list[float]] = defaultdict(list)

    def add(self, item: Item, hits: Sequence[Set[str]]) -> None:
        for cut in CUTS:
            found = item.evidence & set().union(*hits[:cut])
            self._values[item.family, cut].append(len(found) / len(item.evidence))

    def means(self) -> dict[str, float]:
        """All are judged at 5; conversations, whose questions need several turns, at 10 too; and notes at 1."""
        return {
            f"{family} @{cut}": mean(values)
            for (family, cut), values in self._values.items()
            if cut == 5 or (cut == 10 and family == "locomo") or (cut == 1 and family.endswith("notes"))
        }


def print_table(title: str, rows: Mapping[str, Mapping[str, float | str]], digits: int = 3) -> None:
    """As Markdown."""
    columns = list(dict.fromkeys(name for row in rows.values() for name in row))

    def line(cells: Iterable[float | str]) -> str:
        return f"| {' | '.join(cell if isinstance(cell, str) else f'{cell:,.{digits}f}' for cell in cells)} |"

    body = [line([label, *(row.get(name, "") for name in columns)]) for label, row in rows.items()]
    print("", line([title, *columns]), line(["---"] * (len(columns) + 1)), *body, sep="\n", flush=True)
