"""Terms, passages, dates, cues and the comparison of token vectors."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.embedding.vectors import best_matches
from agent_memory.text.dates import find_dates
from agent_memory.text.features import Features, find_features
from agent_memory.text.passages import WHOLE_BYTES, split_passages
from agent_memory.text.terms import TERM_BYTES, index_terms, query_terms, words

# A Wednesday.
NOW = datetime(2025, 3, 12, 15, tzinfo=UTC)
PIECES = ["get", "User", "_", "-", "--", ".", "/", "::", "++", "#", " ", "\n", "'s", "12", "É", "缓存", "🙂", '"', ". "]
CODE_LIKE = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join)


@given(CODE_LIKE)
def test_a_text_holds_every_term_that_it_would_be_searched_by(text):
    terms = index_terms(text)
    assert terms == [term for word in words(text) for term in word.terms]
    assert set(query_terms(text)) <= set(terms)
    assert all(term.split() == [term] and len(term.encode()) <= TERM_BYTES for term in terms)


@given(CODE_LIKE, st.integers(1, 200))
def test_passages_cover_a_text_once_and_stay_short(piece, repeats):
    text = piece * repeats
    parts = [text[span.start : span.end] for span in split_passages(text)]
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert all(len(part.strip().encode()) <= WHOLE_BYTES for part in parts)


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("in May 2023", "2023-05-01", "2023-06-01"),
        ("on 7 July, 2023?", "2023-07-07", "2023-07-08"),
        ("Sept. 3rd 2021", "2021-09-03", "2021-09-04"),
        ("the 2024-02-29 outage", "2024-02-29", "2024-03-01"),
        ("during 2022.", "2022-01-01", "2023-01-01"),
        ("winter of 2022", "2022-12-01", "2023-03-01"),
        ("Q3 2024", "2024-07-01", "2024-10-01"),
        ("in February", "2025-02-01", "2025-03-01"),
        ("between August 11 and August 15 2023", "2023-08-11", "2023-08-16"),
        ("since January", "2025-01-01", "2025-03-12"),
        ("yesterday", "2025-03-11", "2025-03-12"),
        ("last week", "2025-03-03", "2025-03-10"),
        ("last Wednesday", "2025-03-05", "2025-03-06"),
        ("two months ago", "2025-01-01", "2025-02-01"),
        ("in the last 3 days", "2025-03-09", "2025-03-12"),
        ("the last week of May 2023", "2023-05-01", "2023-06-01"),
    ],
)
def test_a_date_is_read_as_its_period(text, start, end):
    [phrase] = find_dates(text, NOW)
    assert (str(phrase.periods[-1].start.date()), str(phrase.periods[-1].end.date())) == (start, end)


@pytest.mark.parametrize(
    "text", ["may I push?", "step 2 may be slow", "port 2022", "a buffer of 2048 bytes", "logs/2024-01-05", "v2024-01"]
)
def test_what_only_looks_like_a_date_is_none(text):
    assert find_dates(text, NOW) == []


@given(st.lists(st.sampled_from(["31", "feb", "2023", "999", "years", "ago", "since", "to", "in", "2023-19", "last"])))
def test_any_jumble_of_dates_gives_periods_that_run_forwards(parts):
    assert all(period.start < period.end for found in find_dates(" ".join(parts), NOW) for period in found.periods)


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


@pytest.mark.parametrize("width", [384, 100])
def test_bits_give_nearly_the_likeness_that_floats_would(width):
    random = np.random.default_rng(0)
    asked = random.standard_normal((5, width)).astype(np.float32)
    texts = [asked + random.standard_normal(asked.shape) * noise for noise in (0, 0.5, 2)]
    found = best_matches(asked, [*(np.packbits(text > 0, axis=1).tobytes() for text in texts), b""])
    assert found[:, 0] == pytest.approx(1)
    assert found[:, :3].mean(axis=0) == pytest.approx([1, 0.85, 0.4], abs=0.1)
    assert found[:, 3].max() < 0.3
