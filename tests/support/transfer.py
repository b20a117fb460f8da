"""Shorthands for importing, exporting, and listing what a store holds."""

from agent_memory.formats.entries import Note, ReadOptions, Rejected, Remark
from agent_memory.formats.imports.detection import parse_file
from agent_memory.memory.transfer.exporting import export, stored_records
from agent_memory.memory.transfer.importing import import_file
from agent_memory.schemas.transfer import ExportRequest, ImportRequest
from agent_memory.store.queries import memories


def bring_in(api, path, **options):
    return import_file(api.ctx, ImportRequest.of(path=path, **options))


def write_out(api, path, **options):
    export(api.ctx, ExportRequest.of(path=path, **options))
    return path


def records(api):
    with api.ctx.read() as tx:
        return {record.memory.id: record for record in stored_records(tx, memories.ids_in(tx, None))}


def by_text(api):
    return {record.memory.text: record.memory for record in records(api).values()}


class Read:
    """What the readers make of a file, without a store."""

    def __init__(self, path, **options):
        reading = parse_file(path, ReadOptions(**options))
        self.format, self.entries = reading.format, list(reading.entries)
        self.notes = [entry for entry in self.entries if isinstance(entry, Note)]
        self.requests = [note.request for note in self.notes]
        self.texts = [request.text for request in self.requests]
        self.rejected = {entry.place: entry.reason for entry in self.entries if isinstance(entry, Rejected)}
        self.remarks = " ".join(entry.text for entry in self.entries if isinstance(entry, Remark))
