"""Our server's entry and our hooks, in a client's settings."""

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from agent_memory.clients import Client
from agent_memory.hooks import CONNECT, HOOK_COMMAND
from agent_memory.installation.destination import Destination
from agent_memory.installation.edits import File
from agent_memory.installation.hook_forms import FORM_KEYS, HookForm, as_line, is_ours, option_in
from agent_memory.installation.registry import PriorState
from agent_memory.names import SERVER_NAME, TOKEN_VARIABLE

Json = dict[str, Any]
ContainerT = TypeVar("ContainerT", dict[str, Any], list[Any])
_HELPER = "headersHelper"


def server_entry(client: Client, servers: File) -> Json | None:
    listed = child(servers, servers.content(), client.servers_key, dict)
    return child(servers, listed, SERVER_NAME, dict) if SERVER_NAME in listed else None


def installed_hooks(settings: File) -> list[str]:
    """The command or URL of each of our hooks, under whichever event."""
    return [as_line(hook) for _, _, hook in _our_hooks(settings, settings.content())]


def installed_commands(settings: File) -> list[str]:
    return [line for line in installed_hooks(settings) if not line.startswith("http://")]


def has_args(settings: File) -> bool:
    return any("args" in hook for _, _, hook in _our_hooks(settings, settings.content()))


def record_prior(client: Client, prior: PriorState, servers: File, places: list[File]) -> None:
    for file in dict.fromkeys([servers, *places]):
        record_containers(prior, file, _containers(client, file.content()))
    if (entry := server_entry(client, servers)) is not None:
        keys = {*client.server_entry("", TOKEN_VARIABLE), *entry.keys() & {"httpUrl"}} - {"headers"}
        prior.entry = {key: entry.get(key) for key in sorted(keys)}
        prior.authorization = _has_authorization(child(servers, entry, "headers", dict))
    prior.approved = _is_approved(client, places)


def record_containers(prior: PriorState, file: File, containers: Iterable[tuple[str, ...]]) -> None:
    content = file.content()
    present = (_label(file, keys) for keys in containers if lookup(content, keys) is not None)
    prior.containers = list(dict.fromkeys([*prior.containers, *present]))


def prune(file: File, content: Json, prior: PriorState, containers: Iterable[tuple[str, ...]]) -> None:
    """Give the file this content, without those of the containers that we made and that are now empty."""
    for keys in sorted(containers, key=len, reverse=True):
        if lookup(content, keys) in ({}, []) and _label(file, keys) not in prior.containers:
            del lookup(content, keys[:-1])[keys[-1]]
    file.set_content(content)


def add_server(client: Client, servers: File, destination: Destination, program: list[str]) -> None:
    content = servers.content()
    entry = child(servers, child(servers, content, client.servers_key, dict), SERVER_NAME, dict)
    ours = client.server_entry(destination.url, TOKEN_VARIABLE if destination.needs_token else None)
    headers = ours.pop("headers", None)
    entry |= ours
    # Gemini CLI's older name for the URL, which would win.
    entry.pop("httpUrl", None)
    if headers and not _has_authorization(own := child(servers, entry, "headers", dict)):
        own |= headers
    if client.has_connect_command and (_HELPER not in entry or _is_our_helper(entry)):
        words = [*program, "hook", CONNECT]
        entry[_HELPER] = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
        if destination.needs_token:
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
        ours = lookup(client.server_entry("", TOKEN_VARIABLE), ("headers", "Authorization"))
        if not prior.authorization and ours and lookup(entry, ("headers", "Authorization")) == ours:
            del entry["headers"]["Authorization"]
        restored = entry | prior.entry | ({_HELPER: None} if _is_our_helper(entry) else {})
        content[client.servers_key][SERVER_NAME] = {key: value for key, value in restored.items() if value is not None}
    prune(servers, content, prior, _containers(client, content))


def add_hooks(form: HookForm, settings: File, moved_from: Sequence[File] = ()) -> None:
    """One that is there already is brought up to date. One from another file brings the user's changes along."""
    content, wanted = settings.content(), form.groups()
    present = {event for event, _, _ in _our_hooks(settings, content)}
    for other in moved_from:
        for event, group, hook in _our_hooks(other, other.content()):
            wanted |= {event: group | {"hooks": [hook]}} if event in wanted else {}
    for event in [event for event in wanted if event not in present]:
        child(settings, child(settings, content, "hooks", dict), event, list).append(wanted[event])
    ours = {named: event for event, (named, _) in form.client.events.items()}
    for event, group, hook in _our_hooks(settings, content):
        if event in ours:
            _update(group, hook, form.hook(ours[event], option_in(as_line(hook), "max-tokens")), form.groups()[event])
    settings.set_content(content)


def approve_server(client: Client, settings: File, places: list[File]) -> None:
    if client.approval_key and not _is_approved(client, places):
        child(settings, content := settings.content(), client.approval_key, list).append(SERVER_NAME)
        settings.set_content(content)


def remove_hooks(client: Client, settings: File, prior: PriorState, which: Callable[[str], bool] = bool) -> None:
    """`which` is asked of each command or URL."""
    content = settings.content()
    if not (found := [one for one in _our_hooks(settings, content) if which(as_line(one[2]))]):
        return
    for event, group, hook in found:
        group["hooks"] = [other for other in group["hooks"] if other is not hook]
        if not group["hooks"]:
            content["hooks"][event] = [other for other in content["hooks"][event] if other is not group]
    if (key := client.approval_key) and not prior.approved:
        content[key] = [name for name in child(settings, content, key, list) if name != SERVER_NAME]
    prune(settings, content, prior, _containers(client, content))


def _is_approved(client: Client, places: list[File]) -> bool:
    key = client.approval_key
    return bool(key) and any(SERVER_NAME in child(file, file.content(), key or "", list) for file in places)


def _update(group: Json, hook: Json, new: Json, new_group: Json) -> None:
    """The user's timeout and the like stay, and so does a matcher of their own."""
    kept = {key: hook[key] for key in hook if key not in FORM_KEYS and hook.get("type") == new["type"]}
    hook.clear()
    hook |= new | kept
    tools, new_tools = (set(str(one.get("matcher")).split("|")) for one in (group, new_group))
    if len(group["hooks"]) == 1 and tools < new_tools:
        group["matcher"] = new_group["matcher"]


def _our_hooks(settings: File, content: Json) -> list[tuple[str, Json, Json]]:
    """Each with its event and its group."""
    hooks = child(settings, dict(content), "hooks", dict)
    # Gemini CLI keeps switches beside the events.
    events = (event for event in hooks if event[:1].isupper())
    groups = (
        (event, group) for event in events for group in child(settings, hooks, event, list) if isinstance(group, dict)
    )
    return [
        (event, group, hook)
        for event, group in groups
        for hook in (group["hooks"] if isinstance(group.get("hooks"), list) else ())
        if isinstance(hook, dict) and is_ours(hook)
    ]


def _is_our_helper(entry: Json) -> bool:
    return re.search(HOOK_COMMAND, str(entry.get(_HELPER))) is not None


def _has_authorization(headers: Json) -> bool:
    return any(name.lower() == "authorization" for name in headers)


def child(file: File, parent: Json, key: str, kind: type[ContainerT]) -> ContainerT:
    child = parent.setdefault(key, kind())
    if not isinstance(child, kind):
        raise file.error(f'has a "{key}" that is not {"an object" if kind is dict else "an array"}')
    return child


def lookup(content: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        content = content.get(key) if isinstance(content, dict) else None
    return content


def _label(file: File, keys: tuple[str, ...]) -> str:
    return " ".join([file.path.name, *keys])


def _containers(client: Client, content: Json) -> list[tuple[str, ...]]:
    """Those that we may add the server and the hooks to."""
    hooks = content.get("hooks")
    events = [("hooks", event) for event in hooks if event[:1].isupper()] if isinstance(hooks, dict) else []
    ours = [(client.servers_key, SERVER_NAME, "headers"), (client.servers_key,), (client.approval_key or "",)]
    return [*ours, *events, ("hooks",)]
