"""What a note quotes from the code, whether a file has it, and what has taken its place."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import takewhile

Span = tuple[int, int]

# Longest first, so that a part of a quote that is already reported as gone can be skipped.
_PIECES = (
    re.compile(r"`([^`\n]{3,120})`"),
    re.compile(r"(?<![\w-])((?:--?)?[A-Za-z_][\w.-]*(?: = |==?)[\w./:-]*\w)"),
    re.compile(r"""(?<!\w)(?:"([^"\n]{4,80})"|'([^'\n]{4,80})')(?!\w)"""),
)
_NAME = re.compile(
    r"(?<![\w/-])(?:--[a-z][\w-]*\w|[A-Za-z_]\w{2,}(?=\()|_*[A-Za-z]\w*_\w+|_*[A-Za-z]+[a-z]\d*[A-Z]\w*[a-z]\w*"
    r"|[a-z]{3,}[A-Z]\w*)(?![\w/]|\.\w{1,4}\b(?!\())"
)
_WORD = re.compile(r"(?<![\w.#/-])(?:--)?\w(?:[\w.-]*\w)?(?![\w/]|[.-]\w)")
_KEYWORDS = ("true", "false", "none", "null", "nil")
_LITERAL = re.compile("|".join((r"\d[\w.-]*", *_KEYWORDS)), re.IGNORECASE)
# A short number occurs in any file, so it counts only beside its name.
_DISTINCT_NUMBER = re.compile(r"(?!(?:19|20)\d\d$)\d{4,}|\d+\.\d+\.\d+")
_BEFORE_VALUE = re.compile(r"""(?:\b(?:is|to|at) |[=:] ?|[`"'])$""")
_SENTENCE = re.compile(r"(?:[^.!?;\n]|[.!?;](?=\S)|\n(?![\n*|-]))+")
_PART = re.compile(r"\w+|[^\w\s\"'`]")
_QUOTE_MARKS = "\"'`"
# Characters that a formatter may change, which are ignored.
_LAYOUT = rf"[\s{_QUOTE_MARKS}]"
# Between a name and its value: any code on its line, or just an assignment, with or without a type.
_ON_ITS_LINE = r"(?:(?!\s#|\s//).){0,80}?(?<![\w.])"
_ASSIGNED = r"""["'\]]*[ \t]*(?::=|=>|=|:(?:[ \w.|\[\]]{1,40}=)?)[ \t]*["'`]?"""
_VALUE_END = r"""(?=["'`]?[ \t]*(?:[,;)}#\r\n]|//|$))"""
# How many words a value may stand from an ordinary word, and from a name.
_WORDS_APART = 4
_NEAREST_FIRST = [step for apart in range(1, 16) for step in (-apart, apart)]
# Comparing two files takes quadratic time at worst.
_MAX_LINES = 20_000
_MAX_NAMES, _MAX_QUOTES = 3, 100


@dataclass(frozen=True)
class Quote:
    """A piece of code, or a name and its value."""

    piece: str
    value: str = ""
    # The name or the value could be an ordinary word, so only an assignment of one to the other counts.
    is_assignment: bool = False

    def __str__(self) -> str:
        return f"`{self.piece}`" + (f" with {self.value}" if self.value else "")

    def is_in(self, text: str) -> bool:
        return all(map(text.__contains__, self._needed)) and next(self._matches(text), None) is not None

    def may_be_in(self, text: str) -> bool:
        """An assignment that was only reworded, as `retries = 3` to `retries = env("RETRIES", 3)`, is not gone."""
        return (replace(self, is_assignment=False) if self.is_assignment else self).is_in(text)

    def replacement(self, before: str, after: str) -> str | None:
        """The new value or name, if the file leaves no doubt about it."""
        found = set()
        old_lines, new_lines = before.splitlines()[:_MAX_LINES], after.splitlines()[:_MAX_LINES]
        for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old_lines, new_lines).get_opcodes():
            old_hunk, new_hunk = old_lines[old_start:old_end], new_lines[new_start:new_end]
            for line in filter(self.is_in, old_hunk):
                if self.value:
                    found |= self._new_values(line, before, after) or self._new_values(
                        line, *map("\n".join, (old_hunk, new_hunk))
                    )
                else:
                    found |= {name for name in self._new_names(line, new_hunk) if not Quote(name).is_in(before)}
        return found.pop() if len(found) == 1 else None

    @cached_property
    def _needed(self) -> tuple[str, ...]:
        """What a text that has it contains literally, which is far quicker to rule out."""
        return (*_PART.findall(self.piece), *([] if self.value.lower() in _KEYWORDS else [self.value]))

    def _matches(self, text: str) -> Iterator[re.Match[str]]:
        parts, value = _PART.findall(self.piece), self.value
        if not parts:
            return
        pattern = f"{_LAYOUT}*".join(map(re.escape, parts)) + r"(?!\w|\.\d)" * _is_word(parts[-1])
        if value:
            wanted = f"((?i:{re.escape(value)}))"
            # A number may have a unit in the file.
            end = r"(?![\d_]|\.\d)" if value[-1].isdigit() else r"(?![\w-])"
            pattern += _ASSIGNED + wanted + _VALUE_END if self.is_assignment else _ON_ITS_LINE + wanted + end
        # The start is tested here: a pattern that opens with a literal is found many times faster.
        for found in re.finditer(pattern, text):
            if not (found.start() and text[found.start() - 1].isalnum() and _is_word(parts[0])):
                yield found

    def _new_values(self, line: str, before: str, after: str) -> set[str]:
        """What follows the code that led from the name to the value, if that code is there once on each side."""
        old = next(self._matches(line))
        lead = "".join(
            rf"{re.escape(part)}[ \t{_QUOTE_MARKS}]*" for part in _PART.findall(line[old.start() : old.start(1)])
        )
        unit = re.escape("".join(takewhile(str.isalpha, line[old.end(1) :])))
        pattern = re.compile(rf"(?<!\w){lead}(\w(?:[\w.-]*\w)?){unit}(?![\w(\[/:]|[.-]\w)")
        then, now = pattern.findall(before), pattern.findall(after)
        if then != [old[1]] or len(now) != 1:
            return set()
        # A literal that gave way to a variable has no new value.
        return set(now) if _LITERAL.fullmatch(now[0]) or not _LITERAL.fullmatch(self.value) else set()

    def _new_names(self, line: str, new_lines: list[str]) -> set[str]:
        """What stands in its place in a line that changed in nothing else."""
        first, *rest = map(re.escape, line.strip().split(self.piece))
        if not (_WORD.fullmatch(self.piece) and rest and first + rest[0]):
            return set()
        pattern = re.compile(first + r"(?P<name>(?:--)?\w[\w.-]*)" + "(?P=name)".join(rest))
        return {found[1] for new in new_lines if (found := pattern.fullmatch(new.strip()))}


@lru_cache(maxsize=256)
def find_quotes(text: str) -> Mapping[Quote, list[Span]]:
    """Candidates to look for in a file, each with the places in the text of its value, or else of its piece."""
    quotes = defaultdict(list)
    for pattern in (*_PIECES, _NAME):
        for found in pattern.finditer(text):
            piece, start = found[found.lastindex or 0].removesuffix("()"), found.start(found.lastindex or 0)
            quotes[Quote(piece)].append((start, start + len(piece)))
    for sentence in _SENTENCE.finditer(text):
        for quote, span in _values(text, list(_WORD.finditer(text, *sentence.span()))):
            quotes[quote].append(span)
    return {quote: sorted(set(spans)) for quote, spans in list(quotes.items())[:_MAX_QUOTES]}


def _values(text: str, words: list[re.Match[str]]) -> Iterator[tuple[Quote, Span]]:
    is_name = [_NAME.fullmatch(word[0]) or _is_marked_as_code(text, word) for word in words]
    for at, value in enumerate(words):
        is_literal = _LITERAL.fullmatch(value[0]) is not None
        if _DISTINCT_NUMBER.fullmatch(value[0]):
            yield Quote(value[0]), value.span()
        around = (at + step for step in _NEAREST_FIRST if is_literal and 0 <= at + step < len(words))
        names = [words[index] for index in around if is_name[index]][:_MAX_NAMES]
        yield from ((Quote(name[0], value[0]), value.span()) for name in names)
        if is_literal or _BEFORE_VALUE.search(text, max(value.start() - 4, 0), value.start()):
            for word in words[max(at - _WORDS_APART, 0) : at]:
                if word not in names and len(word[0]) > 2 and not _LITERAL.fullmatch(word[0]):
                    yield Quote(word[0], value[0], is_assignment=True), value.span()


def _is_marked_as_code(text: str, word: re.Match[str]) -> bool:
    is_quoted = text[word.start() - 1 : word.start()] == "`" or text.startswith("(", word.end())
    return (is_quoted or word[0].isupper()) and len(word[0]) > 2 and not _LITERAL.fullmatch(word[0])


def _is_word(part: str) -> bool:
    return part[0].isalnum() or part[0] == "_"
