"""Storing captured turns as episodes, each once. Nothing here waits for an embedding."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from agent_memory import limits
from agent_memory.capture.digest import key_of
from agent_memory.errors import NoStoreError
from agent_memory.memory.context import Context
from agent_memory.memory.write import indexing
from agent_memory.memory.write.save import clean_files
from agent_memory.records import Capture, Memory, now
from agent_memory.schemas.sessions import CapturedTurn, CaptureReply, CaptureRequest
from agent_memory.store import Tx
from agent_memory.store.queries import activity, index, insights, memories
from agent_memory.text.episodes import (
    HEADLESS_TAG,
    REWOUND_TAG,
    Episode,
    Exchange,
    Failure,
    is_small_talk,
    parse_episode,
)
from agent_memory.text.lines import Trace, discards_of
from agent_memory.text.prompts import says_little, without_filler
from agent_memory.text.recaps import asks_for_recap
from agent_memory.text.secrets import Redactor

# A turn, and the steering turns that have joined it.
_MAX_EXCHANGES = 4
# The answer to "thanks" is shorter, and the answer to "explain that" longer.
_SUBSTANTIAL_CHARS = 200


def capture(ctx: Context, request: CaptureRequest) -> CaptureReply:
    memories.require_access(ctx.access, request.project)
    turns = list(map(_redacted, request.turns))
    with ctx.write() as tx:
        batch = TurnBatch(request.project, ctx.access.author)
        batch.add(tx, turns)
        batch.commit(tx)
    ctx.wakeups.wake("embed")
    return CaptureReply(stored=batch.stored, updated=batch.updated)


def forget_until_now(tx: Tx, session: str, project: str) -> None:
    """Also the turns that are still waiting in its transcript."""
    activity.put(tx, [Capture(key=key_of(session), project=project, session=key_of(session), at=now())])


def allow_again(tx: Tx, session: str, projects: Iterable[str]) -> None:
    activity.remove(tx, key_of(session), set(projects))


@dataclass(slots=True, eq=False)
class _Draft:
    """An episode as this batch has it so far."""

    memory: Memory
    episode: Episode
    files: tuple[str, ...]
    is_rewound: bool = False


class TurnBatch:
    """Decides what becomes of each turn, and then writes it all. A dry run leaves out `commit`."""

    def __init__(self, project: str, author: str | None) -> None:
        self._project, self._author = project, author
        self._known: dict[str, tuple[Capture, _Draft | None]] = {}
        self._changed: dict[str, None] = {}
        self._by_id: dict[int, _Draft | None] = {}
        self._last: dict[str, tuple[Capture, _Draft | None]] = {}
        self._lines: dict[str, Sequence[int]] = {}
        self.stored = self.updated = 0

    def add(self, tx: Tx | None, turns: Sequence[CapturedTurn]) -> None:
        """Without `tx`, there is no store yet."""
        keys = {key for turn in turns for key in (turn.key, *turn.continues, *turn.rewinds, key_of(turn.session))}
        stored = activity.with_keys(tx, keys) if tx else {}
        for turn in turns:
            session = key_of(turn.session)
            if session in stored and turn.at <= stored[session].at:
                continue
            self._lines[turn.key] = turn.lines
            for rewound in self._records((key for key in turn.rewinds if key not in turn.continues), stored):
                # A fork that rewinds takes nothing from the session that it was copied from.
                if rewound.session == session and not rewound.position and (draft := self._draft_of(tx, rewound)):
                    draft.is_rewound = True
                    self._known[rewound.key], self._changed[rewound.key] = (rewound, draft), None
            record = next(self._records((turn.key, *reversed(turn.continues)), stored), None)
            if record and record.key == turn.key:
                self._complete(tx, turn, record)
            elif not (record and self._take_over(tx, turn, record)):
                self._take(tx, turn, Capture(key=turn.key, project=self._project, session=session, at=turn.at))

    def commit(self, tx: Tx) -> None:
        changed = [self._known[key] for key in self._changed]
        drafts = list({draft: None for _, draft in changed if draft})
        new = [draft for draft in drafts if draft.memory.id == memories.UNSAVED]
        edited = [one for one in drafts if one.memory.id != memories.UNSAVED and _written(one) != one.memory]
        for draft in edited:
            index.remove_memory(tx, draft.memory.id)
            own = _written(draft)
            # The turn has only grown, so what was learnt from it holds.
            insights.queue_again(tx, draft.memory.id)
            draft.memory = memories.change(
                tx, draft.memory, text=own.text, files=own.files, tags=own.tags, updated_at=now()
            )
        for draft, memory in zip(new, memories.insert_many(tx, list(map(_written, new))), strict=True):
            draft.memory = memory
        indexing.attach_many(tx, [(one.memory, indexing.passages_of(one.memory.text)) for one in (*edited, *new)])
        activity.put(tx, [replace(record, memory_id=draft.memory.id if draft else None) for record, draft in changed])
        # Also for turns that were stored before, perhaps by a release that kept no lines.
        lines: defaultdict[int, list[int]] = defaultdict(list)
        for key, record in activity.with_keys(
            tx, [key for key in self._lines if self._lines[key]], self._project
        ).items():
            if record.memory_id:
                lines[record.memory_id] += self._lines[key]
        activity.add_lines(tx, lines)

    def _records(self, keys: Iterable[str], stored: Mapping[str, Capture]) -> Iterator[Capture]:
        return filter(None, (self._known[key][0] if key in self._known else stored.get(key) for key in keys))

    def _complete(self, tx: Tx | None, turn: CapturedTurn, record: Capture) -> None:
        """More of a turn may have been written since it was first read."""
        draft = self._draft_of(tx, record) if turn.steps >= record.steps else None
        if draft and (turn.steps > record.steps or not _is_answered(draft, record)):
            before = _written(draft)
            self._place(turn, record, draft)
            self.updated += _written(draft) != before
        elif draft and turn.client and not record.client:
            # An earlier release stored it.
            self._record(replace(record, client=turn.client), draft)

    def _take_over(self, tx: Tx | None, turn: CapturedTurn, interrupted: Capture) -> bool:
        """A turn that was stored without an answer is replaced by the next one, which includes it."""
        draft = self._draft_of(tx, interrupted)
        if turn.private or not draft:
            self._record(replace(interrupted, key=turn.key, at=turn.at, memory_id=None), None)
        elif _is_answered(draft, interrupted):
            # A fork of the session has done so already.
            return False
        else:
            self._place(turn, replace(interrupted, key=turn.key, at=turn.at), draft)
            self.updated += 1
        return True

    def _take(self, tx: Tx | None, turn: CapturedTurn, record: Capture) -> None:
        if turn.private:
            self._record(record, None)
            return
        if asks_for_recap(turn.prompt) and not turn.files:
            # Its answer only repeats what was recalled.
            return
        before = self._turn_before(tx, record) if says_little(turn.prompt) else None
        if before and not before[1]:
            # It goes on with something that was forgotten, or private.
            self._record(record, None)
            return
        if says_little(turn.prompt) and not (before and before[1] and _undoes(turn, before[1])):
            if before and before[1] and (position := _free_position(before[1].episode, turn)) is not None:
                self._place(turn, replace(record, position=position), before[1])
                self.updated += 1
                return
            if _did_nothing(turn):
                return
        self._place(turn, record, _Draft(self._new_memory(turn), Episode(), ()))
        self.stored += 1

    def _place(self, turn: CapturedTurn, record: Capture, draft: _Draft) -> None:
        exchanges, at = list(draft.episode.exchanges), record.position
        earlier = exchanges[at] if at < len(exchanges) else Exchange("", "")
        exchanges[at : at + 1] = [Exchange(turn.prompt or earlier.prompt, turn.answer or earlier.answer)]
        given = (Failure(one.command, one.error, one.worked, one.edited) for one in turn.failures)
        failures = {(one.command, one.error): one for one in (*draft.episode.failures, *given)}
        mended_first = sorted(failures.values(), key=lambda failure: not failure.worked)
        draft.episode = Episode(tuple(exchanges), tuple(mended_first[: limits.FAILURES]))
        draft.files = tuple(dict.fromkeys((*draft.files, *turn.files)))[: limits.LIST_ITEMS]
        self._record(replace(record, steps=turn.steps, client=turn.client), draft)

    def _record(self, record: Capture, draft: _Draft | None) -> None:
        self._known[record.key] = self._last[record.session or ""] = record, draft
        self._changed[record.key] = None

    def _turn_before(self, tx: Tx | None, record: Capture) -> tuple[Capture, _Draft | None] | None:
        ours = self._last.get(record.session or "")
        stored = activity.last_before(tx, record.session or "", record.at) if tx else None
        # A session in a folder of several repositories has turns in several projects.
        stored = stored if stored and stored.project == self._project else None
        return ours if not stored or (ours and ours[0].at >= stored.at) else (stored, self._draft_of(tx, stored))

    def _draft_of(self, tx: Tx | None, record: Capture) -> _Draft | None:
        """None unless its episode is still as it was captured."""
        if record.key in self._known:
            return self._known[record.key][1]
        if not tx or not (id_ := record.memory_id):
            return None
        if id_ not in self._by_id:
            self._by_id[id_] = None
            memory = memories.by_ids(tx, [id_]).get(id_)
            if memory and (memory.state, memory.kind, memory.revision) == ("current", "episode", 1):
                is_own = memory.author == self._author
                self._by_id[id_] = _Draft(memory, parse_episode(memory.text), memory.files) if is_own else None
        return self._by_id[id_]

    def _new_memory(self, turn: CapturedTurn) -> Memory:
        return Memory(
            id=memories.UNSAVED,
            text="",
            role="activity",
            kind="episode",
            project=self._project,
            source=f"{self._project}@{turn.branch}" if turn.branch else "",
            session=turn.session,
            tags=(HEADLESS_TAG,) if turn.headless else (),
            author=self._author,
            occurred_at=turn.at,
            created_at=now(),
            updated_at=now(),
        )


def preview(ctx: Context, batch: TurnBatch, turns: Sequence[CapturedTurn]) -> None:
    with suppress(NoStoreError), ctx.read() as tx:
        batch.add(tx, turns)
        return
    batch.add(None, turns)


def _is_answered(draft: _Draft, record: Capture) -> bool:
    return any(exchange.answer for exchange in draft.episode.exchanges[record.position :])


def _did_nothing(turn: CapturedTurn) -> bool:
    """As with a greeting."""
    if turn.files or turn.failures:
        return False
    has_no_topic = not without_filler(turn.prompt) and len(turn.answer) < _SUBSTANTIAL_CHARS
    return has_no_topic or (turn.steps <= 1 and is_small_talk(Exchange(turn.prompt, turn.answer)))


def _free_position(episode: Episode, turn: CapturedTurn) -> int | None:
    """A part without a prompt belongs to the last exchange."""
    count = len(episode.exchanges)
    return count - 1 if count and not turn.prompt else count if count < _MAX_EXCHANGES else None


def _undoes(turn: CapturedTurn, before: _Draft) -> bool:
    """As "back it out" does. Joined to the episode before, it could not be given as the reason why that is undone."""
    files = set(before.files)
    deletes = files.intersection(turn.files) and len(Trace.DELETED.among(turn.lines)) > len(
        Trace.WROTE.among(turn.lines)
    )
    discards = discards_of(files).intersection(turn.lines)
    return bool(turn.prompt and (before.is_rewound or deletes or discards or Trace.DELETED_BRANCH.among(turn.lines)))


def _written(draft: _Draft) -> Memory:
    tags = dict.fromkeys((*draft.memory.tags, *[REWOUND_TAG] * draft.is_rewound))
    return replace(draft.memory, text=draft.episode.text, files=draft.files, tags=tuple(tags))


def _redacted(turn: CapturedTurn) -> CapturedTurn:
    """The sender has done so too, but a team's server cannot rely on that."""
    redactor = Redactor()
    clean = redactor.clean
    failures = tuple(
        one.model_copy(
            update={
                "command": clean(one.command),
                "error": clean(one.error),
                "worked": tuple(map(clean, one.worked)),
                "edited": clean_files(one.edited, redactor),
            }
        )
        for one in turn.failures
    )
    texts = {"prompt": clean(turn.prompt), "answer": clean(turn.answer), "branch": clean(turn.branch or "")}
    return turn.model_copy(update=texts | {"files": clean_files(turn.files, redactor), "failures": failures})
