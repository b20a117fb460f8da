"""Judging how much a value looks like a secret, whatever its name."""

import re
from enum import IntEnum

from agent_memory.text.secrets.randomness import MAX_NAME_BITS, MAX_WORD_BITS, randomness, share_of_words, split_words
from agent_memory.text.secrets.values import Value


class Shape(IntEnum):
    """From least to most like a secret. Each rule has a minimum, which is lower where the context is more certain."""

    # A reference, a placeholder, a setting or a message: $TOKEN, <password>, always.
    HARMLESS = 0
    # swordfish, bcrypt12, JIRA-4821
    WORD = 1
    # correct-horse-battery, orders-db-2
    PHRASE = 2
    # Summer2024!, hunter22
    MIXED = 3
    RANDOM = 4


# A longer value is judged by its start.
_SAMPLE_CHARS = 200
# Code is at least this fraction words. Chosen on the redaction benchmark and on source code.
_MIN_WORDS_IN_CODE = 0.4


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_PLACEHOLDER = _any_of(
    r"(?:\w{1,12}[-_]){0,3}(?:(.)\1{4,}$|xxxx|XXXX)",  # 000000, sk-xxxx
    r".{0,40}(?:\.\.\.|…|\*\*\*(?:\*|$)|xxxxxx|XXXXXX|<[a-z_]{4,}>)",  # abc..., abc****, abc<suffix>
    r"(?i:your[\W_]?[a-z]|.{0,60}[_ -]here$|(?:change|replace)[\W_]?(?:me|it|this|with)(?![a-z0-9]))",
)
_TEMPLATE = _any_of(
    r"\$\{\{?(?:$|[ \w.]+(?:$|[}:\[(|]))|\$\([\w./-]+(?:$|[ )])|\$env:\w",  # ${A}, $(cat a), $env:A
    r"""\{[{%]-?(?:$|\s?[\w.$"(]{2})|<%=|%{1,2}[A-Za-z_]\w+%{1,2}$""",  # {{ a }}, <%= a %>, %A%
    r".{0,60}?(?:[$#]\{|\{\{ ?\.?|%\()(?:[a-z_.]{3}|[A-Z_]{3}|[A-Z][a-z]{3})",  # the same, after other text
    r"""[\w./:-]*+(?:\{(?:[a-z_.\d\[\]'"()]*+|[A-Z_]++)(?:\}|$)|%s$)[\w./:{}-]*+$""",  # a-{name}, a-%s
)
_VARIABLE_OR_BLANK = _any_of(
    r"<[\w ./|:'-]+>?$|\[[\w ./|-]+\]?$|\(\(?[\w ./-]+\)*$|([@^*_])[A-Za-z_*]+\1$",  # <a>, [a], (a), @A@
    r"\$\$?[A-Z_][A-Z\d_]*$|\$[A-Za-z_]+\d?$|\$\w+(?:->|[.\[/:])\S",  # $A, $a, $this->a
    r"ENC[\[(]|--?[a-z][a-z-]+(?:=|$)",  # an encrypted value, or the next flag
)
_LOCATION = _any_of(
    r"[a-z][a-z\d+]{1,15}://|arn:aws|unix:/",
    r"(?:~|\.\.?|[A-Z]:)[/\\]+[\w.-]{3}|/(?:[a-z_.-]{3,}|Users|v\d)(?:/|$)",  # ~/.ssh, /run/a
    r"(?:[a-z]+:)?(?:(?=.{0,8}[a-z]{3})(?:[a-z][a-z\d_.-]+/){2}|[a-z][a-z_-]{2,}/[a-z][a-z_#-]{2,}\d?$)",  # kv/prod/db
    r"[\w./-]+\.[a-z]{1,5}(?::\d+(?:[:-]\d+)?|#L\d+|::\w+)$|(?:[\w-]+/)*[\w.-]{2,}\.[a-z]{2,4}$",  # a.py:12, a.pem
    r"[a-z][a-z\d.-]+:\d{2,5}$|(?:[\d.]+:)?\d{1,5}:\d{1,5}(?:/tcp|/udp)?$",  # db:5432, 8080:80
    r"[a-z][\w.+-]+@[a-z][a-z\d.-]+\.[a-z]+$",
)
# A name with its members, and then a call, an index or nothing: self.a, get(a), a["b"], &a, []byte.
_CODE = re.compile(
    r"[!&*@:(\[{-]{0,3}[A-Za-z_]\w*+(?>(?:(?:[?!]?\.|::|->)[$#]?[A-Za-z_]\w*+)*)"
    r"""(?:(?P<call>!?[(\[<{])[\w"'`$&*(\[{)\]}:.\\/@=, <>?!|+%-]*+$|[?!]?$|=[A-Za-z_.]+$)|\[\][\w.]+"""
)
# People end a password with a number, and may start it with a symbol: john.doe99, @dmin123.
_PASSWORD_HABIT = re.compile(r"\d\d[!?]?$|^[!&*@].*\d")
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*+[!?]*")
# A value that contains one of these words is usually a secret's name, or a message about one.
_ABOUT_SECRETS = re.compile(r"(?i:pass(?:word|wd|phrase)?|pwd?|secret|token|(?:api)?key|cred(?:ential)?|auth)[sS]?")
_SETTING = _any_of(
    r"(?i:always|never|false|default|optional|mandatory|prompt|manual|automatic|interactive|inherit|external"
    r"|plain(?:text)?|hidden|unknown|unset|invalid|incorrect|missing|example|placeholder|environment|random)",
    r"(?i:string|boolean|integer|number|object|varchar|nullable)",
    r"(?i:(?:hour|dai|week|month|year)ly|[a-z]{3,}(?<!e)ed)",  # weekly, required, hashed
)
_VALIDATION_RULES = re.compile(r"[a-z]{4,}(?:\|[a-z_]{3,}(?::[\w,]+)?)+")
_MESSAGE = _any_of(
    r"(?i:\b(?:must|should|cannot|can't|not?|please|enter|invalid|required|at least|too (?:short|long))\b)",
    r"%[sd]|[{}]",
    # A sentence starts with a capital, and has closing punctuation or short words.
    r"^[A-Z].*[.:?…]$|^[A-Z][a-z]* (?:[a-z]+ )*(?:[a-z]{1,2}|the|you|your)\b",
)
# Technical terms that contain digits.
_TECHNICAL_TERM = _any_of(
    r"(?i:(?:[a-z]+[-_/])*(?:sha|md|[bs]crypt|argon|pbkdf|blake|hmac|aes|rsa|ed|chacha|[hre]s|base|utf|oauth|pkcs|tls"
    r"|x|rfc|u?int|uuidv?|(?:var)?char)-?\d{1,5}[a-z]{0,3}(?:[-_/+][a-z\d]{1,9}){0,3})",  # scram-sha-256
    r"[A-Z]{2,10}(?:-\d+)+|[A-Z]{2,5}\d{1,4}|(?:PR|GH|(?i:issue|bug)|[\w-]+/[\w-]+)?#\d{1,6}",  # OPS-12, PR#12
    r"v?\d+(?:[.:-]\d+)+(?:T[\d:.]+Z?|[-+]?[a-z]+\.?\d*)?",  # v2.1.0, 2025-03-14
    r"[<>~=]*\d{1,4}\+?(?:-[a-z-]+|(?:bit|byte|char|day|hour|min)[a-z]*)",  # 12-character, 90days
)
UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_HEX = re.compile(rf"(?:0x)?(?:[0-9a-f]{{12,}}|[0-9A-F]{{12,}})|{UUID}")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}")
_JOINED_WORDS = re.compile(r"[^\W_]++(?:[-_./][^\W_]++)+")
# People put digits and a few symbols in a password. Brackets and quotes suggest code or markup instead.
_DIGIT_OR_SYMBOL = re.compile(r"[\d!@#$%^&*+=~?]")
_MARKUP = re.compile(r"""[(){}\[\]<>"`\\|;]|^[A-Za-z_.-]{2,}=[^=]|/\*|^'.""")


def shape(value: Value) -> Shape:
    text = value.text[:_SAMPLE_CHARS]
    if "[redacted" in value.text.lower() or _PLACEHOLDER.match(text) or not any(map(str.isalnum, text)):
        return Shape.HARMLESS
    if is_hex(text):
        return Shape.PHRASE if text.isdigit() and len(text) < 16 else Shape.RANDOM
    if " " in text:
        return _shape_with_spaces(text)
    bits = randomness(text)
    if _is_reference(text, bits, value.quoted) or _VALIDATION_RULES.fullmatch(text):
        return Shape.HARMLESS
    if _TECHNICAL_TERM.fullmatch(text) and (bits < 2 * MAX_NAME_BITS or text[0].isdigit()):
        return Shape.WORD
    if _MARKUP.search(text):
        return Shape.RANDOM if _is_random_despite_punctuation(text, bits) else Shape.WORD
    if any(randomness(run) > MAX_NAME_BITS for run in _LONG_RUN.findall(text)):
        return Shape.RANDOM
    if _is_name_of_a_secret(text, bits):
        # In quotes, password1 is a password. In code it is a variable.
        return Shape.WORD if text.isalnum() and text[-1].isdigit() else Shape.HARMLESS
    return Shape.RANDOM if bits > MAX_NAME_BITS else _shape_of_words(text, bits)


def is_hex(text: str) -> bool:
    """Whether it is hexadecimal or a UUID. Only the context can tell such a secret from a hash or an id."""
    return _HEX.fullmatch(text) is not None


def _is_reference(text: str, bits: float, quoted: bool) -> bool:
    if _TEMPLATE.match(text):
        return True
    if location := _LOCATION.match(text):
        return bits < MAX_NAME_BITS or location[0].count("/") > 1 or ":" in location[0]
    is_code = _VARIABLE_OR_BLANK.match(text) or (not quoted and _is_code(text, bits))
    return bool(is_code) and not _is_random_despite_punctuation(text, bits)


def _is_code(text: str, bits: float) -> bool:
    """A single identifier does not count as code, since it could be a password."""
    code = _CODE.match(text)
    if not code or _IDENTIFIER.fullmatch(text):
        return False
    return bool(code["call"]) or (bits < MAX_NAME_BITS and not _PASSWORD_HABIT.search(text))


def _is_random_despite_punctuation(text: str, bits: float) -> bool:
    """Whether a value is random although it has the punctuation of code. Terse code is short, or in lower case."""
    if text.islower() and not _LONG_RUN.search(text):
        min_bits = 2 * MAX_NAME_BITS
    else:
        min_bits = MAX_WORD_BITS + MAX_NAME_BITS if len(text) < 12 else MAX_WORD_BITS
    return bits > min_bits and share_of_words(text) < _MIN_WORDS_IN_CODE


def _is_name_of_a_secret(text: str, bits: float) -> bool:
    """`db_password` and `1Password` are names, but `Password1`, `secret123` and `MySecret!` are passwords."""
    if not _mentions_secrets(text) or re.search(r"\d\d|[!@#$%^&*]|^[A-Z][a-z].*\d$", text):
        return False
    return bits < MAX_NAME_BITS or (not text.isalnum() and share_of_words(text) > _MIN_WORDS_IN_CODE)


def _mentions_secrets(text: str) -> bool:
    return any(map(_ABOUT_SECRETS.fullmatch, split_words(text)))


def _shape_of_words(text: str, bits: float) -> Shape:
    if _SETTING.fullmatch(text) and bits < MAX_WORD_BITS:
        return Shape.HARMLESS
    if _JOINED_WORDS.fullmatch(text):
        return _shape_of_joined_words(text)
    if not any(map(str.isalpha, text)):
        return Shape.PHRASE if text.isdigit() else Shape.WORD
    # After a plain word, these are punctuation and not part of a password.
    if _DIGIT_OR_SYMBOL.search(text.rstrip("?!*") if text.islower() else text):
        return Shape.MIXED
    return Shape.MIXED if bits > MAX_WORD_BITS and len(text) >= 10 else Shape.WORD


def _shape_of_joined_words(text: str) -> Shape:
    has_number = any(map(str.isdigit, text))
    if has_number and not text.islower() and not text.isupper():
        return Shape.MIXED
    if "-" not in text:
        return Shape.PHRASE if re.search(r"\d\d", text) else Shape.WORD
    parts = re.split(r"[-_./]", text)
    is_passphrase = len(parts) >= 3 and min(map(len, parts)) >= 3
    return Shape.PHRASE if (has_number or is_passphrase) and not _SETTING.fullmatch(parts[-1]) else Shape.WORD


def _shape_with_spaces(text: str) -> Shape:
    if _TEMPLATE.match(text) or _VARIABLE_OR_BLANK.match(text) or _MESSAGE.search(text) or _mentions_secrets(text):
        return Shape.HARMLESS
    if text != text.strip() or not text.isascii() or len(text) == _SAMPLE_CHARS:
        return Shape.HARMLESS
    if text.count(" ") >= 2:
        return Shape.PHRASE
    return Shape.HARMLESS if text.replace(" ", "").isalpha() and text[0].isupper() else Shape.WORD
