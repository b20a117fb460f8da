"""An agent, one request to it, and the token budgets of that request."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from agent_memory.agents.llm.profile import ModelProfile
from agent_memory.agents.lookups import Lookups
from agent_memory.agents.output import Output
from agent_memory.text.budget import count_tokens

T = TypeVar("T")

MIN_CONTEXT = 512
# The chat template, the line with the agent's name, and the error of our estimate.
_OVERHEAD_TOKENS = 120


@dataclass(frozen=True, slots=True)
class Agent:
    name: str
    # ADK reads a bare word in braces as a template variable, so an instruction must have none.
    instruction: str
    output: type[Output]
    has_tools: bool = False


@dataclass(frozen=True, slots=True)
class AgentPrompt(Generic[T]):
    agent: Agent
    message: str
    # The agent's output schema, narrowed to this prompt's fields and ids.
    schema: dict[str, Any]
    max_tokens: int
    # Checks the agent's output against the sources that were shown, and returns the result or raises ModelError.
    check: Callable[[Any], T]
    # Replaces the agent's own instruction, as when a task is left out.
    instruction: str | None = None
    media: tuple[bytes, str] | None = None
    # Set if the model may call tools before it replies.
    lookups: Lookups | None = None
    temperature: float = 0.0


PromptBuilder = Callable[[ModelProfile], AgentPrompt[Any]]


def reply_budget(context: int) -> int:
    """A quarter of the context, which lets a reasoning model think first."""
    return min(context // 4, 4096)


def message_budget(instruction: str, context: int) -> int:
    return context - reply_budget(context) - count_tokens(instruction) - _OVERHEAD_TOKENS
