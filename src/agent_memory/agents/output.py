"""From a small model's reply, with its prose, reasoning, tool calls and sloppy JSON, to a pydantic model.

An output's JSON schema is stricter than its validation, because some providers ignore the schema. The schema bounds
every string and list: a weak model under a grammar otherwise repeats itself up to the token limit.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, Self

import json_repair
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WithJsonSchema

from agent_memory.agents.llm import errors
from agent_memory.text.secrets import redact

# json-repair takes about 2 s on 24,000 braces. A real reply that needs repair is far within these limits.
_MAX_REPAIR_CHARS = 6000
_MAX_DEPTH = 8
_MAX_OBJECTS = 20
_REASONING_END = re.compile(r"</(?:think|thinking|thought|reasoning)>|\[/THINK\]", re.I)
_REASONING_START = re.compile(r"\s*(?:<(?:think|thinking|thought|reasoning)>|\[THINK\])", re.I)
_STRUCTURE = re.compile(r'\\.|["{}\[\]]', re.S)
_UNSTORABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")


def sanitize(value: Any) -> str:
    """A string without control characters, lone surrogates (pydantic refuses them) or secrets. Other types give ""."""
    return redact(_UNSTORABLE.sub("", value)).text.strip() if isinstance(value, str) else ""


Text = Annotated[str, BeforeValidator(sanitize), Field(min_length=1)]
Prose = Annotated[Text, Field(max_length=2000), WithJsonSchema({"type": "string", "maxLength": 600})]


def _strict_schema(schema: dict[str, Any]) -> None:
    """Require every field, as strict structured output does, and drop what does not constrain the reply."""
    for node in (schema, *schema["properties"].values()):
        for keyword in ("title", "description", "default"):
            node.pop(keyword, None)
    schema.update(required=list(schema["properties"]), additionalProperties=False)


class Output(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, json_schema_extra=_strict_schema)

    @classmethod
    def is_in(cls, reply: str) -> bool:
        """Whether the reply has the form of this output, whatever it says."""
        return cls.find_fields(reply) is not None

    @classmethod
    def find_fields(cls, reply: str) -> dict[str, Any] | None:
        return find_object(reply, next(iter(cls.model_fields)))

    @classmethod
    def repair(cls, reply: str) -> Self:
        """Only the first field can fail validation. The others fall back to their defaults."""
        if (fields := cls.find_fields(reply)) is None:
            raise errors.invalid_reply(f"it was not a whole JSON object with the field {next(iter(cls.model_fields))}")
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            too_long = error.errors()[0]["type"].endswith("too_long")
            raise errors.invalid_reply("it was far longer than asked" if too_long else "it was empty") from None


def integers(value: Any) -> list[int]:
    """The numbers in values such as 4, "4, 9" or ["Memory 4"]."""
    items = value if isinstance(value, list) else [value]
    return [int(digits[:20]) for item in items if type(item) in (str, int) for digits in re.findall(r"\d+", str(item))]


def strip_reasoning(reply: str) -> str:
    """Some chat templates open the reasoning block themselves, so the reply may hold only its closing tag."""
    if reply.lstrip().startswith("{"):
        return reply.strip()
    rest = _REASONING_END.split(reply, maxsplit=1)[-1]
    return "" if _REASONING_START.match(rest) else rest.strip()


def find_object(reply: str, *keys: str) -> dict[str, Any] | None:
    """The last complete JSON object that has one of the keys, with its keys in lower case."""
    found = None
    for candidate in islice(_complete_objects(strip_reasoning(reply)), _MAX_OBJECTS):
        found = _unwrap(load_json(candidate), keys, depth=3) or found
    return found


def load_json(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    with suppress(ValueError, RecursionError):
        return json_repair.loads(text, skip_json_loads=True) if len(text) <= _MAX_REPAIR_CHARS else None


def _complete_objects(text: str) -> Iterator[str]:
    """Given the whole reply, json-repair completes a truncated object and skips one that follows `#` or a URL."""
    start, depth, deepest, quoted = 0, 0, 0, False
    for mark in _STRUCTURE.finditer(text):
        if depth == 0:
            if mark[0] == "{":
                start, depth, deepest = mark.start(), 1, 1
        elif mark[0] == '"':
            quoted = not quoted
        elif not quoted and mark[0] in "{[":
            depth += 1
            deepest = max(deepest, depth)
        elif not quoted and mark[0] in "}]":
            depth -= 1
            if depth == 0 and deepest <= _MAX_DEPTH:
                yield text[start : mark.end()]


def _unwrap(value: Any, keys: Collection[str], depth: int) -> dict[str, Any] | None:
    """Look inside wrappers too, such as a tool call's `arguments`."""
    if isinstance(value, str) and value.startswith("{"):
        value = load_json(next(_complete_objects(value), ""))
    if not isinstance(value, dict) or depth == 0:
        return None
    fields = {str(key).strip().lower(): item for key, item in value.items()}
    if any(key in fields for key in keys):
        return fields
    return next(filter(None, (_unwrap(item, keys, depth - 1) for item in fields.values())), None)
