from hypothesis import given
from hypothesis import strategies as st

from agent_memory.text.passages import WHOLE_BYTES, split_passages
from tests.text.strategies import CODE_LIKE


@given(CODE_LIKE, st.integers(1, 200))
def test_passages_cover_a_text_once_and_stay_short(piece, repeats):
    text = piece * repeats
    parts = [text[span.start : span.end] for span in split_passages(text)]
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert all(len(part.strip().encode()) <= WHOLE_BYTES for part in parts)
