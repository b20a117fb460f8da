"""Telling what a prompt is about from the words that only steer an agent, such as "no, try that again"."""

import re
from functools import cache

from agent_memory.text.terms import query_terms

# They say what to do next, and never to what. Words for acts that people have rules about (commit, review, test,
# deploy, format, merge) are left out on purpose.
_STEERING = """
yes yeah yep no nope ok okay sure fine good great nice perfect cool right wrong better worse bad please thanks thank
sorry hello hi hey hmm oops actually really maybe still again instead rest next last previous first second other
another one two three both thing something anything everything nothing way bit little lot much many more less
go ahead continue proceed carry keep resume stop wait hold finish done start try retry redo undo repeat skip ignore
never mind let make made get got give take put use need want like think know mean say said tell see look seem sound
work broken help show explain describe summarise summarize check fix change edit update add remove delete rename move
split replace rewrite refactor simplify clean tidy improve shorten short shorter long longer simple simpler simply clear
clearer code function method variable file line comment part step option version idea plan answer now later today
"""
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


def subject_of(prompt: str) -> str:
    """The sentences that name something. Empty where none does, for then any match would be chance."""
    sentences = _SENTENCE_END.split(prompt)
    return " ".join(sentence for sentence in sentences if not _steering_terms().issuperset(query_terms(sentence)))


@cache
def _steering_terms() -> frozenset[str]:
    return frozenset(term for word in _STEERING.split() for term in query_terms(word))
