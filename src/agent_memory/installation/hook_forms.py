"""How each of our hooks is written for a client: as a command for its shell, or as a URL."""

import math
import os
import re
import shlex
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from agent_memory import hooks
from agent_memory.clients import Client

Json = dict[str, Any]
# The keys that say what a hook runs. Any other is the user's to keep.
FORM_KEYS = ("type", "command", "args", "commandWindows", "powershell", "url")
# A hook ends itself within 3 s, or 15 s if it starts the server. This is for an interpreter that cannot even start.
_COMMAND_SECONDS = 20
# PowerShell takes the typographic ones for quotes too.
_QUOTE = re.compile("['‘’‚‛]")
_HTTP_HOOK = re.compile(rf"^http://127\.0\.0\.1:\d+{hooks.PATH}\?event=\w+")


@dataclass(frozen=True, kw_only=True)
class HookForm:
    client: Client
    program: list[str]
    # Of `agent-memory hook`, by name. A flag has the value True.
    options: dict[str, str | bool]
    # The local server's. With it, a tool call starts no process.
    http_port: int | None = None

    def groups(self) -> dict[str, Json]:
        """Under the client's name for each event."""
        groups = {}
        for event, (named, tools) in self.client.events.items():
            matcher = "|".join(filter(None, (tools, self.client.own_tools * (event == "PreToolUse"))))
            groups[named] = ({"matcher": matcher} if matcher else {}) | {"hooks": [self.hook(event)]}
        return groups

    def hook(self, event: str, max_tokens: str | None = None) -> Json:
        options = self.options | ({"max-tokens": max_tokens} if max_tokens else {})
        if self.http_port and event in hooks.DURING_A_TURN:
            given = {name.replace("-", "_"): 1 if value is True else value for name, value in options.items()}
            query = urlencode({"event": event} | {name: given[name] for name in given if name != "capture"})
            # The server answers in time by itself. One that hangs must not hold up each tool call for long.
            seconds = math.ceil(hooks.wait_seconds(os.environ.get("MEMORY_HOOK_WAIT"))) + 1
            return {"type": "http", "url": f"http://127.0.0.1:{self.http_port}{hooks.PATH}?{query}", "timeout": seconds}
        words = [*self.program, "hook", event]
        for name, value in options.items():
            words += [f"--{name}"] if value is True else [f"--{name}", str(value)]
        timeout = self.client.max_seconds.get(event, _COMMAND_SECONDS) * self.client.timeout_units_per_second
        return {"type": "command", **self._command(words), "timeout": timeout}

    def _command(self, words: list[str]) -> Json:
        line = shlex.join(words) + hooks.NEVER_FAIL
        # Without a quoted program or an apostrophe, PowerShell reads the line as sh does.
        suits_the_shell = os.name != "nt" or (shlex.quote(words[0]) == words[0] and not _QUOTE.search("".join(words)))
        if suits_the_shell and not self.client.plugin_file:
            return {"command": line}
        if self.client.takes_args:
            # Claude Code may use either shell, and our plugin uses none. A missing program blocks nothing there.
            return {"command": words[0], "args": words[1:]}
        quoted = (word if shlex.quote(word) == word else "'" + _QUOTE.sub(r"\g<0>\g<0>", word) + "'" for word in words)
        powershell = f"& {' '.join(quoted)}{hooks.NEVER_FAIL}"
        key = self.client.windows_command_key
        return {"command": line, key: powershell} if key else {"command": powershell}


def is_ours(hook: Json) -> bool:
    return bool(_HTTP_HOOK.search(line := as_line(hook)) or re.search(hooks.HOOK_COMMAND, line))


def as_line(hook: Json) -> str:
    """Its command, or its URL."""
    if hook.get("type") == "http":
        return str(hook.get("url"))
    arguments = hook.get("args")
    if isinstance(arguments, list):
        return shlex.join(map(str, [hook.get("command"), *arguments]))
    return str(hook.get("command"))


def option_in(line: str, name: str) -> str | None:
    """Its value in a command or a URL. A flag's is whatever follows it."""
    found = re.search(rf"(?: --{name}\b[ =]?['\"]?|&{name.replace('-', '_')}=)([^\s'\"&]*)", line)
    return found[1] if found else None
