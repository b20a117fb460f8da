from agent_memory.text.entities import find_entities


def test_entities_are_identifiers_and_names_and_not_ordinary_words():
    text = "Fixed `make lint` in tools/ci.py for Ingrid, see PR #41. Always set MAX_JOBS; retryCount was 3."
    assert find_entities(text) == ("make lint", "tools/ci.py", "Ingrid", "PR #41", "MAX_JOBS", "retryCount")
