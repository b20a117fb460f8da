"""OpenCode. It has no hooks of its own, so our plugin runs them and speaks as Claude Code does."""

import os
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from agent_memory.checkout.repository import read_text
from agent_memory.clients import opencode_database
from agent_memory.clients.base import Client, Json, home_folder, text_of
from agent_memory.clients.patches import edits_in_patch
from agent_memory.clients.turns import Edit, TurnLog
from agent_memory.names import SERVER_NAME

_EDITING_TOOLS = ("edit", "write", "apply_patch")
_SHELL = "bash"
_CONFIG_FILES = ("opencode.json", "opencode.jsonc")
_REFUSED = "The user rejected permission to use this specific tool call with the following feedback: "
# `opencode run` puts an argument that has a space in quotes.
_QUOTED_ARGUMENT = re.compile(r'\A"((?:[^"]|(?<=\\)")*)"(?=\n|\Z)')


class OpenCode(Client):
    name = "opencode"
    title = "OpenCode"
    folder = ".opencode"
    events = {
        "Connect": ("Connect", ""),
        "SessionStart": ("SessionStart", ""),
        "UserPromptSubmit": ("UserPromptSubmit", ""),
        "PreToolUse": ("PreToolUse", "|".join(("read", *_EDITING_TOOLS, _SHELL))),
        "PostToolUse": ("PostToolUse", _SHELL),
        "SubagentStart": ("SubagentStart", ""),
        "Stop": ("Stop", ""),
    }
    hook_files = (f"{SERVER_NAME}.json",)
    plugin_file = f"plugins/{SERVER_NAME}.js"
    instruction_files = ("AGENTS.md", "CLAUDE.md")
    own_tools = f"{SERVER_NAME}_.*"
    takes_args = True
    allows_comments = True
    servers_key = "mcp"
    compaction_trace = b'"compaction"'
    next_step = "run `opencode`."

    def home(self) -> str:
        return str(Path(home_folder("XDG_CONFIG_HOME", "~/.config"), "opencode"))

    def servers_file(self, root: str | None) -> str:
        """It merges them all. We keep to the one that names us, or else to one that the user has."""
        folders = (root, self.settings_folder(root)) if root else (self.home(),)
        files = [Path(folder, name) for folder in folders for name in _CONFIG_FILES]
        present = [file for file in files if file.exists()]
        named = [file for file in present if re.search(rf'"{SERVER_NAME}"\s*:', read_text(file))]
        return str((named[::-1] or present or files)[0])

    def server_entry(self, url: str, token_variable: str | None) -> Json:
        headers = {"headers": {"Authorization": f"Bearer {{env:{token_variable}}}"}} if token_variable else {}
        return {"type": "remote", "url": url, **headers}

    def instruction_paths(self, root: str | None) -> list[Path]:
        """It reads only the first that exists, so a new AGENTS.md would hide the user's CLAUDE.md."""
        own = [Path(self.home(), "AGENTS.md"), Path("~/.claude/CLAUDE.md").expanduser()]
        paths = super().instruction_paths(root) if root else own
        return [next(filter(Path.exists, paths), paths[0])]

    def standard_payload(self, event: str, payload: Json, environ: Mapping[str, str]) -> Json:
        session = text_of(payload.get("session_id"))
        prompt = {"prompt": _unquoted(text_of(payload["prompt"]))} if "prompt" in payload else {}
        return payload | prompt | {"transcript_path": session and str(_database(environ) / session)}

    def read_files(self, payload: Json) -> list[str]:
        return [payload["tool_input"]["filePath"]] if payload.get("tool_name") == "read" else []

    def edits(self, payload: Json) -> list[Edit]:
        return _edits(payload["tool_input"]) if payload.get("tool_name") in _EDITING_TOOLS else []

    def command(self, payload: Json) -> str | None:
        return payload["tool_input"].get("command") if payload.get("tool_name") == _SHELL else None

    def result(self, payload: Json) -> tuple[str, int]:
        return text_of(payload["tool_response"].get("output")), payload["tool_response"].get("exit") or 0

    def is_compaction(self, record: Json) -> bool:
        return record["info"].get("summary") is True and not record["info"].get("error")

    def transcripts(self, roots: Sequence[str]) -> Iterable[tuple[str, str]]:
        return opencode_database.sessions(_database(os.environ))

    def transcripts_beside(self, transcript: str) -> Iterable[Path]:
        return (Path(path) for path, _ in opencode_database.sessions(Path(transcript).parent))

    def sub_agent_transcripts(self, transcript: str, agent: str) -> Iterable[Path]:
        return [Path(transcript).with_name(agent)]

    def reader(self, log: TurnLog, header: Json) -> Callable[[Json], None]:
        if header.get("parent_id") and not log.is_sub_agent:
            return lambda line: None
        log.folder = header.get("directory") or log.folder
        # With nobody to answer, it forbids questions.
        log.is_headless = '"question","pattern":"*","action":"deny"' in (header.get("permission") or "")
        return lambda line: _read(log, line) if "info" in line else None

    def loaded_rules(self, files: Sequence[Path]) -> list[Path]:
        own = [path for path in files if path.name == "AGENTS.md"]
        covered = {path.parent for path in own}
        return [*own, *(path for path in files if path.name == "CLAUDE.md" and path.parent not in covered)]


def _read(log: TurnLog, message: Json) -> None:
    info, parts = message["info"], message["parts"]
    # The synthetic parts are attached files, OpenCode's own remarks, and what we recalled.
    texts = [part for part in parts if part["type"] == "text" and not (part.get("synthetic") or part.get("ignored"))]
    text, calls = text_of(texts), [part for part in parts if part["type"] == "tool"]
    if info["role"] == "user":
        # A fork's copy has a new id, and the same time.
        key = f"opencode {info['time']['created']} {zlib.crc32(text.encode(errors='replace'))}"
        at = datetime.fromtimestamp(info["time"]["created"] / 1000, UTC).isoformat()
        log.prompt(key, _unquoted(text) if log.is_headless else text, at)
    elif info.get("summary"):
        return
    elif calls or info.get("error"):
        log.working()
        log.folder = (info.get("path") or {}).get("cwd") or log.folder
        for call in calls:
            _call(log, call["tool"], call["state"])
    else:
        log.answer(message["id"], text)


def _call(log: TurnLog, tool: str, state: Json) -> None:
    arguments, details = state.get("input") or {}, state.get("metadata") or {}
    if tool == "task" and details.get("sessionId"):
        log.delegated(details["sessionId"])
    if state["status"] != "completed":
        log.said(text_of(state.get("error")).partition(_REFUSED)[2], refused=tool)
    elif tool in _EDITING_TOOLS:
        log.changed(_edits(arguments))
    # A command that timed out or was stopped has no exit code.
    elif tool == _SHELL and isinstance(details.get("exit"), int):
        folder = str(Path(log.folder, arguments.get("workdir") or ""))
        log.ran(arguments["command"], text_of(details.get("output")), details["exit"], folder)
    elif tool == "question":
        for asked, chosen in zip(arguments["questions"], details["answers"], strict=False):
            log.said(", ".join(chosen), question=asked["question"])


def _edits(arguments: Json) -> list[Edit]:
    if "patchText" in arguments:
        return edits_in_patch(arguments["patchText"])
    added = arguments.get("newString") or arguments.get("content", "")
    return [Edit(arguments["filePath"], arguments.get("oldString", ""), added, "content" in arguments)]


def _unquoted(prompt: str) -> str:
    return _QUOTED_ARGUMENT.sub(lambda found: found[1].replace('\\"', '"'), prompt)


def _database(environ: Mapping[str, str]) -> Path:
    data = home_folder("XDG_DATA_HOME", "~/.local/share", environ)
    return Path(data, "opencode", environ.get("OPENCODE_DB") or "opencode.db")
