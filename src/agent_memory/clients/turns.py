"""Gathering what a transcript's lines say into turns. A turn holds raw text, which must not leave the process."""

import os
import re
from collections.abc import Iterable

# What a client or a hook adds to a prompt, such as <task-notification> or <ide_selection>.
_ADDED = r"(?ms)^[ \t]*<([a-z]+(?:[-_][a-z]+)+)\b[^<>]*>.*?</\1>"
_CUT_OFF = ("<task-notification>", "<local-command-", "<command-", "<session_context>")
# An error is at the start or at the end of a long output.
_OUTPUT_END_CHARS = 20_000


class Command:
    def __init__(self, line: str, output: str | None, edits_before: int) -> None:
        self.line = line
        # None if it succeeded.
        self.output = output
        self.edits_before = edits_before


class Turn:
    def __init__(self, key: str, start: int) -> None:
        # The client's own id of the prompt, which a fork's copy shares.
        self.key = key
        # The offset from which reading gives this turn again.
        self.start = start
        self.session = ""
        self.at: object = None
        self.branch: str | None = None
        self.prompts: list[str] = []
        # By id. Text that a tool call follows was only a remark, unless the turn had ended in between.
        self.final: dict[str, str] = {}
        self.latest: dict[str, str] = {}
        self.files: list[str] = []
        self.commands: list[Command] = []
        # How much of it has been read, so that a fuller reading replaces an earlier one and never the reverse.
        self.steps = 0
        # It is a slash command's, and most of those do no work.
        self.is_command = False
        # It has called a tool or was interrupted, and so is of use to the next turn if it gets no answer.
        self.has_begun = False

    @property
    def answer(self) -> str:
        return "\n\n".join((self.final | self.latest).values())


class TurnLog:
    """A client's reader calls the methods, and sets the session and the folder as it learns them."""

    def __init__(self, session: str, folder: str, branch: str | None) -> None:
        self.session = session
        self.folder = folder
        # For a client that does not note the branch with each prompt.
        self.branch = branch
        self.offset = 0
        self.ended: list[Turn] = []
        # What comes before the first prompt belongs to a turn without a key, which is never kept.
        self.turn = Turn("", 0)

    def prompt(self, key: str, text: str, at: object, branch: str | None = None, *, is_command: bool = False) -> None:
        before = self.turn
        is_open = bool(before.key and before.has_begun and not before.answer)
        if not (typed := _typed(text)) or (is_command and is_open):
            self.nudge()
            return
        turn = self.turn = Turn(key, self.offset)
        turn.session, turn.at, turn.is_command = self.session, at, is_command
        turn.branch = self.branch if branch in (None, "", "HEAD") else branch
        if is_open:
            turn.start, turn.prompts, turn.has_begun = before.start, before.prompts, True
            turn.files, turn.commands = before.files, before.commands
        elif before.key and before.answer:
            self.ended.append(before)
        turn.prompts.append(typed)

    def interjection(self, text: str) -> None:
        """A prompt that was sent while the agent was at work."""
        if typed := _typed(text):
            self.turn.prompts.append(typed)
            self.turn.steps += 1

    def nudge(self) -> None:
        """The answer so far is final. If a hook or a background task wakes the agent, that is still this turn."""
        self.turn.final |= self.turn.latest
        self.turn.latest = {}

    def answer(self, key: str, text: str) -> None:
        if text.strip():
            self.turn.latest[key] = text
            self.turn.steps += 1

    def working(self) -> None:
        self.turn.latest, self.turn.has_begun = {}, True

    def changed(self, paths: Iterable[str]) -> None:
        for path in paths:
            self.turn.files.append(os.path.join(self.folder, path))  # noqa: PTH118
            self.turn.steps += 1

    def ran(self, command: str, failed_with: str | None = None) -> None:
        if failed_with and len(failed_with) > 2 * _OUTPUT_END_CHARS:
            start, end = failed_with[:_OUTPUT_END_CHARS], failed_with[-_OUTPUT_END_CHARS:]
            failed_with = "\n".join((start.rpartition("\n")[0], end.partition("\n")[2]))
        self.turn.commands.append(Command(command.strip(), failed_with, len(self.turn.files)))
        self.turn.steps += 1

    def split(self, key: str) -> None:
        """End the turn here, and go on in a part that has no prompt."""
        before = self.turn
        if before.key:
            self.ended.append(before)
        turn = self.turn = Turn(key, self.offset)
        turn.session, turn.at, turn.branch = before.session, before.at, before.branch


def _typed(prompt: str) -> str:
    typed = re.sub(_ADDED, "", prompt).strip()
    return "" if typed.startswith(_CUT_OFF) else typed
