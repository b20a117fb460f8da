import inspect
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from typing import get_args, get_type_hints

import pytest

from agent_memory import AgentMemory, AgentMemoryError, InvalidInputError, NotFoundError
from agent_memory.server.tools import TOOLS
from tests.support.waiting import eventually


@pytest.fixture
def memory(environ, cleanup, tmp_path):
    settings = environ | {"MEMORY_ALLOWED_DIRS": str(tmp_path)}
    return cleanup.enter_context(AgentMemory(project="Shop", settings=settings))


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_each_tool_is_a_method_with_its_arguments_and_its_reply(tool):
    method = getattr(AgentMemory, tool.name)
    hints = get_type_hints(method)
    options = get_type_hints(get_args(hints["options"])[0]) if "options" in hints else {}
    assert {*inspect.signature(method).parameters, *options} - {"self", "options"} == set(
        tool.operation.request.model_fields
    )
    assert hints["return"] is tool.operation.reply


@pytest.mark.both_backends
def test_every_method_works_in_the_default_project(memory, tmp_path):
    saved = memory.ingest_memory("Deploys go through ArgoCD.", kind="decision", occurred_at=date(2026, 3, 1))
    other = memory.ingest_memory("Deploys go through Jenkins.", project="blog")
    assert (saved.project, other.project) == ("shop", "blog")
    assert [hit.id for hit in memory.search_memories("how do deploys go out?").results] == [saved.id]
    assert memory.query_memory("What do deploys go through?").citations == (saved.id,)
    assert memory.update_memory(saved.id, pinned=True).version == 2
    assert memory.get_memories(saved.id).memories[0].occurred_at.date() == date(2026, 3, 1)
    assert memory.brief().ids == (saved.id,)
    assert [hit.id for hit in memory.related_memories(entity="ArgoCD").results] == [saved.id]
    assert memory.consolidate_memories().consolidated == 0
    assert memory.maintain_memory("retention").action == "retention"
    (tmp_path / "notes.txt").write_text("one\ntwo\nthree\n")
    assert memory.load_document(path=tmp_path / "notes.txt").project == "shop"
    assert "two" in memory.read_document("notes.txt", lines=(2, 2)).text
    memory.forget_memory(saved.id)
    assert memory.memory_stats().total_memories == 0


def test_failures_are_exceptions_that_name_the_cause(memory):
    with pytest.raises(InvalidInputError, match="Did you mean `limit`"):
        memory.search_memories("x", limt=3)
    with pytest.raises(NotFoundError, match="99"):
        memory.get_memories([99])
    memory.close()
    with pytest.raises(AgentMemoryError, match="closed"):
        memory.memory_stats()


def test_threads_share_one_object_beside_a_server(memory, client):
    with ThreadPoolExecutor(4) as pool:
        ids = list(pool.map(lambda number: memory.ingest_memory(f"Ticket T-{number} is open.").id, range(8)))
    assert len(set(ids)) == client.stats()["total_memories"] == 8


def test_in_the_background_the_servers_chores_run(environ, tmp_path):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox" / "note.md").write_text("The pager rota changes on Mondays.")
    settings = environ | {"MEMORY_INBOX": str(tmp_path / "inbox")}
    with AgentMemory(tmp_path / "other.db", settings=settings, background=True) as memory:
        eventually(lambda: memory.search_memories("pager rota").results)
    assert (tmp_path / "other.db").exists()


def test_the_package_imports_nothing_and_a_search_imports_no_agents(environ):
    script = """
import sys, agent_memory
assert not {"pydantic", "typing"} & set(sys.modules)
agent_memory.AgentMemory
from agent_memory.cli.main import cli
cli(["search", "anything", "--mode", "keyword"], standalone_mode=False)
assert not {"google.adk", "litellm", "mcp", "streamlit"} & set(sys.modules)
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environ | {"MEMORY_PROVIDER": "lmstudio"}, check=True
    )


def test_a_program_can_save_and_search_as_it_exits(environ):
    script = """
import atexit
from agent_memory import AgentMemory

memory = AgentMemory()
memory.search_memories("anything")

@atexit.register
def finish():
    memory.ingest_memory("The cafeteria serves soup on Fridays.", wait=False)
    print(memory.search_memories("what is there for lunch?").results[0].id)
"""
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | environ, capture_output=True, text=True)
    assert done.stdout == "1\n", done.stderr
