"""Checking the settings, store, server, embedder and model. Each failure says how to fix it."""

import difflib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from agent_memory.config import Settings
from agent_memory.errors import AgentMemoryError, ConfigError, EmbedderError, StoreError
from agent_memory.memory import allowance
from agent_memory.memory.admin.model import check_model
from agent_memory.memory.admin.status import PortProbe, probe_port, status
from agent_memory.memory.context import Context
from agent_memory.names import VERSION
from agent_memory.schemas.admin import Check, DoctorReply
from agent_memory.schemas.base import megabytes, pluralize
from agent_memory.store import scratch_store
from agent_memory.store.backend import Backend
from agent_memory.store.queries import integrity

# How similar a variable's name must be to a setting's to count as a typo. No two real settings are this similar.
_TYPO_CUTOFF = 0.88


def doctor(ctx: Context) -> DoctorReply:
    checks = [_run_check("config", partial(_check_config, ctx)), *_warnings("config", _config_warnings(ctx.settings))]
    checks += _store_and_server(ctx)
    checks.append(_run_check("embedder", partial(_check_embedder, ctx)))
    model = _run_check("model", partial(_check_model, ctx))
    if model.verdict == "fail" and ctx.chooser.current().origin == "default":
        optional = "Memory works without it, and `agent-memory model none` ends this warning."
        model = Check(name="model", verdict="warn", detail=f"{model.detail} {optional}")
    return DoctorReply(checks=(*checks, model))


def _run_check(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name=name, verdict="ok", detail=check())
    except AgentMemoryError as error:
        return Check(name=name, verdict="fail", detail=str(error))


def _warnings(name: str, details: Iterable[str]) -> list[Check]:
    return [Check(name=name, verdict="warn", detail=detail) for detail in details]


def _check_config(ctx: Context) -> str:
    settings = ctx.settings
    if problem := ctx.chooser.file.current().problem:
        raise ConfigError(problem)
    for folder in settings.allowed_dirs:
        if not folder.is_dir():
            raise ConfigError(f"MEMORY_ALLOWED_DIRS names {folder}, which is not a folder. Create it or take it out.")
    if settings.inbox and settings.inbox.is_file():
        raise ConfigError(f"MEMORY_INBOX names the file {settings.inbox}. Point it at a folder.")
    return f"The settings and {settings.config_path} can be used."


def _config_warnings(settings: Settings) -> Iterator[str]:
    known = [field.alias for field in Settings.model_fields.values() if field.alias]
    for name in sorted(os.environ.keys() - known):
        for meant in difflib.get_close_matches(name, known, 1, _TYPO_CUTOFF):
            yield f"{name} is not a setting, and is ignored. Did you mean {meant}?"
    if settings.inbox and not settings.inbox.exists():
        yield f"The inbox {settings.inbox} does not exist yet. Create it, or correct MEMORY_INBOX."
    if _others_can_read(dotenv := settings.config_path.parent / ".env"):
        yield f"Other users can read {dotenv}, and any key in it. Run `chmod 600` on it."


def _store_and_server(ctx: Context) -> list[Check]:
    path = ctx.store.backend.path
    is_new = path is not None and not os.path.lexists(path)
    notes: list[str] = []
    # Probed while this shell's store had the marker.
    probes: list[PortProbe] = []

    def check_store() -> str:
        if path and is_new:
            return _check_folder(ctx.settings, path)
        ctx.store.backend.check_health()
        integrity.check_round_trip(ctx.store)
        with integrity.temporary_marker(ctx.store) as marker:
            probes.append(probe_port(ctx.settings.port, marker))
        state = status(ctx)
        notes.extend(warning for warning in state.warnings if warning != state.note)
        count = pluralize(state.total_memories, "memory", "memories")
        return f"{state.store} takes writes: {count}, {megabytes(state.size_bytes)}."

    checks = [_run_check("store", check_store), *_warnings("store", notes)]
    if path and not is_new:
        checks.append(_run_check("privacy", partial(_check_privacy, ctx.store.backend)))
    probe = probes[0] if probes else probe_port(ctx.settings.port)
    checks.append(_run_check("port", partial(_check_port, probe, ctx.settings.port)))
    if probe.kind == "server":
        checks.append(
            _run_check("server", partial(_check_server, probe, ctx.store.backend.location, bool(probes) or is_new))
        )
        checks += _warnings("server", _server_warnings(probe))
    return checks


def _check_folder(settings: Settings, path: Path) -> str:
    """Checking a mistyped MEMORY_DB must not create a store there, so the test uses a temporary folder."""
    with scratch_store(settings, path) as store:
        integrity.check_round_trip(store)
    return f"There is no store at {path} yet. The first use will create it."


def _check_privacy(backend: Backend) -> str:
    for path in (*backend.files, *([backend.backups.folder] if backend.backups else [])):
        if _others_can_read(path):
            raise ConfigError(f"Other users can read {path}. Run `chmod go-rwx` on it, as its owner.")
    if os.name == "nt":
        return "The store's files are as private as their folder."
    return "Only its owner can read the store."


def _others_can_read(path: Path) -> bool:
    try:
        return os.name != "nt" and bool(path.stat().st_mode & 0o044)
    except OSError:
        return False


def _check_port(probe: PortProbe, port: int) -> str:
    if probe.kind == "other":
        raise ConfigError(f"Another program, or a server that hangs, has port {port}. End it, or set MEMORY_MCP_PORT.")
    if probe.kind == "free":
        return f"Port {port} is free: no server is running. A session starts one, as does `agent-memory serve`."
    return f"agent-memory answers at {probe.url}."


def _check_server(probe: PortProbe, location: str, comparable: bool) -> str:
    health = probe.health
    if health.get("status") != "ok":
        raise ConfigError(f"The server cannot use its store: {health.get('cause')}")
    if not comparable:
        raise ConfigError("The server works, but this shell's store does not. Give both the same MEMORY_DB and user.")
    if not health.get("mark_seen"):
        raise ConfigError(
            f"The server uses {health.get('store', 'another store')}, and this shell {location}. "
            "Give both the same MEMORY_DB, and restart the server."
        )
    return "It uses the same store as this shell."


def _server_warnings(probe: PortProbe) -> Iterator[str]:
    if (version := probe.health.get("version", VERSION)) != VERSION:
        yield f"The server is release {version}, and this command {VERSION}. Restart the server."
    if degraded := probe.health.get("degraded"):
        yield f"The server searches by keyword only. {degraded}"


def _check_embedder(ctx: Context) -> str:
    if not ctx.can_embed():
        raise EmbedderError(f"{ctx.embedder.problem} Until then, search is by keyword only.")
    ctx.embedder.embed(["A trial."])
    return f"{ctx.embedder.name} is loaded, and embeds."


def _check_model(ctx: Context) -> str:
    choice = ctx.chooser.current()
    if choice.provider == "none":
        return "No LLM is chosen: saves are verbatim, and answers are extracts."
    check_model(ctx, choice)
    if choice.is_client:
        spent = 0
        with suppress(StoreError), ctx.read() as tx:
            spent = allowance.calls_today(tx)
        budget = f"{spent} of today's {ctx.settings.distil_calls} calls (MEMORY_DISTIL_CALLS)"
        return f"{choice.provider} is logged in. {choice.model} has had {budget}."
    return f"{choice.provider} answers, and offers {choice.model}."
