"""What the hooks that are installed in other places mean for this one."""

import re
from pathlib import Path

from agent_memory.checkout.repository import read_text
from agent_memory.clients import Client
from agent_memory.hooks import HOOK_COMMAND, NEVER_FAIL
from agent_memory.hooks.event import Event, Level


def higher_levels(event: Event) -> set[Level]:
    """The levels above this hook's that have our hooks. Whether the client runs those, only they can show."""
    found: set[Level] = set()
    if event.options.level == "plugin" and _commands(event.client, None):
        found.add("user")
    # Clients read a repository's settings only in the folder that they start in.
    if event.options.level != "repository" and _commands(event.client, event.folder):
        found.add("repository")
    return found


def has_hooks(client: Client, root: str | None) -> bool:
    return bool(_commands(client, root))


def is_capture_off_in(client: Client, *roots: str, or_user: bool = False) -> bool:
    """Whether `install --no-capture` was run there. That holds even for a session in which those hooks do not run."""
    commands = [command for root in roots for command in _commands(client, root)]
    commands = commands or (_commands(client, None) if or_user else [])
    return any(" Stop" in command and " --start" in command and " --capture" not in command for command in commands)


def outdated_settings(event: Event) -> str | None:
    """The folder of this hook's settings, if its command would block a prompt once the program is gone."""
    root = event.folder if event.options.level == "repository" else None
    commands = _commands(event.client, root) if event.options.level != "plugin" else []
    is_outdated = commands and not any(NEVER_FAIL in command or "args :" in command for command in commands)
    return event.client.settings_folder(root) if is_outdated else None


def _commands(client: Client, root: str | None) -> list[str]:
    """Each with the rest of its JSON object. The text is searched, since it may hold comments or be half edited."""
    settings = "".join(read_text(str(Path(client.settings_folder(root), name))) for name in client.hook_files)
    # Without JSON's punctuation, a command with `args` reads as one without.
    words = " ".join(re.sub(r'[",\[\\]', " ", settings).split()).replace(" args : hook ", " hook args : ")
    found = re.findall(HOOK_COMMAND.replace(" hook ", " hook (?:args : )?") + "[^{}]*", words)
    return [command for command in found if (" --user" in command) == (root is None)]
