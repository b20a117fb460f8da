"""Removing credentials from a text before it is stored, logged or sent to a model.

Each rule finds a secret in one way: by its format (`formats`), by a name such as "password" (`names`), or by its place
in a command (`commands`). The last two also judge how the value looks (`shapes`). Captured text gets stricter rules as
well (`captured`).

Pass a text whole, before it is cut or split: a table's header or a name may be far from its secret. Documents of 50 MB
come through here, so every pattern must run in linear time.
"""

import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from agent_memory.text.secrets import captured, commands, formats, names
from agent_memory.text.secrets.values import Secret

__all__ = ["Redacted", "Redactor", "has_secret", "redact", "redact_captured", "redact_in_parts"]

# Shorter text cannot hold a secret. This skips most fields, which are empty or one word.
_MIN_TEXT_CHARS = 8
# Replacing one secret can move another close enough to its name to be found. Only contrived text needs more.
_MAX_PASSES = 5


@dataclass(frozen=True, slots=True)
class Redacted:
    text: str
    kinds: tuple[str, ...] = ()


def redact(text: str, *, any_case: bool = False) -> Redacted:
    """Replace each secret with `[REDACTED:kind]`. Every other character stays on its line.

    `any_case` also finds known formats in lower case, as in a stored tag or project name.
    """
    return _redact(text, lambda text: _find(text, any_case))


def redact_captured(text: str, *, asked: str = "") -> Redacted:
    """Redact text that nobody chose to save, such as a prompt: also any value that looks random, named or not.

    `asked` is what the agent said just before. If that asks for a secret, a bare value in `text` is the reply.
    """
    return _redact(text, lambda text: chain(_find(text, any_case=False), captured.find(text, asked)))


def redact_in_parts(text: str, chars: int) -> Iterator[Redacted]:
    """Redact a large text without making a whole copy of it. Each part ends at a line break after about `chars`."""
    secrets = deque(_merge(_find(text, any_case=False)))
    start = 0
    while start < len(text):
        end = text.find("\n", start + chars) + 1 or len(text)
        inside = []
        while secrets and secrets[0].start < end:
            inside.append(secret := secrets.popleft())
            if secret.end >= end:
                end = text.find("\n", secret.end) + 1 or len(text)
        part = _replace(text, inside, start, end)
        again = redact(part) if inside else Redacted(part)
        yield Redacted(again.text, tuple(dict.fromkeys([*(secret.kind for secret in inside), *again.kinds])))
        start = end


def has_secret(text: str) -> bool:
    return any(_find(text, any_case=False))


def _redact(text: str, find: Callable[[str], Iterable[Secret]]) -> Redacted:
    kinds: list[str] = []
    for _ in range(_MAX_PASSES):
        if not (secrets := _merge(find(text))):
            break
        kinds += (secret.kind for secret in secrets)
        text = _replace(text, secrets, 0, len(text))
    return Redacted(text, tuple(dict.fromkeys(kinds)))


def _merge(secrets: Iterable[Secret]) -> list[Secret]:
    """In order and without overlaps. Where two rules find one secret, the first and more specific names its kind."""
    merged: list[Secret] = []
    for secret in sorted(secrets, key=lambda secret: secret.start):
        if not merged or secret.start >= merged[-1].end:
            merged.append(secret)
        elif secret.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=secret.end)
    return merged


def _replace(text: str, secrets: Iterable[Secret], start: int, end: int) -> str:
    """`text[start:end]` with a marker for each secret, followed by the line breaks that the secret had."""
    pieces: list[str] = []
    for secret in secrets:
        pieces += (text[start : secret.start], f"[REDACTED:{secret.kind}]", "\n" * text.count("\n", *secret[:2]))
        start = secret.end
    return "".join((*pieces, text[start:end]))


class Redactor:
    """Redacts the fields of one request, and collects the kinds of secrets that it removed."""

    def __init__(self) -> None:
        self.kinds: tuple[str, ...] = ()

    def clean(self, text: str, *, any_case: bool = False) -> str:
        redacted = redact(text, any_case=any_case)
        self.kinds = tuple(dict.fromkeys(self.kinds + redacted.kinds))
        return redacted.text

    def clean_tags(self, tags: Iterable[str]) -> tuple[str, ...]:
        """Redact before changing to lower case, since mixed case helps to recognise a secret."""
        cleaned = (self.clean(tag, any_case=True) for tag in tags)
        folded = (unicodedata.normalize("NFC", tag).strip().lower() for tag in cleaned)
        return tuple(dict.fromkeys(filter(None, folded)))


def _find(text: str, any_case: bool) -> Iterator[Secret]:
    if len(text) >= _MIN_TEXT_CHARS:
        yield from formats.find(text, any_case)
        yield from names.find(text)
        yield from commands.find(text)
