"""The table of operations, and the one function that runs them for tools, hooks, commands and the Python API."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, Literal, TypeVar, cast

from agent_memory.errors import AccessError, NotFoundError
from agent_memory.memory.admin.model import choose_model
from agent_memory.memory.admin.projects import rename_project
from agent_memory.memory.admin.status import memory_stats, status
from agent_memory.memory.context import Context
from agent_memory.memory.curate.consolidate import consolidate
from agent_memory.memory.curate.forget import forget
from agent_memory.memory.curate.maintain import maintain, set_trust
from agent_memory.memory.documents.load import load_document, load_paths
from agent_memory.memory.documents.read import read_document
from agent_memory.memory.recall.brief import brief, last_write
from agent_memory.memory.recall.get import get_for_tool, get_memories
from agent_memory.memory.recall.moments import recall_for_action, recall_for_failure, recall_for_prompt
from agent_memory.memory.recall.query import answer
from agent_memory.memory.recall.related import related
from agent_memory.memory.recall.rules import list_rules, news
from agent_memory.memory.recall.search import search
from agent_memory.memory.recall.usage import record_shown
from agent_memory.memory.sessions.capture import capture
from agent_memory.memory.sessions.learn import learn
from agent_memory.memory.sharing.session_start import start_session
from agent_memory.memory.sharing.sync import share, sync
from agent_memory.memory.transfer.exporting import export
from agent_memory.memory.transfer.importing import import_file
from agent_memory.memory.write.ingest import ingest
from agent_memory.memory.write.update import update
from agent_memory.records import GLOBAL
from agent_memory.schemas.base import Reply
from agent_memory.schemas.fields import Request, RequestT
from agent_memory.store.queries import memories
from agent_memory.text.private import hide_private

ReplyT = TypeVar("ReplyT", bound=Reply)


@dataclass(frozen=True)
class Operation(Generic[RequestT, ReplyT]):
    name: str
    use_case: Callable[Concatenate[Context, RequestT, ...], ReplyT]
    effect: Literal["reads", "adds", "changes"] = "reads"
    # It may wait for a model or work for seconds, so a server keeps it apart from quick calls.
    slow: bool = False

    @property
    def request(self) -> type[RequestT]:
        return cast("type[RequestT]", self.use_case.__annotations__["request"])

    @property
    def reply(self) -> type[ReplyT]:
        return cast("type[ReplyT]", self.use_case.__annotations__["return"])


INGEST = Operation("ingest_memory", ingest, "adds", slow=True)
SEARCH = Operation("search_memories", search)
GET = Operation("get_memories", get_memories)
# A client cuts a long reply, so the tool pages by default.
GET_PAGE = Operation("get_memories", get_for_tool)
STATS = Operation("memory_stats", memory_stats)
QUERY = Operation("query_memory", answer, slow=True)
CONSOLIDATE = Operation("consolidate_memories", consolidate, "adds", slow=True)
UPDATE = Operation("update_memory", update, "changes", slow=True)
FORGET = Operation("forget_memory", forget, "changes", slow=True)
RELATED = Operation("related_memories", related)
MAINTAIN = Operation("maintain_memory", maintain, "changes", slow=True)
LOAD = Operation("load_document", load_document, "changes", slow=True)
READ = Operation("read_document", read_document, slow=True)

BRIEF = Operation("brief", brief)
RECALL_AT_START = Operation("recall_at_start", start_session)
RECALL_FOR_PROMPT = Operation("recall_for_prompt", recall_for_prompt)
RECALL_FOR_ACTION = Operation("recall_for_action", recall_for_action)
RECALL_FOR_FAILURE = Operation("recall_for_failure", recall_for_failure)
RECORD_SHOWN = Operation("record_shown", record_shown)
CAPTURE = Operation("capture", capture, "adds", slow=True)
LAST_WRITE = Operation("last_write", last_write)
RULES = Operation("rules", list_rules)
RULE_NEWS = Operation("rule_news", news)

# What a server runs at /operations/NAME. An operation that reads any path or manages the store must not be here.
SERVED: dict[str, Operation[Any, Any]] = {
    operation.name: operation
    for operation in (
        *(INGEST, SEARCH, GET, STATS, QUERY, CONSOLIDATE, UPDATE, FORGET, RELATED, MAINTAIN, LOAD, READ),
        *(BRIEF, RECALL_AT_START, RECALL_FOR_PROMPT, RECALL_FOR_ACTION, RECALL_FOR_FAILURE),
        *(RECORD_SHOWN, CAPTURE, LAST_WRITE, RULES, RULE_NEWS),
    )
}
# The arguments whose words are stored, or sent to a model.
STORED_ARGUMENTS = frozenset({"text", "new", "recall_when", "files", "tags", "source", "name", "question", "notes"})

# Only commands run these.
STATUS = Operation("status", status)
TRUST = Operation("trust", set_trust, "changes")
LOAD_FILES = Operation("load", load_paths, "changes")
IMPORT = Operation("import", import_file, "changes")
EXPORT = Operation("export", export)
LEARN = Operation("learn", learn, "adds")
SHARE = Operation("share", share, "changes")
SYNC = Operation("sync", sync, "changes")
RENAME_PROJECT = Operation("rename_project", rename_project, "changes")
CHOOSE_MODEL = Operation("choose_model", choose_model, "changes")


def run(operation: Operation[RequestT, ReplyT], ctx: Context, arguments: Mapping[str, Any], **local: Any) -> ReplyT:
    """`local` is what only a command can give its use case, such as a repository or a progress bar."""
    # An operation that reports what it redacted is one that keeps or passes on the caller's text.
    hidden = _private_arguments(operation, arguments) if "redacted" in operation.reply.model_fields else {}
    reply = operation.use_case(ctx, checked_request(operation, ctx, {**arguments, **hidden}), **local)
    kinds = (*(getattr(reply, "redacted", None) or ()), "private")
    return reply.model_copy(update={"redacted": kinds}) if hidden else reply


def checked_request(operation: Operation[RequestT, ReplyT], ctx: Context, arguments: Mapping[str, Any]) -> RequestT:
    """Parse the arguments, settle the project, and check that the caller may do this there."""
    if operation.effect != "reads" and not ctx.access.can_write:
        raise AccessError(f"This token is read-only, and {operation.name} writes. Ask for one that can write.")
    if ctx.project and "project" in operation.request.model_fields and not str(arguments.get("project") or "").strip():
        arguments = {**arguments, "project": ctx.project}
    request = operation.request.parse(arguments)
    if not (named := getattr(request, "project", None)):
        return request
    project = ctx.resolve_alias(named)
    _require_in_project(ctx, request, project)
    return request if project == named else request.model_copy(update={"project": project})


def _private_arguments(operation: Operation[Any, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those that hold <private> text, without it. A document may use such a tag for its own ends."""
    given = {name: arguments[name] for name in arguments.keys() & STORED_ARGUMENTS}
    cleaned = hide_private(given, is_document=operation is LOAD)
    return {name: value for name, value in cleaned.items() if value != given[name]}


def _require_in_project(ctx: Context, request: Request, project: str) -> None:
    """Ids run through all projects, so a mistyped or half-remembered one must not reach another's memory."""
    named = (getattr(request, "id", None), *getattr(request, "ids", ()), *getattr(request, "supersedes", ()))
    if ids := list(filter(None, named)):
        with ctx.read() as tx:
            found = memories.by_ids(tx, ids)
        for memory in found.values():
            if memory.project not in (project, GLOBAL):
                raise NotFoundError(
                    f"Memory {memory.id} is not in the project {project}. If you mean another project's, name that one."
                )
