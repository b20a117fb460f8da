"""Evidence recall on SQLite, and on PostgreSQL after the same store has been moved there."""

import argparse
from collections import defaultdict
from contextlib import closing
from dataclasses import replace

from agent_memory.memory.admin.backups import move
from agent_memory.memory.recall.search import search
from agent_memory.schemas.search import SearchRequest
from agent_memory.store import Store
from benchmarks.support import datasets
from benchmarks.support.scores import CUTS, Scores, print_table
from benchmarks.support.scratch import filled
from tests.support.postgres import scratch_database

TOLERANCE = 0.02


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", help="a scratch server, such as one from deploy/local-postgres")
    datasets.add_arguments(parser)


def run(options: argparse.Namespace) -> list[str]:
    scores: defaultdict[str, Scores] = defaultdict(Scores)
    for data in datasets.from_arguments(options):
        with filled(data) as store, scratch_database(options.url) as url:
            settings = store.ctx.settings.model_copy(update={"db": url})
            move(store.ctx.settings, settings, lambda _: None)
            with closing(Store(settings)) as moved:
                for name, ctx in {"SQLite": store.ctx, "PostgreSQL": replace(store.ctx, store=moved)}.items():
                    for item in data.questions:
                        reply = search(ctx, SearchRequest(query=item.question, limit=max(CUTS)))
                        scores[name].add(item, store.keys_of(hit.id for hit in reply.results))
    rows = {name: own.means() for name, own in scores.items()}
    print_table("Evidence recall", rows)
    worse = [name for name, value in rows["PostgreSQL"].items() if rows["SQLite"][name] - value > TOLERANCE]
    return [f"PostgreSQL is worse at {name}." for name in worse]
