from hypothesis import given
from hypothesis import strategies as st

from agent_memory.text.episodes import Episode, Exchange, Failure, parse_episode
from agent_memory.text.private import without_private

PIECES = st.sampled_from(["Asked: ", "Answer: ", "Worked: ", "Error: ", "Edited: ", "\n", " ", "a", "é"])
VALUES = st.lists(PIECES, max_size=6).map("".join).map(lambda text: f"{text}.".lstrip())
LISTS = st.lists(VALUES, max_size=2).map(tuple)
FAILURES = st.builds(Failure, VALUES, VALUES, LISTS, LISTS)


@given(st.lists(st.builds(Exchange, VALUES, VALUES), max_size=3), st.lists(FAILURES, max_size=2))
def test_no_text_can_pass_for_a_label(exchanges, failures):
    episode = Episode(tuple(exchanges), tuple(failures))
    assert parse_episode(episode.text) == episode


@given(st.lists(st.sampled_from(["<private>", "</private>", "<Private >", "x"]), max_size=10))
def test_text_is_kept_exactly_where_no_private_tag_is_open(pieces):
    depth, kept = 0, ""
    for piece in pieces:
        depth = max(depth + {"x": 0, "</private>": -1}.get(piece, 1), 0)
        kept += "x" * (piece == "x" and not depth)
    assert without_private("".join(pieces)) == kept
