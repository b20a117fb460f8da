"""Credentials are made up here, in pieces, so that no scanner takes this file for a leak."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.text.secrets import redact
from tests.support.scripted_provider import ScriptedProvider
from tests.support.waiting import eventually

RANDOM = "q8Zk3Vb7Xw1Nc5Rt9Ym2Hd6Lp4Sf0GjAe7Ui"
GITHUB, AWS, PASSWORD = "ghp_" + RANDOM, "AKIA" + "Q8ZK3VB7XW1NC5RT", "m4uve" + "Otter9"
KEY_LINE = "-----{} OPENSSH PRIVATE" + " KEY-----"
SECRETS = [
    ("github_token", "{}", GITHUB),
    ("github_token", "{}", "github_pat_" + RANDOM + "_" + RANDOM),
    ("aws_access_key", "id={}", AWS),
    ("api_key", "aws_secret_access_key = {}", RANDOM + "/Ab+"),
    ("openai_key", "{}", "sk-proj-" + RANDOM),
    ("anthropic_key", "{}", "sk-ant-" + "api03-" + RANDOM),
    ("google_key", "https://maps.test/?key={}&v=2", "AIza" + RANDOM[:35]),
    ("slack_token", "{}", "xoxb-" + "1234567890-" + RANDOM),
    ("stripe_key", "{}", "sk_live_" + RANDOM),
    ("jwt", "{}", "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0." + RANDOM),
    ("token", "Authorization: Bearer {}", RANDOM),
    ("url_password", "postgres://ci:{}@db/app", PASSWORD),
    ("url_password", "redis://:{}@cache:6379", "p@ss" + PASSWORD),
    ("url_password", "amqp://bot:{}@broker/jobs", "a/b" + PASSWORD),
    ("password", "DB_PASSWORD={}", PASSWORD),
    ("password", '{{"password": "{}"}}', PASSWORD),
    ("password", "The admin password is {}.", PASSWORD),
    ("password", "mysql --password {} shop", PASSWORD),
    ("password", "curl -u admin:{} https://api.test", PASSWORD),
    ("secret", "client_secret: {}", RANDOM),
    ("api_key", "X-Api-Key: {}", RANDOM),
    ("api_key", "DATADOG_APP_KEY={}", RANDOM),
    ("api_key", "AccountName=a;AccountKey={};Suffix=b", RANDOM + "=="),
    ("token", "https://blob.test/a?sv=2&sig={}&sp=r", RANDOM),
    ("private_key", KEY_LINE.format("BEGIN") + "\n{}\n" + KEY_LINE.format("END"), RANDOM * 2),
    ("private_key", KEY_LINE.format("BEGIN") + "\\n{}", RANDOM * 2),
]
HARMLESS = [
    "Reverted 9fceb02d0ae598e95dc970b74767f19372d61af8 and 3ab77c1.",
    "Tenant 123e4567-e89b-12d3-a456-426614174000 is slow.",
    "image@sha256:" + "ab12" * 16,
    "token = request.headers.get('Authorization')",
    "password = os.environ['DB_PASSWORD']",
    "api_key: ${OPENAI_API_KEY}",
    "postgres://user:<password>@host/db and http://localhost:8080/a@b",
    "def check(password: str, token: Optional[str] = None): ...",
    "The password is hashed with argon2id, and the token is refreshed hourly.",
    "max_token=4096, sk-learn, the task-queue-worker-deployment-template",
    "git@github.com:acme/shop.git",
    "CACHE_KEY=orders_by_customer and primary_key=True and SORT_KEY=created_at",
    "idempotency_key=123e4567-e89b-12d3-a456-426614174000",
    "docker run -u 1000:1000 app",
    "-----BEGIN PUBLIC KEY-----\n" + RANDOM + "\n-----END PUBLIC KEY-----",
]


@pytest.mark.parametrize(("kind", "frame", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_a_secret_goes_and_the_words_around_it_stay(kind, frame, secret):
    redacted = redact(f"Before {frame.format(secret)} and after.")
    assert redacted.kinds == (kind,) and secret[-8:] not in redacted.text
    assert redacted.text.startswith("Before ") and redacted.text.endswith(" and after.")
    assert redact(redacted.text).text == redacted.text


@pytest.mark.parametrize("text", HARMLESS, ids=range(len(HARMLESS)))
def test_hashes_ids_and_code_are_left_alone(text):
    assert redact(text).text == text


@given(st.text(max_size=60), st.text(max_size=60), st.sampled_from(" \n\"'=(/"))
def test_a_token_is_found_in_any_surroundings_and_lines_keep_their_numbers(before, after, gap):
    text = f"{before}{gap}{GITHUB}{gap}{after}"
    assert RANDOM not in redact(text).text and redact(text).text.count("\n") == text.count("\n")


def test_no_field_of_any_write_takes_a_secret_to_the_store_a_log_or_the_model(
    no_embedder, serve, connect, cli, cleanup, stored_bytes, caplog, tmp_path
):
    caplog.set_level("DEBUG", "agent_memory")
    provider = cleanup.enter_context(ScriptedProvider())
    client = connect(serve(**provider.environ()).url)
    url = f"https://ci:{PASSWORD}@git.test/shop"
    fields = {"text": f"CI uses {GITHUB}.", "source": url, "tags": [AWS], "session": GITHUB}

    reply = client.call("ingest_memory", **fields)
    assert set(reply["redacted"]) == {"github_token", "url_password", "aws_access_key"} and "project" not in reply
    assert client.call("ingest_memory", text="Elsewhere.", project=AWS)["redacted"] == ["aws_access_key"]
    updated = client.call("update_memory", id=reply["id"], text=f"CI clones {url}.", tags=[GITHUB])
    assert set(updated["redacted"]) == {"url_password", "github_token"}
    assert client.call("load_document", name="env", text=f"TOKEN={GITHUB}", tags=[AWS])["redacted"]
    client.call("query_memory", question=f"Does CI clone with {GITHUB}?")
    (tmp_path / "notes.jsonl").write_text(json.dumps(fields | {"text": f"Imported {url}."}))
    cli("import", tmp_path / "notes.jsonl")
    eventually(lambda: "CI clones" in provider.prompts())

    everything = (provider.prompts() + caplog.text).lower().encode() + stored_bytes()
    assert b"git.test" in stored_bytes()
    assert not [secret for secret in (RANDOM, AWS, PASSWORD) if secret.lower().encode() in everything]
