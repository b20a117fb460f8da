import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.claims.changes import compare
from agent_memory.claims.duplicates import same_wording
from agent_memory.claims.sentences import content_words, sentences
from agent_memory.text.terms import words

FRAGMENTS = "the not is : = 1 3.2 5s at 9am May , . ! ? from to now moved `x` for if 缓 é - # 's was by use Redis \n"


@given(*[st.lists(st.sampled_from(FRAGMENTS.split(" ")), max_size=12).map(" ".join) | st.text(max_size=40)] * 2)
def test_any_two_texts_can_be_compared_and_none_corrects_itself(one, other):
    assert compare(one, other) in (None, "changes", "restates") and compare(one, one) != "changes"
    assert same_wording(one, one) and all(part in one for part in sentences(one))


@pytest.mark.parametrize(
    ("older", "newer", "verdict"),
    [
        ("The cache holds 512 MB.", "The cache now holds 1GB", "changes"),
        ("Builds need Go 1.21. It is pinned.", "Builds need Go 1.23.", "changes"),
        ("The linter is flake8.", "The linter is ruff.", "changes"),
        ("We deploy on Heroku.", "We deploy on Fly.io.", "changes"),
        ("The bot merges patches.", "The bot doesn't merge patches.", "changes"),
        ("Der Dienst läuft auf Port 80.", "Der Dienst läuft auf Port 81.", "changes"),
        ("The cache holds 512 MB.", "the cache holds 512MB again", "restates"),
        ("Staging uses port 80.", "Production uses port 80.", None),
        ("Ticket 12 fixed the login.", "Ticket 13 fixed the login.", None),
        ("The timeout is 30s on Linux.", "The timeout is 30s on Windows.", None),
        ("Ana owns the code for Billing.", "Ana owns the code for Search.", None),
        ("Staging is in Ohio. The port is 80.", "Production is in Oslo. The port is 81.", None),
        ("Does it listen on port 80?", "Does it listen on port 81?", None),
    ],
)
def test_only_plain_changes_count(older, newer, verdict):
    assert compare(older, newer) == verdict


@given(st.text("aeinsTIU.,-_'é", min_size=1, max_size=8) | st.sampled_from(["The", "IT", "US.", "went,", "I"]))
def test_a_notes_content_words_are_the_keys_that_a_search_has_for_it(token):
    keys = {key for sentence in sentences(token) for word in words(sentence) for key in word.keys}
    assert content_words(token) == keys
