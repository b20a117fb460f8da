"""Telling the user of a new rule, and asking the agent to read turns for rules where no model does."""

import json
import time
from pathlib import Path

from agent_memory import operations
from agent_memory.hooks.hook import Hook
from agent_memory.memory.curate.distil import WORTH_A_CALL
from agent_memory.state import file_name, state_folder
from agent_memory.state_model import StateModel

# Each request costs the user a batch of turns and two model requests.
_ASK_EVERY_SECONDS = 8 * 3600
# A script's session is shorter, and its output must stay the answer to its prompt.
_MIN_SESSION_TURNS = 3
_REQUEST = (
    "agent-memory has {turns} captured turns that nobody has read for the user's lasting rules. Call "
    "consolidate_memories (project {project}), answer its batch with `notes` as it says, and then finish."
)


class _Record(StateModel):
    """One for each project of each store."""

    newest_told: int = 0
    asked_at: float = 0


def tell_news(hook: Hook) -> int:
    """Returns how many turns wait for the agent."""
    record = _record(hook)
    news = hook.run(operations.RULE_NEWS, after=record.newest_told)
    record.newest_told = news.newest
    # Where it cannot be recorded, the user would be told after every turn.
    if record.save() and news.line:
        hook.output.notices.append(news.line)
    return news.for_the_caller


def ask_to_read(hook: Hook, unread: int) -> str:
    payload = hook.event.payload
    is_free = not payload.get("stop_hook_active") and payload.get("permission_mode") != "plan"
    if unread < WORTH_A_CALL or hook.session.turns < _MIN_SESSION_TURNS or not is_free:
        return ""
    record = _record(hook)
    if abs(time.time() - record.asked_at) < _ASK_EVERY_SECONDS:
        return ""
    record.asked_at = time.time()
    project = json.dumps(hook.event.project.name, ensure_ascii=False)
    return _REQUEST.format(turns=unread, project=project) if record.save() else ""


def _record(hook: Hook) -> _Record:
    return _Record.load(Path(state_folder("rules"), file_name(hook.event.scope)))
