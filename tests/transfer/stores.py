"""Short ways to fill a store and to look into it."""

from agent_memory.formats.entries import Note, ReadOptions, Rejected, Remark
from agent_memory.formats.imports.detection import parse_file
from agent_memory.memory.recall.search import search
from agent_memory.memory.transfer.exporting import export, stored_records
from agent_memory.memory.transfer.importing import import_file
from agent_memory.memory.write.ingest import ingest
from agent_memory.schemas.search import SearchRequest
from agent_memory.schemas.transfer import ExportRequest, ImportRequest
from agent_memory.schemas.write import IngestRequest
from agent_memory.store.queries import transfer


def save(ctx, text, **arguments):
    return ingest(ctx, IngestRequest.of(text=text, wait=False, **arguments)).id


def found(ctx, query, **arguments):
    return [hit.text for hit in search(ctx, SearchRequest.of(query=query, **arguments)).results]


def bring_in(ctx, path, **options):
    return import_file(ctx, ImportRequest.of(path=path, **options))


def write_out(ctx, path, **options):
    export(ctx, ExportRequest.of(path=path, **options))
    return path


def records(ctx):
    with ctx.read() as tx:
        return {record.memory.id: record for record in stored_records(tx, transfer.ids_in(tx, None))}


def by_text(ctx):
    return {record.memory.text: record.memory for record in records(ctx).values()}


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
