"""Planning `install` and `uninstall`, for any client."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agent_memory.checkout.mcp_json import Entry, expand_variables, nearest_entry, project_in
from agent_memory.checkout.projects import install_project
from agent_memory.checkout.repository import Repository, find_repository
from agent_memory.clients import CLIENTS, Client
from agent_memory.config import Settings
from agent_memory.errors import InvalidInputError
from agent_memory.hooks import CAPTURE_VARIABLE, SERVER_NAME, TOKEN_VARIABLE
from agent_memory.hooks.capturing import consent_file
from agent_memory.hooks.project import local_url
from agent_memory.installation import instructions
from agent_memory.installation import settings as entries
from agent_memory.installation.edits import File, Plan
from agent_memory.installation.endpoint import COMMAND, Endpoint, checked_address, portable_command
from agent_memory.installation.registry import PriorState, Registry, open_registry
from agent_memory.schemas.admin import StatsRequest


@dataclass(frozen=True, slots=True)
class Target:
    client: Client
    # None for the user's own settings.
    root: Path | None = None
    repository: Repository | None = None

    @classmethod
    def around(cls, client: Client, folder: Path) -> "Target":
        """The repository that holds the folder, or else the folder itself."""
        repository = find_repository(str(folder))
        root = Path(repository.root) if repository else folder.resolve()
        if root == Path.home().resolve():
            raise InvalidInputError(
                "This is your home folder. Run this in a repository, or add --user for all of them."
            )
        return cls(client, root, repository)

    @property
    def home(self) -> Path:
        return Path(self.client.settings_folder(str(self.root) if self.root else None))

    @property
    def agents(self) -> Path:
        return self.home / "agents"

    def hook_files(self) -> list[File]:
        return [File(self.home / name, comments=self.client.allows_comments) for name in self.client.hook_files]

    def servers_file(self) -> File:
        path = Path(self.client.servers_file(str(self.root) if self.root else None))
        return File(path, private=self.root is None, comments=self.client.allows_comments)

    def instruction_paths(self) -> list[Path]:
        names = self.client.instruction_files
        return [self.root / name for name in names] if self.root else [self.home / names[0]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Choices:
    """What is None stays as it was installed."""

    url: str | None = None
    project: str | None = None
    capture: bool | None = None


class _Files:
    def __init__(self, target: Target) -> None:
        self.hooks = target.hook_files()
        servers = target.servers_file()
        self.servers = next((file for file in self.hooks if file.path == servers.path), servers)
        # CLAUDE.md is often a link to AGENTS.md.
        distinct = {path.resolve(): path for path in target.instruction_paths()}
        self.instructions = [File(path) for path in distinct.values()]
        agents = instructions.sub_agents() if target.client.has_sub_agents else {}
        self.agents = {File(target.agents / name): text for name, text in agents.items()}
        self.all = list(dict.fromkeys([self.servers, *self.hooks, *self.instructions, *self.agents]))
        self.commands = [command for file in self.hooks for command in entries.installed_commands(file)]


def plan_install(settings: Settings, target: Target, choices: Choices) -> tuple[Plan, Endpoint]:
    client, files = target.client, _Files(target)
    registry_file, registry = open_registry(settings.config_path)
    if not files.commands and not _half_installed(files, registry, target):
        registry.priors[str(target.home)] = _prior_state(files, target)

    entry = entries.server_entry(client, files.servers) or {}
    on_stdio = "command" in entry
    if on_stdio and (choices.url or choices.project):
        raise files.servers.error(f'has your own "{SERVER_NAME}" command, which --url and --project would replace')
    endpoint, kept_apart = _endpoint(settings, target, choices, entry.get("httpUrl") or entry.get("url"))
    program = portable_command()
    if not on_stdio:
        entries.add_server(client, files.servers, endpoint, program)
    consent = File(Path(consent_file(expand_variables(endpoint.address).partition("?")[0].rstrip("/"))), private=True)
    capture = _captures(choices, files.commands, endpoint, consent)
    entries.add_hooks(client, files.hooks, program, _hook_options(target, endpoint, capture=capture))
    if target.root:
        entries.approve_server(client, files.hooks)
    instructions.add_block(instructions.file_for_block(files.instructions))
    for file, definition in files.agents.items():
        if file.text is None or (instructions.is_unedited(file.text) and file.text.split() != definition.split()):
            file.text = definition
    registry_file.set_content(registry.model_dump(exclude_defaults=True))

    notes = [*_edited_agents(files), *_warnings(settings, client, endpoint, given=choices.url is not None)]
    notes += [kept_apart] if kept_apart else []
    if on_stdio:
        notes.append(
            f'Kept your own "{SERVER_NAME}" command in {files.servers.path.name}. The hooks need an HTTP server.'
        )
    if target.root and program != [COMMAND]:
        notes.append(f"{COMMAND} is not on the PATH, so the hooks name its place on this machine.")
    notes.append(_capture_notice(endpoint, is_on=capture and (not endpoint.needs_token or consent.text is not None)))
    return Plan(files.all, [registry_file, consent], notes), endpoint


def record_project(target: Target, endpoint: Endpoint) -> None:
    if target.root:
        install_project(target.repository or target.root, endpoint.project, Entry(endpoint.project, endpoint.url))


def plan_uninstall(settings: Settings, target: Target, elsewhere: Target | None) -> Plan:
    """`elsewhere` is the other scope, to which the user may have moved this one's hooks."""
    client, files = target.client, _Files(target)
    registry_file, registry = open_registry(settings.config_path)
    prior = registry.priors.pop(str(target.home), None)
    # An entry with no other sign of `install` is the user's own.
    if prior or files.commands:
        entries.remove_server(client, files.servers, prior or PriorState())
    prior = prior or PriorState()
    for file in files.hooks:
        entries.remove_hooks(client, file, prior)
    others = elsewhere.hook_files() if elsewhere else []
    for file in others:
        entries.remove_hooks(
            client, file, PriorState(approved=True), lambda line: (" --user" in line) == (not target.root)
        )
    needed = _instructions_of_other_clients(target)
    for file in files.instructions:
        if file.path.resolve() not in needed:
            instructions.remove_block(file)
    for file in files.agents:
        if file.text and instructions.is_unedited(file.text):
            file.text = None
    _remove_emptied(files.all, prior)
    registry_file.set_content(registry.model_dump(exclude_defaults=True))
    folders = [folder for folder in (target.agents, target.home) if str(folder) not in prior.paths]
    ours = any(file.changed for file in files.all)
    notes = _edited_agents(files)
    if any(map(entries.installed_commands, others)):
        command = "uninstall --user" if target.root else "uninstall"
        notes.append(f"The hooks in {others[0].path.parent} still run here. `{COMMAND} {command}` removes them.")
    return Plan([*files.all, *others], [registry_file], notes, folders if ours else ())


def _half_installed(files: _Files, registry: Registry, target: Target) -> bool:
    """The user took the hooks out by hand, and the entry is still ours."""
    return str(target.home) in registry.priors and entries.server_entry(target.client, files.servers) is not None


def _prior_state(files: _Files, target: Target) -> PriorState:
    # A file with nothing but another client's block is ours.
    present = [file for file in files.all if file.text is not None and not instructions.is_only_block(file)]
    prior = PriorState(
        paths=[str(path) for path in (target.home, target.agents, *(file.path for file in present)) if path.exists()],
        blanks={str(file.path): file.text or "" for file in present if _is_empty(file)},
    )
    entries.record_prior(target.client, prior, files.servers, files.hooks[0])
    return prior


def _endpoint(settings: Settings, target: Target, choices: Choices, present: object) -> tuple[Endpoint, str | None]:
    """What is not given stays as it was installed: here, in another worktree or for Claude Code."""
    installed = nearest_entry(str(target.root), target.repository) if target.root else Entry()
    address = installed.url
    if choices.url is not None:
        address = checked_address(choices.url)
    address = present if choices.url is None and isinstance(present, str) and present else address
    address = address or local_url(settings.port)
    name = StatsRequest.of(project=choices.project or project_in(address) or installed.project).project
    if not target.root:
        return Endpoint(address, name), None
    chosen = name if choices.project or project_in(choices.url or "") else None
    project, notice = install_project(target.repository or target.root, chosen, Entry(name, address), dry_run=True)
    return Endpoint(address, project), notice


def _captures(choices: Choices, commands: Sequence[str], endpoint: Endpoint, consent: File) -> bool:
    """Whether the hooks are to capture. To a team's server, they do so only for a user who has asked for it."""
    if endpoint.needs_token and choices.capture is not None:
        consent.text = f"{endpoint.address}\n" if choices.capture else None
    if choices.capture is not None:
        return choices.capture
    # The hooks of the first release have neither option.
    if earlier := [command for command in commands if " --start" in command]:
        return any(" --capture" in command for command in earlier)
    return not endpoint.needs_token


def _hook_options(target: Target, endpoint: Endpoint, *, capture: bool) -> list[str]:
    # Claude Code's hooks in a repository find the server in its .mcp.json.
    is_default = target.client.name == "claude"
    options = [] if target.root else ["--user"]
    options += [] if is_default else ["--client", target.client.name]
    options += [] if is_default and target.root else ["--url", endpoint.url]
    options += ["--project", endpoint.project] if endpoint.project and not is_default else []
    return [*options, "--start", *(["--capture"] if capture else [])]


def _capture_notice(endpoint: Endpoint, *, is_on: bool) -> str:
    if not is_on:
        return f"Sessions are not captured{' to this server' * endpoint.needs_token}. --capture switches that on."
    return (
        f"Sessions are captured {'to that server' if endpoint.needs_token else 'on this machine'}: prompts, final "
        "answers, file names and failed commands, without secrets or <private>…</private>. "
        f"To stop, run `{COMMAND} install --no-capture`, or set {CAPTURE_VARIABLE}=off."
    )


def _warnings(settings: Settings, client: Client, endpoint: Endpoint, *, given: bool) -> list[str]:
    notes = []
    local = local_url(settings.port)
    if not given and endpoint.is_local and f":{settings.port}/" not in endpoint.url:
        notes.append(f"Kept the installed URL. To use this machine's MEMORY_MCP_PORT, add --url {local}")
    if endpoint.needs_token:
        notes.append(f"Start {client.title} with {TOKEN_VARIABLE} set. The token is not written to any file.")
    if endpoint.needs_token and endpoint.is_local:
        notes.append(f"A session starts no server that needs a token. Run `{COMMAND} serve` or `service install`.")
    if endpoint.is_unencrypted:
        notes.append("This URL is plain HTTP: the token and your prompts will cross the network unencrypted.")
    return notes


def _instructions_of_other_clients(target: Target) -> set[Path]:
    others = [Target(client, target.root) for client in CLIENTS.values() if client is not target.client]
    installed = [one for one in others if any("hook SessionStart" in (file.text or "") for file in one.hook_files())]
    blocks = (instructions.file_for_block(list(map(File, one.instruction_paths()))) for one in installed)
    return {file.path.resolve() for file in blocks}


def _edited_agents(files: _Files) -> list[str]:
    kept = [file for file in files.agents if file.text is not None and not instructions.is_unedited(file.text)]
    return [f"Kept your own {file.path.name}." for file in kept]


def _remove_emptied(files: Sequence[File], prior: PriorState) -> None:
    for file in files:
        if file.changed and file.text is not None and _is_empty(file):
            if str(file.path) not in prior.paths and not file.path.is_symlink():
                file.text = None
            elif str(file.path) in prior.blanks:
                file.text = prior.blanks[str(file.path)]


def _is_empty(file: File) -> bool:
    return "".join((file.text or "").split()) in ("", "{}")
