"""Each agent's check, applied to a reply about the same few memories."""

import json

from agent_memory.agents import Evidence, consolidate, ingest, query
from tests.support.samples import NOTE, QUESTION

EVIDENCE = [
    Evidence(4, NOTE, "2026-03-01"),
    Evidence(9, "Imgproxy refuses originals above 30 megapixels.", "2026-03-02"),
    Evidence(17, "Invoices are numbered without gaps.", "2026-03-03"),
]
INSIGHT = "Imgproxy renders thumbnails and refuses large originals."


def extraction_of(reply, note=NOTE):
    return ingest.build_prompt(note, 4096).parse(reply)


def description_of(reply):
    return ingest.build_media_prompt(b"", "image/png").parse(reply)


def answer_to(reply):
    return query.build_prompt(QUESTION, EVIDENCE, 4096).parse(reply if isinstance(reply, str) else json.dumps(reply))


def insight_of(text=INSIGHT, connections=()):
    return consolidate.build_prompt(EVIDENCE, 4096).parse(json.dumps({"insight": text, "connections": connections}))
