"""Reading the patches that OpenAI's models write, in whichever client."""

import re

from agent_memory.clients.turns import Edit

_PATCHED_FILE = re.compile(r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)")


def edits_in_patch(patch: str) -> list[Edit]:
    pieces = _PATCHED_FILE.split(patch)
    return [edit_in_diff(path.strip(), diff) for path, diff in zip(pieces[1::2], pieces[2::2], strict=True)]


def edit_in_diff(path: str, diff: str) -> Edit:
    removed, added = ("\n".join(line[1:] for line in diff.splitlines() if line.startswith(sign)) for sign in "-+")
    return Edit(path, removed, added)
