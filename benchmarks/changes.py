"""Facts change in later notes, written as agents write them and saved without `supersedes`. What is recalled then?"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import mean

from agent_memory.memory.context import Context
from agent_memory.memory.recall.query import answer
from agent_memory.memory.recall.search import search
from agent_memory.memory.write.ingest import ingest
from agent_memory.records import now
from agent_memory.schemas.recall import QueryRequest
from agent_memory.schemas.search import SearchRequest
from agent_memory.schemas.write import IngestReply, IngestRequest
from agent_memory.store.queries import memories
from benchmarks.support import datasets
from benchmarks.support.datasets import DataSet
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import hook_shows, opened


def outcomes(data: DataSet, ctx: Context) -> Iterator[tuple[str, bool]]:
    ids = {}
    for key, memory in data.memories.items():
        reply = ingest(ctx, IngestRequest.of(**memory, wait=False))
        ids[key] = reply.id
        yield "a new note gets no rivals", not reply.rivals

    def save_after(key: str, text: str) -> IngestReply:
        earlier = data.memories[key]["occurred_at"]
        return ingest(ctx, IngestRequest.of(text=text, occurred_at=earlier + (now() - earlier) / 2, wait=False))

    for item in data.additions:
        added = save_after(item["near"], item["text"]).id
        with ctx.read() as tx:
            yield "a similar note marks nothing", memories.require(tx, ids[item["near"]]).outdated_by != added
    replies = [save_after(item["old"], item["text"]) for item in data.changes]
    for item, reply in zip(data.changes, replies, strict=True):
        old, question = ids[item["old"]], item["question"]
        named = [rival for rival in reply.rivals or () if rival.id == old]
        yield "the write names the old note", bool(named)
        yield from (("and the right sentence", item["old_value"] in rival.sentence) for rival in named)
        found = [hit.id for hit in search(ctx, SearchRequest(query=question)).results]
        yield "current first in search", _is_ahead(found, reply.id, old)
        yield "in the hook", _is_ahead(hook_shows(ctx, question), reply.id, old)
        if item["kept_question"]:
            said = answer(ctx, QueryRequest.of(question=item["kept_question"])).answer
            yield "other facts are served", item["kept_value"] in said


def _is_ahead(ids: Sequence[int], new: int, old: int) -> bool:
    return new in ids and old not in ids[: ids.index(new)]


def measure(sets: Sequence[DataSet]) -> dict[str, float]:
    values = defaultdict(list)
    for data in sets:
        with opened() as ctx:
            for name, held in outcomes(data, ctx):
                values[name].append(held)
    return {name: mean(own) for name, own in values.items()}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    datasets.add_arguments(parser, datasets.HELD_OUT)


def run(options: argparse.Namespace) -> None:
    sets = datasets.uncued_work(datasets.from_arguments(options))
    print_table("Changed facts", {f"{sum(len(data.changes) for data in sets)} changes": measure(sets)}, digits=2)
