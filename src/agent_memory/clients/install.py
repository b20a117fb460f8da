"""Planning `install` and `uninstall` for Claude Code."""

from collections.abc import Sequence

from agent_memory.clients import claude_code, instructions
from agent_memory.clients.claude_code import ClaudePaths
from agent_memory.clients.edits import File, Plan
from agent_memory.clients.endpoint import COMMAND, Endpoint, checked_address, portable_command
from agent_memory.clients.registry import PriorState, Registry, claim_project, open_registry
from agent_memory.config import Settings
from agent_memory.hooks import SERVER_NAME, TOKEN_VARIABLE
from agent_memory.hooks.project import installed_entry, local_url, project_in
from agent_memory.schemas.admin import StatsRequest


class _Files:
    def __init__(self, paths: ClaudePaths) -> None:
        self.servers = File(paths.servers, private=paths.root is None)
        self.settings = File(paths.settings)
        # CLAUDE.md is often a link to AGENTS.md.
        distinct = {path.resolve(): path for path in paths.instructions}
        self.instructions = [File(path) for path in distinct.values()]
        self.agents = {File(paths.agents / name): text for name, text in instructions.sub_agents().items()}
        self.all = [self.servers, self.settings, *self.instructions, *self.agents]


def plan_install(settings: Settings, paths: ClaudePaths, url: str | None, project: str | None) -> tuple[Plan, Endpoint]:
    files = _Files(paths)
    registry_file, registry = open_registry(settings.config_path)
    if not claude_code.has_hooks(files.settings) and not _half_installed(files, registry, paths):
        registry.priors[str(paths.home)] = _prior_state(files, paths)

    entry = claude_code.server_entry(files.servers) or {}
    on_stdio = "command" in entry
    if on_stdio and (url or project):
        raise files.servers.error(f'has your own "{SERVER_NAME}" command, which --url and --project would replace')
    endpoint = _endpoint(settings, paths, registry, url, project, entry.get("url"))
    if not on_stdio:
        claude_code.add_server(files.servers, endpoint)
    program = portable_command()
    # A repository's hooks find the server in its .mcp.json.
    options = [] if paths.root else ["--user", "--url", endpoint.url]
    claude_code.add_hooks(files.settings, program, options, approve=paths.root is not None)
    instructions.add_block(instructions.file_for_block(files.instructions))
    for file, definition in files.agents.items():
        if file.text is None or (instructions.is_unedited(file.text) and file.text.split() != definition.split()):
            file.text = definition
    registry_file.set_json(registry.model_dump(exclude_defaults=True))

    notes = [*_edited_agents(files), *_warnings(settings, endpoint, given=url is not None)]
    if on_stdio:
        notes.append(f'Kept your own "{SERVER_NAME}" command in {paths.servers.name}. The hooks need an HTTP server.')
    if paths.root and program != [COMMAND]:
        notes.append(f"{COMMAND} is not on the PATH, so the hooks name its place on this machine.")
    return Plan(files.all, registry_file, notes), endpoint


def plan_uninstall(settings: Settings, paths: ClaudePaths) -> Plan:
    files = _Files(paths)
    registry_file, registry = open_registry(settings.config_path)
    prior = registry.priors.pop(str(paths.home), None)
    # An entry with no other sign of `install` is the user's own.
    if prior or claude_code.has_hooks(files.settings):
        claude_code.remove_server(files.servers, prior or PriorState())
    prior = prior or PriorState()
    claude_code.remove_hooks(files.settings, prior)
    for file in files.instructions:
        instructions.remove_block(file)
    for file in files.agents:
        if file.text and instructions.is_unedited(file.text):
            file.text = None
    _remove_emptied(files.all, prior)
    registry_file.set_json(registry.model_dump(exclude_defaults=True))
    folders = [folder for folder in (paths.agents, paths.home) if str(folder) not in prior.paths]
    ours = any(file.changed for file in files.all)
    return Plan(files.all, registry_file, _edited_agents(files), folders if ours else ())


def _half_installed(files: _Files, registry: Registry, paths: ClaudePaths) -> bool:
    """The user took the hooks out by hand, and the entry is still ours."""
    return str(paths.home) in registry.priors and claude_code.server_entry(files.servers) is not None


def _prior_state(files: _Files, paths: ClaudePaths) -> PriorState:
    present = [file for file in files.all if file.text is not None]
    prior = PriorState(
        paths=[str(path) for path in (paths.home, paths.agents, *(file.path for file in present)) if path.exists()],
        blanks={str(file.path): file.text or "" for file in present if _is_empty(file)},
    )
    claude_code.record_prior(prior, files.servers, files.settings)
    return prior


def _endpoint(
    settings: Settings, paths: ClaudePaths, registry: Registry, url: str | None, project: str | None, present: object
) -> Endpoint:
    """What is not given stays as it was installed, here or in another worktree."""
    installed, address = installed_entry(str(paths.root), paths.repository) if paths.root else (None, None)
    address = checked_address(url) if url is not None else present if isinstance(present, str) and present else address
    address = address or local_url(settings.port)
    chosen = StatsRequest.of(project=project or project_in(address) or installed).project
    if paths.root:
        chosen = claim_project(registry, paths.root, paths.repository, chosen)
    return Endpoint(address, chosen)


def _warnings(settings: Settings, endpoint: Endpoint, *, given: bool) -> list[str]:
    notes = []
    local = local_url(settings.port)
    if not given and endpoint.is_local and f":{settings.port}/" not in endpoint.url:
        notes.append(f"Kept the installed URL. To use this machine's MEMORY_MCP_PORT, add --url {local}")
    if endpoint.needs_token:
        notes.append(f"Start Claude Code with {TOKEN_VARIABLE} set. The token is not written to any file.")
    if endpoint.is_unencrypted:
        notes.append("This URL is plain HTTP: the token and your prompts will cross the network unencrypted.")
    return notes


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
