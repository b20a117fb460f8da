"""Saving notes. Every write path makes a `draft`, embeds it, and calls `commit` or `commit_many`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from agent_memory.claims.changes import compare
from agent_memory.claims.rivals import unaddressed
from agent_memory.embedding.embedder import Baseline
from agent_memory.errors import AccessError, AgentMemoryError, InvalidInputError, NotFoundError
from agent_memory.memory.context import Context
from agent_memory.memory.write import corrections, indexing, lifecycle, linking
from agent_memory.records import DEFAULT_IMPORTANCE, GLOBAL, Access, Memory, Role, Trust, now, role_of
from agent_memory.schemas.fence import quoted
from agent_memory.schemas.fields import source_project
from agent_memory.schemas.write import IngestRequest
from agent_memory.store import Tx
from agent_memory.store.queries import history, memories
from agent_memory.text.budget import clip
from agent_memory.text.echoes import Echo, cited_ids, find_echo, only_quotes
from agent_memory.text.paths import normalize_path, with_named
from agent_memory.text.secrets import Redactor

RECALLED = "Nothing was stored: this text was recalled from the store. Save only what is new, in your own words."
RECALLED_IN_PART = "Recalled text was left out, because the store already has it."
_MAX_QUOTED, _QUOTED_TOKENS = 3, 40
_TICK = timedelta(microseconds=1)
_MAX_CHAIN = 200


@dataclass(frozen=True, slots=True)
class Draft:
    memory: Memory
    passages: indexing.Prepared
    supersedes: tuple[int, ...] = ()
    redacted: tuple[str, ...] = ()
    echo: Echo | None = None
    # Of the model that embedded the passages.
    baseline: Baseline | None = None


@dataclass(frozen=True, slots=True)
class Saved:
    memory: Memory
    duplicate: bool = False
    similar: tuple[int, ...] = ()
    superseded: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    # The text was one of our own replies, so nothing was stored. `memory` is the first memory that it quoted.
    recalled: bool = False


def prepare(ctx: Context, requests: Sequence[IngestRequest], trust: Trust = "agent") -> list[Draft]:
    """Redact and embed, outside any transaction."""
    return embed(ctx, [draft(request, ctx.access, trust) for request in requests], overlap=len(requests) == 1)


def embed(ctx: Context, drafts: Collection[Draft], *, overlap: bool = False) -> list[Draft]:
    prepared = indexing.prepare(ctx, [indexing.wording_of(one.memory) for one in drafts], overlap=overlap)
    baseline = indexing.baseline_of(ctx)
    return [replace(item, passages=own, baseline=baseline) for item, own in zip(drafts, prepared, strict=True)]


def draft(request: IngestRequest, access: Access, trust: Trust) -> Draft:
    """Redact a request and turn it into an unsaved memory. Its passages are added later."""
    redactor = Redactor()
    echo = find_echo(request.text)
    text = redactor.clean(echo.own if echo and echo.own else request.text)
    source = redactor.clean(request.source)
    project = None if request.project is None else redactor.clean(request.project, any_case=True).casefold()
    moment = now()
    note = Memory(
        id=memories.UNSAVED,
        text=text,
        role=role_of(request.kind or "general"),
        source=source,
        project=project_for_write(access, project, source),
        session=request.session and redactor.clean(request.session),
        kind=request.kind or "general",
        tags=redactor.clean_tags(request.tags),
        files=with_named(clean_files(request.files, redactor), text),
        recall_when=clean_cues(request.recall_when, redactor),
        importance=DEFAULT_IMPORTANCE if request.importance is None else request.importance,
        importance_given=request.importance is not None,
        pinned=bool(request.pinned),
        trust=trust,
        author=access.author,
        occurred_at=request.occurred_at or moment,
        created_at=moment,
        updated_at=moment,
    )
    return Draft(note, (), request.supersedes, redactor.kinds, echo)


def clean_files(files: Sequence[str], redactor: Redactor) -> tuple[str, ...]:
    paths = (normalize_path(redactor.clean(path)) for path in files)
    return tuple(dict.fromkeys(path for path in paths if path.strip("./")))


def clean_cues(cues: Sequence[str], redactor: Redactor) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(redactor.clean, cues)))


def commit(tx: Tx, draft: Draft, *, confirm: bool = True) -> Saved:
    """Store a note with its indexes and links. The caller queues its enrichment."""
    [outcome] = commit_many(tx, [draft], confirm=confirm)
    if isinstance(outcome, AgentMemoryError):
        raise outcome
    return outcome


def commit_many(tx: Tx, drafts: Sequence[Draft], *, confirm: bool = True) -> list[Saved | AgentMemoryError]:
    """Returns a result or an error for each draft. Imports pass `confirm=False`: their repeats confirm nothing."""
    outcomes: list[Saved | AgentMemoryError] = []
    start = 0
    for end in range(1, len(drafts) + 1):
        # A draft may supersede one that came before it, which must have its id by then.
        if end == len(drafts) or drafts[end].supersedes:
            outcomes += _commit_batch(tx, drafts[start:end], confirm)
            start = end
    return outcomes


def project_for_write(access: Access, project: str | None, source: str = "") -> str:
    """The first of: the named project, the repo in a `<repo>@<branch>` source, a token's only project, global."""
    if project is not None:
        return project
    if repo := source_project(source):
        return repo
    return min(access.projects) if access.projects and len(access.projects) == 1 else GLOBAL


def _commit_batch(tx: Tx, drafts: Sequence[Draft], confirm: bool) -> list[Saved | AgentMemoryError]:
    validated = [_validate(tx, draft) for draft in drafts]
    admitted = [draft for draft, outcome in zip(drafts, validated, strict=True) if outcome is None]
    saved = iter(_store(tx, admitted, confirm))
    return [outcome or _supersede(tx, next(saved), draft) for draft, outcome in zip(drafts, validated, strict=True)]


def _validate(tx: Tx, draft: Draft) -> Saved | AgentMemoryError | None:
    """Returns None if the draft may be stored, and otherwise its outcome."""
    try:
        memories.require_access(tx.access, draft.memory.project)
        for old_id in draft.supersedes:
            if memories.require(tx, old_id).role == "document":
                raise InvalidInputError(f"Memory {old_id} is a document. Load it again, or forget it.")
        return _check_for_echo(tx, draft)
    except (AccessError, InvalidInputError, NotFoundError) as refusal:
        return refusal


def _check_for_echo(tx: Tx, draft: Draft) -> Saved | None:
    whole = draft.echo is not None and not draft.echo.own
    ids = draft.echo.ids if draft.echo and whole else cited_ids(draft.memory.text)
    cited = memories.by_ids(tx, ids) if ids else {}
    if not whole and not (cited and only_quotes(draft.memory.text, {id_: old.text for id_, old in cited.items()})):
        return None
    if not cited:
        raise InvalidInputError(RECALLED)
    first = next(cited[id_] for id_ in ids if id_ in cited)
    return Saved(first, duplicate=True, notes=(RECALLED,), recalled=True)


def _store(tx: Tx, drafts: Sequence[Draft], confirm: bool) -> list[Saved]:
    """Insert the new texts in bulk, and then record the repeats."""
    known = history.with_texts(tx, {draft.memory.text for draft in drafts})
    fresh: dict[tuple[Role, str, str], Draft] = {}
    for draft in drafts:
        if _identity(draft.memory) not in known:
            fresh.setdefault(_identity(draft.memory), draft)
    notes = memories.insert_many(tx, [draft.memory for draft in fresh.values()])
    links = linking.NewLinks(
        tx, [note for note in notes if note.role == "note"], drafts[0].baseline if drafts else None
    )
    batch = [(note, draft.passages) for note, draft in zip(notes, fresh.values(), strict=True)]
    indexing.attach_many(tx, batch, meanwhile=links.begin)
    similar = links.finish()
    known |= dict(zip(fresh, notes, strict=True))
    saved = []
    for draft in drafts:
        note = known[_identity(draft.memory)]
        if fresh.pop(_identity(note), None):
            saved.append(Saved(note, similar=similar.get(note.id, ()), notes=(RECALLED_IN_PART,) if draft.echo else ()))
        else:
            note, remark = _record_repeat(tx, note, draft.memory, draft.passages, confirm=confirm)
            saved.append(Saved(note, duplicate=True, notes=(remark,) if remark else ()))
    return saved


def _supersede(tx: Tx, saved: Saved, draft: Draft) -> Saved:
    if not draft.supersedes or saved.memory.state != "current":
        return saved
    done, notes = [], list(saved.notes)
    for old_id in dict.fromkeys(id_ for id_ in draft.supersedes if id_ != saved.memory.id):
        old = memories.require(tx, old_id)
        if old.state == "current":
            lifecycle.replace(tx, old, saved.memory, "superseded", draft.memory.occurred_at)
            done.append(old_id)
            notes += _warn_of_hidden_facts(old, saved.memory)
        elif old.replaced_by != saved.memory.id:
            successor = f" by Memory {old.replaced_by}, which was left as it is" if old.replaced_by else ""
            notes.append(f"Memory {old_id} was {old.state} already{successor}.")
    similar = tuple(id_ for id_ in saved.similar if id_ not in done)
    return replace(saved, similar=similar, superseded=tuple(done), notes=tuple(notes))


def _warn_of_hidden_facts(old: Memory, new: Memory) -> list[str]:
    if not (lost := unaddressed(old.text, new.text)):
        return []
    listed = " ".join(f"“{quoted(clip(' '.join(one.split()), _QUOTED_TOKENS))}”" for one in lost[:_MAX_QUOTED])
    more = f" and {len(lost) - _MAX_QUOTED} more" if len(lost) > _MAX_QUOTED else ""
    return [
        f"This also hides what Memory {old.id} said besides: {listed}{more}. If that still holds, restore it with "
        "forget_memory and `undo`, and change the one fact with update_memory's `old` and `new`."
    ]


def _identity(note: Memory) -> tuple[Role, str, str]:
    return note.role, note.project, note.text


def _record_repeat(
    tx: Tx, known: Memory, repeat: Memory, prepared: indexing.Prepared, *, confirm: bool
) -> tuple[Memory, str | None]:
    """Returns the updated note, and a remark for the caller if there is one.

    Importing a file again confirms nothing, so without `confirm` only a later date can revive a fact.
    """
    if not confirm and repeat.occurred_at in (repeat.created_at, known.occurred_at):
        return known, None
    # An earlier note of the same batch may have changed it.
    known = memories.require(tx, known.id)
    if known.state == "merged" and (survivor := _last_successor(tx, known)) and survivor.ended_at is None:
        known = survivor
    if not confirm:
        return _revive(tx, known, repeat) if known.outdated_by or known.state == "superseded" else (known, None)
    note = None
    if known.state != "current" or known.outdated_by:
        known, note = _revive(tx, known, repeat)
    if changes := _additions(known, repeat):
        known = lifecycle.revise(tx, known, cues=prepared, **changes)
    return memories.change(tx, known, confirmations=known.confirmations + 1, used_at=now()), note


def _revive(tx: Tx, known: Memory, repeat: Memory) -> tuple[Memory, str]:
    was = "outdated" if known.state == "current" else known.state
    successor = _last_successor(tx, known)
    at = repeat.occurred_at
    if successor and at <= successor.occurred_at:
        if at != repeat.created_at:
            return known, f"It is still {was}: this repeat is dated before Memory {successor.id}."
        at = successor.occurred_at + _TICK
    revived = lifecycle.revive(tx, known, at)
    # The two are known to conflict, though the wording may not show it.
    if successor and successor.project == known.project and compare(successor.text, known.text) != "restates":
        corrections.transfer_marks(tx, successor, revived)
        corrections.outdate(tx, successor, revived)
        return revived, f"It was {was} and is current again; Memory {successor.id} is now outdated."
    return revived, f"It was {was} and is current again."


def _last_successor(tx: Tx, memory: Memory) -> Memory | None:
    """The current note at the end of its chain of replacements and corrections."""
    last = memory
    for _ in range(_MAX_CHAIN):
        following = last.replaced_by or last.outdated_by
        if not following or following == memory.id or not (found := memories.by_ids(tx, [following])):
            break
        last = found[following]
    return last if last.id != memory.id and last.state == "current" and last.role == "note" else None


def _additions(known: Memory, repeat: Memory) -> dict[str, Any]:
    """A repeat can add labels or set the kind, pin or importance, but it never removes anything."""
    wanted: dict[str, Any] = {
        **lifecycle.combined_labels([known, repeat]),
        "pinned": known.pinned or repeat.pinned,
        "kind": known.kind if repeat.kind == "general" else repeat.kind,
    }
    if repeat.importance_given:
        wanted |= {"importance": repeat.importance, "importance_given": True}
    return {name: value for name, value in wanted.items() if value != getattr(known, name)}
