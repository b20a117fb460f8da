"""Scratch stores, filled with a data set. Each text is embedded once, and kept in the user's cache folder."""

import hashlib
import pickle
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import platformdirs

from agent_memory import operations
from agent_memory.app import App
from agent_memory.config import load_settings
from agent_memory.embedding import Embedder, Encoded
from agent_memory.memory.context import Context
from agent_memory.memory.write.save import commit, prepare
from agent_memory.records import Embedding, Trust
from agent_memory.schemas.write import IngestRequest
from agent_memory.store.migrations import latest_version
from benchmarks.support.datasets import DataSet

CACHE = platformdirs.user_cache_path("agent-memory-benchmarks", appauthor=False)


class CachingEmbedder(Embedder):
    def __init__(self, name: str | None) -> None:
        super().__init__(name)
        name = hashlib.sha256(self.name.encode()).hexdigest()[:12]
        self._file = CACHE / f"vectors-{name}-{latest_version()}.pickle"
        self._known: dict[tuple[str, str], Any] = pickle.loads(self._file.read_bytes()) if self._file.exists() else {}
        self._saved = len(self._known)

    def embed(
        self,
        texts: Sequence[str],
        before_each: Callable[[], None] = lambda: None,
        pooled: Sequence[bool] | None = None,
        *,
        on_one_core: bool = False,
    ) -> list[Embedding]:
        wanted, found = list(zip(texts, pooled or [True] * len(texts), strict=True)), {}
        for role, is_pooled in (("passage", True), ("unpooled passage", False)):
            own = [text for text, flag in wanted if flag == is_pooled]
            made = self._cached(role, own, partial(self._embed_anew, before_each, is_pooled, on_one_core))
            found.update(zip(((text, is_pooled) for text in own), made, strict=True))
        return [found[one] for one in wanted]

    def encode_query(self, text: str) -> Encoded:
        encode = super().encode_query
        return self._cached("query", [text], lambda new: list(map(encode, new)))[0]

    def encode_query_soon(self, text: str) -> Callable[[], Encoded]:
        return partial(self.encode_query, text)

    def embed_soon(self, text: str, *, pooled: bool) -> Callable[[], Embedding]:
        return lambda: self.embed([text], pooled=[pooled])[0]

    def save(self) -> None:
        if len(self._known) > self._saved:
            CACHE.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=CACHE, delete=False) as unfinished:
                pickle.dump(self._known, unfinished)
            Path(unfinished.name).replace(self._file)
            self._saved = len(self._known)

    def _embed_anew(
        self, before_each: Callable[[], None], is_pooled: bool, on_one_core: bool, texts: Sequence[str]
    ) -> list[Embedding]:
        return super().embed(texts, before_each, [is_pooled] * len(texts), on_one_core=on_one_core)

    def _cached(self, role: str, texts: Sequence[str], make: Callable[[list[str]], list[Any]]) -> list[Any]:
        new = [text for text in dict.fromkeys(texts) if (role, text) not in self._known]
        self._known.update(zip(((role, text) for text in new), make(new), strict=True))
        return [self._known[role, text] for text in texts]


@dataclass(frozen=True)
class Filled:
    ctx: Context
    # An exact repeat is one memory, which then has several keys.
    keys: dict[int, set[str]]

    def keys_of(self, memory_ids: Iterable[int]) -> list[set[str]]:
        return [self.keys[memory_id] for memory_id in memory_ids]


@cache
def cached_embedder(model: str | None = None) -> CachingEmbedder:
    embedder = CachingEmbedder(model)
    if not embedder.wait(None):
        raise SystemExit(embedder.problem)
    return embedder


def settings_in(folder: Path) -> dict[str, str]:
    """No LLM, nothing that runs on a schedule, and no file outside the folder."""
    paths = {"MEMORY_DB": folder / "memory.db", "MEMORY_CONFIG": folder / "config.json", "XDG_STATE_HOME": folder}
    switched_off = {"MEMORY_PROVIDER": "none", "MEMORY_BACKUPS": "off", "MEMORY_CONSOLIDATE_MINUTES": "off"}
    return {name: str(path) for name, path in paths.items()} | switched_off


@contextmanager
def scratch_folder(keep: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        yield (keep or Path(folder)).resolve()


@contextmanager
def opened(folder: Path | None = None, embedder: Embedder | None = None, **settings: str) -> Iterator[Context]:
    """The store in the folder, or else a new one. By default its embedder is the caching one."""
    with scratch_folder(folder) as own, App(load_settings(settings_in(own) | settings)) as app:
        yield replace(app.context, embedder=(embedder := embedder or cached_embedder()))
    if isinstance(embedder, CachingEmbedder):
        embedder.save()


@contextmanager
def filled(data: DataSet, model: str | None = None) -> Iterator[Filled]:
    with opened(embedder=cached_embedder(model)) as ctx:
        # Nobody saves a history note by note.
        trust: Trust = "imported" if data.kind == "commits" else "agent"
        drafts = prepare(ctx, [IngestRequest.of(**memory) for memory in data.memories.values()], trust)
        keys = defaultdict(set)
        with ctx.write() as tx:
            for key, draft in zip(data.memories, drafts, strict=True):
                keys[commit(tx, draft).memory.id].add(key)
        yield Filled(ctx, keys)


def hook_shows(ctx: Context, prompt: str, project: str | None = None) -> Sequence[int]:
    """The ids that the prompt hook shows in a new session."""
    reply = operations.run(operations.RECALL_FOR_PROMPT, ctx, {"prompt": prompt, "project": project})
    return [hit.id for hit in reply.sections["matches"]]
