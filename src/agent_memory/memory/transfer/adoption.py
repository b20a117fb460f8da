"""Upgrading always-on-memory-agent's store in place, when MEMORY_DB points at one."""

import logging
from pathlib import Path

from agent_memory.memory.context import Context
from agent_memory.records import OWNER
from agent_memory.store import Tx, always_on

log = logging.getLogger(__name__)


def adopt_if_foreign(ctx: Context) -> None:
    """Runs before the first transaction. Any other foreign file is left for that to refuse."""
    if ctx.settings.is_postgres:
        return
    path = Path(ctx.settings.db).absolute()
    shape = always_on.detect_kind(path)
    if shape == "fork":
        log.warning(
            "%s has always-on-memory-agent's tables and more, so it is not upgraded. "
            "Point MEMORY_DB at a new file, and run `agent-memory import` on this one.",
            path,
        )
    elif shape == "always-on":
        with always_on.upgrading(path) as upgrade:
            if upgrade is None:
                return
            report = _fill(ctx, Tx(upgrade.connection, ctx.store.backend, OWNER), upgrade.old)
        log.warning("Upgraded always-on-memory-agent's %s. It was first copied to %s. %s", path, upgrade.backup, report)


def _fill(ctx: Context, tx: Tx, old: always_on.AlwaysOnStore) -> str:
    """Vectors are left to the background, so that a server is up at once."""
    # Every start runs this module, and hardly any needs these.
    from agent_memory.formats.entries import Origin, ReadOptions
    from agent_memory.formats.imports.always_on import FORMAT, read_always_on
    from agent_memory.memory.transfer.importing import batches_of
    from agent_memory.memory.transfer.report import ImportReport
    from agent_memory.memory.transfer.restoring import RecordImport

    tally = ImportReport()
    restoration = RecordImport(ctx, Origin(last_id=old.last_id), tally)
    for batch in batches_of(read_always_on(old, ReadOptions()), tally):
        restoration.write(tx, restoration.cleaned(batch.records), {})
    restoration.finish(tx)
    tally.remark("The server, or `agent-memory reindex`, now makes them findable by meaning.")
    return tally.reply(FORMAT, dry_run=False).readable().replace("\n", " ")
