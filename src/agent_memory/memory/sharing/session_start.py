"""Taking in what was pulled when a session starts, in a repository for which a person has agreed to it."""

import logging
from pathlib import Path
from threading import Thread

from agent_memory.checkout.repository import Repository, find_repository
from agent_memory.errors import AgentMemoryError
from agent_memory.logs import describe_bug
from agent_memory.memory.context import Context
from agent_memory.memory.recall.brief import recall_at_start
from agent_memory.memory.sharing.incoming import read_files
from agent_memory.memory.sharing.run import SyncState, open_sync, with_host
from agent_memory.records import GLOBAL, OWNER
from agent_memory.schemas.base import join_sentences, pluralize
from agent_memory.schemas.recall import RecallReply, StartRequest
from agent_memory.schemas.sharing import FOLDER
from agent_memory.store.queries import meta

log = logging.getLogger(__name__)

# A hook has 1.5 s for everything.
_START_WAIT_SECONDS = 0.5
_MENTION = f"This repository has shared memories in {FOLDER}/, which were not read."
_FOR_THE_AGENT = f"{_MENTION} If the user trusts them, the user can run `agent-memory sync`."
_FOR_THE_USER = f"{_MENTION} `agent-memory sync` takes them in."


def start_session(ctx: Context, request: StartRequest) -> RecallReply:
    """A cloned repository is a stranger's text, so until a person has agreed its folder is only mentioned."""
    ctx.wakeups.wake("agents")
    repository = find_repository(request.root) if request.root and ctx.access == OWNER else None
    if not repository or request.project is None or request.project == GLOBAL:
        return recall_at_start(ctx, request)
    if _may_take_in(ctx, repository, request.project):
        told = _take_in_briefly(ctx, repository, request.project)
        return _with_notice(recall_at_start(ctx, request), told, told)
    if Path(repository.root, FOLDER).is_dir():
        return _with_notice(recall_at_start(ctx, request), _FOR_THE_AGENT, _FOR_THE_USER)
    return recall_at_start(ctx, request)


def allow_taking_in(run: SyncState) -> None:
    """For all of the repository's worktrees. An agent cannot agree to it."""
    if run.ctx.user_confirmed and not run.dry_run and not _may_take_in(run.ctx, run.repository, run.project):
        with run.ctx.write() as tx:
            meta.put(tx, _consent_key(run.ctx, run.repository), run.project)


def _may_take_in(ctx: Context, repository: Repository, project: str) -> bool:
    with ctx.read() as tx:
        allowed = meta.get(tx, _consent_key(ctx, repository))
    return allowed is not None and ctx.resolve_alias(allowed) == project


def _consent_key(ctx: Context, repository: Repository) -> str:
    return f"sharing {with_host(ctx, str(repository.git_folder))}"


def _take_in_briefly(ctx: Context, repository: Repository, project: str) -> str | None:
    """What has not ended in time goes on behind the session. Returns what to say, which quotes no file."""
    told = [f"agent-memory is still reading {FOLDER}/."]

    def work() -> None:
        try:
            with open_sync(ctx, repository, project) as run:
                read_files(run, resolve_conflicts=False)
            told.append(_outcome(run))
        except Exception as error:
            cause = error if isinstance(error, AgentMemoryError) else describe_bug(error)
            log.warning("%s/ was not read: %s", FOLDER, cause)
            told.append(f"agent-memory could not read {FOLDER}/. `agent-memory sync` says why.")

    thread = Thread(target=work, name="sharing", daemon=True)
    thread.start()
    thread.join(_START_WAIT_SECONDS)
    return told[-1] or None


def _outcome(run: SyncState) -> str:
    left = sum(change.action in ("skip", "conflict") for change in run.changes)
    taken = len(run.changes) - left
    return join_sentences(
        taken and f"agent-memory took in {pluralize(taken, 'change')} from {FOLDER}/.",
        left and f"{pluralize(left, 'file')} in {FOLDER}/ could not be taken in: run `agent-memory sync`.",
    )


def _with_notice(reply: RecallReply, for_the_agent: str | None, for_the_user: str | None) -> RecallReply:
    return reply.model_copy(update={"for_the_agent": for_the_agent, "for_the_user": for_the_user})
