"""What we need to know of a client: where its settings are, what its hooks say, and how to read its transcripts."""

# ruff: noqa: PTH111, PTH112, PTH118
import json
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from agent_memory.clients.turns import Edit, TurnLog

Json = dict[str, Any]


class Client:
    name: str
    title: str
    # Its folder, in a repository and in the home folder.
    folder: str
    # For each of our events: the client's name for it, and the tools that it is to fire for.
    events: Mapping[str, tuple[str, str]]
    # In its folder. `install` writes to the first, and the user may move our hooks to the others.
    hook_files: Sequence[str]
    # In its folder, if it needs a plugin of ours to run the hooks.
    plugin_file: str | None = None
    # From a repository's root, in the order of preference.
    instruction_files: Sequence[str]
    timeout_units_per_second = 1
    # By event, where it warns of a longer timeout.
    max_seconds: Mapping[str, int] = {}
    # Whether a hook can add context when a turn ends, or to a compaction.
    takes_reminders = False
    # Whether a hook before a tool can add context.
    recalls_before_tools = True
    has_sub_agents = False
    # Whether it can run a command before it connects.
    has_connect_command = False
    # A pattern for our tools, if a hook can complete their arguments.
    own_tools = ""
    allows_comments = False
    # Whether a hook can name its arguments apart, and so needs no shell.
    takes_args = False
    # A hook's key for its command in PowerShell, if it has one beside that for other shells.
    windows_command_key: str | None = None
    # If no event tells of a compaction: what the transcript's line for one contains.
    compaction_trace = b""
    # In a repository's settings, the list of its servers that may start.
    approval_key: str | None = None
    servers_key = "mcpServers"
    next_step: str

    def home(self) -> str:
        """The folder with the user's own settings, and the transcripts."""
        raise NotImplementedError

    def is_present(self) -> bool:
        """Whether it is installed on this machine, or has been used here."""
        return os.path.isdir(self.home()) or shutil.which(self.name) is not None

    def settings_folder(self, root: str | None) -> str:
        """A repository's, or with None the user's."""
        return os.path.join(root, self.folder) if root else self.home()

    def servers_file(self, root: str | None) -> str:
        raise NotImplementedError

    def server_entry(self, url: str, token_variable: str | None) -> Json:
        headers = {"headers": {"Authorization": f"Bearer ${{{token_variable}}}"}} if token_variable else {}
        return {"type": "http", "url": url, **headers}

    def instruction_paths(self, root: str | None) -> list[Path]:
        names = self.instruction_files
        return [Path(root, name) for name in names] if root else [Path(self.home(), names[0])]

    def approvals_file(self, root: str | None) -> str | None:
        """Where it lists the tools that run without asking the user, if anywhere."""
        return None

    def approval(self, tool: str, repository: str) -> Json:
        """That file, with nothing but the approval of one of our tools. `repository` is empty for all of them."""
        raise NotImplementedError

    def standard_payload(self, event: str, payload: Json, environ: Mapping[str, str]) -> Json | None:
        """With Claude Code's names for the session and its transcript. None if the event is not one to answer."""
        return payload

    def hook_output(self, event: str, context: str, arguments: Json | None, message: str) -> str:
        """`context` is for the model, `arguments` replace a tool's, and `message` is for the user."""
        output: Json = {"systemMessage": message} if message else {}
        if context or arguments:
            added = {"additionalContext": context} if context else {"updatedInput": arguments}
            output = {"hookSpecificOutput": {"hookEventName": self.events.get(event, (event,))[0], **added}, **output}
        return json.dumps(output) + "\n" if output else ""

    def repaired_arguments(self, payload: Json) -> Json | None:
        """Those that a call should have, where the client has garbled what we recalled and the model copied it."""
        return None

    def read_files(self, payload: Json) -> list[str]:
        """Those that a tool call reads."""
        raise NotImplementedError

    def edits(self, payload: Json) -> list[Edit]:
        raise NotImplementedError

    def command(self, payload: Json) -> str | None:
        """The command line, if the tool is a shell."""
        raise NotImplementedError

    def result(self, payload: Json) -> tuple[str, int]:
        """The output and the exit code of a shell's call that has ended."""
        raise NotImplementedError

    def has_logged(self, payload: Json) -> bool:
        """Whether the turn that has just stopped can be captured yet."""
        return True

    def is_compaction(self, record: Json) -> bool:
        """Asked of the lines that contain `compaction_trace`."""
        raise NotImplementedError

    def transcripts(self, roots: Sequence[str]) -> Iterable[tuple[str, str]]:
        """Each transcript that may have begun in or above these folders, with the folder that it did begin in."""
        raise NotImplementedError

    def transcripts_beside(self, transcript: str) -> Iterable[Path]:
        """Those that it may be a fork of."""
        return Path(transcript).parent.iterdir()

    def reader(self, log: TurnLog, header: Json) -> Callable[[Json], None]:
        """Tells `log` what each line of one transcript says. `header` is the first, wherever reading starts."""
        raise NotImplementedError

    def session_folders(self) -> set[str]:
        """Those of all its sessions, in any project."""
        return set()

    def memory_folder(self, root: str) -> Path | None:
        """Where the client keeps notes of its own about a repository."""
        return None

    def loaded_rules(self, files: Sequence[Path]) -> list[Path]:
        """Those of a repository's rule files that the client reads by itself."""
        return [path for path in files if any(map(path.match, self.instruction_files))]

    def sub_agent_transcripts(self, transcript: str, agent: str) -> Iterable[Path]:
        """Where the transcript of one of the session's sub-agents may be."""
        return ()

    def side_transcripts(self, transcript: str) -> list[str]:
        """Those of the session's sub-agents."""
        return []

    def has_saved(self, records: Iterable[Json]) -> bool:
        """Whether these lines show a save that succeeded. Only reminders ask."""
        return False


def home_folder(variable: str, default: str, environ: Mapping[str, str] = os.environ) -> str:
    return os.path.abspath(os.path.expanduser(environ.get(variable) or default))  # noqa: PTH100


def text_of(content: object) -> str:
    """A message's content is a string, or a list of parts of which some have text."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    return "\n".join(part["text"] for part in content if isinstance(part, dict) and isinstance(part.get("text"), str))
