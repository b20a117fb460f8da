"""Secrets that are recognised by their name: `DB_PASSWORD=...`, `<token>...</token>`, "the password is ..."."""

import re
import string
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from agent_memory.text.secrets import tables, values
from agent_memory.text.secrets.randomness import split_words
from agent_memory.text.secrets.shapes import UUID, Shape, is_hex, shape
from agent_memory.text.secrets.values import Pair, Secret, Style, Value

# "Password" in the languages most used on the web, where the English pattern below does not cover it.
PASSWORD_TRANSLATIONS = (
    *("kennwort", "wachtwoord", "lösenord", "adgangskode", "passord", "salasana", "contraseña", "contrasena", "senha"),
    *("palavra-passe", "hasło", "haslo", "heslo", "jelszó", "parola", "şifre", "lozinka", "kata sandi", "mật khẩu"),
    *("пароль", "парола", "κωδικός", "סיסמה", "كلمة المرور", "كلمة السر", "رمز عبور", "पासवर्ड", "รหัสผ่าน"),
    *("密码", "密碼", "口令", "パスワード", "비밀번호"),
)
# A literal that every match contains, the kind of secret, and the pattern. They are matched in lower case.
_KEYWORDS = (
    ("pass", "password", r"pass(?:wor[dt]|wd|[ _-]?phrase|code|e(?<=mot de passe))?"),
    ("pw", "password", r"pwd?"),
    *((word, "password", word) for word in ("psk", *PASSWORD_TRANSLATIONS)),
    ("key", "api_key", r"key"),
    ("secret", "secret", r"secret"),
    ("cred", "secret", r"cred(?:entials?|s)"),
    ("token", "token", r"token"),
    ("auth", "token", r"auth(?:orization)?"),
    ("bearer", "token", r"bearer"),
    ("_pat", "token", r"_pat\b"),
)
_COOKIES = re.compile(r"""cookie\\?["']?[:= ] ?\\?["']?(?P<cookies>[\w.-]{1,60}=[^\n"']{1,4000})""")
_SESSION_COOKIE = re.compile(r"(?:sess|sid|auth|remember)[\w.-]{0,30}=(?P<secret>[^\s;\\]{16,})")

# How far before a keyword its name and sentence are read.
_CONTEXT_CHARS = 80
# A value may contain another name and value, as a quoted URL does. Limiting the nesting keeps the time linear.
_MAX_NESTING = 4
# Shorter tokens and keys are mostly examples.
_MIN_KEY_CHARS = 12
_MIN_UNKNOWN_KEY_CHARS = 16

# One emoji makes Python store a whole string at four bytes a character. In blocks, only one block pays for it.
_BLOCK_CHARS = 500_000
# From this many cells on, a column is judged as a whole, by its first cells.
_LONG_COLUMN = 10
_SAMPLE_CELLS = 100
_HEADING_SUFFIX = re.compile(r"(?:[ _-]?\d| ?\(\w+\))$")
_EMPTY_CELL = re.compile(r"[-:=+—]*|(?i:null|none|n/a|\\n)|\[REDACTED:\w+\]\s*")

_NAME_CHARS = string.ascii_letters + string.digits + "_.-"
# With one of these after the keyword, the value only describes a secret: `token_id`, `secretName`.
_PROPERTY = re.compile(
    r"id|uuid|name|ref|arn|ur[il]|file|path|dir|hash|sha|md|digest|checksum|fingerprint|thumbprint|version|type|prefix"
    r"|pattern|regex|re|char(?:s|set|acters)|alphabet|format|label|field|header|pub(?:lic)?|address|policy|hint|salt"
)
# A name that starts with a verb is an on/off setting: `REQUIRE_PASSWORD`, `showPassword`.
_SETTING_VERB = re.compile(
    r"require|use|has|is|no|allow|enable|disable|show|hide|ask|prompt|skip|save|store|remember|check|change|reset"
    r"|rotate|force|generate"
)
# Before "key", "token" or "secret", these make it a credential, and not a map's key or a Kubernetes secret's name.
_CREDENTIAL = re.compile(
    r"(?:api|access|account|admin|app|auth|bearer|bot|client|encryption|jwt|license|master|personal|priv|private"
    r"|refresh|secret|session|shared|signing|subscription|webhook)$"
)
# After these, the value is not a credential, however random it is.
_NOT_A_CREDENTIAL = {
    "api_key": re.compile(r"pub|public|publishable|site|host|ssh|gpg|cache|idempotency|sort|partition|row|object"),
    "token": re.compile(r"page|next|continuation|pagination|idempotency"),
}
# Prefixes that join "pass" or "pw" directly, as in "dbpass". Others make an ordinary word, such as "bypass".
_JOINED_PREFIX = re.compile(r"(?:db|ssh|store|key|require|bind|root|user|smtp|mysql|pg)$")

# Nearly every value of a token or key in code or prose matches this, and skips the slower tests.
_PLAIN_NAME = re.compile(
    r"[A-Za-z_]{1,11}|[a-z]{2,12}-[a-z]{2,12}|(?>(?:[A-Z]{2,12}+_)+)[A-Z]{2,12}"
    r"|(?>(?:[a-z]{1,12}+[_.(\[]++)+)[a-z]{0,12}"
    r"|\w{0,30}(?:Key|Token|Secret)(?:[A-Z][a-z]+){0,3}s?"
)
_SHORT_ASSIGNMENT = re.compile(
    r"""["']?(?: ?= ?|: )(?P<quote>["']?)(?!(?i:true|none|null|todo|empty|text|pass|x+)\b)"""
    r"(?P<value>[a-z0-9][A-Za-z0-9!@#]{2,4})(?P=quote)(?=[;,)}]?(?:\s|$))"
)
_NOT_IN_A_KEY = re.compile(r"""[\\\[\]{}<>"' ]""")
_ONE_RUN = re.compile(r"[A-Za-z0-9]{16,}")
_CAMEL_CASE = re.compile(r"[a-z]*+\d*+(?:[A-Z]++[a-z]{2,}+\d*+|[A-Z]++\d*+$){1,6}")
_NUMBERED_WORD = re.compile(r"[a-z]+\d")
_CALL = re.compile(r"\w\(")
_MAKES_A_STRING = re.compile(r"(?i:str|byte|secret|default=|type\(|fill\()")
_OPTION = re.compile(r"[a-z_]{3,30}=[^=]")
_COMMIT_OR_UUID = re.compile(rf"[0-9a-f]{{7,12}}|[0-9a-f]{{40}}|{UUID}")
_ABOUT_AN_ID = re.compile(r"\b(?:commit|hash|sha\d*|digest|checksum|uuid|id)s?\b", re.IGNORECASE)
_ABOUT_A_FIX = re.compile(r"\b(?:fix|revert|merge|bug|regress|introduc)", re.IGNORECASE)
_STATED = re.compile(rf" {values.IS}\b")
_CHANGED = re.compile(rf"\b{values.CHANGE}\b", re.IGNORECASE)
# Before the name in a .netrc or a Dockerfile.
_DIRECTIVE = re.compile(r"(?:\bmachine \S+\s+login \S+|^ENV) +$")
# What may follow a password in a sentence. Before a noun it is a description: "the password is argon2 output".
_CLAUSE_END = re.compile(
    r"[ \t]*(?:$|[^\w \t]|(?:and|or|but|so|for|on|in|at|to|as|if|by|with|from|until|since|when|which|because"
    r"|after|before|now|today|yesterday|then|last|this|again|[a-z]+ly)\b)"
)


class _Name(NamedTuple):
    """`export DB_PASSWORD_PROD` is `text_before` "export ", `prefix` "DB_", `keyword` "PASSWORD" and `suffix`."""

    kind: str
    text_before: str
    prefix: str
    keyword: str
    suffix: str
    # The word right before the keyword, in the identifier or else in the sentence.
    previous_word: str

    @property
    def is_in_prose(self) -> bool:
        return self.text_before[-2:-1].isalnum() and self.text_before.endswith(" ") and not self.keyword.isupper()

    @property
    def is_abbreviation(self) -> bool:
        return self.keyword.lower() in ("pass", "pw", "pwd", "psk")

    @property
    def is_credential(self) -> bool:
        return _CREDENTIAL.search(self.previous_word) is not None


def find(text: str) -> Iterator[Secret]:
    blocks = list(_lowered_blocks(text))
    table_end = 0
    value_ends: defaultdict[str, deque[int]] = defaultdict(lambda: deque([0], maxlen=_MAX_NESTING))
    for start, end, kind in _keywords(blocks):
        if "a" <= text[end : end + 1] <= "z":
            continue
        if start >= min(value_ends[kind]) and (pair := values.value_after(text, end)):
            value_ends[kind].append(pair.value.end)
            is_plain = kind != "password" and _PLAIN_NAME.fullmatch(pair.value.text)
            name = None if is_plain else _read_name(text, kind, start, end, pair.suffix)
            if name and _is_secret(name, pair, text[pair.value.end : pair.value.end + 20]):
                value_ends[kind][-1] = values.end_of_long_value(text, pair.value)
                yield Secret(pair.value.start, value_ends[kind][-1], kind)
        if kind == "password" and (short := _short_password(text, start, end)):
            yield short
        if pair := values.value_before(text, start, end):
            name = _read_name(text, kind, start, end)
            if name and _is_distant_secret(name, pair.value) and not _is_hash_before_a_name(name, pair):
                yield Secret(pair.value.start, pair.value.end, kind)
        if start >= table_end:
            columns, table_end = tables.read(text, start, end, _read_heading)
            for column in columns:
                yield from _secrets_in_column(column)
    for offset, block in blocks:
        for header in _COOKIES.finditer(block):
            for cookie in _SESSION_COOKIE.finditer(block, *header.span("cookies")):
                start, end = (offset + position for position in cookie.span("secret"))
                value = Value(text[start:end], start, quoted=True)
                if shape(value) >= _min_shape_for_random_key(value):
                    yield Secret(start, end, "token")


def _lowered_blocks(text: str) -> Iterator[tuple[int, str]]:
    """Whole lines in lower case, with their offset. Only keywords are looked for in these, never their values."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK_CHARS) + 1 or len(text)
        # The dotted capital I is the one letter whose lower case is longer.
        yield start, text[start:end].replace("İ", "I").lower()
        start = end


def _keywords(blocks: Iterable[tuple[int, str]]) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of each, in the order of the text."""
    for offset, block in blocks:
        yield from sorted(
            (offset + keyword.start(), offset + keyword.end(), kind)
            for literal, kind, pattern in _KEYWORDS
            if literal in block
            for keyword in re.finditer(pattern, block)
        )


def _short_password(text: str, start: int, end: int) -> Secret | None:
    """Too short for the other rules, so it counts only as a literal that is assigned to the full word."""
    assigned = _SHORT_ASSIGNMENT.match(text, end)
    name = assigned and _read_name(text, "password", start, end)
    if not assigned or not name or name.is_abbreviation or _is_on_off_setting(name):
        return None
    value = Value(assigned["value"], assigned.start("value"), quoted=True)
    is_literal = assigned["quote"] or name.keyword.isupper() or not value.text.isalpha()
    return Secret(value.start, value.end, "password") if is_literal and shape(value) >= Shape.WORD else None


def _is_on_off_setting(name: _Name) -> bool:
    return _SETTING_VERB.fullmatch("".join(split_words(name.prefix)[:1]).lower()) is not None


def _read_heading(heading: Value) -> _Name | None:
    """The name of a secret, if the column's heading ends with one."""
    words = _HEADING_SUFFIX.sub("", heading.text[-_CONTEXT_CHARS:])
    ending = (keyword for keyword in _keywords(_lowered_blocks(words)) if keyword[1] == len(words))
    return next((_read_name(words, kind, start, end) for start, end, kind in ending), None)


def _secrets_in_column(column: tables.Column) -> Iterator[Secret]:
    """A long column that is mostly secrets is redacted whole, so that no weak or odd one is left."""
    name = _read_heading(column.heading)
    if not name:
        return
    cells = [cell for cell in column.cells if not _EMPTY_CELL.fullmatch(cell.text)]
    sample = cells[:_SAMPLE_CELLS]
    is_long = len(cells) >= _LONG_COLUMN
    # Among passwords, a plain word is one too.
    includes_words = name.kind == "password" and name.keyword.lower() != "pass"
    includes_words = includes_words and (is_long or any(_is_distant_secret(name, cell) for cell in sample))

    def is_secret(cell: Value) -> bool:
        if includes_words:
            return values.is_long_enough(cell) and shape(cell) >= Shape.WORD
        return _is_distant_secret(name, cell)

    if not (is_long and 2 * sum(map(is_secret, sample)) > len(sample)):
        cells = list(filter(is_secret, cells))
    cells += (cell for cell in column.uncertain if _is_distant_secret(name, cell))
    yield from (Secret(cell.start, cell.end, name.kind) for cell in cells)


def _read_name(text: str, kind: str, start: int, end: int, suffix: str = "") -> _Name | None:
    """None if the keyword is part of another word, or the name is not a secret's."""
    keyword = text[start:end]
    if suffix and keyword.isupper() and suffix[0].isalpha():
        return None
    if any(_PROPERTY.fullmatch(word.lower()) for word in split_words(suffix)):
        return None
    before = text[max(0, start - _CONTEXT_CHARS) : start].rpartition("\n")[2].rpartition("\\n")[2]
    if "[redacted:" in before[-32:].lower().rpartition("]")[2] or "arn:aws" in before.rpartition(" ")[2]:
        return None
    text_before = before.rstrip(_NAME_CHARS)
    prefix = before[len(text_before) :]
    adjacent = prefix or (text_before[-20:] if text_before[-2:-1].isalpha() and text_before.endswith(" ") else "")
    name = _Name(kind, text_before, prefix, keyword, suffix, "".join(split_words(adjacent)[-1:]).lower())
    ends_a_word = len(keyword) <= 4 and prefix[-1:].isalpha() and prefix[-1].isupper() == keyword[0].isupper()
    if ends_a_word and not (name.is_credential or _JOINED_PREFIX.search(name.previous_word)):
        return None
    return None if kind in _NOT_A_CREDENTIAL and _NOT_A_CREDENTIAL[kind].fullmatch(name.previous_word) else name


def _is_secret(name: _Name, pair: Pair, following: str) -> bool:
    if pair.style is Style.SPACE and not pair.value.quoted and _OPTION.match(pair.value.text):
        return False
    is_below = pair.style is Style.SENTENCE and pair.separator.lstrip(" \r").startswith(("\n", "\\"))
    if is_below and not name.text_before.startswith("#"):
        # Only a heading names the line below it without a colon.
        return False
    is_password = name.kind == "password"
    min_shape = _min_shape_for_password(name, pair, following) if is_password else _min_shape_for_key(name, pair)
    return min_shape is not None and shape(pair.value) >= min_shape and not _is_commit_or_uuid(name, pair)


def _is_distant_secret(name: _Name, value: Value) -> bool:
    """For a value before its name or in the column below it, where the value itself must look like a secret."""
    if name.kind == "password":
        return name.keyword.lower() != "pass" and values.is_long_enough(value) and shape(value) >= Shape.MIXED
    is_long = len(value.text) >= _MIN_KEY_CHARS
    return is_long and _could_be_key(name, value) and shape(value) >= _min_shape_for_random_key(value)


def _min_shape_for_password(name: _Name, pair: Pair, following: str) -> Shape | None:
    if name.suffix and not name.suffix.strip("_-").isdigit():
        return {Style.ASSIGNMENT: Shape.MIXED, Style.EXPRESSION: Shape.RANDOM}.get(pair.style)
    if name.keyword.lower() == "pass" and not name.prefix:
        # Mostly the verb, or the result of a test.
        is_result = name.keyword == "PASS" and "=" not in pair.separator
        return None if is_result else {Style.ASSIGNMENT: Shape.MIXED, Style.SENTENCE: Shape.RANDOM}.get(pair.style)
    match pair.style:
        case Style.ASSIGNMENT:
            return _min_shape_when_assigned(name, pair, following)
        case Style.EXPRESSION:
            return _min_shape_in_expression(name, pair)
        case Style.SENTENCE:
            return _min_shape_in_sentence(name, pair, following)
        case Style.SPACE:
            return _min_shape_after_space(name, pair, following)


def _min_shape_when_assigned(name: _Name, pair: Pair, following: str) -> Shape:
    """A plain word is a password where it can be neither a variable, nor a type, nor the start of a sentence."""
    value = pair.value.text
    if _is_on_off_setting(name) or (name.is_abbreviation and name.keyword.islower()):
        return Shape.MIXED
    if pair.value.quoted:
        is_label = value.istitle() or value.isupper() or not value.isascii()
        return Shape.PHRASE if is_label and value.isalpha() else Shape.WORD
    is_in_code = following.startswith((",", ")")) or (following.startswith(";") and pair.separator.endswith(" "))
    if is_in_code and _NUMBERED_WORD.fullmatch(value) and pair.separator != "=":
        return Shape.RANDOM
    is_word = value.isalpha() and value.islower()
    if pair.separator == "=" and not is_in_code and (is_word or name.keyword.isupper()):
        return Shape.WORD
    is_field = pair.separator.strip() != "=" and not name.is_in_prose and not name.keyword.istitle()
    return Shape.WORD if is_word and is_field and following[:1] in ("", "\n", "\r", "<") else Shape.PHRASE


def _min_shape_in_expression(name: _Name, pair: Pair) -> Shape:
    value = pair.value.text
    if pair.separator.startswith(",") and not name.text_before.rstrip("\"'\\:#").endswith("("):
        # The next item of a list, more likely than an argument.
        return Shape.RANDOM
    if _CALL.search(pair.separator) and not _MAKES_A_STRING.search(pair.separator):
        # What a function takes is mostly the name of a key, a file or an encoding.
        return Shape.RANDOM if value.islower() or value.isupper() else Shape.MIXED
    return Shape.MIXED if " " in value or name.is_abbreviation else Shape.PHRASE


def _min_shape_in_sentence(name: _Name, pair: Pair, following: str) -> Shape:
    value = pair.value
    if pair.separator.endswith((" to ", " to: ", " as ")) and not _CHANGED.search(name.text_before + pair.separator):
        # As in "moved the password to ...".
        return Shape.RANDOM
    if value.quoted and pair.separator == " is " and not following.startswith("`") and " " not in value.text:
        return Shape.WORD
    if _CLAUSE_END.match(following):
        return Shape.PHRASE
    return Shape.RANDOM if _NUMBERED_WORD.fullmatch(value.text) and pair.separator != " is " else Shape.MIXED


def _min_shape_after_space(name: _Name, pair: Pair, following: str) -> Shape | None:
    if "|" in pair.separator:
        # A table's row, or else a template's filter.
        return Shape.MIXED if "|" in name.text_before else None
    is_sql = name.keyword == "PASSWORD" and following.startswith("'")
    if is_sql or _DIRECTIVE.search(name.text_before):
        return Shape.WORD
    if name.prefix.startswith("-") or (pair.value.quoted and not name.is_abbreviation):
        return Shape.PHRASE
    if name.text_before.endswith(("=", "/")):
        # The keyword ends a value or a path, and the next word is another argument.
        return None
    return max(_min_shape_in_sentence(name, pair, following), Shape.MIXED)


def _min_shape_for_key(name: _Name, pair: Pair) -> Shape | None:
    """Tokens, keys and secrets are mostly random. A made-up one counts only if the name clearly means a credential."""
    value = pair.value
    if not _could_be_key(name, value) or (pair.style is Style.SPACE and name.suffix and not name.keyword.isupper()):
        return None
    if pair.style is Style.ASSIGNMENT and not name.suffix:
        is_literal = value.quoted or name.keyword.isupper()
        if name.kind == "secret":
            return Shape.PHRASE if is_literal and name.is_credential else Shape.MIXED
        if (name.is_credential and (is_literal or pair.separator != ": ")) or name.keyword == "TOKEN":
            return Shape.MIXED if len(value.text) >= 8 else None
    return _min_shape_for_random_key(value) if len(value.text) >= _MIN_KEY_CHARS else None


def _could_be_key(name: _Name, value: Value) -> bool:
    is_variable = name.keyword.isupper() and bool(name.prefix)
    if _NOT_IN_A_KEY.search(value.text) and not (name.is_credential or (is_variable and not value.quoted)):
        return False
    if name.kind != "api_key" or name.is_credential:
        return True
    # Maps, caches and indexes have keys too, and theirs are often hashes or paths.
    if len(value.text) < _MIN_UNKNOWN_KEY_CHARS:
        return False
    if is_variable or name.text_before.endswith(("?", "&")):
        return True
    return not is_hex(value.text) and (value.text.isalnum() or not (value.text.islower() or value.text.isupper()))


def _min_shape_for_random_key(value: Value) -> Shape:
    """One long run of letters and digits needs less evidence than what could be a name of several words."""
    return Shape.MIXED if _ONE_RUN.fullmatch(value.text) and not _CAMEL_CASE.fullmatch(value.text) else Shape.RANDOM


def _is_commit_or_uuid(name: _Name, pair: Pair) -> bool:
    """In "fix expired token: 9fceb02…" the hash is a commit's; in "the token is 9fceb02…" it is the token."""
    is_id = _COMMIT_OR_UUID.fullmatch(pair.value.text) is not None
    if not (is_id or is_hex(pair.value.text)) or "=" in pair.separator or name.prefix.startswith("-"):
        return False
    if not name.is_in_prose and (name.prefix or name.keyword.isupper() or pair.style is Style.ASSIGNMENT):
        return False
    clause = re.split(r"[.,;] ", name.text_before)[-1] + pair.separator
    is_stated = _STATED.search(pair.separator) is not None
    if _ABOUT_AN_ID.search(clause) or (is_id and not is_stated and _ABOUT_A_FIX.search(clause)):
        return True
    is_header = name.keyword.lower().startswith(("auth", "bearer"))
    if is_stated or is_header or name.kind == "password" or name.prefix or name.is_credential:
        return False
    return is_id or pair.style is Style.SPACE


def _is_hash_before_a_name(name: _Name, pair: Pair) -> bool:
    """As in "see 9fceb02 for the password"."""
    if pair.style is not Style.SENTENCE:
        return False
    is_short_id = len(pair.value.text) <= 12 and _COMMIT_OR_UUID.fullmatch(pair.value.text) is not None
    return is_short_id or (is_hex(pair.value.text) and name.kind != "password" and not name.is_credential)
