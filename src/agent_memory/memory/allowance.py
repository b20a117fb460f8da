"""When the model may next be called: its pause after a failure, and the daily budget.

The budget counts the calls for rules, and every call to a client's own model. Both are kept in the store, so that
every server follows them and any command can report them.
"""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time, timedelta
from typing import NamedTuple

from agent_memory.agents import Cause, ModelError
from agent_memory.agents.gateway import Task
from agent_memory.config import Settings
from agent_memory.records import ModelChoice, now
from agent_memory.schemas.base import local_time
from agent_memory.store import Store, Tx
from agent_memory.store.queries import meta

_PAUSE, _SPENT = "model.pause", "model.calls"
# Rules matter most, so the other background tasks leave them half of the budget.
_PERCENT: dict[Task, int] = {"summaries": 40, "insights": 10, "rules": 100, "requests": 100}
# A call that is refused costs nothing, so the end of a usage limit is simply tried for.
_CLIENT_PAUSE = timedelta(hours=1)
# These say nothing about the client's next call.
_NO_PAUSE: frozenset[Cause] = frozenset(
    {"withheld", "too_small", "loading", "crashed", "interrupted", "context_exceeded"}
)


class Pause(NamedTuple):
    # None if only a change of the settings ends it.
    until: datetime | None
    reason: str

    def __str__(self) -> str:
        return self.reason + (f" It is paused until {local_time(self.until)}." if self.until else "")


def pause(tx: Tx, choice: ModelChoice, length: timedelta, reason: str) -> None:
    meta.put(tx, _PAUSE, json.dumps([choice.name, (now() + length).isoformat(), reason]))


def resume(tx: Tx) -> None:
    meta.remove(tx, _PAUSE)


def current_pause(tx: Tx, choice: ModelChoice) -> Pause | None:
    """Another model's pause does not hold for this one."""
    name, until, reason = json.loads(meta.get(tx, _PAUSE) or '["", "", ""]')
    if name != choice.name or datetime.fromisoformat(until) <= now():
        return None
    return Pause(datetime.fromisoformat(until), reason)


def why_waiting(tx: Tx, settings: Settings, choice: ModelChoice, task: Task) -> Pause | None:
    """None if the task may call the model now."""
    if (paused := current_pause(tx, choice)) or not choice.is_client:
        return paused
    return over_budget(tx, settings, task)


def over_budget(tx: Tx, settings: Settings, task: Task) -> Pause | None:
    spent, budget = _spent_today(tx), settings.distil_calls
    if not (allowed := budget * _PERCENT[task] // 100):
        return Pause(None, f"MEMORY_DISTIL_CALLS is {budget}, which leaves no call for {task}.")
    if spent[task] < allowed and spent.total() < budget:
        return None
    tomorrow = datetime.combine(now().date() + timedelta(days=1), time(), now().tzinfo)
    return Pause(tomorrow, f"Today's budget for {task} is used up (MEMORY_DISTIL_CALLS is {budget}).")


def calls_today(tx: Tx) -> int:
    return _spent_today(tx).total()


@contextmanager
def metered(settings: Settings, store: Store, choice: ModelChoice, task: Task) -> Iterator[None]:
    """Around each call that the budget counts. Raises ModelError if it has to wait."""
    with store.write() as tx:
        paused = current_pause(tx, choice) if choice.is_client else None
        if waiting := paused or over_budget(tx, settings, task):
            raise ModelError("paused", str(waiting))
        # Before the call, so that neither a crash nor another server can overdraw the budget.
        _spend(tx, task, 1)
    try:
        yield
    except ModelError as error:
        with store.write() as tx:
            if error.is_outage and not (choice.is_client and error.cause == "interrupted"):
                _spend(tx, task, -1)
            if choice.is_client and not error.is_bad_reply and error.cause not in _NO_PAUSE:
                pause(tx, choice, _CLIENT_PAUSE, str(error))
        raise


def _spent_today(tx: Tx) -> Counter[str]:
    """The day is UTC's."""
    return Counter(json.loads(meta.get(tx, _SPENT) or "{}").get(now().date().isoformat()))


def _spend(tx: Tx, task: Task, calls: int) -> None:
    meta.put(tx, _SPENT, json.dumps({now().date().isoformat(): _spent_today(tx) + Counter({task: calls})}))
