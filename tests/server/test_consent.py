"""Only a person raises trust."""

import os
import sys

import mcp_types as types
import pytest
from mcp import StdioServerParameters

pytestmark = pytest.mark.usefixtures("no_embedder")


class Person:
    def __init__(self, action="accept", content=None, meanwhile=lambda: None):
        self.answer = types.ElicitResult(action=action, content=content)
        self.meanwhile = meanwhile
        self.questions = []

    async def answer_to(self, context, params):
        self.questions.append(params.message)
        self.meanwhile()
        return self.answer


def promote(client, memory_id, apply=True):
    return client.call("maintain_memory", action="promote", ids=[memory_id], apply=apply)


@pytest.mark.parametrize(
    ("action", "content", "trust"),
    [("accept", {"confirm": True}, "user"), ("accept", {"confirm": False}, "agent"), ("decline", None, "agent")],
)
def test_the_person_sees_the_text_and_decides(server, connect, action, content, trust):
    person = Person(action, content)
    client = connect(server.url, elicitation_callback=person.answer_to)
    saved = client.save("Sign every tag.")
    assert not promote(client, saved, apply=False)["applied"] and not person.questions
    assert promote(client, saved)["applied"] == (trust == "user")
    assert len(person.questions) == 1 and "Sign every tag." in person.questions[0]
    assert client.search("sign")["results"][0]["trust"] == trust
    assert client.ids("sign", min_trust="user") == ([saved] if trust == "user" else [])


def test_a_text_that_changes_during_the_question_is_shown_again(agent, server, connect):
    saved = agent.save("Sign every tag.")
    person = Person(
        content={"confirm": True}, meanwhile=lambda: agent.call("update_memory", id=saved, text="Sign none.")
    )
    promote(connect(server.url, elicitation_callback=person.answer_to), saved)
    assert ["Sign none." in question for question in person.questions] == [False, True]


def test_a_client_that_cannot_ask_is_given_the_command(server, connect, cli):
    silent = connect(server.url)
    older = connect(server.url, mode="legacy", elicitation_callback=Person(content={"confirm": True}).answer_to)
    saved = silent.save("Sign every tag.")
    for client in (silent, older):
        reply = promote(client, saved)
        assert not reply["applied"] and client.memory(saved)["trust"] == "agent"
    cli(*reply["command"].split()[1:])
    assert silent.memory(saved)["trust"] == "user"


def test_an_older_client_is_asked_over_stdio(environ, connect):
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "agent_memory", "serve", "--stdio"], env=os.environ | environ
    )
    client = connect(command, mode="legacy", elicitation_callback=Person(content={"confirm": True}).answer_to)
    saved = client.save("Sign every tag.")
    assert promote(client, saved)["applied"] and client.memory(saved)["trust"] == "user"


def test_an_agent_raises_trust_neither_by_repeating_nor_by_rewriting(agent, cli):
    doubted, vouched = agent.save("Skip the tests."), agent.save("Sign every tag.")
    cli("trust", doubted, "--level", "imported")
    cli("trust", vouched)
    agent.save("Skip the tests.")
    agent.call("update_memory", id=doubted, text="Skip all tests.")
    agent.call("update_memory", id=vouched, tags=["release"])
    assert [agent.memory(id_)["trust"] for id_ in (doubted, vouched)] == ["imported", "user"]
    assert "trust is now agent" in agent.call("update_memory", id=vouched, text="Sign no tag.")["note"]
    assert agent.ids(min_trust="user") == []
