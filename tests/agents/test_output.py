"""What holds for every agent's reply."""

import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from agent_memory.agents import ModelError, consolidate, distil
from agent_memory.agents.llm.profile import ModelProfile
from agent_memory.agents.rule_checks import ReadTurn
from agent_memory.records import now
from tests.agents.replies import EVIDENCE, INSIGHT, answer_to, description_of, extraction_of, insight_of, parse
from tests.support.samples import SECRET


def test_a_secret_in_any_reply_is_redacted():
    said = f"Imgproxy renders thumbnails from originals with {SECRET}"
    reply = json.dumps({"summary": said, "topics": [SECRET], "answer": said, "sources": [4], "insight": said})
    for kept in (extraction_of(reply), answer_to(reply), insight_of(said), description_of(reply)):
        assert SECRET.lower() not in str(kept).lower() and "[REDACTED:" in str(kept)


PIECES = [*"{}[]\",:\\'\0\n", "\ud83d", "<think>", "</think>", "```", "[Memory 4]", "[Memory ", "4", "9" * 30, "null"]
PIECES += ['"summary":', '"answer":', '"insight":', '"sources":', "Imgproxy ", "thumbnails ", "originals "]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=25).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 20) | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["from_id", "to_id", "name"]), inner),
    max_leaves=5,
)
OBJECTS = st.fixed_dictionaries(
    dict.fromkeys(["summary", "answer", "insight"], st.just(INSIGHT) | VALUES),
    optional=dict.fromkeys(["entities", "topics", "importance", "sources", "connections", "text"], VALUES)
    | dict.fromkeys(["recall_when", "outdates"], VALUES)
    | {"notes": VALUES | st.lists(st.fixed_dictionaries({"text": st.just(INSIGHT) | VALUES, "episodes": VALUES}))},
)


@settings(max_examples=40)
@given(TEXTS | OBJECTS.map(json.dumps))
def test_any_reply_gives_something_storable_or_a_model_error(reply):
    known, kept = {item.id for item in EVIDENCE}, []
    with suppress(ModelError):
        extraction = extraction_of(reply)
        assert extraction.importance is None or 0 <= extraction.importance <= 1
        kept += [extraction.summary, *extraction.entities, *extraction.topics, *extraction.recall_when]
        assert not extraction.outdates
    with suppress(ModelError):
        answer = answer_to(reply)
        assert answer.citations and known >= set(answer.citations)
        kept.append(answer.text)
    with suppress(ModelError):
        insight = parse(consolidate.build_prompt(EVIDENCE, ModelProfile()), reply)
        assert all(known >= {link.source_id, link.target_id} for link in insight.connections)
        kept.append(insight.text or "none")
    with suppress(ModelError):
        turns = [ReadTurn.of(one.id, one.text, now()) for one in EVIDENCE]
        changes = parse(distil.build_prompt(distil.Batch(turns), ModelProfile()), reply).changes
        assert all(change.sources and known >= set(change.sources) for change in changes)
        kept += [change.text for change in changes]
    with suppress(ModelError):
        kept.append(description_of(reply))
    assert all(text.encode() and "\0" not in text for text in kept)
