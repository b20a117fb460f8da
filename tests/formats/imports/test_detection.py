"""No file makes a reader fail with anything but a message, or hands the store something that it cannot take."""

import csv
import io
import json
from contextlib import suppress
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_memory.config import ChoiceFile, load_settings
from agent_memory.errors import ConfigError, InvalidInputError
from agent_memory.formats.imports.fields import ALIASES
from agent_memory.memory.admin.verify import verify
from tests.support.transfer import Read, bring_in, write_out

NAMES = [words.split()[0] for words in ALIASES.values()]
NAMES += ["id", "memory", "name", "observations", "from", "to", "relationType", "results", "entityType"]
AWKWARD = ["", " ", "\0", "\ud800", "entity", "relation", "note", "01/02/03", "9999-12-31T23:59-12:00", "0001-01-01"]
AWKWARD += ["1e999", "[", "[[1]]", "9" * 30, "jan 1 99999999999", "a" * 600, "1 jan 2024 1:1+99", "current", "document"]
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.sampled_from(AWKWARD)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner), max_leaves=6
)
SYNTAX = [
    *'{}[]",:;\t|\n\n\\#-',
    "text",
    '"text": "a"',
    "---\n",
    "```",
    "/*",
    "//",
    "<!--",
    "type: ",
    "&a ",
    "*a",
    "- ",
]
SYNTAX += ["results", "date", "](a.md)", "@", "> ", "paths: ", "=", "MODEL", "${", "'"]
SOUP = st.lists(st.sampled_from(SYNTAX + AWKWARD), max_size=25).map("".join)
TIMES = dict.fromkeys(("occurred_at", "created_at", "updated_at"), "2024-01-01")
EDGE = {"source_id": 1, "target_id": 2, "kind": "causal", "origin": "text", "weight": 1, "touched_at": "2024-01-01"}
OLD = {"version": 1, "revision": 1, "text": "old", "valid_from": "2023-01-01", "valid_until": "2024-01-01"}
LINE = TIMES | {"type": "note", "id": 2, "text": "new", "state": "current", "version": 2, "revision": 2, "tags": ["a"]}
LINE |= {"versions": [OLD], "edges": [EDGE], "sources": [1], "replaced_by": 1, "outdated_by": 1, "project": "p"}
DOCUMENT = {"name": "d", "text": "a\nb", "recipe": {"chunking": "regex", "pattern": "b", "chunk_size": 100}}


def changed(value):
    """The value with one of its parts, at any depth, replaced."""
    if isinstance(value, dict):
        return st.sampled_from(list(value)).flatmap(lambda key: changed(value[key]).map(lambda new: value | {key: new}))
    if isinstance(value, list):
        return changed(value[0]).map(lambda new: [new]) | st.just(value * 2) | VALUES
    return LEAVES | st.integers(-1, 4) | VALUES


@pytest.mark.parametrize("name", ["a.json", "a.csv", "CLAUDE.md", "MEMORY.md", "a.md"])
def test_any_content_is_read_or_refused(write, name):
    @settings(max_examples=80)
    @given(st.binary(max_size=40) | SOUP.map(lambda text: text.encode(errors="surrogatepass")))
    def read(content):
        with suppress(InvalidInputError):
            assert all(text.strip() and "\0" not in text for text in Read(write(name, content)).texts)

    read()


@pytest.mark.both_backends
def test_any_line_is_stored_or_rejected_and_the_store_stays_sound(api, write, tmp_path):
    notes = st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=3).map(lambda fields: {"text": "a"} | fields)
    lines = changed(LINE) | changed(LINE | {"type": "document", "document": DOCUMENT}) | notes | VALUES

    projects = count()

    @settings(max_examples=30)
    @given(st.lists(lines, min_size=4, max_size=4))
    def bring(values):
        content = [{"type": "agent-memory-export", "version": 1}, LINE | {"id": 1}, *values]
        # Each in a project of its own, or it would only be found to be there already.
        own = [json.dumps(line).replace('"project": "p"', f'"project": "p{next(projects)}"') for line in content]
        bring_in(api, write("a.jsonl", own))

    bring()
    assert not verify(api.ctx).problems
    reply = bring_in(api, write_out(api, tmp_path / "all.jsonl"))
    assert reply.already_there > 30 and (reply.stored, reply.rejected) == (0, ())


def test_any_text_survives_a_csv_writer(write):
    texts = st.text(st.sampled_from([*"ab é,;|\t\"'\n\\"]), max_size=12).map(lambda text: f"x{text}".strip())

    @given(st.lists(texts, min_size=1, max_size=4), st.sampled_from(",;\t|"), st.sampled_from([0, csv.QUOTE_ALL]))
    def check(written, separator, quoting):
        sheet = io.StringIO()
        rows = [["kind", "text"], *(["fact", text] for text in written)]
        csv.writer(sheet, delimiter=separator, quoting=quoting).writerows(rows)
        assert Read(write("a.csv", sheet.getvalue())).texts == written

    check()


def test_any_settings_file_is_read_or_refused(write):
    @given(SOUP)
    def read(text):
        content = text.encode(errors="surrogatepass")
        write(".env", content)
        with suppress(ConfigError):
            choice = ChoiceFile(load_settings({"MEMORY_CONFIG": str(write("config.json", content))})).current()
            assert choice.provider == "lmstudio"

    read()


@pytest.mark.parametrize("name", ["a.json", "a.csv", "CLAUDE.md"])
@pytest.mark.parametrize("unit", ["[", '{"a":', '"', "/* ", "> ", "- ", "<!-- agent-memory:start -->", "9", '{"a":1} '])
def test_one_thing_many_times_over_does_not_hang_a_reader(write, name, unit):
    with suppress(InvalidInputError):
        assert len(Read(write(name, "text\n" * name.endswith("csv") + unit * 20_000)).texts) <= 1


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "name,remark\nAnn,Use tabs\n", "--text-column"),
        ("a.csv", "project,kind\nshop,fact\nshop,note\n", "--text-column"),
        ("a.csv", "Use tabs,todo\nUse Helm,note\nUse Go,todo\n", "--text-column"),
        ("a.csv", "text,Text\na,b\n", "two columns"),
        ("a.xlsx", b"PK\3\4rest", "Save the sheet as CSV"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", "binary"),
        ("a.log", "started\nstopped\n", "agent-memory load"),
    ],
)
def test_a_file_of_no_known_kind_is_refused_with_the_cause(write, name, content, cause):
    with pytest.raises(InvalidInputError, match=cause):
        Read(write(name, content))
