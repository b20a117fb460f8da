"""What the hook command still does when it cannot reach a server: note the session, and tell the user once."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agent_memory.errors import ConfigError
from agent_memory.hooks.event import Event, parse_object
from agent_memory.hooks.installed import higher_levels
from agent_memory.hooks.output import NO_ANSWER, HookOutput
from agent_memory.hooks.session import open_session, read_session
from agent_memory.hooks.transport import PortTakenError
from agent_memory.hooks.watching import watch

# A server that hangs may hold the session's lock.
_LOCK_SECONDS = 0.1


def answer_without_server(options: Mapping[str, Any], body: str, error: OSError) -> str:
    event, output = Event.parse(options, body), HookOutput()
    with open_session(event.session_id, _LOCK_SECONDS) as session:
        session.levels.setdefault(event.options.level, {})
        if higher_levels(event) & session.levels.keys():
            return ""
        if not event.is_during_a_turn:
            # Settings that cannot be read may be why the server did not start, and the user must still be told.
            with suppress(ConfigError):
                watch(event)
        if isinstance(error, PortTakenError):
            output.tell_once(str(error), event, session)
        elif event.options.start:
            output.tell_once(NO_ANSWER, event, session)
    return output.text(event)


def has_failed_before(body: str) -> bool:
    """A server that did not start is not waited for again."""
    return read_session(str(parse_object(body).get("session_id") or "")).was_told(NO_ANSWER)
