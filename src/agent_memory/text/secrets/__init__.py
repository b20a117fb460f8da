"""Taking credentials out of a text before it is stored, logged or sent to a model.

A secret is known by its format (`formats`), or by where it stands together with how it looks (`shapes`): with a name
(`names`) or in a command (`commands`).

Documents of 50 MB pass through here, and so do hooks. A pattern is therefore compiled and run on the whole text only
if a literal of it occurs there, the work at each match is bounded, and only the standard library is used.
"""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from agent_memory.text.secrets import captured, commands, formats, names
from agent_memory.text.secrets.values import Secret

__all__ = ["Redacted", "Redactor", "redact", "redact_captured"]

# No secret fits in less, and most fields are empty or one word.
_SHORTEST_TEXT = 8
# Replacing one secret can bring another within reach of its name. Only a text built for it needs more passes.
_MOST_PASSES = 5


@dataclass(frozen=True, slots=True)
class Redacted:
    text: str
    kinds: tuple[str, ...] = ()


def redact(text: str, *, any_case: bool = False) -> Redacted:
    """Replace each secret with `[REDACTED:kind]`. Every other character stays on its line.

    `any_case` also finds known formats whose case was folded, as that of a stored tag or project was.
    """
    return _replace(text, lambda text: _find(text, any_case))


def redact_captured(text: str, *, asked: str = "") -> Redacted:
    """Redact text that nobody chose to save, such as a prompt: also any value that looks random, named or not.

    `asked` is what the agent said just before. If that asks for a secret, a bare value in `text` is the reply.
    """
    return _replace(text, lambda text: chain(_find(text, any_case=False), captured.find(text, asked)))


def _replace(text: str, find: Callable[[str], Iterable[Secret]]) -> Redacted:
    kinds: dict[str, None] = {}
    for _ in range(_MOST_PASSES):
        # Where two rules find one secret, the sort keeps the more exact rule first.
        secrets = sorted(find(text), key=lambda secret: secret.start)
        if not secrets:
            break
        pieces: list[str] = []
        done = 0
        for start, end, kind in secrets:
            if start >= done:
                pieces += (text[done:start], f"[REDACTED:{kind}]")
                kinds[kind] = None
            if end > done:
                pieces.append("\n" * text.count("\n", max(start, done), end))
                done = end
        text = "".join((*pieces, text[done:]))
    return Redacted(text, tuple(kinds))


class Redactor:
    """Redacts the fields of one request, and remembers the kinds that it met."""

    def __init__(self) -> None:
        self.kinds: tuple[str, ...] = ()

    def clean(self, text: str, *, any_case: bool = False) -> str:
        redacted = redact(text, any_case=any_case)
        self.kinds = tuple(dict.fromkeys(self.kinds + redacted.kinds))
        return redacted.text

    def clean_tags(self, tags: Iterable[str]) -> tuple[str, ...]:
        """Redact first and fold after, since a value's case is part of what gives it away."""
        cleaned = (self.clean(tag, any_case=True) for tag in tags)
        folded = (unicodedata.normalize("NFC", tag).strip().lower() for tag in cleaned)
        return tuple(dict.fromkeys(filter(None, folded)))


def _find(text: str, any_case: bool) -> Iterator[Secret]:
    if len(text) >= _SHORTEST_TEXT:
        yield from formats.find(text, any_case)
        yield from names.find(text)
        yield from commands.find(text)
