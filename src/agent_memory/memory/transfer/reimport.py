"""Importing an instruction file, such as CLAUDE.md, again. Notes that were removed from it are superseded."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from agent_memory.claims.duplicates import overlap
from agent_memory.formats.entries import Entry, Note, Rejected, WholeFile
from agent_memory.memory.transfer.matching import KnownTexts
from agent_memory.memory.write import lifecycle, save
from agent_memory.records import Access, Memory, now
from agent_memory.store import Tx
from agent_memory.store.queries import imported_files, memories

# The share of content words that a reworded rule keeps. Below it, the rule counts as removed.
_REWORDED = 0.25


class InstructionFiles:
    def __init__(self, access: Access, project: str | None) -> None:
        self._access, self._project = access, save.project_for_write(access, project)
        self._files: dict[WholeFile, list[Note]] = {}

    def track(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Pass the entries through, and remember which notes each file has."""
        file = None
        for entry in entries:
            if isinstance(entry, WholeFile):
                file = entry if entry.is_tracked else None
                self._files |= {file: []} if file else {}
                continue
            if file and isinstance(entry, Note):
                self._files[file].append(entry)
            elif file and isinstance(entry, Rejected):
                # A line that could not be read has not been removed, so leave this file's notes alone.
                del self._files[file]
                file = None
            yield entry

    def __bool__(self) -> bool:
        return bool(self._files)

    def supersede_removed(self, tx: Tx, imported: Path, *, dry_run: bool) -> int:
        """Call this after the notes are stored. Returns how many earlier notes were superseded."""
        stated = {str(file.path): self._stored(tx, notes) for file, notes in self._files.items()}
        sources = {str(file.path): file.source for file in self._files}
        known = imported_files.paths(tx, self._project)
        stated |= {
            path: {} for path in known if Path(path).is_relative_to(imported.resolve()) and not Path(path).exists()
        }
        before = {
            path: imported_files.notes_of(tx, self._project, path) or self._untracked(tx, sources[path], stated[path])
            for path in stated
        }
        still_held = imported_files.held_elsewhere(tx, self._project, stated).union(*stated.values())
        ended: set[int] = set()
        for path, present in stated.items():
            gone = memories.by_ids(tx, {id_ for id_, held in before[path].items() if held} - still_held - ended)
            withdrawn = [note for note in gone.values() if _is_as_imported(note) and note.state == "current"]
            ended.update(note.id for note in withdrawn)
            if not dry_run:
                self._apply(tx, path, before[path], present, withdrawn)
        return len(ended)

    def _apply(
        self, tx: Tx, path: str, before: Mapping[int, bool], present: Mapping[int, Memory], withdrawn: Sequence[Memory]
    ) -> None:
        back = [note for id_, note in present.items() if before.get(id_) is False and note.state == "superseded"]
        new = [note for id_, note in present.items() if not before.get(id_) and note.state == "current"]
        new += [lifecycle.revive(tx, note, now()) for note in back]
        for note in withdrawn:
            likeness, successor = max(
                ((overlap(note.text, one.text), one) for one in new), key=lambda p: p[0], default=(0, note)
            )
            if likeness >= _REWORDED or len(new) == len(withdrawn) == len(present) == 1:
                lifecycle.replace(tx, memories.require(tx, note.id), successor, "superseded", now())
            else:
                lifecycle.archive(tx, memories.require(tx, note.id), "superseded")
        imported_files.put(tx, self._project, path, dict.fromkeys(before, False) | dict.fromkeys(present, True))

    def _stored(self, tx: Tx, notes: Sequence[Note]) -> dict[int, Memory]:
        texts = {save.draft(note.request, self._access, "imported").memory.text for note in notes}
        found = (one for own in KnownTexts().with_texts(tx, texts).values() for one in own)
        return {one.id: one for one in found if one.project == self._project and one.role == "note"}

    def _untracked(self, tx: Tx, source: str, present: Mapping[int, Memory]) -> dict[int, bool]:
        """Find a file's notes that were imported without its path. Many files share a name, so match the time too."""
        found = imported_files.untracked(tx, self._project, source)
        times = {note.occurred_at for note in found if note.id in present}
        others = [note for note in found if note.id not in present]
        is_one_memory = len(present) == len(others) == 1 and source.lower() not in ("claude.md", "agents.md")
        return {note.id: True for note in others if is_one_memory or note.occurred_at in times}


def _is_as_imported(note: Memory) -> bool:
    """A note that was edited, repeated or trusted in this store no longer depends on the file alone."""
    return note.trust == "imported" and note.revision == 1 and not note.confirmations
