"""Reading commit messages, without merges, bots' commits or email addresses."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agent_memory.checkout.git import Git

# Each commit starts with an empty field, which no path is.
_FORMAT = "--format=%x00%H%x00%at%x00%an%x00%ae%x00%B"
_OPTIONS = ("--no-merges", "--no-renames", "--no-show-signature", "--no-relative", "--encoding=UTF-8", "--name-only")
_BOT = re.compile(r"(?i)\[bot\]|(?:^|[\s_-])(?:bot|robot)(?:$|[\s@_-])|^(?:dependabot|renovate|github-actions|weblate)")
_ADDRESS = r"[\w.+%=-]{1,64}@[\w-]+(?:\.[\w-]+)+"
_TRAILER = re.compile(rf"(?im)^[ \t]*(?:[\w-]+(?:[ -]by|-to|-with)|cc|from|author):.*{_ADDRESS}.*\n?")
_IN_BRACKETS = re.compile(rf" ?<{_ADDRESS}>")


class Commit(NamedTuple):
    hash: str
    # The author date in seconds, which a rebase keeps.
    at: int
    message: str
    files: tuple[str, ...]


def commit_ids(git: Git, head: str, count: int, besides: Sequence[str] = ()) -> list[str]:
    """Newest first, leaving out `besides` and their ancestors."""
    excluded = (f"^{commit}" for commit in besides)
    return git.run("rev-list", "--no-merges", "--ignore-missing", f"-{count}", head, *excluded, "--").decode().split()


def read_commits(git: Git, ids: Sequence[str]) -> Iterator[Commit]:
    output = git.run(
        "log", "--no-walk=unsorted", "--stdin", "--root", "-z", *_OPTIONS, _FORMAT, given="\n".join(ids).encode()
    )
    _, *pieces = re.split(r"(?:\A|(?<=\0))\0([0-9a-f]{40,64})\0", output.decode(errors="replace"))
    rows = [(commit, *rest.split("\0")) for commit, rest in zip(pieces[::2], pieces[1::2], strict=True)]
    addresses = {row[3] for row in rows if "@" in row[3]}
    for commit, at, name, address, message, *files in rows:
        message = _IN_BRACKETS.sub("", _TRAILER.sub("", message))
        message = re.sub(_ADDRESS, lambda found: "" if found[0] in addresses else found[0], message).strip()
        if message and not _BOT.search(name) and not _BOT.search(address.partition("@")[0]):
            paths = (path.lstrip("\n") for path in files)
            yield Commit(commit, int(at) if at.isdecimal() else 0, message, tuple(filter(None, paths)))
