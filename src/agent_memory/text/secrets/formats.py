"""Secrets that are recognised by their format: vendors' tokens, private keys, credentials in URLs, seed phrases."""

import re
from collections.abc import Iterator
from functools import cache

from agent_memory.text.secrets.randomness import randomness, share_of_words
from agent_memory.text.secrets.shapes import Shape, shape
from agent_memory.text.secrets.values import Secret, Value

_TOKENS = (
    ("agent_memory_token", r"amem_[0-9a-f]{48}"),
    ("github_token", r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}"),
    ("gitlab_token", r"gl(?:pat|dt|rt|ptt|cbt|ft|ffct|imt|oas|soat|agent)-[\w-]{20,}(?:\.\w{2}\.\w{9}|\.\w{9}\b)?"),
    ("aws_access_key", r"A[KSB]IA[A-Z0-9]{16}\b"),
    ("anthropic_key", r"sk-ant-[\w-]{20,}"),
    ("openai_key", r"sk-(?:(?:proj|svcacct|admin|or-v1)-[\w-]{20,}|[A-Za-z0-9]{20,}[\w-]*)"),
    ("stripe_key", r"[sr]k_(?:live|test|prod)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/]{24,}"),
    ("google_key", r"AIza[\w-]{30,}|GOCSPX-[\w-]{20,}"),
    ("google_token", r"ya29\.[\w.-]{20,}[\w-]|1//0[\w-]{40,}"),
    ("slack_token", r"xox[abeoprs]-\d[A-Za-z0-9-]{9,}|xapp-\d[A-Za-z0-9-]{15,}"),
    ("npm_token", r"npm_[A-Za-z0-9]{30,}"),
    ("pypi_token", r"pypi-Ag[\w-]{30,}"),
    ("huggingface_token", r"hf_[A-Za-z0-9]{30,}"),
    ("sendgrid_key", r"SG\.[\w-]{16,40}\.[\w-]{30,}"),
    ("docker_token", r"dckr_[po]at_[\w-]{20,}"),
    ("digitalocean_token", r"do[por]_v1_[a-f0-9]{40,}"),
    ("shopify_token", r"shp(?:at|ss|ca|pa)_[a-fA-F0-9]{32}"),
    ("vault_token", r"hv[sbr]\.[\w-]{24,}"),
    ("groq_key", r"gsk_[A-Za-z0-9]{30,}"),
    ("xai_key", r"xai-[A-Za-z0-9]{40,}"),
    ("linear_key", r"lin_api_[A-Za-z0-9]{30,}"),
    ("age_key", r"AGE-SECRET-KEY-1[A-Z0-9]{50,}"),
    ("jwt", r"eyJ(?<![_-]eyJ)[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"),
    # 1Password, Artifactory, Atlassian, Bedrock, Fly, Grafana and Sentry.
    ("token", r"(?:ops_eyJ|AKCp|ATATT3|ABSK|fm2_|glc_|sntry[su]_)[\w+/-]{50,}"),
    # Doppler, Grafana, Heroku, Notion, OpenShift, Perplexity, PlanetScale, Postman, Square and Tailscale.
    ("token", r"(?:dp\.(?:pt|ct|sa)\.|glsa_|HRKU-|ntn_|sha256~|pplx-|pscale_|PMAK-|sq0(?:atp|csp)-|tskey-)[\w-]{22,}"),
    # Brevo, Databricks, Pulumi, RubyGems, Supabase and Twilio.
    ("token", r"(?:xkeysib-|dapi|pul-|rubygems_|sbp_|SK)[0-9a-f]{32,}[\w-]*"),
)
# A token starts a word, or follows an escape such as \n or %20.
_BEFORE_A_TOKEN = r"[^A-Za-z0-9](?:(?<=\\)[nrt]|(?<=%)[0-9A-F]{2}|)"
# Tokens are looked for only in long runs of their characters, which one pass over a byte mask finds.
_TOKEN_CHARS = bytes(byte < 128 and (chr(byte).isalnum() or chr(byte) in "_-.+/~") for byte in range(256))
_LONG_RUN = b"\1" * 16

_KEY_START = re.compile(r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
# After the BEGIN line come headers and base64. They may be quoted or commented out, or have escaped line breaks.
_GAP = r"""(?>(?:\\+[nr]|[\s"'>#*,]++|\+(?=\s))*)"""
_HEADER = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,100}+"
_KEY_WITH_END = re.compile(r"(?>(?:[^-]|-(?!----)){16,20000})-----END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_KEY_WITHOUT_END = re.compile(rf"(?>(?:{_GAP}{_HEADER}){{0,8}})(?>(?:{_GAP}[A-Za-z0-9+/=]{{16,}}+)+)")
_BASE64_LINE = re.compile(r"[A-Za-z0-9+/]{16}")

# Secrets inside a longer string: the kind, the minimum shape, and the pattern.
_EMBEDDED = (
    # A password may hold "@" and "/" although it should not, so the last "@" before the host ends it.
    (
        "url_password",
        Shape.WORD,
        r"""://[^\s:/?#\[\]"'<>]{0,200}+:(?!\d{1,5}(?:[/@,;)\]"']|[?#][a-z_]{1,40}=))"""
        r"""(?P<secret>(?:(?!://)[^\s"<>]){1,300})@(?=[\w\[/$<{%])""",
    ),
    ("token", Shape.RANDOM, r"://(?P<secret>[\w-]{20,200}+)(?::|:x-oauth-basic)?@(?=\w)"),
    ("url_password", Shape.WORD, r":thin:\w{1,60}/(?P<secret>\S{1,200})@"),
    ("slack_webhook", Shape.WORD, r"hooks\.slack\.com/[a-z]{8,9}/(?P<secret>[A-Za-z0-9/]{20,})"),
    ("discord_webhook", Shape.WORD, r"/api/webhooks/\d{15,30}/(?P<secret>[\w-]{30,})"),
    ("token", Shape.RANDOM, r"/IncomingWebhook/(?P<secret>[\w/-]{32,})"),
    # The signature of a pre-signed URL.
    ("token", Shape.RANDOM, r"sig(?<=[?&;]sig)=(?P<secret>[\w%+/=]{20,500})"),
    ("token", Shape.RANDOM, r"Signature=(?P<secret>[\w%+/=~-]{27,700})"),
    # Azure, Telegram and Terraform tokens have their fixed part in the middle.
    ("token", Shape.RANDOM, r"Q~(?<=\dQ~)(?P<secret>[\w~.-]{30,33}[\w~-])"),
    ("token", Shape.RANDOM, r":AA(?<=\d{8}:AA)(?P<secret>[\w-]{33})"),
    ("token", Shape.RANDOM, r"\.atlasv1\.(?P<secret>[\w=-]{60,200})"),
    # A line of .pgpass.
    ("password", Shape.WORD, r":5432:[\w*-]{1,63}:[\w*.@-]{1,63}:(?P<secret>\S{1,200})"),
)
# Go's MySQL driver has no scheme: user:password@tcp(host).
_DSN_END = re.compile(r"@(?:tcp|unix)\(")
_DSN_PASSWORD = re.compile(r"\w:(?P<secret>\S++)$")
# An AWS secret key has no prefix, but is written next to its key's id.
_AWS_SECRET = re.compile(r"(?<![\w+/])[A-Za-z0-9+/]{40}(?![\w+/=])")

# A wallet's seed phrase (BIP 39) has this many words, of three to eight letters. Wallets may number them.
_PHRASE_LENGTHS = (12, 15, 18, 21, 24)
_WORD = r"(?:\d{1,2}[.)] ?)?[a-z]{3,8}+(?![\w/-]|[.']\w)"
_SPACE = r",? {1,4}"
# A line that is a whole phrase does not continue the line above it.
_SPACE_OR_LINE_BREAK = r",?(?: {1,4}|\r?\n(?!(?:\w{3,8} ){11}))"
_PHRASE = re.compile(rf"(?<![\w./-]){_WORD}(?:(?:{_SPACE}{_WORD}){{11,}}|(?:{_SPACE_OR_LINE_BREAK}{_WORD}){{11,}})")
# Twelve words of prose nearly always have several of these, and a seed phrase seldom has one.
_FUNCTION_WORD = re.compile(
    r"\b(?:the|and|for|with|are|was|not|but|from|has|have|that|this|then|when|you|your|can|should|will|all|any|its"
    r"|into|each|they|there|what|which|also|please|just|use)\b"
)
# "Mnemonic" and "phrase", without the first letter so that either case matches.
_PHRASE_NAME = re.compile("nemonic|NEMONIC|hrase|HRASE")
# Room for a few words after the name, and the longest phrase.
_AFTER_NAME_CHARS = 400
_ABOUT_A_WALLET = re.compile(r"seed|recovery|backup|wallet", re.IGNORECASE)
_CONTEXT_CHARS = 100


def find(text: str, any_case: bool) -> Iterator[Secret]:
    yield from _private_keys(text)
    yield from _tokens(text, any_case)
    yield from _embedded(text)
    yield from _named_seed_phrases(text)


def _private_keys(text: str) -> Iterator[Secret]:
    for start in _KEY_START.finditer(text):
        body = _KEY_WITH_END.match(text, start.end()) or _KEY_WITHOUT_END.match(text, start.end())
        if body and _BASE64_LINE.search(body[0]):
            yield Secret(start.start(), body.end(), "private_key")


def _tokens(text: str, any_case: bool) -> Iterator[Secret]:
    flags = re.ASCII | (re.IGNORECASE if any_case else 0)
    any_token = _any_token(flags)
    mask = text.encode("ascii", "replace").translate(_TOKEN_CHARS) + b"\0"
    end = 0
    while (start := mask.find(_LONG_RUN, end)) >= 0:
        end = mask.find(0, start)
        # The pattern needs a character before the run.
        offset = start - 1
        for match in any_token.finditer(text[offset:end] if start else f" {text[:end]}"):
            token = match[1]
            if not _is_placeholder(token):
                kind = next(kind for kind, pattern in _TOKENS if re.match(pattern, token, flags))
                yield Secret(offset + match.start(1), offset + match.end(), kind)
                if kind == "aws_access_key":
                    yield from _aws_secret_key(text, offset + match.end())


def _is_placeholder(token: str) -> bool:
    """As in sk-ant-your-key-goes-right-here."""
    may_be_words = "-" in token[8:] or share_of_words(token) > 0.5
    return "xxxxxxxx" in token.lower() or (may_be_words and shape(Value(token, 0, quoted=True)) < Shape.MIXED)


@cache
def _any_token(flags: int) -> re.Pattern[str]:
    return re.compile(f"{_BEFORE_A_TOKEN}({'|'.join(pattern for _, pattern in _TOKENS)})", flags)


def _aws_secret_key(text: str, start: int) -> Iterator[Secret]:
    key = _AWS_SECRET.search(text, start, start + 100)
    if key and not key[0].islower() and randomness(key[0]) > 0:
        yield Secret(*key.span(), "api_key")


def _embedded(text: str) -> Iterator[Secret]:
    found = [(kind, least, match) for kind, least, pattern in _EMBEDDED for match in re.finditer(pattern, text)]
    previous = 0
    for end in _DSN_END.finditer(text):
        window, previous = max(previous, end.start() - 200), end.end()
        word = max(window, text.rfind(" ", window, end.start()))
        if match := _DSN_PASSWORD.search(text, word, end.start()):
            found.append(("url_password", Shape.WORD, match))
    for kind, min_shape, match in found:
        if shape(Value(match["secret"], 0, quoted=True)) >= min_shape:
            yield Secret(*match.span("secret"), kind)


def _named_seed_phrases(text: str) -> Iterator[Secret]:
    for name in _PHRASE_NAME.finditer(text):
        phrase = _PHRASE.search(text, name.end(), name.end() + _AFTER_NAME_CHARS)
        if phrase and phrase.start() < name.end() + _CONTEXT_CHARS and _has_no_grammar(phrase[0]):
            yield Secret(*phrase.span(), "seed_phrase")


def unnamed_seed_phrases(text: str) -> Iterator[Secret]:
    """A phrase that follows a mention of a wallet, or has a usual length and stands by itself."""
    for phrase in _PHRASE.finditer(text):
        before = text[max(0, phrase.start() - _CONTEXT_CHARS) : phrase.start()]
        stands_alone = _count_words(phrase[0]) in _PHRASE_LENGTHS and before.rstrip(" ")[-1:] in "\n\"'`:="
        if (stands_alone or _ABOUT_A_WALLET.search(before + phrase[0][:40])) and _has_no_grammar(phrase[0]):
            yield Secret(*phrase.span(), "seed_phrase")


def _has_no_grammar(phrase: str) -> bool:
    return len(_FUNCTION_WORD.findall(phrase)) <= _count_words(phrase) // 12


def _count_words(phrase: str) -> int:
    return len(re.findall(r"[a-z]+", phrase))
