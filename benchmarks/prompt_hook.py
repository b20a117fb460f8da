"""How often the prompt hook shows the needed note, how much of what it shows is relevant, and when it is silent."""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import mean

from agent_memory.memory.recall.moments import prompt_queries
from agent_memory.memory.recall.notes import MAX_RECALLED, rankings
from agent_memory.retrieval import selection
from agent_memory.retrieval.ranking import Ranked
from agent_memory.schemas.recall import RecallRequest
from agent_memory.store.filters import Filters
from benchmarks.support import datasets
from benchmarks.support.datasets import DataSet, Item
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import filled

# Most of a session's prompts are like these, and no memory is relevant to them. Written by a model.
ROUTINE = [
    "yes", "go ahead", "continue", "thanks, that works", "no, undo that", "try again", "looks good, commit it",
    "fix the typo in the docstring", "rename this variable to something clearer", "add type hints to this function",
    "make it shorter", "why did you do that?", "explain this code", "split this function in two", "/review",
    "remove the unused imports", "show me the diff", "what does this regex do?", "use a list comprehension instead",
    "that's still wrong", "add a comment explaining the loop", "sort these alphabetically", "format the file",
    "summarise what you changed", "move it into its own file", "ja, mach weiter", "non, annule ça", "sí, perfecto",
    "好的，继续", "もう一度お願いします", "да, давай", "não funcionou, tenta de novo", "wie spät ist es in Tokio?",
]  # fmt: skip


@dataclass(frozen=True)
class Asked:
    item: Item
    rankings: Sequence[Ranked]
    keys: dict[int, set[str]]

    def shown(self, threshold: float) -> list[set[str]]:
        choices = selection.for_prompt(self.rankings, threshold=threshold)
        return [self.keys[choice.candidate.memory_id] for choice in choices[:MAX_RECALLED]]


def gather(sets: Iterable[DataSet]) -> list[Asked]:
    asked = []
    for data in sets:
        routine = (Item(prompt, data.questions[0].family) for prompt in ROUTINE)
        with filled(data) as store, store.ctx.read() as tx:
            for item in (*data.questions, *data.off_topic, *routine):
                [queries] = prompt_queries(tx, RecallRequest.of(prompt=item.question), store.ctx.embedder, [Filters()])
                found = rankings(tx, queries, Filters())
                asked.append(Asked(item, list(found), store.keys))
    return asked


def figures(asked: Iterable[Asked], threshold: float) -> dict[str, float]:
    values = defaultdict(list)
    for one in asked:
        item, shown = one.item, one.shown(threshold)
        relevant = [bool(keys & (item.evidence | item.acceptable)) for keys in shown]
        if item.question in ROUTINE:
            values["silent on routine prompts"].append(not shown)
            continue
        values["shows"] += [any(key in keys for keys in shown) for key in item.evidence]
        values["precision"] += relevant
        values["silent"] += [] if item.evidence else [all(relevant)]
    return {name: mean(own or [0]) for name, own in values.items()}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    datasets.add_arguments(parser, datasets.HELD_OUT)


def run(options: argparse.Namespace) -> None:
    asked = gather(data for data in datasets.from_arguments(options) if data.kind in ("work", "notes"))
    shipped = selection.HOOK_THRESHOLD
    rows = {
        f"{family}, threshold {shipped + step:.1f}{' (shipped)' * (not step)}": figures(
            (one for one in asked if one.item.family == family), shipped + step
        )
        for family in dict.fromkeys(one.item.family for one in asked)
        for step in (-0.5, 0, 0.5)
    }
    print_table("Prompt hook", rows, digits=2)
