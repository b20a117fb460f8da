"""One event of a client, with the options of the hook that sent it, and the place where it happened."""

import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import field_validator

from agent_memory.checkout.mcp_json import nearest_entry, project_in
from agent_memory.checkout.projects import Found, find_project
from agent_memory.checkout.repository import Repository, find_repository
from agent_memory.clients import CLIENTS, Client
from agent_memory.clients.base import Json
from agent_memory.config import load_settings
from agent_memory.errors import InvalidInputError
from agent_memory.hooks import CONNECT, DURING_A_TURN, EVENTS
from agent_memory.hooks.transport import address_of
from agent_memory.schemas.fields import Request, TokenBudget, project_key

# Where a hook is installed. Where several run, the first of these answers.
Level = Literal["repository", "user", "plugin"]
_NO = ("0", "false", "no", "off", "never", "none", "disabled")
_PLACE_SECONDS = 60


class IgnoredEventError(Exception):
    """Another program ran this client's hook, or a sub-agent's prompt did."""


class Place(NamedTuple):
    # Of the folder that the session began in.
    repository: Repository | None
    # The worktree that the agent is in now, unless it has left for another repository.
    checkout: Repository | None
    project: Found


class Options(Request):
    """Those of `agent-memory hook`, and then what that command knows of its process."""

    event: str
    client: str = "claude"
    url: str = ""
    project: str | None = None
    max_tokens: TokenBudget | None = None
    user: bool = False
    plugin: bool = False
    start: bool = False
    capture: bool = False
    verbose: bool = False

    # Empty for an http hook.
    program: str = ""
    cwd: str = ""
    # The folder that the session began in.
    folder: str = ""
    environ: Mapping[str, str] = {}
    is_remote: bool = False
    # How long the command will still wait.
    seconds: float | None = None

    @field_validator("event", "client")
    @classmethod
    def _known(cls, value: str, field: Any) -> str:
        if value not in (known := CLIENTS if field.field_name == "client" else (*EVENTS, CONNECT)):
            raise ValueError(f"must be one of {', '.join(known)}.")
        return value

    @property
    def level(self) -> Level:
        return "plugin" if self.plugin else "user" if self.user else "repository"

    @cached_property
    def store(self) -> str:
        """The store that the session's variables name, or the default one."""
        return store_name(load_settings(self.environ, Path(self.cwd)).db)


@dataclass(frozen=True)
class Event:
    options: Options
    payload: Json

    @classmethod
    def parse(cls, given: Mapping[str, Any], body: str | bytes) -> "Event":
        options = Options.parse(given)
        payload = CLIENTS[options.client].standard_payload(options.event, parse_object(body), options.environ)
        if payload is None:
            raise IgnoredEventError(f"This is not an event of a session of {CLIENTS[options.client].title}.")
        if options.program and not options.folder:
            folder = os.path.abspath(Path(options.cwd, str(payload.get("cwd") or "")))  # noqa: PTH100
            options = options.model_copy(update={"folder": folder})
        if options.event not in DURING_A_TURN:
            _locate.cache_clear()
        return cls(options, payload)

    @property
    def name(self) -> str:
        return self.options.event

    @property
    def client(self) -> Client:
        return CLIENTS[self.options.client]

    @property
    def session_id(self) -> str:
        return str(self.payload.get("session_id") or "")

    @property
    def sub_agent(self) -> str:
        return str(self.payload.get("agent_id") or "") if self.is_during_a_turn else ""

    @property
    def is_during_a_turn(self) -> bool:
        return self.name in DURING_A_TURN

    @cached_property
    def cwd(self) -> Path:
        """Where the agent is now."""
        return Path(self.options.cwd, str(self.payload.get("cwd") or self.options.folder))

    @property
    def folder(self) -> str:
        return self.options.folder or str(self.cwd)

    @cached_property
    def transcript(self) -> str:
        path = self.payload.get("transcript_path")
        return str(Path(self.options.cwd, path)) if path and isinstance(path, str) else ""

    @property
    def repository(self) -> Repository | None:
        return self._place.repository

    @property
    def checkout(self) -> Repository | None:
        return self._place.checkout

    @property
    def project(self) -> Found:
        return self._place.project

    @cached_property
    def _place(self) -> Place:
        options, age = self.options, time.monotonic() // _PLACE_SECONDS
        return _locate(self.folder, str(self.cwd), options.project, options.url, options.user, age)

    @cached_property
    def scope(self) -> str:
        """The server and the project, which together make one memory."""
        return f"{address_of(self.options.url)} {self.project.name}"


def parse_object(body: str | bytes) -> Json:
    try:
        payload = json.loads(body)
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise InvalidInputError("The input must be a JSON object.")
    return payload


def is_off(setting: str | None) -> bool:
    return (setting or "").strip().strip("\"'").lower() in _NO


def store_name(db: str) -> str:
    """One name for each store, without a password."""
    return db.rpartition("@")[2].partition("?")[0] if "://" in db else str(Path(db).resolve())


@lru_cache(maxsize=64)
def _locate(folder: str, cwd: str, named: str | None, url: str, is_user_level: bool, _age: float) -> Place:
    """This reads many files, so tool calls share the answer until a turn begins or ends."""
    own, current = _outermost(folder), _outermost(cwd)
    checkout = current if own and current and own.git_folder == current.git_folder else own
    if not named and (in_url := project_in(url)):
        named = None if nearest_entry(folder, find_repository(folder)).project else in_url
    # The user's own settings are never a copy of another repository's, so a name in them needs no check.
    project = Found(project_key(named)) if named and is_user_level else find_project(Path(folder), named)
    return Place(own, checkout, project)


def _outermost(folder: str) -> Repository | None:
    repository = find_repository(folder)
    return repository and repository.outermost
