"""Each client's side of a session on Windows: it runs the hooks that `install` wrote, and keeps a transcript."""

import json
import re
import sqlite3
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime

from tests.windows.shells import finish, post, powershell_words, start

PROMPT, ANSWER = "The cart’s total is too low in 北京.", "It skipped the first price → fixed."
FILE, OLD, NEW = r"src\größe.py", "    return sum(prices[1:])", "    return sum(price for price in prices)"
FAILING, WORKING = r".\check.ps1", r"$env:SHOP_ENV = 'test'; .\check.ps1"
ERROR = "SHOP_ENV is not set"
OUTPUT = f"Exception: C:\\shop\\check.ps1:1\r\nLine |\r\n   1 |  throw $e\r\n     |  ~~~~~~~~\r\n     | {ERROR}\r\n"


class Client:
    """One session. `names` has the client's own name for an event, where that is not Claude Code's."""

    names = {}

    def __init__(self, home, repo):
        self.home, self.repo, self.id = home, repo, str(uuid.uuid4())
        self.at = datetime.now(UTC).isoformat()

    def installed(self):
        return json.loads((self.repo / self.settings).read_bytes())["hooks"]

    def words(self, hook):
        if "args" in hook:
            return [hook["command"], *hook["args"]]
        return powershell_words(hook.get("commandWindows") or hook.get("powershell") or hook["command"])

    def payload(self, event, fields):
        own = {"session_id": self.id, "cwd": str(self.repo), "transcript_path": str(self.transcript)}
        return json.dumps(own | {"hook_event_name": self.names.get(event, event)} | fields, ensure_ascii=False)

    def fire(self, event, **fields):
        """All that the hook prints. It must be ASCII, which no code page of a shell can garble."""
        [group] = self.installed()[self.names.get(event, event)]
        [hook], body = group["hooks"], self.payload(event, fields)
        printed = post(hook["url"], body) if hook["type"] == "http" else finish(start(*self.words(hook)), body)
        assert printed.isascii()
        lines = (json.loads(line) if line.startswith("{") else line for line in printed.splitlines())
        return "\n".join(json.dumps(line, ensure_ascii=False) for line in lines)

    def begin(self):
        return self.fire("SessionStart", source="startup")

    def ask(self, prompt):
        return self.fire("UserPromptSubmit", prompt=prompt)

    def stop(self):
        return self.fire("Stop")

    def write_turn(self):
        """An edit, a command that fails, and the one that works."""
        self.transcript.parent.mkdir(parents=True, exist_ok=True)
        self.transcript.write_text("".join(f"{json.dumps(one, ensure_ascii=False)}\n" for one in self.lines()), "utf-8")


class Claude(Client):
    settings = ".claude/settings.local.json"

    @property
    def transcript(self):
        return self.home / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(self.repo)) / f"{self.id}.jsonl"

    def edit(self, path):
        edit = {"file_path": path, "old_string": NEW, "new_string": "    return 0"}
        return self.fire("PreToolUse", tool_name="Edit", tool_input=edit)

    def fail(self):
        call = {"tool_name": "PowerShell", "tool_input": {"command": FAILING}}
        return self.fire("PostToolUseFailure", **call, error=f"Exit code 1\n{OUTPUT}")

    def lines(self):
        def line(kind, content):
            about = {"uuid": str(uuid.uuid4()), "sessionId": self.id, "cwd": str(self.repo), "timestamp": self.at}
            return about | {"type": kind, "message": {"role": kind, "content": content}}

        def tool(id_, name, result, **arguments):
            yield line("assistant", [{"type": "tool_use", "id": id_, "name": name, "input": arguments}])
            done = {"type": "tool_result", "tool_use_id": id_, "content": result, "is_error": result != "ok"}
            yield line("user", [done])

        yield line("user", PROMPT)
        yield from tool("1", "Edit", "ok", file_path=str(self.repo / FILE), old_string=OLD, new_string=NEW)
        yield from tool("2", "PowerShell", f"Exit code 1\n{OUTPUT}", command=FAILING)
        yield from tool("3", "PowerShell", "ok", command=WORKING)
        yield line("assistant", [{"type": "text", "text": ANSWER}])


class Codex(Client):
    settings = ".codex/hooks.json"

    @property
    def transcript(self):
        return self.home / f".codex/sessions/2026/03/01/rollout-1-{self.id}.jsonl"

    def edit(self, path):
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{NEW}\n+    return 0\n*** End Patch"
        return self.fire("PreToolUse", tool_name="apply_patch", tool_input={"command": patch})

    def fail(self):
        call = {"tool_name": "Bash", "tool_input": {"command": FAILING}, "tool_use_id": "failed"}
        self.write_turn()
        return self.fire("PostToolUse", **call, tool_response=OUTPUT)

    def lines(self):
        def item(kind, **fields):
            event = {"type": "item_completed", "turn_id": self.id, "item": {"type": kind, "id": kind} | fields}
            return {"timestamp": self.at, "type": "event_msg", "payload": event}

        def command(id_, line, code, output):
            ran = {"command": powershell_words(line), "cwd": self.repo.as_uri()}
            return item("CommandExecution", id=id_, exit_code=code, aggregated_output=output, **ran)

        yield {"type": "session_meta", "payload": {"id": self.id, "cwd": str(self.repo), "history_mode": "paginated"}}
        yield item("UserMessage", content=[{"type": "text", "text": PROMPT}])
        yield item("FileChange", changes={str(self.repo / FILE): {"unified_diff": f"-{OLD}\n+{NEW}"}})
        yield command("failed", FAILING, 1, OUTPUT)
        yield command("worked", WORKING, 0, "ok")
        yield item("AgentMessage", content=[{"type": "Text", "text": ANSWER}])


class Gemini(Client):
    settings = ".gemini/settings.json"
    names = {"UserPromptSubmit": "BeforeAgent", "PostToolUse": "AfterTool", "Stop": "AfterAgent"}

    @property
    def transcript(self):
        return self.home / f".gemini/tmp/{self.id}/chats/session-1.jsonl"

    def edit(self, path):
        edit = {"file_path": path, "old_string": NEW, "new_string": "    return 0"}
        return self.fire("PostToolUse", tool_name="replace", tool_input=edit, tool_response={"llmContent": "ok"})

    def fail(self):
        call = {"tool_name": "run_shell_command", "tool_input": {"command": FAILING}}
        return self.fire("PostToolUse", **call, tool_response={"llmContent": f"Output: {OUTPUT}\nExit Code: 1"})

    def write_turn(self):
        super().write_turn()
        # On Windows, it notes the folder in lower case.
        (self.transcript.parents[1] / ".project_root").write_text(str(self.repo).lower(), "utf-8")

    def lines(self):
        def call(id_, name, output, **args):
            result = [{"functionResponse": {"response": {"output": output}}}]
            done = {"id": id_, "name": name, "args": args, "status": "success", "result": result}
            return {"id": id_, "type": "gemini", "content": "", "toolCalls": [done]}

        yield {"sessionId": self.id, "kind": "main"}
        yield {"id": "0", "timestamp": self.at, "type": "user", "content": [{"text": PROMPT}]}
        yield call("1", "replace", "ok", file_path=FILE, old_string=OLD, new_string=NEW)
        yield call("2", "run_shell_command", f"Output: {OUTPUT}\nExit Code: 1", command=FAILING)
        yield call("3", "run_shell_command", "Output: ok", command=WORKING)
        yield {"id": "4", "type": "gemini", "content": ANSWER}


class Copilot(Client):
    settings = ".github/hooks/agent-memory.json"

    @property
    def transcript(self):
        return self.home / f".copilot/session-state/{self.id}/events.jsonl"

    def edit(self, path):
        return self.fire(
            "PreToolUse", tool_name="Edit", tool_input={"path": path, "old_str": NEW, "new_str": "return 0"}
        )

    def fail(self):
        result = {"text_result_for_llm": f"{OUTPUT}<exited with exit code 1>"}
        return self.fire("PostToolUse", tool_name="powershell", tool_input={"command": FAILING}, tool_result=result)

    def lines(self):
        def line(kind, **data):
            return {"type": kind, "id": str(uuid.uuid4()), "timestamp": self.at, "data": data}

        def tool(id_, name, output, **arguments):
            yield line("tool.execution_start", toolCallId=id_, toolName=name, arguments=arguments)
            yield line("tool.execution_complete", toolCallId=id_, success=True, result={"content": output})

        yield line("session.start", sessionId=self.id, context={"cwd": str(self.repo)})
        yield line("user.message", content=PROMPT)
        yield from tool("1", "edit", "ok", path=str(self.repo / FILE), old_str=OLD, new_str=NEW)
        yield from tool("2", "powershell", f"{OUTPUT}<exited with exit code 1>", command=FAILING)
        yield from tool("3", "powershell", "ok\n<exited with exit code 0>", command=WORKING)
        yield line("assistant.message", content=ANSWER)


class OpenCode(Client):
    """It stands in for our plugin too."""

    settings = ".opencode/agent-memory.json"
    transcript = ""

    def edit(self, path):
        edit = {"filePath": path, "oldString": NEW, "newString": "    return 0"}
        return self.fire("PreToolUse", tool_name="edit", tool_input=edit)

    def fail(self):
        call = {"tool_name": "bash", "tool_input": {"command": FAILING}}
        return self.fire("PostToolUse", **call, tool_response={"output": OUTPUT, "exit": 1})

    def write_turn(self):
        def tool(name, arguments, **details):
            return {
                "type": "tool",
                "tool": name,
                "state": {"status": "completed", "input": arguments, "metadata": details},
            }

        messages = [
            ("user", {"type": "text", "text": PROMPT}),
            ("assistant", tool("edit", {"filePath": str(self.repo / FILE), "oldString": OLD, "newString": NEW})),
            ("assistant", tool("bash", {"command": FAILING}, output=OUTPUT, exit=1)),
            ("assistant", tool("bash", {"command": WORKING}, output="ok", exit=0)),
            ("assistant", {"type": "text", "text": ANSWER}),
        ]
        (folder := self.home / ".local/share/opencode").mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(folder / "opencode.db")) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS session (id, parent_id, directory, permission)")
            db.execute("CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, data)")
            db.execute("CREATE TABLE IF NOT EXISTS part (id, message_id, data)")
            db.execute("INSERT INTO session VALUES (?, NULL, ?, NULL)", (self.id, self.repo.as_posix()))
            for at, (role, part) in enumerate(messages, int(time.time() * 1000)):
                info = {"role": role, "sessionID": self.id, "time": {"created": at, "completed": at}}
                db.execute("INSERT INTO message VALUES (?, ?, ?, ?)", (f"m{at}", self.id, at, json.dumps(info)))
                db.execute("INSERT INTO part VALUES (?, ?, ?)", (f"p{at}", f"m{at}", json.dumps(part)))


CLIENTS = {"claude": Claude, "codex": Codex, "gemini": Gemini, "opencode": OpenCode, "copilot": Copilot}
