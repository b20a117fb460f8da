"""Importing ADK takes seconds, so it happens once a process, on a thread that nothing has to wait for."""

import threading
from concurrent.futures import Future

from agent_memory.agents.llm.errors import ModelError
from agent_memory.records import Provider

_lock = threading.Lock()
# Two threads that import the same packages in another order can deadlock or see half a module.
_importing = threading.Lock()
_loads: dict[Provider, Future[None]] = {}


def is_loaded(provider: Provider) -> bool:
    load = _loads.get(provider)
    return load is not None and load.done() and load.exception() is None


def start_loading(provider: Provider) -> Future[None]:
    """A future that is done once a call to this provider has nothing left to import."""
    with _lock:
        if provider not in _loads:
            load = _loads[provider] = Future[None]()
            # A running future cannot be cancelled by one of its waiters.
            load.set_running_or_notify_cancel()
            threading.Thread(target=_load, args=(load, provider), name="adk-import", daemon=True).start()
        return _loads[provider]


def _load(load: Future[None], provider: Provider) -> None:
    try:
        with _importing:
            from agent_memory.agents.llm import runtime

            runtime.warm_up(provider)
    except Exception as error:
        message = f"Google ADK cannot be loaded ({type(error).__name__}: {error}). Install agent-memory again."
        load.set_exception(ModelError("unavailable", message))
    else:
        load.set_result(None)
