import codecs
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_memory.errors import InvalidInputError
from agent_memory.formats.extraction import extract
from agent_memory.formats.files import NothingToLoadError
from tests.support.samples import ACCENTED, PNG, SCAN, pdf

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
LONG_ENOUGH = "The ledger is copied to cold storage at the Café."


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_encodings_and_line_ends_give_the_same_text(encoding):
    clean = f"# Hours\n\n{ACCENTED}\n"
    for line_end in ("\n", "\r\n", "\r"):
        assert extract("a.md", clean.replace("\n", line_end).encode(encoding)).text == clean
    assert bool(extract("a.md", clean.encode(encoding)).warning) == (encoding == "cp1252")


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1), st.sampled_from(["utf-8", "utf-16"]))
def test_any_unicode_text_is_read_as_it_was_written(text, encoding):
    assert extract("a.txt", f"{text}.".encode(encoding)).text == f"{text}."


@settings(max_examples=200)
@given(
    st.sampled_from(["a.md", "a.html", "a.json", "a.xml", "a.ipynb", "a.csv", "a.pdf", "a"]),
    st.sampled_from([b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, b"%PDF-1.7\n"]),
    st.lists(
        st.binary(max_size=3)
        | st.sampled_from(
            [
                *(b"<pre>", b"</pre>", b"<h1>", b"<td>", b"<ol start=x>", b"<li>", b"</ul>", b"<![", b"<!--", b"<svg>"),
                *(b"&#0;", b"&#xd800;", b"&#9999999;", rb"\ud83d", rb"\u0000", b"words ", b"\r", b"<meta charset=hex>"),
                b'{"cells": [{"cell_type": "markdown", "source": "\\ud83d\\u0000"}]}',
            ]
        )
    ).map(b"".join),
)
def test_any_bytes_give_storable_text_or_a_clear_refusal(name, start, rest):
    try:
        extracted = extract(name, start + rest)
    except InvalidInputError as error:
        assert str(error).endswith(".")
    else:
        assert extracted.media_type or extracted.text.strip()
        assert not {b"\0"[0], b"\r"[0]} & set(extracted.text.encode())


def test_a_web_page_becomes_markdown_without_its_scripts():
    page = """<!DOCTYPE html><html><head><title>Tea &amp; cake</title>
    <style>p {color: red}</style><script>if (a < b) track()</script></head>
    <body><h1>Caf&eacute; <a href="#top">¶</a></h1><p>Open <b>daily</b>,
    see <a href="https://example.org/hours">hours</a>.<p># not a heading
    <ol start=3><li><p>Tea<ul><li>green</ul><li>Cake</ol>
    <table><tr><th>Item<th>Price<tr><td><p>Tea<td>3</table><svg><title>icon</title></svg>
    <pre><code>if a &lt; b:
        <span>brew</span>()</code></pre><img alt="A teapot" src="data:image/png;base64,AAAA"> The end"""
    assert extract("a.HTML", page.encode()).text == (
        "# Tea & cake\n\n# Café\n\nOpen daily,\nsee [hours](https://example.org/hours).\n\n\\# not a heading\n\n"
        "3. Tea\n\n   - green\n\n4. Cake\n\n| Item | Price |\n| --- | --- |\n| Tea | 3 |\n\n"
        "```\nif a < b:\n        brew()\n```\n\nA teapot The end\n"
    )


def test_a_page_of_unclosed_tags_is_read_to_its_end_or_says_that_it_was_not():
    for opening in (b"<font>x<br>" * 400, b"<p>x" * 3000, b"<svg><path>"):
        page = extract("a.html", opening + b"<p>the end")
        assert page.text.endswith("the end\n") and page.warning is None
    assert "Rename it to .txt" in extract("a.html", b"<div><font>x" * 3000).warning


def test_escaped_letters_are_written_out_so_that_search_finds_them():
    value = {"place": "Café 🙂", "path": "C:\\u00e9", "odd": "\ud83d \u2028 \x00"}
    text = extract("a.json", json.dumps(value).encode()).text
    assert "Café 🙂" in text and json.loads(text) == value
    assert extract("a.xml", b"<a>Caf&#233; &#60; <![CDATA[&#233;]]></a>").text == "<a>Café &#60; <![CDATA[&#233;]]></a>"


def test_a_notebook_keeps_its_prose_code_and_printed_output():
    picture = {"data": {"image/png": "iVBORw0KGgo", "text/plain": ["<Figure>"]}}
    cells = [
        {"cell_type": "markdown", "source": ["# Sales\n", "By month."]},
        {"cell_type": "code", "source": "plot()", "outputs": [picture]},
    ]
    text = extract("a.ipynb", json.dumps({"cells": cells}).encode()).text
    assert text == "# Sales\nBy month.\n\n```\nplot()\n```\n\n```\n<Figure>\n```"


def test_a_pdf_is_read_by_page_and_names_the_pages_that_are_pictures():
    extracted = extract("a.pdf", pdf(SCAN, LONG_ENOUGH, "The end.", password=""))
    assert extracted.text == f"[Page 2]\n{LONG_ENOUGH}\n\n[Page 3]\nThe end.\n\n"
    assert (extracted.warning, extracted.media_type) == ("Pages that are pictures were not read: 1.", None)
    assert extract("a.pdf", pdf(SCAN, SCAN)).media_type == "application/pdf"


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"%PDF-1.7 cut off", "damaged"), (pdf(LONG_ENOUGH, password="x"), "password"), (pdf(""), "neither")],
    ids=["cut off", "locked", "blank"],
)
def test_a_pdf_that_cannot_be_read_says_why(data, cause):
    with pytest.raises(InvalidInputError, match=cause):
        extract("a.pdf", data)


def test_media_is_known_by_its_content_and_other_binaries_say_what_to_do():
    assert extract("photo.jpg", PNG).media_type == "image/png"
    assert extract("talk", b"RIFF\x24\0\0\0WAVEfmt ").media_type == "audio/wav"
    assert extract("health.csv", b"BMI,age\n22,40\n").text == "BMI,age\n22,40\n"
    assert extract("CLIP.MOV", b"\0\0\0\x18ftypisom").media_type == "video/mp4"
    for data, way_out in [(b"GIF89a\1\0", "PNG"), (b"\x1f\x8b\x08\0", "Unpack"), (bytes(range(256)), "binary")]:
        with pytest.raises(NothingToLoadError, match=way_out):
            extract("a.bin", data)
