from dataclasses import dataclass

import pytest

from agent_memory.memory.context import Context
from agent_memory.memory.recall.search import search
from agent_memory.memory.write import save
from agent_memory.schemas.search import SearchRequest
from agent_memory.schemas.write import IngestRequest


@dataclass
class Shelf:
    """Notes in, and searches out."""

    ctx: Context

    def add(self, text, **arguments):
        return self.add_all([text], **arguments)[0]

    def add_all(self, texts, **arguments):
        drafts = save.prepare(self.ctx, [IngestRequest.of(text=text, **arguments) for text in texts])
        with self.ctx.write() as tx:
            return [saved.memory.id for saved in save.commit_many(tx, drafts)]

    def search(self, query, **arguments):
        return search(self.ctx, SearchRequest.of(query=query, **arguments))

    def ids(self, query, **arguments):
        return [hit.id for hit in self.search(query, **arguments).results]

    def best(self, query, **arguments):
        return self.search(query, **arguments).results[0]


@pytest.fixture
def shelf(ctx):
    return Shelf(ctx)


@pytest.fixture
def shelf_of():
    """shelf_of(ctx), for a second process or another caller."""
    return Shelf
