"""From a folder to its project and its server, as `install` wrote them."""

# ruff: noqa: PTH118
import os
import re
from collections.abc import Mapping
from pathlib import Path

from agent_memory.checkout.mcp_json import nearest_entry, project_in
from agent_memory.checkout.projects import find_project
from agent_memory.checkout.repository import find_repository, read_text
from agent_memory.clients import Client
from agent_memory.hooks import HOOK_COMMAND

_DEFAULT_PORT = 8765


def project_and_url(folder: str, options: Mapping[str, str]) -> tuple[str, str]:
    """A given URL overrides the repository's, so that the user's own hooks send prompts and the token nowhere else."""
    given_url, named = options.get("--url"), options.get("--project")
    named = named or (None if nearest_entry(folder, find_repository(folder)).project else project_in(given_url or ""))
    # The user's own settings are never a copy, so a name in them needs no check.
    is_chosen = "--user" in options
    found = find_project(Path(folder), None if is_chosen else named)
    default = local_url(os.environ.get("MEMORY_MCP_PORT", "").strip() or _DEFAULT_PORT)
    return (is_chosen and named) or found.name, given_url or found.url or default


def gives_way(client: Client, folder: str, options: Mapping[str, str]) -> bool:
    """The user's hooks give way to a repository's, and the plugin's to both."""
    if "--plugin" in options and _has_hooks(client, None, ""):
        return True
    # Clients read a repository's settings only in the folder that they start in.
    return ("--user" in options or "--plugin" in options) and _has_hooks(client, folder, "(?! --user)")


def _has_hooks(client: Client, root: str | None, followed_by: str) -> bool:
    settings = "".join(read_text(os.path.join(client.settings_folder(root), name)) for name in client.hook_files)
    # Without JSON's punctuation, a command with `args` reads as one without.
    words = settings.replace('"args":', "").translate(dict.fromkeys(b'",[\\', " "))
    return "SessionStart" in settings and re.search(HOOK_COMMAND + followed_by, " ".join(words.split())) is not None


def local_url(port: int | str) -> str:
    return f"http://127.0.0.1:{port}/mcp"
