import re

from hypothesis import given, settings
from hypothesis import strategies as st

from agent_memory.text.safe_regex import SafeRegex

ATOMS = [
    *("a", "b", " ", ".", "^", "$", "|", r"\s", r"\S", r"\b", r"\n", r"\A", r"\Z", "[^a]", "a*", r"\s+", "[^b]*+"),
    *("(?:a|b)", r"(?!\s)", r"(?<![^a])", "(?i:A)", "b{2}"),
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(ATOMS), min_size=1, max_size=4).map("".join), st.lists(st.text("ab ", max_size=4)))
def test_each_line_matches_as_it_would_alone(pattern, lines):
    alone = [match.start() if (match := re.search(pattern, line)) else -1 for line in lines]
    assert SafeRegex(pattern).first_in_each(lines) == alone
