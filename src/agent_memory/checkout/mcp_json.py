"""Reading our server's entry in a repository's `.mcp.json`."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from agent_memory.checkout.repository import Repository, ancestors, read_text
from agent_memory.names import SERVER_NAME


@dataclass(frozen=True, slots=True)
class McpEntry:
    project: str | None = None
    # None for an entry that runs a command.
    url: str | None = None
    # The folder that holds the file.
    folder: Path | None = None

    @property
    def team_server(self) -> str:
        """Its host and port. Empty for this machine's own server."""
        try:
            parts = urlsplit(self.url or "")
        except ValueError:
            return ""
        return "" if parts.hostname in ("127.0.0.1", "localhost", "::1") else parts.netloc.rpartition("@")[2]


def nearest_entry(
    folder: str | Path, repository: Repository | None, environ: Mapping[str, str] = os.environ
) -> McpEntry:
    """From the folder up to its repository's root, then in other worktrees, since the file may not be committed."""
    folders = ancestors(folder)
    if repository:
        outer = repository.outermost
        root = Path(outer.root if Path(outer.root) in folders else repository.root)
        folders = [*folders[: folders.index(root) + 1], *map(Path, outer.worktrees())]
    return next(filter(None, (_entry_in(one, environ) for one in folders)), McpEntry())


def project_in(url: str) -> str | None:
    return parse_qs(url.partition("?")[2]).get("project", [None])[0]


def expand_variables(text: str, environ: Mapping[str, str] = os.environ) -> str:
    """Expand ${NAME} and ${NAME:-default}, as Claude Code does."""
    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", lambda found: environ.get(found[1]) or found[2] or "", text)


def _entry_in(folder: Path, environ: Mapping[str, str]) -> McpEntry | None:
    try:
        server = json.loads(read_text(folder / ".mcp.json"))["mcpServers"][SERVER_NAME]
        if url := expand_variables(server.get("url", ""), environ):
            return McpEntry(project_in(url), url, folder)
        words = server["args"]
        return McpEntry(str(words[words.index("--project") + 1]), None, folder)
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
