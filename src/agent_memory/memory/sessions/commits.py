"""Storing a repository's commits, and keeping up with new ones once `learn` has run there."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from agent_memory import limits
from agent_memory.capture.digest import Cleaner, key_of
from agent_memory.checkout.commits import Commit, commit_ids, read_commits
from agent_memory.checkout.git import Git, GitError
from agent_memory.checkout.projects import checkouts_of
from agent_memory.checkout.repository import Repository, find_repository, read_text
from agent_memory.errors import NoStoreError
from agent_memory.memory.context import Context
from agent_memory.memory.write import indexing
from agent_memory.memory.write.save import clean_files
from agent_memory.records import Capture, Memory, now
from agent_memory.store import Tx, batched
from agent_memory.store.queries import activity, memories, meta, projects
from agent_memory.text.secrets import Redactor
from agent_memory.undone.branches import note_visit

# Keeps each transaction short, as other writers wait for it.
BATCH = 100
GIT_SECONDS = 120
# A commit that touches more says little about each file.
_MAX_FILES = 30
# For each project that has been learnt: the commits up to which its history is stored, the latest last.
_FOLLOWED_KEY = "followed_commits"
_MAX_HEADS = 50
_POLL_SECONDS = 3.0


def store_commits(ctx: Context, project: str, repository: Repository, ids: Sequence[str], *, dry_run: bool) -> int:
    """Returns how many are new. A commit that was rebased or picked is the same commit."""
    read = read_commits(Git(repository.root, GIT_SECONDS), ids)
    # Git takes the oldest commits of a shallow clone to have added every file.
    cut_off = read_text(repository.git_folder / "shallow").split()
    read = (commit._replace(files=()) if commit.hash in cut_off else commit for commit in read)
    commits = {_key(commit): commit for commit in read}
    known: Iterable[str] = ()
    with suppress(NoStoreError), ctx.read() as tx:
        known = activity.with_keys(tx, commits, project)
    new = {key: _as_memory(commits[key], project) for key in reversed(commits) if key not in known}
    new = {key: memory for key, memory in new.items() if memory.text}
    if dry_run or not new:
        return len(new)
    passages = {key: indexing.passages_of(memory.text) for key, memory in new.items()}
    with ctx.write() as tx:
        # Another process may have been quicker.
        known = activity.with_keys(tx, new, project)
        keys = [key for key in new if key not in known]
        stored = dict(zip(keys, memories.insert_many(tx, [new[key] for key in keys]), strict=True))
        indexing.attach_many(tx, [(memory, passages[key]) for key, memory in stored.items()])
        records = (
            Capture(key=key, project=project, at=one.occurred_at, memory_id=one.id) for key, one in stored.items()
        )
        activity.put(tx, records)
    return len(stored)


def memories_of(ctx: Context, project: str, repository: Repository, ids: Sequence[str]) -> dict[str, int | None]:
    """By hash: the commit's memory, or None if it is new. One that is never stored, or was purged, is left out."""
    keys = {one.hash: _key(one) for one in read_commits(Git(repository.root, GIT_SECONDS), ids)} if ids else {}
    with ctx.read() as tx:
        known = activity.with_keys(tx, set(keys.values()), project)
    found = {commit: known.get(key) for commit, key in keys.items()}
    return {commit: one.memory_id if one else None for commit, one in found.items() if not one or one.memory_id}


def follow(tx: Tx, project: str, heads: Sequence[str]) -> None:
    followed = _followed(tx)
    followed[project] = [*(head for head in followed.get(project, ()) if head not in heads), *heads][-_MAX_HEADS:]
    meta.put(tx, _FOLLOWED_KEY, json.dumps(followed))


def follow_under_new_name(tx: Tx, old: str, new: str) -> None:
    followed = _followed(tx)
    if (heads := followed.pop(old, None)) is not None:
        meta.put(tx, _FOLLOWED_KEY, json.dumps(followed))
        follow(tx, new, heads)


def learn_new_commits(ctx: Context) -> float:
    """Git runs only after a worktree's HEAD has moved."""
    with ctx.read() as tx:
        followed = _followed(tx)
        names = {project: projects.names_of(tx, project) for project in followed}
    for project, seen in followed.items():
        roots = (root for repository in checkouts_of(names[project]) for root in repository.worktrees())
        for worktree in filter(None, map(find_repository, roots)):
            if (head := worktree.head) and head not in seen:
                note_visit(worktree)
                with suppress(GitError):
                    ids = commit_ids(Git(worktree.root, GIT_SECONDS), head, limits.LEARNT_COMMITS, seen)
                    for batch in batched(ids, BATCH):
                        store_commits(ctx, project, worktree, batch, dry_run=False)
                with ctx.write() as tx:
                    follow(tx, project, [head])
                ctx.wakeups.wake("embed")
    return _POLL_SECONDS


def _key(commit: Commit) -> str:
    return key_of((commit.at, commit.message))


def _followed(tx: Tx) -> dict[str, list[str]]:
    return dict(json.loads(meta.get(tx, _FOLLOWED_KEY) or "{}"))


def _as_memory(commit: Commit, project: str) -> Memory:
    files = [path for path in commit.files if len(path) <= limits.PATH_CHARS and path.isprintable()]
    return Memory(
        id=memories.UNSAVED,
        text=Cleaner().text(commit.message, limits.COMMIT_CHARS),
        role="activity",
        kind="commit",
        project=project,
        source=f"commit {commit.hash[:12]}",
        files=clean_files(files[:_MAX_FILES], Redactor()),
        trust="imported",
        occurred_at=datetime.fromtimestamp(min(commit.at, now().timestamp()), UTC),
        created_at=now(),
        updated_at=now(),
    )
