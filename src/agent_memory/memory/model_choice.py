"""Which provider and model the next call uses.

On a shared store the choice is kept in the store, so that all replicas follow it. It overrides each machine's own file.
"""

from contextlib import closing, suppress
from dataclasses import replace

from agent_memory.config import ChoiceFile, Settings
from agent_memory.errors import StoreError
from agent_memory.records import PROVIDERS, ModelChoice, Provider
from agent_memory.store import Store
from agent_memory.store.queries import meta

_KEY = "model_choice"


class ModelChooser:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.file = ChoiceFile(settings)
        self._settings = settings
        self._store = store
        self._last_shared: ModelChoice | None = None

    def current(self) -> ModelChoice:
        local = self.file.current()
        if not self._store.backend.shared or (shared := self._load_shared()) is None:
            return local
        if local.origin == "config" and (local.provider, local.model) != (shared.provider, shared.model):
            problem = (
                f"{self.file.path} is not applied: the store holds the choice that all servers share. "
                "Change that with `agent-memory model`, or reset the file to {}."
            )
            return replace(shared, problem=problem)
        return shared

    def choose(self, provider: Provider, model: str) -> None:
        if self._store.backend.shared:
            model = "" if provider == "none" else model.strip() or self.file.model_for(provider)
            self._save_shared(f"{provider} {model}")
        else:
            self.file.save(provider, model)

    def reset(self) -> None:
        if self._store.backend.shared:
            self._save_shared(None)
            # A replica's file may be read-only.
            if self.file.current() == self.file.fallback():
                return
        self.file.reset()

    def _load_shared(self) -> ModelChoice | None:
        """While the store is down the last choice holds, so that no text goes to a provider that nobody chose."""
        with suppress(StoreError), self._store.read() as tx:
            name, _, model = (meta.get(tx, _KEY) or "").partition(" ")
            self._last_shared = next((ModelChoice(known, model, "store") for known in PROVIDERS if known == name), None)
        return self._last_shared

    def _save_shared(self, value: str | None) -> None:
        # The dashboard's connection is read-only, so open another. The read fails first if the store is missing or
        # needs an upgrade, which the dashboard must never do.
        with self._store.read():
            pass
        with closing(Store(self._settings)) as store, store.write() as tx:
            if value is None:
                meta.remove(tx, _KEY)
            else:
                meta.put(tx, _KEY, value)
