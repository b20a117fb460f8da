"""Edits to a user's files: planned first, then made all together or not at all. What is unchanged keeps its bytes."""

import difflib
import json
import re
import tomllib
from collections.abc import MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

import tomlkit

from agent_memory.atomic import atomic_write
from agent_memory.decoding import detect_encoding
from agent_memory.errors import InvalidInputError

_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"\s*")
_COLON = re.compile(r"\s*:\s*")
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\r\n]*|/\*[\s\S]*?\*/')
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?:[^"\\\n]|\\.)*")|,(?=\s*[]}])')
_INDENT = re.compile(r"\n([ \t]+)\S")


class File:
    """A file's text as it was read, and the text that it is to have. None means no file."""

    def __init__(self, path: Path, *, private: bool = False, comments: bool = False) -> None:
        self.path = path
        self._comments = comments
        self._private = private
        try:
            self._bytes: bytes | None = path.read_bytes()
        except FileNotFoundError:
            self._bytes = None
        except OSError as error:
            raise self.error(f"cannot be read ({error.strerror})") from None
        self._encoding = "utf-8"
        self.before = None if self._bytes is None else self._decoded(self._bytes)
        self.text = self.before

    @property
    def changed(self) -> bool:
        return self.text != self.before

    def error(self, problem: str) -> InvalidInputError:
        return InvalidInputError(f"{self.path} {problem}. Nothing was changed. Correct it and run this again.")

    def content(self) -> dict[str, Any]:
        """Read as TOML or as JSON, by the file's name."""
        text = _without_comments(self.text or "") if self._comments else self.text or ""
        try:
            content = tomllib.loads(text) if self._is_toml else json.loads(text) if text.strip() else {}
        except tomllib.TOMLDecodeError as error:
            raise self.error(f"is not valid TOML ({error})") from None
        except json.JSONDecodeError as error:
            raise self.error(f"is not valid JSON (line {error.lineno}, column {error.colno}: {error.msg})") from None
        except (RecursionError, ValueError):
            raise self.error("is JSON that is too deep or too large to read") from None
        if not isinstance(content, dict):
            raise self.error("is not a JSON object")
        return content

    def set_content(self, content: dict[str, Any]) -> None:
        if content == self.content():
            return
        if self._is_toml:
            self.text = _rewritten_toml(self.text or "", content)
        else:
            text = self.text or ""
            is_blank = not _without_comments(text).strip()
            self.text = rewritten(_joined(text.lstrip(), "{}\n") if is_blank else text, content)

    @property
    def _is_toml(self) -> bool:
        return self.path.suffix == ".toml"

    def diff(self) -> str:
        """With no lines of context, which in a client's settings may hold a key."""
        old, new = ((text or "").splitlines() for text in (self.before, self.text))
        return "\n".join(list(difflib.unified_diff(old, new, lineterm="", n=0))[2:])

    def write(self) -> None:
        self._put(None if self.text is None else self.text.encode(self._encoding, "surrogateescape"))

    def undo(self) -> None:
        self._put(self._bytes)

    def _decoded(self, content: bytes) -> str:
        try:
            # Clients read a file in a code page as UTF-8 too, so we add UTF-8 and its own bytes pass through.
            if (encoding := detect_encoding(content)).startswith("utf"):
                self._encoding = encoding
            return content.decode(self._encoding, "surrogateescape")
        except (InvalidInputError, UnicodeDecodeError):
            raise self.error("is not text") from None

    def _put(self, content: bytes | None) -> None:
        if content is None:
            self.path.unlink(missing_ok=True)
            return
        with atomic_write(self.path, private=self._private and self._bytes is None) as file:
            file.write(content)


@dataclass(frozen=True, slots=True)
class Plan:
    files: Sequence[File]
    # Our own records, which are written with the rest but not shown for review.
    records: Sequence[File]
    notes: Sequence[str] = ()
    # To remove if they end up empty, innermost first.
    folders: Sequence[Path] = ()

    @property
    def changes(self) -> list[File]:
        return [file for file in self.files if file.changed]

    def apply(self) -> None:
        written: list[File] = []
        for file in [*(record for record in self.records if record.changed), *self.changes]:
            try:
                file.write()
            except OSError as error:
                for done in reversed(written):
                    done.undo()
                raise file.error(f"cannot be written ({error.strerror})") from None
            written.append(file)
        for folder in self.folders:
            with suppress(OSError):
                folder.rmdir()


def rewritten(text: str, value: Any) -> str:
    """The valid JSON `text`, changed as little as possible to encode `value`."""
    bare = _without_comments(text)
    start, end = len(bare) - len(bare.lstrip()), len(bare.rstrip())
    before, body, after = text[:start], text[start:end], text[end:]
    found = _INDENT.search(body)
    layout = _Layout(found[1] if found else "  ", "\r\n" if "\r\n" in text else "\n")
    return before + layout.patched(body, json.loads(bare), value, layout.newline) + after


def _without_comments(text: str) -> str:
    """Also without trailing commas. Spaces take their place, so that offsets stay as they are."""
    return _blanked(_blanked(text, _STRING_OR_COMMENT), _STRING_OR_TRAILING_COMMA)


def _blanked(text: str, pattern: re.Pattern[str]) -> str:
    return pattern.sub(lambda found: found[1] or re.sub(r"\S", " ", found[0]), text)


def _rewritten_toml(text: str, content: dict[str, Any]) -> str:
    def patch(table: MutableMapping[str, Any], old: dict[str, Any], new: dict[str, Any]) -> None:
        for key in old.keys() - new.keys():
            del table[key]
        for key, value in new.items():
            if isinstance(value, dict) and isinstance(old.get(key), dict):
                patch(table[key], old[key], value)
            elif key not in old or old[key] != value:
                table[key] = value

    unix = text.replace("\r\n", "\n")
    patch(document := tomlkit.parse(unix), tomllib.loads(text), content)
    # It goes on ending as it did, without the blank line that set a removed table apart.
    changed = tomlkit.dumps(document).rstrip("\n")
    changed += changed and (unix[len(unix.rstrip("\n")) :] if unix else "\n")
    return changed.replace("\n", "\r\n") if "\r\n" in text else changed


@dataclass(frozen=True, slots=True)
class _Item:
    """A member of an object or an element of an array."""

    lead: str
    # The key with its colon; empty in an array.
    label: str
    key: str | None
    text: str
    value: Any
    trail: str = ""
    # Its place in the old text. None for a new one.
    number: int | None = None


@dataclass(frozen=True, slots=True)
class _Layout:
    indent: str
    newline: str

    def patched(self, text: str, old: Any, new: Any, lead: str) -> str:
        """`lead` is the space before the value's line, and has no line break where its container is one line."""
        if old == new:
            return text
        if type(old) is not type(new) or not isinstance(new, dict | list):
            return self._rendered(new, lead)
        items, tail = _split(text) if old else ([], text[1:-1])
        if not items and not tail.strip():
            return self._rendered(new, lead)
        if items:
            fresh_lead = _split_space(items[-1].lead)[1] or " " * (len(items) == 1)
        else:
            fresh_lead = self.newline + _split_space(lead)[1].lstrip("\r\n") + self.indent
        kept = (
            self._members(items, new, fresh_lead) if isinstance(new, dict) else self._elements(items, new, fresh_lead)
        )
        kept, tail = _with_comments_in_place(items, kept, tail)
        return text[0] + ",".join(item.lead + item.label + item.text + item.trail for item in kept) + tail + text[-1]

    def _members(self, items: list[_Item], new: dict[str, Any], lead: str) -> list[_Item]:
        # Of two members with one key, the last counts.
        last = {item.key: item for item in items}
        kept = [
            replace(item, text=self.patched(item.text, item.value, new[item.key], item.lead))
            if item is last[item.key]
            else item
            for item in items
            if item.key is not None and item.key in new
        ]
        added = {key: value for key, value in new.items() if key not in last}
        return kept + [
            _Item(lead, f"{json.dumps(key)}: ", key, self._rendered(value, lead), value) for key, value in added.items()
        ]

    def _elements(self, items: list[_Item], new: list[Any], lead: str) -> list[_Item]:
        unused = list(items)
        elements = []
        for value in new:
            if same := next((item for item in unused if item.value == value), None):
                unused.remove(same)
            elements.append(same or _Item(lead, "", None, self._rendered(value, lead), value))
        return elements

    def _rendered(self, value: Any, lead: str) -> str:
        if "\n" not in lead:
            return json.dumps(value, ensure_ascii=False)
        margin = self.newline + lead.rpartition("\n")[2]
        return json.dumps(value, ensure_ascii=False, indent=self.indent).replace("\n", margin)


def _with_comments_in_place(items: list[_Item], kept: list[_Item], tail: str) -> tuple[list[_Item], str]:
    """The comments around an item that goes stay behind, and one after the last item stays with it."""
    bare = _blanked(tail, _STRING_OR_COMMENT)
    # A trailing comma stays where it is, or with the item that is last now.
    comma, is_same_end = "," * ("," in bare), bool(kept and items) and kept[-1].number == items[-1].number
    if comma and not is_same_end:
        tail = tail[: bare.index(",")] + tail[bare.index(",") + 1 :]
    places: dict[int | None, int] = {item.number: place for place, item in enumerate(kept) if item.number is not None}
    kept, left = list(kept), ""
    for item in items:
        if (place := places.get(item.number)) is None:
            left = reduce(_joined, filter(None, (_split_space(space)[0] for space in (item.lead, item.trail))), left)
        else:
            kept[place], left = replace(kept[place], lead=_joined(left, item.lead)), ""
    if (added := max(places.values(), default=-1) + 1) < len(kept) and not is_same_end:
        last, rest = _split_space(tail)
        kept[added] = replace(kept[added], lead=_joined(_joined(left, last) if last else left, kept[added].lead))
        left, tail = "", rest
    tail = _joined(left, tail)
    if not kept:
        return [], tail if tail.strip() else ""
    if items and not kept[0].lead.strip():
        kept[0] = replace(kept[0], lead=_split_space(items[0].lead)[1])
    return kept, tail if is_same_end else comma + tail


def _split_space(space: str) -> tuple[str, str]:
    """Up to the end of its last comment, and the line break and indent after that."""
    rest = space[len(space.rstrip()) :]
    if not space.strip():
        return "", space
    rest = rest[max(rest.rfind("\n") - (rest.rfind("\r\n") >= 0), 0) :]
    return space[: len(space) - len(rest)], rest


def _joined(comment: str, after: str) -> str:
    """What follows a line's comment must start a new line."""
    is_open = "//" in comment.rpartition("\n")[2] and not after.startswith(("\n", "\r"))
    return comment + "\n" * is_open + after


def _split(text: str) -> tuple[list[_Item], str]:
    """The items of a container that has some, and the space before its closing bracket."""
    items: list[_Item] = []
    position, bare = 1, _without_comments(text)
    while True:
        label_start = start = _skip(_SPACE, bare, position)
        key = None
        if text[0] == "{":
            key, key_end = _DECODER.raw_decode(bare, start)
            start = _skip(_COLON, bare, key_end)
        value, end = _DECODER.raw_decode(bare, start)
        item = _Item(
            text[position:label_start], text[label_start:start], key, text[start:end], value, number=len(items)
        )
        position = _skip(_SPACE, bare, end) + 1
        space = text[end : position - 1]
        if position == len(text):
            return [*items, item], space
        items.append(replace(item, trail=space))


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position
