"""Reading our server's entry in a repository's `.mcp.json`."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs

from agent_memory.checkout.repository import Repository, ancestors, read_text

_SERVER_NAME = "agent-memory"


@dataclass(frozen=True, slots=True)
class Entry:
    project: str | None = None
    # None for an entry that runs a command.
    url: str | None = None
    # The folder that holds the file.
    folder: str | None = None


def nearest_entry(folder: str, repository: Repository | None) -> Entry:
    """From the folder up to its repository's root, then in other worktrees, since the file may not be committed."""
    folders = ancestors(folder)
    if repository:
        outer = repository.outermost
        root = outer.root if outer.root in folders else repository.root
        folders = folders[: folders.index(root) + 1] + outer.worktrees()
    return next(filter(None, map(_entry_in, folders)), Entry())


def project_in(url: str) -> str | None:
    return parse_qs(url.partition("?")[2]).get("project", [None])[0]


def expand_variables(text: str) -> str:
    """Expand ${NAME} and ${NAME:-default}, as Claude Code does."""
    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", lambda found: os.environ.get(found[1]) or found[2] or "", text)


def _entry_in(folder: str) -> Entry | None:
    try:
        server = json.loads(read_text(str(Path(folder, ".mcp.json"))))["mcpServers"][_SERVER_NAME]
        if url := expand_variables(server.get("url", "")):
            return Entry(project_in(url), url, folder)
        words = server["args"]
        return Entry(str(words[words.index("--project") + 1]), None, folder)
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
