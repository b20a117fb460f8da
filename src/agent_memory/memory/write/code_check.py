"""Holding a note against its checkout when it is written, and settling a stale mark."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from agent_memory.checkout.git import GitError
from agent_memory.checkout.quotes import Quote, Span, find_quotes
from agent_memory.checkout.repository import Repository, find_repository
from agent_memory.checkout.staleness import Finding, find_absent, find_changes, key_of, reason_for
from agent_memory.claims.sentences import sentences
from agent_memory.errors import StoreError
from agent_memory.memory.context import Context
from agent_memory.memory.recall import stale
from agent_memory.records import Memory, now
from agent_memory.store.queries import memories
from agent_memory.text.secrets import Redactor

# A write does not wait longer for git. The note is then judged from the history alone.
_WRITE_SECONDS = 1.0
_REVIEW_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class Correction:
    """A stale note as the code would have it."""

    text: str
    files: tuple[str, ...]
    # What was done to it, as sentences.
    steps: tuple[str, ...]


def with_absent(ctx: Context, note: Memory) -> Memory:
    """A new note, with what its writer's working tree lacks already. "Removed x" is then never stale for lacking x."""
    if note.role != "note" or not note.files or note.occurred_at != note.created_at or not ctx.is_local:
        return note
    clones = stale.clones_of(ctx, None, note.project)
    with suppress(StoreError), ctx.read() as tx:
        clones = clones or stale.clones_of(ctx, tx, note.project)
    with suppress(GitError, OSError):
        if tree := _writers_tree(ctx, clones, note):
            absent = find_absent(tree, stale.citation_of(note), _WRITE_SECONDS)
            return replace(note, checked_at=note.occurred_at, absent=tuple(map(key_of, absent)))
    return note


def check_edit(ctx: Context, note: Memory) -> str | None:
    """Record what the new text may mention though it is gone. Returns why the note is still stale, if it is."""
    if note.role != "note" or not note.files or not ctx.is_local:
        return None
    with ctx.read() as tx:
        tree = _writers_tree(ctx, stale.clones_of(ctx, tx, note.project), note)
        [citation] = stale.citations_by_id(tx, [note.id])
    with suppress(GitError, OSError):
        if tree:
            findings = find_changes(tree, [citation], _WRITE_SECONDS).get(note.id, [])
            kept = [one for one in findings if key_of(one.subject) in citation.since]
            # What an earlier check saw in the code stays checked, though this branch may lack it.
            watched = {*citation.since} - {*note.absent} if note.checked_at else set()
            watched |= {key_of(one.subject) for one in kept}
            absent = [key for key in map(key_of, find_absent(tree, citation, _WRITE_SECONDS)) if key not in watched]
            with ctx.write() as tx:
                if (current := memories.require(tx, note.id)).revision == note.revision:
                    memories.change(tx, current, checked_at=now(), absent=tuple(absent))
            return reason_for(kept) or None
    return None


def confirm(ctx: Context, note: Memory, findings: Sequence[Finding]) -> None:
    """Still true: nothing that is gone by now marks it any more. Raises GitError."""
    with ctx.read() as tx:
        checkout = stale.checkout_of(ctx, tx, note.project)
    gone = find_absent(checkout, stale.citation_of(note), _REVIEW_SECONDS) if checkout and not note.checked_at else []
    absent = dict.fromkeys((*note.absent, *map(key_of, (*gone, *(one.subject for one in findings)))))
    with ctx.write() as tx:
        memories.change(tx, memories.require(tx, note.id), checked_at=now(), absent=tuple(absent))


def correction(note: Memory, findings: Sequence[Finding]) -> Correction | None:
    """None if nothing of the note would be left, none of its files, or something that is still wrong."""
    spans, edits, files = find_quotes(note.text), dict[Span, str](), list(note.files)
    moves, gone = [], []
    for one in findings:
        if isinstance(one.subject, Quote):
            edits |= dict.fromkeys(spans.get(one.subject, ()), str(one.replacement)) if _is_usable(one) else {}
            continue
        files = [new for old in files if (new := one.moved if old.rstrip("/") == one.subject else old)]
        if one.moved:
            edits |= dict.fromkeys(_places(note.text, one.subject), one.moved)
            moves.append(f"Change {one.subject} to {one.moved}.")
        elif not _places(note.text, one.subject):
            gone.append(f"Take {one.subject} off its files.")
    text, steps, done = note.text, list[str](), len(note.text)
    for (start, end), new in sorted(edits.items(), reverse=True):
        if end <= done:
            steps.insert(0, f"Change {text[start:end]} to {new}.")
            text, done = text[:start] + new + text[end:], start
    for sentence in (one for one in sentences(text) if _mentions_any(one, findings)):
        steps.append(f"Cut “{sentence}”")
        text = re.sub(rf"(?m)^[ \t]*{re.escape(sentence)};?[ \t]*\n|{re.escape(sentence)};?[ \t]*", "", text).strip()
    if not files or not any(map(str.isalpha, text)) or _mentions_any(text, findings):
        return None
    return Correction(text, tuple(files), tuple(dict.fromkeys((*steps, *moves, *gone))))


def _is_usable(finding: Finding) -> bool:
    """The code's new value may be a secret, which neither the note nor the review should hold."""
    setting = f'{getattr(finding.subject, "piece", "")} = "{finding.replacement}"'
    return bool(finding.replacement) and Redactor().clean(setting) == setting


def _mentions_any(sentence: str, findings: Sequence[Finding]) -> bool:
    quotes = find_quotes(sentence)
    return any(
        one.subject in quotes if isinstance(one.subject, Quote) else _places(sentence, one.subject) for one in findings
    )


def _places(text: str, path: str) -> list[Span]:
    """Where the text names the path, with either kind of slash."""
    pattern = r"[/\\]".join(map(re.escape, path.split("/")))
    return [found.span(1) for found in re.finditer(rf"(?<![\w./\\-])(?:\.[/\\])?({pattern})(?![\w-]|\.\w)", text)]


def _writers_tree(ctx: Context, clones: Sequence[Repository], note: Memory) -> Repository | None:
    """The caller's own, or the worktree on the branch that the note's source names, or else the one last worked in."""
    if ctx.here and ctx.here.project == note.project:
        return next(iter(clones), None)
    roots = (root for clone in clones for root in clone.worktrees())
    trees = [tree for root in roots if (tree := find_repository(root)) and tree.root == root]
    return max(trees, key=lambda tree: (note.source.endswith(f"@{tree.branch}"), tree.used_at), default=None)
