"""Each agent's check, applied to a reply about the same few memories."""

import json

from agent_memory.agents import Evidence, consolidate, ingest, query
from agent_memory.agents.llm.profile import ModelProfile
from tests.support.samples import NOTE, QUESTION

EVIDENCE = [
    Evidence(4, NOTE, "2026-03-01"),
    Evidence(9, "Imgproxy refuses originals above 30 megapixels.", "2026-03-02"),
    Evidence(17, "Invoices are numbered without gaps.", "2026-03-03"),
]
INSIGHT = "Imgproxy renders thumbnails and refuses large originals."


def parse(prompt, reply):
    reply = reply if isinstance(reply, str) else json.dumps(reply)
    return prompt.check(prompt.agent.output.repair(reply))


def extraction_of(reply, note=NOTE, rivals=()):
    return parse(ingest.build_prompt(note, ModelProfile(), rivals), reply)


def description_of(reply):
    return parse(ingest.build_media_prompt(b"", "image/png"), reply)


def answer_to(reply, question=QUESTION, evidence=EVIDENCE):
    return parse(query.build_prompt(question, evidence, ModelProfile()), reply)


def insight_of(text=INSIGHT, connections=()):
    return parse(consolidate.build_prompt(EVIDENCE, ModelProfile()), {"insight": text, "connections": connections})
