"""Credentials are generated or put together here, so that no scanner takes this file for a leak."""

import json
import random
import re
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.text.secrets import Redactor, redact, redact_in_parts
from benchmarks import redaction
from tests.support.scripted_provider import ScriptedProvider
from tests.support.waiting import eventually

RANDOM = "".join(random.Random(12).choices(string.ascii_letters + string.digits, k=100))
KEY, PASSWORD = RANDOM[:32], "m4uve" + "Otter9"
HASH = random.Random(12).randbytes(20).hex()
UUID = "123e4567-e89b-12d3-a456-426614174000"
GITHUB, AWS = "ghp_" + RANDOM[:36], "AKIA" + RANDOM[:16].upper()
KEY_LINE = "-----{} OPENSSH PRIVATE" + " KEY-----"
TOKENS = [
    ("agent_memory_token", "amem_" + HASH + HASH[:8]),
    ("github_token", GITHUB),
    ("github_token", "github_pat_" + RANDOM[:22] + "_" + RANDOM[:59]),
    ("gitlab_token", "glpat-" + RANDOM[:20]),
    ("aws_access_key", AWS),
    ("openai_key", "sk-proj-" + RANDOM),
    ("anthropic_key", "sk-ant-" + "api03-" + RANDOM),
    ("google_key", "AIza" + RANDOM[:35]),
    ("slack_token", "xoxb-" + "1234567890-" + KEY),
    ("stripe_key", "sk_live_" + KEY),
    ("sendgrid_key", "SG." + RANDOM[:22] + "." + RANDOM[:43]),
    ("jwt", "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0." + KEY),
    ("token", "dapi" + HASH[:32]),
    ("token", "glsa_" + KEY + "_" + HASH[:8]),
    ("token", "ATATT3" + RANDOM),
]
WRITTEN = [
    ("password", "**Password:** §", PASSWORD),
    ("password", 'password: str = "§"', PASSWORD),
    ("password", 'os.environ["DB_PASSWORD"] = "§"', PASSWORD),
    ("password", "<password>§</password>", PASSWORD),
    ("password", "- name: DB_PASSWORD\n  value: §", PASSWORD),
    ("password", "The password for the staging database is §.", PASSWORD),
    ("password", "ALTER USER ci WITH PASSWORD '§';", "swordfish"),
    ("password", "INSERT INTO users (name, password) VALUES ('a', '§'), ('b', '§');", PASSWORD),
    ("password", "docker login -u ci -p § registry.internal", PASSWORD),
    ("password", "mysql -u root -p§ shop", PASSWORD),
    ("password", "curl -u admin:§ https://api.test", PASSWORD),
    ("password", 'passphrase = "§"', "correct horse battery staple"),
    ("password", "POSTGRES_PASSWORD=§", "swordfish"),
    ("password", "DB_PASSWORD=§", "Password1"),
    ("password", "DB_PASSWORD=§", "a,B;9\"x'(" + KEY[:8] + "\\{&" + KEY[8:12]),
    ("password", "Server=db;Password=§;Encrypt=true", PASSWORD),
    (
        "password",
        json.dumps({"body": json.dumps({"password": "§", "port": 1}, ensure_ascii=False)}, ensure_ascii=False),
        KEY,
    ),
    ("password", "DB_PASSWORD=§\r\nDB_PORT=5432\r\n", PASSWORD),
    ("password", "İstanbul 🙂 password: §", "Şifrem" + "2024!"),
    ("url_password", "postgres://ci:§@db/app", PASSWORD),
    ("url_password", "redis://:§@cache:6379", "p@ss" + PASSWORD),
    ("url_password", "amqp://bot:§@broker/jobs", "a/b" + PASSWORD),
    ("token", "API_TOKEN=§", HASH),
    ("token", "API_TOKEN=§", UUID),
    ("token", "The token is §.", HASH),
    ("token", "Authorization: Bearer §", KEY),
    ("token", "https://api.test/a?page=2&token=§&sort=name", KEY),
    ("token", "https://blob.test/a?sv=2&sig=§&sp=r", KEY),
    ("token", "https://api.telegram.org/bot123456789:AA§/getMe", RANDOM[:33]),
    ("secret", "client_secret: §", KEY),
    ("api_key", "DATADOG_APP_KEY=§", KEY),
    ("api_key", "AccountName=a;AccountKey=§;Suffix=b", KEY + "=="),
    ("slack_webhook", "https://hooks.slack.com/services/§", "T01/B02/" + KEY),
    ("password", "MYSQL_ROOT_PASSWORD=§", "root"),
    ("password", '{"password": "§"}', "1234"),
    ("password", "Contraseña: §", PASSWORD),
    ("password", "비밀번호=§", PASSWORD),
    ("password", "create user ci identified by '§';", "swordfish"),
    ("password", "grant all on shop.* to 'ci'@'%' identified by '§';", PASSWORD),
    ("password", "deploy -u ci -p §", PASSWORD),
    ("password", "aws ssm put-parameter --name /shop/db_password --value §", PASSWORD),
    ("url_password", "jdbc:oracle:thin:ci/§@db:1521/shop", PASSWORD),
    ("token", "https://§@git.test/shop", KEY),
    ("token", "https://s3.test/a?X-Amz-Signature=§", HASH),
    ("discord_webhook", "https://discord.com/api/webhooks/123456789012345678/§", KEY),
    (
        "seed_phrase",
        'MNEMONIC="§"',
        "orbit velvet canyon ladder ripple oyster bamboo tunnel glove saddle pumpkin ivory",
    ),
    ("private_key", "§", KEY_LINE.format("BEGIN") + "\\n" + RANDOM),
]
FORMS = [form for _, form in redaction.read_lines(redaction.FORMS)]
ORDINARY = [line for _, line in redaction.read_lines(redaction.ORDINARY)]
pieces = st.one_of(
    st.builds(str.replace, st.sampled_from(FORMS), st.just("§"), st.sampled_from([KEY, PASSWORD, HASH, GITHUB])),
    st.sampled_from([*ORDINARY, *" \n\r\"'\\=:,;|"]),
    st.text(max_size=10),
)


@pytest.mark.parametrize(("kind", "token"), TOKENS, ids=range(len(TOKENS)))
def test_a_token_of_a_known_format_needs_no_name(kind, token):
    assert redact(token).text == f"[REDACTED:{kind}]"
    assert redact(f"a\\n{token} b%20{token}.").text == f"a\\n[REDACTED:{kind}] b%20[REDACTED:{kind}]."


@pytest.mark.parametrize(("kind", "form", "secret"), WRITTEN, ids=range(len(WRITTEN)))
def test_a_secret_goes_and_every_other_character_stays(kind, form, secret):
    redacted = redact(f"Before. {form.replace('§', secret)} And after.")
    assert redacted.text == f"Before. {form.replace('§', f'[REDACTED:{kind}]')} And after."
    assert redacted.kinds == (kind,)


@pytest.mark.parametrize("header", ["", "\ufeffAccess key ID,Secret access key\r\n"])
def test_both_halves_of_aws_credentials_go(header):
    assert redact(f"{header}{AWS},{RANDOM[:38]}/+").text == f"{header}[REDACTED:aws_access_key],[REDACTED:api_key]"


def test_a_private_key_goes_and_lines_keep_their_numbers():
    key = "\n".join([KEY_LINE.format("BEGIN"), RANDOM[:64], RANDOM[:64], KEY_LINE.format("END")])
    assert redact(f"a\n{key}\nb").text == "a\n[REDACTED:private_key]\n\n\n\nb"
    public = key.replace("OPENSSH PRIVATE", "PUBLIC")
    assert redact(public).text == public


@pytest.mark.parametrize(
    ("form", "alphabet"),
    [
        ("API_TOKEN=§", string.ascii_lowercase + string.digits),
        ("DB_PASSWORD=§", string.ascii_letters + string.digits + "!@#$%^&*()-_=+"),
    ],
)
def test_a_named_value_is_not_missed_by_chance(form, alphabet):
    rng = random.Random(1)
    cases = [redaction.Case(form, "", "".join(rng.choices(alphabet, k=32))) for _ in range(300)]
    assert not [case.secret for case in cases if case.survives_in(redact(case.text).text)]


def test_at_most_one_generated_secret_in_a_thousand_is_missed():
    cases = list(redaction.generate(each=24, seed=1))
    missed = [case.text for case in cases if case.survives_in(redact(case.text).text)]
    assert len(missed) <= len(cases) * redaction.MOST_MISSED, missed


def test_the_benchmark_counts_a_piece_of_a_secret_as_a_miss():
    case = redaction.Case("token=§", "", KEY)
    assert case.survives_in("token=[REDACTED:token]" + KEY[-6:])
    assert not case.survives_in("token=[REDACTED:token]" + KEY[-5:])


def test_names_references_code_settings_and_ids_are_left_alone():
    assert not [redact(line).text for line in ORDINARY if redact(line).text != line]


def test_a_tag_is_redacted_before_its_case_is_folded():
    redactor = Redactor()
    tags = [f"API_TOKEN={KEY}", f"STRIPE_KEY={HASH}", " Cafe\u0301 ", "café", " "]
    assert redactor.clean_tags(tags) == ("api_token=[redacted:token]", "stripe_key=[redacted:api_key]", "café")
    assert redactor.kinds == ("token", "api_key")


@pytest.mark.parametrize(("kind", "token"), TOKENS, ids=range(len(TOKENS)))
def test_a_tag_or_project_that_is_already_in_lower_case_loses_its_token(kind, token):
    assert Redactor().clean_tags([token.lower()]) == (f"[redacted:{kind}]",)
    assert Redactor().clean(token.lower(), any_case=True) == f"[REDACTED:{kind}]"


def test_ordinary_and_redacted_tags_stay_as_they_are():
    tags = ("asiapacificmarketing", "password-reset", "token:refresh", "api_token=[redacted:token]")
    redactor = Redactor()
    assert redactor.clean_tags(tags) == tags and not redactor.kinds


@given(st.text(max_size=60), st.text(max_size=60), st.sampled_from(" \n\"'=(/"))
def test_a_token_is_found_in_any_surroundings(before, after, gap):
    assert RANDOM[:36] not in redact(f"{before}{gap}{GITHUB}{gap}{after}").text


@given(st.lists(pieces, max_size=12).map("".join))
def test_redaction_only_removes_keeps_line_numbers_and_has_nothing_to_do_a_second_time(text):
    redacted = redact(text)
    assert redacted.text.count("\n") == text.count("\n")
    position = 0
    for kept in re.split(r"\[REDACTED:\w+\]\n*", redacted.text):
        position = text.index(kept, position) + len(kept)
    again = redact(redacted.text)
    assert (again.text, again.kinds) == (redacted.text, ())


@given(st.lists(pieces, max_size=12).map("\n\n".join), st.integers(1, 80))
def test_wherever_a_text_is_cut_into_parts_it_loses_the_same_secrets(text, chars):
    parts = list(redact_in_parts(text, chars))
    assert "".join(part.text for part in parts) == redact(text).text
    assert {kind for part in parts for kind in part.kinds} == set(redact(text).kinds)
    assert all(part.text.endswith("\n") for part in parts[:-1])


@pytest.mark.parametrize("filler", ["key:", "pw=a;", 'password="', "\\", "://a:", "mysql -p", "a,password\n", "eyJ"])
def test_a_secret_is_found_after_a_long_run_of_near_misses(filler):
    assert redact(f"{filler * 2000}\n\nDB_PASSWORD={PASSWORD}").text.endswith("\nDB_PASSWORD=[REDACTED:password]")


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
    assert not [secret for secret in (GITHUB[4:], AWS, PASSWORD) if secret.lower().encode() in everything]
