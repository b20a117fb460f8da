"""Codex CLI."""

# ruff: noqa: PTH118
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from agent_memory.clients.base import Client, Json, home_folder, text_of
from agent_memory.clients.patches import edit_in_diff, edits_in_patch
from agent_memory.clients.transcript import header_of, records_of
from agent_memory.clients.turns import Edit, TurnLog
from agent_memory.names import SERVER_NAME

_PRINTED_FILE = re.compile(
    r"(?:^|&& |; )(?:cat|nl|head|tail|sed -n|Get-Content)\b[^|;&<>\n]{0,80}? "
    r"""['"]?([\w./\\-]{1,300}\.\w+)['"]?(?= *(?:$|[|;&]| -))"""
)
_STILL_RUNNING = re.compile(r"Process running with session ID (\w+)")
_QUESTION_REPLY = "send_user_message_question_reply"
# Room for the call's own lines, which hold its output twice.
_CALL_BYTES = 4 * 2**20


class Codex(Client):
    name = "codex"
    title = "Codex"
    folder = ".codex"
    events = {
        "SessionStart": ("SessionStart", ""),
        "UserPromptSubmit": ("UserPromptSubmit", ""),
        "PreToolUse": ("PreToolUse", "apply_patch|Bash"),
        "PostToolUse": ("PostToolUse", "Bash"),
        "SubagentStart": ("SubagentStart", ""),
        "PreCompact": ("PreCompact", ""),
        "Stop": ("Stop", ""),
        "SessionEnd": ("SessionEnd", ""),
    }
    hook_files = ("hooks.json",)
    instruction_files = ("AGENTS.md",)
    max_seconds = {"SessionEnd": 3}
    windows_command_key = "commandWindows"
    servers_key = "mcp_servers"
    next_step = "run `codex`, trust the folder, and approve the hooks in /hooks."

    def home(self) -> str:
        return home_folder("CODEX_HOME", "~/.codex")

    def servers_file(self, root: str | None) -> str:
        return os.path.join(self.settings_folder(root), "config.toml")

    def server_entry(self, url: str, token_variable: str | None) -> Json:
        return {"url": url} | ({"bearer_token_env_var": token_variable} if token_variable else {})

    def approvals_file(self, root: str | None) -> str:
        return self.servers_file(root)

    def approval(self, tool: str, repository: str) -> Json:
        return {self.servers_key: {SERVER_NAME: {"tools": {tool: {"approval_mode": "approve"}}}}}

    def standard_payload(self, event: str, payload: Json, environ: Mapping[str, str]) -> Json | None:
        """A sub-agent's events name its own rollout. The task, and what is private, are in the session's."""
        if not payload.get("agent_id"):
            return payload
        if event in ("SessionStart", "UserPromptSubmit", "PreCompact"):
            return None
        own = payload.get("transcript_path")
        session = next(self.sub_agent_transcripts(own, payload["session_id"]), "") if own else ""
        return payload | {"transcript_path": str(session), "agent_transcript_path": own}

    def read_files(self, payload: Json) -> list[str]:
        """Codex has no tool for reading, and prints files in its shell."""
        return _PRINTED_FILE.findall(self.command(payload) or "")

    def edits(self, payload: Json) -> list[Edit]:
        return edits_in_patch(payload["tool_input"]["command"]) if payload.get("tool_name") == "apply_patch" else []

    def command(self, payload: Json) -> str | None:
        return payload["tool_input"].get("command") if payload.get("tool_name") == "Bash" else None

    def result(self, payload: Json) -> tuple[str, int]:
        """A hook is not told the exit code. The transcript has it by then."""
        output, call = text_of(payload["tool_response"]), payload["tool_use_id"]
        path = payload.get("agent_transcript_path") or payload.get("transcript_path")
        for line in records_of(path, last_bytes=_CALL_BYTES, containing=call.encode()) if path else ():
            event = line["payload"]
            item = event.get("item") or {}
            if (item.get("id") == call and item.get("exit_code")) or (
                event.get("call_id") == call and _result(event)[0]
            ):
                return output, 1
        return output, 0

    def transcripts(self, roots: Sequence[str]) -> Iterator[tuple[str, str]]:
        for path in Path(self.home()).glob("*sessions/**/rollout-*.jsonl*"):
            # Both exist while one is being compressed.
            if path.suffix == ".jsonl" or (path.suffix == ".zst" and not path.with_suffix("").exists()):
                about = header_of(str(path)).get("payload")
                if isinstance(about, dict) and isinstance(about.get("cwd"), str):
                    yield str(path), about["cwd"]

    def sub_agent_transcripts(self, transcript: str, agent: str) -> Iterator[Path]:
        """Rollouts are filed by day, so it is most likely beside its parent's."""
        pattern = f"rollout-*-{agent}.jsonl*"
        yield from Path(transcript).parent.glob(pattern)
        yield from Path(self.home()).glob(f"*sessions/**/{pattern}")

    def reader(self, log: TurnLog, header: Json) -> Callable[[Json], None]:
        about = header.get("payload") or {}
        source = about.get("source")
        is_sub_agents = about.get("parent_thread_id") or (isinstance(source, dict) and "subagent" in source)
        if is_sub_agents and not log.is_sub_agent:
            return lambda line: None
        log.session, log.folder = about.get("id") or log.session, about.get("cwd") or log.folder
        log.branch = log.branch or (about.get("git") or {}).get("branch")
        log.is_headless = source == "exec"
        return _Reader(log, about).read


class _Reader:
    """A current rollout has an item for each finished step. An older one has only the calls and their results."""

    def __init__(self, log: TurnLog, about: Json) -> None:
        self._log = log
        self._has_items = about.get("history_mode") == "paginated"
        # A sub-agent's rollout may begin with a copy of its parent's.
        self._first_own_line = about.get("subagent_history_start_ordinal") or 0
        self._turn: object = None
        # By id, until its result comes: each call's tool and arguments.
        self._calls: dict[str, tuple[str, Json]] = {}
        # By the id that polls give: the call that started a command which is still running, and its output so far.
        self._running: dict[str, tuple[Json, list[str]]] = {}

    def read(self, line: Json) -> None:
        event, log = line.get("payload") or {}, self._log
        kind = event.get("type")
        if 0 < int(line.get("ordinal") or 0) < self._first_own_line:
            return
        if line.get("type") == "turn_context":
            log.folder = event.get("cwd") or log.folder
        elif kind == "turn_aborted":
            log.working()
        elif kind == "thread_rolled_back":
            log.rewind(max(len(log.asked) - event["num_turns"], 0))
        elif kind == "task_complete":
            log.close_answer()
        elif kind == "item_completed":
            self._item(event["item"], event.get("turn_id"), line.get("timestamp"))
        elif kind in ("function_call", "custom_tool_call"):
            log.working()
            arguments = json.loads(event.get("arguments") or "{}") if kind == "function_call" else event
            self._calls[event["call_id"]] = event.get("name", ""), arguments
        elif kind in ("function_call_output", "custom_tool_call_output") and event["call_id"] in self._calls:
            self._output(*self._calls.pop(event["call_id"]), event)
        elif self._has_items:
            return
        elif kind == "user_message":
            self._user(f"{log.session} {line['timestamp']}", event["message"], line["timestamp"])
        elif kind == "agent_message" and event.get("phase") != "commentary":
            log.answer(line["timestamp"], event["message"])

    def _user(self, key: str, text: str, at: object, *, is_mid_turn: bool = False) -> None:
        if text.startswith(f"<{_QUESTION_REPLY}>"):
            for reply in json.loads(text.partition(">")[2].partition(f"</{_QUESTION_REPLY}>")[0]):
                self._log.said(reply["answer"], question=reply["question"])
            self._log.close_answer()
        elif is_mid_turn:
            self._log.said(text)
        else:
            self._log.prompt(key, text, at)

    def _item(self, item: Json, turn: str | None, at: object) -> None:
        kind, log = item["type"], self._log
        if kind == "UserMessage":
            is_mid_turn, self._turn = bool(turn) and turn == self._turn, turn
            self._user(f"{turn or log.session} {item['id']}", text_of(item["content"]), at, is_mid_turn=is_mid_turn)
        elif kind == "AgentMessage" and item.get("phase") != "commentary":
            log.answer(item["id"], text_of(item["content"]))
        elif kind == "Plan":
            log.answer(item["id"], item["text"])
        elif kind == "CommandExecution" and item.get("exit_code") is not None:
            log.working()
            folder = url2pathname(urlsplit(item.get("cwd") or "").path)
            log.ran(_command(item["command"]), item.get("aggregated_output") or "", item["exit_code"], folder)
        elif kind == "FileChange" and item.get("status") in (None, "completed"):
            log.working()
            log.changed(_changed_file(path, change) for path, change in item["changes"].items())
        elif kind == "SubAgentActivity" and item.get("kind") == "started":
            log.delegated(item["agent_thread_id"], is_running=True)
        elif kind == "SubAgentActivity" and item.get("kind") in ("completed", "interrupted"):
            log.running.pop(item["agent_thread_id"], None)
        elif kind.endswith("ToolCall"):
            log.working()
            for agent in item["receiver_thread_ids"] if item.get("tool") == "spawn_agent" else ():
                log.delegated(agent)

    def _output(self, tool: str, arguments: Json, event: Json) -> None:
        text = text_of(event.get("output"))
        if tool == "request_user_input" and text.startswith("{"):
            answers = json.loads(text)["answers"]
            for asked in arguments["questions"]:
                # The answer to a secret question is a credential.
                if asked["id"] in answers and not asked.get("isSecret"):
                    chosen = (one.removeprefix("user_note: ") for one in answers[asked["id"]]["answers"])
                    self._log.said(". ".join(chosen), question=asked["question"])
        elif tool == "spawn_agent" and text.startswith("{"):
            self._log.delegated(json.loads(text).get("agent_id", ""))
        elif not self._has_items:
            self._shell_output(tool, arguments, event)

    def _shell_output(self, tool: str, arguments: Json, event: Json) -> None:
        (code, output), outputs = _result(event), list[str]()
        if tool == "write_stdin":
            arguments, outputs = self._running.pop(str(arguments.get("session_id")), ({}, []))
        outputs.append(output)
        command = _command(arguments.get("command") or arguments.get("cmd") or arguments.get("input") or "")
        folder = str(Path(self._log.folder, arguments.get("workdir") or ""))
        if running := _STILL_RUNNING.search(text_of(event.get("output")).partition("Output:\n")[0]):
            self._running[running[1]] = arguments, outputs
        elif edits := edits_in_patch(command):
            self._log.changed(edits if code == 0 else (), folder)
        elif command and code is not None:
            self._log.ran(command, "".join(outputs), code, folder)


def _changed_file(path: str, change: Json) -> Edit:
    if change.get("type") == "add":
        return Edit(path, added=change.get("content", ""))
    if change.get("type") == "delete":
        return Edit(path, removed=change.get("content", ""))
    return edit_in_diff(change.get("move_path") or path, change.get("unified_diff", ""))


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
