"""Fixtures: the tools as an agent calls them, and what they leave in the store's files."""

import subprocess
import sys
from datetime import timedelta

import pytest

from agent_memory import AgentMemoryError
from agent_memory.records import now
from agent_memory.store.queries import memories


class Caller:
    """The Python API, with each reply as the JSON that an MCP client gets."""

    def __init__(self, api):
        self.api, self.ctx = api, api.ctx

    def limited_to(self, *projects, can_write=True):
        return Caller(self.api.limited_to(*projects, can_write=can_write))

    def reply(self, tool, /, **arguments):
        return getattr(self.api, tool)(**arguments)

    def call(self, tool, /, **arguments):
        return self.reply(tool, **arguments).structured()

    def error(self, tool, /, **arguments):
        with pytest.raises(AgentMemoryError) as refused:
            self.call(tool, **arguments)
        return str(refused.value)

    def ingest(self, text, **arguments):
        return self.call("ingest_memory", text=text, wait=False, **arguments)

    def save(self, text, **arguments):
        return self.ingest(text, **arguments)["id"]

    def hits(self, query="", **arguments):
        return self.call("search_memories", query=query, **{"limit": 50} | arguments)["results"]

    def ids(self, query="", **arguments):
        return [hit["id"] for hit in self.hits(query, **arguments)]

    def memory(self, memory_id, **arguments):
        return self.call("get_memories", ids=[memory_id], **arguments)["memories"][0]

    def marks(self):
        return {hit["id"]: hit["outdated_by"] for hit in self.hits() if "outdated_by" in hit}

    def related(self, **arguments):
        return [hit["id"] for hit in self.call("related_memories", **arguments)["results"]]

    def backdate(self, memory_id, **days_ago):
        with self.ctx.write() as tx:
            moments = {name: now() - timedelta(days=days) for name, days in days_ago.items()}
            memories.change(tx, memories.require(tx, memory_id), **moments)


@pytest.fixture
def agent(no_embedder, api):
    return Caller(api)


@pytest.fixture
def full_agent(api):
    return Caller(api)


@pytest.fixture
def stored_bytes(tmp_path):
    """Read by another process: to close the file in this one would drop SQLite's locks on it."""
    script = "import sys; from glob import glob; "
    script += "[sys.stdout.buffer.write(open(name, 'rb').read()) for name in glob('*.db') + glob('*-wal')]"
    return lambda: subprocess.check_output([sys.executable, "-S", "-c", script], cwd=tmp_path / "store").lower()
