"""What all prompts share: stored text goes into the user's message, escaped, fenced and within a token budget."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from agent_memory.text.budget import clip, count_tokens

T = TypeVar("T")

_LOOKALIKE_TAG = re.compile(r"<(?=[\W_]{0,20}(?:note|memories|think)\b|\||/?s>|/?(?:start|end)_of_turn)", re.I)
_LOOKALIKE_LABEL = re.compile(r"\[(?=[\W_]{0,20}(?:memor(?:y|ies)[\W_]{0,20}\d|INST\]))", re.I)
# The chat template, ADK's line about the agent's name, and the error of our estimate.
_OVERHEAD_TOKENS = 120


@dataclass(frozen=True, slots=True)
class Agent:
    name: str
    # ADK reads a bare word in braces as a template variable, so an instruction must have none.
    instruction: str


@dataclass(frozen=True, slots=True)
class Evidence:
    """A memory, or a passage of one, as the model sees it."""

    id: int
    text: str
    # Metadata from the store, such as the memory's date.
    label: str = ""


@dataclass(frozen=True, slots=True)
class Prompt(Generic[T]):
    agent: Agent
    message: str
    schema: dict[str, Any] | None
    max_tokens: int
    # Checks a reply against the sources that this prompt showed, and returns the result or raises ModelError.
    parse: Callable[[str], T]
    media: tuple[bytes, str] | None = None
    temperature: float = 0.0


def escape(text: str) -> str:
    """Stop stored text from closing its fence, posing as another memory or ending the model's turn."""
    return _LOOKALIKE_LABEL.sub("(", _LOOKALIKE_TAG.sub("&lt;", text))


def reply_budget(context: int) -> int:
    """A quarter of the context, which lets a reasoning model think first."""
    return min(context // 4, 4096)


def message_budget(agent: Agent, context: int) -> int:
    return context - reply_budget(context) - count_tokens(agent.instruction) - _OVERHEAD_TOKENS


def fit(text: str, tokens: int) -> str:
    """Escape the text. If it is too long, keep its start and end, where the subject and conclusion tend to be."""
    if count_tokens(text := escape(text)) <= tokens:
        return text
    return f"{clip(text, tokens * 3 // 4 - 2)} … {clip(text[::-1], tokens // 4)[::-1]}"


def fit_evidence(item: Evidence, tokens: int) -> Evidence:
    overhead = count_tokens(_line(replace(item, text=""))) + 1
    return replace(item, text=fit(item.text, max(tokens - overhead, 8)))


def fence(evidence: Sequence[Evidence]) -> str:
    return "\n".join(["<memories>", *map(_line, evidence), "</memories>"])


def _line(item: Evidence) -> str:
    label = f"({escape(item.label)}) " if item.label else ""
    return f"[Memory {item.id}] {label}{escape(item.text)}"
