"""How a client reaches agent-memory: the server's URL, and the command that starts this program."""

import os
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

from agent_memory.errors import InvalidInputError
from agent_memory.hooks import TOKEN_VARIABLE
from agent_memory.hooks.repository import expanded
from agent_memory.hooks.transport import is_loopback

COMMAND = "agent-memory"


@dataclass(frozen=True, slots=True)
class Endpoint:
    address: str
    project: str | None

    @property
    def url(self) -> str:
        base, _, query = self.address.partition("?")
        pairs = [pair for pair in query.split("&") if pair and pair.partition("=")[0] != "project"]
        if self.project:
            pairs.append(f"project={quote(self.project, safe='')}")
        return f"{base}?{'&'.join(pairs)}" if pairs else base

    @property
    def is_local(self) -> bool:
        try:
            return is_loopback(urlsplit(expanded(self.address)).hostname or "")
        except ValueError:
            return False

    @property
    def needs_token(self) -> bool:
        return not self.is_local or bool(os.environ.get(TOKEN_VARIABLE, "").strip())

    @property
    def in_the_clear(self) -> bool:
        return not self.is_local and self.address.startswith("http://")


def checked_address(given: str) -> str:
    """A URL as the user typed it, with /mcp added where it has no path."""
    try:
        parts = urlsplit(given.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not all("!" <= letter <= "~" for letter in given.strip()):
        raise InvalidInputError(
            "--url must be an http or https address in ASCII, such as https://memory.example.com/mcp."
        )
    if "@" in parts.netloc:
        raise InvalidInputError(f"--url is written to shared files, so it takes no password. Set {TOKEN_VARIABLE}.")
    return parts._replace(path=parts.path.rstrip("/") or "/mcp", fragment="").geturl()


def absolute_command() -> list[str]:
    script = shutil.which(COMMAND, path=sysconfig.get_path("scripts"))
    return [Path(script).as_posix()] if script else [Path(sys.executable).as_posix(), "-m", "agent_memory"]


def portable_command() -> list[str]:
    """The bare name, which suits a file that is shared, unless only an active virtual environment has it."""
    virtual = Path(sysconfig.get_path("scripts")) if sys.prefix != sys.base_prefix else None
    folders = [folder for folder in os.get_exec_path() if Path(folder) != virtual and Path(folder).is_absolute()]
    return [COMMAND] if shutil.which(COMMAND, path=os.pathsep.join(folders)) else absolute_command()
