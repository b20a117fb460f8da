"""Secrets that nothing names, which are taken only from captured text: random values, and replies to a request."""

import re
from collections.abc import Iterator

from agent_memory.text.secrets.randomness import NO_NAME_BITS, randomness
from agent_memory.text.secrets.shapes import Shape, is_hex, shape
from agent_memory.text.secrets.values import Secret, Value

_RUN = re.compile(r"[A-Za-z0-9+]{16,}+={0,2}")


def find(text: str, asked: str) -> Iterator[Secret]:
    for run in _RUN.finditer(text):
        if not is_hex(run[0]) and randomness(run[0]) > NO_NAME_BITS:
            yield Secret(*run.span(), "secret")
    reply = Value(text.strip(), len(text) - len(text.lstrip()), quoted=True)
    if "password" in asked.lower() and len(text.split()) == 1 and shape(reply) >= Shape.MIXED:
        yield Secret(reply.start, reply.end, "password")
