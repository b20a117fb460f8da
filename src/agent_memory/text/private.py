"""Leaving out what a user has put between <private> and </private>."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any, TypeVar, cast

import regex

from agent_memory.errors import InvalidInputError
from agent_memory.text.terms import STOP_WORDS

PLACEHOLDER = "[private]"
ValueT = TypeVar("ValueT")
# In backticks, the tag is only spoken of.
_OPENING = re.compile(r"(?i)(?<!`)<private\s*>|<private\s*>(?!`)")
# Each attempt ends at the next tag, which keeps it linear. Of nested pairs, `_OPENING` then finds the outer one.
_PAIR = re.compile(r"(?is)<private\s*>(?!`)(?>(?:[^<]++|<(?!/?private\s*>))*)</private\s*>")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー"
_WORD = regex.compile(rf"(?V1)(?P<unspaced>[{_UNSPACED}]+)|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+")
_PART = regex.compile(r"\p{N}+|\p{Lu}+(?!\p{Ll})|\p{L}\p{Ll}*")
_MARKS = regex.compile(r"\p{Mn}")
_RUN = re.compile(r"\[private\](?:[ ._@/-]?\[private\])+")
# Enough to tell most words apart, and few enough to match a plural or a name that was cut short.
_STEM_CHARS = 5


def split_private(text: str) -> tuple[str, list[str]]:
    """The rest of the text, and the private pieces. They may be nested, and one that is not closed runs to the end."""
    if "<" not in text:
        return text, []
    public: list[str] = []
    private: list[str] = []
    depth = 0
    # The pieces between the tags alternate with each tag's slash.
    pieces = re.split(r"(?i)<(/?)private\s*>", text)
    for slash, piece in zip(("/", *pieces[1::2]), pieces[::2], strict=True):
        depth = max(depth + (-1 if slash else 1), 0)
        (private if depth else public).append(piece)
    return "".join(public), private


def without_private(text: str) -> str:
    return split_private(text)[0]


def hide_private(fields: Mapping[str, Any], *, is_document: bool) -> Mapping[str, Any]:
    """Replace what stands between a pair of tags in any field, and in a note those words elsewhere too."""
    words = PrivateWords()

    def replace_pairs(text: str) -> str:
        if not _OPENING.search(text):
            return text
        replaced = _PAIR.sub(lambda found: PLACEHOLDER + "\n" * found[0].count("\n"), text)
        if not is_document:
            if _OPENING.search(replaced):
                raise InvalidInputError(
                    "A <private> tag is not closed, or has another inside it, so nothing was done. "
                    "End the private part with </private>, or put the tag in backticks to keep it as text."
                )
            if not any(map(str.isalnum, replaced.replace(PLACEHOLDER, ""))) and text is fields.get("text"):
                raise InvalidInputError("All of the text is <private>, so nothing was stored.")
            words.add(text)
        return replaced

    replaced = _map_texts(dict(fields), replace_pairs)
    return words.removed_from(replaced)


class PrivateWords:
    """The words that a user has marked as private, found again in any case, inflection or compound name."""

    def __init__(self) -> None:
        self._keys: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._keys)

    def add(self, text: str) -> None:
        """A word that also stands outside the tags is no secret."""
        public, pieces = split_private(text)
        if pieces:
            self._keys |= _keys_of(" ".join(pieces)) - _keys_of(public)

    def occur_in(self, text: str) -> bool:
        return self.removed_from(text) != text

    def removed_from(self, value: ValueT) -> ValueT:
        """From a text, or from each text in a list or a mapping."""
        return (
            _map_texts(value, lambda text: _RUN.sub(PLACEHOLDER, _WORD.sub(self._replacement, text))) if self else value
        )

    def _replacement(self, found: regex.Match[str]) -> str:
        word = found[0]
        if found["unspaced"]:
            hidden = {at + step for at in range(len(word)) if word[at : at + 2] in self._keys for step in (0, 1)}
            return "".join(PLACEHOLDER if at in hidden else letter for at, letter in enumerate(word))
        folded = _fold(word)
        inside = (folded[at : at + _STEM_CHARS] for at in range(len(folded) - _STEM_CHARS + 1))
        is_private = any(key in self._keys for key in chain(_stems(word), inside))
        return PLACEHOLDER if is_private and word != "private" else word


def _map_texts(value: ValueT, change: Callable[[str], str]) -> ValueT:
    changed: Any = value
    if isinstance(value, str):
        changed = change(value)
    elif isinstance(value, list | tuple):
        changed = type(value)(_map_texts(item, change) for item in value)
    elif isinstance(value, dict):
        changed = {name: _map_texts(item, change) for name, item in value.items()}
    return cast("ValueT", changed)


def _keys_of(text: str) -> set[str]:
    keys: set[str] = set()
    for found in _WORD.finditer(text):
        word = found[0]
        keys.update((word[at : at + 2] for at in range(max(len(word) - 1, 1))) if found["unspaced"] else _stems(word))
    return keys


def _stems(word: str) -> list[str]:
    """The first letters of the word, and of each part of one such as `acmeInvoice2`."""
    parts = (_fold(part) for part in (word, *_PART.findall(word)))
    return [part[:_STEM_CHARS] for part in parts if len(part) > 1 and part not in STOP_WORDS]


def _fold(word: str) -> str:
    return word.lower() if word.isascii() else _MARKS.sub("", unicodedata.normalize("NFKD", word.casefold()))
