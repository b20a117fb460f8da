"""From a folder to its project and its server, as `install` wrote them."""

# ruff: noqa: PTH118
import json
import os
import re

from agent_memory.checkout.repository import GLOBAL_NAME, Repository, ancestors, find_repository, read_text
from agent_memory.hooks import HOOK_COMMAND, SERVER_NAME

_DEFAULT_PORT = 8765


def installed_entry(folder: str, repository: Repository | None) -> tuple[str | None, str | None]:
    """The project and URL in the nearest .mcp.json. One that is not committed is in a single worktree only."""
    folders = ancestors(folder)
    if repository:
        folders = folders[: folders.index(repository.root) + 1] + repository.worktrees()
    for candidate in folders:
        try:
            entry = json.loads(read_text(os.path.join(candidate, ".mcp.json")))["mcpServers"][SERVER_NAME]
            if url := expanded(entry.get("url", "")):
                return project_in(url), url
            words = entry["args"]
            return words[words.index("--project") + 1], None
        except (ValueError, LookupError, TypeError, AttributeError):
            continue
    return None, None


def project_and_url(folder: str, given_url: str | None) -> tuple[str, str]:
    """A given URL overrides the repository's, so that the user's own hooks send prompts and the token nowhere else."""
    repository = find_repository(folder)
    project, url = installed_entry(folder, repository)
    url = given_url or url or local_url(os.environ.get("MEMORY_MCP_PORT", "").strip() or _DEFAULT_PORT)
    return project or project_in(url) or (repository.name if repository else GLOBAL_NAME), url


def has_own_hooks(folder: str) -> bool:
    """Claude Code reads a project's settings only in the folder that it starts in."""
    settings = read_text(os.path.join(folder, ".claude", "settings.json"))
    # Without JSON's punctuation, a command with `args` reads as one without.
    words = settings.replace('"args":', "").translate(dict.fromkeys(b'",[\\', " "))
    return "SessionStart" in settings and re.search(f"{HOOK_COMMAND}(?! --user)", " ".join(words.split())) is not None


def local_url(port: int | str) -> str:
    return f"http://127.0.0.1:{port}/mcp"


def project_in(url: str) -> str | None:
    for pair in url.partition("?")[2].split("&"):
        name, _, value = pair.partition("=")
        if name == "project":
            if "%" in value or "+" in value:
                from urllib.parse import unquote_plus

                return unquote_plus(value)
            return value
    return None


def expanded(url: str) -> str:
    """Claude Code expands ${NAME} and ${NAME:-default}."""
    if "${" not in url:
        return url
    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", lambda found: os.environ.get(found[1]) or found[2] or "", url)
