"""From a folder to its project and its server, as `install` wrote them."""

# ruff: noqa: PTH118
import json
import os
import re
from collections.abc import Mapping

from agent_memory.checkout.projects import project_of
from agent_memory.checkout.repository import GLOBAL_NAME, Repository, ancestors, find_repository, read_text
from agent_memory.clients import Client
from agent_memory.hooks import HOOK_COMMAND, SERVER_NAME

_DEFAULT_PORT = 8765


def installed_entry(folder: str, repository: Repository | None) -> tuple[str | None, str | None]:
    """The project and URL in the nearest .mcp.json. One that is not committed is in a single worktree only."""
    folders = ancestors(folder)
    if repository:
        outer = repository.outermost
        folders = (
            folders[: folders.index(outer.root if outer.root in folders else repository.root) + 1] + outer.worktrees()
        )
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
    # Also where it is named, so that the checkout is known wherever it has moved.
    recorded = project_of(repository, _own_entry(repository.outermost)) if repository else GLOBAL_NAME
    return project or project_in(url) or recorded, url


def _own_entry(repository: Repository) -> str | None:
    """That of a submodule or of a subfolder says nothing of the repository around it."""
    project = installed_entry(repository.root, repository)[0]
    return project and project.strip().casefold()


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
