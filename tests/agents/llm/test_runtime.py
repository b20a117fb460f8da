"""What each provider is sent, and how its answers and errors are read."""

import base64
import gc
import io
import json
import logging
import time
import weakref
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from agent_memory.agents import Evidence, ModelError
from agent_memory.agents.llm.catalog import check_choice, list_models
from agent_memory.config import load_settings
from agent_memory.records import ModelChoice
from agent_memory.text.budget import count_tokens
from tests.support.samples import NOTE, QUESTION
from tests.support.scripted_provider import ACCESS_TOKEN, API_KEY, SUMMARY, Raw

pytestmark = pytest.mark.usefixtures("provider")
EVIDENCE = [Evidence(4, NOTE), Evidence(9, "Imgproxy refuses originals above 30 megapixels.")]
CUT_SHORT = {"message": {"role": "assistant", "content": "{"}, "done": True, "done_reason": "length"}
each_provider = pytest.mark.parametrize("name", ["lmstudio", "ollama", "gemini"])


def failure(call, *arguments):
    with pytest.raises(ModelError) as caught:
        call(*arguments)
    return caught.value


@pytest.fixture
def root_log(caplog):
    """What reaches the root logger. caplog also listens on loggers that do not pass their records up."""
    handler = logging.StreamHandler(written := io.StringIO())
    caplog.set_level("DEBUG")
    logging.root.addHandler(handler)
    yield written
    logging.root.removeHandler(handler)


@pytest.fixture
def vertex(provider, tmp_path):
    """Settings for a service account whose tokens come from the scripted server."""
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "atelier", "client_email": "memory@atelier.example"}
    path = tmp_path / "account.json"
    path.write_text(json.dumps(account | {"private_key": key.decode(), "token_uri": f"{provider.url}/token"}))
    return {
        "GOOGLE_GENAI_USE_VERTEXAI": "true",
        "GOOGLE_APPLICATION_CREDENTIALS": str(path),
        "GOOGLE_CLOUD_LOCATION": "europe-west4",
        "GOOGLE_API_KEY": "",
    }


@each_provider
def test_each_agent_makes_one_constrained_call(gateway, provider, name):
    models = gateway(name)
    assert models.enrich(NOTE).summary == SUMMARY
    assert models.answer(QUESTION, EVIDENCE).citations == (4,)
    assert "megapixels" in models.consolidate(EVIDENCE).text
    asked = [
        (request.api, request.model, request.agent, request.schema["required"][0]) for request in provider.requests
    ]
    agents = [("IngestAgent", "summary"), ("QueryAgent", "answer"), ("ConsolidateAgent", "insight")]
    assert asked == [(name, "first", *agent) for agent in agents]
    assert provider.requests[1].schema["properties"]["sources"]["items"]["enum"] == [4, 9]
    assert not any(NOTE in request.system or request.body.get("tools") for request in provider.requests)


def test_lm_studio_gets_only_parameters_that_it_documents(gateway, provider):
    gateway(MODEL="liquid/lfm2.5-1.2b").enrich(NOTE)
    [request] = provider.requests
    assert (request.path, request.model) == ("/v1/chat/completions", "liquid/lfm2.5-1.2b")
    assert request.headers["authorization"] == f"Bearer {API_KEY}"
    assert request.body.keys() <= {"model", "messages", "temperature", "max_tokens", "response_format", "stream"}
    assert request.body["response_format"]["type"] == "json_schema"


def test_ollama_is_told_a_context_length_only_when_the_user_set_one(gateway, provider):
    gateway("ollama", MODEL="qwen3:4b").enrich(NOTE)
    gateway("ollama", MEMORY_MODEL_CONTEXT=8192).enrich(NOTE)
    default, chosen = (request.body for request in provider.requests)
    assert (default["model"], default["stream"], default["think"]) == ("qwen3:4b", False, False)
    assert (default["truncate"], default["shift"]) == (False, False)
    assert "num_ctx" not in default["options"] and chosen["options"]["num_ctx"] == 8192


def test_gemini_gets_its_key_in_a_header_and_a_schema_that_it_supports(gateway, provider):
    gateway("gemini").enrich(NOTE)
    [request] = provider.requests
    assert (request.path, request.headers["x-goog-api-key"]) == ("/v1beta/models/first:generateContent", API_KEY)
    assert request.body["generationConfig"]["responseMimeType"] == "application/json"
    assert "Length" not in json.dumps(request.schema)


def test_vertex_ai_is_called_in_the_accounts_project_with_its_token(gateway, provider, vertex, environ):
    assert gateway("gemini", **vertex).enrich(NOTE).summary == SUMMARY
    [request] = provider.requests
    place = "/v1beta1/projects/atelier/locations/europe-west4/publishers/google"
    assert request.path == f"{place}/models/first:generateContent"
    assert request.headers["authorization"] == f"Bearer {ACCESS_TOKEN}"
    provider.models = ["gemini-flash-latest", "imagen-4"]
    assert list_models(load_settings(environ | vertex), "gemini") == ["gemini-flash-latest"]


def test_missing_gemini_credentials_are_named_before_any_request(gateway, provider, vertex, tmp_path):
    assert "GOOGLE_API_KEY" in str(failure(gateway("gemini", GOOGLE_API_KEY="").enrich, NOTE))
    lost = vertex | {"GOOGLE_APPLICATION_CREDENTIALS": tmp_path / "lost.json"}
    assert "GOOGLE_APPLICATION_CREDENTIALS" in str(failure(gateway("gemini", **lost).enrich, NOTE))
    assert not provider.requests


@each_provider
def test_the_four_common_failures_are_told_apart_each_with_its_fix(gateway, provider, name):
    models, errors = gateway(name), []
    for provider.reply in (404, 401, Raw(429, {"error": "slow down"}, {"Retry-After": "40"})):
        errors.append(failure(models.enrich, NOTE))
    provider.switch_off()
    errors.append(failure(models.enrich, NOTE))
    assert [error.cause for error in errors] == ["model_not_found", "bad_key", "rate_limited", "not_running"]
    start = {"lmstudio": "lms server start", "ollama": "ollama serve", "gemini": "network"}[name]
    key = {"lmstudio": "LMSTUDIO_API_KEY", "ollama": "ollama signin", "gemini": "GOOGLE_API_KEY"}[name]
    assert all(fix in str(error) for error, fix in zip(errors, ["--list", key, "quota", start], strict=True))
    assert all(error.is_outage for error in errors) and len(provider.requests) == 3


@pytest.mark.parametrize(
    ("name", "response", "cause"),
    [
        ("lmstudio", Raw(400, {"error": {"message": "No models loaded. Please load a model"}}), "model_not_found"),
        ("lmstudio", Raw(200, {"error": "Unexpected endpoint or method. (POST /chat/completions)"}), "wrong_address"),
        ("lmstudio", Raw(200, b"<html>A router's login page</html>"), "wrong_address"),
        ("lmstudio", Raw(307, b"", {"Location": "/elsewhere"}), "wrong_address"),
        ("lmstudio", Raw(500, {"error": "Failed to parse: Invalid API key means model not found"}), "server_error"),
        ("lmstudio", Raw(200, {"choices": []}), "nonsense"),
        ("ollama", Raw(500, {"error": "model requires more system memory (9 GiB) than is available"}), "unavailable"),
        ("ollama", Raw(400, {"error": '"first" does not support chat'}), "rejected"),
        ("ollama", Raw(200, b'{"message": '), "nonsense"),
        ("gemini", Raw(200, {"promptFeedback": {"blockReason": "SAFETY"}}), "nonsense"),
        ("gemini", Raw(429, {"error": {"details": [{"retryDelay": "37s"}]}}), "rate_limited"),
    ],
)
def test_a_providers_own_way_of_failing_is_understood(gateway, provider, name, response, cause):
    provider.reply = response
    assert failure(gateway(name).enrich, NOTE).cause == cause


@pytest.mark.parametrize(("name", "setting"), [("lmstudio", "LMSTUDIO_API_KEY"), ("gemini", "GOOGLE_API_KEY")])
@pytest.mark.parametrize("key", ["mistyped-key", "pasted\u200bkey"])
def test_a_bad_key_reaches_neither_the_message_nor_the_log(gateway, root_log, name, setting, key):
    error = failure(gateway(name, **{setting: key}).enrich, NOTE)
    assert error.cause == "bad_key" and key not in f"{error}{root_log.getvalue()}"


@each_provider
def test_a_prompt_that_a_provider_repeats_reaches_neither_the_message_nor_the_log(gateway, provider, root_log, name):
    provider.reply = Raw(400, {"error": {"message": NOTE}})
    assert "Imgproxy" not in f"{failure(gateway(name).enrich, NOTE)}{root_log.getvalue()}"


@pytest.mark.parametrize(
    "message",
    [
        {"content": "", "reasoning_content": '{"summary": "Thumbnails are cached."}'},
        {
            "content": None,
            "tool_calls": [
                {
                    "id": "1",
                    "type": "function",
                    "function": {"name": "store", "arguments": '{"summary": "Thumbnails are cached."}'},
                }
            ],
        },
    ],
)
def test_json_outside_the_content_is_found(gateway, provider, message):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant"} | message}
    provider.reply = Raw(200, {"id": "1", "model": "first", "choices": [choice]})
    assert gateway().enrich(NOTE).summary == "Thumbnails are cached." and len(provider.requests) == 1


@each_provider
def test_prose_that_hit_the_token_limit_is_no_answer(gateway, provider, name):
    text = "Thumbnails are cached [Memory 4], but not"
    message = {"role": "assistant", "content": text}
    body = {
        "lmstudio": {"choices": [{"index": 0, "finish_reason": "length", "message": message}]},
        "ollama": {"message": message, "done": True, "done_reason": "length"},
        "gemini": {"candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": "MAX_TOKENS"}]},
    }
    provider.reply = Raw(200, body[name])
    assert "cut off" in str(failure(gateway(name).answer, QUESTION, EVIDENCE))


def test_a_server_without_constrained_json_is_asked_for_it_once(gateway, provider):
    provider.queue = [Raw(400, {"error": {"message": "response_format is not supported"}})]
    models = gateway()
    assert [models.enrich(NOTE).summary for _ in range(2)] == [SUMMARY] * 2
    assert [request.schema is not None for request in provider.requests] == [True, False, False]


def test_every_prompt_fits_the_context_with_room_for_the_reply(gateway, provider):
    long = "Imgproxy renders thumbnails. " + "缩略图 resized " * 9000 + "That was the conclusion."
    models = gateway(MEMORY_MODEL_CONTEXT=1024)
    provider.reply = "nothing"
    failure(models.enrich, long)
    failure(models.answer, long[:9000], [Evidence(number, long) for number in range(1, 11)])
    failure(models.consolidate, [Evidence(number, long, "2026-03-01") for number in range(1, 7)])
    assert len(provider.requests) == 3
    for request in provider.requests:
        assert count_tokens(request.system + request.prompt) + request.body["max_tokens"] <= 1024
        assert "Imgproxy renders" in request.prompt and "the conclusion" in request.prompt


@pytest.mark.parametrize(
    ("name", "overflow"),
    [
        ("lmstudio", Raw(400, {"error": {"message": "the request exceeds the available context size"}})),
        ("ollama", Raw(400, {"error": "the input length exceeds the context length"})),
        ("ollama", Raw(200, CUT_SHORT | {"prompt_eval_count": 4090, "eval_count": 6})),
    ],
)
def test_one_overflow_shortens_one_prompt_and_two_shorten_all_for_a_while(
    gateway, provider, monkeypatch, name, overflow
):
    models, later = gateway(name), time.monotonic() + 3600
    for provider.queue in ([overflow], [], [overflow], []):
        models.enrich(NOTE * 900)
    monkeypatch.setattr("agent_memory.agents.scheduling.time", SimpleNamespace(monotonic=lambda: later))
    models.enrich(NOTE * 900)
    full, short, *rest = (len(request.prompt) for request in provider.requests)
    assert full > 2 * short and rest == [full, full, short, short, full]


def test_the_newer_name_of_the_vertex_switch_is_read_and_wins(gateway, provider, vertex):
    gateway("gemini", **vertex | {"GOOGLE_GENAI_USE_VERTEXAI": "", "GOOGLE_GENAI_USE_ENTERPRISE": "1"}).enrich(NOTE)
    gateway("gemini", GOOGLE_GENAI_USE_VERTEXAI="true", GOOGLE_GENAI_USE_ENTERPRISE="false").enrich(NOTE)
    assert ["/projects/atelier/" in request.path for request in provider.requests] == [True, False]


@each_provider
def test_the_model_list_is_read_live(environ, provider, name):
    settings = load_settings(environ)
    provider.models = ["second", "nomic-embed-text", "first"]
    assert [model.removesuffix(":latest") for model in list_models(settings, name)] == ["first", "second"]
    check_choice(settings, ModelChoice(name, "first"))
    assert failure(check_choice, settings, ModelChoice(name, "third")).cause == "model_not_found"


def test_an_address_with_the_wrong_ending_works_all_the_same(gateway, provider):
    assert gateway(LMSTUDIO_API_BASE=provider.url).enrich(NOTE).summary == SUMMARY
    assert gateway("ollama", OLLAMA_API_BASE=f"{provider.url}/v1/").enrich(NOTE).summary == SUMMARY


def test_a_proxy_in_the_environment_gets_no_prompt_for_a_local_model(gateway, switched_off, monkeypatch):
    for variable in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("http_proxy", switched_off)
    assert gateway().enrich(NOTE).summary == SUMMARY


def test_media_goes_to_gemini_inline_and_to_no_other_provider(gateway, provider):
    picture = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
    assert failure(gateway("ollama").describe_media, picture, "image/png").cause == "unsupported"
    assert "20 MB" in str(failure(gateway("gemini").describe_media, bytes(20 * 2**20 + 1), "image/png"))
    assert gateway("gemini").describe_media(picture, "image/png") == f"{SUMMARY}\n\nScripted transcript"
    [request] = provider.requests
    sent = request.body["contents"][0]["parts"][0]["inlineData"]
    assert base64.urlsafe_b64decode(sent.pop("data")) == picture and list(sent.values()) == ["image/png"]


def test_answered_questions_do_not_pile_up_in_memory(gateway):
    class Library:
        clients = frozenset()

    agents, libraries = gateway(), []
    for _ in range(5):
        libraries.append(weakref.ref(library := Library()))
        agents.answer(QUESTION, EVIDENCE, library)
    gc.collect()
    assert [library() for library in libraries[:3]] == [None] * 3
