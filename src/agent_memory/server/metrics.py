"""Prometheus metrics of one server. No label holds anything that a caller chose."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from agent_memory.errors import AgentMemoryError, StoreError
from agent_memory.memory.context import Context
from agent_memory.names import VERSION
from agent_memory.records import JobKind
from agent_memory.schemas.base import Reply
from agent_memory.schemas.recall import QueryReply
from agent_memory.schemas.search import SearchReply
from agent_memory.schemas.write import IngestReply, IngestRequest
from agent_memory.store.backend import DAILY
from agent_memory.store.queries import listing

log = logging.getLogger(__name__)

# From a lookup by id to a model that takes all of its wait.
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_FALLBACKS = ("verbatim", "extractive", "keyword")
_ABSTENTIONS = ("empty", "weak")


class Metrics:
    def __init__(self, ctx: Context) -> None:
        self._registry = registry = CollectorRegistry()
        self._calls = Counter("agent_memory_calls", "Tool calls.", ["tool", "outcome"], registry=registry)
        self._seconds = Histogram(
            "agent_memory_call_seconds", "How long tool calls took.", ["tool"], buckets=_BUCKETS, registry=registry
        )
        self._fallbacks = Counter(
            "agent_memory_fallbacks", "Calls served without the LLM or the embedder.", ["to"], registry=registry
        )
        self._abstentions = Counter(
            "agent_memory_abstentions", "Searches and questions without a sure hit.", ["kind"], registry=registry
        )
        # A series that starts at zero lets `rate` see its first event.
        for counter, labels in ((self._fallbacks, _FALLBACKS), (self._abstentions, _ABSTENTIONS)):
            for label in labels:
                counter.labels(label)
        registry.register(_StoreCollector(ctx))
        ProcessCollector(registry=registry)

    def observe(
        self, tool: str, arguments: Mapping[str, Any], outcome: Reply | AgentMemoryError, seconds: float
    ) -> None:
        result = "ok" if isinstance(outcome, Reply) else "failed" if _is_server_error(outcome) else "refused"
        self._calls.labels(tool, result).inc()
        self._seconds.labels(tool).observe(seconds)
        log.debug("%s: %s in %.0f ms", tool, result, seconds * 1000)
        if fallback := _fallback(arguments, outcome):
            self._fallbacks.labels(fallback).inc()
        if abstention := _abstention(outcome):
            self._abstentions.labels(abstention).inc()

    def exposition(self) -> bytes:
        return generate_latest(self._registry)


class _StoreCollector(Collector):
    """Queries the store at each scrape, so the figures include what other processes did."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield _labelled("info", "The release.", "version", {VERSION: 1})
        yield _gauge("embedder_ready", "Whether search can use meaning.", self._ctx.embedder.ready)
        try:
            figures = list(self._figures())
        except StoreError:
            figures = []
        yield _gauge("store_up", "Whether the store can be read and written.", bool(figures))
        yield from figures

    def _figures(self) -> Iterator[GaugeMetricFamily]:
        backend = self._ctx.store.backend
        backend.check_health()
        with self._ctx.read() as tx:
            counts, size = listing.count_memories(tx, None), backend.size(tx.connection)
            backlog = listing.count_jobs(tx)
        roles = {"note": counts.by_project.total(), "insight": counts.insights, "document": counts.documents}
        yield _labelled("memories", "Current memories.", "role", roles)
        yield _gauge("unconsolidated", "Notes that no consolidation has seen.", counts.unconsolidated)
        waiting = {kind: backlog.waiting[kind] for kind in get_args(JobKind)}
        yield _labelled("jobs_pending", "The backlog.", "kind", waiting)
        yield _gauge("jobs_parked", "Jobs that kept failing and were set aside.", backlog.parked)
        yield _gauge("store_bytes", "The store's size on disk.", size)
        for newest in backend.backups.find(DAILY)[:1] if backend.backups else ():
            yield _gauge("last_backup_timestamp_seconds", "The newest daily backup.", newest.made_at.timestamp())


def _is_server_error(error: AgentMemoryError) -> bool:
    """The base class itself stands for a bug."""
    return isinstance(error, StoreError) or type(error) is AgentMemoryError


def _fallback(arguments: Mapping[str, Any], outcome: Reply | AgentMemoryError) -> str | None:
    match outcome:
        case SearchReply(degraded=str()):
            return "keyword"
        # Not to wait for the model is the caller's choice, and no fallback.
        case IngestReply(status="stored", enriched=False) if IngestRequest.parse(dict(arguments)).wait:
            return "verbatim"
        case QueryReply(mode="extractive"):
            return "extractive"
    return None


def _abstention(outcome: Reply | AgentMemoryError) -> str | None:
    match outcome:
        case SearchReply(results=()) | QueryReply(mode="none"):
            return "empty"
        case SearchReply(weak=True) | QueryReply(weak=True):
            return "weak"
    return None


def _gauge(name: str, description: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"agent_memory_{name}", description, value)


def _labelled(name: str, description: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"agent_memory_{name}", description, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
