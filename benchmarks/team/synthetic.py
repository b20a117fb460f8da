"""A store of any size, made without embedding each memory.

A memory is three runs of words from real notes and a number. Its token vectors are those of its runs, and its sentence
vector is their sum plus noise, so real questions find near and far neighbours as they would in a real store.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Connection, Table, TypeDecorator

from agent_memory.embedding.vectors import quantise, sentence_vectors
from agent_memory.memory.context import Context
from agent_memory.records import Embedding, Memory
from agent_memory.store.postgres import bulk
from agent_memory.store.queries.memories import digest
from agent_memory.store.tables import memories, passages, tags, vectors, vocabulary
from agent_memory.text.passages import Features
from agent_memory.text.terms import index_terms
from benchmarks.support import datasets

# Project n holds 1/n as many memories as the first, which holds 22% of them.
PROJECTS = 50
RARE_TAG, TAG_EVERY = "incident", 1000
_RUN_WORDS, _RUN_STEP = 8, 3
_SESSION_LENGTH = 20
# Against 1 for each of the three runs.
_NOISE = 0.7
_BATCH = 2000
_START = datetime(2025, 1, 1, tzinfo=UTC)
_YEAR_MICROSECONDS = 365 * 86_400 * 10**6


@dataclass(frozen=True)
class Run:
    text: str
    terms: list[str]
    embedding: Embedding


def read_sets(paths: Sequence[Path]) -> tuple[list[str], list[str]]:
    """The texts and the questions."""
    sets = datasets.load(paths)
    texts = [memory["text"] for data in sets for memory in data.memories.values()]
    return texts, [item.question for data in sets for item in data.questions]


def fill(ctx: Context, texts: Sequence[str], size: int) -> None:
    runs = _runs(ctx, texts)
    holders: Counter[str] = Counter()
    with ctx.write() as tx, bulk.bulk_load(tx.connection):
        for batch in _batches(runs, size, holders):
            for table, rows in batch.items():
                _copy(tx.connection, table, rows)
        counts = [{"term": term, "passages": count, "activity": 0} for term, count in holders.items()]
        _copy(tx.connection, vocabulary, counts)


def _runs(ctx: Context, texts: Sequence[str]) -> list[Run]:
    if not ctx.can_embed():
        raise SystemExit(ctx.embedder.problem)
    pieces = [
        " ".join(words[start : start + _RUN_WORDS])
        for words in map(str.split, texts)
        for start in range(0, max(1, len(words) - _RUN_WORDS + _RUN_STEP), _RUN_STEP)
    ]
    embedded = zip(pieces, ctx.embedder.embed(pieces), strict=True)
    return [Run(piece, index_terms(piece), embedding) for piece, embedding in embedded]


def _batches(runs: Sequence[Run], size: int, holders: Counter[str]) -> Iterator[dict[Table, list[dict[str, Any]]]]:
    random = np.random.default_rng(0)
    run_vectors = sentence_vectors([run.embedding.sentence for run in runs])
    shares = 1 / np.arange(1, PROJECTS + 1)
    projects = random.choice(PROJECTS, size // _SESSION_LENGTH + 1, p=shares / shares.sum()) + 1
    blank = _stored(memories, asdict(Memory(id=0, text="", occurred_at=_START, created_at=_START, updated_at=_START)))
    no_cues = asdict(Features())
    for first in range(1, size + 1, _BATCH):
        ids = range(first, min(first + _BATCH, size + 1))
        picks = random.integers(len(runs), size=(len(ids), 3))
        noise = random.standard_normal((len(ids), run_vectors.shape[1]), np.float32)
        sums = run_vectors[picks].sum(axis=1) + noise * _NOISE / np.sqrt(noise.shape[1])
        sentences = quantise(sums)
        numbers = random.integers(10**5, 10**5 + size // 5 + 1, size=len(ids))
        batch: dict[Table, list[dict[str, Any]]] = {memories: [], tags: [], passages: [], vectors: []}
        for id_, pick, sentence, number in zip(ids, picks.tolist(), sentences, numbers.tolist(), strict=True):
            own = [runs[index] for index in pick]
            text = f"{' '.join(run.text for run in own)} {number}"
            terms = [*own[0].terms, *own[1].terms, *own[2].terms, str(number)]
            holders.update({"", *terms})
            moment = blank["created_at"] + id_ * _YEAR_MICROSECONDS // size
            shared = {"id": id_, "digest": digest(text)}
            memory = blank | shared | dict.fromkeys(("occurred_at", "created_at", "updated_at"), moment)
            session = id_ // _SESSION_LENGTH
            memory |= {"text": text, "project": f"project-{projects[session]}", "session": f"session-{session}"}
            if id_ % TAG_EVERY == 0:
                memory["tags"] = json.dumps([RARE_TAG])
                batch[tags].append({"memory_id": id_, "tag": RARE_TAG})
            batch[memories].append(memory)
            span = no_cues | {"revision": 1, "position": 0, "start_char": 0, "end_char": len(text)}
            batch[passages].append(shared | span | {"memory_id": id_, "terms": " ".join(terms), "hints": ""})
            blobs = {"sentence": sentence.tobytes(), "tokens": b"".join(run.embedding.tokens for run in own)}
            batch[vectors].append(blobs | {"id": id_, "passage_id": id_, "model": own[0].embedding.model})
        yield batch


def _stored(table: Table, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values as the database holds them."""
    kinds = {column.name: column.type for column in table.columns}
    return {
        name: kinds[name].process_bind_param(value, None) if isinstance(kinds[name], TypeDecorator) else value
        for name, value in values.items()
    }


def _copy(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    names = table.columns.keys()
    bulk.copy_rows(connection, table, ([row.get(name) for name in names] for row in rows))
