"""Upgrading always-on-memory-agent's store in place, when MEMORY_DB points at one."""

import logging
from pathlib import Path

from agent_memory.memory.context import Context
from agent_memory.records import OWNER
from agent_memory.store import Tx, always_on
from agent_memory.store.queries.purges import Purged

log = logging.getLogger(__name__)


def adopt_if_foreign(ctx: Context) -> None:
    """Runs before the first transaction, which refuses any other foreign file."""
    if ctx.settings.is_postgres:
        return
    path = Path(ctx.settings.db).absolute()
    kind = always_on.detect_kind(path)
    if kind == "fork":
        log.warning(
            "%s has always-on-memory-agent's tables and more, so it is not upgraded. "
            "Point MEMORY_DB at a new file, and run `agent-memory import` on this one.",
            path,
        )
    elif kind == "always-on":
        with always_on.upgrading(path) as upgrade:
            if upgrade is None:
                return
            done = _import_records(ctx, Tx(upgrade.connection, ctx.store.backend, OWNER), upgrade.old)
        log.warning("Upgraded always-on-memory-agent's %s. It was first copied to %s. %s", path, upgrade.backup, done)


def _import_records(ctx: Context, tx: Tx, old: always_on.AlwaysOnStore) -> str:
    """Embedding is left to the background, so that the server starts quickly."""
    # Imported here because every start runs this module, and almost none needs these.
    from agent_memory.formats.entries import Origin, ReadOptions
    from agent_memory.formats.imports.always_on import FORMAT, read_always_on
    from agent_memory.memory.transfer.importing import batches_of
    from agent_memory.memory.transfer.matching import ImportReport, PurgeFilter
    from agent_memory.memory.transfer.restoring import RecordImporter

    report = ImportReport()
    importer = RecordImporter(ctx, Origin(last_id=old.last_id), report, PurgeFilter(Purged(), report))
    for batch in batches_of(read_always_on(old, ReadOptions()), report):
        importer.write(tx, importer.cleaned(batch.records), {})
    importer.finish(tx)
    report.remark("The server, or `agent-memory reindex`, now makes them findable by meaning.")
    return report.reply(FORMAT, dry_run=False).readable().replace("\n", " ")
