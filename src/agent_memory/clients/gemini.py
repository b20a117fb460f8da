"""Gemini CLI."""

# ruff: noqa: PTH118, PTH207
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from pathlib import Path

from agent_memory.checkout.repository import read_text
from agent_memory.clients.additions import without_added_blocks
from agent_memory.clients.base import Client, Json, home_folder, text_of
from agent_memory.clients.turns import Edit, TurnLog
from agent_memory.names import SERVER_NAME
from agent_memory.schemas.fence import FENCE_CLOSE, FENCE_OPEN

_EDITING_TOOLS = ("write_file", "replace")
_FILE_TOOLS = ("read_file", *_EDITING_TOOLS)
_SHELL = "run_shell_command"
_UNFINISHED = ("Command was", "Command moved to background", "Command is running in background")
_EMPTY_FIELD = re.compile(r"(?m)^(?:Error: \(none\)|\(empty\)|Process Group PGID: \d+|</?untrusted_context>)$")
_SUMMARY_TAG = "<state_snapshot>"
# It escapes < and > in whatever a hook adds, and has no way to add text as it is.
_ESCAPES = (
    "\nAbove, &lt; and &gt; stand for the less-than and greater-than signs. In a command or in code, type the signs."
)
_QUOTED_OR_ESCAPED = re.compile(r"""'[^']*+'?|"(?>(?:[^"\\]|\\.)*)"?|\\.|&(lt|gt);""", re.DOTALL)
_PLAN_REFUSED = "Plan rejected. User feedback: "


class Gemini(Client):
    name = "gemini"
    title = "Gemini CLI"
    folder = ".gemini"
    events = {
        "SessionStart": ("SessionStart", ""),
        "UserPromptSubmit": ("BeforeAgent", ""),
        "PreToolUse": ("BeforeTool", _SHELL),
        "PostToolUse": ("AfterTool", "|".join((*_FILE_TOOLS, _SHELL))),
        "Stop": ("AfterAgent", ""),
    }
    hook_files = ("settings.json",)
    instruction_files = ("GEMINI.md",)
    timeout_units_per_second = 1000
    own_tools = f"mcp_{SERVER_NAME}_.*"
    recalls_before_tools = False
    allows_comments = True
    compaction_trace = _SUMMARY_TAG.encode()
    next_step = "run `gemini`, and trust the folder if it asks."

    def home(self) -> str:
        return os.path.join(home_folder("GEMINI_CLI_HOME", "~"), self.folder)

    def servers_file(self, root: str | None) -> str:
        return os.path.join(self.settings_folder(root), "settings.json")

    def approvals_file(self, root: str | None) -> str:
        """It reads no policies in a repository, and a repository's `tools.allowed` would replace the user's own."""
        return os.path.join(self.home(), "policies", f"{SERVER_NAME}.toml")

    def approval(self, tool: str, repository: str) -> Json:
        """The lowest priority lets any rule of the user's win. The name says whose `uninstall` removes it."""
        rule = {"mcpName": SERVER_NAME, "toolName": tool, "decision": "allow", "priority": 0}
        return {"rule": [{"name": f"Installed for {repository or 'all'}", **rule, "modes": ["default", "autoEdit"]}]}

    def hook_output(self, event: str, context: str, arguments: Json | None, message: str) -> str:
        if arguments:
            return json.dumps({"hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": arguments}}) + "\n"
        stored = context.replace(FENCE_OPEN, "").replace(FENCE_CLOSE, "")
        return super().hook_output(event, context + _ESCAPES * ("<" in stored or ">" in stored), None, message)

    def repaired_arguments(self, payload: Json) -> Json | None:
        command = self.command(payload) or ""
        return payload["tool_input"] | {"command": repaired} if (repaired := _unescaped(command)) != command else None

    def read_files(self, payload: Json) -> list[str]:
        return [payload["tool_input"]["file_path"]] if payload.get("tool_name") == "read_file" else []

    def edits(self, payload: Json) -> list[Edit]:
        return [_edit(payload["tool_input"])] if payload.get("tool_name") in _EDITING_TOOLS else []

    def command(self, payload: Json) -> str | None:
        return payload["tool_input"].get("command") if payload.get("tool_name") == _SHELL else None

    def result(self, payload: Json) -> tuple[str, int]:
        return _output_and_exit_code(text_of(payload["tool_response"]["llmContent"]))

    def is_compaction(self, record: Json) -> bool:
        """Its PreCompress event comes before every request, whether or not anything is compacted."""
        return _is_summary(record)

    def transcripts(self, roots: Sequence[str]) -> Iterator[tuple[str, str]]:
        from glob import escape, glob

        # A folder is named after a hash of the project's path, or has a short name that is noted in it or in a list.
        folders = {sha256(root.encode(errors="replace")).hexdigest(): root for root in roots}
        try:
            listed = json.loads(read_text(os.path.join(self.home(), "projects.json")))["projects"]
            folders |= {name: root for root, name in listed.items()}
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        for path in glob(os.path.join(escape(self.home()), "tmp", "*", "chats", "session-*.json*")):
            project = path.rpartition(f"{os.sep}chats{os.sep}")[0]
            noted = read_text(os.path.join(project, ".project_root")).strip()
            if folder := noted or folders.get(project.rpartition(os.sep)[2]):
                yield path, folder

    def sub_agent_transcripts(self, transcript: str, agent: str) -> Iterator[Path]:
        return Path(transcript).parent.glob(f"*/{agent}.jsonl")

    def reader(self, log: TurnLog, header: Json) -> Callable[[Json], None]:
        if header.get("kind") == "subagent" and not log.is_sub_agent:
            return lambda line: None
        log.session = header.get("sessionId") or log.session
        return _Reader(log).read


class _Reader:
    """A message is written again whenever it changes."""

    def __init__(self, log: TurnLog) -> None:
        self._log = log
        self._prompt: object = None
        self._finished_calls: set[str] = set()
        # After a compaction's summary, the turns that it keeps are written again under new ids, up to a patch.
        self._replaying = False

    def read(self, line: Json) -> None:
        if "$patch" in line or "messages" in line.get("$set", ()):
            self._replaying = False
        elif self._replaying:
            return
        elif "$rewindTo" in line:
            key, asked = f"{self._log.session} {line['$rewindTo']}", self._log.asked
            self._log.rewind(asked.index(key) if key in asked else None)
        elif line.get("type") == "user":
            self._user(line, text_of(line.get("displayContent") or line["content"]))
        elif line.get("type") == "gemini" and line.get("toolCalls"):
            self._log.working()
            for call in line["toolCalls"]:
                self._call(call)
        elif line.get("type") == "gemini":
            self._log.answer(line["id"], text_of(line["content"]))

    def _user(self, line: Json, text: str) -> None:
        if _is_summary(line):
            self._replaying = True
        elif text.strip() and line["id"] != self._prompt:
            self._prompt = line["id"]
            self._finished_calls.clear()
            self._log.prompt(f"{self._log.session} {line['id']}", text, line.get("timestamp"))

    def _call(self, call: Json) -> None:
        if call.get("agentId"):
            self._log.delegated(call["agentId"])
        if call.get("status") != "success" or call["id"] in self._finished_calls:
            return
        self._finished_calls.add(call["id"])
        log, tool, arguments = self._log, call["name"], call["args"]
        responses = (
            part["functionResponse"]["response"] for part in call.get("result") or () if "functionResponse" in part
        )
        result = without_added_blocks("\n".join(text_of(response.get("output")) for response in responses))
        if tool in _EDITING_TOOLS:
            log.changed([_edit(arguments)])
        elif tool == _SHELL and not (arguments.get("is_background") or result.startswith(_UNFINISHED)):
            folder = str(Path(log.folder, arguments.get("dir_path") or ""))
            log.ran(_unescaped(arguments["command"]), *_output_and_exit_code(result), folder)
        elif tool == "ask_user" and result.startswith("{"):
            for number, answer in json.loads(result)["answers"].items():
                log.said(answer, question=arguments["questions"][int(number)]["question"])
        elif result.startswith(_PLAN_REFUSED):
            log.said(result.removeprefix(_PLAN_REFUSED).partition("\n\nThe plan is stored at:")[0], refused=tool)


def _unescaped(command: str) -> str:
    """As it was before the model copied it from our context. Unquoted, "2&gt;" would start a program called gt."""
    # The text of a here-document or a here-string may be HTML.
    if "<<" in command or "@'" in command or '@"' in command:
        return command
    return _QUOTED_OR_ESCAPED.sub(lambda found: {"lt": "<", "gt": ">"}.get(found[1], found[0]), command)


def _is_summary(line: Json) -> bool:
    is_sent_for_the_user = line.get("type") == "user" and not line.get("displayContent")
    return is_sent_for_the_user and _SUMMARY_TAG in text_of(line.get("content"))


def _output_and_exit_code(result: str) -> tuple[str, int]:
    """A command that failed still has the status "success". Newer versions give no exit code for 0."""
    output, found, rest = result.rpartition("\nExit Code: ")
    code = re.match(r"-?\d+", rest) if found else None
    output = output if found else result
    return _EMPTY_FIELD.sub("", output.partition("Output: ")[2] or output), int(code[0]) if code else 0


def _edit(arguments: Json) -> Edit:
    added = arguments.get("new_string") or arguments.get("content", "")
    return Edit(arguments["file_path"], arguments.get("old_string", ""), added, "content" in arguments)
