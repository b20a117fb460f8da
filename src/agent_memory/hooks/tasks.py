"""Each session's task, which is its last prompt that says something. It is text, so it is kept in memory only."""

import threading

from cachetools import LRUCache

from agent_memory import limits
from agent_memory.capture.digest import Cleaner
from agent_memory.capture.reading import Reading
from agent_memory.capture.turns import private_words
from agent_memory.clients.transcript import size_of
from agent_memory.hooks.event import Event
from agent_memory.text.budget import shorten
from agent_memory.text.private import without_private
from agent_memory.text.prompts import says_little

_MAX_SESSIONS = 500
_TASK_CHARS = 1500
_RECENT_BYTES = 2 * 2**20
_tasks: LRUCache[tuple[str, str], str] = LRUCache(_MAX_SESSIONS)
_lock = threading.Lock()


def remember(event: Event, task: str) -> str:
    with _lock:
        _tasks[event.scope, event.session_id] = task = shorten(task, _TASK_CHARS)
    return task


def current(event: Event) -> str:
    """After a restart, or in a resumed session, the transcript has it."""
    with _lock:
        if (task := _tasks.get((event.scope, event.session_id))) is not None:
            return task
    prompts = []
    if size := size_of(event.transcript):
        reading = Reading(event.client, event.transcript, event.folder)
        turns = [*reading.ended_turns(max(size - _RECENT_BYTES, 0)), reading.last_turn]
        prompts = [prompt for turn in turns for prompt in turn.prompts if not says_little(prompt)]
    return remember(event, for_server(event, prompts[-1]) if prompts else "")


def for_server(event: Event, text: str) -> str:
    """As text that may be searched with. For a team's server, also without secrets and private words."""
    text = without_private(text).replace("\0", " ").encode(errors="replace").decode().strip()
    if not event.options.is_remote:
        # The start and the end of a long prompt hold the request. The middle is usually something pasted.
        return shorten(text, limits.QUERY_CHARS)
    private = private_words(event.client, event.transcript, event.folder)
    return shorten(private.removed_from(Cleaner().text(text, limits.QUERY_CHARS)), limits.QUERY_CHARS)
