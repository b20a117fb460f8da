"""Adding the client and the hashes of written lines to turns from before format 6, where their transcripts remain."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from agent_memory.capture import uncaptured
from agent_memory.capture.cursors import Cursor
from agent_memory.capture.reading import Reading
from agent_memory.capture.turns import new_turns
from agent_memory.checkout.projects import known_checkouts, places_of
from agent_memory.checkout.repository import Repository, find_repository
from agent_memory.memory.context import Context
from agent_memory.memory.sessions.sources import Transcript, transcripts_of
from agent_memory.schemas.sessions import CapturedTurn
from agent_memory.state import file_name, state_folder
from agent_memory.state_model import StateModel
from agent_memory.store.migrations import LINES_DUE_KEY, STORE_ID_KEY, UPGRADED_AT_KEY
from agent_memory.store.queries import activity, memories, meta, projects


class _Progress(StateModel):
    """Kept on each machine, since those that share a store have their own transcripts."""

    done: tuple[str, ...] = ()


def fill_in_lines(ctx: Context) -> None:
    """Once for each checkout after the upgrade. It stores no turn. If the server stops, that one is begun again."""
    with ctx.read() as tx:
        if not (due := meta.get(tx, LINES_DUE_KEY)):
            return
        aliases, upgrade = projects.aliases(tx), f"{meta.get(tx, STORE_ID_KEY)} {meta.get(tx, UPGRADED_AT_KEY)}"
    progress = _Progress.load(Path(state_folder("lines"), file_name(upgrade)))
    wanted = {aliases.get(name, name) for name in json.loads(due)}
    for known in known_checkouts():
        project = aliases.get(known.project, known.project)
        if project not in wanted or known.folder in progress.done or not (checkout := find_repository(known.folder)):
            continue
        transcripts = transcripts_of(places_of(checkout))
        for transcript in transcripts:
            with suppress(OSError):
                uncaptured.remember_turns(transcript.client, transcript.path)
        for transcript in transcripts:
            if ctx.wakeups.stopping.is_set():
                return
            with suppress(OSError):
                _fill_in(ctx, project, transcript)
        progress = progress.model_copy(update={"done": (*progress.done, known.folder)})
        progress.save()


def _fill_in(ctx: Context, project: str, transcript: Transcript) -> None:
    client, path = transcript.client, transcript.path
    locate = lru_cache(maxsize=1000)(Repository(transcript.root).relative_path)
    reading, lines = Reading(client, path, transcript.folder), {}
    for found in new_turns(Cursor(client=client.name, path=path), locate, reading=reading, select=transcript.own_part):
        ctx.foreground.give_way()
        turn = CapturedTurn.parse(found)
        lines[turn.key] = turn.lines
    if not lines:
        return
    with ctx.write() as tx:
        records = activity.with_keys(tx, lines, project)
        activity.put(tx, [replace(one, client=client.name) for one in records.values() if one.memory_id])
        stored = {key: one.memory_id for key, one in records.items() if one.memory_id}
        episodes = memories.by_ids(tx, set(stored.values()))
        for key, id_ in stored.items():
            if episodes[id_].state != "forgotten":
                activity.add_lines(tx, {id_: lines[key]})
