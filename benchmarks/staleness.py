"""Stale marks on a real history, replayed, and what checking costs in a large repository.

Notes of the past are judged at the checkout's HEAD. Each describes one commit, which the product is not told. A mark is
right if what it names was in that file at that commit, and is not there now. A note has really changed if one of its
files is gone, or a name or value that it gives was in its files at that commit and is in none of them now.
"""

import argparse
import random
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from agent_memory.checkout.repository import Repository
from agent_memory.checkout.staleness import Citation, find_changes, find_stale
from agent_memory.store import batched
from agent_memory.text.paths import with_named
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import scratch_folder
from benchmarks.support.timing import Stopwatch

_MARK = re.compile(
    r"`(?P<piece>.+)`(?: with (?P<value>\S+))? is no longer in (?P<place>\S+).*|(?P<path>.+) is (?:gone|now .+)"
)
# Simpler and wider than what the product takes for a quotation, so that its blind spots count against it.
_CODE = re.compile(r"--[a-z][\w-]+|\w*[^\W_]_\w+|\w*[a-z][A-Z]\w*|\w{3,}(?=\()|(?<=`)\w{3,}(?=`)")
_SETTING = re.compile(
    r"""(?:[\w#]+ )*["']?([A-Za-z_][\w-]{2,})["']?(?: ?[:=] ?|: \w+ = | (?=\d))["']?"""
    r"""(\d(?:[\w.]*\w)?|[Tt]rue|[Ff]alse|(?<=["'])[\w.-]+(?=["']))["']?[,;]?"""
)
_WORDINGS = (
    "In {path}, {name} is {value}.",
    "`{name}` was set to `{value}` in {path}, so migrations can finish.",
    "{path} has {name} = {value}. Ask before you change it.",
    "We keep {name} at {value} ({path}), instead of the old default.",
)


class Note(NamedTuple):
    text: str
    files: tuple[str, ...]
    written_at: float
    commit: str
    # The name and value that it was made from, if any.
    setting: tuple[str, str] | None = None


def git(root: Path, *words: str) -> str:
    """A path that a commit lacks gives no output."""
    return subprocess.run(["git", "-C", root, *words], capture_output=True, encoding="utf-8", errors="replace").stdout


@lru_cache(maxsize=256)
def text_at(root: Path, commit: str, path: str) -> str:
    return git(root, "show", f"{commit}:{path}")


@lru_cache(maxsize=4)
def paths_at(root: Path, commit: str) -> set[str]:
    return set(git(root, "ls-tree", "-rtz", "--name-only", commit).split("\0"))


def cite(number: int, text: str, files: tuple[str, ...], seconds: float) -> Citation:
    return Citation(number, seconds, text, files)


def messages(root: Path, notes: int, later: int, early: int = 0) -> Iterator[Note]:
    options = ("--no-merges", "--no-renames", "--name-only", "--format=%x1e%H%x1f%ct%x1f%B%x1f")
    for entry in git(root, "log", *options, f"--skip={later}", f"-{notes}").split("\x1e")[1:]:
        commit, seconds, message, names = entry.split("\x1f")
        yield Note(message, with_named(names.split()[:8], message)[:8], int(seconds) - early, commit)


def paragraphs(root: Path, notes: int, later: int) -> list[Note]:
    """Those of the Markdown files that name a path."""
    commit, seconds = git(root, "log", "--first-parent", "--format=%H %ct", f"--skip={later}", "-1").split() or ("", 0)
    pages = sorted(path for path in paths_at(root, commit) if path.endswith(".md"))
    texts = (text for page in pages for text in re.split(r"\n\n+|\n(?=[-*|] )", text_at(root, commit, page)))
    found = [Note(text, files, int(seconds) + 1, commit) for text in texts if (files := with_named((), text)[:8])]
    return random.Random(0).sample(found, min(notes, len(found)))


def settings(root: Path, notes: int, later: int) -> Iterator[Note]:
    """For a setting that a commit changed, and another in its file: notes from just after the commit before."""
    # At most three for a file and for a commit, so that no sweeping change outweighs the rest.
    chance, counts = random.Random(0), Counter[str]()
    log = git(root, "log", "--first-parent", "-m", "-U0", "--format=%x1e%P", "--diff-filter=M", f"-{notes + later}")
    for entry in log.split("\x1e")[1:]:
        parent = entry.partition("\n")[0].partition(" ")[0]
        for path, diff in re.findall(r"(?ms)^--- a/(\S+)\n(.*?)(?=^diff |\Z)", entry):
            old, new = (dict(_settings_in(re.findall(rf"(?m)^[{sign}](.*)", diff))) for sign in "-+")
            if max(counts[path], counts[parent]) >= 3 or not (
                changed := [name for name in old if new.get(name, old[name]) != old[name]]
            ):
                continue
            found = _settings_in(text_at(root, parent, path).splitlines())
            times = Counter(name for name, _ in found)
            groups = [
                [one for one in found if times[one[0]] == 1 and (one[0] in changed) == wanted] for wanted in (1, 0)
            ]
            counts.update((path, parent) if groups[0] else ())
            for name, value in (chance.choice(group) for group in groups if group and groups[0]):
                text = chance.choice(_WORDINGS).format(path=path, name=name, value=value)
                yield Note(
                    text, (path,), int(git(root, "show", "-s", "--format=%ct", parent)) + 0.5, parent, (name, value)
                )


def _settings_in(lines: list[str]) -> list[tuple[str, str]]:
    return [(found[1], found[2]) for line in lines if len(line) < 200 and (found := _SETTING.fullmatch(line.strip()))]


def replay(root: Path, notes: list[Note], *, show: bool) -> Counter[str]:
    counts: Counter[str] = Counter(notes=len(notes))
    for batch in batched(notes, 50):
        cited = [cite(number, note.text, note.files, note.written_at) for number, note in enumerate(batch)]
        marks = {id_: one.stale for id_, one in find_stale(Repository(str(root)), cited, 600).items() if one.stale}
        for number, note in enumerate(batch):
            reasons = marks[number].split("; ") if number in marks else []
            wrong = [reason for reason in reasons if not _is_right(root, note.commit, reason, marks[number])]
            kind, what = _real_change(root, note)
            is_found = bool(kind) and len(reasons) > len(wrong)
            counts.update({"marks": len(reasons), "right": len(reasons) - len(wrong)})
            counts.update({f"{kind} changed": bool(kind), f"{kind} marked": is_found})
            if is_found and kind == "value":
                counts.update(_fix(root, note, cited[number], show=show))
            if show and (wrong or (kind and not is_found)):
                print("WRONG" if wrong else "MISSED", root.name, note.commit[:8], wrong or what, repr(note.text[:90]))
    return counts


@cache
def _text_now(root: Path, path: str) -> str:
    return (root / path).read_text(errors="replace") if (root / path).is_file() else ""


def _holds(text: str, piece: str, value: str | None = None) -> bool:
    whole = re.compile(rf"(?<![^\W_]){re.escape(piece)}(?!\w)")
    given = re.compile(rf"(?i)(?<![\w.]){re.escape(value)}(?![\d_]|\.\d|(?<=[a-z])[\w-])" if value else "")
    return piece in text and any(whole.search(line) and given.search(line) for line in text.splitlines())


def _fits(root: Path, commit: str, named: str) -> list[str]:
    paths = paths_at(root, commit)
    return [named] if named in paths else [path for path in paths if path.endswith(f"/{named}")]


def _real_change(root: Path, note: Note) -> tuple[str, str]:
    """Its kind and what changed, or two empty strings."""
    named = [path.rstrip("/") for path in note.files]
    paths = [own[0] for path in named if len(own := _fits(root, note.commit, path)) == 1]
    # A partial path that still fits is still right.
    fitting = {
        path for path in paths if path not in named for end in named if path.endswith(end) and _fits(root, "HEAD", end)
    }
    if gone := [path for path in paths if not (root / path).exists() and path not in fitting]:
        return "file", gone[0]
    for quoted in [note.setting] if note.setting else [(word,) for word in _CODE.findall(note.text)]:
        is_in_path = any(quoted[0] in path for path in note.files)
        if is_in_path or any(_holds(_text_now(root, path), *quoted) for path in paths):
            continue
        if any(_holds(text_at(root, note.commit, path), *quoted) for path in paths if (root / path).is_file()):
            return "value" if note.setting else "name", " ".join(quoted)
    return "", ""


def _fix(root: Path, note: Note, citation: Citation, *, show: bool) -> dict[str, int]:
    """Whether the file still has one value for the name, whether a fix is offered, and whether it gives that value."""
    name, _ = note.setting
    values = {value for own, value in _settings_in(_text_now(root, note.files[0]).splitlines()) if own == name}
    findings = find_changes(Repository(str(root)), [citation], 600)[citation.id]
    offered = {one.replacement for one in findings if getattr(one.subject, "value", "") and one.replacement}
    is_right = bool(offered) and all(_holds(_text_now(root, note.files[0]), name, one) for one in offered)
    if show and offered != values:
        print("FIX", root.name, note.text, offered, values)
    return {
        "fixable": len(values) == 1,
        "fixes": bool(offered),
        "fixes right": is_right and (not values or offered <= values),
    }


def _is_right(root: Path, commit: str, reason: str, all_reasons: str) -> bool:
    if not (mark := _MARK.fullmatch(reason)):
        return False
    if path := mark["path"]:
        return path in paths_at(root, commit) and not (root / path).exists()
    moved = re.search(rf"([^;\s]+) is now {re.escape(mark['place'])}", all_reasons)
    then, quoted = text_at(root, commit, moved[1] if moved else mark["place"]), (mark["piece"], mark["value"])
    return _holds(then, *quoted) and not _holds(_text_now(root, mark["place"]), *quoted)


def _shares(counts: Counter[str]) -> dict[str, float]:
    kinds = ("file", "name", "value")
    changed, marked = (sum(counts[f"{kind} {what}"] for kind in kinds) for what in ("changed", "marked"))
    return {
        **{name: counts[name] for name in ("notes", "marks")},
        "right": counts["right"] / max(counts["marks"], 1),
        "changed": changed,
        "marked": marked / max(changed, 1),
        "not files": (rest := changed - counts["file changed"]),
        "of those, marked": (marked - counts["file marked"]) / max(rest, 1),
        **{name: counts[name] for name in ("fixable", "fixes", "fixes right")},
    }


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
            cited = [cite(n, own := text.format(n=n), with_named((), own), written + n) for n in (1, 2, 3)]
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
    parser.add_argument("--show", action="store_true", help="print each wrong mark and each miss")


def run(options: argparse.Namespace) -> None:
    if options.checkouts:
        sets = {
            "messages": messages,
            "messages, ten minutes early": partial(messages, early=600),
            "paragraphs": paragraphs,
            "settings": settings,
        }
        for name, notes_of in sets.items():
            counts = {
                root.name: replay(root, list(notes_of(root, options.notes, options.later)), show=options.show)
                for root in map(Path.resolve, options.checkouts)
            }
            counts["all"] = sum(counts.values(), Counter())
            print_table(f"Stale marks: {name}", {root: _shares(own) for root, own in counts.items()}, digits=3)
    else:
        print_table("Checking three notes, ms", cost(options.files), digits=2)
