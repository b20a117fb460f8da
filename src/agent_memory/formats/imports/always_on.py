"""The memory.db of Google's always-on-memory-agent. A model filled in its columns, so each is validated."""

import json
import math
import re
from collections.abc import Iterator
from datetime import datetime

from agent_memory.formats.entries import Entry, Origin, ReadOptions, Record, Remark
from agent_memory.formats.imports.dates import DateParser
from agent_memory.formats.imports.fields import parse_names, replace_invalid
from agent_memory.records import DEFAULT_IMPORTANCE, GLOBAL, Edge, Memory, now
from agent_memory.schemas.fields import IMPORTANCE_WORDS, as_list, project_key
from agent_memory.store.always_on import AlwaysOnStore, OldInsight, OldMemory

FORMAT = "always-on-memory-agent store"
# It says that two memories are connected, but not how strongly.
_EDGE_WEIGHT = 0.5
# Its MCP port writes "<repo>@<branch>". The agent itself also takes mail addresses and URLs for a source.
_REPO_AND_BRANCH = re.compile(r"([^\s@:]{1,200})@(?![\w.-]+\.[A-Za-z]{2,}$)\S+")
_ID = re.compile(r"(?:memory ?)?#?(\d{1,18})(?:\.0)?", re.IGNORECASE)


def read_always_on(old: AlwaysOnStore, options: ReadOptions) -> Iterator[Entry]:
    """Memories keep their ids. Insights, which had their own numbering, follow them."""
    yield Origin(last_id=old.last_id)
    projects: dict[int, str] = {}
    for row in old.memories:
        if text := _text(row.raw_text) or _text(row.summary):
            memory = _memory(row, text, options)
            projects[row.id] = memory.project
            yield Record(place=f"memory {row.id}", memory=memory, edges=tuple(_edges(row.connections, memory)))
        else:
            yield Remark(f"Memory {row.id} has no text, and was left out.")
    for memory_id, insight in enumerate(old.insights, old.last_id + 1):
        if _text(insight.insight) or _text(insight.summary):
            yield _insight(insight, memory_id, projects, options)


def _memory(row: OldMemory, text: str, options: ReadOptions) -> Memory:
    moment = _time(row.created_at)
    source = _text(row.source)
    repo = _REPO_AND_BRANCH.fullmatch(source)
    return Memory(
        id=row.id,
        text=text,
        source=source,
        project=project_key(repo[1]) if repo and options.project is None else options.project or GLOBAL,
        importance=_importance(row.importance),
        trust="imported",
        summary=_text(row.summary) or None,
        entities=parse_names(_unwrapped(row.entities)),
        topics=parse_names(_unwrapped(row.topics)),
        occurred_at=moment,
        created_at=moment,
        updated_at=moment,
        consolidated_at=moment if row.consolidated in (1, "1") else None,
    )


def _insight(row: OldInsight, memory_id: int, projects: dict[int, str], options: ReadOptions) -> Record:
    moment = _time(row.created_at)
    sources = tuple(dict.fromkeys(source for source in _ids(_unwrapped(row.source_ids)) if source in projects))
    homes = {projects[source] for source in sources} - {GLOBAL}
    memory = Memory(
        id=memory_id,
        role="insight",
        text=_text(row.insight) or _text(row.summary),
        summary=_text(row.summary) or None,
        project=homes.pop() if len(homes) == 1 else options.project or GLOBAL,
        trust="imported",
        occurred_at=moment,
        created_at=moment,
        updated_at=moment,
    )
    return Record(place=f"consolidation {row.id}", memory=memory, sources=sources)


def _edges(connections: object, memory: Memory) -> Iterator[Edge]:
    """Each is written on both of its ends, without a direction."""
    listed = _unwrapped(connections)
    for connection in listed if isinstance(listed, list) else ():
        for other in _ids([connection.get("linked_to")] if isinstance(connection, dict) else []):
            yield Edge(
                source_id=min(memory.id, other),
                target_id=max(memory.id, other),
                kind="semantic",
                origin="model",
                weight=_EDGE_WEIGHT,
                touched_at=now(),
                reason=_text(connection.get("relationship")) or None,
            )


def _unwrapped(value: object) -> object:
    """Small models passed a list as a string, which was then encoded once more."""
    while isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            break
    return value


def _ids(value: object) -> list[int]:
    listed = as_list(value)
    numbers = (_ID.fullmatch(str(item)) for item in (listed if isinstance(listed, list) else ()))
    return [int(number[1]) for number in numbers if number]


def _text(value: object) -> str:
    return replace_invalid(str(value)) if isinstance(value, str | int | float) and str(value).strip() else ""


def _importance(value: object) -> float:
    try:
        number = IMPORTANCE_WORDS.get(str(value).strip().lower()) or float(str(value))
    except ValueError:
        return DEFAULT_IMPORTANCE
    return DEFAULT_IMPORTANCE if math.isnan(number) else min(max(number, 0.0), 1.0)


def _time(value: object) -> datetime:
    try:
        return DateParser().parse(value)
    except ValueError:
        return now()
