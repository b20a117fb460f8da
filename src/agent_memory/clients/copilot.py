"""GitHub Copilot CLI."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from agent_memory.checkout.repository import read_text
from agent_memory.clients.base import Client, Json, home_folder, text_of
from agent_memory.clients.patches import edits_in_patch
from agent_memory.clients.transcript import header_of, records_of
from agent_memory.clients.turns import Edit, TurnLog
from agent_memory.names import SERVER_NAME

_TRANSCRIPT = "events.jsonl"
# A hook is told Claude Code's names for the tools, and the transcript has Copilot's own.
_SHELLS = ("Bash", "bash", "powershell")
_EDITING_TOOLS = ("Edit", "Write", "edit", "create", "apply_patch")
_SHELL_STATUS = re.compile(r"(?m)^<(?:shellId: \S+ completed|exited) with exit code (-?\d+)>$")
_STILL_RUNNING = re.compile(r"(?m)^<command (?:started in [\w ]{0,30})?with shellId: ([^\s>]+)")
_REFUSED = re.compile(r"(?s)(?:User feedback|The user provided the following feedback): (.+)")
_ANSWERED = re.compile(r"(?s)User (?:selected|responded):\s(.+)")
_LAST_LINES_BYTES = 2**16


class Copilot(Client):
    name = "copilot"
    title = "Copilot CLI"
    folder = ".github"
    events = {
        "SessionStart": ("SessionStart", ""),
        "UserPromptSubmit": ("UserPromptSubmit", ""),
        "PreToolUse": ("PreToolUse", "Read|Edit|Write|Bash|powershell|apply_patch"),
        # A command that fails is still a call that succeeded.
        "PostToolUse": ("PostToolUse", "Bash|powershell"),
        "SubagentStart": ("SubagentStart", ""),
        "Stop": ("Stop", ""),
        "SessionEnd": ("SessionEnd", ""),
    }
    hook_files = (f"hooks/{SERVER_NAME}.json",)
    instruction_files = ("AGENTS.md", ".github/copilot-instructions.md", "CLAUDE.md", "GEMINI.md")
    own_tools = f"{SERVER_NAME}-.*"
    allows_comments = True
    windows_command_key = "powershell"
    compaction_trace = b'"session.compaction_complete"'
    next_step = "run `copilot`, and trust the folder if it asks."

    def home(self) -> str:
        return _home(os.environ)

    def servers_file(self, root: str | None) -> str:
        """Of a repository's two files, it reads .github/mcp.json only where there is no .mcp.json."""
        if not root:
            return str(Path(self.home(), "mcp-config.json"))
        shared, own = Path(root, ".mcp.json"), Path(root, self.folder, "mcp.json")
        return str(own if own.exists() and (not shared.exists() or SERVER_NAME in read_text(own)) else shared)

    def instruction_paths(self, root: str | None) -> list[Path]:
        return super().instruction_paths(root) if root else [Path(self.home(), "copilot-instructions.md")]

    def approvals_file(self, root: str | None) -> str | None:
        """It keeps approvals for each repository, and has none for all of them."""
        return str(Path(self.home(), "permissions-config.json")) if root else None

    def approval(self, tool: str, repository: str) -> Json:
        approved = {"kind": "mcp", "serverName": SERVER_NAME, "toolName": tool}
        return {"locations": {repository: {"tool_approvals": [approved]}}}

    def standard_payload(self, event: str, payload: Json, environ: Mapping[str, str]) -> Json | None:
        given = text_of(payload.get("transcript_path") or payload.get("transcriptPath"))
        # VS Code runs the same hooks, with other tools and transcripts.
        if given and Path(given).name != _TRANSCRIPT:
            return None
        if payload.get("agent_id") and event in ("UserPromptSubmit", "Stop"):
            return None
        session = str(payload.get("parent_agent_id") or payload.get("session_id") or payload.get("sessionId") or "")
        path = given or (session and str(Path(_home(environ), "session-state", session, _TRANSCRIPT)))
        standard: Json = {"session_id": session, "transcript_path": path}
        if payload.get("source") == "new":
            standard["source"] = "startup"
        if "tool_input" in payload:
            standard["tool_input"] = _arguments(payload["tool_input"])
        return payload | standard

    def hook_output(self, event: str, context: str, arguments: Json | None, message: str) -> str:
        """It shows the user each line of progress, and reads what remains as the answer."""
        lines: list[Json] = [{"type": "progress", "message": line} for line in message.splitlines()]
        if context or arguments:
            lines.append({"additionalContext": context} if context else {"modifiedArgs": arguments})
        return "".join(f"{json.dumps(line)}\n" for line in lines)

    def read_files(self, payload: Json) -> list[str]:
        return [payload["tool_input"]["path"]] if payload.get("tool_name") == "Read" else []

    def edits(self, payload: Json) -> list[Edit]:
        return _edits(payload["tool_input"]) if payload.get("tool_name") in _EDITING_TOOLS else []

    def command(self, payload: Json) -> str | None:
        return payload["tool_input"].get("command") if payload.get("tool_name") in _SHELLS else None

    def result(self, payload: Json) -> tuple[str, int]:
        output, code = _output_and_exit_code(payload["tool_result"]["text_result_for_llm"])
        return output, code or 0

    def has_logged(self, payload: Json) -> bool:
        """It writes a moment late, and in order. The start of this very hook is among what it writes."""
        lines = records_of(payload["transcript_path"], last_bytes=_LAST_LINES_BYTES, containing=b'"agentStop"')
        stopped = text_of(payload.get("timestamp"))
        return not stopped or any(text_of(line.get("timestamp")) >= stopped for line in lines)

    def is_compaction(self, record: Json) -> bool:
        is_complete = record.get("type") == "session.compaction_complete" and not record.get("agentId")
        return is_complete and bool(record["data"].get("success"))

    def transcripts(self, roots: Sequence[str]) -> Iterator[tuple[str, str]]:
        for path in Path(self.home(), "session-state").glob(f"*/{_TRANSCRIPT}"):
            if folder := _context(header_of(str(path))).get("cwd"):
                yield str(path), str(folder)

    def transcripts_beside(self, transcript: str) -> Iterable[Path]:
        return Path(transcript).parent.parent.glob(f"*/{_TRANSCRIPT}")

    def reader(self, log: TurnLog, header: Json) -> Callable[[Json], None]:
        context = _context(header)
        log.session = (header.get("data") or {}).get("sessionId") or log.session
        log.folder, log.branch = context.get("cwd") or log.folder, log.branch or context.get("branch")
        return _Reader(log).read

    def loaded_rules(self, files: Sequence[Path]) -> list[Path]:
        scoped = (one for one in files if re.search(r"/\.(?:github/instructions|claude/rules)/", one.as_posix()))
        return [*super().loaded_rules(files), *scoped]


class _Reader:
    """A sub-agent's lines stand among the session's own."""

    def __init__(self, log: TurnLog) -> None:
        self._log = log
        # By id, until its result comes: each call's tool and arguments.
        self._calls: dict[str, tuple[str, Json]] = {}
        # By shell: a command that is still running, and its output so far.
        self._running: dict[str, tuple[str, str]] = {}

    def read(self, line: Json) -> None:
        kind, data, log = line.get("type"), line.get("data") or {}, self._log
        agent = line.get("agentId") or data.get("parentToolCallId") or ""
        if kind == "tool.execution_start":
            self._calls[data["toolCallId"]] = data["toolName"], _arguments(data.get("arguments"))
        elif kind == "tool.execution_complete" and data["toolCallId"] in self._calls:
            self._result(*self._calls.pop(data["toolCallId"]), data, agent)
        elif agent:
            return
        elif kind == "user.message":
            self._user(line, data)
        elif kind == "assistant.message" and data.get("toolRequests"):
            log.working()
        elif kind == "assistant.message" and data.get("phase") != "commentary":
            log.answer(line["id"], text_of(data.get("content")))
        elif kind == "session.task_complete":
            log.answer(line["id"], text_of(data.get("summary")))
        elif kind == "abort":
            log.working()
        elif kind == "system.notification":
            log.close_answer()
        elif kind == "system.message" and data.get("role") == "system":
            # It follows the first prompt of each process.
            log.is_headless = log.turn.is_headless = "running in non-interactive mode" in data["content"][:300]
        elif kind in ("session.resume", "session.context_changed"):
            context = data.get("context") or data
            log.folder, log.branch = context.get("cwd") or log.folder, context.get("branch") or log.branch

    def _user(self, line: Json, data: Json) -> None:
        # Skills, hooks, schedules and other agents speak as the user too.
        if data.get("source") not in (None, "user") or data.get("isAutopilotContinuation"):
            self._log.close_answer()
        elif data.get("delivery") == "steering":
            self._log.said(data["content"])
        else:
            self._log.prompt(data.get("messageId") or line["id"], data["content"], line.get("timestamp"))

    def _result(self, tool: str, arguments: Json, data: Json, agent: str) -> None:
        log, output = self._log, text_of((data.get("result") or {}).get("content"))
        if not data.get("success"):
            error = data.get("error") or {}
            if error.get("code") != "failure" and (said := _REFUSED.search(text_of(error.get("message")))):
                log.said(said[1], refused=tool)
        elif tool in _EDITING_TOOLS:
            log.changed(_edits(arguments))
        elif tool in _SHELLS:
            self._shell_output(arguments["command"], "", output, agent)
        elif tool.removeprefix("read_") in _SHELLS and str(arguments.get("shellId")) in self._running:
            self._shell_output(*self._running.pop(str(arguments["shellId"])), output, agent, str(arguments["shellId"]))
        elif tool == "ask_user" and (answer := _ANSWERED.match(output)):
            log.said(answer[1], question=arguments.get("question") or arguments.get("message") or "")

    def _shell_output(self, command: str, earlier: str, result: str, agent: str, shell: str = "") -> None:
        output, code = _output_and_exit_code(result)
        if code is not None:
            self._log.ran(command, earlier + output, code, agent=agent)
        elif running := _STILL_RUNNING.search(result):
            self._running[running[1]] = command, earlier + result[: running.start()]
        elif shell:
            self._running[shell] = command, earlier + result


def _home(environ: Mapping[str, str]) -> str:
    return home_folder("COPILOT_HOME", "~/.copilot", environ)


def _context(header: Json) -> Json:
    context = data.get("context") if isinstance(data := header.get("data"), dict) else None
    return context if isinstance(context, dict) else {}


def _arguments(given: object) -> Json:
    """A patch may be given as bare text."""
    return given if isinstance(given, dict) else {"input": text_of(given)}


def _edits(arguments: Json) -> list[Edit]:
    if "path" not in arguments:
        return edits_in_patch(arguments.get("input") or "")
    added = arguments.get("new_str") or arguments.get("file_text") or ""
    return [Edit(arguments["path"], arguments.get("old_str") or "", added, "file_text" in arguments)]


def _output_and_exit_code(result: str) -> tuple[str, int | None]:
    """What hooks have added follows the status. A command that is still running has no code."""
    if not (found := list(_SHELL_STATUS.finditer(result))):
        return result, None
    return result[: found[-1].start()], int(found[-1][1])
