import pytest

from agent_memory.text.passages import Features, find_features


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
