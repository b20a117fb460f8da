"""What is kept of the QueryAgent's reply."""

import pytest

from agent_memory.agents import ModelError
from tests.agents.replies import answer_to


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("Half a day [Memory 4].", "Half a day [Memory 4]."),
        ("<think>[Memory 5]?</think>12 hours (memory #4).", "12 hours [Memory 4]."),
        ("12 hours [Memories 4 and 9].", "12 hours [Memory 4] [Memory 9]."),
        ({"answer": "Half a day.", "sources": "4"}, "Half a day. [Memory 4]"),
        ({"answer": 12, "sources": [4]}, "12 [Memory 4]"),
        ({"answer": "Memory 4 says 12 hours.", "sources": [4]}, "Memory 4 says 12 hours. [Memory 4]"),
        ({"answer": "For 12 hours.", "sources": [17, 9, 4]}, "For 12 hours. [Memory 4]"),
        ({"answer": "For 12 hours.", "sources": [17]}, "For 12 hours. [Memory 4]"),
        (
            {"answer": "12 hours, up to 30 megapixels.", "sources": [4]},
            "12 hours, up to 30 megapixels. [Memory 4] [Memory 9]",
        ),
    ],
)
def test_an_answer_cites_the_memories_that_its_words_come_from(reply, text):
    assert answer_to(reply).text == text


@pytest.mark.parametrize(
    "reply",
    [
        "12 hours.",
        "12 hours [Memory 5].",
        "12 hours [Memory 4], says Memory 5.",
        "48 hours [Memory 4].",
        "17 hours [Memory 17].",
        '{"answer": "12 hours [Memory 4], but not wh',
        {"answer": "12 hours.", "sources": [4, 5]},
        {"answer": "Forever.", "sources": [17]},
        {"answer": "Forever.", "sources": [4, 9, 17]},
        {"answer": "Unknown.", "sources": [4]},
        {"answer": "[Memory 4]", "sources": [4]},
    ],
)
def test_an_answer_that_its_evidence_does_not_carry_is_refused(reply):
    with pytest.raises(ModelError):
        answer_to(reply)
