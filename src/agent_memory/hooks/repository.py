"""From a folder to its repository, its project and its server, by reading files: to run git would take too long."""

# ruff: noqa: PTH110, PTH111, PTH112, PTH113, PTH118, PTH119, PTH120, PTH123, PTH208
import json
import os
import re

from agent_memory.hooks import HOOK_COMMAND, SERVER_NAME

_DEFAULT_PORT = 8765
_GLOBAL_NAME = "global"


class Repository:
    def __init__(self, root: str) -> None:
        self.root = root
        marker = os.path.join(root, ".git")
        # In a worktree or a submodule, .git is a file that names the real folder. Only a worktree's has a commondir.
        own = os.path.join(root, _read(marker).removeprefix("gitdir:").strip()) if os.path.isfile(marker) else marker
        self._own_folder = own
        shared = _read(os.path.join(own, "commondir")).strip()
        self.git_folder = os.path.realpath(os.path.join(own, shared))
        hidden = os.path.basename(self.git_folder).startswith(".")
        self.main = root if not shared else os.path.dirname(self.git_folder) if hidden else self.git_folder

    @property
    def name(self) -> str:
        return folder_project(self.main.removesuffix(".git"))

    @property
    def branch(self) -> str | None:
        head = _read(os.path.join(self._own_folder, "HEAD")).strip()
        return head.removeprefix("ref: refs/heads/") if head.startswith("ref: refs/heads/") else None

    def relative_path(self, file: str) -> str | None:
        """From the root of this worktree or of another of this repository. None for a file outside them."""
        file = os.path.join(os.path.realpath(os.path.dirname(file)), os.path.basename(file))
        nearest = find_repository(os.path.dirname(file))
        root = nearest.root if nearest and nearest.git_folder == self.git_folder else self.root
        inside = os.path.normcase(file).startswith(os.path.normcase(os.path.join(root, "")))
        return file[len(root) :].lstrip(os.sep).replace(os.sep, "/") if inside else None

    def worktrees(self) -> list[str]:
        listed = os.path.join(self.git_folder, "worktrees")
        folders = [os.path.join(listed, name) for name in os.listdir(listed)] if os.path.isdir(listed) else []
        markers = [os.path.join(folder, _read(os.path.join(folder, "gitdir")).strip()) for folder in sorted(folders)]
        return [self.main, *map(os.path.dirname, markers)]


def folder_project(folder: str) -> str:
    name = os.path.basename(folder).strip().casefold()
    return f"{name}-repo" if name in (_GLOBAL_NAME, "") else name


def find_repository(folder: str) -> Repository | None:
    """A home folder that is kept in git does not make one project of everything in it."""
    home = os.path.realpath(os.path.expanduser("~"))
    roots = (root for root in _ancestors(folder) if root != home and os.path.exists(os.path.join(root, ".git")))
    return next(map(Repository, roots), None)


def installed_entry(folder: str, repository: Repository | None) -> tuple[str | None, str | None]:
    """The project and URL in the nearest .mcp.json. One that is not committed is in a single worktree only."""
    folders = _ancestors(folder)
    if repository:
        folders = folders[: folders.index(repository.root) + 1] + repository.worktrees()
    for candidate in folders:
        try:
            entry = json.loads(_read(os.path.join(candidate, ".mcp.json")))["mcpServers"][SERVER_NAME]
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
    return project or project_in(url) or (repository.name if repository else _GLOBAL_NAME), url


def has_own_hooks(folder: str) -> bool:
    """Claude Code reads a project's settings only in the folder that it starts in."""
    settings = _read(os.path.join(folder, ".claude", "settings.json"))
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


def _ancestors(folder: str) -> list[str]:
    folders = [os.path.realpath(folder)]
    while (parent := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(parent)
    return folders


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="surrogateescape").removeprefix("\ufeff")
    except OSError:
        return ""
