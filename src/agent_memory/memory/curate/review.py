"""Reviewing memories whose code has changed, and notes that a later one outdates, with the commands that settle each.

A command holds ids and no stored text, so it runs as shown in sh and in PowerShell, and from any folder.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_memory import limits
from agent_memory.checkout.git import GitError
from agent_memory.checkout.staleness import Finding, find_changes, reason_for
from agent_memory.claims.rivals import closest_sentence
from agent_memory.claims.sentences import LONGEST_NOTE, sentences
from agent_memory.errors import InvalidInputError
from agent_memory.memory.context import Context
from agent_memory.memory.recall import stale
from agent_memory.memory.write import code_check, lifecycle, rivals
from agent_memory.memory.write.update import update
from agent_memory.records import EVIDENT, Edge, Memory, now
from agent_memory.schemas.base import join_sentences
from agent_memory.schemas.curate import Change, Command, MaintainReply, MaintainRequest
from agent_memory.schemas.fence import DATA_NOTICE
from agent_memory.schemas.write import UpdateRequest
from agent_memory.store import Tx, batched
from agent_memory.store.filters import Filters, visible_memories
from agent_memory.store.queries import documents, graph, history, listing, memories
from agent_memory.text.budget import clip

_BATCH_SIZE = 100
_BATCH_SECONDS = 30
_PREVIEW_TOKENS = 60
_HOW_TO_SETTLE = (
    "Run one of a memory's commands, or correct it with update_memory. As tool calls, the commands are maintain_memory "
    "with its id, `apply`, and the action fix, supersede or, if it is still true, review."
)
_HOW_TO_TELL = "Run `agent-memory review` or `agent-memory install` in it."
_PLAIN = re.compile(r"[A-Za-z0-9_./:=-]*")
# PowerShell also takes the curly ones for single quotes.
_QUOTED_RUN = re.compile(r"(['‘’‚‛]+)|[^'‘’‚‛]+")


@dataclass(frozen=True, slots=True)
class _Fix:
    """What a memory's first command does. Its history and its earlier state under `as_of` always stay."""

    memory: Memory
    label: str
    # The arguments of an update. With none, the memory ends.
    edit: dict[str, Any] = field(default_factory=dict)
    successor: Memory | None = None


def review(ctx: Context, request: MaintainRequest, scope: Filters) -> MaintainReply:
    """With `apply`, the named memories are still true."""
    with ctx.read() as tx:
        found, unchecked = _find_stale(ctx, tx, _about_files(tx, scope, request.ids))
        stale_ones = [_stale(tx, *one) for one in found[: limits.RESULTS]]
    for memory, findings in found if request.apply else ():
        code_check.confirm(ctx, memory, findings)
    with ctx.write() if request.apply else ctx.read() as tx:
        links = unsettled_rivals(tx, scope, request.ids)
        changes = (stale_ones + describe_rivals(tx, links[: limits.RESULTS]))[: limits.RESULTS]
        if request.apply:
            graph.remove_followers(tx, request.ids)
            history.mark_outdated(tx, dict.fromkeys(request.ids))
    note = join_sentences(
        changes and not request.apply and _HOW_TO_SETTLE,
        *unchecked.values(),
        any(why.startswith("No checkout") for why in unchecked.values()) and _HOW_TO_TELL,
    )
    return _reply(request, changes, len(found) + len(links), note)


def settle(ctx: Context, request: MaintainRequest, scope: Filters) -> MaintainReply:
    """Carry out the first command of stale memories (fix) or of outdated notes (supersede)."""
    with ctx.read() as tx:
        if request.action == "fix":
            found, unchecked = _find_stale(ctx, tx, _about_files(tx, scope, request.ids))
            if unchecked:
                raise InvalidInputError(join_sentences("Nothing was changed.", *unchecked.values()))
            changes, fixes = [_stale(tx, *one) for one in found], [_stale_fix(*one) for one in found]
        else:
            links = unsettled_rivals(tx, scope, request.ids)
            changes, fixes = describe_rivals(tx, links), [_rival_fix(*pair) for pair in _pairs(tx, links)]
    if missing := sorted(set(request.ids) - {change.id for change in changes}):
        state = "stale" if request.action == "fix" else "outdated by a later note"
        raise InvalidInputError(
            f"Nothing was changed: the review does not list Memory {missing[0]} as {state}. Run `agent-memory review`."
        )
    if document := next((fix.memory for fix in fixes if fix.memory.role == "document"), None):
        raise InvalidInputError(f"Memory {document.id} is a document. Load it again, or forget it.")
    for fix in fixes if request.apply else ():
        _apply(ctx, fix)
    done = [change.model_copy(update={"reason": fix.label}) for change, fix in zip(changes, fixes, strict=True)]
    return _reply(request, done, len(done), "Earlier versions stay in the history.")


def stale_among(ctx: Context, tx: Tx, among: Sequence[Memory]) -> tuple[list[Change], dict[str, str]]:
    """Also returns, by project, why one could not be checked."""
    found, unchecked = _find_stale(ctx, tx, among)
    return [_stale(tx, *one) for one in found], unchecked


def unsettled_rivals(tx: Tx, scope: Filters, ids: Collection[int]) -> list[Edge]:
    """One link for each note that is marked as outdated, or whose change a later note announces. Newest first."""
    visible = visible_memories(tx.access, scope)
    marks, evident = history.corrections(tx, visible), graph.rivals_among(tx, visible, EVIDENT)
    found = {}
    for link in sorted(evident, key=lambda link: link.target_id):
        # A mark names the note that counts. An outdated note outdates nothing more.
        if marks.get(link.source_id) == link.target_id or marks.keys().isdisjoint((link.source_id, link.target_id)):
            found[link.source_id] = link
    for batch in batched([id_ for id_ in marks if id_ not in found], _BATCH_SIZE):
        notes = memories.by_ids(tx, {*batch, *(marks[id_] for id_ in batch)})
        for older, newer in ((notes[id_], notes[marks[id_]]) for id_ in batch if marks[id_] in notes):
            found[older.id] = rivals.link(older, newer, closest_sentence(older.text, newer.text))
    return sorted((link for id_, link in found.items() if not ids or id_ in ids), key=lambda link: -link.target_id)


def pairs_of(tx: Tx, note: Memory) -> list[Edge]:
    """The pairs under review that the note is in, on either side."""
    links = unsettled_rivals(tx, Filters(project=note.project, only_project=True), ())
    return [link for link in links if note.id in (link.source_id, link.target_id)]


def describe_rivals(tx: Tx, links: Sequence[Edge]) -> list[Change]:
    return [_rival(*pair) for pair in _pairs(tx, links)]


def command_line(*words: object) -> str:
    return " ".join(map(_quote, ("agent-memory", *map(str, words))))


def _pairs(tx: Tx, links: Sequence[Edge]) -> list[tuple[Memory, Memory, str]]:
    notes = memories.by_ids(tx, {id_ for link in links for id_ in (link.source_id, link.target_id)})
    # The dashboard's links may be older than a purge.
    found = ((notes.get(link.source_id), notes.get(link.target_id), link.reason) for link in links)
    return [(older, newer, sentence or older.text) for older, newer, sentence in found if older and newer]


def _rival(older: Memory, newer: Memory, sentence: str) -> Change:
    fix = Command(label=_rival_fix(older, newer, sentence).label, line=_line(older, "review", "--supersede", older.id))
    reason = f"Memory {newer.id} may outdate it: {_preview(newer.text)}"
    return Change(
        id=older.id, change="rival", text=_preview(sentence), newer=newer.id, reason=reason, **_with(older, fix)
    )


def _rival_fix(older: Memory, newer: Memory, sentence: str) -> _Fix:
    """A note that says more than the later one keeps the rest."""
    rest = set(sentences(older.text)) - {sentence, *sentences(newer.text)}
    if sentence == older.text or not (rest or len(older.text) > LONGEST_NOTE):
        return _Fix(older, f"Supersede it with Memory {newer.id}", successor=newer)
    cut = {"old": sentence, "new": ""}
    if older.text.count(sentence) > 1:
        cut = {"old": older.text, "new": older.text.replace(sentence, "")}
    since = max(older.occurred_at, newer.occurred_at)
    # In full, since it may hold a second fact.
    label = f'Cut all of "{" ".join(sentence.split())}", and keep the rest'
    return _Fix(older, label, {**cut, "occurred_at": since})


def _about_files(tx: Tx, scope: Filters, ids: Collection[int]) -> list[Memory]:
    found = listing.about_files(tx, visible_memories(tx.access, scope))
    return [one for one in found if not ids or one.id in ids]


def _find_stale(
    ctx: Context, tx: Tx, among: Sequence[Memory]
) -> tuple[list[tuple[Memory, list[Finding]]], dict[str, str]]:
    findings: dict[int, list[Finding]] = {}
    unchecked = {}
    for project in sorted({one.project for one in among}):
        if not (checkout := stale.checkout_of(ctx, tx, project)):
            unchecked[project] = f"No checkout is known of {project}, so its files were not checked."
            continue
        try:
            for batch in batched([one.id for one in among if one.project == project], _BATCH_SIZE):
                findings |= find_changes(checkout, stale.citations_by_id(tx, batch), _BATCH_SECONDS)
        except (GitError, OSError) as error:
            unchecked[project] = f"The files of {project} could not all be checked. {error}"
    return [(one, findings[one.id]) for one in among if one.id in findings], unchecked


def _stale(tx: Tx, memory: Memory, findings: Sequence[Finding]) -> Change:
    if memory.role == "document":
        fix = _reload(tx, memory)
    else:
        fix = Command(label=_stale_fix(memory, findings).label, line=_line(memory, "review", "--fix", memory.id))
    reason = reason_for(findings)
    return Change(id=memory.id, change="stale", text=_preview(memory.text), reason=reason, **_with(memory, fix))


def _stale_fix(note: Memory, findings: Sequence[Finding]) -> _Fix:
    """The code's new values go in, and sentences for which it has none go out. An insight cannot be edited."""
    fixed = code_check.correction(note, findings) if note.role == "note" else None
    if not fixed:
        return _Fix(note, "Retire it")
    return _Fix(
        note, _preview(join_sentences(*fixed.steps)).removesuffix("."), {"text": fixed.text, "files": fixed.files}
    )


def _reload(tx: Tx, memory: Memory) -> Command:
    document = documents.require(tx, memory.id)
    if not (document.origin and (path := Path(document.origin)).is_file()):
        return Command(label="Archive it", line=_line(memory, "forget", memory.id))
    return Command(label="Load it again", line=_line(memory, "load", path.as_posix(), f"--name={document.name}"))


def _apply(ctx: Context, fix: _Fix) -> None:
    if fix.edit:
        update(ctx, UpdateRequest.of(id=fix.memory.id, **fix.edit))
        return
    with ctx.write() as tx:
        memory = memories.require(tx, fix.memory.id)
        if (memory.revision, memory.state) != (fix.memory.revision, "current"):
            raise InvalidInputError(f"Memory {memory.id} was changed by someone else just now. Review it again.")
        lifecycle.replace(
            tx, memory, fix.successor, "superseded", fix.successor.occurred_at if fix.successor else now()
        )


def _with(memory: Memory, fix: Command) -> dict[str, Any]:
    keep = Command(label="Still true", line=_line(memory, "review", "--keep", memory.id))
    return {"command": fix.line, "commands": (fix, keep)}


def _line(memory: Memory, *words: object) -> str:
    return command_line(*words, f"--project={memory.project}")


def _quote(word: str) -> str:
    """For both shells. PowerShell joins quoted pieces only after an unquoted start, which options and paths have."""
    start: str = _PLAIN.findall(word)[0]
    return start + _QUOTED_RUN.sub(lambda run: f'"{run[0]}"' if run[1] else f"'{run[0]}'", word[len(start) :])


def _reply(request: MaintainRequest, changes: Sequence[Change], count: int, note: str) -> MaintainReply:
    if request.apply:
        changes = [change.model_copy(update={"command": None, "commands": None}) for change in changes]
    return MaintainReply(
        action=request.action,
        applied=request.apply,
        count=count,
        changes=tuple(changes),
        note=note or None,
        notice=DATA_NOTICE if changes else None,
    )


def _preview(text: str) -> str:
    return " ".join(clip(text, _PREVIEW_TOKENS).split())
