"""Reading captured turns for rules, oldest first: by the model within a daily budget, or else by the caller."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from agent_memory import limits
from agent_memory.agents import ModelError, distil
from agent_memory.agents.llm import errors
from agent_memory.agents.rule_checks import Change, ReadTurn, check_all, parse
from agent_memory.memory.context import Context
from agent_memory.memory.curate.rules import Editor, current_list
from agent_memory.memory.recall.instructions import instructions_for
from agent_memory.memory.write import indexing
from agent_memory.memory.write.enrich import lease
from agent_memory.records import Memory, now
from agent_memory.schemas.consolidate import ConsolidateReply, Listed
from agent_memory.store import Tx
from agent_memory.store.queries import insights, memories, meta, rules
from agent_memory.store.queries.insights import Eligibility
from agent_memory.text.episodes import HEADLESS_TAG

# The most in one call. Each failure halves it, which narrows down a turn that makes the model fail.
BATCH_TURNS = 60
# After this many, the turns are left to the caller. Otherwise they could use up every day's budget.
_MAX_FAILURES = 4
# In the background, fewer turns than this wait until their sessions have been quiet for a while.
WORTH_A_CALL = 20
_IDLE = timedelta(minutes=30)
# A batch takes room in the caller's own context.
_CALLER_TOKENS, _CALLER_RULE_TOKENS = 6000, 2000
_CALLER_LEASE = timedelta(minutes=10)
_FOR_THE_CALLER = (
    "No model reads captured turns here, so that is your job. Call consolidate_memories again with `notes`, which "
    f"finishes this batch.\n\n{distil.TASK}"
)
# The day in UTC, and the calls made on it by all servers of the store.
_SPENT = "distil.calls"


def count_unread(ctx: Context, tx: Tx, project: str | None) -> int:
    """Also those that are being read now."""
    return sum(queue.size for queue in _queues(ctx, tx, project, Eligibility(now() + _CALLER_LEASE)))


def count_for_model(ctx: Context, project: str | None) -> int:
    """The turns that the model could read now. Raises ModelError if the provider cannot be reached."""
    with ctx.read() as tx:
        queues = _queues(ctx, tx, project, Eligibility(now(), _MAX_FAILURES)) if _has_budget(ctx, tx) else []
    return sum(queue.size for queue in queues) if queues and not why_unable(ctx) else 0


def why_unable(ctx: Context) -> ModelError | None:
    """Why the chosen model does not read turns. Raises ModelError if there is none, or it cannot be reached."""
    if not ctx.models.reads_sessions():
        return errors.withheld()
    return distil.too_small() if ctx.models.profile().small else None


def read_with_model(ctx: Context, project: str | None, *, background: bool) -> ConsolidateReply | None:
    """One batch, and so one model call. None if there is nothing that the model can read."""
    with ctx.read() as tx:
        if not _next_queue(ctx, tx, project, background=background):
            return None
    if why_unable(ctx):
        return None
    with ctx.write() as tx:
        if not (queue := _next_queue(ctx, tx, project, background=background)):
            return None
        if not _has_budget(ctx, tx):
            why = f"Today's budget of model calls is used up (MEMORY_DISTIL_CALLS is {ctx.settings.distil_calls})."
            return ConsolidateReply(consolidated=0, note=f"Captured turns wait to be read for rules. {why}")
        eligible = Eligibility(now(), _MAX_FAILURES)
        waiting = rules.next_turns(tx, queue, eligible, BATCH_TURNS)
        failures = next(iter(waiting.values()))
        turns = rules.turns(tx, queue.project, list(waiting)[: max(BATCH_TURNS >> failures, 1)])
        token = insights.lease(tx, turns, lease(ctx, background=background))
        # Before the call, so that neither a crash nor another server can overdraw the budget.
        _spend(tx, 1)
    reading, failed = None, False
    try:
        with ctx.read() as tx:
            listed = current_list(tx, queue.project, queue.author)
            batch = distil.Batch(_as_read(tx, turns), listed, instructions_for(ctx, tx, queue.project))
        ctx.progress(f"Asking the model about {len(turns)} turns")
        reading = ctx.models.distil(batch, background=background, again=failures > 0)
        read = [turn for turn in turns if turn.id in reading.read]
        return _commit(ctx, read, token, read, reading.changes, reading.refused)
    except ModelError as error:
        failed = not error.is_outage
        if error.is_outage and error.cause != "timeout":
            with ctx.write() as tx:
                _spend(tx, -1)
        raise
    finally:
        with ctx.write() as tx:
            insights.release_batch(tx, [turn.id for turn in turns], token, failed=failed)


def hand_to_caller(ctx: Context, project: str | None) -> ConsolidateReply | None:
    """The next batch, which is the same until the caller has answered it."""
    with ctx.write() as tx:
        token = _callers_token(ctx)
        insights.release_batch(tx, [turn.id for turn in rules.leased_to(tx, project, token)], token, failed=False)
        if not (queues := _queues(ctx, tx, project, eligible := Eligibility(now()))):
            return None
        turns = rules.turns(tx, project, rules.next_turns(tx, queues[0], eligible, BATCH_TURNS))
        shown = distil.fit_turns(_as_read(tx, turns), _CALLER_TOKENS)
        listed = distil.fit_rules(current_list(tx, queues[0].project, queues[0].author), _CALLER_RULE_TOKENS)
        insights.lease(tx, turns[: len(shown)], _CALLER_LEASE, token)
    return ConsolidateReply(
        consolidated=0,
        note=_FOR_THE_CALLER,
        rules=tuple(Listed(id=one.id, text=f"({one.label}) {one.text}") for one in listed),
        turns=tuple(Listed(id=one.id, text=f"({one.label}) {one.text}") for one in shown),
    )


def take_notes(ctx: Context, project: str | None, notes: Sequence[Any]) -> ConsolidateReply:
    """The caller's answer. A note may cite any of its turns, so that one which was refused can be sent again."""
    token = _callers_token(ctx)
    with ctx.read() as tx:
        batch = rules.leased_to(tx, project, token)
        cited = rules.turns(
            tx, project, {id_ for note in notes for id_ in parse(note).sources if id_ <= limits.LARGEST_ID}
        )
        # One list of rules belongs to one person and one project.
        owner = (cited[0].project, cited[0].author) if cited else None
        cited = [turn for turn in cited if (turn.project, turn.author) == owner]
        changes, refused = check_all(notes, _as_read(tx, cited), current_list(tx, *owner) if owner else [])
    reply = _commit(ctx, batch, token, cited, changes, refused)
    with ctx.read() as tx:
        return reply.model_copy(update={"remaining": count_unread(ctx, tx, project) or None})


def _queues(ctx: Context, tx: Tx, project: str | None, eligible: Eligibility) -> list[rules.Queue]:
    return rules.queues(tx, project, eligible) if ctx.settings.distil_calls else []


def _next_queue(ctx: Context, tx: Tx, project: str | None, *, background: bool) -> rules.Queue | None:
    queues = _queues(ctx, tx, project, Eligibility(now(), _MAX_FAILURES))
    due = (one for one in queues if not background or one.size >= WORTH_A_CALL or one.newest < now() - _IDLE)
    return next(due, None)


def _as_read(tx: Tx, turns: Sequence[Memory]) -> list[ReadTurn]:
    lengths = rules.session_lengths(tx, [turn.id for turn in turns])

    def by_a_person(turn: Memory) -> bool:
        """An agent can save or edit an episode, and a script's single prompt may hold anyone's text."""
        is_as_captured = turn.id in lengths and turn.revision == 1 and turn.trust != "imported"
        return is_as_captured and (HEADLESS_TAG not in turn.tags or lengths[turn.id] > 1)

    return [ReadTurn.of(one.id, one.text, one.occurred_at, one.session, by_a_person=by_a_person(one)) for one in turns]


def _commit(
    ctx: Context,
    batch: Sequence[Memory],
    token: str,
    cited: Sequence[Memory],
    changes: Sequence[Change],
    refused: Sequence[str],
) -> ConsolidateReply:
    """A turn that has changed since it was read stays in the queue."""
    prepared = iter(indexing.prepare(ctx, [indexing.Wording(change.text) for change in changes if change.text]))
    with ctx.write() as tx:
        read = insights.finish_leased(tx, [turn.id for turn in batch], token)
        present = memories.by_ids(tx, [turn.id for turn in cited])
        same = (one for one in cited if one.id in present and present[one.id].revision == one.revision)
        editor = Editor(tx, {turn.id: turn for turn in same if present[turn.id].state == "current"})
        for change in changes:
            editor.apply(change, next(prepared) if change.text else ())
    is_quiet = not (editor.added or editor.confirmed or editor.ended)
    return ConsolidateReply(
        consolidated=read,
        insights=tuple(editor.added) or None,
        confirmed=tuple(dict.fromkeys(editor.confirmed)) or None,
        ended=tuple(editor.ended) or None,
        refused=(*refused, *editor.refused) or None,
        note="No rule has changed." if is_quiet else None,
    )


def _callers_token(ctx: Context) -> str:
    return f"caller {ctx.access.author or ''}"


def _has_budget(ctx: Context, tx: Tx) -> bool:
    return _spent_today(tx) < ctx.settings.distil_calls


def _spent_today(tx: Tx) -> int:
    day, _, calls = (meta.get(tx, _SPENT) or "").partition(" ")
    return int(calls) if day == now().date().isoformat() else 0


def _spend(tx: Tx, calls: int) -> None:
    meta.put(tx, _SPENT, f"{now().date().isoformat()} {max(_spent_today(tx) + calls, 0)}")
