"""Reading the columns of CSV, a Markdown table or an SQL dump, where only the heading says that a value is a secret."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from agent_memory.text.secrets.values import Value

# A longer line is prose or data, not a header.
_HEADER_CHARS = 20_000
# Code and prose put a space after a comma. Such lines are a table only once this many have the header's width.
_ROWS_TO_BE_SURE = 3
_DELIMITERS = ",;\t|"

_HEADING_END = re.compile(r"""(?:[ _-]?\d| ?\(\w{1,20}\))?["*`]{0,2} {0,80}+(?:([,;\t|])|\r*\n)""")
_HEADING = re.compile(r"[^\W\d][\w ()/.?-]{0,40}")
_REST_OF_SQL_HEADER = re.compile(
    r"""["`\]]?\s{0,40}+(?:,[\w\s,"`\[\]]{1,4000}+)?"""
    r"(?P<end>\))\s{0,40}+(?:(?i:values)\s{0,40}+(?=\()|(?P<copy>FROM stdin;)\r?)"
)
_SQL_VALUE = re.compile(
    r"[(,]\s*+(?:[NE]?'((?>(?:[^'\\]++|''|\\.)*))'(?:::\w++)?|(?>(?:[^,()']++|\([^()]*+\))+))\s*+", re.DOTALL
)
_NEXT_SQL_ROW = re.compile(r"\)\s*+,\s*+(?=\()")


@dataclass(slots=True)
class Column:
    heading: Value
    cells: list[Value] = field(default_factory=list)
    # From rows with too few or too many cells, where these may belong to a neighbouring column.
    uncertain: list[Value] = field(default_factory=list)


def read(text: str, start: int, end: int, is_wanted: Callable[[Value], object]) -> tuple[list[Column], int]:
    """If `text[start:end]` ends a heading, its table's wanted columns. Also returns how far the text was read."""
    if sql := _REST_OF_SQL_HEADER.match(text, end):
        return _read_sql(text, start, sql, is_wanted)
    after = _HEADING_END.match(text, end)
    if not after:
        return [], start
    window = max(0, start - _HEADER_CHARS)
    line_start, line_end = text.rfind("\n", window, start) + 1, text.find("\n", end, end + _HEADER_CHARS)
    if line_start < window or line_end < 0:
        return [], line_end if line_end >= 0 else end + _HEADER_CHARS
    header = text[line_start:line_end]
    delimiter = after[1] or max(_DELIMITERS, key=header.count)
    cells = _row(text, line_start, delimiter)
    headings = list(map(_content, cells))
    is_spaced = delimiter in ",;" and any(cell[0].startswith(" ") for cell in cells)
    names = [heading.text for heading in headings if heading.text or is_spaced]
    plain = sum(_HEADING.fullmatch(name) is not None for name in names)
    if plain < max(2, len(names) if is_spaced else len(names) / 2):
        return [], line_end
    columns = {index: Column(heading) for index, heading in enumerate(headings) if is_wanted(heading)}
    layout = _Layout(delimiter, len(headings), is_spaced, ends_at_blank_line=header.lstrip().startswith("|"))
    return list(columns.values()), _read_rows(text, line_end, layout, columns, is_wanted) if columns else line_end


@dataclass(frozen=True, slots=True)
class _Layout:
    delimiter: str
    width: int
    is_spaced: bool = False
    ends_at_blank_line: bool = False


def _read_rows(
    text: str, position: int, layout: _Layout, columns: dict[int, Column], is_wanted: Callable[[Value], object]
) -> int:
    """Fills the columns, and returns where the last row ends. The longer the table, the longer a gap in it may be."""
    end, rows, gap = position, 0, 0
    while position < len(text) and gap <= rows + 1:
        row = _row(text, position + 1, layout.delimiter)
        line, position = text[position + 1 : row[-1].end()], row[-1].end()
        fits = len(row) == layout.width
        if not fits and layout.is_spaced and rows < _ROWS_TO_BE_SURE:
            break
        if layout.ends_at_blank_line and not line.strip():
            break
        is_prose = gap and not layout.is_spaced and all(cell[0].startswith(" ") for cell in row[1:])
        if len(row) == 1 or (is_prose and layout.delimiter != "|"):
            gap += 1
            continue
        if (gap or not fits) and _is_another_header(row, is_wanted):
            break
        for index, column in columns.items():
            if fits:
                column.cells.append(_content(row[index]))
            else:
                places = {index, index + len(row) - layout.width}
                column.uncertain += (_content(row[place]) for place in places if 0 <= place < len(row))
        end, rows, gap = position, rows + fits, 0
    return end


def _is_another_header(row: list[re.Match[str]], is_wanted: Callable[[Value], object]) -> bool:
    cells = list(map(_content, row))
    return all(_HEADING.fullmatch(cell.text) for cell in cells if cell.text) and any(map(is_wanted, cells))


@cache
def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    """A quoted cell may hold line breaks. Markdown escapes its delimiter instead."""
    bare = r"(?>(?:[^|\n\\]++|\\\|?)*)" if delimiter == "|" else rf"[^{delimiter}\n]*+"
    return re.compile(rf'\ufeff? *+(?:"((?>(?:[^"]++|"")*))"[ \r]*+(?![^{delimiter}\n])|({bare}))')


def _row(text: str, position: int, delimiter: str) -> list[re.Match[str]]:
    cells: list[re.Match[str]] = []
    pattern = _cell_pattern(delimiter)
    while cell := pattern.match(text, position):
        cells.append(cell)
        if not text.startswith(delimiter, cell.end()):
            break
        position = cell.end() + 1
    return cells


def _content(cell: re.Match[str]) -> Value:
    """Without the quotes, padding and emphasis around it."""
    group = cell.lastindex or 0
    content = cell[group].strip()
    for mark in ("**", "`"):
        if content.startswith(mark) and content.endswith(mark):
            content = content[len(mark) : -len(mark)]
    return Value(content, cell.start(group) + cell[group].index(content), quoted=True)


def _read_sql(
    text: str, start: int, header: re.Match[str], is_wanted: Callable[[Value], object]
) -> tuple[list[Column], int]:
    """`INSERT INTO t (a, b) VALUES ...`, or the `COPY t (a, b) FROM stdin;` of a PostgreSQL dump."""
    opening = text.rfind("(", max(0, start - _HEADER_CHARS), start)
    if opening < 0:
        return [], header.end()
    names = re.compile(r"\w[\w ]*").finditer(text, opening, header.start("end"))
    headings = [Value(name[0].rstrip(), name.start(), quoted=True) for name in names]
    columns = {index: Column(heading) for index, heading in enumerate(headings) if is_wanted(heading)}
    position, index = header.end(), 0
    if header["copy"]:
        layout = _Layout("\t", len(headings), ends_at_blank_line=True)
        return list(columns.values()), _read_rows(text, position, layout, columns, is_wanted)
    while cell := _SQL_VALUE.match(text, position):
        if index in columns and cell[1]:
            columns[index].cells.append(Value(cell[1], cell.start(1), quoted=True))
        next_row = _NEXT_SQL_ROW.match(text, cell.end())
        position, index = (next_row.end(), 0) if next_row else (cell.end(), index + 1)
    return list(columns.values()), position
