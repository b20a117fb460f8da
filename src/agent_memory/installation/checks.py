"""`doctor` in a repository: its hooks, its server's entry, its project, and its capture."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from agent_memory.capture import cursors
from agent_memory.capture.reading import Reading
from agent_memory.checkout.mcp_json import expand_variables
from agent_memory.checkout.projects import belongs_to, find_project
from agent_memory.checkout.repository import read_text
from agent_memory.clients import CLIENTS, Client
from agent_memory.errors import AgentMemoryError
from agent_memory.hooks import BRIEF_METHOD, CAPTURE_VARIABLE, RefusedError, autostart
from agent_memory.hooks.capturing import is_allowed
from agent_memory.hooks.context import is_off
from agent_memory.hooks.project import local_url
from agent_memory.hooks.transport import Deadline, Server
from agent_memory.installation import settings as entries
from agent_memory.installation.edits import File
from agent_memory.installation.plan import Target
from agent_memory.memory.admin.status import probe_port
from agent_memory.memory.context import Context, Here
from agent_memory.schemas.admin import Check
from agent_memory.schemas.base import pluralize
from agent_memory.store.queries import candidates, integrity

_SERVER_SECONDS = 5
Verdict = tuple[Literal["ok", "warn", "fail"], str]


def check_repository(ctx: Context, here: Here, *, has_store: bool) -> list[Check]:
    checks: list[Check] = []
    for client in CLIENTS.values():
        try:
            checks += _check_client(ctx, here, client, has_store)
        except AgentMemoryError as error:
            checks.append(Check(name="hooks", verdict="fail", detail=str(error)))
    if not checks:
        has_plugin = '"agent-memory@' in read_text(str(Path(CLIENTS["claude"].home(), "settings.json")))
        found: Verdict = ("warn", "No client has our hooks here. Run `agent-memory install`.")
        checks.append(_named("hooks", ("ok", "Claude Code has the plugin's hooks.") if has_plugin else found))
    return [*checks, _named("project", _check_project(ctx, here, has_store))]


def _check_client(ctx: Context, here: Here, client: Client, has_store: bool) -> Iterator[Check]:
    """The repository's own hooks, or else the user's."""
    for target in (Target(client, Path(here.folder)), Target(client)):
        files = [file for file in target.hook_files() if "agent" in (file.text or "")]
        if commands := [command for file in files for command in entries.installed_commands(file)]:
            break
    else:
        return
    mend = (
        f"`agent-memory install{f' --client {client.name}' * (client.name != 'claude')}{' --user' * (not target.root)}`"
    )
    yield _named("hooks", _check_hooks(client, files, commands, mend))
    entry = entries.server_entry(client, target.servers_file())
    given = re.search(r"--url[ =]['\"]?([^\s'\"]+)", commands[0])
    found = find_project(Path(here.folder))
    project, url = found.name, given[1] if given else found.url or local_url(ctx.settings.port)
    server = Server(url, Deadline(_SERVER_SECONDS))
    listed = expand_variables(str((entry or {}).get("url") or (entry or {}).get("httpUrl") or url))
    if entry is None:
        yield _named("entry", ("fail", f"{target.servers_file().path} does not name the server. Run {mend}."))
    elif listed.partition("?")[0].rstrip("/") != server.address:
        yield _named("entry", ("fail", f"The tools use {listed}, and the hooks {url}. Run {mend}."))
    else:
        yield _named("entry", _check_server(ctx, server, project, has_store, starts=" --start" in commands[0]))
    since = max(file.path.stat().st_mtime for file in files)
    yield _named("capture", _check_capture(client, here, server, project, commands, since))


def _check_hooks(client: Client, files: Sequence[File], commands: Sequence[str], mend: str) -> Verdict:
    for command in commands:
        if missing := _missing_program(command):
            return "fail", f"{client.title}'s hooks cannot run: {missing} is gone, or is not on the PATH. Run {mend}."
    if any(file.content().get("disableAllHooks") for file in files):
        return "fail", f"{client.title} runs no hooks, as its settings have disableAllHooks. Take that out."
    present = {event for event in client.events for command in commands if re.search(rf" hook {event}\b", command)}
    if not any(" --start" in command for command in commands):
        return "warn", f"{client.title}'s hooks are of an earlier release, and start no server. Run {mend}."
    if absent := [event for event in client.events if event not in present]:
        return "warn", f"{client.title} has no hook of ours for {', '.join(absent)}. Run {mend}."
    return "ok", f"{client.title}'s hooks can run."


def _missing_program(command: str) -> str | None:
    """The command is not tried, since a repository's settings may be a stranger's."""
    try:
        words = shlex.split(expand_variables(command).replace("\\", "/"))
    except ValueError:
        return command
    program = os.path.expandvars(Path(next((word for word in words if "=" not in word), command)).expanduser())
    if not (found := shutil.which(program)):
        return program
    with Path(found).open("rb") as script:
        interpreter = re.match(rb"#!\s*(/\S+)", script.readline(1000))
    return os.fsdecode(interpreter[1]) if interpreter and not shutil.which(interpreter[1]) else None


def _check_server(ctx: Context, server: Server, project: str, has_store: bool, *, starts: bool) -> Verdict:
    port = server.own_port
    try:
        # As a hook of this release asks, which an older server refuses.
        server.ask(BRIEF_METHOD, project=project, recap="last")
    except ConnectionRefusedError:
        if port is None or not starts:
            return "fail", f"Nothing answers at {server.address}. Start that server: `agent-memory serve`."
        last = read_text(autostart.log_file(port)).strip().rpartition("\n")[2]
        if " ERROR " in last:
            return "warn", f"The server is not running, and the last line of {autostart.log_file(port)} is: {last}"
        return "ok", f"No server is running. The next session starts one, with its log in {autostart.log_file(port)}."
    except RefusedError as refusal:
        is_older = "Unknown argument" in str(refusal) or "Method not found" in str(refusal)
        return "fail", "The server is of an earlier release. Restart it." if is_older else str(refusal)
    except OSError as error:
        return "fail", f"{server.address} cannot be used: {error}. Check the URL, and what has that port."
    if port is not None and has_store:
        with integrity.temporary_marker(ctx.store) as marker:
            health = probe_port(port, marker).health
        if not health.get("mark_seen"):
            return "fail", f"The server at {server.address} uses {health.get('store')}, and this shell another store."
    return "ok", f"{server.address} answers for the project {project}."


def _check_capture(
    client: Client, here: Here, server: Server, project: str, commands: Sequence[str], since: float
) -> Verdict:
    if not any(" --capture" in command for command in commands) or not is_allowed(server):
        return "ok", f"{client.title}'s sessions are not captured. `agent-memory install --capture` switches that on."
    if is_off(CAPTURE_VARIABLE):
        return "ok", f"{CAPTURE_VARIABLE} switches capture off."
    scope = f"{server.address} {project}"
    if waiting := sum(
        _waiting_turns(client, cursor) for cursor in cursors.behind(scope) if cursor.client == client.name
    ):
        return "warn", (
            f"{pluralize(waiting, 'turn')} of {client.title} could not be captured yet. "
            "The next session catches up, and so does `agent-memory learn`."
        )
    own = [path for path, folder in client.transcripts([here.folder]) if belongs_to(folder, [here.folder])]
    newest = max(own, key=os.path.getmtime, default=None)
    is_known = newest and (cursors.Cursor.of(scope, newest).path or cursors.first_capturable(newest))
    if newest and not is_known and Path(newest).stat().st_mtime > since:
        return "warn", f"No hook saw {client.title}'s last session here. At the repository's root, {client.next_step}"
    return "ok", f"Capture is keeping up with {client.title}."


def _waiting_turns(client: Client, cursor: cursors.Cursor) -> int:
    turns = Reading(client, cursor.path, cursor.folder).finished_turns(cursor.start)
    return sum(turn.key != cursor.sent.rpartition(" ")[0] and not turn.is_command for turn in turns)


def _check_project(ctx: Context, here: Here, has_store: bool) -> Verdict:
    if Server(find_project(Path(here.folder)).url or local_url(ctx.settings.port), Deadline(0)).is_a_teams:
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
