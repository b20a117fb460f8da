"""Watching a folder: each file is loaded once it has stopped changing, and again when it changes.

The folder is polled. That also works on network drives and Docker mounts, which report no events, and the first scan
after a restart is the same as any other.
"""

import hashlib
import logging
import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from agent_memory.errors import AgentMemoryError, StoreError
from agent_memory.formats.files import NothingToLoadError, UnreadableError, printable_path, read_bytes, walk
from agent_memory.logs import describe_bug
from agent_memory.memory.context import Context
from agent_memory.memory.documents.load import is_own_file, load_file
from agent_memory.memory.documents.media import NEEDS_GEMINI, warn_once
from agent_memory.schemas.admin import FileProblem
from agent_memory.schemas.documents import DocumentRequest
from agent_memory.store import Tx
from agent_memory.store.queries import documents
from agent_memory.store.queries.documents import InboxFile

log = logging.getLogger(__name__)

# Longer than the pauses of a copy or a download, and than the two-second clock of FAT drives.
QUIET_SECONDS = 2.5
_POLL_SECONDS = 1.0
# A large inbox is scanned less often, so that scanning takes at most this fraction of a core.
_MAX_CPU_FRACTION = 0.02
_RETRY_SECONDS = 30.0
# A file whose load never ends may be what brings the server down.
_MAX_ATTEMPTS = 3
_GIVEN_UP = f"The server stopped {_MAX_ATTEMPTS} times while loading it. Try it with `agent-memory load`."
_UNREAD = "unread"


def problem_files(tx: Tx) -> list[FileProblem]:
    """Inbox files that were not fully loaded, and media that is still waiting. Failures come first."""
    found = {
        media.path: FileProblem(
            path=media.path,
            status="waiting" if media.due_at else "failed",
            reason=media.reason if media.may_send else NEEDS_GEMINI,
        )
        for media in documents.list_waiting(tx)
        if tx.backend.shared or os.path.lexists(media.path)
    }
    for file in documents.inbox_state(tx, only_with_reason=True).values():
        # A "warning" was loaded, though perhaps incompletely.
        status = file.status if file.status in ("failed", "skipped") else "warning"
        found.setdefault(file.path, FileProblem(path=file.path, status=status, reason=file.reason or ""))
    # A token that is limited to some projects may not see the server's paths.
    shown = found.values() if tx.access.projects is None else ()
    return list(warn_once(sorted(shown, key=lambda file: (file.status != "failed", file.path))))


def watch_inbox(ctx: Context) -> float | None:
    watcher = _Watcher(ctx)
    if ctx.settings.inbox is None:
        watcher.forget_all()
        return None
    while not ctx.wakeups.stopping.is_set():
        ctx.wakeups.sleep("inbox", watcher.poll(ctx.settings.inbox))
    return None


class _Watcher:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        # For each file, its signature and the time at which it may be loaded if that has not changed.
        self._seen: dict[Path, tuple[str, float]] = {}

    def forget_all(self) -> None:
        """With no inbox, clear its old problems. On a shared store they may be another server's."""
        if not self._ctx.store.backend.shared:
            with self._ctx.read() as tx:
                problems = documents.inbox_state(tx, only_with_reason=True)
            self._forget(list(problems))

    def poll(self, inbox: Path) -> float:
        """Load what is ready, and return the seconds until the next scan."""
        started = time.thread_time()
        root = Path(os.path.realpath(inbox))
        signatures, problems = self._scan(root)
        moment = time.monotonic()
        seen, self._seen = self._seen, {}
        for path, signature in signatures.items():
            unchanged = path in seen and seen[path][0] == signature
            self._seen[path] = seen[path] if unchanged else (signature, moment + QUIET_SECONDS)
        with self._ctx.read() as tx:
            known = documents.inbox_state(tx)
        self._update_problems(root, known, problems)
        ready = [
            path
            for path, (signature, due) in self._seen.items()
            if due <= moment and _is_due(known.get(printable_path(path)), signature)
        ]
        pause = max(_POLL_SECONDS, (time.thread_time() - started) / _MAX_CPU_FRACTION)
        if ready:
            self._load_all(root, ready)
        return pause

    def _scan(self, root: Path) -> tuple[dict[Path, str], dict[str, InboxFile]]:
        with suppress(OSError):
            root.mkdir(parents=True, exist_ok=True)
        signatures, problems = {}, {}
        # An inbox inside a repository is usually in its .gitignore.
        for found in walk(root, rules_above=False):
            if found.reason and not found.is_clutter:
                status: Literal["failed", "skipped"] = "failed" if found.failed else "skipped"
                problem = InboxFile(path=printable_path(found.path), signature="", status=status, reason=found.reason)
                problems[problem.path] = problem
            elif not found.reason and not is_own_file(self._ctx, found.path) and (signature := _signature(found.path)):
                signatures[found.path] = signature
        return signatures, problems

    def _update_problems(self, root: Path, known: dict[str, InboxFile], problems: dict[str, InboxFile]) -> None:
        for problem in problems.values():
            if known.get(problem.path) != problem:
                self._record(problem)
        # Files in a folder that cannot be listed do not count as deleted.
        unlisted = [path for path, problem in problems.items() if problem.status == "failed"]
        gone = known.keys() - problems.keys() - set(map(printable_path, self._seen))
        if self._ctx.store.backend.shared:
            gone = {path for path in gone if Path(path).is_relative_to(printable_path(root))}
        self._forget([path for path in gone if not any(map(Path(path).is_relative_to, unlisted))])

    def _load_all(self, root: Path, paths: list[Path]) -> None:
        with self._ctx.store.backend.try_lock("inbox") as locked:
            for path in paths if locked else ():
                signature = self._seen[path][0]
                if self._ctx.wakeups.stopping.is_set():
                    return
                if _signature(path) == signature:
                    self._seen[path] = (signature, time.monotonic() + _RETRY_SECONDS)
                    try:
                        self._load_one(root, path, signature)
                    except StoreError as error:
                        log.warning("A file in the inbox will be tried again: %s", error)

    def _load_one(self, root: Path, path: Path, signature: str) -> None:
        with self._ctx.read() as tx:
            before = documents.inbox_file(tx, printable_path(path))
        if not _is_due(before, signature):
            return None
        attempts = before.attempts if before and before.signature == signature else 0
        file = InboxFile(path=printable_path(path), signature=signature, status="loading", attempts=attempts)
        if attempts >= _MAX_ATTEMPTS:
            return self._record(replace(file, status="failed", reason=_GIVEN_UP))
        self._record(replace(file, attempts=attempts + 1))
        try:
            file = _load(self._ctx, root, path, file, before)
        finally:
            # The attempt stays counted only if the load kills the process.
            self._record(file)
        if file.status == "failed" and (before is None or before.reason != file.reason):
            log.warning("A file in the inbox was not loaded; `agent-memory status` names it. %s", file.reason)
        return None

    def _record(self, file: InboxFile) -> None:
        with self._ctx.write() as tx:
            documents.put_inbox_file(tx, file)

    def _forget(self, paths: list[str]) -> None:
        if paths:
            with self._ctx.write() as tx:
                documents.drop_inbox_files(tx, paths)


def _load(ctx: Context, root: Path, path: Path, file: InboxFile, before: InboxFile | None) -> InboxFile:
    try:
        digest = hashlib.sha256(read_bytes(path)).hexdigest()
        # A file that was only touched must not bring back a document that was forgotten.
        if before and before.status == "taken" and before.digest == digest:
            return replace(before, signature=file.signature)
        name, options = path.relative_to(root).as_posix(), DocumentRequest.of(source="inbox")
        outcome = load_file(ctx, path, name, options, "none", skip_purged=True)
    except StoreError:
        raise
    except UnreadableError as error:
        # Windows refuses a file for as long as its writer has it open.
        return replace(file, signature=_UNREAD, status="failed", reason=str(error))
    except NothingToLoadError as error:
        return replace(file, status="skipped", reason=str(error))
    except Exception as error:
        reason = str(error) if isinstance(error, AgentMemoryError) else f"It hit a bug ({describe_bug(error)})."
        return replace(file, status="failed", reason=reason)
    # The reason why a media file waits is stored in the media queue.
    return replace(file, status="taken", digest=digest, reason=None if outcome.waits else outcome.note)


def _is_due(file: InboxFile | None, signature: str) -> bool:
    return file is None or file.signature != signature or file.status == "loading"


def _signature(path: Path) -> str | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    except OSError:
        return "hidden from the server"
    # The change time also shows a copy that kept the size and the date of the file before.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
