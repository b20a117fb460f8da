"""Claude Code's settings: where its files are, and our server entry and hooks in them."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from agent_memory.checkout.repository import Repository, find_repository
from agent_memory.clients.edits import File
from agent_memory.clients.endpoint import Endpoint
from agent_memory.clients.registry import PriorState
from agent_memory.errors import InvalidInputError
from agent_memory.hooks import EVENTS, FILE_TOOLS, HOOK_COMMAND, SERVER_NAME, TOKEN_VARIABLE

Json = dict[str, Any]
ContainerT = TypeVar("ContainerT", dict[str, Any], list[Any])
_SERVERS = "mcpServers"
_APPROVED = "enabledMcpjsonServers"
# Claude Code expands the variable, so the token itself is in no file.
_BEARER = f"Bearer ${{{TOKEN_VARIABLE}}}"
# A hook ends itself within 2 s. This is for an interpreter that cannot even start.
_HOOK_TIMEOUT_SECONDS = 10
_CONTAINERS = (
    (_SERVERS,),
    (_SERVERS, SERVER_NAME, "headers"),
    (_APPROVED,),
    *(("hooks", e) for e in EVENTS),
    ("hooks",),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class ClaudePaths:
    # The .claude folder.
    home: Path
    servers: Path
    # In the order of preference.
    instructions: tuple[Path, ...]
    # None for the user's own settings.
    root: Path | None = None
    repository: Repository | None = None

    @property
    def settings(self) -> Path:
        return self.home / "settings.json"

    @property
    def agents(self) -> Path:
        return self.home / "agents"


def user_paths() -> ClaudePaths:
    moved = os.environ.get("CLAUDE_CONFIG_DIR")
    home = Path(moved).expanduser().absolute() if moved else Path.home() / ".claude"
    return ClaudePaths(
        home=home, servers=(home if moved else Path.home()) / ".claude.json", instructions=(home / "CLAUDE.md",)
    )


def repository_paths(folder: Path) -> ClaudePaths:
    """Those of the repository that holds the folder, or else of the folder itself."""
    repository = find_repository(str(folder))
    root = Path(repository.root) if repository else folder.resolve()
    if root == Path.home().resolve():
        raise InvalidInputError("This is your home folder. Run this in a repository, or add --user for all of them.")
    home = root / ".claude"
    instructions = (root / "CLAUDE.md", home / "CLAUDE.md", root / "AGENTS.md")
    return ClaudePaths(
        home=home, servers=root / ".mcp.json", instructions=instructions, root=root, repository=repository
    )


def server_entry(servers: File) -> Json | None:
    listed = _child(servers, servers.json(), _SERVERS, dict)
    return _child(servers, listed, SERVER_NAME, dict) if SERVER_NAME in listed else None


def has_hooks(settings: File) -> bool:
    hooks = _child(settings, settings.json(), "hooks", dict)
    return any(_is_ours(hook) for event in EVENTS for hook in _handlers(_child(settings, hooks, event, list)))


def record_prior(prior: PriorState, servers: File, settings: File) -> None:
    for file in (servers, settings):
        content = file.json()
        prior.containers += [_label(file, keys) for keys in _CONTAINERS if _lookup(content, keys) is not None]
    if (entry := server_entry(servers)) is not None:
        prior.entry = {key: entry.get(key) for key in ("type", "url")}
        prior.authorization = _has_authorization(_child(servers, entry, "headers", dict))
    prior.approved = SERVER_NAME in _child(settings, settings.json(), _APPROVED, list)


def add_server(servers: File, endpoint: Endpoint) -> None:
    content = servers.json()
    entry = _child(servers, _child(servers, content, _SERVERS, dict), SERVER_NAME, dict)
    entry |= {"type": "http", "url": endpoint.url}
    if endpoint.needs_token and not _has_authorization(headers := _child(servers, entry, "headers", dict)):
        headers["Authorization"] = _BEARER
    servers.set_json(content)


def remove_server(servers: File, prior: PriorState) -> None:
    entry = server_entry(servers)
    if entry is None or "command" in entry:
        return
    content = servers.json()
    if prior.entry is None:
        del content[_SERVERS][SERVER_NAME]
    else:
        if not prior.authorization and _lookup(entry, ("headers", "Authorization")) == _BEARER:
            del entry["headers"]["Authorization"]
        restored = entry | prior.entry
        content[_SERVERS][SERVER_NAME] = {key: value for key, value in restored.items() if value is not None}
    _prune(servers, content, prior)


def add_hooks(settings: File, program: list[str], options: list[str], *, approve: bool) -> None:
    content = settings.json()
    hooks = _child(settings, content, "hooks", dict)
    for event in EVENTS:
        groups = _child(settings, hooks, event, list)
        if ours := [hook for hook in _handlers(groups) if _is_ours(hook)]:
            # The user's timeout and the like stay, and so does a budget that they gave.
            budget = re.findall(r"--max-tokens[ =](\d+)", _command_line(ours[0]))
            command = _command([*program, "hook", event, *options, *(["--max-tokens", *budget[:1]] if budget else [])])
            if "args" not in command:
                ours[0].pop("args", None)
            ours[0] |= command
        else:
            command = _command([*program, "hook", event, *options])
            matcher = {"matcher": "|".join(FILE_TOOLS)} if event == "PreToolUse" else {}
            groups.append(matcher | {"hooks": [{"type": "command", **command, "timeout": _HOOK_TIMEOUT_SECONDS}]})
    if approve and SERVER_NAME not in (approved := _child(settings, content, _APPROVED, list)):
        approved.append(SERVER_NAME)
    settings.set_json(content)


def remove_hooks(settings: File, prior: PriorState) -> None:
    if not has_hooks(settings):
        return
    content = settings.json()
    for event in EVENTS:
        groups = _child(settings, content["hooks"], event, list)
        for group in [group for group in groups if any(map(_is_ours, _handlers([group])))]:
            group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
            if not group["hooks"]:
                groups[:] = [other for other in groups if other is not group]
    if not prior.approved:
        content[_APPROVED] = [name for name in _child(settings, content, _APPROVED, list) if name != SERVER_NAME]
    _prune(settings, content, prior)


def _command(words: list[str]) -> Json:
    line = shlex.join(words)
    # Windows may run it in either of two shells, which quote differently. With `args` it uses none.
    if os.name == "nt" and line != " ".join(words):
        return {"command": words[0], "args": words[1:]}
    return {"command": line}


def _command_line(hook: Json) -> str:
    arguments = hook.get("args")
    return " ".join(map(str, [hook.get("command"), *(arguments if isinstance(arguments, list) else ())]))


def _is_ours(hook: Any) -> bool:
    return isinstance(hook, dict) and re.search(HOOK_COMMAND, _command_line(hook)) is not None


def _handlers(groups: list[Any]) -> list[Any]:
    lists = [group.get("hooks") for group in groups if isinstance(group, dict)]
    return [hook for hooks in lists if isinstance(hooks, list) for hook in hooks]


def _has_authorization(headers: Json) -> bool:
    return any(name.lower() == "authorization" for name in headers)


def _child(file: File, parent: Json, key: str, kind: type[ContainerT]) -> ContainerT:
    child = parent.setdefault(key, kind())
    if not isinstance(child, kind):
        raise file.error(f'has a "{key}" that is not a JSON {"object" if kind is dict else "array"}')
    return child


def _lookup(content: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        content = content.get(key) if isinstance(content, dict) else None
    return content


def _label(file: File, keys: tuple[str, ...]) -> str:
    return " ".join([file.path.name, *keys])


def _prune(file: File, content: Json, prior: PriorState) -> None:
    for keys in _CONTAINERS:
        if _lookup(content, keys) in ({}, []) and _label(file, keys) not in prior.containers:
            del _lookup(content, keys[:-1])[keys[-1]]
    file.set_json(content)
