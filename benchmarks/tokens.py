"""Tokens that a search returns, against tokens stored, by the server's own estimate of 3.5 bytes a token."""

import argparse
import json
from statistics import median

from agent_memory.memory.recall.search import search
from agent_memory.schemas.search import SearchRequest
from agent_memory.server.tools import TOOLS
from agent_memory.text.budget import count_tokens
from benchmarks.support import datasets
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import filled

add_arguments = datasets.add_arguments


def run(options: argparse.Namespace) -> None:
    rows = {}
    for data in datasets.from_arguments(options):
        with filled(data) as store:
            replies = [search(store.ctx, SearchRequest(query=item.question)) for item in data.questions]
        stored = sum(count_tokens(memory["text"]) for memory in data.memories.values())
        structured = [count_tokens(_compact(reply.structured())) for reply in replies]
        rows[data.name] = {
            "stored": stored,
            "a reply as text, median": median(count_tokens(reply.readable()) for reply in replies),
            "as JSON, median": median(structured),
            "as JSON, most": max(structured),
            "JSON against stored": f"{median(structured) / stored:.1%}",
        }
    print_table("Tokens", rows, digits=0)
    definitions = [[tool.name, tool.description, tool.input_schema()] for tool in TOOLS.values()]
    print(f"\nThe {len(TOOLS)} tool definitions take {len(_compact(definitions)):,} characters.")


def _compact(content: object) -> str:
    return json.dumps(content, ensure_ascii=False, separators=(",", ":"))
