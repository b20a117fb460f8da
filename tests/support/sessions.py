"""Fixtures: sessions of Claude Code, which write a transcript as it does and run the capturing hooks."""

import json
import re
import uuid
from datetime import UTC, datetime

import pytest


class Session:
    def __init__(self, hook, home, folder, *options):
        self._hook, self._home, self.folder, self.options = hook, home, folder, options or ("--capture",)
        self.id = str(uuid.uuid4())
        self.path = home / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(folder)) / f"{self.id}.jsonl"
        self.fields = {"gitBranch": "HEAD", "isSidechain": False}

    def fire(self, event, **payload):
        own = {"session_id": self.id, "transcript_path": str(self.path), "cwd": str(self.folder)}
        return self._hook(event, *self.options, **own | payload)

    def start(self, source="startup"):
        return self.fire("SessionStart", source=source)

    def ask(self, prompt):
        return self.fire("UserPromptSubmit", prompt=prompt)

    def fail(self, command, error):
        failed = {"tool_name": "Bash", "tool_input": {"command": command}, "error": f"Exit code 1\n{error}"}
        return self.fire("PostToolUseFailure", **failed)

    def write(self, line):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            print(line if isinstance(line, str) else json.dumps(line), file=file)

    def log(self, kind, content, **fields):
        line = {"type": kind, "uuid": str(uuid.uuid4()), "sessionId": self.id, "cwd": str(self.folder)}
        line |= {"timestamp": datetime.now(UTC).isoformat(), "message": {"role": kind, "content": content}}
        self.write(line | self.fields | fields)

    def prompt(self, text, **fields):
        self.log("user", text, **fields)

    def answer(self, text):
        self.log("assistant", [{"type": "text", "text": text}])

    def tool(self, name, result="", is_error=False, **arguments):
        call = f"toolu_{uuid.uuid4().hex}"
        self.log("assistant", [{"type": "tool_use", "id": call, "name": name, "input": arguments}])
        self.log("user", [{"type": "tool_result", "tool_use_id": call, "content": result, "is_error": is_error}])

    def edit(self, name):
        self.tool("Edit", "Updated.", file_path=str(self.folder / name), old_string="a", new_string="b")

    def run(self, command, error=None):
        self.tool("Bash", "ok" if error is None else f"Exit code 1\n{error}", error is not None, command=command)

    def finish(self, answer):
        self.answer(answer)
        return self.fire("Stop", last_assistant_message=answer)

    def turn(self, prompt, answer):
        self.prompt(prompt)
        return self.finish(answer)

    def fork(self):
        copy = Session(self._hook, self._home, self.folder, *self.options)
        copy.path.write_text(self.path.read_text().replace(self.id, copy.id))
        return copy

    def sub_agent(self):
        agent = Session(self._hook, self._home, self.folder)
        agent.path, agent.fields = self.path.with_suffix("") / "subagents/agent-1.jsonl", {"isSidechain": True}
        return agent


@pytest.fixture
def new_session(hook, home, repo):
    """new_session(*options, folder=repo). By default its hooks capture."""
    return lambda *options, folder=repo: Session(hook, home, folder, *options)


@pytest.fixture
def session(new_session, server):
    return new_session()


@pytest.fixture
def episodes(api):
    """episodes() gives them whole, oldest first."""
    return lambda **filters: [api.get(id_) for id_ in sorted(api.ids("", kind="episode", limit=50, **filters))]
