"""How often the hooks show the needed note, for a prompt and for the actions on it, and how much else they show."""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import mean

from agent_memory.capture.shell import only_looks
from agent_memory.memory.recall.context_block import key_of
from agent_memory.memory.recall.moments import prompt_queries, recall_for_action, recall_for_prompt
from agent_memory.memory.recall.notes import MAX_RECALLED, rankings
from agent_memory.retrieval import selection
from agent_memory.retrieval.ranking import Ranked
from agent_memory.schemas.recall import ActionRequest, RecallReply, RecallRequest
from agent_memory.store.filters import Filters
from agent_memory.text.prompts import says_little
from benchmarks.support import datasets
from benchmarks.support.datasets import DataSet, Item
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import Filled, filled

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


def while_acting(store: Filled, item: Item) -> list[set[str]]:
    """All that a new session is shown for the prompt and its actions."""
    ids: dict[int, None] = {}
    shown: set[str] = set()

    def show(reply: RecallReply) -> None:
        hits = reply.sections["matches"]
        ids.update(dict.fromkeys(hit.id for hit in hits))
        shown.update(reply.keys, map(key_of, hits))

    show(recall_for_prompt(store.ctx, RecallRequest.of(prompt=item.question)))
    task = "" if says_little(item.question) else item.question
    for action in item.actions:
        if "file" in action:
            request = ActionRequest.of(
                task=task, shown=shown, paths=[action["file"]], code=action["text"], is_opened=True
            )
            show(recall_for_action(store.ctx, request))
        elif not only_looks(action["command"]):
            show(recall_for_action(store.ctx, ActionRequest.of(task=task, shown=shown, command=action["command"])))
    return store.keys_of(ids)


def acted(sets: Iterable[DataSet]) -> Iterator[tuple[Item, list[set[str]]]]:
    for data in sets:
        overviews = {f"overview {n}": {"text": text, "kind": "fact"} for n, text in enumerate(data.overviews)}
        with filled(replace(data, memories=data.memories | overviews)) as store:
            yield from ((item, while_acting(store, item)) for item in (*data.questions, *data.off_topic))


def in_one_store(sets: Sequence[DataSet]) -> DataSet:
    """The other projects' notes count as noise, even where they say the same."""

    def own(data: DataSet, keys: Iterable[str]) -> frozenset[str]:
        return frozenset(f"{data.name} {key}" for key in keys)

    memories = {f"{data.name} {key}": memory for data in sets for key, memory in data.memories.items()}
    items = tuple(
        replace(item, evidence=own(data, item.evidence), acceptable=own(data, item.acceptable))
        for data in sets
        for item in (*data.questions, *data.off_topic)
    )
    return DataSet("all", "work", memories, items, overviews=tuple(text for data in sets for text in data.overviews))


def figures(sessions: Iterable[tuple[Item, list[set[str]]]]) -> dict[str, float]:
    values = defaultdict(list)
    for item, shown in sessions:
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
    parser.add_argument("--chance", type=float, default=selection.ACTION_CHANCE, help="the threshold for actions")


def run(options: argparse.Namespace) -> None:
    sets = [data for data in datasets.from_arguments(options) if data.kind in ("work", "notes")]
    asked = gather(sets)
    shipped = selection.HOOK_THRESHOLD
    rows = {
        f"{family}, threshold {shipped + step:.1f}{' (shipped)' * (not step)}": figures(
            (one.item, one.shown(shipped + step)) for one in asked if one.item.family == family
        )
        for family in dict.fromkeys(one.item.family for one in asked)
        for step in (-0.5, 0, 0.5)
    }
    print_table("Prompt hook", rows, digits=2)

    selection.ACTION_CHANCE, families, rows = options.chance, defaultdict(list), {}
    for data in sets:
        if any(item.actions for item in data.questions):
            families[data.questions[0].family].append(data)
    for family, own in families.items():
        rows[family] = figures(acted(own))
        rows[f"{family}, all in one store"] = figures(acted([in_one_store(own)]))
    if rows:
        print_table("The prompt and the first actions", rows, digits=2)
