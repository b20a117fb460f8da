"""Reading what a sub-agent did, from its own transcript."""

import re
from contextlib import suppress
from dataclasses import replace

from agent_memory.clients.base import Client
from agent_memory.clients.transcript import header_of, records_of, size_of
from agent_memory.clients.turns import Action, Command, TurnLog


def sub_agent_actions(
    client: Client, transcript: str, folder: str, agent: str, parents: tuple[str, ...] = ()
) -> list[Action]:
    """Its edits and commands so far, with those of its own sub-agents. `transcript` is the session's."""
    if agent in parents or not re.fullmatch(r"[\w-]{1,100}", agent):
        return []
    path = next((str(path) for path in client.sub_agent_transcripts(transcript, agent) if size_of(str(path))), None)
    if not path:
        return []
    log = TurnLog("", folder, None, is_sub_agent=True)
    log.read_sub_agent = lambda inner: sub_agent_actions(client, transcript, folder, inner, (*parents, agent))
    read = client.reader(log, header_of(path))
    for record in records_of(path):
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            read(record)
    return [replace(one, agent=one.agent or agent) if isinstance(one, Command) else one for one in log.turn.actions]
