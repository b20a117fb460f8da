"""What do the QueryAgent's lookups add? A played model is asked each prompt of a set of work as a question.

Lookups can only gain where the first search misses a needed note, so all of those prompts are asked. A seeded sample of
the others shows what lookups cost. See benchmarks/support/played.py for how to play the model.
"""

import argparse
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agent_memory.memory.context import Context
from agent_memory.memory.recall.query import answer
from agent_memory.memory.recall.search import search
from agent_memory.schemas.recall import QueryReply, QueryRequest
from agent_memory.schemas.search import SearchRequest
from benchmarks.support import datasets
from benchmarks.support.datasets import Item
from benchmarks.support.played import PlayedModel
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import Filled, filled

_MISSED, _FOUND, _OFF_TOPIC = "The first search missed a needed note", "It found them all", "No note is needed"


@dataclass(frozen=True)
class Case:
    store: Filled
    item: Item
    # The keys of the first search's hits.
    given: frozenset[str]

    @classmethod
    def of(cls, store: Filled, item: Item) -> "Case":
        hits = search(store.ctx, SearchRequest(query=item.question, limit=10)).results
        return cls(store, item, frozenset().union(*store.keys_of(hit.id for hit in hits)))

    @property
    def group(self) -> str:
        return _OFF_TOPIC if not self.item.evidence else _FOUND if self.item.evidence <= self.given else _MISSED

    def outcome(self, reply: QueryReply) -> dict[str, bool]:
        cited = frozenset().union(*self.store.keys_of(reply.citations if reply.mode == "model" else ()))
        needed, looked_up = cited & self.item.evidence, cited - self.given
        return {
            "Asked": True,
            "Answered": bool(cited),
            "Cites a needed note": bool(needed),
            "Cites one that a lookup found": bool(needed & looked_up),
            "Cites a useless note that a lookup found": bool(looked_up - needed - self.item.acceptable),
        }


def measure(model: PlayedModel, cases: Sequence[Case]) -> list[dict[str, bool]]:
    def ask(ctx: Context, case: Case) -> dict[str, bool]:
        return case.outcome(answer(ctx, QueryRequest.of(question=case.item.question)))

    with ThreadPoolExecutor(len(cases)) as pool:
        return list(pool.map(lambda case: model.map(ask, case.store.ctx, [case])[0], cases))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="for the played model's requests and replies")
    parser.add_argument("--sample", type=int, default=12, help="of each group in which lookups can gain nothing")
    datasets.add_arguments(parser, datasets.HELD_OUT)


def run(options: argparse.Namespace) -> None:
    with ExitStack() as stack:
        cases = []
        for data in datasets.uncued_work(datasets.from_arguments(options)):
            cases += map(partial(Case.of, stack.enter_context(filled(data))), data.questions + data.off_topic)
        random.Random(0).shuffle(cases)
        groups = {name: [one for one in cases if one.group == name] for name in (_MISSED, _FOUND, _OFF_TOPIC)}
        # With no hit at all, no model is asked.
        asked = [
            case
            for name, own in groups.items()
            for case in [one for one in own if one.given][: None if name == _MISSED else options.sample]
        ]
        with PlayedModel(options.folder) as model:
            outcomes = measure(model, asked)
    table = {name: {"Prompts": len(own)} for name, own in groups.items()}
    for case, outcome in zip(asked, outcomes, strict=True):
        table[case.group] |= {name: table[case.group].get(name, 0) + held for name, held in outcome.items()}
    print_table(f"{len(model.asked)} requests for {len(asked)} questions", table, digits=0)
