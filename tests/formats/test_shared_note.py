import unicodedata
from datetime import UTC, datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agent_memory.errors import InvalidInputError
from agent_memory.formats.shared_note import SharedNote, file_name, parse, render

NOTE = SharedNote(
    text="Das Café öffnet um 7 Uhr.\n\n- Count the till\n- Lock up",
    kind="decision",
    tags=("ops", "no"),
    files=("till/count.py",),
    recall_when=("closing: what to do, and when",),
    key="012345678901",
    date=datetime(2026, 3, 1, 9, 30, tzinfo=UTC),
)
TEXT = render(NOTE).decode()
PIECES = ["---", "key: x", "<<<<<<< HEAD", "\\>>>>>>> b", "```", "```md", "  ", "\n", "\r\n", "# é", "[", "'", "日本"]
words = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@given(words, words)
@example("<<<<<<< HEAD\n=======\n\\>>>>>>> b\n", "")
def test_any_note_is_read_back_as_it_was_written(before, cue):
    note = SharedNote(text=f"{before}word", recall_when=(" ".join(f"{cue} cue".split()),), key="k")
    assert parse(render(note)).fingerprint() == note.fingerprint()
    assert set(file_name(note)).isdisjoint(" /\\:'")


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "  \n").encode() + b"\n\n",
        TEXT.rstrip().replace("---\n\n", "---\n").encode(),
        unicodedata.normalize("NFD", TEXT).encode(),
        TEXT.replace("tags:\n- ops\n- 'no'", '# reviewed\nTags: ["no", Ops]').replace("recall_when", "cues").encode(),
    ],
)
def test_a_file_as_editors_save_it_is_no_change(data):
    assert (parse(data).fingerprint(), parse(data).key, parse(data).date) == (NOTE.fingerprint(), NOTE.key, NOTE.date)


@pytest.mark.parametrize("text", ["Plain.", "---\n\nA rule above.\n\n---\nAnd below.", "```sh\nmake\n```"])
def test_a_file_without_front_matter_is_all_text(text):
    assert parse(text.encode()) == SharedNote(text=text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT.replace("---\n\n", "\n"), "does not end"),
        (TEXT.replace("decision", "gotcha"), "`kind`"),
        (TEXT.replace("decision", "episode"), "Only notes"),
        (TEXT.replace("2026-03-01T09:30:00Z", "01/02/2026"), "01/02/2026"),
        (TEXT.replace("012345678901", "../x"), "`key`"),
        (TEXT + "x" * 600_000, "limit of 100,000"),
    ],
    ids=lambda value: value[-16:],
)
def test_what_cannot_be_read_is_refused_with_its_cause(text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parse(text.encode())
