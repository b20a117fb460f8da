"""What `learn` reads besides commits: the transcripts and the notes that belong to a repository."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agent_memory.capture import shell
from agent_memory.checkout.projects import belongs_to, known_checkouts
from agent_memory.checkout.repository import find_repository, read_text
from agent_memory.clients import CLIENTS, Client
from agent_memory.clients.transcript import modified_at
from agent_memory.clients.turns import Action, Command, Edit, Turn
from agent_memory.formats.imports.rule_files import decision_folders, governed_folder, in_rule_folder, rule_files
from agent_memory.memory.recall.instructions import loaded_files

_FULL_GUIDE_WORDS = 150


@dataclass(frozen=True, slots=True)
class Transcript:
    client: Client
    path: str
    # Where the session began, and the worktree that it is read for.
    folder: str
    root: str
    began_above: bool = False

    def own_part(self, turn: Turn) -> Turn | None:
        """Of a session that began above the repository, only the work inside it."""
        if not self.began_above:
            return turn
        actions = list(filter(self._is_inside, turn.actions))
        if not actions and not belongs_to(turn.folder, [self.root]):
            return None
        return replace(turn, actions=actions, previous=turn.previous and self.own_part(turn.previous))

    def _is_inside(self, action: Action) -> bool:
        folder = os.path.dirname(action.path) if isinstance(action, Edit) else _folder_of(action)  # noqa: PTH120
        return folder.isprintable() and belongs_to(folder, [self.root]) is not None


def transcripts_of(places: Sequence[str], on_error: Callable[[OSError], None] = lambda error: None) -> list[Transcript]:
    """The latest first. `places` are the repository's worktrees."""
    found = []
    for client in CLIENTS.values():
        try:
            listed = list(client.transcripts(places))
        except OSError as error:
            on_error(error)
            continue
        for path, folder in listed:
            if root := belongs_to(folder, places):
                found.append(Transcript(client, path, folder, root))
            elif not find_repository(folder):
                below = (place for place in places if Path(place).is_relative_to(os.path.realpath(folder)))
                found += [Transcript(client, path, folder, place, began_above=True) for place in below]
    return sorted(found, key=lambda one: -modified_at(one.path))


def memory_folders(places: Sequence[str]) -> Iterator[tuple[Path, str | None]]:
    """Each client's own notes on the repository, with another project that keeps its notes there too, if any does."""
    for client in CLIENTS.values():
        for folder in dict.fromkeys(map(client.memory_folder, places)):
            if folder and any(folder.glob("*.md")):
                others = {*(one.folder for one in known_checkouts()), *client.session_folders()}
                roots = {found.main if (found := find_repository(other)) else other for other in others}
                sharing = (root for root in sorted(roots) if client.memory_folder(root) == folder)
                yield folder, next((root for root in sharing if not belongs_to(root, places)), None)


def unloaded_rules(root: Path, in_use: Iterable[Client]) -> list[Path]:
    """The rule files and folders of decisions that none of these clients puts in its context by itself."""
    files = rule_files(root)
    loaded = loaded_files(files, in_use)
    # Beside a full CLAUDE.md, a GEMINI.md is the same guide in other words, and would match every task.
    guides = [path for path in files if not in_rule_folder(path)]
    full = (one for one in guides if one.resolve() in loaded and len(read_text(one).split()) >= _FULL_GUIDE_WORDS)
    covered = set(map(governed_folder, full))
    repeats = {path for path in guides if governed_folder(path) in covered}
    return [*(path for path in files if path.resolve() not in loaded and path not in repeats), *decision_folders(root)]


def _folder_of(command: Command) -> str:
    return str(Path(command.folder, shell.first_folder(command.line)))
