"""Planning `install` and `uninstall`, for any client."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agent_memory import hooks
from agent_memory.capture import cursors, uncaptured
from agent_memory.checkout.git import Git, GitError
from agent_memory.checkout.mcp_json import McpEntry, expand_variables, nearest_entry, project_in
from agent_memory.checkout.projects import belongs_to, install_project, places_of
from agent_memory.checkout.repository import Repository
from agent_memory.clients import CLIENTS, Client
from agent_memory.clients.transcript import modified_at
from agent_memory.config import Settings
from agent_memory.hooks.installed import is_capture_off_in
from agent_memory.hooks.transport import PortTakenError, is_listening, local_port, local_url, relay_port
from agent_memory.hooks.watching import consent_file
from agent_memory.installation import approvals, instructions
from agent_memory.installation import settings as entries
from agent_memory.installation.destination import COMMAND, Destination, checked_address, portable_command
from agent_memory.installation.edits import File, Plan
from agent_memory.installation.hook_forms import HookForm, option_in
from agent_memory.installation.registry import PriorState, Registry, open_registry
from agent_memory.installation.target import Files, Target
from agent_memory.names import CAPTURE_VARIABLE, SERVER_NAME, TOKEN_VARIABLE
from agent_memory.schemas.admin import StatsRequest
from agent_memory.sockets import is_own_listener

_GIT_SECONDS = 10
# OpenCode adds this to any settings that it reads.
_SCHEMA = re.compile(r'"\$schema":"[^"]*",?')


@dataclass(frozen=True, slots=True, kw_only=True)
class Choices:
    """What is None stays as it was installed."""

    url: str | None = None
    project: str | None = None
    capture: bool | None = None
    # Hooks for the whole team, in the settings that are committed.
    shared: bool = False


def plan_install(settings: Settings, target: Target, choices: Choices) -> tuple[Plan, Destination]:
    client, files = target.client, Files(target)
    registry_file, registry = open_registry(settings.config_path)
    if not files.commands and not _half_installed(files, registry, target):
        registry.priors[str(target.home)] = _prior_state(files, target, registry)

    entry = entries.server_entry(client, files.servers) or {}
    on_stdio = "command" in entry
    if on_stdio and (choices.url or choices.project):
        raise files.servers.error(f'has your own "{SERVER_NAME}" command, which --url and --project would replace')
    destination, kept_apart = _destination(settings, target, choices, entry.get("httpUrl") or entry.get("url"))
    program = portable_command()
    if not on_stdio:
        entries.add_server(client, files.servers, destination, program)
    consent = File(consent_file(expand_variables(destination.address)), private=True)
    capture = _captures(choices, files.commands, destination, consent)
    form = HookForm(client=client, program=program, options=_hook_options(target, destination, capture=capture))
    prior = registry.priors.get(str(target.home), PriorState())
    _place_hooks(target, files, form, destination, prior, choices)
    approved = _approve_tools(target, files, prior)
    claudes = _claudes_hooks_as_commands(target, program, destination)
    _remove_emptied(files.hooks, prior)
    instructions.add_block(instructions.file_for_block(files.instructions))
    for file, definition in files.own.items():
        if file.text is None or (instructions.is_unedited(file.text) and file.text.split() != definition.split()):
            file.text = definition
    registry_file.set_content(registry.model_dump(exclude_defaults=True))

    notes = [*_edited_files(files), *_warnings(settings, client, destination, given=choices.url is not None)]
    notes += filter(None, (kept_apart, approved))
    if any(file.changed for file in claudes):
        notes.append("Claude Code's hooks here are now all commands, since Copilot CLI reads them and refuses URLs.")
    if files.servers.before is None and (hidden := _hidden_by(files.servers.path)):
        notes.append(f"Copilot CLI ignores {hidden} once there is a .mcp.json. Move its servers there.")
    if on_stdio:
        notes.append(
            f'Kept your own "{SERVER_NAME}" command in {files.servers.path.name}. The hooks need an HTTP server.'
        )
    if target.root and program != [COMMAND] and len(files.hooks) == 1:
        notes.append(f"{COMMAND} is not on the PATH, so the hooks name its place on this machine. Do not commit them.")
    notes.append(
        _capture_notice(destination, is_on=capture and (not destination.needs_token or consent.text is not None))
    )
    return Plan([*files.all, *claudes], [registry_file, consent, *_git_exclusion(target, files)], notes), destination


def record_project(target: Target, destination: Destination) -> None:
    if target.root:
        install_project(
            target.repository or target.root, destination.project, McpEntry(destination.project, destination.url)
        )


def plan_uninstall(settings: Settings, target: Target, elsewhere: Target | None) -> Plan:
    """`elsewhere` is the other scope, to which the user may have moved this one's hooks."""
    client, files = target.client, Files(target)
    registry_file, registry = open_registry(settings.config_path)
    prior = registry.priors.pop(str(target.home), None)
    # An entry or an approval with no other sign of `install` is the user's own.
    if prior or files.commands:
        _withdraw_approvals(target, files, prior or PriorState())
        if not target.others_with_the_same_entry():
            entries.remove_server(client, files.servers, prior or PriorState())
    prior = prior or PriorState()
    for file in files.hooks:
        entries.remove_hooks(client, file, prior)
    others = elsewhere.hook_files() if elsewhere else []
    for file in others:
        entries.remove_hooks(
            client, file, PriorState(approved=True), lambda line: (option_in(line, "user") is None) == bool(target.root)
        )
    needed = _instructions_of_other_clients(target)
    for file in files.instructions:
        if file.path.resolve() not in needed:
            instructions.remove_block(file)
    for file in files.own:
        if file.text and instructions.is_unedited(file.text):
            file.text = None
    _remove_emptied(files.all, prior)
    registry_file.set_content(registry.model_dump(exclude_defaults=True))
    folders = [folder for folder in files.folders if str(folder) not in prior.paths]
    ours = any(file.changed for file in files.all)
    notes = _edited_files(files)
    if any(map(entries.installed_hooks, others)):
        command = "uninstall --user" if target.root else "uninstall"
        notes.append(f"The hooks in {others[0].path.parent} still run here. `{COMMAND} {command}` removes them.")
    return Plan([*files.all, *others], [registry_file, *_git_exclusion(target, files)], notes, folders if ours else ())


def is_capture_off(repository: Repository) -> bool:
    """For any client, in this repository or else in the user's own settings."""
    return any(is_capture_off_in(client, repository.root, repository.main, or_user=True) for client in CLIENTS.values())


def exclude_uncaptured_sessions(target: Target) -> None:
    """Those since capture was switched off here, also if no hook of theirs has said so. Call it before a change."""
    files = [file for file in target.hook_files() if any(" --start" in line for line in entries.installed_hooks(file))]
    if target.repository and files and is_capture_off_in(target.client, str(target.root)):
        since, places = min(file.path.stat().st_mtime for file in files), places_of(target.repository)
        for path, folder in target.client.transcripts(places):
            is_new = belongs_to(folder, places) and modified_at(path) > since
            if is_new and not cursors.find(path):
                uncaptured.exclude(path)


def _place_hooks(
    target: Target, files: Files, form: HookForm, destination: Destination, prior: PriorState, choices: Choices
) -> None:
    """Hooks that name this machine's paths or port go into the client's local settings, where it has any."""
    shared, own = files.hooks[0], files.hooks[-1 if target.root else 0]
    if target.client.name == "claude" and "${" not in destination.address and not target.is_read_by_copilot():
        form = replace(form, http_port=local_port(destination.address) or relay_port())
    kept = []
    if shared is not own and (choices.shared or _has_committed_hooks(target, shared)):
        for_the_team = replace(form, program=[COMMAND], http_port=None)
        if form.program == [COMMAND]:
            # They can run here, so no others are needed.
            form, own = for_the_team, shared
        else:
            entries.add_hooks(for_the_team, shared)
            kept = [shared]
    others = [file for file in files.hooks if file not in (own, *kept)]
    entries.add_hooks(form, own, others)
    for file in others:
        entries.remove_hooks(target.client, file, prior)
    if target.root:
        entries.approve_server(target.client, own, files.hooks)


def _hidden_by(servers: Path) -> Path | None:
    copilots = Path(".github", "mcp.json")
    return copilots if servers.name == ".mcp.json" and (servers.parent / copilots).exists() else None


def _claudes_hooks_as_commands(target: Target, program: list[str], destination: Destination) -> list[File]:
    if target.client.name != "copilot" or not target.root:
        return []
    claude = replace(target, client=CLIENTS["claude"])
    local = claude.hook_files()[-1]
    if f"{hooks.PATH}?event=" in (local.text or "") and (commands := entries.installed_commands(local)):
        options = _hook_options(claude, destination, capture=any(" --capture" in line for line in commands))
        entries.add_hooks(HookForm(client=claude.client, program=program, options=options), local)
    return [local]


def _approve_tools(target: Target, files: Files, prior: PriorState) -> str | None:
    """Returns what the user is told."""
    if not files.approvals:
        return None
    ours = _approvals(target)
    if prior.tools is None:
        prior.tools = ours.given_in([files.approvals, *files.hooks])
    ours.add(files.approvals)
    return (
        f"{target.client.title} runs the tools that only read or add memories without asking. "
        "Those that change or forget one are not pre-approved."
    )


def _withdraw_approvals(target: Target, files: Files, prior: PriorState) -> None:
    """The user may have moved them with the hooks."""
    for file in dict.fromkeys([files.approvals, *files.hooks]) if files.approvals else ():
        ours, content = _approvals(target), file.content()
        ours.remove(content, kept=prior.tools or ())
        if content != file.content():
            entries.prune(file, content, prior, ours.containers())


def _approvals(target: Target) -> approvals.Approvals:
    return approvals.Approvals(
        target.client, str(Path(target.repository.main)) if target.repository else target.scope or ""
    )


def _has_committed_hooks(target: Target, settings: File) -> bool:
    if any(line.startswith(f"{COMMAND} hook") for line in entries.installed_hooks(settings)):
        with suppress(GitError):
            return bool(Git(str(target.root), _GIT_SECONDS).run("ls-files", "--", str(settings.path)))
    return False


def _git_exclusion(target: Target, files: Files) -> list[File]:
    """Keeps the local settings out of git for as long as any worktree has them, and changes no committed file."""
    if not target.repository or not target.root or len(files.hooks) == 1:
        return []
    local, exclude = files.hooks[-1], File(Path(target.repository.git_folder, "info", "exclude"))
    name = local.path.relative_to(target.root).as_posix()
    lines, text = f"\n# {SERVER_NAME}\n/{name}\n", exclude.text or ""
    elsewhere = (Path(root, name) for root in target.repository.worktrees())
    if entries.installed_hooks(local) or _approvals(target).given_in([local]):
        exclude.text = text if f"/{name}" in text.split() else text + lines
    elif lines in text and local.text is None and not any(one != local.path and one.exists() for one in elsewhere):
        exclude.text = text.replace(lines, "")
    return [exclude]


def _half_installed(files: Files, registry: Registry, target: Target) -> bool:
    """The user took the hooks out by hand, and the entry is still ours."""
    return str(target.home) in registry.priors and entries.server_entry(target.client, files.servers) is not None


def _prior_state(files: Files, target: Target, registry: Registry) -> PriorState:
    # A file with our name, or with nothing but another client's block, is ours.
    theirs = [file for file in files.all if file.path.stem != SERVER_NAME]
    present = [file for file in theirs if file.text is not None and not instructions.is_only_block(file)]
    prior = PriorState(
        paths=[str(path) for path in (*files.folders, *(file.path for file in present)) if path.exists()],
        blanks={str(file.path): file.text or "" for file in present if _is_empty(file)},
    )
    entries.record_prior(target.client, prior, files.servers, files.hooks)
    if files.approvals and files.approvals in theirs:
        entries.record_containers(prior, files.approvals, _approvals(target).containers())
    for other in target.others_with_the_same_entry():
        _inherit(prior, registry.priors.get(str(other.home), PriorState()), files.servers.path)
    return prior


def _inherit(prior: PriorState, first: PriorState, servers: Path) -> None:
    """The entry is another client's `install`'s, which knows what the file held before."""
    prior.entry, prior.authorization = first.entry, first.authorization
    prior.paths = [path for path in prior.paths if path != str(servers) or path in first.paths]
    prior.blanks |= {path: text for path, text in first.blanks.items() if path == str(servers)}
    prior.containers = [one for one in prior.containers if one.split()[0] != servers.name or one in first.containers]


def _destination(
    settings: Settings, target: Target, choices: Choices, present: object
) -> tuple[Destination, str | None]:
    """What is not given stays as it was installed: here, in another worktree or for Claude Code."""
    installed = nearest_entry(str(target.root), target.repository) if target.root else McpEntry()
    address = installed.url
    if choices.url is not None:
        address = checked_address(choices.url)
    address = present if choices.url is None and isinstance(present, str) and present else address
    address = address or local_url(settings.port)
    name = StatsRequest.of(project=choices.project or project_in(address) or installed.project).project
    if not target.root:
        return Destination(address, name), None
    chosen = name if choices.project or project_in(choices.url or "") else None
    project, notice = install_project(target.repository or target.root, chosen, McpEntry(name, address), dry_run=True)
    return Destination(address, project), notice


def _captures(choices: Choices, commands: Sequence[str], destination: Destination, consent: File) -> bool:
    """Whether the hooks are to capture. To a team's server, they do so only for a user who has asked for it."""
    if destination.needs_token and choices.capture is not None:
        consent.text = f"{destination.address}\n" if choices.capture else None
    if choices.capture is not None:
        return choices.capture
    # Without --start, nobody has chosen for these hooks yet.
    if earlier := [command for command in commands if " --start" in command]:
        return any(" --capture" in command for command in earlier)
    return not destination.needs_token


def _hook_options(target: Target, destination: Destination, *, capture: bool) -> dict[str, str | bool]:
    is_claude = target.client.name == "claude"
    # A hook finds the server and the project there by itself.
    is_in_mcp_json = Path(target.client.servers_file(target.scope)).name == ".mcp.json"
    options: dict[str, str | bool] = {
        "user": not target.root,
        "client": not is_claude and target.client.name,
        "url": not is_in_mcp_json and destination.url,
        "project": not (is_claude or is_in_mcp_json) and (destination.project or False),
        "start": True,
        "capture": capture,
    }
    return {name: value for name, value in options.items() if value}


def _capture_notice(destination: Destination, *, is_on: bool) -> str:
    if not is_on:
        return f"Sessions are not captured{' to this server' * destination.needs_token}. --capture switches that on."
    return (
        f"Sessions are captured {'to that server' if destination.needs_token else 'on this machine'}: prompts, final "
        "answers, file names and failed commands, without secrets or <private>…</private>. "
        f"To stop, run `{COMMAND} install --no-capture`, or set {CAPTURE_VARIABLE}=off."
    )


def _warnings(settings: Settings, client: Client, destination: Destination, *, given: bool) -> list[str]:
    notes = []
    local = local_url(settings.port)
    if not given and destination.is_local and f":{settings.port}/" not in destination.url:
        notes.append(f"Kept the installed URL. To use this machine's MEMORY_MCP_PORT, add --url {local}")
    if destination.needs_token:
        notes.append(f"Start {client.title} with {TOKEN_VARIABLE} set. The token is not written to any file.")
    if destination.needs_token and destination.is_local:
        notes.append(f"A session starts no server that needs a token. Run `{COMMAND} serve` or `service install`.")
    if (port := local_port(destination.url)) and is_listening(port) and not is_own_listener(port):
        notes.append(str(PortTakenError(port)))
    if destination.is_unencrypted:
        notes.append("This URL is plain HTTP: the token and your prompts will cross the network unencrypted.")
    return notes


def _instructions_of_other_clients(target: Target) -> set[Path]:
    candidates = (one.client.instruction_paths(target.scope) for one in target.others_installed())
    return {instructions.file_for_block(list(map(File, paths))).path.resolve() for paths in candidates}


def _edited_files(files: Files) -> list[str]:
    kept = [file for file in files.own if file.text is not None and not instructions.is_unedited(file.text)]
    return [f"Kept your own {file.path.name}." for file in kept]


def _remove_emptied(files: Sequence[File], prior: PriorState) -> None:
    for file in files:
        if file.changed and file.text is not None and _is_empty(file):
            if str(file.path) not in prior.paths and not file.path.is_symlink():
                file.text = None
            elif str(file.path) in prior.blanks:
                file.text = prior.blanks[str(file.path)]


def _is_empty(file: File) -> bool:
    return _SCHEMA.sub("", "".join((file.text or "").split())) in ("", "{}")
