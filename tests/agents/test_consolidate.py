"""What is kept of the ConsolidateAgent's reply."""

import pytest

from agent_memory.agents import Connection, ModelError
from tests.agents.replies import insight_of


@pytest.mark.parametrize(
    "text",
    [
        "memory4",
        "2026-03-01",
        "Imgproxy renders the thumbnails.",
        "Invoices must always be numbered without gaps.",
        "It is so.",
    ],
)
def test_an_insight_must_combine_memories(text):
    with pytest.raises(ModelError, match="unusable"):
        insight_of(text)


def test_connections_need_two_known_ends_and_must_agree():
    def link(start, end, relationship):
        return {"from_id": start, "to_id": end, "relationship": relationship}

    proposed = [link(4, "9", "caused by"), link(4, 4, "causes"), link(4, 5, "causes"), "4-9"]
    proposed += [link(17, 9, "causes"), link(9, 17, "causes")]
    assert insight_of(connections=proposed).connections == (Connection(9, 4, "causal"), Connection(9, 17, "semantic"))
