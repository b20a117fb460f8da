"""Our server's entry and our hooks, in a client's settings."""

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from agent_memory.clients import Client
from agent_memory.hooks import CONNECT, HOOK_COMMAND, SERVER_NAME, TOKEN_VARIABLE
from agent_memory.installation.edits import File
from agent_memory.installation.endpoint import Endpoint
from agent_memory.installation.registry import PriorState

Json = dict[str, Any]
ContainerT = TypeVar("ContainerT", dict[str, Any], list[Any])
_HELPER = "headersHelper"
# A hook ends itself within 2 s, or 14 s if it starts the server. This is for an interpreter that cannot even start.
_HOOK_TIMEOUT_SECONDS = 20
_RELEASED_TIMEOUT_SECONDS = 10


def server_entry(client: Client, servers: File) -> Json | None:
    listed = _child(servers, servers.content(), client.servers_key, dict)
    return _child(servers, listed, SERVER_NAME, dict) if SERVER_NAME in listed else None


def installed_commands(settings: File) -> list[str]:
    """Those of our hooks, under whichever event."""
    return [command_line(hook) for _, _, hook in _our_hooks(settings, settings.content())]


def record_prior(client: Client, prior: PriorState, servers: File, settings: File) -> None:
    for file in {servers: None, settings: None}:
        content = file.content()
        prior.containers += [_label(file, keys) for keys in _containers(client, content)]
    if (entry := server_entry(client, servers)) is not None:
        keys = {*client.server_entry("", TOKEN_VARIABLE), *entry.keys() & {"httpUrl"}} - {"headers"}
        prior.entry = {key: entry.get(key) for key in sorted(keys)}
        prior.authorization = _has_authorization(_child(servers, entry, "headers", dict))
    if client.approval_key:
        prior.approved = SERVER_NAME in _child(settings, settings.content(), client.approval_key, list)


def add_server(client: Client, servers: File, endpoint: Endpoint, program: list[str]) -> None:
    content = servers.content()
    entry = _child(servers, _child(servers, content, client.servers_key, dict), SERVER_NAME, dict)
    ours = client.server_entry(endpoint.url, TOKEN_VARIABLE if endpoint.needs_token else None)
    headers = ours.pop("headers", None)
    entry |= ours
    # Gemini CLI's older name for the URL, which would win.
    entry.pop("httpUrl", None)
    if headers and not _has_authorization(own := _child(servers, entry, "headers", dict)):
        own |= headers
    if client.has_connect_command and (_HELPER not in entry or _is_our_helper(entry)):
        words = [*program, "hook", CONNECT]
        entry[_HELPER] = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
        if endpoint.needs_token:
            del entry[_HELPER]
    servers.set_content(content)


def remove_server(client: Client, servers: File, prior: PriorState) -> None:
    entry = server_entry(client, servers)
    if entry is None or "command" in entry:
        return
    content = servers.content()
    if prior.entry is None:
        del content[client.servers_key][SERVER_NAME]
    else:
        ours = _lookup(client.server_entry("", TOKEN_VARIABLE), ("headers", "Authorization"))
        if not prior.authorization and ours and _lookup(entry, ("headers", "Authorization")) == ours:
            del entry["headers"]["Authorization"]
        restored = entry | prior.entry | ({_HELPER: None} if _is_our_helper(entry) else {})
        content[client.servers_key][SERVER_NAME] = {key: value for key, value in restored.items() if value is not None}
    _prune(client, servers, content, prior)


def hook_groups(client: Client, program: list[str], options: list[str]) -> dict[str, Json]:
    """Under the client's name for each event."""
    groups = {}
    for event, (named, tools) in client.events.items():
        # Only an entry that serves every repository needs to be told the project.
        if event == "PreToolUse" and client.own_tools and {"--user", "--plugin"}.intersection(options):
            tools = f"{tools}|{client.own_tools}"
        hook = {"type": "command", **_command([*program, "hook", event, *options])}
        hook["timeout"] = _HOOK_TIMEOUT_SECONDS * client.timeout_units_per_second
        groups[named] = ({"matcher": tools} if tools else {}) | {"hooks": [hook]}
    return groups


def add_hooks(client: Client, places: list[File], program: list[str], options: list[str]) -> None:
    """One that is there already is brought up to date where it stands. The others join it, or go to the first place."""
    wanted = hook_groups(client, program, options)
    missing = dict(wanted)
    for settings in places:
        content = settings.content()
        for event, group, hook in _our_hooks(settings, content):
            if event in wanted:
                _update(group, hook, wanted[event])
                missing.pop(event, None)
        settings.set_content(content)
    settings = next(filter(installed_commands, places), places[0])
    content = settings.content()
    for event, group in missing.items():
        _child(settings, _child(settings, content, "hooks", dict), event, list).append(group)
    settings.set_content(content)


def approve_server(client: Client, places: list[File]) -> None:
    if key := client.approval_key:
        if any(SERVER_NAME in _child(settings, settings.content(), key, list) for settings in places):
            return
        settings = next(filter(installed_commands, places), places[0])
        _child(settings, content := settings.content(), key, list).append(SERVER_NAME)
        settings.set_content(content)


def remove_hooks(client: Client, settings: File, prior: PriorState, which: Callable[[str], bool] = bool) -> None:
    """`which` is asked of each command."""
    content = settings.content()
    if not (found := [one for one in _our_hooks(settings, content) if which(command_line(one[2]))]):
        return
    for event, group, hook in found:
        group["hooks"] = [other for other in group["hooks"] if other is not hook]
        if not group["hooks"]:
            content["hooks"][event] = [other for other in content["hooks"][event] if other is not group]
    if (key := client.approval_key) and not prior.approved:
        content[key] = [name for name in _child(settings, content, key, list) if name != SERVER_NAME]
    _prune(client, settings, content, prior)


def command_line(hook: Json) -> str:
    arguments = hook.get("args")
    if isinstance(arguments, list):
        return shlex.join(map(str, [hook.get("command"), *arguments]))
    return str(hook.get("command"))


def _update(group: Json, hook: Json, wanted: Json) -> None:
    """The user's timeout and the like stay, and so does a budget that they gave."""
    new = dict(wanted["hooks"][0])
    if budget := re.findall(r"--max-tokens[ =](\d+)", command_line(hook)):
        new |= _command([*shlex.split(command_line(new)), "--max-tokens", budget[0]])
    if hook.get("timeout") != _RELEASED_TIMEOUT_SECONDS:
        del new["timeout"]
    if "args" not in new:
        hook.pop("args", None)
    hook |= new
    if len(group["hooks"]) == 1 and str(wanted.get("matcher")).startswith(f"{group.get('matcher')}|"):
        group["matcher"] = wanted["matcher"]


def _our_hooks(settings: File, content: Json) -> list[tuple[str, Json, Json]]:
    """Each with its event and its group."""
    hooks = _child(settings, dict(content), "hooks", dict)
    # Gemini CLI keeps switches beside the events.
    events = (event for event in hooks if event[:1].isupper())
    groups = (
        (event, group) for event in events for group in _child(settings, hooks, event, list) if isinstance(group, dict)
    )
    return [
        (event, group, hook)
        for event, group in groups
        for hook in (group["hooks"] if isinstance(group.get("hooks"), list) else ())
        if isinstance(hook, dict) and re.search(HOOK_COMMAND, command_line(hook))
    ]


def _command(words: list[str]) -> Json:
    line = shlex.join(words)
    # Windows may run it in either of two shells, which quote differently. With `args` it uses none.
    if os.name == "nt" and line != " ".join(words):
        return {"command": words[0], "args": words[1:]}
    return {"command": line}


def _is_our_helper(entry: Json) -> bool:
    return re.search(HOOK_COMMAND, str(entry.get(_HELPER))) is not None


def _has_authorization(headers: Json) -> bool:
    return any(name.lower() == "authorization" for name in headers)


def _child(file: File, parent: Json, key: str, kind: type[ContainerT]) -> ContainerT:
    child = parent.setdefault(key, kind())
    if not isinstance(child, kind):
        raise file.error(f'has a "{key}" that is not {"an object" if kind is dict else "an array"}')
    return child


def _lookup(content: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        content = content.get(key) if isinstance(content, dict) else None
    return content


def _label(file: File, keys: tuple[str, ...]) -> str:
    return " ".join([file.path.name, *keys])


def _containers(client: Client, content: Json) -> Iterator[tuple[str, ...]]:
    """Those that exist and that we may add to, the inner ones first."""
    hooks = content.get("hooks")
    events = [("hooks", event) for event in hooks if event[:1].isupper()] if isinstance(hooks, dict) else []
    ours = [(client.servers_key, SERVER_NAME, "headers"), (client.servers_key,), (client.approval_key or "",)]
    return (keys for keys in (*ours, *events, ("hooks",)) if _lookup(content, keys) is not None)


def _prune(client: Client, file: File, content: Json, prior: PriorState) -> None:
    for keys in _containers(client, content):
        if _lookup(content, keys) in ({}, []) and _label(file, keys) not in prior.containers:
            del _lookup(content, keys[:-1])[keys[-1]]
    file.set_content(content)
