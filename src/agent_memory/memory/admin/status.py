"""The statistics and state of a store and its server. Nothing here writes, loads a model or asks a provider."""

import http.client
import json
import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from agent_memory.agents.llm.errors import disabled
from agent_memory.memory import allowance
from agent_memory.memory.context import Context
from agent_memory.memory.documents import inbox
from agent_memory.memory.write import enrich
from agent_memory.names import SERVER_NAME, TOKEN_VARIABLE, VERSION
from agent_memory.records import now
from agent_memory.schemas.admin import ParkedJob, StatsReply, StatsRequest, StatusReply, SummaryFailure
from agent_memory.store import Tx
from agent_memory.store.backend import DAILY, Backup
from agent_memory.store.migrations import FORMAT_KEY, STORE_ID_KEY
from agent_memory.store.queries import index, jobs, listing, meta

_WHOLE_STORE = StatsRequest()
_MAX_SHOWN = 10
_BACKUP_OVERDUE = timedelta(days=2)
_HOST = "127.0.0.1"
_TIMEOUT_SECONDS = 5
_MAX_REPLY_BYTES = 64 * 1024


@dataclass(frozen=True, slots=True)
class PortProbe:
    kind: Literal["free", "other", "server"]
    url: str
    # The reply of /health. Without a token that the server accepts, it has few fields.
    health: dict[str, Any]


def memory_stats(ctx: Context, request: StatsRequest) -> StatsReply:
    choice = ctx.chooser.current()
    with ctx.read() as tx:
        counts = listing.count_memories(tx, request.project)
        backlog = listing.count_jobs(tx, request.project)
        by_edge = listing.count_edges(tx, request.project)
    awaiting_model = backlog.waiting["enrich"] if choice.provider == "none" else 0
    return StatsReply(
        total_memories=counts.by_project.total(),
        unconsolidated=counts.unconsolidated,
        consolidations=counts.insights,
        documents=counts.documents,
        inactive=counts.inactive,
        pending=backlog.waiting.total() - awaiting_model,
        awaiting_model=awaiting_model or None,
        parked=backlog.parked or None,
        provider=choice.provider,
        model=choice.model,
        by_project=dict(counts.by_project.most_common()),
        by_kind=dict(counts.by_kind.most_common()),
        by_edge=by_edge,
        note=choice.problem,
    )


def status(ctx: Context, request: StatsRequest = _WHOLE_STORE) -> StatusReply:
    stats = memory_stats(ctx, request)
    backend = ctx.store.backend
    with ctx.read() as tx:
        version, store_id = int(meta.get(tx, FORMAT_KEY) or 0), meta.get(tx, STORE_ID_KEY)
        size = backend.size(tx.connection)
        unembedded = index.count_unembedded(tx, ctx.embedder.name)
        parked = jobs.parked(tx, _MAX_SHOWN)
        files = inbox.problem_files(tx)
        failure = summary_failure(ctx, tx)
        # Without a model, a summary that was set aside has nothing to be retried with.
        can_retry = stats.provider != "none" or bool(jobs.parked(tx, 1, "embed"))
    dailies, own = (backend.backups.find(DAILY), backend.backups.dailies(store_id)) if backend.backups else ([], [])
    others = [backup for backup in dailies if backup not in own]
    warnings = [*_warnings(stats, can_retry), *_file_warnings(ctx, size, own, others)]
    return StatusReply(
        **dict(stats),
        version=VERSION,
        store=backend.location,
        format=version,
        size_bytes=size,
        embedding_model=ctx.embedder.name,
        unembedded=unembedded,
        last_backup=own[0].made_at if own else None,
        parked_jobs=tuple(
            ParkedJob(memory=job.memory_id, kind=job.kind, attempts=job.attempts, error=job.error) for job in parked
        ),
        summary_failure=failure,
        inbox_problems=tuple(files[:_MAX_SHOWN]),
        inbox_problem_count=len(files),
        warnings=tuple(warnings),
    )


def summary_failure(ctx: Context, tx: Tx) -> SummaryFailure | None:
    """The last one that still stands. None where no model is chosen, or the default one is not running."""
    choice, no_model = ctx.chooser.current(), str(disabled())
    paused, job = allowance.current_pause(tx, choice), jobs.last_failed(tx, "enrich", besides=no_model)
    if choice.provider == "none" or not job or (paused and paused.reason == no_model):
        return None
    due = enrich.next_call(ctx, tx, choice)
    return SummaryFailure(memory=job.memory_id, error=job.error or "", next_attempt=due and max(due, now()))


def describe_server(ctx: Context) -> str:
    probe = probe_port(ctx.settings.port)
    if probe.kind != "server":
        return "not running" if probe.kind == "free" else f"not running; port {ctx.settings.port} is taken"
    if probe.health.get("status") != "ok":
        return f"{probe.url}, unhealthy: {probe.health.get('cause')}"
    store = probe.health.get("store", ctx.store.backend.location)
    return probe.url if store == ctx.store.backend.location else f"{probe.url}, on {store}"


def probe_port(port: int, marker: str = "") -> PortProbe:
    url = f"http://{_HOST}:{port}/mcp"
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    try:
        health = _health(port, marker, {})
        # The token is sent only once the peer has identified itself as our server.
        if health and "store" not in health and token.isascii() and token.isprintable() and token:
            health = _health(port, marker, {"Authorization": f"Bearer {token}"})
    except ConnectionRefusedError:
        return PortProbe("free", url, {})
    return PortProbe("server" if health else "other", url, health)


def _warnings(stats: StatsReply, can_retry: bool) -> Iterator[str]:
    if stats.note:
        yield stats.note
    if stats.parked and can_retry:
        yield f"Jobs that kept failing were set aside ({stats.parked}). `agent-memory verify --repair` retries them."


def _file_warnings(ctx: Context, size: int, own: list[Backup], others: list[Backup]) -> Iterator[str]:
    if warning := ctx.store.backend.disk_warning(size):
        yield warning
    if own and ctx.settings.backups_kept and now() - own[0].made_at > _BACKUP_OVERDUE:
        yield "The last daily backup is over two days old. Only a running server makes them: start it, or read its log."
    if others:
        yield (
            f"{others[0].path} is a backup of an earlier store at this path. If that store was lost, "
            "`agent-memory restore` brings it back; if not, delete its backups."
        )


def _health(port: int, marker: str, headers: dict[str, str]) -> dict[str, Any]:
    with closing(http.client.HTTPConnection(_HOST, port, timeout=_TIMEOUT_SECONDS)) as connection:
        try:
            connection.request("GET", f"/health?mark={marker}" if marker else "/health", headers=headers)
            response = connection.getresponse()
            body = json.loads(response.read(_MAX_REPLY_BYTES))
        except ConnectionRefusedError:
            raise
        except (OSError, http.client.HTTPException, ValueError, RecursionError):
            return {}
    return body if isinstance(body, dict) and response.getheader("X-Service") == SERVER_NAME else {}
