"""A prompt as people type it: the request apart from what was pasted, without terminal noise."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import regex

from agent_memory.schemas.fence import PASTE_END, PASTE_START
from agent_memory.text.output import ESCAPES, EXCEPTION, LEVEL, TIME, condense
from agent_memory.text.paths import find_paths
from agent_memory.text.terms import query_terms, words

_PASTE_MARKS = re.compile(f"[{PASTE_START}{PASTE_END}]")
# Either mark may have been cut out with the middle of a long prompt.
_PASTE = rf"{PASTE_START}[^{PASTE_END}]*{PASTE_END}?|\[…\][^{PASTE_START}{PASTE_END}]*{PASTE_END}"
# The agent's words in a captured prompt: a question that the user answers, or a plan that they approved.
_NOT_TYPED = re.compile(
    rf"({_PASTE}|^\(To “.*?”\) |^\(Refusing [^)]*\) |^Implement the following plan:.*)", re.M | re.S
)
_MAX_FILES = 8
# In a line that a person wrote, at least this share of the tokens are plain words.
_PROSE_SHARE = 0.6
# In real sessions, nearly every prompt of up to three words refers to the turn before it.
_FEW_WORDS = 3
_MAX_STEERING_CHARS = 1000
# The usual length of a word in scripts that have no spaces.
_HAN_PER_WORD, _LETTERS_PER_WORD = 1.7, 4

_CODE_FENCE = re.compile(r"\s*(?:```|~~~)[^`]*$")
_OUTPUT = re.compile(
    rf"""\s{{2,}}(?![-*•]\s|\d+[.)]\s)\S | \t | [$>#%❯+|│{{}}<\[] | [-=_~^*─]{{3}} | {TIME} | (?:{LEVEL})\b | E\s\s
    | at\s\S+[(:] | Traceback\b | \S+:\d+[:\s] | (?i:error|warning|fatal|panic|hint|caused\ by)(?:\[\w+\]|\ \w*\d)?:""",
    re.VERBOSE,
)
_PLAIN_WORD = re.compile(r"""[("'`*¿¡]*[^\W\d_]+(?:['’，、-][^\W\d_]+)*[)"'`*.,:;!?…。？！]*""")
# Japanese writes its grammar in hiragana, and borrowed terms in katakana.
_HIRAGANA, _KATAKANA = regex.compile(r"\p{Hiragana}+"), regex.compile(r"\p{Katakana}{2}")
_HAN, _UNSPACED_LETTER = regex.compile(r"\p{Han}"), regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
_SPACED_WORD = regex.compile(r"[[\w'’-]--[\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]+", regex.VERSION1)
_ISSUE_URL = re.compile(r"https?://\S{1,200}?/(?:issues|pull|merge_requests)/(\d+)(?:[/#?][\w/#?=-]*)?")
_LIBRARY = re.compile(r"node_modules|site-packages|dist-packages|\.venv|/usr/|\.cargo|vendor/")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
# Words that only steer an agent, as in "no, try that again". Words for acts that people have rules about (commit,
# review, test, deploy, format, merge) are left out on purpose.
_FILLER_WORDS = """
yes yeah yep no nope ok okay sure fine good great nice perfect cool right wrong better worse bad please thanks thank
sorry hello hi hey hmm oops actually really maybe still again instead rest next last previous first second other
another one two three both thing something anything everything nothing way bit little lot much many more less
go ahead continue proceed carry keep resume stop wait hold finish done start try retry redo undo repeat skip ignore
never mind let make made get got give take put use need want like think know mean say said tell see look seem sound
work broken help show explain describe summarise summarize check fix change edit update add remove delete rename move
split replace rewrite refactor simplify clean tidy improve shorten short shorter long longer simple simpler simply clear
clearer code function method variable file line comment part step option version idea plan answer now later today
"""


@dataclass(frozen=True, slots=True)
class Prompt:
    # What the person wrote.
    request: str
    # What was pasted, cut down to its errors and a little else, without frames, times and routine log lines.
    output: str
    files: tuple[str, ...]

    @property
    def text(self) -> str:
        return f"{self.request}\n{self.output}".strip()


def parse_prompt(text: str) -> Prompt:
    request, pasted = _split(_PASTE_MARKS.sub("", ESCAPES.sub("", text)).strip("\n").splitlines())
    own_lines = (line for line in reversed(pasted) if not _LIBRARY.search(line))
    files = dict.fromkeys(find_paths("\n".join((*request, *own_lines)), absolute=True))
    return Prompt("\n".join(request), condense(pasted), tuple(files)[:_MAX_FILES])


def split_typed(prompt: str) -> tuple[str, str]:
    """Of a captured prompt: what the user typed, and the rest."""
    pieces = _NOT_TYPED.split(prompt)
    typed, pasted = _split("\n".join(pieces[::2]).strip("\n").splitlines())
    return "\n".join(typed).strip(), _PASTE_MARKS.sub("", "\n".join((*pieces[1::2], *pasted))).strip()


def task_of(text: str) -> Prompt:
    """A prompt without the sentences that only steer."""
    prompt = parse_prompt(with_issue_numbers(text))
    return replace(prompt, request=without_filler(prompt.request))


def with_issue_numbers(text: str) -> str:
    """The links to a project's issues are long, and differ only in their number."""
    return _ISSUE_URL.sub(r"#\1", text)


def without_filler(request: str) -> str:
    """The sentences that have a topic. Empty if none has, since any match would then be chance."""
    sentences = _SENTENCE_END.split(_HIRAGANA.sub(" ", request))
    return " ".join(sentence for sentence in sentences if not _filler_terms().issuperset(query_terms(sentence)))


def says_little(prompt: str) -> bool:
    """Whether it is too short to stand alone, in any language, as "go on" and "yes, do both" are."""
    if len(prompt) > _MAX_STEERING_CHARS:
        return False
    if not without_filler(prompt):
        return True
    if _KATAKANA.search(prompt) or any(
        word.is_identifier and not prompt[word.start].isdigit() for word in words(prompt)
    ):
        return False
    unspaced = len(_HAN.findall(prompt)) / _HAN_PER_WORD + len(_UNSPACED_LETTER.findall(prompt)) / _LETTERS_PER_WORD
    endings = len(_HIRAGANA.findall(prompt)) / 2
    return len(_SPACED_WORD.findall(prompt)) + unspaced + endings <= _FEW_WORDS


def _split(lines: Sequence[str]) -> tuple[list[str], list[str]]:
    """The lines that were typed, and those that were pasted."""
    is_output: list[bool | None] = []
    fenced = False
    for number, line in enumerate(lines):
        if is_fence := bool(_CODE_FENCE.match(line)):
            fenced = not fenced
        is_output.append(None if is_fence or not line.strip() else fenced or _is_output(line, is_first=number == 0))
    pasted = [number for number, flag in enumerate(is_output) if flag]
    # Output has lines that read like prose too, but no blank line sets them apart.
    between = range(pasted[0] + 1, pasted[-1]) if pasted else ()
    inside = {*pasted, *(number for number in between if is_output[number - 1] or is_output[number + 1])}
    kept = [number for number, flag in enumerate(is_output) if flag is not None]
    if len(kept) == 1:
        return [lines[kept[0]]], []
    return [lines[number] for number in kept if number not in inside], [lines[n] for n in kept if n in inside]


def _is_output(line: str, *, is_first: bool) -> bool:
    tokens = line.split()
    is_prose = sum(bool(_PLAIN_WORD.fullmatch(token)) for token in tokens) >= _PROSE_SHARE * len(tokens)
    # A request such as "fix app/db.py" has few plain words, but is short and comes first.
    return bool(_OUTPUT.match(line) or EXCEPTION.match(line)) or not (is_prose or (is_first and len(tokens) <= 6))


@cache
def _filler_terms() -> frozenset[str]:
    return frozenset(term for word in _FILLER_WORDS.split() for term in query_terms(word))
