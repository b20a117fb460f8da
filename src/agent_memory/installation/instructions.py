"""What the model is told: a marked block in an instructions file, and the files of ours that it loads."""

import hashlib
import re
from collections.abc import Sequence
from importlib.resources import files

from agent_memory.installation.edits import File

_START = "<!-- agent-memory:start -->"
_END = "<!-- agent-memory:end -->"
_MARKER = re.compile(rf"^[ \t]*({_START}|{_END})[ \t]*(?=\r?$)", re.MULTILINE)
_IMPORTS_AGENTS = re.compile(r"(?:^|\s)@(?:\.{1,2}/)?AGENTS\.md\b")
_CHECKSUM = "From `agent-memory install`, which leaves this file alone once it is edited. {}"
_TEMPLATES = files("agent_memory") / "templates"


def file_for_block(candidates: Sequence[File]) -> File:
    """Where the block is; else the first file that the client reads. Claude Code's may import AGENTS.md."""
    present = [file for file in candidates if file.text is not None]
    marked = [file for file in present if _span(file)]
    imported = any(_IMPORTS_AGENTS.search(file.text or "") for file in present)
    shared = [file for file in present if imported and file.path.name == "AGENTS.md"]
    return (marked or shared or present or candidates)[0]


def add_block(file: File) -> None:
    text = file.text or ""
    newline = "\r\n" if "\r\n" in text else "\n"
    block = f"{_START}\n{_template('instructions.md')}{_END}".replace("\n", newline)
    if span := _span(file):
        file.text = text[: span[0]] + block + text[span[1] :]
    elif not text:
        file.text = block + newline
    else:
        # The file goes on ending as it did, with a line break or without, which lets `remove_block` be exact.
        file.text = text + newline + (block + newline if text.endswith("\n") else newline + block)


def remove_block(file: File) -> None:
    if not file.text or not (span := _span(file)):
        return
    before, after = file.text[: span[0]], file.text[span[1] :]
    if after:
        file.text = re.sub(r"(?<=\n)\r?\n\Z", "", before) + after.partition("\n")[2]
    else:
        file.text = re.sub(r"(?:\r?\n){1,2}\Z", "", before)


def is_only_block(file: File) -> bool:
    text = (file.text or "").strip()
    return text.startswith(_START) and text.endswith(_END)


def sub_agents() -> dict[str, str]:
    """Each definition by its file's name."""
    names = sorted(entry.name for entry in (_TEMPLATES / "agents").iterdir() if entry.name.endswith(".md"))
    return {name: _with_checksum(_template(f"agents/{name}") + "\n") for name in names}


def plugin(client: str) -> str:
    return _with_checksum(_template(f"{client}.js") + "\n")


def is_unedited(definition: str) -> bool:
    """As some version of `install` wrote it, whatever git has done to its line breaks."""
    definition = definition.replace("\r\n", "\n")
    return definition == _with_checksum(definition.rstrip("\n").rpartition("\n")[0] + "\n")


def _with_checksum(body: str) -> str:
    line = _CHECKSUM.format(hashlib.sha256(body.encode(errors="replace")).hexdigest()[:12])
    return body + (f"// {line}\n" if body.startswith("//") else f"<!-- {line} -->\n")


def _template(name: str) -> str:
    return _TEMPLATES.joinpath(*name.split("/")).read_text(encoding="utf-8")


def _span(file: File) -> tuple[int, int] | None:
    markers = list(_MARKER.finditer(file.text or ""))
    if markers and [marker[1] for marker in markers] != [_START, _END]:
        raise file.error(f"must have {_START} and then {_END} once each, or neither")
    return (markers[0].start(), markers[1].end()) if markers else None
