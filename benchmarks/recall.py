"""Evidence recall of search_memories, beside standard methods and other tools, on the same texts and embedder."""

import argparse
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from statistics import mean

import numpy as np

from agent_memory.embedding.vectors import cosines
from agent_memory.memory.recall.search import search
from agent_memory.schemas.search import SearchRequest
from agent_memory.text.terms import index_terms, query_terms
from benchmarks import peers
from benchmarks.peers import mem0_peer, service
from benchmarks.support import chart, datasets
from benchmarks.support.datasets import DataSet, Item
from benchmarks.support.scores import CUTS, Scores, print_table
from benchmarks.support.scratch import cached_embedder, filled

OURS = "agent-memory"
# By method and question, the keys of each hit.
Answers = dict[str, list[list[set[str]]]]
# The usual constant of reciprocal rank fusion, and the length of the lists that it fuses.
_FUSION_K, _FUSED = 60, 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    datasets.add_arguments(parser)
    peers.add_arguments(parser)
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw recall at 5 into this SVG or PNG")
    parser.add_argument("--model", help="another embedding model, for all but the other tools")


def run(options: argparse.Namespace) -> None:
    scores: defaultdict[str, Scores] = defaultdict(Scores)
    confidence: defaultdict[str, list[str]] = defaultdict(list)
    for data in datasets.from_arguments(options):
        answers = _baselines(data, options.model)
        for peer in (mem0_peer, service) if options.peers else ():
            answers |= peer.answers(peers.environment(options, peer.NAME), data)
        for method, found in (answers | _ours(data, options.model, confidence)).items():
            for item, hits in zip(data.questions, found, strict=True):
                scores[method].add(item, [keys for keys in hits if any(data.shows(item, key) for key in keys)])
    rows = {method: own.means() for method, own in scores.items()}
    print_table("Evidence recall", rows)
    verdicts = ("confident", "weak", "no hits")
    shares = {kind: {name: mean(one == name for one in said) for name in verdicts} for kind, said in confidence.items()}
    if shares:
        print_table("Confidence", shares, digits=2)
    if options.chart:
        chart.draw(rows, OURS, options.chart)


def _ours(data: DataSet, model: str | None, confidence: defaultdict[str, list[str]]) -> Answers:
    answers: Answers = defaultdict(list)
    with filled(data, model) as store:
        for item in data.questions:
            reply = search(store.ctx, _request(data, item, "keyword"))
            answers[f"{OURS}, no embedder"].append(store.keys_of(hit.id for hit in reply.results))
        for item in data.questions + data.off_topic:
            reply = search(store.ctx, _request(data, item, "hybrid"))
            verdict = "weak" if reply.weak else "confident" if reply.results else "no hits"
            if data.kind == "notes":
                confidence[f"{item.family}, {'real' if item.evidence else 'off topic'}"].append(verdict)
            if item.evidence:
                answers[OURS].append(store.keys_of(hit.id for hit in reply.results))
    return answers


def _request(data: DataSet, item: Item, mode: str) -> SearchRequest:
    limit = max(CUTS) if data.kind == "locomo" else 5
    return SearchRequest.of(query=item.question, files=item.files, until=item.until, limit=limit, mode=mode)


def _baselines(data: DataSet, model: str | None) -> Answers:
    """They get a memory's cues and files, and a task's files, as more text."""
    embedder = cached_embedder(model)
    keys, texts = list(data.memories), list(data.plain_texts().values())
    stored = [embedding.sentence for embedding in embedder.embed(texts)]
    vectors = [embedder.encode_query(item.plain_text).sentence for item in data.questions]
    by_vector = np.argsort(-cosines(stored, *vectors), axis=1).tolist()
    by_words = _bm25(texts, [item.plain_text for item in data.questions])
    for lists in (by_vector, by_words):
        lists[:] = (
            list(islice((place for place in places if data.shows(item, keys[place])), _FUSED))
            for item, places in zip(data.questions, lists, strict=True)
        )
    ranked = {"vectors alone": by_vector, "BM25": by_words, "rank fusion": list(map(_fused, by_words, by_vector))}
    return {name: [[{keys[place]} for place in places] for places in own] for name, own in ranked.items()}


def _bm25(texts: Sequence[str], questions: Sequence[str]) -> list[list[int]]:
    """FTS5's, on our terms: stemmed, and without stop words in the question."""

    def plain(terms: Sequence[str]) -> list[str]:
        return [term.encode().hex() for term in terms]

    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE texts USING fts5(terms)")
        rows = enumerate(" ".join(plain(index_terms(text))) for text in texts)
        index.executemany("INSERT INTO texts (rowid, terms) VALUES (?, ?)", rows)
        best = "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY rank"
        queries = (" OR ".join(plain(query_terms(question))) for question in questions)
        return [[place for (place,) in index.execute(best, (query,))] if query else [] for query in queries]


def _fused(*lists: Sequence[int]) -> list[int]:
    points: Counter[int] = Counter()
    for places in lists:
        points.update({place: 1 / (_FUSION_K + rank) for rank, place in enumerate(places, 1)})
    return [place for place, _ in points.most_common()]
