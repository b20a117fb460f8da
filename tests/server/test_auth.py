"""A token's limits hold in every tool and resource. A tool that is not listed here fails the first test."""

import json
import re

import pytest
from mcp.shared.exceptions import MCPError

pytestmark = pytest.mark.both_backends
MARK = "zyzzyva"
# Those of the till are stored first, so these are the ids that the vault and the global memory get later.
HIDDEN_IDS = range(4, 11)
QUESTION = "Which Redis cache holds prices?"
ANYWHERE = ({}, {"project": "vault"}, {"project": "global"}, {"project": "vaul"})


def everywhere(*calls):
    return [call | place for call in calls for place in ANYWHERE]


READS = {
    "search_memories": everywhere(
        {"query": QUESTION},
        {"query": QUESTION, "kind": "todo"},
        {"query": ""},
        {"query": "vault ledger", "include_inactive": True},
        {"query": "zyzyva", "mode": "keyword"},
    ),
    "query_memory": everywhere({"question": QUESTION}),
    "memory_stats": everywhere({}),
    "get_memories": [{"ids": [1, hidden], "history": True} for hidden in HIDDEN_IDS] + [{"ids": list(HIDDEN_IDS)}],
    "related_memories": everywhere({"entity": "Redis"}, {"id": 1, "depth": 3}) + [{"id": id_} for id_ in HIDDEN_IDS],
    "read_document": everywhere({}, {"name": "ledger.md"}, {"name": "ledger"}, {"name": "ledger.md", "lines": "1-3"}),
}
WRITES = {
    "ingest_memory": [
        *everywhere({"text": "The Redis cache of the vault holds 9 GB of prices.", "wait": False}),
        {"text": "By its source.", "source": "vault@main"},
        *({"text": f"In its place {id_}.", "supersedes": [id_], "wait": False} for id_ in HIDDEN_IDS),
    ],
    "update_memory": [{"id": id_} | how for id_ in HIDDEN_IDS for how in ({"text": "x"}, {"feedback": "misleading"})],
    "forget_memory": [{"id": id_, "undo": undo} for id_ in HIDDEN_IDS for undo in (True, False)]
    + everywhere({"document": "ledger.md"}),
    "maintain_memory": everywhere(
        *({"action": action, "apply": True} for action in ("merge_duplicates", "retention")),
        *({"action": action, "ids": [4, 5], "apply": True} for action in ("merge_duplicates", "retention", "promote")),
    ),
    "consolidate_memories": everywhere({}),
    "load_document": everywhere({"name": "ledger.md", "text": "Replaced."}),
}
RESOURCES = [f"memory://memories/{id_}" for id_ in HIDDEN_IDS] + [
    f"memory://projects/{project}/brief" for project in ("till", "vault", "global")
]


@pytest.fixture
def caller(provider, server, connect, cli):
    return lambda *words: connect(server.url, token=cli("token", "create", *words, "--rate", "9999").out.strip())


def fill_till(owner):
    for text in ("The till keeps prices in the Redis cache.", "The till empties its Redis cache at night."):
        owner.call("ingest_memory", text=text, project="till")
    assert owner.call("load_document", name="menu.md", text="# Menu\n\nSoup.", project="till")["id"] == 3


def fill_vault(owner):
    def save(text, project="vault", **more):
        owner.call("ingest_memory", text=text, project=project, tags=[MARK], occurred_at="2020-01-01", **more)

    save(f"The Redis cache of the vault holds 2 GB of prices ({MARK}).", kind="todo")
    save(f"The vault's Redis cache failed because {MARK} filled it with prices.", pinned=True)
    assert owner.call("consolidate_memories", project="vault")["consolidated"] == 2
    save(f"Everyone's Redis cache is named {MARK}.", project="global", pinned=True)
    save(f"The vault ledger is signed by {MARK}.", kind="decision")
    save(f"The vault ledger is signed by {MARK}!", kind="decision")
    loaded = owner.call("load_document", name="ledger.md", text=f"# {MARK}\n\nRedis cache prices.", project="vault")
    assert loaded["id"] == HIDDEN_IDS[-1]


def answers(client, calls):
    said = {}
    for tool, attempts in calls.items():
        for arguments in attempts:
            result = client.raw(tool, **arguments)
            # A link's strength grows with the caller's own searches.
            structured = re.sub(r'"strength": [\d.]+', "", json.dumps(result.structured_content))
            said[f"{tool} {arguments}"] = (result.content[0].text, structured)
    return said


def resources(client):
    said = {"listed": [str(resource.uri) for resource in client.portal.call(client.mcp.list_resources).resources]}
    for uri in RESOURCES:
        try:
            said[uri] = client.portal.call(client.mcp.read_resource, uri).contents[0].text
        except MCPError as error:
            said[uri] = str(error)
    return said


def hidden_state(owner):
    held = owner.call("get_memories", ids=list(HIDDEN_IDS), history=True)
    counts = owner.stats()["by_project"]
    return held, counts["vault"], counts["global"], owner.call("read_document", name="ledger.md", project="vault")


def test_a_limited_token_learns_and_changes_nothing_outside_its_projects(caller, provider):
    owner, limited = caller("owner"), caller("till", "--project", "till")
    assert {tool.name for tool in limited.tools()} == READS.keys() | WRITES.keys()
    fill_till(owner)
    # The token's own searches link what they return. A preview of retention writes those links down at once.
    for _ in range(2):
        answers(limited, READS)
    owner.call("maintain_memory", action="retention")
    without_vault = answers(limited, READS) | resources(limited)
    fill_vault(owner)
    assert MARK in json.dumps(answers(owner, {"search_memories": READS["search_memories"][:1]}))
    before = hidden_state(owner)
    provider.requests.clear()

    assert answers(limited, READS) | resources(limited) == without_vault
    assert MARK not in json.dumps(answers(limited, WRITES)) + provider.prompts()
    assert hidden_state(owner) == before


def test_a_read_only_token_reads_with_every_reading_tool_and_writes_with_none(caller):
    owner, reader = caller("owner"), caller("reader", "--read-only")
    fill_till(owner)
    fill_vault(owner)
    assert {tool.name for tool in reader.tools() if tool.annotations.read_only_hint} == READS.keys()
    before = hidden_state(owner)
    for tool, attempts in READS.items():
        assert not reader.raw(tool, **attempts[0]).is_error
    for tool, attempts in WRITES.items():
        assert "read-only" in reader.error(tool, **attempts[0])
    assert hidden_state(owner) == before
