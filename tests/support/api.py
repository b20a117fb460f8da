"""The Python API, with shorthands for the calls that tests make most."""

from copy import copy
from dataclasses import replace

from agent_memory import AgentMemory
from agent_memory.memory.write import save
from agent_memory.records import Access
from agent_memory.schemas.write import IngestRequest


class Api(AgentMemory):
    def save(self, text, **arguments):
        return self.ingest_memory(text, wait=False, **arguments).id

    def get(self, memory_id):
        return self.get_memories([memory_id]).memories[0]

    def hits(self, query, **arguments):
        return self.search_memories(query, **arguments).results

    def best(self, query, **arguments):
        return self.hits(query, **arguments)[0]

    def ids(self, query, **arguments):
        return [hit.id for hit in self.hits(query, **arguments)]

    def texts(self, query, **arguments):
        return [hit.text for hit in self.hits(query, **arguments)]

    def related(self, **arguments):
        return [hit.id for hit in self.related_memories(**arguments).results]

    # The rest reaches behind the public API.

    @property
    def ctx(self):
        """The use cases' context, for a test that stages a race, damages the store or runs one background task."""
        return self._context

    def limited_to(self, *projects, can_write=True):
        """The same store, as the holder of a token named "guest" for these projects sees it."""
        limited = copy(self)
        limited._app = copy(self._app)
        limited._app.context = replace(self.ctx, access=Access("guest", frozenset(projects), can_write))
        return limited

    def save_batch(self, texts, **arguments):
        """Many notes in one transaction, which is quicker than a call for each."""
        drafts = save.prepare(self.ctx, [IngestRequest.of(text=text, **arguments) for text in texts])
        with self.ctx.write() as tx:
            return [saved.memory.id for saved in save.commit_many(tx, drafts)]
