import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.text.passages import WHOLE_BYTES, Features, find_features, split_passages
from tests.text.strategies import CODE_LIKE


@given(CODE_LIKE, st.integers(1, 200))
def test_passages_cover_a_text_once_and_stay_short(piece, repeats):
    text = piece * repeats
    parts = [text[span.start : span.end] for span in split_passages(text)]
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert all(len(part.strip().encode()) <= WHOLE_BYTES for part in parts)


@pytest.mark.parametrize(
    ("text", "cues"),
    [
        ("[10:32] Ana Silva: Did it ship?", Features("ana silva", asks=True, dated=True)),
        ("**José** (lead): It ships every Friday.", Features("jose", dated=True)),
        ("The cause was this: user?.name in /a?b=1", Features()),
        ("https://example.com is down", Features()),
    ],
)
def test_cues_are_read_from_the_form_of_a_text(text, cues):
    assert find_features(text) == cues
