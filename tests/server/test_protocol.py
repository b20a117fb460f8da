import json
import os
import subprocess
import sys

import pytest

from agent_memory.server.tools import TOOLS
from tests.support.node import FOLDER, needs_node

pytestmark = needs_node
CALLS = [
    ("ingest_memory", {"text": "Deploys use Helm, 缓存 🚀.", "pinned": True}),
    ("search_memories", {"query": "Helm"}),
    ("query_memory", {"question": "What do deploys use?"}),
    ("get_memories", {"ids": [1]}),
    ("update_memory", {"id": 1, "tags": ["ops"]}),
    ("related_memories", {"id": 1}),
    ("consolidate_memories", {}),
    ("maintain_memory", {"action": "retention"}),
    ("load_document", {"name": "log", "text": "one\ntwo\n"}),
    ("read_document", {"name": "log", "lines": "2"}),
    ("forget_memory", {"document": "log"}),
    ("memory_stats", {}),
]


@pytest.mark.parametrize(("sdk", "transport"), [(1, "http"), (2, "http"), (2, "stdio")])
def test_the_official_client_calls_every_tool(sdk, transport, serve, environ):
    stdio = {"command": [sys.executable, "-m", "agent_memory", "serve", "--stdio", "--project", "shop"]}
    target = stdio if transport == "stdio" else {"url": f"{serve().url}?project=shop"}
    order = target | {"sdk": sdk, "calls": [*CALLS, ("get_memories", {"ids": [99]})]}
    done = subprocess.run(
        ["node", FOLDER / "call-tools.js"],
        input=json.dumps(order).encode(),
        env=os.environ | environ,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()

    seen = json.loads(done.stdout)
    *results, refused = seen["results"]
    assert set(seen["tools"]) == set(TOOLS) == set(dict(CALLS))
    assert not seen["errors"] and not [result for result in results if result.get("isError")]
    [hit] = results[1]["structuredContent"]["results"]
    assert (hit["text"], hit["project"]) == (CALLS[0][1]["text"], "shop") and hit["text"] in seen["brief"]
    assert refused["isError"] and "99" in refused["content"][0]["text"]
