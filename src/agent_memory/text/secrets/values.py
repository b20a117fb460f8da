"""Finding the value that belongs to a name in code, configuration or prose, and where that value ends."""

import re
from enum import Enum, auto
from functools import cache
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


class Style(Enum):
    # `name = value`, `name: value`, an XML element, or a name field and a value field.
    ASSIGNMENT = auto()
    # `set("name", "value")`, `name == "value"`, `name = Wrapper("value")`
    EXPRESSION = auto()
    # "the name for staging is value"
    SENTENCE = auto()
    # `--name value`, "with name value"
    SPACE = auto()


class Pair(NamedTuple):
    # The rest of the name, after its keyword.
    suffix: str
    style: Style
    # The text between the name and the value.
    separator: str
    value: Value


# Shorter values are mostly examples and settings, such as `token: 4096`.
_MIN_CHARS = 6
_MIN_PIN_DIGITS = 4
# A longer value is judged by its start, and `end_of_long_value` finds the rest.
_MAX_CHARS = 4000
# How many possible ends of an unquoted value are tried.
_MAX_ENDS = 8

# A quote may be escaped, as in JSON inside JSON.
_QUOTE = r"""\\{0,7}+["']"""
_QUOTED = re.compile(
    rf"(?:[bBuUrRLNE@]|\$(?='))?(?P<quote>\"\"\"|'''|{_QUOTE}|`)"
    rf"(?P<text>(?>(?:(?!(?P=quote))(?:\\.|.)|(?P=quote){{2}}(?=\w)){{0,{_MAX_CHARS}}}))(?P=quote)(?!\w)"
    # Typeset quotes, and the strings of Perl, Ruby and Elixir.
    r"|(?:[“‘«„]|(?:%?q|~s)[({])(?P<bracketed>[^\s”’»“)}][^\n”’»“)}]{0,200}+)[”’»“)}]"
)
# Scripts that are written without spaces end an unquoted value.
_UNQUOTED = re.compile(rf"[!-~\xa1-\u1fff]{{1,{_MAX_CHARS}}}")
# A password may contain any punctuation, so punctuation ends an unquoted value only if what follows looks like code.
_CODE_AFTER_VALUE = re.compile(
    # Closing marks: ");
    rf"(?>(?:{_QUOTE}|\\{{1,7}}[nr]|/?>$|[`,;:.&)\]}}]|\*\*){{1,12}})$"
    # A tag: </password>
    rf"|(?:\]\]>|{_QUOTE})?</[A-Za-z][\w:.-]{{0,40}}>|<br ?/?>|{_QUOTE}/?><"
    # The next string of a list or object: ","port"
    rf"|(?:\\{{1,7}}n)?{_QUOTE}[)\]}}]{{0,4}},[\[{{]{{0,2}}{_QUOTE}(?:[\w-]{{2,60}}+{_QUOTE}|[a-z -]{{2}})"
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

_LINE_BREAK = r"(?:\r?\n|(?:\\{1,7}r)?\\{1,7}n)"
_SPACES = r"[ \t]{0,40}+"
_STRING = rf"(?=[bBuUrRLN@]?{_QUOTE}|`)"
_TYPE = r"(?:\??: ?[&\w][\w.\[\]<>|?&' ]{1,40}?| (?i:(?:as )?string|text|n?varchar2?\(\d+\))|\[\w{0,12}\])"
# In `NAME==a`, the second sign starts the value. Elsewhere `==` compares.
_SIGN = r"""(?::=|=>|<-|[?|+]{0,2}=(?![=~])|(?<=[A-Z])=(?=[=~][^\s"'=])|:(?!:)|：)"""
_VALUE_FIELD = rf"(?:{_QUOTE})?(?i:(?:parameter)?value)(?:{_QUOTE})?{_SPACES}[:=] ?+"

# A phrase that says which password is meant, as in "the password for staging is". "The password policy is" has none.
_WHICH_ONE = (
    r"(?:,? (?:(?:for|of|on|to|in|at|from|that|which|we|I|you|they|used|here|there|above|below|now)\b|\([^\s:]{1,40}+)"
    r"(?: (?!(?:is|was|are|and|but|so|if|when|because)\b)(?>(?:[^\s;:.!?=]|[.:](?=\w)){1,60})){0,10}?)??"
)
_ADVERB = r"(?: (?:now|still|just|also|always|[a-z]{3,12}ly)){0,2}"
_MODAL = r"(?:will|would|should|must|may|might|used to|has|had)"
IS = rf"(?:is|was|are|got|gets|{_MODAL}{_ADVERB} be(?:en)?|remains|bec[ao]mes?|ist|est?)"
CHANGE = r"(?:(?:re)?set|chang|updat|rotat|switch|default)(?:s|e|es|ed|ing|ting)?"
_VERB = rf"(?:{IS}{_ADVERB}(?: {CHANGE} to)?:?|{CHANGE} to|[-–—=→]|->)"
_NEXT_LINE = rf"{_SPACES}{_LINE_BREAK}\s{{0,40}}+(?:```\w{{0,12}}\s{{1,8}})?(?=\S{{6,200}}+(?<!:)\r?(?:\n|$))"
# In prose, a short plain word is never the value. This rejects most mentions of a keyword early, which saves time.
_NOT_A_SHORT_WORD = r"(?![A-Za-z]{1,9}+[.,;:)]{0,2}(?:\s|$))"

# The first that matches is used. None may have a capturing group, since the group's number identifies the separator.
_SEPARATORS = (
    # name: Type = "value"
    (Style.ASSIGNMENT, rf"{_TYPE}{_SPACES}:?={_SPACES}{_STRING}"),
    # name = Wrapper("value")
    (Style.EXPRESSION, rf"{_TYPE}?{_SPACES}{_SIGN}{_SPACES}(?:new )?[\w.:\[\]]{{1,40}}+\((?:default=)?{_STRING}"),
    # A block in YAML, or ${name:-value}
    (Style.ASSIGNMENT, rf": [|>][-+]?{_LINE_BREAK}{_SPACES}|:[-=](?=[^\s}}]{{1,200}}+\}})"),
    # A string in triple quotes that starts on the next line
    (Style.ASSIGNMENT, rf"{_SPACES}{_SIGN}{_SPACES}(?:\"{{3}}|'{{3}})\\?{_LINE_BREAK}{_SPACES}"),
    # name = value, or **name:** value
    (Style.ASSIGNMENT, rf"{_SPACES}{_SIGN}(?>(?:\*\*?(?= ))?){_SPACES}"),
    # <name>value</name>
    (Style.ASSIGNMENT, r"(?: [\w:]{1,20}=[^<>\n]{0,80}+)?>\s{0,40}+(?:<!\[CDATA\[|(?=[^\s<]{1,200}+\s{0,40}</))"),
    (Style.ASSIGNMENT, r"</(?:key|name)>\s{0,40}+<(?:string|value)>"),
    # key="name" value="value", in any syntax
    (Style.ASSIGNMENT, rf"(?:,|(?: \w{{1,12}}=\S{{1,40}}+){{0,3}}?(?=[\s\\]))(?>(?:\s|\\n){{0,40}}){_VALUE_FIELD}"),
    (Style.ASSIGNMENT, r" --value[ =]"),
    # variable "name" { default = "value" }
    (Style.ASSIGNMENT, rf" \{{[^{{}}]{{0,200}}?\b(?:default|value){_SPACES}={_SPACES}"),
    # get("name", "value"), name("value"), name == "value", name || "value"
    (Style.EXPRESSION, rf"(?:, ?(?:default ?= ?)?|\(|\)? ?(?:[=!]==?|\|\||\?\?|\?:|or) ?){_STRING}"),
    (
        Style.SENTENCE,
        rf"(?:{_WHICH_ONE}(?:(?:,? {_VERB}|\*{{0,2}}:\*{{0,2}}) {{1,4}}+|(?: {IS})?:\*{{0,2}}{_NEXT_LINE})"
        rf"|['’]s{_ADVERB} ){_NOT_A_SHORT_WORD}| ?[是为は][:：]? ?",
    ),
    (Style.SENTENCE, rf"{_WHICH_ONE} (?:to|as):? {_NOT_A_SHORT_WORD}"),
    # Any other code that leads to a string, and not past a comma or another name: name { get; } = "value"
    (Style.EXPRESSION, rf"""(?:["']\))?(?:[^\s,"'`]| (?![\w-]{{2,40}}+[=: ])){{0,50}}?(?:[({{]|= ?){_STRING}"""),
    # Below a heading.
    (Style.SENTENCE, rf"(?<=[a-z]){_NEXT_LINE}{_NOT_A_SHORT_WORD}"),
    # Also the next cell of a table's row.
    (Style.SPACE, r"""(?<!["'])[ \t]{1,40}+(?>(?:\| {1,40}+)?)"""),
)
_SCHEME = r"(?i:bearer|basic|token|apikey|bot|ssws) {1,4}"
_AFTER_A_KEYWORD = (
    r"(?P<suffix>(?>(?:[_-]?[A-Za-z0-9]){0,30}))"
    # What closes the name: a quote, a bracket or emphasis.
    rf"(?>(?:(?:{_QUOTE}(?!s )|`)\]?|\]|\*\*?|__)?)"
    rf"(?:{'|'.join(f'({pattern})' for _, pattern in _SEPARATORS)})"
    # What opens the value: a header's scheme, emphasis or a bracket.
    rf"(?:{_SCHEME}|\*\*(?=\S{{6,200}}?\*\*)|\((?=[\w+/=-]{{12,200}}+\))|<(?:code|b)>)?"
    r"""(?=\S{6}|\S{0,8}["'`“‘«„])"""
)
_SCHEME_IN_QUOTES = re.compile(_SCHEME)
# Words up to the end of the line are a passphrase, unless they read as a comment about one.
_UNQUOTED_PASSPHRASE = re.compile(
    r"(?<=(?i:phrase)) ?[=:] ?(?![a-z ]{0,200}?\b(?:the|and|for|with|from|see|ask|use|same|[a-z]+ed)\b)"
    r"(?P<words>[a-z]{3,12}(?: [a-z]{3,12}){2,23})(?=\r?\n|$)"
)

_ENDS_A_NAME = re.compile(r"""["']?(?:[.,]?(?:\s{0,40}[\n}]|$)|[.,] | (?:for|and|to|in|on|when)\b)""")
_AS_THE = re.compile(r" (?:as|is|for) (?:the|your|my|our|its|a) (?:[\w-]{1,20} ){0,2}$")
_VALUE_THEN_NAME = re.compile(rf"""(?:- |\{{\s*){_VALUE_FIELD}(?=\S++\s++["']?name["']? ?[:=] ["']?[\w.-]*+$)""")


@cache
def _after_a_keyword() -> re.Pattern[str]:
    """Slow to compile, and most short texts have no keyword."""
    return re.compile(_AFTER_A_KEYWORD)


def value_after(text: str, keyword_end: int) -> Pair | None:
    """The value that follows a keyword."""
    if phrase := text[keyword_end - 1] in "eE" and _UNQUOTED_PASSPHRASE.match(text, keyword_end):
        return Pair("", Style.ASSIGNMENT, "=", Value(phrase["words"], phrase.start("words"), quoted=True))
    match = _after_a_keyword().match(text, keyword_end)
    if not match or not (value := read(text, match.end())):
        return None
    if value.quoted and (scheme := _SCHEME_IN_QUOTES.match(value.text)):
        value = Value(value.text[scheme.end() :], value.start + scheme.end(), quoted=True)
    # The first group is the suffix, and each separator has one after that.
    group = match.lastindex or 0
    return Pair(match["suffix"], _SEPARATORS[group - 2][0], match[group], value)


def value_before(text: str, keyword_start: int, keyword_end: int) -> Pair | None:
    """The value in "use ... as the password", or in a value field that stands above its name field."""
    if not _ENDS_A_NAME.match(text, keyword_end):
        return None
    window = text[max(0, keyword_start - 200) : keyword_start]
    if words := _AS_THE.search(window, max(0, len(window) - 40)):
        style, separator = Style.SENTENCE, words[0]
        start = max(window.rfind(space, 0, words.start()) for space in " \n") + 1
    elif "name" in window[-80:] and (field := _VALUE_THEN_NAME.search(window)):
        style, separator, start = Style.ASSIGNMENT, field[0], field.end()
    else:
        return None
    value = read(text, keyword_start - len(window) + start)
    return Pair("", style, separator, value) if value else None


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
