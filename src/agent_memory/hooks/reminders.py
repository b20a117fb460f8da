"""Reminding the agent to save. Each reminder costs the user a model request."""

import json

from agent_memory import operations
from agent_memory.clients.transcript import records_of, size_of
from agent_memory.hooks.hook import Hook

_TURNS, _TURNS_WITH_CAPTURE = 10, 50
_REMINDERS = (
    "Nothing has been saved to agent-memory for {turns} turns. If they produced a decision or a finding that a later "
    "session would need, save it with ingest_memory{where}. If not, just finish.",
    "{turns} turns have passed without a save to agent-memory. Please go over them now, and save each decision, "
    "finding and open todo with ingest_memory{where} before you finish.",
    "{turns} turns of work are unsaved and will be lost with this session. Do not finish until you have saved a "
    "summary of them to agent-memory with ingest_memory{where}, or told the user why nothing is worth keeping.",
)
_COMPACTION_PROMPT = (
    'Add a section "Not yet saved to agent-memory" that lists each decision, finding and open todo of this '
    "conversation that was not passed to ingest_memory, with its exact names and figures. Leave out recalled memories."
)
_AFTER_COMPACTION = (
    "The conversation was compacted with work that is not in agent-memory. The summary is now its only record: save "
    "its unsaved decisions, findings and open todos with ingest_memory{where}, then carry on."
)
# Only the end of a transcript can be read within a hook's time.
_TRANSCRIPT_BYTES = 8 * 2**20


def after_turn(hook: Hook, *, is_captured: bool) -> str:
    session = hook.session
    # Context from this hook continues the turn, which then stops again: that is no new turn, and gets no reminder.
    continued = bool(hook.event.payload.get("stop_hook_active"))
    session.turns += not continued
    if not _can_save(hook) or continued or hook.event.payload.get("permission_mode") == "plan":
        return ""
    level = session.turns // (_TURNS_WITH_CAPTURE if is_captured else _TURNS)
    if level <= session.reminders:
        return ""
    session.reminders = level
    if not session.save():
        return ""
    # What is captured is not lost, so there is no need to insist.
    reminder = _REMINDERS[0 if is_captured else min(level, len(_REMINDERS)) - 1]
    return reminder.format(turns=session.turns, where=_where(hook))


def before_compaction(hook: Hook) -> str:
    """The model cannot act here, and to block can fail the request. Plain output goes to the summary's writer."""
    session = hook.session
    unknown = session.newest_id is None
    session.compacted_unsaved = _can_save(hook) and (session.turns > 0 or session.in_turn or unknown)
    return _COMPACTION_PROMPT if session.compacted_unsaved else ""


def after_compaction(hook: Hook) -> str:
    unsaved, hook.session.compacted_unsaved = hook.session.compacted_unsaved, False
    return _AFTER_COMPACTION.format(where=_where(hook)) if unsaved else ""


def _can_save(hook: Hook) -> bool:
    """Also brings the count of unsaved turns up to date."""
    reply, session = hook.run(operations.LAST_WRITE), hook.session
    # The transcript tells this session's saves from its neighbours'. Without one, any save counts.
    if size_of(hook.event.transcript):
        # All are read, so that none is counted later.
        saves = [
            _shows_a_save(hook, path)
            for path in (hook.event.transcript, *hook.event.client.side_transcripts(hook.event.transcript))
        ]
    else:
        saves = [session.newest_id not in (None, reply.id)]
    session.newest_id = reply.id
    if any(saves):
        session.turns = session.reminders = 0
    return reply.can_write


def _shows_a_save(hook: Hook, path: str) -> bool:
    size, read = size_of(path), hook.session.read_up_to.get(path, 0)
    hook.session.read_up_to[path] = size
    lines = records_of(path, start=read if read <= size else 0, last_bytes=_TRANSCRIPT_BYTES, containing=b'"tool_')
    return size != read and hook.event.client.has_saved(lines)


def _where(hook: Hook) -> str:
    return f" (project {json.dumps(hook.event.project.name, ensure_ascii=False)})"
