"""Files as editors, shells and spreadsheets leave them give the same result as clean ones."""

import csv
import io
import json

import pytest

from tests.support.transfer import Read, bring_in, by_text

HEADER = ["text", "project", "importance", "pinned", "occurred_at"]
ROWS = [
    ['Das Café, "Zürich"; 7 Uhr.\nZwei', "shop", "0.8", "true", "2024-05-01"],
    ["Use Helm.", "", "", "", "2024-11-23"],
]


def table(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue()


CLEAN = {
    "a.csv": table(lineterminator="\n"),
    "a.jsonl": "".join(json.dumps(dict(zip(HEADER, row, strict=True)), ensure_ascii=False) + "\n" for row in ROWS),
    "a.json": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], indent=2, ensure_ascii=False),
    "a.md": "---\ntype: user\nmodified: 2024-05-01\n---\nDas Café.\n\nZwei\n",
}
SHEETS = {
    "semicolons": table(delimiter=";"),
    "tabs": table(delimiter="\t"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "separator line": "sep=;\n" + table(delimiter=";"),
    "title": "Notes,,,,\nExported by,Ann\n,,,,\n" + table(),
    "empty rows": table([[], ROWS[0], [""] * 5, ROWS[1], [""] * 5]),
    "empty column": table([[*row, ""] for row in ROWS], [*HEADER, ""]),
    "index column": table([[n, *row] for n, row in enumerate(ROWS)], ["", *HEADER]),
    "header in words": table(header=[" TEXT ", "Project", "Importance", "Pinned?", "Occurred At (UTC)"]),
    "header again": table([ROWS[0], HEADER, ROWS[1]]),
    "totals": table([*ROWS, ["Total", "", "0.8", "", ""]]),
    "German": table(
        [[ROWS[0][0], "Shop", "0,8", "WAHR", "01.05.2024"], ["Use Helm.", "", "-", "", "23.11.2024"]], delimiter=";"
    ),
    "American": table([[ROWS[0][0], "ｓｈｏｐ", "80%", "Yes", "5/1/24"], ["Use Helm.", "", "n/a", "", "11/23/24"]]),
}


@pytest.mark.parametrize("name", CLEAN)
def test_encodings_line_ends_and_code_fences_change_nothing(write, name):
    clean = Read(write(name, CLEAN[name]))
    assert "Café" in clean.texts[0] and not clean.rejected
    for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"):
        for text in (CLEAN[name].replace("\n", "\r\n"), CLEAN[name].replace("\n", "\r"), f"```\n{CLEAN[name]}\n```\n"):
            read = Read(write(name, text, encoding))
            assert (read.requests, read.rejected) == (clean.requests, {}), (encoding, text)


@pytest.mark.parametrize("sheet", SHEETS)
def test_a_sheet_is_read_however_it_was_saved(write, sheet):
    read = Read(write("sheet.csv", SHEETS[sheet]))
    assert (read.requests, read.rejected) == (Read(write("a.jsonl", CLEAN["a.jsonl"])).requests, {})


def test_a_single_column_keeps_commas_that_were_not_quoted(write):
    for text in ("text\nTabs, never spaces.\n", "text,\nTabs, never spaces.,\n", "Notes\n\ntext\nTabs, never spaces."):
        assert Read(write("a.csv", text)).texts == ["Tabs, never spaces."]


def test_a_broken_row_costs_only_itself(write):
    read = Read(write("a.csv", 'text,kind\n"One\nand more",fact\nTabs, not spaces,fact\n"Open,fact\nTwo,todo\n,fact\n'))
    assert read.texts == ["One\nand more", "Two"] and list(read.rejected) == ["line 4", "line 5", "line 7"]


def test_the_text_column_can_be_named(write):
    assert Read(write("a.csv", "Who;Remark\nAnn;Use tabs\n"), text_column="remark").texts == ["Use tabs"]


def test_day_and_month_are_told_apart_by_the_other_rows_or_by_the_user(write):
    def months(*dates, **options):
        read = Read(write("a.csv", table([["x", date] for date in dates], ["text", "date"])), **options)
        return [request.occurred_at.month for request in read.requests], " ".join(read.rejected.values())

    assert months("01/02/2024", "13/02/2024") == ([2, 2], "")
    assert months("01/02/2024", "02/13/2024") == ([1, 2], "")
    assert months("01/02/2024", date_order="mdy") == ([1], "")
    for dates in (["01/02/2024"], ["01/02/2024", "13/02/2024", "02/13/2024"]):
        assert "'01/02/2024' is ambiguous. Import again with --date-order dmy for 2024-02-01" in months(*dates)[1]


def test_jiras_repeated_labels_columns_are_one_list(api, write):
    sheet = "Description,Labels,Labels,labels\nUse Helm.,ops,k8s,\nPin Node.,,,js\n"
    assert not bring_in(api, write("jira.csv", sheet)).rejected
    assert {text: memory.tags for text, memory in by_text(api).items()} == {
        "Use Helm.": ("ops", "k8s"),
        "Pin Node.": ("js",),
    }
