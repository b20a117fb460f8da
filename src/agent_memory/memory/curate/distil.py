"""Reading captured turns for rules, oldest first: by the model within a daily budget, or else by the caller."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from agent_memory import limits
from agent_memory.agents import ModelError, distil
from agent_memory.agents.evidence import may_read
from agent_memory.agents.llm import errors
from agent_memory.agents.rule_checks import Change, ReadTurn, check_all, parse
from agent_memory.memory import allowance
from agent_memory.memory.context import Context
from agent_memory.memory.curate.rules import Editor, current_list
from agent_memory.memory.recall import stale, undone
from agent_memory.memory.recall.instructions import instructions_for
from agent_memory.memory.write import indexing
from agent_memory.memory.write.enrich import lease
from agent_memory.records import Memory, now
from agent_memory.schemas.consolidate import ConsolidateReply, Listed
from agent_memory.schemas.memories import Hit
from agent_memory.store import Tx
from agent_memory.store.queries import insights, memories, origins, rules
from agent_memory.store.queries.insights import Eligibility
from agent_memory.text.episodes import HEADLESS_TAG

# The most in one call. In real sessions a later turn often explained an earlier failure, which batches of 60 missed.
# Each failure halves it, which narrows down a turn that makes the model fail.
BATCH_TURNS = 120
# After this many, the turns are left to the caller. Otherwise they could use up every day's budget.
_MAX_FAILURES = 5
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


def count_unread(ctx: Context, tx: Tx, project: str | None) -> int:
    """Also those that are being read now."""
    return sum(queue.size for queue in _queues(ctx, tx, project, Eligibility(now() + _CALLER_LEASE)))


def count_for_caller(ctx: Context, tx: Tx, project: str | None) -> int:
    """The unread turns that no model will read."""
    if (clients := ctx.models.learns_from()) is None:
        return 0
    theirs = _queues(ctx, tx, project, Eligibility(now() + _CALLER_LEASE, clients=clients)) if clients else []
    return count_unread(ctx, tx, project) - sum(queue.size for queue in theirs)


def count_for_model(ctx: Context, project: str | None) -> int:
    """The turns that the model could read now. Raises ModelError if the provider cannot be reached."""
    with ctx.read() as tx:
        if allowance.over_budget(tx, ctx.settings, "rules") or not count_unread(ctx, tx, project):
            return 0
    eligible = _eligible_for_model(ctx)
    with ctx.read() as tx:
        return sum(queue.size for queue in _queues(ctx, tx, project, eligible))


def why_unable(ctx: Context) -> ModelError | None:
    """Why the chosen model does not read all turns. Raises ModelError if there is none, or it cannot be reached."""
    if ctx.models.readable_clients() is not None:
        return errors.withheld()
    return distil.too_small() if ctx.models.profile().small else None


def read_with_model(ctx: Context, project: str | None, *, background: bool) -> ConsolidateReply | None:
    """One batch, and so one model call. None if there is nothing that the model can read."""
    with ctx.read() as tx:
        if not _next_queue(ctx, tx, project, Eligibility(now(), _MAX_FAILURES), background):
            return None
    eligible = _eligible_for_model(ctx)
    with ctx.write() as tx:
        if not (queue := _next_queue(ctx, tx, project, eligible, background)):
            return None
        if why := allowance.over_budget(tx, ctx.settings, "rules"):
            return ConsolidateReply(consolidated=0, note=f"Captured turns wait to be read for rules. {why.reason}")
        waiting = rules.next_turns(tx, queue, eligible, BATCH_TURNS)
        failures = next(iter(waiting.values()))
        turns = rules.turns(tx, queue.project, list(waiting)[: max(BATCH_TURNS >> failures, 1)])
        token = insights.lease(tx, turns, lease(ctx, background=True))
    reading, failed = None, False
    try:
        with ctx.read() as tx:
            batch = _for_model(ctx, tx, queue, turns, eligible.clients)
        ctx.progress(f"Asking the model about {len(turns)} turns")
        reading = ctx.models.distil(batch, background=background, again=failures > 0)
        read = [turn for turn in turns if turn.id in reading.read]
        return _commit(ctx, read, token, read, reading.changes, reading.refused)
    except ModelError as error:
        failed = not error.is_outage
        raise
    finally:
        with ctx.write() as tx:
            insights.release_batch(tx, [turn.id for turn in turns], token, failed=failed)


def hand_to_caller(ctx: Context, project: str | None) -> ConsolidateReply | None:
    """The next batch, which is the same until the caller has answered it."""
    token = _callers_token(ctx)
    with ctx.write() as tx:
        insights.release_batch(tx, [turn.id for turn in rules.leased_to(tx, project, token)], token, failed=False)
        if not (queues := _queues(ctx, tx, project, eligible := Eligibility(now()))):
            return None
        turns = rules.turns(tx, project, rules.next_turns(tx, queues[0], eligible, BATCH_TURNS))
        insights.lease(tx, turns, _CALLER_LEASE, token)
    # Git must not hold up other writers.
    with ctx.read() as tx:
        shown = distil.fit_turns(_as_read(ctx, tx, turns), _CALLER_TOKENS)
        listed = distil.fit_rules(current_list(tx, queues[0].project, queues[0].author), _CALLER_RULE_TOKENS)
    with ctx.write() as tx:
        insights.release_batch(tx, [turn.id for turn in turns[len(shown) :]], token, failed=False)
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
        changes, refused = check_all(notes, _as_read(ctx, tx, cited), current_list(tx, *owner) if owner else [])
    reply = _commit(ctx, batch, token, cited, changes, refused)
    with ctx.read() as tx:
        return reply.model_copy(update={"remaining": count_unread(ctx, tx, project) or None})


def _queues(ctx: Context, tx: Tx, project: str | None, eligible: Eligibility) -> list[rules.Queue]:
    return rules.queues(tx, project, eligible) if ctx.settings.distil_calls else []


def _eligible_for_model(ctx: Context) -> Eligibility:
    clients = ctx.models.readable_clients()
    is_small = clients != frozenset() and ctx.models.profile().small
    return Eligibility(now(), _MAX_FAILURES, frozenset() if is_small else clients)


def _for_model(
    ctx: Context, tx: Tx, queue: rules.Queue, turns: Sequence[Memory], clients: frozenset[str] | None
) -> distil.Batch:
    """Without the rules that came from turns which the model may not read."""
    listed = current_list(tx, queue.project, queue.author)
    found = origins.of(tx, [*(rule.id for rule in listed), *(turn.id for turn in turns)])
    listed = [rule for rule in listed if may_read(clients, found[rule.id])]
    shown = frozenset[str]().union(*(found[rule.id] for rule in listed), *(found[turn.id] for turn in turns))
    return distil.Batch(_as_read(ctx, tx, turns), listed, instructions_for(ctx, tx, queue.project), shown)


def _next_queue(
    ctx: Context, tx: Tx, project: str | None, eligible: Eligibility, background: bool
) -> rules.Queue | None:
    queues = _queues(ctx, tx, project, eligible)
    due = (one for one in queues if not background or one.size >= WORTH_A_CALL or one.newest < now() - _IDLE)
    return next(due, None)


def _as_read(ctx: Context, tx: Tx, turns: Sequence[Memory]) -> list[ReadTurn]:
    lengths = rules.session_lengths(tx, [turn.id for turn in turns])

    def by_a_person(turn: Memory) -> bool:
        """An agent can save or edit an episode, and a script's single prompt may hold anyone's text."""
        is_as_captured = turn.id in lengths and turn.revision == 1 and turn.trust != "imported"
        return is_as_captured and (HEADLESS_TAG not in turn.tags or lengths[turn.id] > 1)

    read = (ReadTurn.of(one.id, one.text, one.occurred_at, one.session, by_a_person=by_a_person(one)) for one in turns)
    hits = undone.checked(tx, list(map(Hit.of, turns)), partial(stale.checkout_of, ctx, tx))
    return [replace(turn, undone=hit.undone) for turn, hit in zip(read, hits, strict=True)]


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
