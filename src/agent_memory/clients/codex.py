"""Codex CLI."""

# ruff: noqa: PTH118, PTH207
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence

from agent_memory.clients.base import Client, Json, home_folder, text_of
from agent_memory.clients.transcript import header_of, records_of
from agent_memory.clients.turns import TurnLog

_PATCHED_FILE = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$"
# Room for the call's own lines, which hold its output twice.
_CALL_BYTES = 4 * 2**20


class Codex(Client):
    name = "codex"
    title = "Codex"
    folder = ".codex"
    events = {
        "SessionStart": ("SessionStart", ""),
        "UserPromptSubmit": ("UserPromptSubmit", ""),
        "PreToolUse": ("PreToolUse", "apply_patch"),
        "PostToolUse": ("PostToolUse", "Bash"),
        "Stop": ("Stop", ""),
    }
    hook_files = ("hooks.json",)
    instruction_files = ("AGENTS.md",)
    servers_key = "mcp_servers"
    next_step = "run `codex`, trust the folder, and approve the hooks in /hooks."

    def home(self) -> str:
        return home_folder("CODEX_HOME", "~/.codex")

    def servers_file(self, root: str | None) -> str:
        return os.path.join(self.settings_folder(root), "config.toml")

    def server_entry(self, url: str, token_variable: str | None) -> Json:
        return {"url": url} | ({"bearer_token_env_var": token_variable} if token_variable else {})

    def opened_files(self, payload: Json) -> list[str]:
        is_patch = payload.get("tool_name") == "apply_patch"
        return re.findall(_PATCHED_FILE, payload["tool_input"]["command"]) if is_patch else []

    def failure(self, payload: Json) -> tuple[str, str] | None:
        """A hook is not told the exit code. The transcript has it by then."""
        if payload.get("tool_name") != "Bash" or not (path := payload.get("transcript_path")):
            return None
        call = payload["tool_use_id"]
        for line in records_of(path, last_bytes=_CALL_BYTES, containing=call.encode()):
            event = line["payload"]
            item = event.get("item") or {}
            if (item.get("id") == call and item.get("exit_code")) or (
                event.get("call_id") == call and _result(event)[0]
            ):
                return payload["tool_input"]["command"], text_of(payload["tool_response"])
        return None

    def transcripts(self, roots: Sequence[str]) -> Iterator[tuple[str, str]]:
        from glob import escape, iglob

        for path in iglob(os.path.join(escape(self.home()), "*sessions", "**", "rollout-*.jsonl"), recursive=True):
            about = header_of(path).get("payload")
            if isinstance(about, dict) and isinstance(about.get("cwd"), str):
                yield path, about["cwd"]

    def reader(self, log: TurnLog, header: Json) -> Callable[[Json], None]:
        about = header.get("payload") or {}
        source = about.get("source")
        if about.get("parent_thread_id") or (isinstance(source, dict) and "subagent" in source):
            return lambda line: None
        log.session, log.folder = about.get("id") or log.session, about.get("cwd") or log.folder
        log.branch = log.branch or (about.get("git") or {}).get("branch")
        return _Reader(log).read if about.get("history_mode") == "paginated" else _Reader(log).read_older


class _Reader:
    def __init__(self, log: TurnLog) -> None:
        self._log = log
        self._turn: object = None
        # An older rollout's calls by id, until their results come.
        self._calls: dict[str, str] = {}

    def read(self, line: Json) -> None:
        event, log = line.get("payload") or {}, self._log
        if event.get("type") == "turn_aborted":
            log.working()
        if line.get("type") != "event_msg" or event.get("type") != "item_completed":
            return
        item, turn = event["item"], event.get("turn_id")
        if item["type"] == "UserMessage" and turn and turn == self._turn:
            log.interjection(text_of(item["content"]))
        elif item["type"] == "UserMessage":
            self._turn = turn
            log.prompt(f"{turn or log.session} {item['id']}", text_of(item["content"]), line.get("timestamp"))
        elif item["type"] == "AgentMessage" and item.get("phase") != "commentary":
            log.answer(item["id"], text_of(item["content"]))
        elif item["type"] == "CommandExecution" and item.get("exit_code") is not None:
            log.working()
            log.ran(_command(item["command"]), (item.get("aggregated_output") or "") if item["exit_code"] else None)
        elif item["type"] == "FileChange" and item.get("status") in (None, "completed"):
            log.working()
            log.changed([change.get("move_path") or path for path, change in item["changes"].items()])
        elif item["type"].endswith("ToolCall"):
            log.working()

    def read_older(self, line: Json) -> None:
        event, log = line.get("payload") or {}, self._log
        kind = event.get("type")
        if kind == "user_message":
            log.prompt(f"{log.session} {line['timestamp']}", event["message"], line["timestamp"])
        elif kind == "agent_message" and event.get("phase") != "commentary":
            log.answer(line["timestamp"], event["message"])
        elif kind in ("function_call", "custom_tool_call"):
            log.working()
            arguments = json.loads(event.get("arguments") or "{}") if kind == "function_call" else event
            given = arguments.get("command") or arguments.get("cmd") or arguments.get("input") or ""
            self._calls[event["call_id"]] = _command(given)
        elif kind in ("function_call_output", "custom_tool_call_output") and event["call_id"] in self._calls:
            command, (code, output) = self._calls.pop(event["call_id"]), _result(event)
            if files := re.findall(_PATCHED_FILE, command):
                log.changed(files if code == 0 else ())
            elif command and code is not None:
                log.ran(command, output if code else None)
        else:
            self.read(line)


def _command(words: str | list[str]) -> str:
    """What was given to the shell, without the shell."""
    if isinstance(words, str):
        return words
    return words[-1] if len(words) > 2 and words[-2] in ("-c", "-lc", "-Command") else " ".join(words)


def _result(event: Json) -> tuple[int | None, str]:
    """The exit code and the output in an older rollout, which has them as JSON or below a heading."""
    output = text_of(event.get("output"))
    if output.startswith('{"output"'):
        content = json.loads(output)
        return content.get("metadata", {}).get("exit_code"), content["output"]
    heading, _, rest = output.partition("Output:\n")
    code = re.search(r"(?m)^(?:Exit code:|Process exited with code) (-?\d+)", heading)
    return int(code[1]) if code else None, rest
