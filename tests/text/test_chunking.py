from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_memory.memory.documents.content import Content
from agent_memory.text.chunking import FENCE_CHUNKS, ChunkingOptions, split_parts, split_text
from agent_memory.text.outline import Method, Syntax, method_for, syntax_of
from tests.support.samples import GUIDE, log

FRAGMENTS = [
    *("\n", "\n", "\n\n", " ", "\t", "    ", "\u00a0", "\u2028", "\x0c", "\x1f"),
    *("# ", "## Title", "\n# Top\n", "\n### Deep #\n", "\n===\n", "\n---\n", "\n~~~~~~\n", "---\n", "\n[Page 2]\n"),
    *("\n```\n", "\n```py\n", "\n````\n", "\n~~~\n", "`", "\ndef f(x):\n", "\nclass A:\n", "\n  def g():", "\n@mark"),
    *("word ", "A sentence ends. ", "- item", "a,b,c\n", '"', ";", "部署前必须清空缓存。", "é", "🙂", "x" * 170),
    *(" " * 130, "\n" * 120, "some longer prose that goes on and on, " * 4),
]
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(st.characters(codec="utf-8"), max_size=4), max_size=60).map(
    "".join
)
recipes = st.builds(
    ChunkingOptions,
    syntax=st.sampled_from(get_args(Syntax)),
    chunking=st.sampled_from(get_args(Method)),
    chunk_size=st.sampled_from([100, 137, 600]),
    pattern=st.sampled_from(["^#", r"\n\n", "", r"\b", "$", r"(?s)x.*", "(?<=d) "]),
)


def chunks(text, chunking="headings", syntax="markdown", **more):
    spans = split_text(text, ChunkingOptions(syntax=syntax, chunking=chunking, **more)).spans
    return [(span.heading, text[span.start : span.end]) for span in spans]


@settings(max_examples=250)
@given(texts, recipes)
def test_chunks_hold_every_visible_character_once_and_cite_their_lines(text, recipe):
    result = split_text(text, recipe)
    reached = 0
    for span in result.spans:
        piece = text[span.start : span.end]
        assert span.start >= reached
        assert not text[reached : span.start].strip()
        assert piece.strip()
        assert len(piece.encode()) <= (FENCE_CHUNKS + 3) * recipe.chunk_size
        if recipe.chunking in ("lines", "chars", "regex"):
            assert len(piece.encode()) <= recipe.chunk_size
        assert span.first_line == 1 + text.count("\n", 0, span.start)
        assert span.last_line == span.first_line + piece.count("\n")
        reached = span.end
    assert not text[reached:].strip()
    lines = [heading.line for heading in result.outline]
    assert lines == sorted(lines)


@given(st.lists(texts.map("{}\n".format), min_size=1, max_size=4))
def test_a_log_that_is_cut_in_parts_cites_its_place_in_the_whole(parts):
    text, content = "".join(parts), Content(parts)
    spans = split_parts(parts, ChunkingOptions(syntax="plain", chunking="lines", chunk_size=100)).spans
    assert "".join("".join(text[span.start : span.end] for span in spans).split()) == "".join(text.split())
    for span in spans:
        assert (span.first_line, span.last_line) == tuple(1 + text.count("\n", 0, at) for at in (span.start, span.end))
        assert content[span.start : span.end + 150] == text[span.start : span.end + 150]


@given(st.lists(st.integers(0, 40), min_size=3, max_size=12), st.sampled_from(["headings", "paragraphs"]))
def test_a_fence_stays_whole_and_a_heading_never_ends_a_chunk(sizes, chunking):
    fences = [f"```\n# comment {n}\n\n{'call()' * size}\n```" for n, size in enumerate(sizes)]
    text = "".join(f"## Part {n}\n\n{'Prose here. ' * (size + 1)}\n\n{fences[n]}\n\n" for n, size in enumerate(sizes))
    pieces = [piece for _, piece in chunks(text, chunking, chunk_size=100)]
    assert all(any(fence in piece for piece in pieces) for fence in fences)
    assert not any(piece.splitlines()[-1].startswith("## ") for piece in pieces)


def test_chunks_carry_their_heading_path():
    found = chunks(GUIDE)
    assert [heading for heading, _ in found] == ["Shop", "Shop > Install", "Shop > Install > Linux", "Shop > Backups"]
    assert found[2][1].endswith("./shop --quiet-start\n```")


def test_underlined_headings_count_and_front_matter_does_not():
    text = "---\ntitle: x\n---\n\nManual\n======\n\nIntro.\n\nUsage\n-----\n\nRun it.\n"
    assert [heading for heading, _ in chunks(text)] == [None, "Manual", "Manual > Usage"]


def test_code_is_cut_at_its_definitions():
    code = "import os\n\n\nclass Cart:\n    size = 1\n\n    @cached\n    def total(self):\n        return 2\n"
    assert chunks(code, syntax="code")[1:] == [
        ("class Cart", "class Cart:\n    size = 1"),
        ("class Cart > def total", "    @cached\n    def total(self):\n        return 2"),
    ]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("above", ["", "Stock report\n\n", "Stock report{0}{0}\n{0}{0}\n", "sep={0}\n"])
def test_every_chunk_of_a_table_knows_the_header_row(separator, above):
    rows = [("sku", "name", "price"), *((f"A{n}", "tea", "3.50") for n in range(200))]
    text = above.format(separator) + "\n".join(map(separator.join, rows))
    assert {heading for heading, _ in chunks(text, "lines", "table")[1:]} == {"sku, name, price"}


def test_a_stack_trace_stays_with_its_line():
    trace = "ERROR failed\n" + "".join(f"    at frame{n}()\n" for n in range(12))
    assert all(
        any(trace.strip() in piece for _, piece in chunks(log(before) + trace + log(40), "lines", "plain"))
        for before in range(40)
    )


def test_a_pattern_starts_each_chunk():
    found = chunks("intro\nQ: one\nA: 1\nQ: two\nA: 2\n", "regex", "plain", pattern="^Q:")
    assert [piece for _, piece in found] == ["intro", "Q: one\nA: 1", "Q: two\nA: 2"]


def test_an_inserted_line_moves_only_the_cuts_near_it():
    before = set(chunks(log(3000), "lines", "plain"))
    after = chunks("a new first line\n" + log(3000), "lines", "plain")
    assert len(set(after) - before) <= 5 < len(after) // 20


@pytest.mark.parametrize(
    ("name", "text", "method"),
    [
        ("guide", GUIDE, "headings"),
        ("run.log", "# started\n" + log(50), "lines"),
        ("output", log(50), "lines"),
        ("letter.txt", "Dear all.\n\nTea is out.\n\nRegards\n", "paragraphs"),
        ("CART.PY", "x = 1\n", "headings"),
        ("stock.csv", "a,b\n\n1,2\n", "lines"),
    ],
)
def test_auto_chooses_by_name_and_look(name, text, method):
    assert method_for(syntax_of(name, text), text) == method
