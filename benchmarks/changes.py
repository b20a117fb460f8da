"""Facts change in later notes, written as agents write them and saved without `supersedes`. What is recalled then?"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any, Literal, NamedTuple

from agent_memory.memory.context import Context
from agent_memory.memory.curate import review
from agent_memory.memory.recall.query import answer
from agent_memory.memory.recall.search import search
from agent_memory.memory.write import enrich
from agent_memory.memory.write.ingest import ingest
from agent_memory.records import now
from agent_memory.schemas.recall import QueryRequest
from agent_memory.schemas.search import SearchRequest
from agent_memory.schemas.write import IngestReply, IngestRequest
from agent_memory.store.filters import Filters
from agent_memory.store.queries import jobs, memories
from benchmarks.support import datasets
from benchmarks.support.datasets import DataSet
from benchmarks.support.played import PlayedModel
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import hook_shows, opened

Outcomes = Iterator[tuple[str, bool]]
# A played model reads every later note, and this share of the first ones.
_SAMPLED = 0.25


class Write(NamedTuple):
    kind: Literal["note", "addition", "change", "unknown"]
    reply: IngestReply
    # The id of the note that a change outdates, and its entry in the set.
    old: int | None = None
    item: dict[str, str] = {}


def writes(data: DataSet, ctx: Context, project: str | None = None) -> Iterator[Write]:
    """Save the notes, then those that resemble one, then the changes. A later one is dated halfway to today."""
    ids = {}

    def save(**memory: Any) -> IngestReply:
        return ingest(ctx, IngestRequest.of(**memory, project=project, wait=False))

    def save_after(key: str, text: str) -> IngestReply:
        earlier = data.memories[key]["occurred_at"]
        return save(text=text, occurred_at=earlier + (now() - earlier) / 2)

    for key, memory in data.memories.items():
        reply = save(**memory)
        ids[key] = reply.id
        yield Write("note", reply)
    yield from (Write("addition", save_after(item["near"], item["text"])) for item in data.additions)
    yield from (Write("change", save_after(item["old"], item["text"]), ids[item["old"]], item) for item in data.changes)


def of_writes(saved: Sequence[Write]) -> Outcomes:
    for write in saved:
        rivals = write.reply.rivals or ()
        if write.kind == "change":
            named = [rival for rival in rivals if rival.id == write.old]
            yield "the write names the old note", bool(named)
            yield from (("and the right sentence", write.item["old_value"] in rival.sentence) for rival in named)
        else:
            yield f"a {'new' if write.kind == 'note' else 'similar'} note gets no rivals", not rivals


def of_reads(ctx: Context, saved: Sequence[Write], project: str | None = None) -> Outcomes:
    changes = _changed_pairs(saved)
    for write in (write for write in saved if "question" in write.item):
        question = write.item["question"]
        hits = search(ctx, SearchRequest.of(query=question, project=project)).results
        yield "current first in search", _is_ahead([hit.id for hit in hits], write)
        yield from (("a hit's `newer` is a change", (hit.id, hit.newer) in changes) for hit in hits if hit.newer)
        yield "in the hook", _is_ahead(hook_shows(ctx, question, project), write)
        if write.item["kept_question"]:
            said = answer(ctx, QueryRequest.of(question=write.item["kept_question"], project=project)).answer
            yield "other facts are served", write.item["kept_value"] in said


def before_changes(data: DataSet) -> Outcomes:
    """What putting a later note first costs: the same questions, while the later notes only resemble the answer."""
    if not (asked := [item for item in data.changes if "question" in item]):
        return
    with opened() as ctx:
        saved = dict(zip(data.memories, list(writes(replace(data, changes=()), ctx)), strict=False))
        for item in asked:
            found = [hit.id for hit in search(ctx, SearchRequest.of(query=item["question"])).results]
            yield "an unchanged fact is first", saved[item["old"]].reply.id in found[:1]
            yield "among the first three", saved[item["old"]].reply.id in found[:3]


def of_marks(ctx: Context, saved: Sequence[Write], judged: Sequence[Write], project: str | None = None) -> Outcomes:
    """A wrong mark counts against the note that made it, so that a sample of the notes gives the same share."""
    changes = _changed_pairs(saved)
    with ctx.read() as tx:
        notes = memories.by_ids(tx, [write.reply.id for write in saved]).values()
        listed = {(one.source_id, one.target_id) for one in review.unsettled_rivals(tx, Filters(project=project), ())}
    marks = {(note.id, note.outdated_by) for note in notes if note.outdated_by}
    yield from (("the old note is marked", pair in marks) for pair in changes)
    wrong = len(marks - changes)
    yield from (("true notes marked", number < wrong) for number in range(len(judged)))
    yield from (("review's pairs are changes", pair in changes) for pair in listed)
    yield from (("changes in review", pair in listed) for pair in changes)


def without_model(sets: Sequence[DataSet]) -> Outcomes:
    for data in sets:
        with opened() as ctx:
            saved = list(writes(data, ctx))
            yield from (*of_writes(saved), *of_reads(ctx, saved), *of_marks(ctx, saved, saved))
        yield from before_changes(data)


def with_played_model(sets: Sequence[DataSet], folder: Path) -> Outcomes:
    """The notes are all saved first, so that the model can be asked about them at once."""
    sample = random.Random(0)
    with opened() as ctx:
        saved = {data.name: list(writes(data, ctx, data.name)) for data in sets}
        judged = {
            name: [write for write in own if write.kind != "note" or sample.random() < _SAMPLED]
            for name, own in saved.items()
        }
        ids = [write.reply.id for own in judged.values() for write in own]
        with PlayedModel(folder, together=len(ids)) as model:
            failures = model.map(_enrich, ctx, ids)
        yield from (("replies used", failure is None) for failure in failures)
        for name, own in saved.items():
            yield from (*of_reads(ctx, own, name), *of_marks(ctx, own, judged[name], name))


def _enrich(ctx: Context, memory_id: int) -> str | None:
    with ctx.write() as tx:
        note = memories.require(tx, memory_id)
        job = jobs.add(tx, "enrich", note, claim_for=enrich.lease(ctx))
    return enrich.enrich_now(ctx, job, note)


def _changed_pairs(saved: Sequence[Write]) -> set[tuple[int, int]]:
    return {(write.old, write.reply.id) for write in saved if write.old}


def _is_ahead(ids: Sequence[int], change: Write) -> bool:
    return change.reply.id in ids and change.old not in ids[: ids.index(change.reply.id)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    datasets.add_arguments(parser, datasets.HELD_OUT)
    parser.add_argument("--played", type=Path, metavar="FOLDER", help="with a model that answers through these files")


def run(options: argparse.Namespace) -> None:
    sets, values = datasets.uncued_work(datasets.from_arguments(options)), defaultdict(list)
    for name, held in with_played_model(sets, options.played) if options.played else without_model(sets):
        values[name].append(held)
    rows = {name: {"Share": mean(own), "Of": str(len(own))} for name, own in values.items()}
    print_table("Changed facts", rows, digits=2)
