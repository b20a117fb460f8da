"""Answering a client's event, whole, in the local server or in the relay."""

import json
import logging
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from agent_memory import hooks, names, operations
from agent_memory.checkout.projects import find_project
from agent_memory.config.settings import default_home
from agent_memory.errors import AgentMemoryError, ConfigError
from agent_memory.hooks.event import Event, IgnoredEventError, Options, store_name
from agent_memory.hooks.handlers import HANDLERS, own_tool
from agent_memory.hooks.hook import Hook, Runner
from agent_memory.hooks.installed import higher_levels, outdated_settings
from agent_memory.hooks.output import NO_ANSWER, REFUSED, HookOutput
from agent_memory.hooks.remote import UnreachableError, run_remotely
from agent_memory.hooks.session import Session, open_session, read_session
from agent_memory.hooks.transport import Deadline, local_url
from agent_memory.logs import describe_bug
from agent_memory.memory.context import Context
from agent_memory.state import file_name, read_state, state_folder, write_state
from agent_memory.undone.branches import note_visit

log = logging.getLogger(__name__)

# Hooks of several levels start together, so one waits this long to see whether a higher one runs at all.
_HIGHER_LEVEL_SECONDS, _POLL_SECONDS = 0.5, 0.02
# So that the answer reaches a command that is still waiting.
_REPLY_SECONDS = 0.05
_MAX_TOKENS = 1000
_INHERITED = {"url", "project", "folder", "cwd", "is_remote", "capture"}
_INHERITED_VARIABLES = ("MEMORY_HOOK_WAIT", "MEMORY_HOOK_QUIET", names.CAPTURE_VARIABLE)
_INSTALL_AGAIN = "agent-memory has new hooks, which are quicker and never block a prompt. To get them, run `{}`."


class Answerer:
    def __init__(self, port: int, db: str | None, *, is_autostarted: bool = False) -> None:
        """The relay has no `db`, and answers only for servers that are remote."""
        self._port, self._store, self._is_autostarted = port, db and store_name(db), is_autostarted
        # By session and URL. An http hook has no environment, and no file may hold a token.
        self._tokens: LRUCache[tuple[str, str], str] = LRUCache(_MAX_TOKENS)
        self._tokens_lock = threading.Lock()

    def answer(
        self, given: Mapping[str, Any], body: bytes, identify: Callable[[], Context] | None
    ) -> tuple[str, list[str]]:
        """What the hook prints, and its lines for standard error. A failure must never stop the user's work."""
        output = HookOutput()
        try:
            event = self._event(given, body)
            if event.name == hooks.CONNECT:
                # So that the tools know this repository, should its settings be a copy of another's.
                find_project(Path(event.folder))
                return json.dumps({hooks.OTHER_STORE_HEADER: "1"} if self._is_other_store(event.options) else {}), []
            if event.options.is_remote == (identify is None):
                self._handle(event, output, identify)
            return output.text(event), output.log
        except TimeoutError:
            return "", ["The time was up."] if given.get("verbose") else []
        except IgnoredEventError as error:
            return "", [str(error)] if given.get("verbose") else []
        except ConfigError as error:
            # The session's own settings cannot be read, so nobody can say which store it means.
            return json.dumps({"systemMessage": str(error)}) * (given.get("event") == "SessionStart"), [str(error)]
        except AgentMemoryError as error:
            return "", [str(error)]
        except Exception as error:
            log.error("A hook failed: %s", describe_bug(error))
            return "", [f"This is a bug ({describe_bug(error)}). Please report it."]

    def _event(self, given: Mapping[str, Any], body: bytes) -> Event:
        """An http hook takes over what the session's last command hook knew."""
        event = Event.parse(given, body)
        if event.options.program:
            return event
        inherited = read_session(event.session_id).levels.get(event.options.level, {})
        return Event(Options.parse({"url": local_url(self._port), **given, **inherited}), event.payload)

    def _handle(self, event: Event, output: HookOutput, identify: Callable[[], Context] | None) -> None:
        options = event.options
        wait = options.seconds or hooks.wait_seconds(options.environ.get("MEMORY_HOOK_WAIT"))
        deadline = Deadline(wait - _REPLY_SECONDS)
        if not own_tool(event) and _is_overridden(event):
            return
        # Most tool calls bring up nothing, and to forget one of those in a restart costs only a lookup.
        with open_session(event.session_id, deadline.time_left(), save=not event.is_during_a_turn) as session:
            if options.program:
                self._remember_process(event, session)
            if options.verbose:
                output.log.append(f"project {event.project.name!r} at {options.url}")
            if session.has_other_store:
                output.tell_once(hooks.OTHER_STORE, event, session)
            elif own_tool(event) or session.is_first_to_answer(event):
                _run_handler(Hook(event, session, self._runner(event, deadline, identify), deadline, output))
            if output.context:
                session.save()

    def _remember_process(self, event: Event, session: Session) -> None:
        options = event.options
        environ = {name: options.environ[name] for name in _INHERITED_VARIABLES if name in options.environ}
        session.levels[options.level] = options.model_dump(include=_INHERITED) | {"environ": environ}
        session.has_other_store = self._is_other_store(options)
        if options.is_remote:
            with self._tokens_lock:
                self._tokens[event.session_id, options.url] = options.environ.get(names.TOKEN_VARIABLE, "").strip()

    def _is_other_store(self, options: Options) -> bool:
        """A session that names no store gets that of a server which the user started, but not another session's."""
        if not self._store or options.store == self._store:
            return False
        is_default = options.store == store_name(str(default_home() / "memory.db"))
        return self._is_autostarted or not is_default or bool(options.environ.get("MEMORY_DB", "").strip())

    def _runner(self, event: Event, deadline: Deadline, identify: Callable[[], Context] | None) -> Runner:
        if identify:
            return lambda operation, arguments: operations.run(operation, identify(), arguments)
        with self._tokens_lock:
            token = self._tokens.get((event.session_id, event.options.url), "")
        return partial(run_remotely, event.options.url, token, deadline)


def _is_overridden(event: Event) -> bool:
    """A hook stays silent for those of a higher level only once they have run, which they may not be trusted to."""
    if not (higher := higher_levels(event)):
        return False
    until = time.monotonic() + _HIGHER_LEVEL_SECONDS * (event.name == "SessionStart")
    while not (has_run := bool(higher & read_session(event.session_id).levels.keys())) and time.monotonic() < until:
        time.sleep(_POLL_SECONDS)
    return has_run


def _run_handler(hook: Hook) -> None:
    event, output = hook.event, hook.output
    try:
        if event.checkout:
            note_visit(event.checkout)
        output.context = HANDLERS[event.name](hook)
    except (AgentMemoryError, OSError) as error:
        is_outage = isinstance(error, UnreachableError | OSError)
        if event.options.verbose or not is_outage:
            output.log.append(str(error))
        if event.options.start:
            output.tell_once(NO_ANSWER if is_outage else REFUSED, event, hook.session)
    if event.name == "SessionStart":
        for notice in filter(None, (event.project.notice, _upgrade_notice(event))):
            output.tell_once(notice, event, hook.session)


def _upgrade_notice(event: Event) -> str | None:
    """Once for each folder of settings."""
    if not (folder := outdated_settings(event)):
        return None
    if read_state(told := str(Path(state_folder("told"), file_name(folder)))) or not write_state(told, {"hooks": True}):
        return None
    client, user = f" --client {event.client.name}" * (event.client.name != "claude"), " --user" * event.options.user
    return _INSTALL_AGAIN.format(f"agent-memory install{client}{user}")
