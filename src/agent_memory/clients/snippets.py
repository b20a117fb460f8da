"""The settings of clients other than Claude Code, to paste."""

import json
import os
from dataclasses import dataclass
from typing import Any

from agent_memory.clients.endpoint import Endpoint, absolute_command
from agent_memory.config import Settings
from agent_memory.hooks import SERVER_NAME, TOKEN_VARIABLE


@dataclass(frozen=True, slots=True)
class Snippet:
    client: str
    file: str
    text: str


def snippets(settings: Settings, endpoint: Endpoint, *, for_user: bool) -> list[Snippet]:
    def headers(reference: str) -> dict[str, Any]:
        return {"headers": {"Authorization": f"Bearer {reference}"}} if endpoint.needs_token else {}

    url, home = endpoint.url, "~/" if for_user else ""
    editor_headers = headers(f"${{env:{TOKEN_VARIABLE}}}")
    codex = [f"[mcp_servers.{SERVER_NAME}]", f"url = {json.dumps(url)}"]
    if endpoint.needs_token:
        codex.append(f'bearer_token_env_var = "{TOKEN_VARIABLE}"')
    return [
        Snippet("Cursor", f"{home}.cursor/mcp.json", _json({"url": url} | editor_headers)),
        Snippet(
            "VS Code",
            'the file that "MCP: Open User Configuration" opens' if for_user else ".vscode/mcp.json",
            _json({"type": "http", "url": url} | editor_headers, "servers"),
        ),
        Snippet("Codex", f"{home}.codex/config.toml", "\n".join(codex)),
        Snippet(
            "Gemini CLI", f"{home}.gemini/settings.json", _json({"httpUrl": url} | headers(f"${{{TOKEN_VARIABLE}}}"))
        ),
        Snippet("Claude Desktop", "claude_desktop_config.json", _json(_desktop(settings, endpoint))),
    ]


def _desktop(settings: Settings, endpoint: Endpoint) -> dict[str, Any]:
    """Its file can only start a program, which gets none of the shell's environment."""
    if not endpoint.is_local:
        bridge = ["-y", "mcp-remote", endpoint.url, "--header", "Authorization:${AUTHORIZATION}"]
        words = [*bridge, "--allow-http"] if endpoint.in_the_clear else bridge
        return {"command": "npx", "args": words, "env": {"AUTHORIZATION": "Bearer YOUR_TOKEN"}}
    program, *words = [*absolute_command(), "serve", "--stdio"]
    if endpoint.project:
        words += ["--project", endpoint.project]
    store = "YOUR_POSTGRESQL_URL" if settings.is_postgres else settings.db
    places = {"MEMORY_DB": store, "MEMORY_CONFIG": str(settings.config_path)}
    moved = {name: value for name, value in places.items() if os.environ.get(name)}
    return {"command": program, "args": words} | ({"env": moved} if moved else {})


def _json(entry: dict[str, Any], key: str = "mcpServers") -> str:
    return json.dumps({key: {SERVER_NAME: entry}}, ensure_ascii=False)
