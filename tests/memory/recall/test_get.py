"""Fetching memories within what a client accepts."""

import json

import pytest

LONG = "".join(f'Line {number} says "café".\n' for number in range(3500))


def test_one_id_gives_all_of_its_text_and_the_client_is_told_to_accept_it(no_embedder, client):
    assert client.memory(client.save(LONG))["text"] == LONG
    [tool] = [tool for tool in client.tools() if tool.name == "get_memories"]
    assert tool.meta["anthropic/maxResultSizeChars"] > 2 * len(LONG)


def test_many_long_memories_come_whole_in_replies_that_a_client_shows(no_embedder, client):
    texts = {client.save(f"{number} {LONG[:15_000]}"): f"{number} {LONG[:15_000]}" for number in range(5)}
    arguments, read = {"ids": list(texts)}, {}
    while arguments:
        reply = client.call("get_memories", **arguments)
        assert len(json.dumps(reply, ensure_ascii=False)) < 50_000
        read |= {memory["id"]: memory["text"] for memory in reply["memories"]}
        arguments = reply.get("next")
    assert read == texts


@pytest.mark.parametrize("max_tokens", [20, 700])
def test_a_budget_pages_through_every_text(agent, max_tokens):
    texts = {agent.save(text): text for text in (LONG[:3000], "Short.", LONG[3000:5000])}
    arguments, read = {"ids": list(texts)}, dict.fromkeys(texts, "")
    while arguments:
        reply = agent.call("get_memories", max_tokens=max_tokens, **arguments)
        assert len(json.dumps(reply["memories"], ensure_ascii=False)) < max(4 * max_tokens, 500)
        for memory in reply["memories"]:
            read[memory["id"]] += memory["text"]
        arguments = reply.get("next")
    assert read == texts


def test_an_offset_past_the_end_is_refused(agent):
    assert "6 characters" in agent.error("get_memories", ids=[agent.save("Short.")], offset=6)
