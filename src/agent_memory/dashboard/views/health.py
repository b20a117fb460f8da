"""Whether the server and the provider answer, and what work is waiting or has failed."""

from agent_memory.dashboard import background, markup, model_panel, times
from agent_memory.memory.admin.status import PortProbe, probe_port
from agent_memory.memory.admin.status import status as store_status
from agent_memory.memory.context import Context
from agent_memory.schemas.admin import SummaryFailure
from agent_memory.schemas.base import join_sentences, megabytes
from agent_memory.store.queries import jobs


def show(ctx: Context) -> None:
    markup.heading("Server")
    _server(ctx, background.latest(_probe))
    markup.heading("Provider")
    model_panel.show_status(ctx)
    status = store_status(ctx)
    markup.heading("Jobs")
    markup.tiles(
        {
            "Pending jobs": status.pending,
            "Waiting for a model": status.awaiting_model or 0,
            "Set aside": status.parked or 0,
            "Passages to embed": status.unembedded,
        }
    )
    _failures(ctx, status.summary_failure)
    markup.heading("Store")
    for warning in status.warnings:
        markup.notice(warning, "bad")
    store = {
        "Location": status.store,
        "Size": megabytes(status.size_bytes),
        "Format": status.format,
        "Last backup": times.moment(status.last_backup) if status.last_backup else "none",
        "Embedder": status.embedding_model,
        "Release": status.version,
    }
    markup.show(markup.facts(store))
    if status.parked_jobs:
        markup.heading(f"Jobs set aside: {len(status.parked_jobs)} of {status.parked:,}")
        rows = ((markup.memory_link(job.memory), job.kind, job.attempts, job.error) for job in status.parked_jobs)
        markup.table(("Memory", "Job", "Attempts", "Last error"), rows)
    if status.inbox_problems:
        markup.heading(f"Inbox problems: {len(status.inbox_problems)} of {status.inbox_problem_count:,}")
        markup.table(
            ("File", "State", "Why"), ((file.path, file.status, file.reason) for file in status.inbox_problems)
        )


def _probe(ctx: Context) -> PortProbe:
    return probe_port(ctx.settings.port)


def _server(ctx: Context, probe: PortProbe | None) -> None:
    port, own = ctx.settings.port, ctx.store.backend.location
    if probe is None:
        markup.notice(f"Waiting for port {port} to answer…")
    elif probe.kind == "free":
        markup.notice(f"The server is stopped: nothing answers on port {port}. Without it, no job runs.", "bad")
        markup.command("agent-memory serve")
    elif problem := _problem(probe, port, own):
        markup.notice(problem, "bad")
        markup.command("agent-memory doctor")
    else:
        markup.notice(f"The server answers at {probe.url}.", "good")


def _problem(probe: PortProbe, port: int, own: str) -> str | None:
    health = probe.health
    if probe.kind == "other":
        return f"Another program, or a server that hangs, is using port {port}. Stop it, or set MEMORY_MCP_PORT."
    if health.get("status") != "ok":
        return f"The server cannot use its store: {health.get('cause')}"
    if (store := health.get("store", own)) != own:
        return f"The server uses {store}, and this dashboard {own}. Give both the same MEMORY_DB."
    return health.get("degraded") and f"The server searches by keyword only. {health['degraded']}"


def _failures(ctx: Context, summary: SummaryFailure | None) -> None:
    if summary:
        due = summary.next_attempt and f"The next attempt is due at {times.moment(summary.next_attempt)}."
        failed = f"The summary of Memory {summary.memory} failed: {summary.error}"
        markup.notice(join_sentences(failed, due, "To retry now, choose another model, or run:"), "bad")
        markup.command("agent-memory model --retry")
    with ctx.read() as tx:
        job = jobs.last_failed(tx, "embed", besides="")
    if job:
        advice = "Find the cause, and embed what is missing:"
        markup.notice(f"The embedding of Memory {job.memory_id} failed: {job.error} {advice}", "bad")
        markup.command("agent-memory doctor", "agent-memory reindex")
