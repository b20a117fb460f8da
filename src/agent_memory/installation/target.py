"""Where `install` works: one client, in a repository or for the user, and the files that this concerns."""

from dataclasses import dataclass, replace
from pathlib import Path

from agent_memory.checkout.repository import Repository, find_repository
from agent_memory.clients import CLIENTS, Client
from agent_memory.errors import InvalidInputError
from agent_memory.hooks.installed import has_hooks
from agent_memory.installation import instructions
from agent_memory.installation import settings as entries
from agent_memory.installation.edits import File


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
    def scope(self) -> str | None:
        """As a client's methods take it."""
        return str(self.root) if self.root else None

    @property
    def home(self) -> Path:
        return Path(self.client.settings_folder(self.scope))

    @property
    def agents(self) -> Path:
        return self.home / "agents"

    def hook_files(self) -> list[File]:
        return [File(self.home / name, comments=self.client.allows_comments) for name in self.client.hook_files]

    def servers_file(self) -> File:
        path = Path(self.client.servers_file(self.scope))
        # Our hooks and Claude Code read .mcp.json as plain JSON.
        comments = self.client.allows_comments and path.name != ".mcp.json"
        return File(path, private=self.root is None, comments=comments)

    def others_to_offer(self) -> list[Client]:
        """The other clients on this machine that have none of our hooks here."""
        others = (client for client in CLIENTS.values() if client is not self.client and client.is_present())
        return [client for client in others if not (has_hooks(client, self.scope) or has_hooks(client, None))]

    def others_installed(self) -> list["Target"]:
        """The other clients that have our hooks in the same scope."""
        others = (client for client in CLIENTS.values() if client is not self.client)
        return [replace(self, client=client) for client in others if has_hooks(client, self.scope)]

    def others_with_the_same_entry(self) -> list["Target"]:
        """Claude Code and Copilot CLI both read .mcp.json."""
        own = self.client.servers_file(self.scope)
        return [one for one in self.others_installed() if one.client.servers_file(self.scope) == own]

    def is_read_by_copilot(self) -> bool:
        """Copilot CLI reads Claude Code's settings in a repository, and refuses the whole file for one http:// hook."""
        copilot = CLIENTS["copilot"]
        is_in_use = Path(copilot.home(), "session-state").is_dir() or has_hooks(copilot, None)
        return bool(self.root) and (is_in_use or has_hooks(copilot, self.scope))


class Files:
    """Each is read once, so that all edits to it add up."""

    def __init__(self, target: Target) -> None:
        client, self.hooks = target.client, target.hook_files()
        servers = target.servers_file()
        self.servers = next((file for file in self.hooks if file.path == servers.path), servers)
        # CLAUDE.md is often a link to AGENTS.md.
        distinct = {path.resolve(): path for path in client.instruction_paths(target.scope)}
        self.instructions = [File(path) for path in distinct.values()]
        agents = instructions.sub_agents() if client.has_sub_agents else {}
        # Those that are ours alone, each with its text.
        self.own = {File(target.agents / name): text for name, text in agents.items()}
        if client.plugin_file:
            self.own[File(target.home / client.plugin_file)] = instructions.plugin(client.name)
        self.approvals = None
        if path := client.approvals_file(target.scope):
            known = (file for file in (self.servers, *self.hooks) if file.path == Path(path))
            self.approvals = next(known, None) or File(Path(path), private=True, comments=client.allows_comments)
        listed = [self.servers, *self.hooks, self.approvals, *self.instructions, *self.own]
        self.all = list(dict.fromkeys(filter(None, listed)))
        # Those that we may have to make, the inner ones first.
        inside = (file.path.parent for file in (*self.own, *self.hooks, self.approvals) if file)
        self.folders = sorted({*inside, target.home, Path(client.home())}, reverse=True)
        self.commands = [command for file in self.hooks for command in entries.installed_commands(file)]
