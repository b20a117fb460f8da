"""Stale marks on a real history, replayed, and what checking costs in a large repository.

Each commit's message and files are a note of that time, which is judged at the checkout's HEAD. A mark is right if what
it names was in that file just after the note's own commit, which the product is not told, and is not there now.
"""

import argparse
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from agent_memory.checkout.repository import Repository
from agent_memory.checkout.staleness import Citation, find_stale
from agent_memory.memory.recall.stale import citation_of_note
from agent_memory.schemas.memories import Hit
from agent_memory.text.paths import with_named
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import scratch_folder
from benchmarks.support.timing import Stopwatch

_MARK = re.compile(
    r"`(?P<piece>.+)`(?: with (?P<value>\S+))? is no longer in (?P<place>.+)|(?P<path>.+) is (?:gone|now .+)"
)


def git(root: Path, *words: str) -> str:
    """A path that a commit lacks gives no output."""
    return subprocess.run(["git", "-C", root, *words], capture_output=True, encoding="utf-8", errors="replace").stdout


def cite(number: int, text: str, files: list[str], seconds: float) -> Citation:
    when = datetime.fromtimestamp(seconds, UTC)
    same = {"source": "", "project": "", "created_at": when, "occurred_at": when, "kind": "general", "trust": "agent"}
    return Citation(**citation_of_note(Hit(id=number, text=text, files=with_named(files, text)[:8], **same)))


def replay(root: Path, notes: int, later: int, *, show: bool) -> dict[str, float]:
    options = ("--no-merges", "--no-renames", "--name-only", "--format=%x1e%H%x1f%ct%x1f%B%x1f")
    log = git(root, "log", *options, f"--skip={later}", f"-{notes}").split("\x1e")[1:]
    counts: Counter[str] = Counter()
    for commit, seconds, message, names in (entry.split("\x1f") for entry in log):
        citation = cite(1, message, names.split()[:8], int(seconds))
        reasons = find_stale(Repository(str(root)), [citation], 60).get(1)
        counts.update({"notes": 1, "notes marked": bool(reasons)})
        for reason in reasons.split("; ") if reasons else ():
            right = _is_right(root, commit, reason, reasons)
            counts.update({"marks": 1, "right": right})
            if show:
                print("right" if right else "WRONG", commit[:8], reason, "|", message.partition("\n")[0])
    return dict(counts) | {"share right": counts["right"] / max(counts["marks"], 1)}


def _is_right(root: Path, commit: str, reason: str, all_reasons: str) -> bool:
    if not (mark := _MARK.fullmatch(reason)):
        return False
    if path := mark["path"]:
        return bool(git(root, "ls-tree", commit, "--", path)) and not (root / path).exists()
    moved = re.search(rf"([^;\s]+) is now {re.escape(mark['place'])}", all_reasons)
    then = git(root, "show", f"{commit}:{moved[1] if moved else mark['place']}")

    def holds(text: str) -> bool:
        whole = re.compile(rf"(?<![^\W_]){re.escape(mark['piece'])}(?!\w)")
        return any(whole.search(line) and (mark["value"] or "") in line for line in text.splitlines())

    return holds(then) and not holds((root / mark["place"]).read_text(errors="replace"))


def cost(files: int, rounds: int = 30) -> dict[str, dict[str, float]]:
    with scratch_folder() as root:
        written = time.time() - 30 * 86_400
        _large_repository(root, files, written)
        cases = {
            "all that is quoted is there": "`RETRY_LIMIT` in pkg{n}/m{n}.py is read by load_settings().",
            "a quote never was there": "After changing `RETRY_LIMIT` in pkg{n}/m{n}.py, run `make check`.",
            "a path is given in part": "After changing `RETRY_LIMIT` in m{n}.py, run `make check`.",
        }
        watch = Stopwatch()
        for name, text in list(cases.items()) * rounds:
            cited = [cite(n, text.format(n=n), [], written + n) for n in (1, 2, 3)]
            if watch.time(name, find_stale, Repository(str(root)), cited, 60):
                raise SystemExit(f"A note was marked stale, though nothing changed: {name}")
    return {name: watch.summary(name) for name in cases}


def _large_repository(root: Path, files: int, written: float) -> None:
    """With 300 commits after the notes, none of which touches their files."""

    def commit(when: float, changed: Iterator[int], content: str) -> str:
        edits = "".join(f"M 644 inline pkg{n % 500}/m{n}.py\ndata {len(content)}\n{content}\n" for n in changed)
        return f"commit refs/heads/main\ncommitter a <a@example.invalid> {when:.0f} +0000\ndata 0\n{edits}\n"

    history = [commit(written - 60, iter(range(files)), "RETRY_LIMIT = 3\nload_settings()\n")]
    history += [commit(written + 3600 * n, iter((n + 10,)), f"edit = {n}\n") for n in range(1, 301)]
    git(root, "init", "-b", "main")
    subprocess.run(["git", "-C", root, "fast-import", "--quiet"], input="".join(history), text=True, check=True)
    git(root, "reset", "--hard")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkouts", nargs="*", type=Path, help="without any, the cost is measured")
    parser.add_argument("--notes", type=int, default=1000)
    parser.add_argument("--later", type=int, default=500, help="commits between the last note and HEAD")
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--show", action="store_true", help="print each mark")


def run(options: argparse.Namespace) -> None:
    if options.checkouts:
        replayed = {
            root.name: replay(root.resolve(), options.notes, options.later, show=options.show)
            for root in options.checkouts
        }
        print_table("Stale marks", replayed, digits=2)
    else:
        print_table("Checking three notes, ms", cost(options.files), digits=2)
