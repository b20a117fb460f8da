"""What a repository's instruction files say already, which no rule needs to repeat."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from agent_memory.checkout.repository import read_text
from agent_memory.claims.duplicates import is_said_in
from agent_memory.clients import CLIENTS, Client
from agent_memory.formats.imports.markdown_reader import OUR_BLOCK
from agent_memory.formats.imports.rule_files import own_rule_files
from agent_memory.memory.context import Context
from agent_memory.memory.recall.stale import checkout_of
from agent_memory.schemas.recall import RecallReply
from agent_memory.store import Tx
from agent_memory.text.private import hide_private
from agent_memory.text.secrets import redact

# Claude Code warns of a longer file.
_MAX_CHARS = 40_000


def loaded_files(files: Sequence[Path], clients: Iterable[Client]) -> set[Path]:
    """Those of the rule files that one of the clients puts in its context by itself."""
    loaded = {path.resolve() for client in clients for path in client.loaded_rules(files)}
    # One file may include another, as a CLAUDE.md that says "@AGENTS.md" does.
    included = (path.parent / word[1:] for path in loaded for word in read_text(path).split() if word.startswith("@"))
    return loaded | {Path(os.path.normpath(path)) for path in included}


def instructions_at(root: str, clients: Iterable[Client] = CLIENTS.values()) -> str:
    files = own_rule_files(Path(root))
    loaded = loaded_files(files, clients)
    texts = dict.fromkeys(OUR_BLOCK.sub("", read_text(path)) for path in files if path.resolve() in loaded)
    return "\n\n".join(texts)[:_MAX_CHARS].strip()


def instructions_for(ctx: Context, tx: Tx, project: str | None) -> str:
    """Fit to be sent to a model. Empty where the project's checkout is not known."""
    checkout = checkout_of(ctx, tx, project)
    text = instructions_at(checkout.root) if checkout else ""
    return redact(hide_private({"text": text}, is_document=True)["text"]).text


def without_stated(found: RecallReply, instructions: str) -> RecallReply:
    """The brief without the rules that the instructions have in nearly the same words."""
    kept = {
        name: tuple(hit for hit in hits if not (hit.is_rule and is_said_in(hit.text, instructions)))
        for name, hits in found.sections.items()
    }
    skipped = sum(map(len, found.sections.values())) - sum(map(len, kept.values()))
    return found.model_copy(update={"sections": kept, "total": found.total - skipped})
