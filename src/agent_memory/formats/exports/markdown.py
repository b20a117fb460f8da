"""The Markdown export: a folder for each project, a page for each kind, and documents unchanged."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime
from pathlib import PurePosixPath

from agent_memory.formats.entries import Record
from agent_memory.records import DEFAULT_IMPORTANCE, Memory, now
from agent_memory.schemas.base import local_day, local_time, pluralize

INDEX = "README.md"
# The first line of each page.
MARK = "<!-- agent-memory:export -->"
_PAGES = {"decision": "decisions", "fact": "facts", "preference": "preferences", "finding": "findings"}
_PAGES |= {"todo": "todos", "general": "notes", "episode": "episodes", "commit": "commits"}
_LISTED = re.compile(r"^- \[.*\]\(([^()\s]+)\)(?:, [\w, ]+)?$", re.MULTILINE)
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)\w)(\.|$)", re.IGNORECASE)
# A viewer would run, fetch or hide these.
_ACTIVE = re.compile(r"<|!\[|\]\(|\]:")
# Even in four-byte characters, a name stays under the 255 bytes that file systems allow.
_NAME_CHARS = 50


def listed_files(index: str) -> list[PurePosixPath]:
    """The files of the export that has this index."""
    paths = map(PurePosixPath, _LISTED.findall(index))
    return [path for path in paths if path.parts and all(_file_name(part, None) == part for part in path.parts)]


class Pages:
    """Says for each record which text to add to which file."""

    def __init__(self) -> None:
        self._folders: dict[str, str] = {}
        self._taken = {INDEX.casefold()}
        self._sizes: dict[str, dict[str, int]] = {}
        self._documents: dict[str, list[str]] = {}

    def add(self, record: Record) -> Iterator[tuple[str, str]]:
        memory = record.memory
        if memory.project not in self._folders:
            self._folders[memory.project] = self._unique_path("", memory.project)
            self._sizes[memory.project], self._documents[memory.project] = {}, []
        folder, sizes = self._folders[memory.project], self._sizes[memory.project]
        if record.document:
            subfolder = "documents" if memory.state == "current" else "archived-documents"
            path = self._unique_path(f"{folder}/{subfolder}/", record.document.name)
            state = "" if memory.state == "current" else f", {memory.state}"
            self._documents[memory.project].append(f"- [{_code(record.document.name)}]({path}), document{state}")
            yield path, record.document.text
            return
        page = (
            "archive" if memory.state != "current" else "insights" if memory.role == "insight" else _PAGES[memory.kind]
        )
        if page not in sizes:
            yield f"{folder}/{page}.md", f"{MARK}\n# {page.title()} in {_code(memory.project)}\n"
        sizes[page] = sizes.get(page, 0) + 1
        yield f"{folder}/{page}.md", "".join(f"\n{block}\n" for block in _blocks(record))

    def index(self) -> str:
        lines = [
            f"{MARK}\n# Memory export\n\nWritten by agent-memory at {_time(now())}, in the time zone of its machine."
        ]
        for project, folder in sorted(self._folders.items()):
            lines.append(f"\n## {_code(project)}\n")
            lines += (
                f"- [{page.title()}]({folder}/{page}.md), {pluralize(size, 'memory', 'memories')}"
                for page, size in sorted(self._sizes[project].items())
            )
            lines += self._documents[project]
        return "\n".join(lines) + "\n"

    def _unique_path(self, folder: str, wanted: str) -> str:
        name = PurePosixPath(_file_name(wanted, _NAME_CHARS))
        path, number = f"{folder}{name}", 1
        # Windows and macOS ignore letter case.
        while path.casefold() in self._taken:
            number += 1
            path = f"{folder}{name.stem}-{number}{name.suffix}"
        self._taken.add(path.casefold())
        return path


def _blocks(record: Record) -> Iterator[str]:
    memory = record.memory
    yield f"## Memory {memory.id}, {_time(memory.occurred_at)}"
    yield _quoted(memory.text)
    yield "\n".join(f"- {name}: {value}" for name, value in (*_details(memory), *_links(record)) if value)
    said = memory.text
    for old in reversed(record.versions):
        if old.text != said:
            yield f"Until {_time(old.valid_until)} it said:\n\n{_quoted(said := old.text)}"


def _details(memory: Memory) -> Iterator[tuple[str, object]]:
    ended = f" since {_time(memory.ended_at)}" if memory.ended_at else ""
    yield "State", memory.state != "current" and f"{memory.state}{ended}"
    yield "Summary", memory.summary != memory.text and _code(memory.summary)
    yield "Trust", memory.trust + ", pinned" * memory.pinned
    yield "Importance", memory.importance != DEFAULT_IMPORTANCE and f"{memory.importance:g}"
    yield "Files", ", ".join(map(_code, memory.files))
    yield "Recall when", ", ".join(map(_code, memory.recall_when))
    yield "Tags", ", ".join(map(_code, memory.tags))
    yield "Source", _code(memory.source)
    yield "Author", _code(memory.author)
    yield "Session", _code(memory.session)


def _links(record: Record) -> Iterator[tuple[str, str]]:
    own = record.memory.id
    links = {
        "Replaced by": [record.memory.replaced_by],
        "Outdated by": [record.memory.outdated_by],
        "Derived from": record.sources,
        "Caused by": [edge.source_id for edge in record.edges if edge.kind == "causal" and edge.target_id == own],
        "Led to": [edge.target_id for edge in record.edges if edge.kind == "causal" and edge.source_id == own],
        "Related to": [edge.source_id + edge.target_id - own for edge in record.edges if edge.kind == "semantic"],
    }
    for name, ids in links.items():
        yield name, ", ".join(f"Memory {other}" for other in ids if other)


def _quoted(text: str) -> str:
    """Inside a quotation, a heading or an open code fence ends with the memory."""
    if _ACTIVE.search(text):
        fence = _backticks(text, 3)
        return f"{fence}text\n{text}\n{fence}"
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())


def _code(text: str | None) -> str:
    if not (words := " ".join((text or "").split())):
        return ""
    mark, gap = _backticks(words, 1), " " * ("`" in words)
    return f"{mark}{gap}{words}{gap}{mark}"


def _backticks(text: str, least: int) -> str:
    return "`" * max(least, *(len(run) + 1 for run in re.findall("`*", text)))


def _time(moment: datetime) -> str:
    return shown if (shown := local_time(moment)).startswith(day := local_day(moment)) else day


def _file_name(wanted: str, longest: int | None) -> str:
    """A name that is valid on every file system, with no path in it. A long one keeps its end."""
    name = re.sub(r"[^\w.-]+", "-", unicodedata.normalize("NFC", wanted))
    name = (name[-longest:] if longest else name).strip(".-") or "unnamed"
    return f"_{name}" if _WINDOWS_DEVICE.match(name) else name
