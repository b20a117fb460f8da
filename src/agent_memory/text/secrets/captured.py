"""Secrets that are removed only from captured text. It need not be kept verbatim, so how a value looks is enough.

The four rules find a random value, a likely password near a mention of a login, a short reply to a request for a
secret, and a seed phrase that has no name.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from agent_memory.text.secrets import formats
from agent_memory.text.secrets.names import PASSWORD_TRANSLATIONS
from agent_memory.text.secrets.randomness import MAX_NAME_BITS, MAX_WORD_BITS, randomness, share_of_words
from agent_memory.text.secrets.shapes import UUID, Shape, is_hex, shape
from agent_memory.text.secrets.values import Secret, Value, is_long_enough


def find(text: str, asked: str) -> Iterator[Secret]:
    yield from _reply(text, asked)
    yield from _passwords(text)
    yield from _random_values(text)
    yield from formats.unnamed_seed_phrases(text)


# --- Random values

# Shorter random strings are mostly the suffixes of temporary files, pods and bundles.
_MIN_KEY_CHARS = 16
# 96 bits. Abbreviated commit hashes and span ids are shorter.
_MIN_HEX_CHARS = 24
_COMMIT_CHARS = 40
# With fewer, it is a placeholder or padding.
_MIN_DISTINCT_CHARS = 7
# How far before a value the start of its path or URL is looked for.
_PATH_CHARS = 200

_RUN = re.compile(rf"(?:\\[nt])?(?P<run>[\w+/-]{{{_MIN_KEY_CHARS},}}+={{0,2}})", re.ASCII)
_PIECE = re.compile(rf"(?P<uuid>{UUID})|[A-Za-z0-9]+=*")
_WORD = re.compile(r"[A-Z]?[a-z]{2,}\d{0,2}|[A-Z]{3,}")
# Such as "src" or "v2", which are too short to tell from random letters.
_ABBREVIATION = re.compile(r"[a-z]{1,5}|v\d")
# A generated password may be short and hold symbols, so it counts only where it stands by itself.
_LONE_WORD = re.compile(r"""(?<![^\s"'`(=:])[A-Za-z0-9!@#$%^&*?+~]{10,100}+(?=[\s"'`),;]|\.\s|\.?$)""")
_ID_LABEL = re.compile(
    r"(?:(?<![A-Za-z])(?i:(?:uu|gu|o)?ids?|sha\d*(?:sum)?|md5(?:sum)?|hash|digest|checksum|integrity|etag|commit)"
    r"|[a-z](?:Id|ID|Hash))(?:\W{1,6}(?:is \W?)?(?:[a-z]{2,8}_)?|_)\Z"
    # A checksum in go.sum, an inline image, or a public SSH key.
    r"|(?:\bh1:|;base64,|-(?:rsa|ed25519|nistp\d+) )\Z"
)
# A linker's name for a function of C++ or Rust.
_MANGLED_SYMBOL = re.compile(r"(?<![A-Za-z0-9])_Z")
_FOLDER = re.compile(r"(?:^|[/\\])\.?[A-Z]?[a-z]{3,}[/\\]")
_URL = re.compile(r"://|\w\.[a-z]{2,}/|[?&]\w+=")
_EXTENSION = re.compile(r"\.[a-z]{2,5}(?![\w.-])")


def _random_values(text: str) -> Iterator[Secret]:
    lone_words = (word for word in _LONE_WORD.finditer(text) if not word[0].isalpha())
    spans = [word.span() for word in lone_words if _looks_generated(word[0], MAX_NAME_BITS)]
    spans += (span for span in _between_words(text) if _is_random(text[slice(*span)]))
    yield from (Secret(start, end, "secret") for start, end in spans if not _is_id_or_path(text, start, end))


def _between_words(text: str) -> Iterator[tuple[int, int]]:
    """The parts of each long run that are not words, hashes or UUIDs, so that the rest of a URL or name stays."""
    for run in _RUN.finditer(text):
        for is_readable, group in groupby(_PIECE.finditer(text, *run.span("run")), _is_readable):
            pieces = [piece for piece in group if not is_readable and not _ABBREVIATION.fullmatch(piece[0])]
            if pieces:
                yield pieces[0].start(), pieces[-1].end()


def _is_readable(piece: re.Match[str]) -> bool:
    word = piece[0]
    if piece["uuid"] or (len(word) == _COMMIT_CHARS and is_hex(word)):
        return True
    if word.isdigit():
        return len(word) > 5
    return len(word) > 2 and randomness(word) < (0 if _WORD.fullmatch(word) else -MAX_NAME_BITS / 2)


def _is_random(value: str) -> bool:
    if len(value) < _MIN_KEY_CHARS or len(set(value)) < _MIN_DISTINCT_CHARS:
        return False
    pieces = re.split(r"[-_/+]", value.rstrip("="))
    if len(pieces) > 1:
        # Each piece of a name keeps to one case, however odd its abbreviations are. Those of base64 do not.
        mixes_case = any(re.search(r"[a-z]\d*+[A-Z]", piece) for piece in pieces)
        return any(map(_is_random, pieces)) or (mixes_case and randomness(value) > MAX_NAME_BITS)
    if is_hex(value):
        return len(value) >= _MIN_HEX_CHARS and not value.isdigit()
    has_numbers = len(re.findall(r"\d+", value)) > 1
    return randomness(value) > (MAX_WORD_BITS if has_numbers else MAX_NAME_BITS)


def _looks_generated(word: str, min_bits: float) -> bool:
    """Code has the same characters as a generated password, but is mostly words, markup or format codes."""
    if word in (word.lower(), word.upper()) or word.startswith("**") or word.count("%") > 2:
        return False
    return randomness(word) > min_bits and share_of_words(word) < 0.5


def _is_id_or_path(text: str, start: int, end: int) -> bool:
    before = text[max(0, start - _PATH_CHARS) : start]
    if _ID_LABEL.search(before[-30:]) or (start and _MANGLED_SYMBOL.match(text, start - 1)):
        return True
    # A URL's path may hold a key. That of a file or a branch does not.
    path = re.split(r"""[\s"'`(]""", before)[-1]
    return not _URL.search(path) and bool(_FOLDER.search(path.rpartition("=")[2]) or _EXTENSION.match(text, end))


# --- Passwords

# A password is looked for this far before and after a mention of a login.
_NEAR_CHARS = 100
_MIN_PASSWORD_CHARS = 8
_MAX_PASSWORD_CHARS = 100

_PASSWORD = rf"pass(?:wor[dt]|wd|phrase|code)|mot de passe|\b(?:pw|mdp)\b|{'|'.join(PASSWORD_TRANSLATIONS)}"
_LOGIN = re.compile(
    rf"(?<!redacted:)(?:{_PASSWORD})"
    r"|\b(?:(?:log|sign)(?:g?ed|g?ing)?[ -]?[io]n(?:to)?|cred(?:ential)?s|user(?:name)?(?=[:=]| \S{1,60},? pass))\b",
    re.IGNORECASE,
)
# The first half of a login pair: `dana / `, or with any separator, `admin`, `root` or an e-mail address.
_ACCOUNT = re.compile(r"\b[a-z]{2,20}+`? / |(?:\b(?:admin|root)|\w@\w[\w-]{0,60}+\.[a-z.]{2,20}+)`?(?: [/|:] |[:/] ?)")
# Scripts that are written without spaces end a token.
_TOKEN = re.compile(rf"[!-~\xa1-\u0dff\u1e00-\u1fff]{{1,{_MAX_PASSWORD_CHARS}}}")
# What may stand before a password in one token: `admin:`, `admin/`, `user=`, or an opening quote.
_BEFORE_A_PASSWORD = re.compile(r"""(?:[\w.@-]{2,60}[:/=](?![/:]))?(?:\*\*|[`"'(“‘«„])*""")
_CODE_OR_PATH = re.compile(r"""[/\\()\[\]{}<>"'`|;,:=]|\.\w|@v?\d$|^[-$#@~+]|[-_].*[-_]""")
_STARTS_WITH_A_WORD = re.compile(r"[a-z]{3,}[-_]")
_HASH_OR_MEASURE = re.compile(r"[0-9a-f-]+|[\d.]+[A-Za-z]*")
# People end a password with a number, or mix digits with a symbol.
_MADE_UP = re.compile(r"[^\W\d][-_]?\d{2,4}[A-Za-z]?$|\d.*[!@#$%^&*?]|[!@#$%^&*?].*\d")


def _passwords(text: str) -> Iterator[Secret]:
    tokens = [token for account in _ACCOUNT.finditer(text) if (token := _TOKEN.match(text, account.end()))]
    position = 0
    for mention in _LOGIN.finditer(text):
        # Before the mention only on its own line, and from the start of a word.
        window = max(0, mention.start() - _NEAR_CHARS)
        start = text.rfind("\n", window, mention.start()) + 1 or (window and text.find(" ", window, mention.start()))
        for token in _TOKEN.finditer(text, max(position, start if start >= 0 else mention.start())):
            if token.start() > mention.end() + _NEAR_CHARS:
                position = token.start()
                break
            tokens.append(token)
        else:
            break
    for value in map(_without_punctuation, tokens):
        if _is_likely_password(value):
            yield Secret(value.start, value.end, "password")


def _without_punctuation(token: re.Match[str]) -> Value:
    before = _BEFORE_A_PASSWORD.match(token[0])
    start = before.end() if before else 0
    word = token[0][start:].rstrip(""".,;:)`"'”’»“""")
    return Value(word.removesuffix("**") if "**" in token[0][:start] else word, token.start() + start, quoted=True)


def _is_likely_password(value: Value) -> bool:
    word = value.text
    if len(word) < _MIN_PASSWORD_CHARS or _HASH_OR_MEASURE.fullmatch(word) or "[REDACTED:" in word:
        return False
    if _CODE_OR_PATH.search(word):
        is_name = _URL.search(word) or _FOLDER.search(word) or _STARTS_WITH_A_WORD.match(word)
        return not is_name and _looks_generated(word, 2 * MAX_NAME_BITS) and shape(value) is Shape.RANDOM
    if _MADE_UP.search(word):
        return shape(value) >= Shape.MIXED
    return _is_random(word) or _looks_generated(word, MAX_NAME_BITS if word.isalpha() else MAX_WORD_BITS)


# --- Replies

# A request stands near the end of an answer, and the reply to it is short.
_REQUEST_CHARS = 400
_MAX_REPLY_WORDS = 12

# Only these may be a plain word or a short number. Tokens and keys are long and random.
_CHOSEN_SECRET = re.compile(rf"(?i:{_PASSWORD})|\b(?:PIN|OTP|2FA)\b")
_SECRET = re.compile(rf"{_CHOSEN_SECRET.pattern}|(?i:(?<![a-z])(?:token|key|secret|cred(?:ential)?s)\b)")
_REQUEST = re.compile(r"\b(?:what(?:'s| is)|need|provide|paste|enter|send|give|share|tell|type)\b", re.IGNORECASE)
# One-word replies that are long enough to be taken for a weak password.
_COMMON_REPLY = re.compile(r"(?i:/.*|(?:continue|proceed|cancel|commit|thanks|resume|ignore|[a-z]+ed)\W*)")


def _reply(text: str, asked: str) -> Iterator[Secret]:
    request = asked[-_REQUEST_CHARS:]
    words = text.split(maxsplit=_MAX_REPLY_WORDS)
    if len(words) > _MAX_REPLY_WORDS or not _SECRET.search(request):
        return
    sentences = re.split(r"(?<=[.!?])\s|\n", request)
    requests = " ".join(sentence for sentence in sentences if _REQUEST.search(sentence))
    is_requested = _SECRET.search(requests) is not None
    if len(words) == 1 and _CHOSEN_SECRET.search(requests) and words[0] not in asked:
        word = Value(words[0], text.index(words[0]), quoted=True)
        if is_long_enough(word) and shape(word) >= Shape.WORD and not _COMMON_REPLY.fullmatch(word.text):
            yield Secret(word.start, word.end, "password")
    for value in map(_without_punctuation, _TOKEN.finditer(text)):
        # Here even a hash or a UUID is the key that was asked for.
        is_key = is_requested and len(value.text) >= _MIN_KEY_CHARS and shape(value) is Shape.RANDOM
        if is_key or _is_likely_password(value):
            yield Secret(value.start, value.end, "password")
