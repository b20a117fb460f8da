"""Terms, passages, dates, cues and the comparison of token vectors."""

from hypothesis import given

from agent_memory.text.terms import TERM_BYTES, index_terms, query_terms, words
from tests.text.strategies import CODE_LIKE


@given(CODE_LIKE)
def test_a_text_holds_every_term_that_it_would_be_searched_by(text):
    terms = index_terms(text)
    assert terms == [term for word in words(text) for term in word.terms]
    assert set(query_terms(text)) <= set(terms)
    assert all(term.split() == [term] and len(term.encode()) <= TERM_BYTES for term in terms)
