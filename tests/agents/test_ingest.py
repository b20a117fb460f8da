"""What is kept of the IngestAgent's reply."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.agents import Extraction, ModelError, ingest
from tests.agents.replies import extraction_of
from tests.support.samples import NOTE

FIELDS = {
    "summary": "Thumbnails are cached.",
    "entities": ["Imgproxy"],
    "topics": ["images", "cache"],
    "importance": 0.7,
}
GOOD = json.dumps(FIELDS)


@pytest.mark.parametrize(
    "reply",
    [
        f"Here you are:\n```json\n{GOOD}\n```\nAnything else?",
        f'<think>Perhaps {{"summary": "no"}}?</think>\n{GOOD}',
        f"An unopened thought.</think>{GOOD}",
        f'<tool_call>{{"name": "store", "arguments": {GOOD}}}</tool_call>',
        json.dumps({"name": "store", "arguments": GOOD}),
        f"[{GOOD}]",
        f"For note #4: {GOOD}",
        f"See https://example.com/notes {GOOD}",
        GOOD + '\n{"summary": "Thumbnails are',
        str(FIELDS),
        GOOD.replace("}", ",}").replace('"topics"', "topics"),
        json.dumps({key.title(): value for key, value in FIELDS.items()}),
        json.dumps(FIELDS | {"entities": "Imgproxy", "topics": "Images; cache, images", "importance": "0.7"}),
        json.dumps(FIELDS | {"entities": [{"name": "Imgproxy"}], "topics": '["images", "cache"]'}),
        json.dumps(FIELDS | {"summary": "Thumbnails are\0 cached.\ud83d"}),
        json.dumps(FIELDS | {"entities": ["Imgproxy", "Varnish", "12", NOTE[:50]], "topics": ["images", "cache", "1"]}),
    ],
)
def test_a_sloppy_extraction_is_repaired(reply):
    assert extraction_of(reply) == Extraction("Thumbnails are cached.", ("Imgproxy",), ("images", "cache"), 0.7)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "[]",
        "I have stored that for you!",
        '{"summary": "The bu',
        GOOD[:-1],
        '{"cache": 3}',
        '{"summary": ["Thumbnails"]}',
        '{"summary": "..."}',
        '{"summary": "[Summary]"}',
        f"<think>{GOOD}",
        '{"summary": "Thumbnails are cached for 24 hours."}',
        '{"summary": "Thumbnails are cached for six hours."}',
        '{"summary": "Thumbnails are cached in /var/cache/thumbs."}',
        '{"summary": "Penguins waddle across frozen beaches every winter."}',
        json.dumps({"summary": "Thumbnails are cached. " * 8}),
        json.dumps({"summary": ingest.AGENT.instruction[:80]}),
        pytest.param("{" * 100_000, id="braces"),
        pytest.param('{"a":' * 5000 + GOOD + "}" * 5000, id="nesting"),
    ],
)
def test_half_a_summary_or_an_invented_one_is_refused(reply):
    with pytest.raises(ModelError, match="unusable"):
        extraction_of(reply)


@pytest.mark.parametrize(("said", "kept"), [("high", 0.8), (0, 0), (8, None), (True, None), ("NaN", None), ([], None)])
def test_an_importance_that_makes_no_sense_costs_only_itself(said, kept):
    assert extraction_of(json.dumps(FIELDS | {"importance": said})).importance == kept


@given(st.integers(0, len(GOOD) - 1))
def test_a_reply_cut_off_anywhere_is_never_completed(length):
    with pytest.raises(ModelError):
        extraction_of(GOOD[:length])


def test_nothing_of_the_prompts_example_is_taken_for_the_notes():
    example = json.loads(next(line for line in ingest.AGENT.instruction.splitlines() if line.startswith("{")))
    with pytest.raises(ModelError):
        extraction_of(json.dumps(example))
    mixed = extraction_of(json.dumps(example | {"summary": FIELDS["summary"]}))
    assert (mixed.entities, mixed.topics, mixed.recall_when) == ((), (), ())
    assert extraction_of(json.dumps(example), example["summary"]).topics == tuple(example["topics"])
