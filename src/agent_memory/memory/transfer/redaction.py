"""Keeping secrets out of every field that a file can fill."""

from dataclasses import replace

from agent_memory.formats.entries import Record
from agent_memory.records import Memory
from agent_memory.text.secrets import Redactor


def clean_descriptions(memory: Memory, secrets: Redactor) -> Memory:
    return replace(
        memory,
        summary=memory.summary and secrets.clean(memory.summary),
        entities=tuple(map(secrets.clean, memory.entities)),
        topics=tuple(map(secrets.clean, memory.topics)),
    )


def clean_record(record: Record, secrets: Redactor) -> Record:
    """All but a document's text, which is redacted as it is loaded."""

    def clean(text: str | None) -> str | None:
        return text and secrets.clean(text)

    memory, document = record.memory, record.document
    return replace(
        record,
        memory=replace(
            clean_descriptions(memory, secrets),
            text=secrets.clean(memory.text),
            source=secrets.clean(memory.source),
            project=secrets.clean(memory.project, any_case=True).casefold(),
            session=clean(memory.session),
            author=clean(memory.author),
            tags=secrets.clean_tags(memory.tags),
        ),
        versions=tuple(
            replace(old, text=secrets.clean(old.text), tags=secrets.clean_tags(old.tags), author=clean(old.author))
            for old in record.versions
        ),
        edges=tuple(replace(edge, reason=clean(edge.reason)) if edge.reason else edge for edge in record.edges),
        document=document
        and replace(
            document,
            name=secrets.clean(document.name),
            library=clean(document.library),
            version=clean(document.version),
        ),
    )
