"""Several of the IngestAgent's prompts in one call, for a model whose calls are rationed."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from agent_memory.agents import ingest
from agent_memory.agents.llm import errors
from agent_memory.agents.llm.errors import ModelError
from agent_memory.agents.llm.profile import ModelProfile
from agent_memory.agents.output import Output, integers
from agent_memory.agents.prompt import Agent, AgentPrompt, reply_budget

_TASK = (
    "\n\nThere are several notes, each after its note-id. Treat each by itself, with only the memories that follow it. "
    'Reply with {"notes": [...]}: one such object for each note, which begins with its "id".'
)
_Prompt = AgentPrompt[ingest.Extraction]
Outcome = ingest.Extraction | ModelError


class BatchOutput(Output):
    notes: list[Any]


AGENT = Agent(ingest.AGENT.name, ingest.AGENT.instruction + _TASK, BatchOutput)


def build_prompt(
    builders: Sequence[Callable[[ModelProfile], _Prompt]], model: ModelProfile
) -> AgentPrompt[list[Outcome]]:
    share = replace(model, context=model.context // len(builders))
    prompts = [build(share) for build in builders]
    message = "\n\n".join(f"<note-id>{number}</note-id>\n{one.message}" for number, one in enumerate(prompts, 1))
    item = ingest.IngestOutput.model_json_schema()
    item |= {"properties": {"id": {"type": "integer"}} | item["properties"], "required": ["id", *item["required"]]}
    schema = BatchOutput.model_json_schema()
    schema["properties"]["notes"]["items"] = item
    return AgentPrompt(AGENT, message, schema, reply_budget(model.context), partial(_check, prompts))


def _check(prompts: Sequence[_Prompt], output: BatchOutput) -> list[Outcome]:
    """Each note's part is checked as if it had been asked alone, and fails alone."""
    parts = {id_: part for part in output.notes if isinstance(part, dict) for id_ in integers(part.get("id"))[:1]}
    return [_check_one(prompt, parts.get(number)) for number, prompt in enumerate(prompts, 1)]


def _check_one(prompt: _Prompt, part: dict[str, Any] | None) -> Outcome:
    if part is None:
        return errors.invalid_reply("it left this note out")
    try:
        return prompt.check(prompt.agent.output.repair(json.dumps(part)))
    except ModelError as error:
        return error
