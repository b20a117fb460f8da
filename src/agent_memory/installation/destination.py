"""How a client reaches agent-memory: the server's URL, the command that starts it, and settings to paste."""

import json
import os
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from agent_memory.checkout.mcp_json import expand_variables
from agent_memory.config import Settings
from agent_memory.errors import InvalidInputError
from agent_memory.names import SERVER_NAME, TOKEN_VARIABLE
from agent_memory.sockets import is_loopback

COMMAND = "agent-memory"


@dataclass(frozen=True, slots=True)
class Snippet:
    client: str
    file: str
    text: str


@dataclass(frozen=True, slots=True)
class Destination:
    address: str
    project: str | None

    @property
    def url(self) -> str:
        base, _, query = self.address.partition("?")
        pairs = [pair for pair in query.split("&") if pair and pair.partition("=")[0] != "project"]
        if self.project:
            pairs.append(f"project={quote(self.project, safe='')}")
        return f"{base}?{'&'.join(pairs)}" if pairs else base

    @property
    def is_local(self) -> bool:
        try:
            return is_loopback(urlsplit(expand_variables(self.address)).hostname or "")
        except ValueError:
            return False

    @property
    def needs_token(self) -> bool:
        return not self.is_local or bool(os.environ.get(TOKEN_VARIABLE, "").strip())

    @property
    def is_unencrypted(self) -> bool:
        return not self.is_local and self.address.startswith("http://")


def checked_address(given: str) -> str:
    """A URL as the user typed it, with /mcp added where it has no path."""
    try:
        parts = urlsplit(given.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not all("!" <= letter <= "~" for letter in given.strip()):
        raise InvalidInputError(
            "--url must be an http or https address in ASCII, such as https://memory.example.com/mcp."
        )
    if "@" in parts.netloc:
        raise InvalidInputError(f"--url is written to shared files, so it takes no password. Set {TOKEN_VARIABLE}.")
    return parts._replace(path=parts.path.rstrip("/") or "/mcp", fragment="").geturl()


def absolute_command() -> list[str]:
    script = shutil.which(COMMAND, path=sysconfig.get_path("scripts"))
    return [Path(script).as_posix()] if script else [Path(sys.executable).as_posix(), "-m", "agent_memory"]


def portable_command() -> list[str]:
    """The bare name, which suits a file that is shared, unless only an active virtual environment has it."""
    virtual = Path(sysconfig.get_path("scripts")) if sys.prefix != sys.base_prefix else None
    folders = [folder for folder in os.get_exec_path() if Path(folder) != virtual and Path(folder).is_absolute()]
    return [COMMAND] if shutil.which(COMMAND, path=os.pathsep.join(folders)) else absolute_command()


def snippets(settings: Settings, destination: Destination, *, for_user: bool) -> list[Snippet]:
    """For the clients that `install` does not set up."""
    url, home = destination.url, "~/" if for_user else ""
    bearer = {"Authorization": f"Bearer ${{env:{TOKEN_VARIABLE}}}"}
    editor_headers = {"headers": bearer} if destination.needs_token else {}
    return [
        Snippet("Cursor", f"{home}.cursor/mcp.json", _servers_json({"url": url} | editor_headers)),
        Snippet(
            "VS Code",
            'the file that "MCP: Open User Configuration" opens' if for_user else ".vscode/mcp.json",
            _servers_json({"type": "http", "url": url} | editor_headers, "servers"),
        ),
        Snippet("Claude Desktop", "claude_desktop_config.json", _servers_json(_desktop_entry(settings, destination))),
    ]


def _desktop_entry(settings: Settings, destination: Destination) -> dict[str, Any]:
    """Its file can only start a program, which gets none of the shell's environment."""
    if not destination.is_local:
        bridge = ["-y", "mcp-remote", destination.url, "--header", "Authorization:${AUTHORIZATION}"]
        words = [*bridge, "--allow-http"] if destination.is_unencrypted else bridge
        return {"command": "npx", "args": words, "env": {"AUTHORIZATION": "Bearer YOUR_TOKEN"}}
    program, *words = [*absolute_command(), "serve", "--stdio"]
    if destination.project:
        words += ["--project", destination.project]
    store = "YOUR_POSTGRESQL_URL" if settings.is_postgres else settings.db
    variables = {"MEMORY_DB": store, "MEMORY_CONFIG": str(settings.config_path)}
    overridden = {name: value for name, value in variables.items() if os.environ.get(name)}
    return {"command": program, "args": words} | ({"env": overridden} if overridden else {})


def _servers_json(entry: dict[str, Any], key: str = "mcpServers") -> str:
    return json.dumps({key: {SERVER_NAME: entry}}, ensure_ascii=False)
