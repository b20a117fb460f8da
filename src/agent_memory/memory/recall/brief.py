"""Choosing what a session is shown: a brief when it starts, and what is relevant to a prompt, a file or an error."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from agent_memory import limits
from agent_memory.embedding import Embedder
from agent_memory.memory.context import Context
from agent_memory.memory.recall import failures, recap, spelling, stale
from agent_memory.memory.recall.context_block import lay_out, seen_ids, unseen
from agent_memory.memory.recall.hits import to_hits, with_newer
from agent_memory.memory.recall.usage import record_shown
from agent_memory.records import Memory, now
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
    RecallReply,
    RecallRequest,
    Section,
    SessionRequest,
    ShownRequest,
    StartRequest,
)
from agent_memory.schemas.sessions import FailureRequest
from agent_memory.store import Tx
from agent_memory.store.filters import Filters
from agent_memory.store.queries import listing
from agent_memory.text.errors import signature
from agent_memory.text.paths import glob_names, is_inside, is_same_file, matches_glob, normalize_path
from agent_memory.text.prompts import Prompt, parse_prompt, says_little, without_filler

# More pinned memories than the largest budget can hold; of the others, what a person would read.
_MAX_PINNED = 200
_MAX_OF_A_KIND = 15
_MAX_TITLES = 20
MAX_RECALLED = 3
# Room for those that the session has seen already.
_CONSIDERED = 8
_CONSIDERED_FOR_A_FILE = 200


def brief(ctx: Context, request: BriefRequest) -> BriefReply:
    """For a caller that has no hooks."""
    found = recall_at_start(ctx, StartRequest(project=request.project))
    with ctx.read() as tx:
        reasons = stale.stale_among(ctx, tx, chain(*found.sections.values()))
    reply = (block := lay_out(found, reasons, request.max_tokens)).reply()
    entries, titles = block.costs(reply.text)
    record_shown(ctx, ShownRequest(project=request.project, moment="start", entries=entries, titles=titles))
    return reply


def recall_at_start(ctx: Context, request: StartRequest) -> RecallReply:
    with ctx.read() as tx:
        lists: dict[Section, listing.Shortlist] = {
            "pinned": listing.pinned(tx, request.project, _MAX_PINNED),
            "preferences": listing.of_kind(tx, request.project, "preference", _MAX_OF_A_KIND),
            "todos": listing.of_kind(tx, request.project, "todo", _MAX_OF_A_KIND),
            "decisions": listing.of_kind(tx, request.project, "decision", _MAX_OF_A_KIND),
        }
        others = listing.most_useful(tx, request.project, ("fact", "finding", "general"), _MAX_TITLES)

        def hits(notes: Iterable[Memory]) -> list[Hit]:
            return with_newer(tx, unseen(map(Hit.of, notes), request))

        sections = {name: hits(found.first) for name, found in lists.items()}
        sections["last_session"] = recap.last_session(tx, request) if request.recap == "last" else []
        total = sum(map(len, sections.values())) + sum(found.total - len(found.first) for found in lists.values())
        own_work = recap.own_work(tx, request) if request.recap == "own" else ()
        title = f"Brief of {_scope(request)}."
        return _reply(tx, request, title, sections | {"others": hits(others)}, total=total, own_work=own_work)


def briefed_projects(ctx: Context) -> list[str]:
    """The caller's own project, or else the largest ones."""
    if project := BriefRequest.of(project=ctx.project).project:
        return [project]
    with ctx.read() as tx:
        sizes = listing.count_memories(tx, None).by_project
    return [project for project, _ in sizes.most_common(limits.LIST_ITEMS)]


def recall_for_prompt(ctx: Context, request: RecallRequest) -> RecallReply:
    """The few memories that are clearly relevant to a prompt, and that the session has not seen."""
    # A prompt does not wait for an embedder that is still loading.
    embedder = ctx.embedder if ctx.embedder.wait(0) else None
    with ctx.foreground.call(), ctx.read() as tx:
        title = f"From the memory of {_scope(request)}."
        if (recent := recap.asked_for(tx, request, request.prompt)) is not None:
            return _matches(tx, request, title, recent)
        saved, *activity = lanes(tx, Filters(project=request.project))
        queries = _queries(tx, request, embedder, [saved, *activity])
        ranked = list(_rankings(tx, request, queries[0], saved))
        choices = selection.for_prompt(ranked, seen_ids(request))
        if says_little(request.prompt):
            # The last ranking is that of the request by itself. Other sessions' steering would only match by chance.
            own = selection.for_prompt(ranked[-1:] if request.prompt.isascii() else [], seen_ids(request))
            choices = [choice for choice in own if selection.is_on_topic(choice, ranked[-1])]
        elif activity and not choices:
            others = replace(activity[0], besides_session=request.session)
            ranked = list(_rankings(tx, request, queries[1], others))
            choices = selection.for_prompt(ranked, threshold=selection.ACTIVITY_HOOK_THRESHOLD)[:1]
        return _matches(tx, request, title, _as_hits(tx, choices))


def rankings(tx: Tx, request: RecallRequest, embedder: Embedder | None) -> Iterator[Ranked]:
    filters = Filters(project=request.project)
    return _rankings(tx, request, _queries(tx, request, embedder, [filters])[0], filters)


def recall_for_failure(ctx: Context, request: FailureRequest) -> RecallReply:
    embedder = ctx.embedder if ctx.embedder.wait(0) else None
    with ctx.read() as tx:
        # To have seen an episode in the brief is not to know what fixed this error.
        mark = f"error:{zlib.crc32(signature(request.error).encode())}"
        unknown = request.model_copy(update={"shown": frozenset()})
        hits: list[Hit] = []
        if mark not in request.shown:
            notes = _as_hits(tx, failures.explanations(tx, request, embedder)[:1])
            hits = [*failures.what_worked(tx, request), *notes]
        return _matches(tx, unknown, "This error was met before.", hits, keys=(mark,))


def _queries(
    tx: Tx, request: RecallRequest, embedder: Embedder | None, searched: Sequence[Filters]
) -> list[list[ParsedQuery]]:
    """For each lane: the whole prompt, and the request by itself, since what was pasted may be beside the point."""
    prompt = parse_prompt(request.prompt)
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
            yield rank(query, retriever.in_context(matches))


def _as_hits(tx: Tx, choices: Sequence[Choice]) -> list[Hit]:
    return to_hits(tx, {choice.candidate.id: {"newer": choice.newer} for choice in choices}, None)


def recall_for_file(ctx: Context, request: FileRequest) -> RecallReply:
    """The notes about a file, then those about its folders. It runs on every read, so nothing is embedded."""
    paths = list(map(normalize_path, (request.path, *request.earlier_paths)))
    names = list(dict.fromkeys(name for path in paths for name in (*path.split("/"), *glob_names(path))))
    with ctx.read() as tx:
        named = listing.naming_files(tx, request.project, names, _CONSIDERED_FOR_A_FILE)
        closeness = {note.id: max(_closeness(note, path) for path in paths) for note in named}

        def priority(note: Memory) -> tuple[object, ...]:
            return note.outdated_by is None, closeness[note.id], note.feedback, note.importance

        about = sorted((note for note in named if closeness[note.id]), key=priority, reverse=True)
        hits = with_newer(tx, unseen(map(Hit.of, about), request)[:MAX_RECALLED])
        return _matches(tx, request, f"From memory, about {paths[0]}.", hits)


def last_write(ctx: Context, request: LastWriteRequest) -> LastWriteReply:
    with ctx.read() as tx:
        return LastWriteReply(id=listing.newest_own_id(tx, request.project), can_write=ctx.access.can_write)


def _matches(tx: Tx, request: SessionRequest, title: str, hits: list[Hit], **more: Any) -> RecallReply:
    return _reply(tx, request, title, {"matches": unseen(hits, request)[:MAX_RECALLED]}, **more)


def _reply(
    tx: Tx, request: SessionRequest, title: str, sections: Mapping[Section, Sequence[Hit]], **more: Any
) -> RecallReply:
    # A global note may speak of any repository's files.
    own = (hit for hit in chain(*sections.values()) if hit.project == request.project)
    fields = {"title": title, "sections": sections, "citations": stale.citations(tx, own)}
    return RecallReply.model_validate(fields | more)


def _closeness(note: Memory, path: str) -> float:
    """0 for a note about other files. One that names few files says more about each."""
    if any(is_same_file(own, path) for own in note.files):
        return 2 if len(note.files) <= 3 else 1.5
    return float(any(is_inside(path, own) or matches_glob(path, own) for own in note.files))


def _scope(request: SessionRequest) -> str:
    return "all projects" if request.project is None else f"project {request.project}"
