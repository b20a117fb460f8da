"""Files as editors, shells and spreadsheets leave them give the same result as clean ones."""

import csv
import io
import json
from datetime import UTC, datetime

import pytest

from agent_memory.config import ChoiceFile, load_settings
from agent_memory.errors import ConfigError
from tests.transfer.stores import Read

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


def test_rules_pasted_from_a_word_processor_or_a_web_page_stay_apart(write):
    read = Read(write("CLAUDE.md", "##\xa0Style\n• Use tabs.\n-\xa0Use Helm.\n"))
    assert read.texts == ["Style: Use tabs.", "Style: Use Helm."]


def test_a_file_too_large_to_hold_is_read_like_a_small_one(write):
    padding = " " * 5_000_000
    for encoding in ("utf-8-sig", "utf-16"):
        read = Read(write("a.jsonl", f'{{"text": "Café"}}\r\n{padding}\r\n{{"text": \r\n{{"text": "Two"}}', encoding))
        assert (read.texts, list(read.rejected)) == (["Café", "Two"], ["line 3"])


def test_the_text_column_can_be_named(write):
    assert Read(write("a.csv", "Who;Remark\nAnn;Use tabs\n"), text_column="remark").texts == ["Use tabs"]


def test_comments_and_stray_commas_in_json_are_passed_over(write):
    text = '// Mine\n[\n  /* first */ {"text": "See http://a/b, ]",},\n  {"text": "a\tb"}, // last\n]\n'
    read = Read(write("a.json", text))
    assert (read.texts, read.rejected) == (["See http://a/b, ]", "a\tb"], {})


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-25 14:30",
        "2024-03-25t15:30:00+01:00",
        "25/03/2024 14:30",
        "3/25/2024 2:30 PM",
        "25.03.24 14:30:00",
        "2024/3/25 14:30",
        "2024年3月25日 14:30",
        "March 25, 2024 2:30pm",
        "Mon Mar 25 2024 15:30:00 GMT+0100 (Central European Time)",
        "25-Mar-24 10:30 EDT",
        "2024-03-25 14.30",
        "25. März 2024, 15:30 Uhr (CET)",
        "25 de marzo de 2024 14:30",
        "25-mars-24 14:30",
        "45376.6041666667",
        "1711377000",
        "1711377000000",
        "20240325143000",
    ],
)
def test_a_time_is_read_in_any_usual_spelling(write, spelling):
    [request] = Read(write("a.csv", table([["x", spelling]], ["text", "date"]))).requests
    assert request.occurred_at == datetime(2024, 3, 25, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "spelling", ["March 25", "2024", "31/31/2024", "25 Mar 2024 14:30 CST", "1,71138E+09", "#VALUE!"]
)
def test_a_time_that_would_take_a_guess_is_refused(write, spelling):
    assert repr(spelling) in Read(write("a.csv", table([["x", spelling]], ["text", "date"]))).rejected["line 2"]


def test_day_and_month_are_told_apart_by_the_other_rows_or_by_the_user(write):
    def months(*dates, **options):
        read = Read(write("a.csv", table([["x", date] for date in dates], ["text", "date"])), **options)
        return [request.occurred_at.month for request in read.requests], " ".join(read.rejected.values())

    assert months("01/02/2024", "13/02/2024") == ([2, 2], "")
    assert months("01/02/2024", "02/13/2024") == ([1, 2], "")
    assert months("01/02/2024", date_order="mdy") == ([1], "")
    for dates in (["01/02/2024"], ["01/02/2024", "13/02/2024", "02/13/2024"]):
        assert "'01/02/2024' is ambiguous. Import again with --date-order dmy for 2024-02-01" in months(*dates)[1]


@pytest.fixture
def dotenv(write):
    def load(text, **environ):
        return load_settings(environ | {"MEMORY_CONFIG": str(write(".env", text).with_name("memory-config.json"))})

    return load


@pytest.mark.parametrize(
    "text",
    [
        "```dotenv\nMEMORY_MODEL_WAIT=2.5\nMODEL=small\n```\n",
        "[memory]\n; wait\nmemory_model_wait = 2,5\n// model\nMODEL=“small”\n",
        '@echo off\nREM Mine\nset "MEMORY_MODEL_WAIT=2.5"\nset MODEL=small\n',
        '$env:MEMORY_MODEL_WAIT = "２.５"\n\ufeffMODEL=‘small’\n',
        "SIZE=small\nMODEL=large\nMODEL=${SIZE}\nMEMORY_MODEL_WAIT=${WAIT:-2.5}\nOTHER=${UNSET}\n",
    ],
)
def test_a_dotenv_is_read_in_the_style_of_any_system(dotenv, text):
    settings = dotenv(text)
    assert (settings.model_wait, settings.model) == (2.5, "small")


def test_paths_and_passwords_in_a_dotenv_keep_their_characters(dotenv, tmp_path):
    for written in (r'"C:\new\table\"', r"'C:\new\table\'", r'"C:\\new\\table\\"', "C:\\new\\table\\"):
        assert dotenv(f"MEMORY_EMBEDDING_MODEL={written} # here\nMODEL='x'").embedding_model == "C:\\new\\table\\"
    for home in ("$HOME", "${HOME}", "%HOME%"):
        assert dotenv(f"MEMORY_INBOX={home}/inbox", HOME=str(tmp_path)).inbox == tmp_path / "inbox"
    url = "postgresql://me:$ecret/%41%@db/memory"
    assert dotenv(f"MEMORY_DB={url}").db == url
    assert dotenv("MEMORY_MODEL_CONTEXT=8,192").model_context == 8192


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("MEMORY_MODEL_WAIT=1,500", "could mean 1500 or 1.5"),
        ("\n\nMEMORY_DB=${DATA}/memory.db", "line 3, uses the variable DATA"),
        ("MEMORY_PROVIDER:ollama", "line 1, is not NAME=value"),
        (bytes(range(256)), ".env is not text"),
    ],
)
def test_a_dotenv_that_is_in_doubt_names_the_cause(dotenv, text, cause):
    with pytest.raises(ConfigError, match=cause):
        dotenv(text)


def test_a_misspelt_setting_is_pointed_out(dotenv, caplog):
    dotenv("MEMORY_PROVDER=ollama\nOPENAI_API_KEY=x\n")
    assert len(caplog.records) == 1 and "Did you mean MEMORY_PROVIDER?" in caplog.text


@pytest.mark.parametrize(
    ("text", "model", "problem"),
    [
        ('```json\n{\n  // Mine\n  "Provider": "Ollama", /* x */ "model": "a//b",\n}\n```', "a//b", ""),
        ("{“provider”: “ollama”, “model”: “a”}", "a", ""),
        ("{'provider': 'ollama', 'model': 'a', '$schema': 'x'}", "a", ""),
        ('{"provider": "ollama", "model": "a", "colour": 1}', "a", "without its key 'colour'"),
        ('{"provider": "ollama", "model_name": "a"}', "", "not applied: it has the key 'model_name'"),
        ('{"model": "a", "Model": "b"}', "", "two values"),
        ('{"provider": "ollama",\n"model": "a', "", "line 2 is not valid JSON"),
        (bytes(range(256)), "", "not applied: it is not text"),
    ],
)
def test_the_config_file_is_applied_or_says_why_not(dotenv, write, text, model, problem):
    write("memory-config.json", text)
    choice = ChoiceFile(dotenv("MEMORY_PROVIDER=none")).current()
    assert choice.model == model and (problem in choice.problem if problem else choice.problem is None)
