"""Distilling finished sessions into lasting notes, the newest first and within a daily budget of model calls."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from agent_memory.agents import Evidence, Lesson, ModelError
from agent_memory.agents.distil import too_small
from agent_memory.agents.llm import errors
from agent_memory.claims.duplicates import overlap
from agent_memory.memory.context import Context
from agent_memory.memory.write import indexing, linking
from agent_memory.memory.write.corrections import NEAR
from agent_memory.memory.write.enrich import lease
from agent_memory.records import Kind, Memory, now
from agent_memory.schemas.consolidate import ConsolidateReply
from agent_memory.store import Tx
from agent_memory.store.queries import history, insights, memories, meta
from agent_memory.store.queries.insights import Eligibility
from agent_memory.text.paths import with_named

# A client that is closed or killed may report nothing, so a session counts as finished once it has been this quiet.
_IDLE = timedelta(minutes=30)
# Each gets about 450 tokens of a 4,096-token context.
BATCH_EPISODES = 6
# Episodes that failed more often are skipped. Otherwise the newest session could use up every day's budget.
_MAX_FAILURES = 1
# The day in UTC, and the calls made on it by all servers of the store.
_SPENT = "distil.calls"
# Sources that share more files than this do not say which of them an insight is about.
_MAX_FILES = 5


def count_waiting(ctx: Context, tx: Tx, project: str | None) -> int:
    return insights.count_episodes(tx, project, _eligible(), now() - _IDLE) if ctx.settings.distil_calls else 0


def why_blocked(ctx: Context) -> str | None:
    """Why no session can be distilled now, or None. Raises ModelError if the provider cannot be reached."""
    with ctx.read() as tx:
        if _spent_today(tx) >= ctx.settings.distil_calls:
            return f"Today's budget of model calls is used up (MEMORY_DISTIL_CALLS is {ctx.settings.distil_calls})."
    if not ctx.models.reads_sessions():
        return str(errors.withheld())
    return str(too_small()) if ctx.models.profile().small else None


def distil(ctx: Context, project: str | None, *, background: bool) -> ConsolidateReply | None:
    """Distil one batch of one session's episodes. Returns None if none are waiting."""
    with ctx.read() as tx:
        if not count_waiting(ctx, tx, project):
            return None
    if why := why_blocked(ctx):
        return ConsolidateReply(consolidated=0, note=f"Finished sessions wait to be distilled. {why}")
    with ctx.write() as tx:
        failures = insights.next_episodes(tx, project, _eligible(), now() - _IDLE, BATCH_EPISODES)
        if not failures or _spent_today(tx) >= ctx.settings.distil_calls:
            return None
        episodes = sorted(memories.by_ids(tx, failures).values(), key=lambda one: (one.occurred_at, one.id))
        if not (token := insights.lease_batch(tx, episodes, _eligible(), lease(ctx, background=background))):
            return None
        # Before the call, so that neither a crash nor another server can overdraw the budget.
        _spend(tx, 1)
    lessons = None
    try:
        ctx.progress(f"Asking the model about {len(episodes)} turns of a session")
        evidence = [Evidence(one.id, one.text, private=True) for one in episodes]
        lessons = ctx.models.distil(evidence, background=background, again=any(failures.values()))
        return _commit(ctx, episodes, token, lessons)
    except BaseException as error:
        outage = isinstance(error, ModelError) and error.is_outage
        with ctx.write() as tx:
            insights.release_batch(tx, failures, token, failed=isinstance(error, ModelError) and not outage)
            if outage and lessons is None:
                _spend(tx, -1)
        raise


def _commit(ctx: Context, episodes: Sequence[Memory], token: str, lessons: Sequence[Lesson]) -> ConsolidateReply:
    prepared = indexing.prepare(ctx, [indexing.Wording(lesson.text) for lesson in lessons])
    saved = []
    with ctx.write() as tx:
        if not insights.finish_batch(tx, episodes, token):
            raise errors.interrupted("a memory changed while the model read it. Call again")
        for lesson, passages in zip(lessons, prepared, strict=True):
            if not _is_known(tx, lesson, episodes):
                cited = [one for one in episodes if one.id in lesson.episodes]
                saved.append(save_insight(tx, lesson.text, passages, cited, lesson.kind, cited[-1].source).id)
    note = None if saved else "The model found nothing new and lasting in these turns of a session."
    return ConsolidateReply(consolidated=len(episodes), insights=tuple(saved) or None, note=note)


def _is_known(tx: Tx, lesson: Lesson, episodes: Sequence[Memory]) -> bool:
    """A lesson that the user has forgotten counts as known, so that it does not come back."""
    same = history.with_texts(tx, [lesson.text]).values()
    earlier = memories.by_ids(tx, insights.derived_from(tx, [one.id for one in episodes])).values()
    return any(
        overlap(known.text, lesson.text) >= NEAR
        for known in (*same, *earlier)
        if known.state != "invalidated" and known.role != "activity" and known.project == episodes[0].project
    )


def _eligible() -> Eligibility:
    return Eligibility(now(), _MAX_FAILURES)


def _spent_today(tx: Tx) -> int:
    day, _, calls = (meta.get(tx, _SPENT) or "").partition(" ")
    return int(calls) if day == now().date().isoformat() else 0


def _spend(tx: Tx, calls: int) -> None:
    meta.put(tx, _SPENT, f"{now().date().isoformat()} {max(_spent_today(tx) + calls, 0)}")


def save_insight(
    tx: Tx, text: str, passages: indexing.Prepared, sources: Sequence[Memory], kind: Kind = "general", source: str = ""
) -> Memory:
    moment = now()
    insight = Memory(
        id=memories.UNSAVED,
        text=text,
        role="insight",
        kind=kind,
        source=source,
        project=sources[0].project,
        files=with_named(_shared_files(sources), text),
        # An insight is never trusted more than its least trusted source, and never as much as a person.
        trust="imported" if any(one.trust == "imported" for one in sources) else "agent",
        author=tx.access.author,
        occurred_at=max(one.occurred_at for one in sources),
        created_at=moment,
        updated_at=moment,
    )
    insight = memories.insert(tx, insight)
    indexing.attach(tx, insight, passages)
    linking.index_mentions(tx, insight)
    insights.add_sources(tx, insight.id, [one.id for one in sources])
    return insight


def _shared_files(sources: Sequence[Memory]) -> list[str]:
    """Those that at least half of them have."""
    counts = Counter(path for one in sources for path in one.files)
    shared = [path for path, count in counts.items() if 2 * count >= len(sources)]
    return shared if len(shared) <= _MAX_FILES else []
