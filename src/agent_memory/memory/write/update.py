"""Changing a memory in place, with its earlier version kept."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from agent_memory import limits
from agent_memory.errors import InvalidInputError
from agent_memory.memory.context import Context
from agent_memory.memory.write import code_check, indexing, lifecycle, linking
from agent_memory.memory.write.save import RECALLED, RECALLED_IN_PART, clean_cues, clean_files
from agent_memory.records import RULE_TAG, WRITTEN_ROLES, Memory, now, role_of
from agent_memory.schemas.base import join_sentences
from agent_memory.schemas.fence import quoted
from agent_memory.schemas.write import UpdateReply, UpdateRequest
from agent_memory.store import Tx
from agent_memory.store.queries import insights, jobs, memories
from agent_memory.text.echoes import find_echo
from agent_memory.text.paths import find_paths, with_named
from agent_memory.text.secrets import Redactor

# Bounded, so that a memory that was praised for a year can still be voted down.
_MAX_FEEDBACK = 5


def update(ctx: Context, request: UpdateRequest) -> UpdateReply:
    redactor = Redactor()
    edited = None
    if request.old:
        with ctx.read() as tx:
            edited = memories.require(tx, request.id)
        request = request.model_copy(update={"text": _with_piece_replaced(edited, request.old, request.new or "")})
    echo = find_echo(request.text or "")
    if echo and not echo.own:
        raise InvalidInputError(RECALLED)
    text = request.text and redactor.clean(echo.own if echo else request.text)
    wanted = _wanted(request, redactor)
    cues = wanted.get("recall_when", ())
    if text and request.recall_when is None:
        with ctx.read() as tx:
            cues = memories.require(tx, request.id).recall_when
    [passages] = indexing.prepare(ctx, [indexing.Wording(text or "", cues)])
    similar: tuple[int, ...] = ()
    with ctx.write() as tx:
        memory = before = memories.require(tx, request.id)
        if edited and edited.revision != memory.revision:
            raise InvalidInputError(f"Memory {memory.id} was changed by someone else just now. Try again.")
        wanted |= _files(memory, text, request.files, redactor)
        if (memory.role == "document" and wanted.get("files")) or (memory.role not in WRITTEN_ROLES and cues):
            raise InvalidInputError(
                f"Memory {memory.id} is not a note. Only notes have cues, and no document has files."
            )
        if request.kind and memory.role in WRITTEN_ROLES:
            wanted["role"] = role_of(request.kind)
        if memory.role == "insight":
            wanted |= _labels_of_derived(memory, wanted)
        changes = {name: value for name, value in wanted.items() if value != getattr(memory, name)}
        if text and text != memory.text:
            memory = _rewrite(tx, memory, request, text=text, **changes)
            indexing.attach(tx, memory, passages)
        elif changes:
            memory = lifecycle.revise(tx, memory, cues=passages, **changes, author=tx.access.author or memory.author)
        if (memory.revision, memory.role) != (before.revision, before.role):
            similar = _derive_again(ctx, tx, memory, in_part=edited is not None)
        if request.feedback:
            memory = _vote(tx, memory, helpful=request.feedback == "helpful")
    if memory.revision != before.revision:
        ctx.wakeups.wake("enrich")
    is_edited = (memory.revision, memory.files) != (before.revision, before.files) and not request.occurred_at
    still_stale = code_check.check_edit(ctx, memory) if is_edited else None
    return UpdateReply(
        id=memory.id,
        version=memory.version,
        feedback=memory.feedback if request.feedback else None,
        similar=similar or None,
        redacted=redactor.kinds or None,
        note=join_sentences(
            RECALLED_IN_PART if echo else _note(before, memory, request),
            still_stale and f"It is still stale: {quoted(still_stale)}.",
        )
        or None,
    )


def _with_piece_replaced(memory: Memory, old: str, new: str) -> str:
    _require_editable(memory)
    starts = [found.start() for found in islice(re.finditer(f"(?={re.escape(old)})", memory.text), 2)]
    if len(starts) != 1:
        problem = "more than once. Quote more of it" if starts else "nowhere. Copy it exactly, as get_memories gives it"
        raise InvalidInputError(f"In Memory {memory.id}, `old` occurs {problem}.")
    before, after = memory.text[: starts[0]], memory.text[starts[0] + len(old) :]
    if not new and (not before.strip() or before[-1] in " \n"):
        # A cut leaves no doubled space or separator behind.
        after = after.removeprefix(";").lstrip(" ")
        after = after.removeprefix("\n") if before[-1:] != " " else after
        before = before if after[:1].strip(".,") else before.rstrip(" ;")
    text = (before + new + after).strip()
    if not any(map(str.isalnum, text)):
        raise InvalidInputError(f"That would leave nothing of Memory {memory.id}. Call forget_memory on it instead.")
    if len(text) > limits.TEXT_CHARS:
        raise InvalidInputError(f"The text would pass the limit of {limits.TEXT_CHARS:,} characters. Save a new note.")
    return text


def _wanted(request: UpdateRequest, redactor: Redactor) -> dict[str, Any]:
    given = {
        "kind": request.kind,
        "tags": request.tags and redactor.clean_tags(request.tags),
        "recall_when": request.recall_when and clean_cues(request.recall_when, redactor),
        "importance": request.importance,
        "importance_given": None if request.importance is None else True,
        "pinned": request.pinned,
    }
    return {name: value for name, value in given.items() if value is not None}


def _labels_of_derived(memory: Memory, wanted: Mapping[str, Any]) -> dict[str, Any]:
    """Only the checks on a new rule decide what passes for the user's instruction."""
    if wanted.get("kind", memory.kind) != memory.kind and (memory.is_rule or wanted["kind"] == "preference"):
        raise InvalidInputError(f"Memory {memory.id} was derived, and keeps its kind. Save a preference as a new note.")
    tags = [tag for tag in wanted.get("tags", memory.tags) if tag != RULE_TAG]
    return {"tags": (*[RULE_TAG] * memory.is_rule, *tags)}


def _files(memory: Memory, text: str | None, given: Sequence[str] | None, redactor: Redactor) -> dict[str, Any]:
    """The paths that a text names come and go with it."""
    if given is not None:
        return {"files": with_named(clean_files(given, redactor), text or memory.text)}
    if not text or memory.role == "document":
        return {}
    named = find_paths(memory.text)
    return {"files": with_named((path for path in memory.files if path not in named), text)}


def _rewrite(tx: Tx, memory: Memory, request: UpdateRequest, **changes: Any) -> Memory:
    _require_editable(memory)
    at = request.occurred_at or max(now(), memory.occurred_at)
    # Nothing derived from the old text, and no feedback on it, applies to the new.
    changes |= {"summary": None, "entities": (), "topics": (), "outdated_by": None, "confirmations": 0, "feedback": 0}
    changes |= {"trust": "agent" if memory.trust == "user" else memory.trust, "author": tx.access.author}
    return lifecycle.revise(tx, memory, at, **changes, revision=memory.revision + 1, occurred_at=at, used_at=now())


def _derive_again(ctx: Context, tx: Tx, memory: Memory, *, in_part: bool) -> tuple[int, ...]:
    """Its insights, summary and links. Returns its near-duplicates."""
    insights.invalidate(tx, memory.id)
    if memory.role == "activity":
        linking.unlink(tx, memory)
        return ()
    jobs.add(tx, "enrich", memory)
    return linking.relink(tx, memory, indexing.baseline_of(ctx), in_part=in_part)


def _require_editable(memory: Memory) -> None:
    if memory.role == "document":
        raise InvalidInputError(f"Memory {memory.id} is a document. Change its text by loading it again.")
    if memory.role == "insight":
        raise InvalidInputError(f"Memory {memory.id} is an insight. Correct its sources, or supersede it with a note.")
    if memory.state != "current":
        successor = memory.replaced_by
        instead = f"Update Memory {successor}, which replaced it, or restore" if successor else "Restore"
        raise InvalidInputError(f"Memory {memory.id} is {memory.state}. {instead} it with forget_memory and `undo`.")


def _vote(tx: Tx, memory: Memory, *, helpful: bool) -> Memory:
    score = max(-_MAX_FEEDBACK, min(_MAX_FEEDBACK, memory.feedback + (1 if helpful else -1)))
    return memories.change(tx, memory, feedback=score, used_at=now() if helpful else memory.used_at)


def _note(before: Memory, after: Memory, request: UpdateRequest) -> str | None:
    if before.trust != after.trust:
        return f"Its trust is now {after.trust}, as no person has seen the new text."
    if before.version == after.version and not request.feedback:
        return "Nothing changed: it has these values already."
    return None if after.state == "current" else f"It is {after.state}, and stays out of default results."
