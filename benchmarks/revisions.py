"""Changed facts in real histories: each statement of a repository's instruction files is saved when it first appears.

Its authors' commits are the labels. A statement was replaced if the commit that added the other took it out. Two that
stood in the files at the same time are no change of each other.
"""

import argparse
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from markdown_it import MarkdownIt

from agent_memory.claims.sentences import content_words
from agent_memory.memory.context import Context
from agent_memory.memory.curate import review
from agent_memory.memory.write.ingest import ingest
from agent_memory.schemas.write import IngestRequest
from agent_memory.store.filters import Filters
from benchmarks.changes import Write
from benchmarks.staleness import git
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import opened

_FILES = ("*CLAUDE.md", "*AGENTS.md", "*GEMINI.md", "*.mdc", "*copilot-instructions.md", "*.claude/rules/*")
_CHANGED_FILE = re.compile(r"^:\d+ \d+ \w+ (\w+) \w\t(.+)", re.MULTILINE)
_MIN_WORDS = 5
STATEMENTS = 800
Label = Literal["replaced", "stood together", "gone before"]


@dataclass
class History:
    # In order, with the time at which each first appeared.
    added: dict[str, datetime] = field(default_factory=dict)
    # The numbers of the commits after which a statement stood in the files.
    stood: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    # Those whose commit took nothing out.
    additions: set[str] = field(default_factory=set)
    # For a statement that took the place of exactly one other, that one.
    edited_from: dict[str, str] = field(default_factory=dict)

    def label(self, older: str, newer: str) -> Label:
        if self.stood[older] & self.stood[newer]:
            return "stood together"
        while min(self.stood[newer]) - 1 not in self.stood[older]:
            if newer not in self.edited_from:
                return "gone before"
            newer = self.edited_from[newer]
        return "replaced"


def read_history(repository: Path, most: int) -> History:
    """Up to the commit that brings it to `most` statements."""
    history, files, moment = History(), dict[str, list[str]](), datetime.fromtimestamp(0, UTC)
    options = ("--first-parent", "-m", "--reverse", "--raw", "--no-abbrev", "--no-renames", "--format=%x1e%ct")
    for number, entry in enumerate(git(repository, "log", *options, "--", *_FILES).split("\x1e")[1:]):
        changed = {path: _statements(repository, blob) for blob, path in _CHANGED_FILE.findall(entry)}
        edits = dict(edit for path, new in changed.items() for edit in _edits(files.get(path, []), new))
        before, files = {text for own in files.values() for text in own}, files | changed
        standing = dict.fromkeys(text for own in files.values() for text in own)
        history.additions |= standing.keys() - history.added.keys() if before <= standing.keys() else set()
        moment = max(moment, datetime.fromtimestamp(int(entry.split()[0]), UTC))
        for text in standing:
            history.stood[text].add(number)
            if text not in history.added:
                # One after another, as notes are saved, so that those of one commit are compared too.
                history.added[text] = moment = moment + timedelta(milliseconds=1)
                if text in edits and edits[text] not in standing:
                    history.edited_from[text] = edits[text]
        if len(history.added) >= most:
            break
    return history


@cache
def _statements(repository: Path, blob: str) -> list[str]:
    """Paragraphs and list items, as plain lines. A deleted file has none."""
    tokens = MarkdownIt("commonmark").enable("table").disable("inline").parse(git(repository, "show", blob))
    texts = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "paragraph_open")
    return [" ".join(words) for text in texts if len(words := text.replace("**", "").split()) >= _MIN_WORDS]


def _edits(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "replace" and end - start == new_end - new_start == 1:
            yield new[new_start], old[start]


def writes(history: History, ctx: Context) -> Iterator[Write]:
    """Save each statement. An edit is a change, unless it only adds words."""
    ids: dict[str, int] = {}
    for text, at in history.added.items():
        reply = ingest(ctx, IngestRequest.of(text=text, occurred_at=at, wait=False))
        if reply.status != "stored":
            continue
        ids[text] = reply.id
        if (old := history.edited_from.get(text, "")) in ids and content_words(old) - content_words(text):
            yield Write("change", reply, ids[old], {"text": text})
        else:
            yield Write("note" if text in history.additions else "unknown", reply, item={"text": text})


def replay(history: History, *, show: bool) -> Counter[str]:
    with opened() as ctx:
        saved = list(writes(history, ctx))
        with ctx.read() as tx:
            links = review.unsettled_rivals(tx, Filters(), ())
    texts, counts = {write.reply.id: write.item["text"] for write in saved}, Counter(statements=len(saved))
    for write in saved:
        rivals = [one.id for one in write.reply.rivals or ()]
        if write.old:
            counts.update({"edits": 1, "named": rivals.count(write.old)})
        elif write.kind == "note":
            counts.update({"additions": 1, "without rivals": int(not rivals)})
    for older, newer in ((texts[link.source_id], texts[link.target_id]) for link in links):
        counts.update(("pairs in review", label := history.label(older, newer)))
        if show:
            print(f"{label}\n  - {older}\n  + {newer}")
    return counts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repositories", nargs="+", type=Path, metavar="REPOSITORY")
    parser.add_argument("--statements", type=int, default=STATEMENTS, help="about this many of each, from its start")
    parser.add_argument("--show", action="store_true", help="print each pair in the review")


def run(options: argparse.Namespace) -> None:
    rows = {str(one): replay(read_history(one, options.statements), show=options.show) for one in options.repositories}
    rows["All"] = sum(rows.values(), Counter())
    columns = ("statements", "edits", "named", "additions", "without rivals", "pairs in review", *get_args(Label))
    print_table("Repository", {name: {one: str(own[one]) for one in columns} for name, own in rows.items()})
