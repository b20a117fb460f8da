"""Stored text as a model sees it: escaped, fenced and cut to a token budget."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from agent_memory.text.budget import clip, count_tokens

_LOOKALIKE_TAG = re.compile(r"<(?=[\W_]{0,20}(?:note|memories|think)\b|\||/?s>|/?(?:start|end)_of_turn)", re.I)
_LOOKALIKE_LABEL = re.compile(r"\[(?=[\W_]{0,20}(?:memor(?:y|ies)[\W_]{0,20}\d|INST\]))", re.I)


@dataclass(frozen=True, slots=True)
class Evidence:
    """A memory, or a passage of one, as the model sees it."""

    id: int
    text: str
    # Metadata from the store, such as the memory's date.
    label: str = ""
    # The clients whose turns it is or was derived from.
    origins: frozenset[str] = frozenset()


def origins_of(evidence: Iterable[Evidence]) -> frozenset[str]:
    return frozenset(origin for item in evidence for origin in item.origins)


def may_read(clients: frozenset[str] | None, origins: frozenset[str]) -> bool:
    """For a model that is allowed the turns of these clients or, with None, all that is captured."""
    return clients is None or origins <= clients


def escape(text: str) -> str:
    """Stop stored text from closing its fence, posing as another memory or ending the model's turn."""
    return _LOOKALIKE_LABEL.sub("(", _LOOKALIKE_TAG.sub("&lt;", text))


def fit(text: str, tokens: int) -> str:
    """Escape the text. If it is too long, keep its start and end, where the subject and conclusion tend to be."""
    if count_tokens(text := escape(text)) <= tokens:
        return text
    return f"{clip(text, tokens * 3 // 4 - 2)} … {clip(text[::-1], tokens // 4)[::-1]}"


def fit_evidence(item: Evidence, tokens: int) -> Evidence:
    overhead = count_tokens(_line(replace(item, text=""))) + 1
    return replace(item, text=fit(item.text, max(tokens - overhead, 8)))


def fit_all(evidence: Sequence[Evidence], tokens: int) -> list[Evidence]:
    """As many as fit whole, in order. The first is cut if need be."""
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
