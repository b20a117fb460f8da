"""CLAUDE.md, AGENTS.md and their like, split into rules; decision records; and Claude Code's memory folder."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain, islice, product
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from agent_memory import limits
from agent_memory.checkout.git import Git, GitError
from agent_memory.checkout.repository import find_repository
from agent_memory.decoding import decode, encoding_note, encoding_of, strip_code_fence
from agent_memory.errors import InvalidInputError
from agent_memory.formats.entries import Entry, Note, ParsedFile, ReadOptions, Rejected, Remark, WholeFile
from agent_memory.formats.exports import markdown as exported
from agent_memory.formats.files import read_bytes
from agent_memory.formats.imports.fields import RowReader, parse_names, replace_invalid
from agent_memory.formats.imports.rule_files import governed_folder, is_decision, is_rule_file, rule_files
from agent_memory.text.front_matter import split_front_matter
from agent_memory.text.secrets import redact

RULES, MEMORY_FILES, DECISIONS = "Markdown rules", "Claude Code memory", "decision records"
INDEX = "memory.md"
_LINKED_FILE = re.compile(r"\]\(<?([^()<>#\n]{1,300}\.md)>?(?:#[^()\s]*)?\)", re.IGNORECASE)
_INCLUDE = re.compile(r"@\S+")

OUR_BLOCK = re.compile(r"<!-- agent-memory:start -->(?>.*?<!-- agent-memory:)end -->", re.DOTALL)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_MARKER = re.compile(r"\s*[-*+][ \t]*")
# A word processor's bullet, or the no-break space that a web page puts after a marker.
_PASTED_MARKER = re.compile(r"^([ \t]*)(?:[•◦▪][ \t\xa0]|([-*+]|#{1,6}|\d+\.)\xa0)", re.MULTILINE)
_FILE_TITLE = re.compile(r"(claude|agents|gemini|memory)(\.local)?(\.md)?", re.IGNORECASE)
# Of a decision record: on a line of its own, in a list or a table, or as a section.
_FIELD = r"(?im)^[-*#|> \t]{{0,10}}{}\b[*:| \t]{{0,10}}\s{{0,5}}[*_\[]{{0,3}}([^\n|*]+)"
_NOT_IN_FORCE = re.compile(r"(?i)\W*(superseded|deprecated|rejected|withdrawn|obsolete|proposed|draft)")
_GIT_SECONDS = 10
# A section's prose stays together up to about what the embedder reads in one window.
_SECTION_CHARS = 1_200


def read_markdown(path: Path, text: str, options: ReadOptions) -> ParsedFile:
    _refuse_markdown_export(path, text)
    if path.name.lower() == INDEX:
        return ParsedFile(MEMORY_FILES, _memory_folder(path.parent, _linked(text, path.parent), path, options))
    if is_decision(path):
        return ParsedFile(DECISIONS, _decision(path, text, path.name, options))
    if _is_one_memory(path, _split_front_matter(text)[0]):
        return ParsedFile(MEMORY_FILES, _one_memory(path, text, "", options))
    return ParsedFile(RULES, _rules(path, text, "", options))


def read_folder(folder: Path, options: ReadOptions) -> ParsedFile:
    """A memory folder, a folder of rules or of decision records, or a project's folder with rule files in it."""
    files = _markdown_in(folder)
    for file in files:
        with suppress(OSError), file.open(encoding="utf-8", errors="replace") as start:
            _refuse_markdown_export(folder, start.read(len(exported.MARK)))
    if index := next((file for file in files if file.name.lower() == INDEX), None):
        return ParsedFile(MEMORY_FILES, _memory_folder(folder, files, index, options))
    if decisions := [file for file in files if is_decision(file) and not file.is_symlink()]:
        return ParsedFile(DECISIONS, _files(folder, decisions, options))
    if rules := rule_files(folder):
        return ParsedFile(RULES, _files(folder, rules, options, as_rules=True))
    if files:
        return ParsedFile(MEMORY_FILES, _files(folder, files, options))
    if (inner := folder / "memory").is_dir() and _markdown_in(inner):
        return read_folder(inner, options)
    raise InvalidInputError(f"{folder} holds no CLAUDE.md, AGENTS.md or Markdown memories. Name a file to import.")


def _refuse_markdown_export(path: Path, text: str) -> None:
    if text.startswith(exported.MARK):
        raise InvalidInputError(f"{path} is a Markdown export, which is for reading. Import a JSON Lines export.")


def _memory_folder(folder: Path, files: list[Path], index: Path, options: ReadOptions) -> Iterator[Entry]:
    """The index only points at memories, but earlier releases of Claude Code also wrote notes into it."""
    try:
        linked = _linked(_read_text(index, options)[0], folder)
    except (InvalidInputError, OSError):
        linked = []
    yield from _files(folder, [file for file in dict.fromkeys((*files, *linked)) if file != index], options)
    yield from _files(folder, [index], options, as_rules=True)


def _files(folder: Path, files: list[Path], options: ReadOptions, *, as_rules: bool = False) -> Iterator[Entry]:
    for file in files:
        name = file.relative_to(folder).as_posix()
        try:
            text, note = _read_text(file, options)
        except (InvalidInputError, OSError) as error:
            yield _whole(file, is_tracked=False)
            yield Rejected(name, f"cannot be read: {getattr(error, 'strerror', None) or error}")
            continue
        if note:
            yield Remark(f"{name}: {note}")
        read = _rules if as_rules or is_rule_file(file) else _decision if is_decision(file) else _one_memory
        yield from read(file, text, name, options)


def _rules(path: Path, text: str, name: str, options: ReadOptions) -> Iterator[Entry]:
    settings, body = _split_front_matter(text)
    yield _whole(path, is_tracked=is_rule_file(path) or path.name.lower() == INDEX)
    reader = RowReader(ReadOptions(project=options.project))
    files = _governed_files(path, settings)
    scope = ", ".join(files)
    written = _modified_at(path)
    # Before it is split, since a private key or a name with its value may span paragraphs.
    redacted = redact(body)
    for rule in _split_rules(redacted.text):
        place = f"{name}, line {rule.line}" if name else f"line {rule.line}"
        if all(_INCLUDE.fullmatch(word) for word in rule.body.split()):
            yield Remark(f"{place} only includes another file, which was not followed. Import that file too.")
        elif not (path.name.lower() == INDEX and _points_at_a_memory(rule.body)):
            row = {
                "text": f"{rule.text} (For {scope})" if scope else rule.text,
                "files": [*chain(*map(_without_braces, files))],
            }
            entry = reader.read(place, row, _source_name(path), written)
            yield replace(entry, redacted=redacted.kinds) if isinstance(entry, Note) else entry


def _governed_files(path: Path, settings: dict[str, Any]) -> list[str]:
    """A rule file's globs, or its folder if that is not the repository's root."""
    folder = governed_folder(path.absolute()).resolve() if is_rule_file(path) else None
    repository = folder and find_repository(folder)
    prefix = "".join(f"{part}/" for part in folder.relative_to(repository.root).parts) if folder and repository else ""
    given: Any = next((settings[name] for name in ("paths", "globs", "applyTo") if settings.get(name)), [])
    # A comma in braces does not end a glob.
    listed = re.findall(r"(?:\{[^{}]*\}|[^,\[\]\"'\s])+", given) if isinstance(given, str) else given
    globs = () if settings.get("alwaysApply") == "true" else parse_names(listed)
    # A glob without a folder matches at any depth.
    return [f"{prefix}**/{glob}" if prefix and "/" not in glob else prefix + glob for glob in globs] or [prefix] * bool(
        prefix
    )


def _without_braces(glob: str) -> list[str]:
    """`*.{ts,tsx}` is two globs."""
    parts = [part.split(",") if index % 2 else [part] for index, part in enumerate(re.split(r"\{([^{}]*)\}", glob))]
    return list(islice(map("".join, product(*parts)), limits.LIST_ITEMS))


def _decision(path: Path, text: str, name: str, options: ReadOptions) -> Iterator[Entry]:
    settings, body = _split_front_matter(text)
    status, date = (
        str(_flattened(settings).get(field) or "".join(re.findall(_FIELD.format(field), body)[:1])).strip()
        for field in ("status", "date")
    )
    yield _whole(path, is_tracked=True)
    if left_out := _NOT_IN_FORCE.match(status):
        yield Remark(f"{name} is left out, as its status is {left_out[1].lower()}.")
    elif body.strip():
        title = f"# {settings['title']}\n\n" if settings.get("title") else ""
        row = {"text": title + body.strip(), "kind": "decision"}
        reader = RowReader(ReadOptions(project=options.project, date_order=options.date_order))
        dated = reader.read(name, row | {"date": date}, _source_name(path)) if date else None
        yield (
            dated if isinstance(dated, Note) else reader.read(name, row, _source_name(path), _first_committed_at(path))
        )


def _first_committed_at(path: Path) -> datetime:
    """A checkout's files all have the time of the clone."""
    with suppress(GitError, IndexError):
        git = Git(str(path.absolute().parent), _GIT_SECONDS)
        return datetime.fromtimestamp(int(git.run("log", "--follow", "--format=%at", "--", path.name).split()[-1]), UTC)
    return _modified_at(path)


def _one_memory(path: Path, text: str, name: str, options: ReadOptions) -> Iterator[Entry]:
    settings, body = _split_front_matter(text)
    settings = _flattened(settings)
    yield _whole(path, is_tracked=_is_one_memory(path, settings) or path.with_name("MEMORY.md").exists())
    description = settings.get("description")
    if not body.strip() and not description:
        yield Remark(f"{name or path.name} is empty.")
        return
    row = {field: settings.get(field) for field in ("type", "tags", "files", "recall_when", "modified", "created")}
    row |= {
        "text": "\n".join(line.rstrip() for line in body.split("\n")).strip() or description,
        "summary": description or settings.get("name"),
    }
    reader = RowReader(ReadOptions(project=options.project, date_order=options.date_order))
    yield reader.read(name or path.name, row, _source_name(path), _modified_at(path))


def _whole(path: Path, *, is_tracked: bool) -> WholeFile:
    return WholeFile(Path(replace_invalid(str(path.resolve()))), _source_name(path), is_tracked)


def _is_one_memory(path: Path, settings: dict[str, Any]) -> bool:
    return not is_rule_file(path) and bool(_flattened(settings).keys() & {"type", "name"})


def _flattened(settings: dict[str, Any]) -> dict[str, Any]:
    """`type` and `modified` are at the top level, or under `metadata`."""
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


def _read_text(path: Path, options: ReadOptions) -> tuple[str, str | None]:
    """The text, and a note on its encoding if it is not Unicode."""
    data = read_bytes(path.resolve())
    encoding = encoding_of(data, options.encoding)
    return strip_code_fence(decode(data, encoding)), encoding_note(encoding)


def _source_name(path: Path) -> str:
    """A source with an @ in it would name a project."""
    return replace_invalid(path.name).replace("@", "_")


def _modified_at(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)


@dataclass(frozen=True, slots=True)
class _Rule:
    line: int
    headings: tuple[str, ...]
    # The words that introduce a list, such as "Never:", without which an item may mean the opposite.
    lead: str
    body: str

    @property
    def text(self) -> str:
        before = " ".join(filter(None, (f"{' > '.join(self.headings)}:" if self.headings else "", self.lead)))
        own_line = self.body.startswith(("```", "~~~", "|", "1.", "    "))
        return before + ("\n" if own_line else " ") + self.body if before else self.body


def _split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """The rest keeps its line numbers. The block that `install` writes is dropped."""
    text = OUR_BLOCK.sub(lambda block: "\n" * block[0].count("\n"), text)
    settings, body = split_front_matter(text, strict=False)
    return settings, "\n" * (text.count("\n") - body.count("\n")) + body


def _split_rules(text: str) -> Iterator[_Rule]:
    """One rule for each item of a bulleted list, and one for a section's other text. Numbered steps stay together."""
    text = _PASTED_MARKER.sub(lambda found: found[1] + (found[2] or "-") + " ", text)
    lines = text.split("\n")
    parser = MarkdownIt("commonmark").enable("table").disable("inline")
    blocks = SyntaxTreeNode(parser.parse(text)).children
    title = _title(blocks)
    headings: dict[int, str] = {}
    pending: list[tuple[int, str]] = []

    def rule(line: int, body: str, lead: str = "") -> _Rule:
        return _Rule(line + 1, tuple(filter(None, headings.values())), lead, body)

    def flush() -> Iterator[_Rule]:
        if pending:
            yield rule(pending[0][0], "\n\n".join(body for _, body in pending))
        pending.clear()

    for block in blocks:
        line, body = _block_source(block, lines)
        if block.type == "heading":
            yield from flush()
            level = int(block.tag[1])
            headings = {above: words for above, words in headings.items() if above < level}
            headings[level] = "" if block is title else block.children[0].content.strip().rstrip(":")
        elif block.type == "bullet_list":
            lead = pending.pop()[1] if pending and _introduces(pending[-1][1]) else ""
            yield from flush()
            items = (_block_source(item, lines) for item in block.children)
            yield from (rule(at, words, lead) for at, item in items if (words := _without_marker(item)))
        elif block.type == "hr":
            yield from flush()
        elif body := _COMMENT.sub("", body).strip() if block.type == "html_block" else body:
            full = not any(headings.values()) or sum(len(words) for _, words in pending) + len(body) > _SECTION_CHARS
            if block.type == "paragraph" and full and pending and not _introduces(pending[-1][1]):
                yield from flush()
            pending.append((line, body))
    yield from flush()


def _title(blocks: list[SyntaxTreeNode]) -> SyntaxTreeNode | None:
    """The heading that names the whole file, and so says nothing of any one rule."""
    headings = [block for block in blocks if block.type == "heading"]
    if not headings or headings[0].tag != "h1":
        return None
    alone_on_top = len(headings) > 1 and all(other.tag != "h1" for other in headings[1:])
    return headings[0] if alone_on_top or _FILE_TITLE.fullmatch(headings[0].children[0].content.strip()) else None


def _block_source(block: SyntaxTreeNode, lines: list[str]) -> tuple[int, str]:
    first, last = block.map or (0, 0)
    return first, "\n".join(line.rstrip() for line in lines[first:last]).strip("\n")


def _without_marker(item: str) -> str:
    first, _, rest = item.partition("\n")
    return f"{_MARKER.sub('', first, count=1)}\n{textwrap.dedent(rest)}".strip()


def _introduces(paragraph: str) -> bool:
    is_bold_label = paragraph.startswith("**") and paragraph.endswith("**") and "\n" not in paragraph
    return paragraph.rstrip("*_").endswith((":", "：")) or is_bold_label
