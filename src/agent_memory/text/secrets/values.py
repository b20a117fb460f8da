"""Finding where a value ends: at its closing quote, at a space, or where the surrounding code continues."""

import re
from itertools import islice
from typing import NamedTuple

from agent_memory.text.secrets.randomness import MAX_NAME_BITS, MAX_WORD_BITS, randomness


class Secret(NamedTuple):
    start: int
    end: int
    kind: str


class Value(NamedTuple):
    text: str
    start: int
    quoted: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


# Shorter values are mostly examples and settings, such as `token: 4096`.
_MIN_CHARS = 6
_MIN_PIN_DIGITS = 4
# A longer value is judged by its start, and `end_of_long_value` finds the rest.
_MAX_CHARS = 4000
# How many possible ends of an unquoted value are tried.
_MAX_ENDS = 8

# A quote may be escaped, as in JSON inside JSON.
QUOTE = r"""\\{0,7}+["']"""
_QUOTED = re.compile(
    rf"(?:[bBuUrRLNE@]|\$(?='))?(?P<quote>\"\"\"|'''|{QUOTE}|`)"
    rf"(?P<text>(?>(?:(?!(?P=quote))(?:\\.|.)|(?P=quote){{2}}(?=\w)){{0,{_MAX_CHARS}}}))(?P=quote)(?!\w)"
    # Typeset quotes, and the strings of Perl, Ruby and Elixir.
    r"|(?:[“‘«„]|(?:%?q|~s)[({])(?P<bracketed>[^\s”’»“)}][^\n”’»“)}]{0,200}+)[”’»“)}]"
)
# Scripts that are written without spaces end an unquoted value.
_UNQUOTED = re.compile(rf"[!-~\xa1-\u1fff]{{1,{_MAX_CHARS}}}")
# A password may contain any punctuation, so punctuation ends an unquoted value only if what follows looks like code.
_CODE_AFTER_VALUE = re.compile(
    # Closing marks: ");
    rf"(?>(?:{QUOTE}|\\{{1,7}}[nr]|/?>$|[`,;:.&)\]}}]|\*\*){{1,12}})$"
    # A tag: </password>
    rf"|(?:\]\]>|{QUOTE})?</[A-Za-z][\w:.-]{{0,40}}>|<br ?/?>|{QUOTE}/?><"
    # The next string of a list or object: ","port"
    rf"|(?:\\{{1,7}}n)?{QUOTE}[)\]}}]{{0,4}},[\[{{]{{0,2}}{QUOTE}(?:[\w-]{{2,60}}+{QUOTE}|[a-z -]{{2}})"
    # The next name: ;Database= or &page= or \nHOST=
    r"""|(?:[;,]|(?:&amp;|&&?|\|)(?=[\w.-]{2,60}+=)|(?>(?:\\{1,7}[nrt]){1,4})|["'`][)\]]?[.,;])"""
    r"(?P<name>[A-Za-z_][\w.-]{1,60}+)(?:[=:(]|$)"
    r"|(?P<line_break>\\{1,7}[nr])"
)
_IDENTIFIER = re.compile(r"[A-Z]{2}[A-Z\d_]*+|[A-Za-z][a-z]++(?>(?:[A-Z_.-][A-Za-z\d]++)*)\d*+")
_STRING_ESCAPES = re.compile(r'\\n[\w\\]|\\"|": ?"')

_BASE64 = re.compile(r"[\w+/=-]*+", re.ASCII)
# Encoders wrap their output at 60 characters or more. People who wrap a key by hand may do so sooner.
_WRAPPED_LINE = re.compile(r"[\w+/-]{32}", re.ASCII)
_NEXT_WRAPPED_LINE = re.compile(
    r"""(?:["']? ?[\\+]?\r?\n|\\n)[ \t]*+["']?(?P<line>[\w+/-]++={0,2})(?=["'\r\n]| ?\\|$)""", re.ASCII
)
_YAML_BLOCK_START = re.compile(r": [|>][-+]?\r?\n(?P<indent> +)\Z")


def read(text: str, start: int) -> Value | None:
    """The quoted or unquoted value that starts here, unless it is too short to be a secret."""
    if (quoted := _QUOTED.match(text, start)) and not _quotes_are_part_of_value(text, quoted):
        group = "text" if quoted["quote"] else "bracketed"
        value = Value(quoted[group], quoted.start(group), quoted=True)
    elif unquoted := _UNQUOTED.match(text, start):
        value = Value(_trim(text, unquoted), start, quoted=False)
    else:
        return None
    return value if len(value.text) >= _MIN_CHARS else None


def is_long_enough(value: Value) -> bool:
    """A PIN may be shorter than any other secret."""
    return len(value.text) >= (_MIN_PIN_DIGITS if value.text.isdigit() else _MIN_CHARS)


def end_of_long_value(text: str, value: Value) -> int:
    """Where a secret really ends, if it is very long, wrapped over several lines, or a block in YAML."""
    end = value.end
    if block := _YAML_BLOCK_START.search(text, max(0, value.start - 50), value.start):
        lines = re.compile(rf"[^\r\n]*+(?:[\r\n]++{block['indent']}[^\r\n]++)*").match(text, end)
        return lines.end() if lines else end
    if len(value.text) == _MAX_CHARS and (rest := _BASE64.match(text, end)):
        end = rest.end()
    while _WRAPPED_LINE.fullmatch(text, max(0, end - 32), end) and (wrapped := _NEXT_WRAPPED_LINE.match(text, end)):
        line = wrapped["line"]
        # `REGION=` is the next variable, not base64 with its padding.
        is_encoded = not line.isupper() if line.endswith("=") else randomness(line) > MAX_WORD_BITS
        if not is_encoded:
            break
        end = wrapped.end()
    return end


def _quotes_are_part_of_value(text: str, quoted: re.Match[str]) -> bool:
    """Whether the quotes are just two characters of a random password."""
    rest = _UNQUOTED.match(text, quoted.end(), quoted.end() + 40)
    return rest is not None and rest[0][0] not in ")]},;./<>\\&" and randomness(rest[0]) > MAX_WORD_BITS


def _trim(text: str, run: re.Match[str]) -> str:
    if run[0].isalnum():
        return run[0]
    for syntax in islice(_CODE_AFTER_VALUE.finditer(text, *run.span()), _MAX_ENDS):
        if name := syntax["name"]:
            ends = _is_name(name) or (syntax[0][0] == "\\" and _is_in_a_string(text, run.start()))
        else:
            ends = not syntax["line_break"] or _is_in_a_string(text, run.start())
        if ends:
            return text[run.start() : syntax.start()]
    return run[0]


def _is_name(name: str) -> bool:
    """A short string can look like a word by chance, so it must score lower."""
    return _IDENTIFIER.fullmatch(name) is not None and randomness(name) < min(2 * len(name) - 2, MAX_NAME_BITS)


def _is_in_a_string(text: str, position: int) -> bool:
    return _STRING_ESCAPES.search(text[max(0, position - 200) : position].rpartition("\n")[2]) is not None
