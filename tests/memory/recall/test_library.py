"""The QueryAgent's tools: what they reach, when they end, and what a hosted model is not shown."""

import pytest

from tests.support.samples import GUIDE, NOTE, QUESTION
from tests.support.scripted_provider import HANG, Call, Raw, sensible

pytestmark = pytest.mark.usefixtures("provider", "no_embedder")
each_provider = pytest.mark.parametrize("name", ["lmstudio", "ollama", "gemini"])
OWNER = "The warehouse cluster belongs to Priya."
EPISODE = "Asked: why are old thumbnails shown?\nAnswer: Thumbnails stay cached in Varnish until it is purged."


@each_provider
def test_the_model_searches_follows_a_link_and_reads_a_document_then_must_answer(open_api, provider, name):
    api = open_api(MEMORY_PROVIDER=name)
    first, owner = api.save(NOTE), api.save(OWNER)
    linked = api.save("Imgproxy refuses originals above 30 megapixels.")
    document = api.load_document("guide.md", text=GUIDE).id
    provider.queue = [
        Call("search_memories", query="warehouse cluster"),
        Call("related_memories", id=first),
        Call("read_document", name="guide.md", lines="20-22"),
        {"answer": "Priya has the cluster, and the ledger is copied to cold storage.", "sources": [owner]},
    ]
    said = api.query_memory(QUESTION)
    assert (said.mode, set(said.citations)) == ("model", {owner, document})
    start, *_, third, last = provider.requests
    assert start.tools == ["search_memories", "related_memories", "read_document"] and start.schema is None
    searched, followed = (result["result"] for result in third.tool_results)
    assert OWNER in searched and f"[Memory {linked}]" in followed and OWNER not in followed
    assert len(provider.requests) == 4 and not last.tools and "guide.md, lines 20-22" in last.prompt
    assert {first, owner, linked, document} == set(last.schema["properties"]["sources"]["items"]["enum"])
    assert name != "gemini" or "c2lnbmVk" in str(third.body), "Gemini refuses a call without its signature"


@each_provider
def test_a_model_may_answer_from_one_lookup_and_one_that_repeats_it_gets_no_more(open_api, provider, name):
    api = open_api(MEMORY_PROVIDER=name)
    _, owner = api.save(NOTE), api.save(OWNER)
    again = Call("search_memories", query="warehouse")
    provider.queue = [again, {"answer": "Ask Priya.", "sources": [owner]}]
    assert api.query_memory(QUESTION).citations == (owner,)
    provider.reply = lambda request: again if request.tools else sensible(request)
    assert api.query_memory(QUESTION).mode == "model"
    assert [bool(request.tools) for request in provider.requests] == [True, True, True, True, False]


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("ollama", Raw(400, {"error": "registry.ollama.ai/library/first does not support tools"})),
        ("gemini", Raw(400, {"error": {"message": "Function calling is not enabled for models/first"}})),
        ("lmstudio", "Let me look that up for you."),
        ("lmstudio", Call("delete_everything")),
    ],
)
def test_a_model_that_cannot_call_tools_answers_after_one_round_and_is_not_offered_them_again(
    open_api, provider, name, reply
):
    api = open_api(MEMORY_PROVIDER=name)
    api.save(NOTE)
    provider.queue = [reply]
    assert [api.query_memory(QUESTION).mode for _ in range(2)] == ["model"] * 2
    assert [(bool(one.tools), bool(one.schema)) for one in provider.requests] == [(True, False), *[(False, True)] * 2]


def test_the_limit_of_three_holds_across_a_retry_and_the_deadline_ends_the_loop(open_api, provider):
    api = open_api()
    api.save(NOTE)
    provider.queue = [Call("search_memories", query="one"), 503]
    assert api.query_memory(QUESTION).mode == "model" and not provider.requests[-1].tools
    provider.queue = [Call("search_memories", query="one"), HANG]
    said = open_api(MEMORY_MODEL_WAIT=0.5).query_memory(QUESTION)
    assert said.mode == "extractive" and NOTE in said.answer and "did not answer" in said.note


@pytest.mark.both_backends
@pytest.mark.parametrize("limit", ["project", "token"])
def test_the_tools_see_nothing_outside_the_callers_project(api, provider, limit):
    api.save(NOTE, project="gallery")
    hidden = api.save(OWNER, project="vault")
    api.save("Priya is on leave.", project="vault")
    api.load_document("guide.md", text=GUIDE, project="vault")
    provider.queue = [
        Call("search_memories", query="warehouse cluster"),
        Call("related_memories", id=hidden),
        Call("read_document", name="guide.md", lines="1-30"),
    ]
    asker, where = (api, {"project": "gallery"}) if limit == "project" else (api.limited_to("gallery"), {})
    assert asker.query_memory(QUESTION, **where).mode == "model" and len(provider.requests) == 4
    sent = str([request.body for request in provider.requests])
    assert "Priya" not in sent and "cold storage" not in sent


def test_a_lookup_keeps_to_the_questions_time_and_a_bad_one_is_explained(api, provider):
    first = api.save(NOTE, occurred_at="2026-01-05")
    api.save(OWNER, occurred_at="2026-04-05")
    provider.queue = [Call("search_memories", query="warehouse"), Call("related_memories", id=first)]
    api.query_memory(QUESTION, as_of="2026-02-01")
    searched, followed = provider.requests[-1].tool_results
    assert "Nothing new" in searched["result"] and "earlier time" in followed["error"]
    for call in (
        Call("read_document", name="x", lines="many"),
        Call("search_memories", query=[1]),
        Call("related_memories"),
    ):
        provider.queue = [call]
        assert api.query_memory(QUESTION).mode == "model" and "error" in provider.requests[-1].tool_results[0]


@pytest.mark.parametrize(
    ("settings", "shown", "sent"),
    [
        ({"MEMORY_PROVIDER": "lmstudio"}, None, True),
        ({"MEMORY_PROVIDER": "ollama"}, None, True),
        ({"MEMORY_PROVIDER": "gemini", "MEMORY_SEND_SESSIONS": "on"}, None, True),
        ({"MEMORY_PROVIDER": "gemini"}, None, False),
        ({"MEMORY_PROVIDER": "ollama", "MODEL": "gpt-oss:120b-cloud"}, None, False),
        ({"MEMORY_PROVIDER": "ollama"}, {"remote_host": "https://ollama.example"}, False),
        ({"MEMORY_PROVIDER": "ollama"}, Raw(500, {"error": "no"}), False),
    ],
)
def test_a_hosted_model_reads_no_episode_or_commit_unasked_but_the_caller_does(
    open_api, provider, settings, shown, sent
):
    provider.facts = {"/api/show": shown} if shown else {}
    api = open_api(**settings)
    api.save(NOTE)
    episode, commit = api.save(EPISODE, kind="episode"), api.save("Move the warehouse to Zurich", kind="commit")
    provider.queue = [Call("search_memories", query="warehouse")]
    said = api.query_memory(QUESTION)
    bodies = str([request.body for request in provider.requests])
    assert said.mode == "model" and ("Varnish" in bodies, "Zurich" in bodies) == (sent, sent)
    if not sent:
        assert {episode, commit} < set(said.citations) and "Varnish" in said.answer and "Zurich" in said.answer
        assert "MEMORY_SEND_SESSIONS" in said.note


def test_with_only_episodes_for_evidence_a_hosted_model_is_not_called(open_api, provider):
    api = open_api(MEMORY_PROVIDER="gemini")
    api.save(EPISODE, kind="episode")
    said = api.query_memory(QUESTION)
    assert (said.mode, provider.requests) == ("extractive", []) and "Varnish" in said.answer
    assert said.note.count("MEMORY_SEND_SESSIONS") == 1
