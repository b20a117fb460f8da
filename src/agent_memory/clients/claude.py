"""Claude Code."""

# ruff: noqa: PTH112, PTH118, PTH207, PTH208
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from agent_memory.clients.base import Client, Json, home_folder, text_of
from agent_memory.clients.transcript import records_of
from agent_memory.clients.turns import TurnLog

_EDITING_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_FILE_TOOLS = ("Read", *_EDITING_TOOLS)
_SHELLS = ("Bash", "PowerShell")
# Other errors are refusals and interruptions, in which the command itself did not fail.
_FAILED = r"(?:Error: )?Exit code -?\d+\s*"
# A longer folder name is cut, and given a hash.
_SLUG_CHARS = 200
_LINES_TO_FOLDER = 200


class Claude(Client):
    name = "claude"
    title = "Claude Code"
    folder = ".claude"
    events = {
        "SessionStart": ("SessionStart", ""),
        "UserPromptSubmit": ("UserPromptSubmit", ""),
        "PreToolUse": ("PreToolUse", "|".join(_FILE_TOOLS)),
        "PostToolUseFailure": ("PostToolUseFailure", "|".join(_SHELLS)),
        "PreCompact": ("PreCompact", ""),
        "Stop": ("Stop", ""),
        "SessionEnd": ("SessionEnd", ""),
    }
    hook_files = ("settings.json", "settings.local.json")
    instruction_files = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md")
    takes_reminders = True
    has_sub_agents = True
    has_connect_command = True
    own_tools = "mcp__.*agent-memory__.*"
    approval_key = "enabledMcpjsonServers"
    next_step = "run `claude`, and trust the folder if it asks."

    def home(self) -> str:
        return home_folder("CLAUDE_CONFIG_DIR", "~/.claude")

    def servers_file(self, root: str | None) -> str:
        if root:
            return os.path.join(root, ".mcp.json")
        return os.path.join(home_folder("CLAUDE_CONFIG_DIR", "~"), ".claude.json")

    def server_entry(self, url: str, token_variable: str | None) -> Json:
        headers = {"headers": {"Authorization": f"Bearer ${{{token_variable}}}"}} if token_variable else {}
        return {"type": "http", "url": url, **headers}

    def opened_files(self, payload: Json) -> list[str]:
        return _files(payload["tool_input"]) if payload.get("tool_name") in _FILE_TOOLS else []

    def failure(self, payload: Json) -> tuple[str, str] | None:
        if payload.get("tool_name") not in _SHELLS or payload.get("is_interrupt") or not payload.get("error"):
            return None
        return payload["tool_input"]["command"], re.sub(f"^{_FAILED}", "", payload["error"])

    def transcripts(self, roots: Sequence[str]) -> Iterator[tuple[str, str]]:
        from glob import escape, glob

        for slug in {_slug(root)[:_SLUG_CHARS] for root in roots}:
            for path in glob(os.path.join(escape(self.home()), "projects", f"{slug}*", "*.jsonl")):
                lines = islice(records_of(path), _LINES_TO_FOLDER)
                if folder := next((line["cwd"] for line in lines if isinstance(line.get("cwd"), str)), None):
                    yield path, folder

    def reader(self, log: TurnLog, header: Json) -> Callable[[Json], None]:
        return _Reader(log).read

    def memory_folders(self, roots: Sequence[str]) -> list[str]:
        folders = (os.path.join(self.home(), "projects", _slug(root), "memory") for root in roots)
        return [one for one in folders if os.path.isdir(one) and any(name.endswith(".md") for name in os.listdir(one))]

    def side_transcripts(self, transcript: str) -> list[str]:
        folder = os.path.join(transcript.removesuffix(".jsonl"), "subagents")
        names = os.listdir(folder) if os.path.isdir(folder) else ()
        return [os.path.join(folder, name) for name in names if name.endswith(".jsonl")]

    def has_saved(self, records: Iterable[Json]) -> bool:
        saves = set()
        for block in (block for record in records for block in _blocks(record)):
            if block.get("type") == "tool_use" and _is_save(block):
                saves.add(block.get("id"))
            elif block.get("type") == "tool_result" and block.get("tool_use_id") in saves and not block.get("is_error"):
                return True
        return False


class _Reader:
    def __init__(self, log: TurnLog) -> None:
        self._log = log
        # By id, until its result comes: the command that a call runs, and the files that it changes.
        self._calls: dict[str, tuple[str | None, list[str]]] = {}

    def read(self, line: Json) -> None:
        kind, log = line.get("type"), self._log
        if kind not in ("user", "assistant", "attachment") or line.get("isSidechain") or line.get("isCompactSummary"):
            return
        log.session, log.folder = line.get("sessionId") or log.session, line.get("cwd") or log.folder
        if kind == "attachment":
            attached = line["attachment"]
            if attached.get("type") == "queued_command" and attached.get("commandMode") == "prompt":
                log.interjection(text_of(attached["prompt"]))
        elif kind == "assistant":
            self._assistant(line)
        elif results := [block for block in _blocks(line) if block.get("type") == "tool_result"]:
            for result in results:
                self._result(result)
        else:
            self._user(line, text_of(line["message"]["content"]))

    def _user(self, line: Json, text: str) -> None:
        if text.startswith("[Request interrupted by user"):
            self._log.working()
        elif line.get("isMeta"):
            self._log.nudge()
        else:
            # A slash command is logged as its name and arguments, in tags.
            named = text.startswith("<command-") and re.findall(r"(?s)<command-(?:name|args)>(.*?)</command-", text)
            typed = " ".join(named) if named else text
            self._log.prompt(line["uuid"], typed, line.get("timestamp"), line.get("gitBranch"), is_command=bool(named))

    def _assistant(self, line: Json) -> None:
        message = line["message"]
        if line.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
            return
        calls = [block for block in _blocks(line) if block.get("type") == "tool_use"]
        for call in calls:
            command = call["input"].get("command") if call["name"] in _SHELLS else None
            self._calls[call["id"]] = command, _files(call["input"]) if call["name"] in _EDITING_TOOLS else []
        if calls or message.get("stop_reason") == "tool_use":
            self._log.working()
        else:
            self._log.answer(line["uuid"], text_of(message["content"]))
            if message.get("stop_reason") == "end_turn":
                self._log.nudge()

    def _result(self, result: Json) -> None:
        command, files = self._calls.pop(result["tool_use_id"], (None, []))
        if not result.get("is_error"):
            self._log.changed(files)
            if command:
                self._log.ran(command)
        elif command and (failed := re.match(_FAILED, output := text_of(result.get("content")))):
            self._log.ran(command, output[failed.end() :])


def _blocks(line: Json) -> list[Json]:
    content = message.get("content") if isinstance(message := line.get("message"), dict) else None
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def _files(arguments: Json) -> list[str]:
    return [arguments[name] for name in ("file_path", "notebook_path") if isinstance(arguments.get(name), str)]


def _is_save(call: Json) -> bool:
    if call.get("name") in _SHELLS:
        return re.search(r"agent-memory (?:add|update) ", str(call.get("input"))) is not None
    return re.fullmatch(r"mcp__[\w-]+__(?:ingest|update)_memory", str(call.get("name"))) is not None


def _slug(folder: str) -> str:
    return re.sub("[^A-Za-z0-9]", "-", folder)
