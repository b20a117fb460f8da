"""CSV as spreadsheets save it: any separator, titles above the header, and empty rows."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, takewhile

from agent_memory import limits
from agent_memory.errors import InvalidInputError
from agent_memory.formats.entries import Entry, ReadOptions, Rejected, Remark, short_repr
from agent_memory.formats.imports.fields import ALIASES, RowReader, match_field, normalize_name

Lines = Callable[[], Iterable[str]]

# Jira and others write one column for each item of a list.
_LIST_FIELDS = ("tags", "files", "entities", "topics")
_SEPARATORS = (",", ";", "\t", "|")
# No sheet has more than a screen of titles above its header.
_HEADER_WITHIN_LINES = 50
_LONGEST_HEADER = 20_000
# "text", "memory", "content" and "raw_text" mark a header on any line. A cell of data may say "note".
_CERTAIN_ALIASES = 4
_TOTAL = re.compile(r"(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|somme):?", re.IGNORECASE)
_DIVIDER = re.compile(r"[\s:=+-]*")


@dataclass(frozen=True, slots=True)
class Header:
    line: int
    separator: str
    names: tuple[str, ...]
    # Empty columns after the last name, which a spreadsheet adds to each row.
    padding: int


def find_header(lines: Lines, text_column: str | None) -> Header | None:
    """The early line that names the most fields. A title may be called "Notes" too, and a cell may say "fact"."""
    best: tuple[tuple[int, int, int], Header, bool] | None = None
    widths: set[tuple[str, int]] = set()
    for number, line in enumerate(islice(lines(), _HEADER_WITHIN_LINES), 1):
        for separator in _SEPARATORS if len(line) < _LONGEST_HEADER else ():
            cells = next(csv.reader([line.replace("\r", "")], delimiter=separator, skipinitialspace=True), [])
            names = _trim_blank_cells([name.strip() for name in cells])
            # A name that holds another separator shows that this one is the wrong one.
            whole = (name for name in names if not any(other in name for other in _SEPARATORS))
            fields = dict(sorted(filter(None, (match_field(name, text_column) for name in whole)), reverse=True))
            like_earlier_row = (separator, len(names)) in widths and len(names) > 1
            widths.add((separator, len(names)))
            if len(fields) > 1 or ("text" in fields and (fields["text"] <= _CERTAIN_ALIASES or not like_earlier_row)):
                score = (len(fields), sum(map(bool, names)), -fields.get("text", len(ALIASES["text"])))
                if best is None or score > best[0]:
                    best = score, Header(number, separator, tuple(names), len(cells) - len(names)), "text" in fields
    return best[1] if best and best[2] else None


def _trim_blank_cells(cells: list[str], at_most: int | None = None) -> list[str]:
    blanks = sum(1 for _ in takewhile(lambda cell: not cell.strip(), reversed(cells)))
    return cells[: len(cells) - (blanks if at_most is None else min(blanks, at_most))]


def read_csv(lines: Lines, header: Header, options: ReadOptions) -> Iterator[Entry]:
    # A longer cell must be read whole to be refused whole.
    csv.field_size_limit(max(csv.field_size_limit(), limits.DOCUMENT_BYTES))
    text_column = _text_column(header, options)
    # One column holds the text in every row: another, such as "Description", is not used if it is empty.
    options = replace(options, text_column=text_column)
    reader = RowReader(options, lambda: (row for _, row in _rows(lines, header, text_column)))
    if any(line.strip('\n\t ,;|"') and not line.startswith("sep=") for line in islice(lines(), header.line - 1)):
        yield Remark(f"The header is on line {header.line}. The lines above it were skipped as a title.")
    for place, row in _rows(lines, header, text_column):
        if isinstance(row, str):
            yield Rejected(place, row)
        elif _is_total(row, text_column):
            yield Remark(f"{place.capitalize()} was skipped as a row of totals.")
        else:
            yield reader.read(place, row)
    yield from reader.remarks()


def _is_total(row: dict[str, str], text_column: str) -> bool:
    """A word such as "Total", followed only by numbers."""
    first, *rest = [cell for cell in row.values() if cell] or [""]
    has_no_words = row.get(text_column, "") in ("", first) and not any(char.isalpha() for cell in rest for char in cell)
    return has_no_words and bool(_TOTAL.fullmatch(first))


def _text_column(header: Header, options: ReadOptions) -> str:
    known = [(found, name) for name in header.names if (found := match_field(name, options.text_column))]
    for found, name in known:
        if found[0] not in _LIST_FIELDS and sum(found == other for other, _ in known) > 1:
            raise InvalidInputError(f"Line {header.line} has two columns called {short_repr(name)}. Rename one.")
    return min((rank, name) for (field, rank), name in known if field == "text")[1]


def _rows(lines: Lines, header: Header, text_column: str) -> Iterator[tuple[str, dict[str, str] | str]]:
    """Each row by its column names, or what is wrong with it."""
    named = [normalize_name(name) for name in header.names]
    names = header.names
    for number, cells in _split(islice(lines(), header.line, None), header):
        place = f"line {number}"
        if cells is None:
            yield place, 'has a stray quote. Put quotes around the whole cell, and write a quote inside it as "".'
        elif (
            all(_DIVIDER.fullmatch(cell) for cell in cells)
            or [normalize_name(cell) for cell in _trim_blank_cells(cells)] == named
        ):
            continue
        elif len(names) == 1:
            yield place, {text_column: header.separator.join(_trim_blank_cells(cells, header.padding)).strip()}
        elif any(cell.strip() for cell in cells[len(names) :]):
            advice = f"Put quotes around a cell that holds {header.separator!r}."
            yield place, f"has {len(cells)} cells and the header has {len(names)}. {advice}"
        else:
            yield place, _by_name(names, cells)


def _by_name(names: tuple[str, ...], cells: list[str]) -> dict[str, str]:
    row: dict[str, str] = {}
    spelling = {normalize_name(name): name for name in reversed(names)}
    for name, cell in zip(names, map(str.strip, cells), strict=False):
        if (match_field(name) or ("",))[0] in _LIST_FIELDS:
            name = spelling[normalize_name(name)]
            cell = ",".join(filter(None, (row.get(name), cell)))
        row[name] = cell or row.get(name, "")
    return row


def _split(lines: Iterator[str], header: Header) -> Iterator[tuple[int, list[str] | None]]:
    """Rows with their first line's number. A stray quote spoils only its own line."""
    again: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while (line := again.popleft() if again else next(lines, None)) is not None:
            taken.append(line)
            yield line

    def new_reader() -> Iterator[list[str]]:
        return csv.reader(feed(), delimiter=header.separator, strict=True, skipinitialspace=len(header.names) > 1)

    number, reader = header.line + 1, new_reader()
    while True:
        cells: list[str] | None
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            reader = new_reader()
        yield number, cells
        number += len(taken)
        taken.clear()
