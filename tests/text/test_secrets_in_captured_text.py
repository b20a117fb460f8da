"""Credentials are generated or put together here, so that no scanner takes this file for a leak."""

import base64
import random
import re
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.text.secrets import redact, redact_captured

RNG = random.Random(5)
KEY = "".join(RNG.choices(string.ascii_letters + string.digits, k=32))
HEX, COMMIT, DIGEST = (RNG.randbytes(size).hex() for size in (16, 20, 32))
BASE64 = base64.b64encode(RNG.randbytes(32)).decode()
UUID = "123e4567-e89b-12d3-a456-426614174000"
PASSWORD = "Marble" + "Lantern41!"
SEED = "orbit velvet canyon ladder ripple oyster bamboo tunnel glove saddle pumpkin ivory"
SECRETS = [
    ("secret", "try § instead", KEY),
    ("secret", "client('shop', '§')", HEX),
    ("secret", "unseal §", BASE64),
    ("secret", "https://rpc.test/v2/§/status", KEY),
    ("secret", "use vendor_live_§ now", KEY),
    ("secret", "it printed § at the end", "q7#Zx" + "Wk2!vTb9"),
    ("password", "Das Kennwort für den Server lautet §.", PASSWORD),
    ("password", "пароль от сервера §", "marble" + "2031"),
    ("password", "サーバーのパスワードを§に変更しました", PASSWORD),
    ("password", "§ es la contraseña", PASSWORD),
    ("password", "sign in as dana with `§`", PASSWORD),
    ("password", "use admin / § there", PASSWORD),
    ("password", "try qa@shop.example:§", PASSWORD),
    ("seed_phrase", "restore the wallet from: §", SEED),
    ("password", "try dana / § there", PASSWORD),
    ("password", "use root/§", KEY.upper()),
    ("seed_phrase", "§", SEED),
    ("seed_phrase", "WORDS='§'", SEED),
    ("seed_phrase", "import this one here\n§", SEED),
    ("seed_phrase", "§", SEED.replace(" ", "\n")),
    ("seed_phrase", "§", " ".join(f"{n}. {word}" for n, word in enumerate(SEED.split(), 1))),
]
HARMLESS = [
    f"git show {COMMIT} {COMMIT[:12]} and job {UUID}",
    f"image@sha256:{DIGEST}",
    f'"request_id": "req_{KEY}"',
    f"/var/folders/k2/{KEY.lower()}/T/TestSaveAll2291734/001",
    f"~/Library/Developer/Shop-{KEY.lower()}/Build",
    f"git switch agent/fix-login-{KEY[:24]}",
    f"dist/chunk-{KEY[:16]}.js:3:14",
    "--- FAIL: TestOAuth2PKCE_S256Challenge/base64url_v2",
    "JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, xmlHttpRequestV2 and GHSA-2c4m-x7qp-9fvw",
    f"undefined reference to _ZN4shop6Basket3addERKSt6vectorIiSaIiEE, with PUBLISHABLE={'X' * 40}",
    "date +%Y%m%dT%H%M%SZ prints **Ctrl+C**\n    ^^^^^^^^^^^^^^",
    "the login test fails in auth/login2.py:120 since v2.14.1, with sha256 passwords (OPS-1182)",
    "please make sure that all tests pass and then push the branch",
]


@pytest.mark.parametrize(("kind", "form", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_captured_text_loses_a_secret_that_nothing_names_exactly(kind, form, secret):
    redacted = redact_captured(form.replace("§", secret))
    assert (redacted.text.rstrip("\n"), redacted.kinds) == (form.replace("§", f"[REDACTED:{kind}]"), (kind,))


def test_a_note_keeps_a_random_value_that_has_no_name():
    assert redact(f"Try {KEY}").text == f"Try {KEY}"


@pytest.mark.parametrize("text", HARMLESS, ids=range(len(HARMLESS)))
def test_hashes_ids_paths_branches_and_names_stay(text):
    assert redact_captured(text).text == text


@pytest.mark.parametrize(
    ("asked", "form", "secret"),
    [
        ("I need the database password. What is it?", "§", "swordfish"),
        ("Please enter the PIN.", "§\n", "4821"),
        ("Wie lautet das Passwort?", "§", PASSWORD),
        ("The key is locked. What is its passphrase?", "sure, it's §, thanks", PASSWORD),
        ("Please paste your HEROKU_API_KEY.", "here: §", UUID),
    ],
)
def test_a_reply_to_a_request_for_a_secret_goes(asked, form, secret):
    reply = form.replace("§", secret)
    assert redact_captured(reply, asked=asked).text == form.replace("§", "[REDACTED:password]")
    assert redact_captured(reply, asked="Which one do you want?").text == reply


@pytest.mark.parametrize(
    ("asked", "reply"),
    [
        ("I need the password. Shall I wait?", "continue"),
        ("I need the password.", "/compact"),
        ("I need the password.", "it is in the .env2 file"),
        ("I need a password store: keyring or libsecret?", "keyring"),
        ("I need a cache key. Which store?", "postgres"),
    ],
)
def test_an_ordinary_reply_to_such_a_request_stays(asked, reply):
    assert redact_captured(reply, asked=asked).text == reply


@given(
    st.lists(
        st.sampled_from([*(form.replace("§", secret) for _, form, secret in SECRETS), *HARMLESS, *" \n\"'\\=:/"])
        | st.text(max_size=10),
        max_size=10,
    ).map("".join),
    st.sampled_from(["", "What is the password?"]),
)
def test_redaction_only_removes_and_has_nothing_to_do_a_second_time(text, asked):
    redacted = redact_captured(text, asked=asked).text
    position = 0
    for kept in re.split(r"\[REDACTED:\w+\]\n*", redacted):
        position = text.index(kept, position) + len(kept)
    assert redact_captured(redacted, asked=asked).text == redacted


@pytest.mark.parametrize("line", ["login password", "walnut", "a,password", "admin: a@b.cc/", "aB3/" * 5])
def test_a_secret_is_found_after_a_long_paste_of_near_misses(line):
    assert KEY not in redact_captured(f"{line}\n" * 5000 + f"\ntry {KEY}").text
