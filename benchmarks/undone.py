"""How many `undone` marks are right, and how many are missed, in real histories.

The product goes by lines, so the labels go by messages: git's "This reverts commit", a later commit that reverts that
revert or repeats the subject, and a commit that names its pull request, which not every project's do.
A mark that no message explains counts as wrong, unless data/undone.json has it as right. Those labels are
model-labelled, from the commits' messages and lines, and from the turns' prompts and edits.
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from agent_memory.capture.cursors import Cursor
from agent_memory.capture.turns import new_turns
from agent_memory.checkout.git import Git
from agent_memory.checkout.repository import Repository
from agent_memory.memory.recall.undone import past_work
from agent_memory.memory.sessions.capture import TurnBatch
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.sessions import CapturedTurn
from agent_memory.schemas.undone import PastWork, Work
from agent_memory.store.queries import activity
from agent_memory.undone import history
from agent_memory.undone.history import history_of
from agent_memory.undone.patches import added, read_patches
from agent_memory.undone.verdicts import judge, repeated_revert, repeats
from benchmarks.faithfulness import transcripts
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import opened, scratch_folder

_LABELS = Path(__file__).with_name("data") / "undone.json"
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{40})")
_PULL_REQUEST = re.compile(r"(?im)(?:\(#|^closes:? #|^(?:closes|pr-url):? \S+/pull/|^merge pull request #)(\d+)\b")
# A checkout is judged this often, counted in commits of the main line.
_STEP = 250
_DAYS_TO_MERGE = 30
_SECONDS = 600


class Logged(NamedTuple):
    hash: str
    at: int
    message: str

    @property
    def subject(self) -> str:
        return re.sub(r" \(#\d+\)$", "", self.message.partition("\n")[0])

    def work(self, id_: int) -> Work:
        return Work(id=id_, kind="commit", at=self.at, text=self.message, commit=self.hash[:12])


@dataclass
class Tally:
    # By the start of a commit's hash: what the product said.
    marks: dict[str, str] = field(default_factory=dict)
    expected: set[str] = field(default_factory=set)
    cases: int = 0
    seconds: list[float] = field(default_factory=list)


class Clone:
    def __init__(self, source: Path, folder: Path, commits: int) -> None:
        self.source, self.folder = source, folder
        self.git("init", "-b", "main")
        (folder / ".git/objects/info/alternates").write_text(f"{source / 'objects'}\n")
        self.checkout, self.tip = Repository(str(folder)), self.git(f"--git-dir={source}", "rev-parse", "HEAD").strip()
        self.log = self.logged(self.tip, f"-{commits}")

    def git(self, *words: str) -> str:
        return subprocess.run(["git", "-C", self.folder, *words], capture_output=True, check=True).stdout.decode(
            errors="replace"
        )

    def logged(self, *revisions: str) -> list[Logged]:
        """Newest first."""
        rows = self.git("log", "-z", "--date-order", "--format=%H %at %B", *revisions, "--").split("\0")[:-1]
        return [Logged(hash_, int(at), message) for hash_, at, message in (row.split(" ", 2) for row in rows)]

    def go_to(self, commit: str) -> None:
        self.git("checkout", "-f", "-B", "main", commit)


def story(log: list[Logged]) -> Iterator[tuple[Logged, Logged, Logged | None]]:
    """Each commit that a message reverts, with its revert and the commit that relands it, if any."""
    places = {one.hash: place for place, one in enumerate(log)}
    for place, revert in enumerate(log):
        for target in (log[places[name]] for name in _REVERTS.findall(revert.message) if name in places):
            later = (one for one in reversed(log[:place]))
            again = (
                one for one in later if revert.hash in _REVERTS.findall(one.message) or one.subject == target.subject
            )
            yield target, revert, next(again, None)


def commits(clone: Clone) -> Tally:
    """At regular stops, the commits that came since the last stop but one."""
    tally, told, known = Tally(), list(story(clone.log)), {one.hash for one in clone.log}
    main_line = [one for one in clone.git("rev-list", "--first-parent", clone.tip).split() if one in known]
    stops = main_line[::_STEP][::-1]
    for earlier, stop in zip(stops, stops[2:], strict=False):
        clone.git("update-ref", "HEAD", stop)
        log = clone.logged(stop, f"^{earlier}")
        have = {one.hash for one in log}
        # Only these can be marked, which saves most of the checkouts.
        dates = {one.at for loss in history_of(clone.checkout, _SECONDS).reverts for one in loss.commits}
        if log := [one for one in log if one.at in dates]:
            clone.git("read-tree", "--reset", "-u", "HEAD")
        verdicts = {}
        for id_, one in enumerate(log):
            started = time.perf_counter()
            verdicts |= judge(clone.checkout, PastWork(works=[one.work(id_)]), _SECONDS)
            tally.seconds.append(time.perf_counter() - started)
        # The later look replaces the earlier one.
        tally.marks = {key: said for key, said in tally.marks.items() if key not in {one[:10] for one in have}}
        tally.marks |= {log[id_].hash[:10]: one.undone for id_, one in verdicts.items() if one.undone}
        tally.expected -= {one[:10] for one in have}
        tally.expected |= {
            (revert if again and again.hash in have else target).hash[:10]
            for target, revert, again in told
            if {target.hash, revert.hash} <= have
        }
    tally.cases = len(clone.log)
    return tally


def edits(clone: Clone) -> Tally:
    """Each commit is made again, as one edit for each file, in a checkout of its parent."""
    tally = Tally(expected={again.hash[:10] for _, _, again in story(clone.log) if again}, cases=len(clone.log))
    known = {one.hash for one in clone.log}
    stops = [one for one in clone.git("rev-list", "--first-parent", clone.tip).split() if one in known][::_STEP][::-1]
    for earlier, stop in pairwise(stops):
        clone.git("update-ref", "HEAD", stop)
        reverts = history_of(clone.checkout, _SECONDS).reverts
        paths, new = {path for loss in reverts for path in loss.by_file}, clone.logged(stop, f"^{earlier}")
        for patch in (
            read_patches(Git(clone.checkout.root, _SECONDS), [one.hash for one in new], paths) if paths else ()
        ):
            # Only these can be warned of, which saves most of the checkouts.
            before = (loss for loss in reverts if loss.end <= patch.committed_at and len(patch.parents) == 1)
            pairs = ((loss, path) for loss in before for path in patch.texts if path in loss.by_file)
            for path in {path for loss, path in pairs if repeats(loss, path, added(patch.by_file[path]))}:
                clone.git("update-ref", "HEAD", patch.parents[0])
                history_of(clone.checkout, _SECONDS)
                started = time.perf_counter()
                loss = repeated_revert(clone.checkout, [path], *patch.texts[path], patch.committed_at, _SECONDS)
                tally.seconds.append(time.perf_counter() - started)
                if loss:
                    tally.marks[patch.hash[:10]] = f"{path} {loss.reason}"
                    break
    return tally


def branches(clone: Clone, count: int) -> Tally:
    """A pull request's branch is checked out, left and deleted, and its last commit is judged a month later."""
    refs = ("for-each-ref", "--format=%(committerdate:unix) %(objectname) %(refname)", "refs/pull/*/head")
    pulls = [row.split() for row in clone.git(f"--git-dir={clone.source}", *refs).splitlines()]
    month, first = _DAYS_TO_MERGE * 24 * 3600, statistics.quantiles((one.at for one in clone.log), n=10)[0]
    own = set(clone.git("rev-list", clone.tip).split())
    pulls = [one for one in pulls if first < int(one[0]) < clone.log[0].at - month and one[1] not in own]
    merged_by = {number: one.hash for one in clone.log for number in _PULL_REQUEST.findall(one.message)}
    tally = Tally()
    for at, tip, ref in sorted(random.Random(0).sample(pulls, min(count, len(pulls)))):
        number = ref.split("/")[2]
        later = clone.git("rev-list", "-1", "--first-parent", f"--min-age={int(at) + month}", clone.tip).strip()
        # One that is for another branch has that branch's commits too.
        if not 0 < len(log := clone.logged("--no-merges", "-31", tip, f"^{later}")) <= 30:
            continue
        clone.go_to(later)
        entries = ((later, tip, f"main to {number}"), (tip, later, f"{number} to main"))
        lines = (f"{old} {new} a <a> {int(at) + 1} +0000\tcheckout: moving from {move}\n" for old, new, move in entries)
        (clone.checkout.git_folder / "logs/HEAD").write_text("".join(lines))
        os.utime(clone.checkout.git_folder / "refs/heads")
        history_of(clone.checkout, _SECONDS)
        started, tally.cases = time.perf_counter(), tally.cases + 1
        undone = judge(clone.checkout, PastWork(works=[log[0].work(0)]), _SECONDS)[0].undone
        tally.seconds.append(time.perf_counter() - started)
        if undone:
            tally.marks[tip[:10]] = undone
        if number not in merged_by or clone.git("rev-list", "-1", merged_by[number], f"^{later}"):
            tally.expected.add(tip[:10])
    return tally


def turns(clone: Clone) -> Tally:
    """The sessions that the repository has recorded, judged at its HEAD. No message explains such a mark."""
    refs = ("for-each-ref", "--format=%(objectname) refs/remotes/%(refname)", "refs/heads", "refs/pull/*/head")
    (clone.checkout.git_folder / "packed-refs").write_text(clone.git(f"--git-dir={clone.source}", *refs))
    clone.go_to(clone.tip)
    with scratch_folder() as folder, opened(folder) as ctx:
        for client, path in transcripts(clone.source, folder):
            root = min(re.findall(r'"cwd": ?("[^"]*")', path.read_text(errors="replace")), key=len, default='""')
            captured = new_turns(Cursor(client=client, path=str(path)), partial(_inside, json.loads(root)))
            with ctx.write() as tx:
                batch = TurnBatch("benchmark", None)
                batch.add(tx, list(map(CapturedTurn.parse, captured)))
                batch.commit(tx)
        with ctx.read() as tx:
            past = past_work(tx, "benchmark", list(map(Hit.of, activity.newest(tx, "benchmark", 10**6))))
    taken = [work for work in past.works if work.taken_out]
    verdicts = judge(clone.checkout, PastWork(works=taken), _SECONDS)
    marks = {f"{work.at:.0f}": said for work in taken if (said := verdicts[work.id].undone) == work.taken_out}
    return Tally(marks, cases=len(past.works))


def _inside(root: str, file: str) -> str | None:
    """Its path in the checkout, which was on another machine."""
    path = file.removeprefix(root).replace("\\", "/")
    return None if path == file and re.match(r"/|\w:", file) else re.sub(r"^(?:.*?worktrees/[^/]+)?/", "", path)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repositories", type=Path, nargs="+", help="git directories; a mirror has the pull requests")
    parser.add_argument("--commits", type=int, default=10_000)
    parser.add_argument("--pull-requests", type=int, default=150)
    parser.add_argument("--only", choices=("commits", "edits", "branches", "turns"))
    parser.add_argument("--misses", action="store_true", help="list what is wrong or missed")


def run(options: argparse.Namespace) -> None:
    # On a busy machine, running out of time would count as misses.
    history.READ_SECONDS = _SECONDS
    labels = json.loads(_LABELS.read_bytes())
    parts = {"commits": commits, "edits": edits, "branches": lambda clone: branches(clone, options.pull_requests)}
    parts["turns"] = turns
    for name in [options.only] if options.only else parts:
        rows = {}
        for source in options.repositories:
            with scratch_folder() as folder, scratch_folder() as state:
                os.environ["XDG_STATE_HOME"] = str(state)
                tally = parts[name](Clone(source.resolve(), folder.resolve(), options.commits))
            explained = tally.expected.intersection(tally.marks)
            right = explained.union(labels[name]).intersection(tally.marks)
            missed = tally.expected - explained
            counts = {"Cases": tally.cases, "Marks": len(tally.marks), "Right by message": len(explained)}
            counts |= {"Right": len(right), "Expected": len(tally.expected), "Missed": len(missed)}
            rows[str(source)] = counts | {"Median ms": 1000 * statistics.median(tally.seconds or [0])}
            if options.misses:
                print(
                    *(f"wrong {name} {source} {key} {tally.marks[key]}" for key in tally.marks.keys() - right), sep="\n"
                )
                print(*(f"missed {name} {source} {key}" for key in missed), sep="\n", flush=True)
        print_table(name, rows, digits=0)
