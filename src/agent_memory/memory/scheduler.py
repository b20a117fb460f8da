"""Running background tasks, each on its own thread, so that a slow one blocks no other."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from agent_memory.errors import AgentMemoryError
from agent_memory.logs import describe_bug

log = logging.getLogger(__name__)

# Does one piece of work, and returns the seconds to sleep before the next unless it is woken; None ends the task.
Task = Callable[[], float | None]
_RETRY_SECONDS = 5
_STOP_SECONDS = 3
# The longest wait for searches to end, so that background work still advances on a busy server.
_GIVE_WAY_SECONDS = 0.1
# Longer than a model usually thinks between two tool calls.
_SESSION_PAUSE_SECONDS = 30


class Wakeups:
    """How a call tells a background task that there is work, and how the tasks learn of a shutdown."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._events: dict[str, threading.Event] = {}

    def wake(self, task: str) -> None:
        self._event(task).set()

    def sleep(self, task: str, seconds: float) -> None:
        event = self._event(task)
        if not self.stopping.is_set():
            event.wait(min(seconds, threading.TIMEOUT_MAX))
        event.clear()

    def stop(self) -> None:
        self.stopping.set()
        for event in list(self._events.values()):
            event.set()

    def _event(self, task: str) -> threading.Event:
        return self._events.setdefault(task, threading.Event())


class Foreground:
    """Searches and hooks in progress. Background work waits for them, since it competes for the CPU and the GIL."""

    def __init__(self) -> None:
        self._running = 0
        self._changed = threading.Condition()
        self._session_until = 0.0

    @property
    def is_session_at_work(self) -> bool:
        return time.monotonic() < self._session_until

    def hook(self) -> AbstractContextManager[None]:
        """A call that also shows that a coding session is at work."""
        self._session_until = time.monotonic() + _SESSION_PAUSE_SECONDS
        return self.call()

    @contextmanager
    def call(self) -> Iterator[None]:
        with self._changed:
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def give_way(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._running, _GIVE_WAY_SECONDS)


class Scheduler:
    def __init__(self, wakeups: Wakeups, tasks: Mapping[str, Task], first_pause: float) -> None:
        """A task that is woken during the first pause begins at once."""
        self._wakeups, self._first_pause = wakeups, first_pause
        self._threads = [
            threading.Thread(target=self._repeat, args=(name, task), name=f"task-{name}", daemon=True)
            for name, task in tasks.items()
        ]
        for thread in self._threads:
            thread.start()

    def join(self) -> None:
        """Wait briefly for the tasks to stop. Their work is transactional, so it is safe to abandon one."""
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _repeat(self, name: str, task: Task) -> None:
        last_problem = None
        self._wakeups.sleep(name, self._first_pause)
        while not self._wakeups.stopping.is_set():
            try:
                pause, last_problem = task(), None
            except Exception as error:
                problem = str(error) if isinstance(error, AgentMemoryError) else describe_bug(error)
                if problem != last_problem:
                    log.warning("Background work (%s) will be tried again: %s", name, problem)
                pause, last_problem = _RETRY_SECONDS, problem
            if pause is None:
                return
            self._wakeups.sleep(name, pause)
