"""What all prompts share: stored text goes into the user's message, escaped, fenced and within a token budget."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from agent_memory.agents.llm.profile import Profile
from agent_memory.agents.output import Output
from agent_memory.text.budget import clip, count_tokens

if TYPE_CHECKING:
    from agent_memory.agents.lookups import Lookups

T = TypeVar("T")

MIN_CONTEXT = 512
_LOOKALIKE_TAG = re.compile(r"<(?=[\W_]{0,20}(?:note|memories|think)\b|\||/?s>|/?(?:start|end)_of_turn)", re.I)
_LOOKALIKE_LABEL = re.compile(r"\[(?=[\W_]{0,20}(?:memor(?:y|ies)[\W_]{0,20}\d|INST\]))", re.I)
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
class Evidence:
    """A memory, or a passage of one, as the model sees it."""

    id: int
    text: str
    # Metadata from the store, such as the memory's date.
    label: str = ""
    # An episode or a commit, or what was distilled from one: not for a hosted model unless the user says so.
    private: bool = False


@dataclass(frozen=True, slots=True)
class Prompt(Generic[T]):
    agent: Agent
    message: str
    # The agent's output schema, narrowed to this prompt's fields and ids.
    schema: dict[str, Any]
    max_tokens: int
    # Checks the agent's output against the sources that were shown, and returns the result or raises ModelError.
    check: Callable[[Any], T]
    # Where it differs from the agent's own, as for a task that is left out.
    instruction: str | None = None
    media: tuple[bytes, str] | None = None
    # Where the model may call tools before it replies.
    lookups: "Lookups | None" = None
    private: bool = False
    temperature: float = 0.0


PromptBuilder = Callable[[Profile], Prompt[Any]]


def escape(text: str) -> str:
    """Stop stored text from closing its fence, posing as another memory or ending the model's turn."""
    return _LOOKALIKE_LABEL.sub("(", _LOOKALIKE_TAG.sub("&lt;", text))


def reply_budget(context: int) -> int:
    """A quarter of the context, which lets a reasoning model think first."""
    return min(context // 4, 4096)


def message_budget(instruction: str, context: int) -> int:
    return context - reply_budget(context) - count_tokens(instruction) - _OVERHEAD_TOKENS


def fit(text: str, tokens: int) -> str:
    """Escape the text. If it is too long, keep its start and end, where the subject and conclusion tend to be."""
    if count_tokens(text := escape(text)) <= tokens:
        return text
    return f"{clip(text, tokens * 3 // 4 - 2)} … {clip(text[::-1], tokens // 4)[::-1]}"


def fit_evidence(item: Evidence, tokens: int) -> Evidence:
    overhead = count_tokens(_line(replace(item, text=""))) + 1
    return replace(item, text=fit(item.text, max(tokens - overhead, 8)))


def fit_all(evidence: Sequence[Evidence], tokens: int) -> list[Evidence]:
    """The first ones that fit whole, and at least a part of the very first."""
    shown = [fit_evidence(evidence[0], tokens)]
    for item in evidence[1:]:
        if count_tokens(fence([*shown, item])) > tokens:
            break
        shown.append(item)
    return shown


def fence(evidence: Sequence[Evidence]) -> str:
    return "\n".join(["<memories>", *map(_line, evidence), "</memories>"])


def _line(item: Evidence) -> str:
    label = f"({escape(item.label)}) " if item.label else ""
    return f"[Memory {item.id}] {label}{escape(item.text)}"
