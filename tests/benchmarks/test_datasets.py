"""The benchmarks run, and the ranking holds its level on the notes that come with them."""

import json

import pytest

from benchmarks.support import datasets


@pytest.mark.parametrize("data", datasets.load([datasets.OWN_DATA]), ids=lambda data: data.name)
def test_each_label_names_a_note(data):
    assert all(item.evidence and item.evidence <= data.memories.keys() for item in data.questions)


def test_locomos_own_format_is_read(tmp_path):
    turns = [{"speaker": "Ana", "dia_id": "D1:1", "text": "Look!", "blip_caption": "a kite"}]
    conversation = {"session_1": turns, "session_1_date_time": "1:56 pm on 8 May, 2023"}
    asked = [{"question": "What?", "evidence": ["D1:1; D9:9"], "category": category} for category in (1, 5)]
    (tmp_path / "all.json").write_text(json.dumps([{"sample_id": "conv-7", "conversation": conversation, "qa": asked}]))
    [data] = datasets.load([tmp_path])
    turn = {"text": "Ana: Look! [photo: a kite]", "session": "s1", "occurred_at": "2023-05-08T13:56:00+00:00"}
    assert (data.name, data.memories) == ("locomo-7", {"D1:1": turn})
    assert data.questions == (datasets.Item("What?", "locomo", frozenset({"D1:1"})),)
