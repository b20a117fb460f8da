"""`doctor` in a repository: its hooks, its server's entry, its project, and its capture."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from agent_memory import hooks, operations
from agent_memory.capture import cursors, uncaptured
from agent_memory.capture.turns import new_turns
from agent_memory.checkout.git import Git
from agent_memory.checkout.mcp_json import expand_variables
from agent_memory.checkout.projects import belongs_to, find_project
from agent_memory.checkout.repository import find_repository, read_text
from agent_memory.clients import CLIENTS, Client
from agent_memory.clients.transcript import modified_at
from agent_memory.errors import AgentMemoryError
from agent_memory.hooks import autostart
from agent_memory.hooks.event import is_off
from agent_memory.hooks.remote import run_remotely
from agent_memory.hooks.transport import (
    Deadline,
    PortTakenError,
    address_of,
    is_listening,
    local_port,
    local_url,
    relay_port,
)
from agent_memory.hooks.watching import consent_file
from agent_memory.installation import settings as entries
from agent_memory.installation.edits import File
from agent_memory.installation.hook_forms import option_in
from agent_memory.installation.target import Target
from agent_memory.memory.admin.status import probe_port
from agent_memory.memory.context import Context, Here
from agent_memory.names import CAPTURE_VARIABLE, TOKEN_VARIABLE
from agent_memory.schemas.admin import Check
from agent_memory.schemas.base import pluralize
from agent_memory.sockets import is_own_listener
from agent_memory.store.queries import candidates, integrity

_SERVER_SECONDS = _GIT_SECONDS = 5
Verdict = tuple[Literal["ok", "warn", "fail"], str]


def check_repository(ctx: Context, here: Here, *, has_store: bool) -> list[Check]:
    checks: list[Check] = []
    for client in CLIENTS.values():
        try:
            checks += _check_client(ctx, here, client, has_store)
        except (AgentMemoryError, OSError) as error:
            checks.append(Check(name="hooks", verdict="fail", detail=str(error)))
    if not checks:
        has_plugin = '"agent-memory@' in read_text(str(Path(CLIENTS["claude"].home(), "settings.json")))
        found: Verdict = ("warn", "No client has our hooks here. Run `agent-memory install`.")
        checks.append(_named("hooks", ("ok", "Claude Code has the plugin's hooks.") if has_plugin else found))
    if repository := find_repository(here.folder):
        checks.append(_named("git", _check_git(repository.root)))
    return [*checks, _named("project", _check_project(ctx, here, has_store))]


def _check_git(root: str) -> Verdict:
    if problem := Git(root, _GIT_SECONDS).problem():
        return "fail", f"Git cannot read {root}, so no commit is learnt and no note is marked stale. {problem}"
    return "ok", "Git can read this repository."


def _check_client(ctx: Context, here: Here, client: Client, has_store: bool) -> Iterator[Check]:
    """The repository's own hooks, or else the user's."""
    for target in (Target(client, Path(here.folder)), Target(client)):
        files = [file for file in target.hook_files() if "agent" in (file.text or "")]
        # The local settings come last, and are the ones that suit this machine.
        if commands := next(filter(None, map(entries.installed_commands, reversed(files))), None):
            break
    else:
        return
    options = f" --client {client.name}" * (client.name != "claude") + " --user" * (not target.root)
    fix = f"Run `agent-memory install{options}`."
    found = find_project(Path(here.folder))
    url = option_in(commands[0], "url") or found.url or local_url(ctx.settings.port)
    if client.plugin_file and not (plugin := target.home / client.plugin_file).exists():
        yield _named("hooks", ("fail", f"{client.title}'s hooks cannot run: {plugin} is gone. {fix}"))
    elif any(f"{hooks.PATH}?event=" in (file.text or "") for file in files) and target.is_read_by_copilot():
        yield _named("hooks", ("warn", f"Copilot CLI refuses {client.title}'s settings here for our http hooks. {fix}"))
    else:
        yield _named("hooks", _check_hooks(client, files, commands, local_port(url) or relay_port(), fix))
    entry = entries.server_entry(client, target.servers_file())
    listed = expand_variables(str((entry or {}).get("url") or (entry or {}).get("httpUrl") or url))
    if entry is None:
        yield _named("entry", ("fail", f"{target.servers_file().path} does not name the server. {fix}"))
    elif address_of(listed) != address_of(url):
        yield _named("entry", ("fail", f"The tools use {listed}, and the hooks {url}. {fix}"))
    else:
        yield _named("entry", _check_server(ctx, url, found.name, has_store, starts=" --start" in commands[0]))
    since = max(file.path.stat().st_mtime for file in files)
    yield _named("capture", _check_capture(client, here, url, found.name, commands, since))


def _check_hooks(client: Client, files: Sequence[File], commands: Sequence[str], port: int, fix: str) -> Verdict:
    if (has_args := any(map(entries.has_args, files))) and not client.takes_args:
        return "fail", f"{client.title} ignores the `args` of our hooks, which then block every prompt. {fix}"
    for command in commands:
        if missing := _missing_program(command):
            return "fail", f"{client.title}'s hooks cannot run: {missing} is gone, or is not on the PATH. {fix}"
    if any(file.content().get("disableAllHooks") for file in files):
        return "fail", f"{client.title} runs no hooks, as its settings have disableAllHooks. Take that out."
    lines = [line for file in files for line in entries.installed_hooks(file)]
    if any(line.startswith("http://") and f":{port}/" not in line for line in lines):
        return "fail", f"{client.title}'s hooks for tool calls do not use the server's port, {port}. {fix}"
    if not all(" --start" in line and (has_args or line.endswith(hooks.NEVER_FAIL)) for line in commands):
        return "warn", f"{client.title}'s hooks are out of date. {fix}"
    if absent := [one for one in client.events if not re.search(rf"(?: hook |event=){one}\b", " ".join(lines))]:
        return "warn", f"{client.title} has no hook of ours for {', '.join(absent)}. {fix}"
    return "ok", f"{client.title}'s hooks can run."


def _missing_program(command: str) -> str | None:
    """The command is not tried, since a repository's settings may be a stranger's."""
    if command.startswith("& '"):
        # PowerShell doubles a quote inside quotes.
        command = re.sub("([‘’‚‛])\\1", r"\1", command).replace("''", "'\"'\"'")
    try:
        words = shlex.split(expand_variables(command).replace("\\", "/"))
    except ValueError:
        return command
    program = os.path.expandvars(
        Path(next((word for word in words if "=" not in word and word != "&"), command)).expanduser()
    )
    if not (found := shutil.which(program)):
        return program
    with Path(found).open("rb") as script:
        interpreter = re.match(rb"#!\s*(/\S+)", script.readline(1000))
    return os.fsdecode(interpreter[1]) if interpreter and not shutil.which(interpreter[1]) else None


def _check_server(ctx: Context, url: str, project: str, has_store: bool, *, starts: bool) -> Verdict:
    port, address = local_port(url), address_of(url)
    is_up = is_listening(port or relay_port())
    if is_up and not is_own_listener(port or relay_port()):
        return "fail", str(PortTakenError(port or relay_port()))
    if port and not is_up:
        if not starts:
            return "fail", f"Nothing answers at {address}. Start that server: `agent-memory serve`."
        last = read_text(autostart.log_file(port)).strip().rpartition("\n")[2]
        if " ERROR " in last:
            return "warn", f"The server is not running, and the last line of {autostart.log_file(port)} is: {last}"
        return "ok", f"No server is running. The next session starts one, with its log in {autostart.log_file(port)}."
    try:
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        run_remotely(url, token, Deadline(_SERVER_SECONDS), operations.RECALL_AT_START, {"project": project})
    except AgentMemoryError as error:
        return "fail", str(error)
    if port is not None and has_store:
        with integrity.temporary_marker(ctx.store) as marker:
            health = probe_port(port, marker).health
        if not health.get("mark_seen"):
            return "fail", f"The server at {address} uses {health.get('store')}, and this shell another store."
    return "ok", f"{address} answers for the project {project}."


def _check_capture(
    client: Client, here: Here, url: str, project: str, commands: Sequence[str], since: float
) -> Verdict:
    if not any(" --capture" in command for command in commands) or not (local_port(url) or consent_file(url).exists()):
        return "ok", f"{client.title}'s sessions are not captured. `agent-memory install --capture` switches that on."
    if is_off(CAPTURE_VARIABLE):
        return "ok", f"{CAPTURE_VARIABLE} switches capture off."
    scope = f"{address_of(url)} {project}"
    if waiting := sum(_waiting_turns(cursor) for cursor in cursors.behind(scope) if cursor.client == client.name):
        return "warn", (
            f"{pluralize(waiting, 'turn')} of {client.title} could not be captured yet. "
            "The next session catches up, and so does `agent-memory learn`."
        )
    own = [path for path, folder in client.transcripts([here.folder]) if belongs_to(folder, [here.folder])]
    newest = max(own, key=modified_at, default=None)
    is_known = newest and (cursors.Cursor.of(scope, newest).path or uncaptured.first_capturable(newest))
    if newest and not is_known and modified_at(newest) > since:
        return "warn", f"No hook saw {client.title}'s last session here. At the repository's root, {client.next_step}"
    return "ok", f"Capture is keeping up with {client.title}."


def _waiting_turns(cursor: cursors.Cursor) -> int:
    return sum(bool(turn.get("answer")) for turn in new_turns(cursor, lambda path: path))


def _check_project(ctx: Context, here: Here, has_store: bool) -> Verdict:
    if not local_port(find_project(Path(here.folder)).url or local_url(ctx.settings.port)):
        return "ok", f"This repository's project is {here.project}, on a server that needs a token."
    if has_store:
        with ctx.read() as tx:
            if candidates.has_project(tx, here.project):
                return "ok", f"This repository's project, {here.project}, has memories."
    return "warn", (
        f"This repository's project, {here.project}, has no memories. `agent-memory learn` fills it, "
        "and `agent-memory project` lists the others."
    )


def _named(name: str, found: Verdict) -> Check:
    return Check(name=name, verdict=found[0], detail=found[1])
