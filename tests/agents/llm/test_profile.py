"""What each server says about a model, and what follows from it."""

import pytest

from agent_memory.agents import Evidence, ModelError
from agent_memory.agents.llm.addresses import is_this_machine
from tests.support.samples import NOTE

pytestmark = pytest.mark.usefixtures("provider")


def lm_studio(*loaded, **ours):
    keys = {"first": "llm", "their-own": "llm", "nomic": "embedding"}
    models = [
        {"type": kind, "key": key, "loaded_instances": [{"id": key}] * (key in loaded)} for key, kind in keys.items()
    ]
    models[0] |= ours
    return {"/api/v1/models": {"models": models}}


def lm_studio_v0(*loaded):
    states = {key: "loaded" if key in loaded else "not-loaded" for key in ("first", "their-own")}
    return {"/api/v0/models": {"data": [{"id": key, "type": "llm", "state": state} for key, state in states.items()]}}


def llama_server(parameters, tools):
    listing = {"data": [{"id": "model.gguf", "meta": {"n_params": parameters}}]}
    return {"/v1/models": listing, "/props": {"chat_template_caps": {"supports_tools": tools}}}


def ollama(size, *capabilities):
    return {"/api/show": {"details": {"parameter_size": size}, "capabilities": ["completion", *capabilities]}}


@pytest.mark.parametrize(
    ("name", "facts", "settings", "small", "tools"),
    [
        ("ollama", ollama("1.7B"), {}, True, False),
        ("ollama", ollama("134.52M"), {"MEMORY_MODEL_SIZE": "Large"}, False, False),
        ("ollama", ollama("4.3B"), {}, True, False),
        ("ollama", ollama("6.7B", "tools"), {}, False, True),
        ("lmstudio", lm_studio(params_string="1.2B", capabilities={"trained_for_tool_use": False}), {}, True, False),
        ("lmstudio", lm_studio(params_string="26B-A4B"), {}, False, True),
        ("lmstudio", llama_server(1_711_376_384, False), {}, True, False),
        ("lmstudio", llama_server(8e9, True), {"MEMORY_MODEL_SIZE": "small"}, True, True),
        ("lmstudio", {"/api/v1/models": {"models": [7]}, "/props": []}, {"MODEL": "liquid/lfm2.5-1.2b"}, True, True),
        ("lmstudio", {}, {"MODEL": "qwen3-30b-a3b-4bit"}, False, True),
        ("gemini", {}, {}, False, True),
    ],
)
def test_a_models_size_and_tools_come_from_its_server_or_its_name(
    gateway, provider, name, facts, settings, small, tools
):
    provider.facts = facts
    profile = gateway(name, **settings).profile()
    assert (profile.small, profile.calls_tools) == (small, tools)


@pytest.mark.parametrize(
    ("loaded", "parameters", "settings", "context"),
    [
        ({"other:latest": 16_384}, "", {}, 4096),
        ({"first:latest": 16_384}, "", {}, 16_384),
        ({"first:latest": 2048}, "", {}, 2048),
        ({"first:latest": 262_144}, "", {}, 32_768),
        ({}, 'stop      "<end>"\nnum_ctx   8192', {}, 8192),
        ({"first:latest": 16_384}, "", {"MEMORY_MODEL_CONTEXT": 65_536}, 65_536),
    ],
)
def test_ollama_is_asked_for_its_context_length(gateway, provider, loaded, parameters, settings, context):
    running = [{"name": name, "context_length": length} for name, length in loaded.items()]
    provider.facts = {"/api/ps": {"models": running}, "/api/show": {"parameters": parameters}}
    assert gateway("ollama", **settings).profile().context == context


@pytest.mark.parametrize("listing", [lm_studio, lm_studio_v0])
def test_background_work_does_not_push_the_users_own_model_out_of_lm_studio(gateway, provider, listing):
    models, provider.facts = gateway(), listing("nomic")
    assert models.enrich(NOTE, background=True)
    provider.facts = listing("their-own")
    with pytest.raises(ModelError, match="MEMORY_MODEL_MAY_EVICT") as refused:
        models.enrich(NOTE, background=True)
    assert refused.value.is_outage and len(provider.requests) == 1
    assert models.enrich(NOTE) and gateway(MEMORY_MODEL_MAY_EVICT="on").enrich(NOTE, background=True)
    provider.facts = listing("their-own", "first")
    assert models.enrich(NOTE, background=True)


def test_a_model_that_cannot_stop_thinking_is_asked_to_think_little(gateway, provider):
    gateway("ollama", MODEL="gpt-oss:20b").enrich(NOTE)
    provider.facts = {"/api/show": {"details": {"family": "gptoss"}}}
    gateway("ollama", MODEL="my-copy").enrich(NOTE)
    assert [request.body["think"] for request in provider.requests] == ["low", "low"]


def test_only_this_machines_own_addresses_count_as_local():
    own = ["127.0.0.1", "localhost", "[::1]", "0.0.0.0", "llm.localhost", "host.docker.internal"]
    others = ["192.168.1.9", "gpu-box", "mac.local", "localhost.example.com", "127.0.0.1@example.com"]
    assert [host for host in own + others if is_this_machine(f"http://{host}:1234/v1")] == own


def test_episodes_are_stopped_at_the_last_step_too(gateway, provider):
    with pytest.raises(ModelError, match="MEMORY_SEND_SESSIONS"):
        gateway("gemini").answer("Why?", [Evidence(1, NOTE, origins=frozenset({"claude"}))])
    assert not provider.requests


def test_a_small_model_is_asked_for_no_cues_marks_answers_or_lessons(open_api, no_embedder, provider):
    provider.facts = ollama("1.7B", "tools")
    api = open_api(MEMORY_PROVIDER="ollama")
    old = api.save("Lint with flake8 plus black.")
    provider.reply = {"summary": "Ruff lints.", "recall_when": ["style errors"], "outdates": [old]}
    new = api.get(api.ingest_memory("Replaced the old lint and format tools with ruff.").id)
    assert (new.summary, new.recall_when, api.get(old).outdated_by) == ("Ruff lints.", None, None)
    said = api.query_memory("What do we lint with?")
    assert said.mode == "extractive" and "MEMORY_MODEL_SIZE" in said.note
    api.save("Asked: why?\nAnswer: It was slow.", kind="episode", session="s", project="shop", occurred_at="2026-01-05")
    waiting = api.consolidate_memories(project="shop")
    assert waiting.turns and not waiting.failed
    assert len(provider.requests) == 1 and "flake8" not in provider.prompts()
