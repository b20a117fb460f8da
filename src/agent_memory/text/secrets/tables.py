"""Reading a column of CSV, a Markdown table or an SQL INSERT, where the header is all that names a secret."""

import re

from agent_memory.text.secrets.values import SHORTEST, Value

# A longer line is prose or data, and no header.
_HEADER_CHARS = 400
_HEADING_END = re.compile(r"""["*`]{0,2} {0,80}+(?:([,;\t|])|\r?\n)""")
_HEADING = re.compile(r"""\ufeff?\s*["*`]*[^\W\d][\w ()/.-]{0,40}+["*`]*\s*""")
_REST_OF_INSERT = re.compile(r"""["`\]]?(?:,[\w\s,"`\[\]]{1,400}+)?\)\s{0,40}(?i:values)\s{0,40}(?=\()""")
_SQL_VALUE = re.compile(r"[(,]\s*+(?:'((?>(?:[^'\n]|''){0,400}))'|(?>(?:[^,()']|\([^()]{0,200}+\)){1,200}))\s*+")
_NEXT_ROW = re.compile(r"\)\s*+,\s*+(?=\()")
_CELLS = {
    delimiter: re.compile(
        rf'(?:^|(?<=[{delimiter}])) *(?:"((?>(?:[^"]++|"")*))" *(?![^{delimiter}])|([^{delimiter}]*))'
    )
    for delimiter in ",;\t|"
}


def column_below(text: str, start: int, end: int) -> tuple[list[Value], int]:
    """The cells below the heading that ends with `text[start:end]`, if it is one, and how far the text was read."""
    if insert := _REST_OF_INSERT.match(text, end):
        return _inserted(text, start, insert.end())
    after = _HEADING_END.match(text, end)
    if not after or (line_end := text.find("\n", end, end + _HEADER_CHARS)) < 0:
        return [], start
    window = max(0, start - _HEADER_CHARS)
    if (line_start := text.rfind("\n", window, start) + 1) < window:
        return [], start
    header = text[line_start:line_end].rstrip("\r")
    delimiter = after[1] or max(_CELLS, key=header.count)
    headings = header.split(delimiter)
    named = header.strip().strip("|").split(delimiter)
    if len(named) < 2 or not all(map(_HEADING.fullmatch, named)):
        return [], line_end
    column = text.count(delimiter, line_start, start)
    cells = []
    while line_end < len(text):
        line_start = line_end + 1
        next_end = text.find("\n", line_start)
        line = text[line_start : next_end if next_end >= 0 else len(text)]
        row = list(_CELLS[delimiter].finditer(line.rstrip("\r")))
        if len(row) != len(headings):
            break
        line_end = line_start + len(line)
        group = row[column].lastindex or 0
        cell = row[column][group]
        if len(bare := cell.strip().strip("`")) >= SHORTEST:
            cells.append(Value(bare, line_start + row[column].start(group) + cell.index(bare), quoted=True))
    return cells, line_end


def _inserted(text: str, start: int, position: int) -> tuple[list[Value], int]:
    column = text[max(0, start - _HEADER_CHARS) : start].rpartition("(")[2].count(",")
    cells = []
    number = 0
    while cell := _SQL_VALUE.match(text, position):
        if number == column and len(cell[1] or "") >= SHORTEST:
            cells.append(Value(cell[1], cell.start(1), quoted=True))
        next_row = _NEXT_ROW.match(text, cell.end())
        position, number = (next_row.end(), 0) if next_row else (cell.end(), number + 1)
    return cells, position
