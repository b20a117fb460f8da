"""What a session is shown as it works: for a prompt, for an action, and for a command that has failed."""

from collections.abc import Sequence

from agent_memory.capture import shell
from agent_memory.embedding import Embedder
from agent_memory.memory.context import Context
from agent_memory.memory.recall import failures, history, notes, pitfalls, recap, spelling
from agent_memory.memory.recall.context_block import reply_with, scope_of, unseen
from agent_memory.records import now
from agent_memory.retrieval.candidates import lanes
from agent_memory.retrieval.query import ParsedQuery, parse_query
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import ActionRequest, RecallReply, RecallRequest, Section
from agent_memory.schemas.sessions import FailureRequest
from agent_memory.store import Tx
from agent_memory.store.filters import Filters
from agent_memory.text.prompts import Prompt, parse_prompt, says_little, task_of


def recall_for_prompt(ctx: Context, request: RecallRequest) -> RecallReply:
    """The few memories that are clearly relevant to a prompt, and that the session has not seen."""
    with ctx.foreground.hook(), ctx.read() as tx:
        title = f"From the memory of {scope_of(request)}."
        if (recent := recap.asked_for(tx, request, request.prompt)) is not None:
            return reply_with(tx, request, title, {"matches": unseen(recent, request)})
        searched = lanes(tx, Filters(project=request.project))
        queries = prompt_queries(tx, request, _embedder(ctx), searched)
        hits = notes.for_prompt(tx, request, queries[0], searched[0])
        if queries[1:] and request.with_history:
            # Other sessions' steering would only match by chance.
            hits += history.for_prompt(tx, request, () if says_little(request.prompt) else queries[1])
        return reply_with(tx, request, title, {"matches": hits})


def recall_for_action(ctx: Context, request: ActionRequest) -> RecallReply:
    """For a file that is opened or edited, or a command that is run."""
    embedder, sections, keys = _embedder(ctx), dict[Section, list[Hit]](), tuple[str, ...]()
    with ctx.foreground.hook(), ctx.read() as tx:
        is_searched = request.code or (request.command and not shell.only_asks_a_forge(request.command))
        query = notes.action_query(tx, request, embedder) if is_searched else None
        if request.replaced:
            sections["writers"] = history.that_wrote_lines(tx, request)
        if request.command and not request.has_run:
            sections["failures"], keys = pitfalls.before_command(tx, request)
        hits = notes.about_file(tx, request) if request.is_opened else []
        wants_turns = request.is_opened and request.with_history and not sections.get("writers")
        turns = history.about_file(tx, request, embedder) if wants_turns else []
        if query:
            found, counted = notes.for_action(tx, request, query)
            hits, keys = hits + found, keys + counted
        sections["matches"] = list({hit.id: hit for hit in hits + turns}.values())
        title = f"From memory, about {request.paths[0] if request.paths else 'this command'}."
        return reply_with(tx, request, title, sections, keys=keys)


def recall_for_failure(ctx: Context, request: FailureRequest) -> RecallReply:
    # To have seen an episode in the brief is not to know what fixed this error.
    key = failures.error_key(request.error)
    with ctx.read() as tx:
        hits: list[Hit] = []
        if key not in request.shown:
            explained = notes.as_hits(tx, failures.explanations(tx, request, _embedder(ctx))[:1])
            hits = [*failures.what_worked(tx, request), *explained]
        return reply_with(tx, request, "This error was met before.", {"matches": hits}, keys=(key,))


def prompt_queries(
    tx: Tx, request: RecallRequest, embedder: Embedder | None, searched: Sequence[Filters]
) -> list[list[ParsedQuery]]:
    """For each lane: the whole prompt, and the request by itself, since what was pasted may be beside the point."""
    prompt, _ = spelling.correct_prompt(tx, task_of(request.prompt), Filters(project=request.project), embedder)
    alone = Prompt(prompt.request, "", parse_prompt(prompt.request).files)
    prompts = (prompt, alone) if prompt.output else (alone,)
    parsed = [parse_query(tx, asked, now(), embedder, searched) for asked in prompts if asked.text]
    return [[of_prompt[lane] for of_prompt in parsed] for lane in range(len(searched))]


def _embedder(ctx: Context) -> Embedder | None:
    """A hook does not wait for one that is still loading."""
    return ctx.embedder if ctx.embedder.wait(0) else None
