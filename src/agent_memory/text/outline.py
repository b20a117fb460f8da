"""The headings and code fences of a text, and what kind of text it is."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath
from typing import Literal

from agent_memory.errors import InvalidInputError
from agent_memory.text.front_matter import front_matter_end

# At most the size of a stored block, so that the first block of a stored text gives the same syntax and method.
_SAMPLE_CHARS = 32_768
_TITLE_CHARS = 160
# More headings would take hundreds of megabytes, and no real text has so many.
_MAX_MARKS = 500_000
# Prose has an empty line at least this often, and a log does not.
_LINES_PER_PARAGRAPH = 15
# What marks structure in a text: "#" opens a heading in Markdown, and a comment in code.
Syntax = Literal["markdown", "code", "table", "pages", "plain"]
_SUFFIXES: dict[Syntax, str] = {
    "markdown": "md markdown mdx mdc rst",
    "table": "csv tsv",
    "code": "py pyi js jsx mjs cjs ts tsx go rs java kt kts scala swift rb php cs c h cc cpp hpp lua ex exs sh bash "
    "zsh ps1 sql pl r dart zig proto tf vue svelte css scss",
    "plain": "log out json jsonl ndjson ipynb yaml yml toml ini cfg conf properties env xml html htm svg diff patch",
}
_SYNTAX_OF = {f".{suffix}": syntax for syntax, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_MARKUP = re.compile(
    r"^(?:[ \t]{0,16}(?P<fence>`{3,}+(?=[^`\n]*+$)|~{3,}+)(?P<info>.*)"
    r"| {0,3}(?P<hashes>#{1,6})[ \t\u00a0](?P<title>.{1,300})"
    r"|(?P<rule>={3,}+|-{3,}+|\^{3,}+)[ \t]*+)$",
    re.MULTILINE,
)
_PAGE_MARK = re.compile(r"^\[(Page \d+)\]$", re.MULTILINE)
_RULE_LEVELS = {"=": 1, "-": 2, "~": 3, "^": 4}
_DEFINITION = re.compile(
    r"^(?P<indent>[ \t]{0,8})"
    r"(?:(?:export|default|async|pub(?:\(\w+\))?|public|private|protected|"
    r"internal|static|abstract|final|unsafe|data) ){0,4}"
    r"(?P<title>(?:def|class|fn|fun|func|function|interface|struct|enum|trait|impl|module|defmodule|defp|message) "
    r"(?:\([^)\n]{1,80}\) )?[A-Za-z_$][\w$.]{0,80}+(?: for \w{1,80})?)"
    r"(?=[ \t]*+(?:[(:{<\[]|$|do\b|extends|implements)).*",
    re.MULTILINE,
)
# After an empty line, a statement at the margin is no longer inside the definition above it.
_AT_MARGIN = re.compile(r"\n\n(?=[A-Za-z_])(?!end\b)")
_PREAMBLE = ("@", "#", "//", "/*", "*", "--")
_PREAMBLE_LINES = 20
Method = Literal["lines", "paragraphs", "headings", "chars", "regex"]


@dataclass(frozen=True, slots=True)
class Mark:
    """A heading, by its offsets. One without a title only ends the sections before it."""

    start: int
    end: int
    level: int
    title: str


@dataclass(frozen=True, slots=True)
class Structure:
    marks: list[Mark]
    fences: list[tuple[int, int]]


@dataclass(frozen=True, slots=True)
class Heading:
    line: int
    # From 1, whatever levels the text itself uses.
    depth: int
    title: str


def syntax_of(name: str, text: str) -> Syntax:
    """From the file name's extension, or else guessed from the text."""
    if known := _SYNTAX_OF.get(PurePosixPath(name).suffix.lower()):
        return known
    sample = text[:_SAMPLE_CHARS]
    found = _markdown(sample)
    if not found.fences and (sample.startswith("#!") or len(_DEFINITION.findall(sample)) >= 2):
        return "code"
    return "markdown" if found.marks or found.fences else "plain"


def method_for(syntax: Syntax, text: str) -> Method:
    """The chunking method that `auto` selects."""
    if syntax in ("markdown", "code", "pages"):
        return "headings"
    sample = text[:_SAMPLE_CHARS].strip()
    is_prose = syntax == "plain" and sample.count("\n\n") * _LINES_PER_PARAGRAPH > sample.count("\n")
    return "paragraphs" if is_prose else "lines"


def page_mark(number: int) -> str:
    """The line that opens a page, in a text whose syntax is "pages"."""
    return f"[Page {number}]"


def structure_of(text: str, syntax: Syntax) -> Structure:
    if syntax == "markdown":
        return _markdown(text)
    if syntax == "pages":
        return Structure([Mark(*match.span(), 1, match[1]) for match in _bounded(_PAGE_MARK.finditer(text))], [])
    if syntax == "code":
        return Structure(_definitions(text), [])
    return Structure(list(_header_row(text)) if syntax == "table" else [], [])


def _markdown(text: str) -> Structure:
    marks: list[Mark] = []
    fences: list[tuple[int, int]] = []
    opened: re.Match[str] | None = None
    for match in _bounded(_MARKUP.finditer(text, front_matter_end(text))):
        floor = max(marks[-1].end if marks else 0, fences[-1][1] if fences else 0)
        if opened:
            if (match["fence"] or "").startswith(opened["fence"]) and not match["info"].strip():
                fences.append((opened.start(), match.end()))
                opened = None
        elif match["hashes"]:
            if title := _title(re.sub(r"\s#+\s*$|\{#[\w-]+\}", "", match["title"])):
                marks.append(Mark(match.start(), match.end(), len(match["hashes"]), title))
        elif underlined := _underlined(text, match, floor):
            marks.append(underlined)
        elif match["fence"]:
            opened = match
    return Structure(marks, [*fences, (opened.start(), len(text))] if opened else fences)


def _underlined(text: str, rule: re.Match[str], floor: int) -> Mark | None:
    """A line of its own above a row of = or -, as in Markdown and reStructuredText."""
    line = rule[0].rstrip()
    if line[0] not in _RULE_LEVELS or line.strip(line[0]):
        return None
    window_start = max(floor, rule.start() - 3 * _TITLE_CHARS)
    *earlier, title, _ = ["", *text[window_start : rule.start()].split("\n")]
    above = earlier[-1] if earlier else ""
    is_whole = window_start == floor or len(earlier) > 2
    if not is_whole or not re.match(r"[^\s|>*+-]", title) or above.strip() not in ("", line):
        return None
    # Three tildes under a line open a fence; an underline is as long as its title.
    if line[0] in "~^" and len(line) < max(4, len(title.rstrip())):
        return None
    start = rule.start() - len(title) - 1 - (len(above) + 1 if above.strip() else 0)
    return Mark(start, rule.end(), _RULE_LEVELS[line[0]], _title(title))


def _definitions(text: str) -> list[Mark]:
    marks: list[Mark] = []
    for match in _bounded(_DEFINITION.finditer(text)):
        floor = marks[-1].end if marks else 0
        start = _with_preamble(text, match.start(), floor)
        if marks and (after := _AT_MARGIN.search(text, floor, start)):
            marks.append(Mark(after.end(), after.end(), 0, ""))
        marks.append(Mark(start, match.end(), 1 + len(match["indent"].expandtabs(4)), match["title"]))
    if marks and (after := _AT_MARGIN.search(text, marks[-1].end)):
        marks.append(Mark(after.end(), after.end(), 0, ""))
    return marks


def _with_preamble(text: str, start: int, floor: int) -> int:
    """Decorators and comments go with the definition below them."""
    for _ in range(_PREAMBLE_LINES):
        above = text.rfind("\n", 0, max(0, start - 1)) + 1
        if above < floor or above == start or not text[above : min(start, above + 40)].lstrip().startswith(_PREAMBLE):
            break
        start = above
    return start


def _header_row(text: str) -> Iterator[Mark]:
    """The first row that fills most of the table's columns. This skips a title or a `sep=` line above it."""
    lines = text[:_SAMPLE_CHARS].replace("\r", " ").replace("\0", " ").split("\n")[:50]
    best_guess: tuple[int, int, list[list[str]]] = (0, 0, [])
    for separator in ",;\t|":
        rows = [next(csv.reader([line], delimiter=separator), []) for line in lines]
        for width, count in Counter(len(row) for row in rows if len(row) > 1).most_common(1):
            best_guess = max(best_guess, (count, width, rows), key=lambda found: found[:2])
    _, width, rows = best_guess
    start = 0
    for line, row in zip(lines, rows, strict=False):
        cells = [cell.strip() for cell in row if cell.strip()]
        if len(cells) > max(1, width // 2):
            # Numbers in the first row mean that there is no header.
            if sum(not any(map(str.isalpha, cell)) for cell in cells) * 2 < len(cells):
                yield Mark(start, start + len(line), 1, _title(", ".join(cells)))
            return
        start += len(line) + 1


def _bounded(matches: Iterator[re.Match[str]]) -> Iterator[re.Match[str]]:
    yield from islice(matches, _MAX_MARKS)
    if next(matches, None):
        raise InvalidInputError(f"It has over {_MAX_MARKS:,} headings. Split it, or give it a name that ends in .log.")


def _title(text: str) -> str:
    title = " ".join(text.split())
    return title if len(title) <= _TITLE_CHARS else title[: _TITLE_CHARS - 1] + "…"
