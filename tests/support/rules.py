"""Captured turns, and the notes that turn them into rules."""

import uuid
from datetime import timedelta

from agent_memory import operations
from agent_memory.records import now

SAID = "no, stop adding docstrings to tests, they only repeat the name"
NO_DOCSTRINGS = "Write no docstrings in tests."


def captured(api, prompt, answer="Removed the docstring.", *, hours=2, project="shop", **more):
    """The id of the turn's episode."""
    turn = {"key": uuid.uuid4().hex, "session": "s", "at": now() - timedelta(hours=hours), "steps": 2}
    turn |= {"prompt": prompt, "answer": answer} | more
    operations.run(operations.CAPTURE, api.ctx, {"project": project, "turns": [turn]})
    return max(api.ids("", session=turn["session"], project=project, limit=50))


def preference(source, text=NO_DOCSTRINGS, quote="stop adding docstrings", **more):
    return {"text": text, "kind": "preference", "sources": [source], "quote": quote} | more


def teach(api, *notes):
    return api.consolidate_memories(notes=notes)


def texts(api, **options):
    return [rule.text for rule in api.rules(**options).rules]
