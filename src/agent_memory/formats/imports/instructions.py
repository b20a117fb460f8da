"""CLAUDE.md, AGENTS.md and their like, and Claude Code's memory folder."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from agent_memory.errors import InvalidInputError
from agent_memory.formats.exports import markdown
from agent_memory.formats.imports.entries import Entry, Reading, ReadOptions, Rejected, Remark
from agent_memory.formats.imports.fields import RowReader, names_in, storable
from agent_memory.formats.imports.markdown import split_front_matter, split_rules
from agent_memory.formats.imports.text_files import read_text

RULES, MEMORY_FILES = "Markdown rules", "Claude Code memory"
INDEX = "memory.md"
_RULE_FILES = {"claude.md", "claude.local.md", "agents.md"}
_LINKED_FILE = re.compile(r"\]\(<?([^()<>#\n]{1,300}\.md)>?(?:#[^()\s]*)?\)", re.IGNORECASE)
_INCLUDE = re.compile(r"@\S+")


def read_markdown(path: Path, text: str, options: ReadOptions) -> Reading:
    _refuse_our_pages(path, text)
    if path.name.lower() == INDEX:
        return Reading(MEMORY_FILES, _memory_folder(path.parent, _linked(text, path.parent), path, options))
    if _is_one_memory(path, split_front_matter(text)[0]):
        return Reading(MEMORY_FILES, _one_memory(path, text, "", options))
    return Reading(RULES, _rules(path, text, "", options))


def read_folder(folder: Path, options: ReadOptions) -> Reading:
    """A memory folder, or a project's folder with instruction files in it."""
    files = _markdown_in(folder)
    for file in files:
        with suppress(OSError), file.open(encoding="utf-8", errors="replace") as start:
            _refuse_our_pages(folder, start.read(len(markdown.MARK)))
    if index := next((file for file in files if file.name.lower() == INDEX), None):
        return Reading(MEMORY_FILES, _memory_folder(folder, files, index, options))
    rules = [file for file in (*files, *_markdown_in(folder / ".claude")) if file.name.lower() in _RULE_FILES]
    rules += sorted((folder / ".claude" / "rules").rglob("*.md"))
    if rules:
        return Reading(RULES, _files(folder, rules, options, as_rules=True))
    if files:
        return Reading(MEMORY_FILES, _files(folder, files, options))
    if (inner := folder / "memory").is_dir() and _markdown_in(inner):
        return read_folder(inner, options)
    raise InvalidInputError(f"{folder} holds no CLAUDE.md, AGENTS.md or Markdown memories. Name a file to import.")


def _refuse_our_pages(path: Path, text: str) -> None:
    if text.startswith(markdown.MARK):
        raise InvalidInputError(f"{path} is a Markdown export, which is for reading. Import a JSON Lines export.")


def _memory_folder(folder: Path, files: list[Path], index: Path, options: ReadOptions) -> Iterator[Entry]:
    """The index only points at memories, but earlier releases of Claude Code also wrote notes into it."""
    try:
        linked = _linked(read_text(index), folder)
    except (InvalidInputError, OSError):
        linked = []
    yield from _files(folder, [file for file in dict.fromkeys((*files, *linked)) if file != index], options)
    yield from _files(folder, [index], options, as_rules=True)


def _files(folder: Path, files: list[Path], options: ReadOptions, *, as_rules: bool = False) -> Iterator[Entry]:
    for file in files:
        name = file.relative_to(folder).as_posix()
        try:
            text = read_text(file)
        except (InvalidInputError, OSError) as error:
            yield Rejected(name, f"cannot be read: {getattr(error, 'strerror', None) or error}")
            continue
        read = _rules if as_rules or file.name.lower() in _RULE_FILES else _one_memory
        yield from read(file, text, name, options)


def _rules(path: Path, text: str, name: str, options: ReadOptions) -> Iterator[Entry]:
    settings, body = split_front_matter(text)
    reader = RowReader(ReadOptions(project=options.project))
    paths = settings.get("paths")
    scope = ", ".join(names_in([paths] if isinstance(paths, str) else paths))
    written = _written(path)
    for piece in split_rules(body):
        place = f"{name}, line {piece.line}" if name else f"line {piece.line}"
        if all(_INCLUDE.fullmatch(word) for word in piece.body.split()):
            yield Remark(f"{place} only includes another file, which was not followed. Import that file too.")
        elif not (path.name.lower() == INDEX and _points_at_a_memory(piece.body)):
            row = {"text": f"{piece.text} (For {scope})" if scope else piece.text}
            yield reader.read(place, row, _source(path), written)


def _one_memory(path: Path, text: str, name: str, options: ReadOptions) -> Iterator[Entry]:
    settings, body = split_front_matter(text)
    settings = _flattened(settings)
    description = settings.get("description")
    if not body.strip() and not description:
        yield Remark(f"{name or path.name} is empty.")
        return
    row = {field: settings.get(field) for field in ("type", "tags", "modified", "created")}
    row |= {
        "text": "\n".join(line.rstrip() for line in body.split("\n")).strip() or description,
        "summary": description or settings.get("name"),
    }
    reader = RowReader(ReadOptions(project=options.project, date_order=options.date_order))
    yield reader.read(name or path.name, row, _source(path), _written(path))


def _is_one_memory(path: Path, settings: dict[str, Any]) -> bool:
    return path.name.lower() not in _RULE_FILES and bool(_flattened(settings).keys() & {"type", "name"})


def _flattened(settings: dict[str, Any]) -> dict[str, Any]:
    """`type` and `modified` stand at the top, or under `metadata`."""
    nested = settings.get("metadata")
    return {name.lower(): value for name, value in ((nested if isinstance(nested, dict) else {}) | settings).items()}


def _points_at_a_memory(body: str) -> bool:
    return "\n" not in body and any("://" not in target for target in _LINKED_FILE.findall(body))


def _linked(text: str, folder: Path) -> list[Path]:
    """The Markdown files inside the folder that the text links to."""
    found = []
    for target in _LINKED_FILE.findall(text):
        try:
            file = (folder / unquote(target)).resolve()
            if file.is_file():
                found.append(folder / file.relative_to(folder.resolve()))
        except (ValueError, OSError):
            continue
    return found


def _markdown_in(folder: Path) -> list[Path]:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    # macOS leaves a "._name" beside each file that it copies to a foreign disk.
    return [file for file in files if file.suffix.lower() == ".md" and not file.name.startswith(".") and file.is_file()]


def _source(path: Path) -> str:
    """A source with an @ in it would name a project."""
    return storable(path.name).replace("@", "_")


def _written(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)
