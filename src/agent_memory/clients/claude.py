"""Claude Code."""

# ruff: noqa: PTH112, PTH118, PTH208
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from agent_memory.checkout.repository import read_text
from agent_memory.clients.base import Client, Json, home_folder, text_of
from agent_memory.clients.transcript import records_of
from agent_memory.clients.turns import Edit, TurnLog
from agent_memory.names import SERVER_NAME

_EDITING_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_SHELLS = ("Bash", "PowerShell")
# Other errors are refusals and interruptions, in which the command itself did not fail.
_FAILED = re.compile(r"(?:Error: )?Exit code (-?\d+)\s*")
_REFUSALS = ("The user doesn't want to", "Permission for this tool use was denied")
_FINISHED_AGENT = re.compile(r"-notification>\s<(?:task|agent)-id>([\w-]+)<")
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
        "PreToolUse": ("PreToolUse", "|".join(("Read", *_EDITING_TOOLS, *_SHELLS))),
        # A pipe such as `| tail` hides a failure from the client.
        "PostToolUse": ("PostToolUse", "|".join(_SHELLS)),
        "PostToolUseFailure": ("PostToolUseFailure", "|".join(_SHELLS)),
        "SubagentStart": ("SubagentStart", ""),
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
    takes_args = True
    approval_key = "enabledMcpjsonServers"
    next_step = "run `claude`, and trust the folder if it asks."

    def home(self) -> str:
        return home_folder("CLAUDE_CONFIG_DIR", "~/.claude")

    def servers_file(self, root: str | None) -> str:
        if root:
            return os.path.join(root, ".mcp.json")
        return os.path.join(home_folder("CLAUDE_CONFIG_DIR", "~"), ".claude.json")

    def approvals_file(self, root: str | None) -> str:
        """What runs unasked is each person's choice, so it is never in the settings that a team shares."""
        return os.path.join(self.settings_folder(root), self.hook_files[-1 if root else 0])

    def approval(self, tool: str, repository: str) -> Json:
        return {"permissions": {"allow": [f"mcp__{SERVER_NAME}__{tool}"]}}

    def standard_payload(self, event: str, payload: Json, environ: Mapping[str, str]) -> Json | None:
        """Cursor, Copilot CLI and VS Code also run these hooks, with other tools and transcripts."""
        is_own_transcript = Path(str(payload.get("transcript_path"))).match("projects/*/*.jsonl")
        # Claude Code sends no time. Should it begin to, the place of its transcript still tells it apart.
        return None if "cursor_version" in payload or ("timestamp" in payload and not is_own_transcript) else payload

    def read_files(self, payload: Json) -> list[str]:
        return _files(payload["tool_input"]) if payload.get("tool_name") == "Read" else []

    def edits(self, payload: Json) -> list[Edit]:
        return _edits(payload["tool_input"]) if payload.get("tool_name") in _EDITING_TOOLS else []

    def command(self, payload: Json) -> str | None:
        return payload["tool_input"].get("command") if payload.get("tool_name") in _SHELLS else None

    def result(self, payload: Json) -> tuple[str, int]:
        if payload.get("error") and not payload.get("is_interrupt"):
            return re.sub(f"^{_FAILED.pattern}", "", payload["error"]), 1
        streams = payload.get("tool_response") or {}
        return "\n".join(streams.get(name) or "" for name in ("stdout", "stderr")), 0

    def transcripts(self, roots: Sequence[str]) -> Iterator[tuple[str, str]]:
        inside = tuple(_slug(root)[:_SLUG_CHARS] for root in roots)
        above = {_slug(str(parent)) for root in roots for parent in Path(root).parents}
        for project in Path(self.home(), "projects").glob("*"):
            for path in project.glob("*.jsonl") if project.name.startswith(inside) or project.name in above else ():
                lines = islice(records_of(str(path)), _LINES_TO_FOLDER)
                if folder := next((line["cwd"] for line in lines if isinstance(line.get("cwd"), str)), None):
                    yield str(path), folder

    def session_folders(self) -> set[str]:
        return {folder for _, folder in self.transcripts([""])}

    def reader(self, log: TurnLog, header: Json) -> Callable[[Json], None]:
        return _Reader(log).read

    def memory_folder(self, root: str) -> Path:
        """Like Claude Code, this ignores a repository's shared settings, which anyone may have written."""
        for settings in (Path(root, self.folder, "settings.local.json"), Path(self.home(), "settings.json")):
            with suppress(ValueError, LookupError, TypeError, RuntimeError):
                if (chosen := Path(json.loads(read_text(settings))["autoMemoryDirectory"]).expanduser()).is_absolute():
                    return chosen
        return Path(self.home(), "projects", _slug(root), "memory")

    def loaded_rules(self, files: Sequence[Path]) -> list[Path]:
        """AGENTS.md only where there is no CLAUDE.md."""
        own = [path for path in files if path.name.startswith("CLAUDE.") or "/.claude/rules/" in path.as_posix()]
        covered = {path.parents[path.parent.name == self.folder] for path in own if path.name == "CLAUDE.md"}
        return [*own, *(path for path in files if path.name == "AGENTS.md" and path.parent not in covered)]

    def sub_agent_transcripts(self, transcript: str, agent: str) -> Iterator[Path]:
        """`agent` is its id, or the id of the call that started it."""
        folder = Path(transcript).with_suffix("") / "subagents"
        yield folder / f"agent-{agent}.jsonl"
        yield Path(transcript).with_name(f"agent-{agent}.jsonl")
        described = (path for path in folder.glob("*.meta.json") if f'"toolUseId":"{agent}"' in read_text(path))
        yield from (path.with_suffix("").with_suffix(".jsonl") for path in described)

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
        # By id, until its result comes: each call, and the folder that it was made in.
        self._calls: dict[str, tuple[Json, str]] = {}
        # What was typed while the agent was at work, and has not reached it yet.
        self._queue: list[str] = []
        # For each line's id, how many prompts lead up to it.
        self._depths: dict[str, int] = {}

    def read(self, line: Json) -> None:
        if self._log.is_sub_agent or not line.get("isSidechain"):
            if not line.get("isCompactSummary"):
                self._read(line)
            self._depths[line.get("uuid", "")] = len(self._log.asked)

    def _read(self, line: Json) -> None:
        kind, log = line.get("type"), self._log
        if kind == "queue-operation":
            self._queued(line["operation"], text_of(line.get("content")))
        elif kind == "progress" and (agent := line["data"].get("agentId")):
            # In older versions, the only mention of a sub-agent that is then interrupted.
            log.delegated(agent)
        elif kind == "attachment" and line["attachment"].get("type") == "queued_command":
            self._note_finished_agents(text := text_of(line["attachment"]["prompt"]))
            if line["attachment"].get("commandMode") == "prompt" and not line["attachment"].get("isMeta"):
                log.said(text)
        elif kind in ("user", "assistant"):
            log.session, log.folder = line.get("sessionId") or log.session, line.get("cwd") or log.folder
            log.is_headless = str(line.get("entrypoint")).startswith("sdk-")
            if kind == "assistant":
                self._assistant(line)
            else:
                self._user(line, text_of(line["message"]["content"]))

    def _queued(self, operation: str, text: str) -> None:
        """Older versions log a prompt that joins a running turn only here, as "enqueue" and then "remove"."""
        if operation == "enqueue":
            self._note_finished_agents(text)
            # Slash commands and background tasks wait in the same queue.
            if not re.match(r'/[\w:-]+(?:\s|$)|\{"task_id"', text):
                self._queue.append(text)
        elif operation in ("remove", "popAll"):
            for queued in self._queue if operation == "remove" else ():
                self._log.said(queued)
            self._queue.clear()

    def _user(self, line: Json, text: str) -> None:
        log = self._log
        self._note_finished_agents(text)
        if results := [block for block in _blocks(line) if block.get("type") == "tool_result"]:
            details = line.get("toolUseResult")
            for result in results:
                self._result(result, details if isinstance(details, dict) else {}, line.get("gitBranch"))
            # An approval can come with a comment.
            log.said("" if line.get("isMeta") or text == "Tool loaded." else text)
        elif text.startswith("[Request interrupted by user"):
            log.working()
        elif line.get("isMeta"):
            log.close_answer()
        else:
            self._queue = [queued for queued in self._queue if queued not in text]
            command = _slash_command(text)
            typed = command or text or ("(an image)" if _blocks(line) else "")
            # A rewind leaves no record but the next prompt's parent. Other lines have old parents for other reasons.
            if (parent := line.get("parentUuid")) and self._depths.get(parent, 0) < len(log.asked):
                log.rewind(self._depths.get(parent))
            log.prompt(
                line["uuid"], typed, line.get("timestamp"), line.get("gitBranch"), is_slash_command=bool(command)
            )

    def _note_finished_agents(self, text: str) -> None:
        for agent in _FINISHED_AGENT.findall(text):
            self._log.running.pop(agent, None)

    def _assistant(self, line: Json) -> None:
        message = line["message"]
        if line.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
            return
        calls = [block for block in _blocks(line) if block.get("type") == "tool_use"]
        self._calls |= {call["id"]: (call, self._log.folder) for call in calls}
        if calls or message.get("stop_reason") == "tool_use":
            self._log.working()
        else:
            self._log.answer(line["uuid"], text_of(message["content"]))
            if message.get("stop_reason") == "end_turn":
                self._log.close_answer()

    def _result(self, result: Json, details: Json, branch: str | None) -> None:
        call, folder = self._calls.pop(result["tool_use_id"], ({}, ""))
        log, tool, arguments = self._log, call.get("name", "a tool"), call.get("input", {})
        output = text_of(result.get("content"))
        if result.get("is_error"):
            if tool in _SHELLS and (failed := _FAILED.match(output)):
                log.ran(arguments["command"], output[failed.end() :], int(failed[1]), folder)
            else:
                log.said(_said_on_refusing(output), refused=tool)
            if tool in ("Agent", "Task"):
                # The result of one that was interrupted does not name it.
                log.delegated(call["id"])
        elif tool in _EDITING_TOOLS:
            # Only its result says what a file held before it was written whole.
            before = {"old_string": details.get("originalFile") or ""} if tool == "Write" else {}
            log.changed(_edits(arguments | before), folder)
            # A turn that starts a branch and works there belongs to that branch.
            log.turn.branch = log.turn.branch if branch in (None, "", "HEAD") else branch
        elif tool in _SHELLS:
            # Of a command in the background, only the start is known.
            if not (
                arguments.get("run_in_background") or details.get("backgroundTaskId") or details.get("interrupted")
            ):
                log.ran(arguments["command"], output, 0, folder)
        elif tool == "AskUserQuestion":
            for question, answer in _answers(arguments, output, details):
                log.said(answer, question=question)
        elif details.get("agentId"):
            log.delegated(details["agentId"], is_running=details.get("status") == "async_launched")


def _slash_command(text: str) -> str:
    """It is logged as its name and its arguments, in tags."""
    if not text.startswith(("<command-name>", "<command-message>")):
        return ""
    name = text.partition("<command-name>")[2].partition("</command-name>")[0]
    arguments = text.partition("<command-args>")[2].rpartition("</command-args>")[0]
    return f"{name} {arguments}".strip()


def _said_on_refusing(result: str) -> str:
    if not result.startswith(_REFUSALS):
        return ""
    said = result.partition(" user said:\n")[2].partition("\n\nNote: The user's next message")[0]
    if said.startswith("The user wants to clarify these questions."):
        # The client's own words, around any answers that were given so far.
        return "\n".join(re.findall(r"(?m)^ +Answer: (.+)", said))
    return said


def _answers(arguments: Json, result: str, details: Json) -> Iterator[tuple[str, str]]:
    """Each question with what the user chose or wrote. Without details, they are quoted in the result's sentence."""
    answers = details.get("answers")
    if not answers:
        answers = {}
        for question in (one["question"] for one in arguments["questions"]):
            rest = result.partition(f'"{question}"="')[2]
            answers[question] = re.split(r'"(?:, "[^\n]{0,1000}?"="|\. (?:You can now|Read the answers)|\.?$)', rest)[0]
    for question, answer in answers.items():
        notes = (details.get("annotations") or {}).get(question, {}).get("notes")
        chosen = ", ".join(answer) if isinstance(answer, list) else str(answer)
        yield question, ". ".join(filter(None, (chosen, notes)))
    yield "", text_of(details.get("response"))


def _edits(arguments: Json) -> list[Edit]:
    return [
        Edit(
            path,
            one.get("old_string", ""),
            one.get("new_string") or one.get("content") or one.get("new_source", ""),
            "content" in one,
        )
        for path in _files(arguments)
        for one in arguments.get("edits") or [arguments]
    ]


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
