"""What hooks add to a session's context: a brief when it starts, and what bears on each prompt and each file."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from agent_memory import limits
from agent_memory.embedding import Embedder
from agent_memory.memory.context import Context
from agent_memory.memory.recall import spelling, stale
from agent_memory.memory.recall.context_block import ContextBlock, seen_ids, unseen
from agent_memory.memory.recall.hits import to_hits, with_newer
from agent_memory.memory.sessions import failures, recap
from agent_memory.records import DEFAULT_IMPORTANCE, GLOBAL, Memory, now
from agent_memory.retrieval import selection
from agent_memory.retrieval.candidates import Retriever, lanes
from agent_memory.retrieval.query import ParsedQuery, parse_query
from agent_memory.retrieval.ranking import Choice, Ranked, rank
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import (
    BriefReply,
    BriefRequest,
    FileRequest,
    LastWriteReply,
    LastWriteRequest,
    RecallRequest,
    SessionRequest,
)
from agent_memory.schemas.sessions import FailureRequest
from agent_memory.store import Tx
from agent_memory.store.filters import Filters
from agent_memory.store.queries import listing
from agent_memory.store.queries.recalls import Moment, Recall
from agent_memory.text.output import signature
from agent_memory.text.paths import is_inside, is_same_file, normalize_path
from agent_memory.text.prompts import Prompt, parse_prompt, typed_part, without_filler

_PINNED, _PREFERENCES, _TODOS, _DECISIONS = "Pinned:", "Preferences:", "Open todos:", "Recent decisions:"
_LAST_SESSION, _OWN_WORK = "Where the last session stopped:", "This session so far:"
# More pinned memories than the largest budget can hold; of the others, what a person would read.
_MAX_PINNED = 200
_MAX_OF_A_KIND = 15
_MAX_TITLES = 20
MAX_RECALLED = 3
# Room for those that the session has seen already.
_CONSIDERED = 8
_CONSIDERED_FOR_A_FILE = 200


def brief(ctx: Context, request: BriefRequest) -> BriefReply:
    with ctx.read() as tx:
        lists = {
            _PINNED: listing.pinned(tx, request.project, _MAX_PINNED),
            _PREFERENCES: listing.of_kind(tx, request.project, "preference", _MAX_OF_A_KIND),
            _TODOS: listing.of_kind(tx, request.project, "todo", _MAX_OF_A_KIND),
            _DECISIONS: listing.of_kind(tx, request.project, "decision", _MAX_OF_A_KIND),
        }
        others = listing.most_useful(tx, request.project, ("fact", "finding", "general"), _MAX_TITLES)

        def hits(notes: Iterable[Memory]) -> list[Hit]:
            return _marked(ctx, tx, request, with_newer(tx, unseen(map(Hit.of, notes), request)))

        entries = {name: [(name, hit) for hit in hits(found.first)] for name, found in lists.items()}
        total = sum(map(len, entries.values())) + sum(found.total - len(found.first) for found in lists.values())
        block = ContextBlock(request, f"Brief of {_scope(request)}.", total)
        if request.recap == "own":
            block.add_lines(_OWN_WORK, recap.own_work(tx, request))
        elif request.recap and (last := recap.last_session(tx, request)):
            block.total += 1
            block.fill([(_LAST_SESSION, hit) for hit in last], share=1 / 3)
        # Rules come first, but leave a third to the rest. Of todos and decisions, the old ones are dropped first.
        rules = entries[_PINNED] + entries[_PREFERENCES]
        block.fill(rules, share=2 / 3)
        block.fill(sorted(entries[_TODOS] + entries[_DECISIONS], key=lambda entry: _priority(entry[1]), reverse=True))
        block.fill(rules)
        block.list_titles(hits(others))
        reply = _reply(tx, block, order=[_LAST_SESSION, _OWN_WORK, *lists])
    # `doctor` asks for a brief too. Retention spares what a brief shows, but its rank stays as it is.
    if request.session:
        _record(ctx, block, reply, "compaction" if request.recap == "own" else "start", used=())
    return reply


def briefed_projects(ctx: Context) -> list[str]:
    """The caller's own project, or else the largest ones."""
    if project := BriefRequest.of(project=ctx.project).project:
        return [project]
    with ctx.read() as tx:
        sizes = listing.count_memories(tx, None).by_project
    return [project for project, _ in sizes.most_common(limits.LIST_ITEMS)]


def recall(ctx: Context, request: RecallRequest) -> BriefReply:
    """The few memories that are clearly relevant to a prompt, and that the session has not seen."""
    # A prompt does not wait for an embedder that is still loading.
    embedder = ctx.embedder if ctx.embedder.wait(0) else None
    with ctx.foreground.call(), ctx.read() as tx:
        title = f"From the memory of {_scope(request)}."
        if (recent := recap.asked_for(tx, request, typed_part(request.prompt))) is not None:
            return _shown(ctx, tx, request, "prompt", title, recent)
        saved, *activity = lanes(tx, Filters(project=request.project))
        queries = _queries(tx, request, embedder, [saved, *activity])
        choices = selection.for_prompt(list(_rankings(tx, request, queries[0], saved)), seen_ids(request))
        if activity and not choices:
            others = replace(activity[0], besides_session=request.session)
            ranked = list(_rankings(tx, request, queries[1], others))
            choices = selection.for_prompt(ranked, threshold=selection.ACTIVITY_HOOK_THRESHOLD)[:1]
        return _shown(ctx, tx, request, "prompt", title, _as_hits(tx, choices))


def rankings(tx: Tx, request: RecallRequest, embedder: Embedder | None) -> Iterator[Ranked]:
    filters = Filters(project=request.project)
    return _rankings(tx, request, _queries(tx, request, embedder, [filters])[0], filters)


def recall_failure(ctx: Context, request: FailureRequest) -> BriefReply:
    embedder = ctx.embedder if ctx.embedder.wait(0) else None
    with ctx.read() as tx:
        # To have seen an episode in the brief is not to know what mended this error.
        mark = f"error:{zlib.crc32(signature(request.error).encode())}"
        unknown = request.model_copy(update={"shown": frozenset()})
        hits: list[Hit] = []
        if mark not in request.shown:
            notes = _as_hits(tx, failures.explanations(tx, request, embedder)[:1])
            hits = [*failures.what_worked(tx, request), *notes]
        reply = _shown(ctx, tx, unknown, "failure", "This error was met before.", hits)
        return reply.model_copy(update={"keys": (*reply.keys, mark)}) if reply.text else reply


def _queries(
    tx: Tx, request: RecallRequest, embedder: Embedder | None, searched: Sequence[Filters]
) -> list[list[ParsedQuery]]:
    """For each lane: the whole prompt, and the request by itself, since what was pasted may be beside the point."""
    prompt = parse_prompt(typed_part(request.prompt))
    prompt = replace(prompt, request=without_filler(prompt.request))
    prompt, _ = spelling.correct_prompt(tx, prompt, Filters(project=request.project), embedder)
    alone = Prompt(prompt.request, "", parse_prompt(prompt.request).files)
    prompts = (prompt, alone) if prompt.output else (alone,)
    parsed = [parse_query(tx, asked, now(), embedder, searched) for asked in prompts if asked.text]
    return [[of_prompt[lane] for of_prompt in parsed] for lane in range(len(searched))]


def _rankings(tx: Tx, request: RecallRequest, queries: Sequence[ParsedQuery], filters: Filters) -> Iterator[Ranked]:
    for query in queries:
        retriever = Retriever(tx, query, filters, _CONSIDERED)
        if (matches := retriever.matches()).candidates:
            yield rank(query, replace(retriever.in_context(matches), stale=request.stale or ()))


def _as_hits(tx: Tx, choices: Sequence[Choice]) -> list[Hit]:
    return to_hits(tx, {choice.candidate.id: {"newer": choice.newer} for choice in choices}, None)


def recall_file(ctx: Context, request: FileRequest) -> BriefReply:
    """The notes about a file, then those about its folders. It runs on every read, so nothing is embedded."""
    paths = list(map(normalize_path, (request.path, *request.earlier_paths)))
    names = list(dict.fromkeys(name for path in paths for name in path.split("/")))
    with ctx.read() as tx:
        named = listing.naming_files(tx, request.project, names, _CONSIDERED_FOR_A_FILE)
        closeness = {note.id: max(_closeness(note, path) for path in paths) for note in named}

        def priority(note: Memory) -> tuple[object, ...]:
            is_fresh = note.id not in (request.stale or ())
            return note.outdated_by is None, closeness[note.id], note.feedback, note.importance, is_fresh

        about = sorted((note for note in named if closeness[note.id]), key=priority, reverse=True)
        hits = with_newer(tx, unseen(map(Hit.of, about), request)[:MAX_RECALLED])
        return _shown(ctx, tx, request, "file", f"From memory, about {paths[0]}.", hits)


def last_write(ctx: Context, request: LastWriteRequest) -> LastWriteReply:
    with ctx.read() as tx:
        return LastWriteReply(id=listing.newest_own_id(tx, request.project), can_write=ctx.access.can_write)


def _shown(ctx: Context, tx: Tx, request: SessionRequest, moment: Moment, title: str, hits: list[Hit]) -> BriefReply:
    block = ContextBlock(request, title)
    block.fill([("", hit) for hit in _marked(ctx, tx, request, unseen(hits, request)[:MAX_RECALLED])])
    reply = _reply(tx, block)
    # A hook that has found something stale is asking for the second time.
    _record(ctx, block, reply, moment, used=() if request.stale else reply.ids)
    return reply


def _record(ctx: Context, block: ContextBlock, reply: BriefReply, moment: Moment, used: Sequence[int]) -> None:
    request, (entries, titles) = block.request, block.costs(reply.text)
    recall = Recall(project=request.project or GLOBAL, session=request.session, moment=moment, tokens=entries)
    ctx.usage.record(used, recall, replace(recall, moment="title", tokens=titles), withdrawn=request.stale or ())


def _marked(ctx: Context, tx: Tx, request: SessionRequest, hits: Sequence[Hit]) -> list[Hit]:
    return stale.checked(ctx, tx, hits) if request.stale is None else stale.marked(hits, request.stale)


def _reply(tx: Tx, block: ContextBlock, order: Sequence[str] = ()) -> BriefReply:
    reply, request = block.reply(order), block.request
    if request.stale is None:
        return reply
    # A global note may speak of any repository's files.
    own = (hit for hit in block.shown if hit.project == request.project)
    return reply.model_copy(update={"citations": tuple(stale.citations(tx, own)) or None})


def _closeness(note: Memory, path: str) -> float:
    """0 for a note about other files. One that names few files says more about each."""
    if any(is_same_file(own, path) for own in note.files):
        return 2 if len(note.files) <= 3 else 1.5
    return float(any(is_inside(path, own) for own in note.files))


def _priority(hit: Hit) -> tuple[object, ...]:
    return hit.importance if hit.importance is not None else DEFAULT_IMPORTANCE, hit.occurred_at, hit.id


def _scope(request: SessionRequest) -> str:
    return "all projects" if request.project is None else f"project {request.project}"
