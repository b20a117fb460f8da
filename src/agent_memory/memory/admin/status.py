"""The statistics and state of a store and its server. Nothing here writes, loads a model or asks a provider."""

import http.client
import json
import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from agent_memory import __version__
from agent_memory.hooks import TOKEN_VARIABLE
from agent_memory.memory.context import Context
from agent_memory.memory.documents import inbox
from agent_memory.records import now, project_label
from agent_memory.schemas.status import FileProblem, ParkedJob, StatsReply, StatsRequest, StatusReply
from agent_memory.store.backend import DAILY, Backup
from agent_memory.store.migrations import FORMAT_KEY, STORE_ID_KEY
from agent_memory.store.queries import index, jobs, listing, meta

_SHOWN = 10
_BACKUP_OVERDUE = timedelta(days=2)

SERVICE = "agent-memory"
_HOST = "127.0.0.1"
_WAIT_SECONDS = 5
_REPLY_BYTES = 64 * 1024


def memory_stats(ctx: Context, request: StatsRequest) -> StatsReply:
    choice = ctx.chooser.current()
    with ctx.read() as tx:
        held = listing.count_memories(tx, request.project)
        backlog = listing.count_jobs(tx, request.project)
        by_edge = listing.count_edges(tx, request.project)
    awaiting_model = backlog.waiting["enrich"] if choice.provider == "none" else 0
    return StatsReply(
        total_memories=held.by_project.total(),
        unconsolidated=held.unconsolidated,
        consolidations=held.insights,
        documents=held.documents,
        inactive=held.inactive,
        pending=backlog.waiting.total() - awaiting_model,
        awaiting_model=awaiting_model or None,
        parked=backlog.parked or None,
        provider=choice.provider,
        model=choice.model,
        by_project={project_label(name): count for name, count in held.by_project.most_common()},
        by_kind=dict(held.by_kind.most_common()),
        by_edge=by_edge,
        note=choice.problem,
    )


def status(ctx: Context, project: str | None = None) -> StatusReply:
    stats = memory_stats(ctx, StatsRequest.of(project=project))
    backend = ctx.store.backend
    with ctx.read() as tx:
        version, store_id = int(meta.get(tx, FORMAT_KEY) or 0), meta.get(tx, STORE_ID_KEY)
        size = backend.size(tx.connection)
        bare = index.count_unembedded(tx, ctx.embedder.name)
        parked = jobs.parked(tx, _SHOWN)
        files = inbox.problem_files(tx)
    backups = backend.backups
    dailies = backups.find(DAILY) if backups else []
    own = [backup for backup in dailies if backups and backups.store_id(backup) == store_id]
    others = [backup for backup in dailies if backup not in own]
    warnings = [*_warnings(stats), *_file_warnings(ctx, size, own, others)]
    return StatusReply(
        **dict(stats),
        version=__version__,
        store=backend.location,
        format=version,
        size_bytes=size,
        embedding_model=ctx.embedder.name,
        unembedded=bare,
        last_backup=own[0].made_at if own else None,
        parked_jobs=tuple(
            ParkedJob(memory=job.memory_id, kind=job.kind, attempts=job.attempts, error=job.error) for job in parked
        ),
        inbox_problems=tuple(
            FileProblem(path=str(file.path), status=file.status, reason=file.reason) for file in files[:_SHOWN]
        ),
        inbox_problem_count=len(files),
        warnings=tuple(warnings),
    )


def describe_server(ctx: Context) -> str:
    there = probe_port(ctx.settings.port)
    if there.kind != "server":
        return "not running" if there.kind == "nobody" else f"not running; port {ctx.settings.port} is taken"
    if there.health.get("status") != "ok":
        return f"{there.url}, unwell: {there.health.get('cause')}"
    store = there.health.get("store", ctx.store.backend.location)
    return there.url if store == ctx.store.backend.location else f"{there.url}, on {store}"


def _warnings(stats: StatsReply) -> Iterator[str]:
    if stats.note:
        yield stats.note
    if stats.parked:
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


@dataclass(frozen=True, slots=True)
class PortProbe:
    kind: Literal["nobody", "stranger", "server"]
    url: str
    # What /health said. Without a token that the server accepts, it says little.
    health: dict[str, Any]


def probe_port(port: int, mark: str = "") -> PortProbe:
    url = f"http://{_HOST}:{port}/mcp"
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    try:
        health = _health(port, mark, {})
        # The token goes only to what has said that it is our server.
        if health and "store" not in health and token.isascii() and token.isprintable() and token:
            health = _health(port, mark, {"Authorization": f"Bearer {token}"})
    except ConnectionRefusedError:
        return PortProbe("nobody", url, {})
    return PortProbe("server" if health else "stranger", url, health)


def _health(port: int, mark: str, headers: dict[str, str]) -> dict[str, Any]:
    with closing(http.client.HTTPConnection(_HOST, port, timeout=_WAIT_SECONDS)) as connection:
        try:
            connection.request("GET", f"/health?mark={mark}" if mark else "/health", headers=headers)
            response = connection.getresponse()
            said = json.loads(response.read(_REPLY_BYTES))
        except ConnectionRefusedError:
            raise
        except (OSError, http.client.HTTPException, ValueError, RecursionError):
            return {}
    return said if isinstance(said, dict) and response.getheader("X-Service") == SERVICE else {}
