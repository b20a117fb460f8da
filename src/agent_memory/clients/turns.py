"""Gathering what a transcript's lines say into turns. A turn holds raw text, which must not leave the process."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from agent_memory.clients.additions import typed_part


@dataclass(frozen=True, slots=True)
class Message:
    """Something that the user typed or chose."""

    text: str
    # The agent's question that it answers.
    question: str = ""
    # The tool whose call the user refused with these words.
    refused: str = ""


@dataclass(frozen=True, slots=True)
class Edit:
    path: str
    # The text that was replaced and the text that was written, as far as the transcript has them.
    removed: str = ""
    added: str = ""
    # Then `removed` may be empty, whatever the file held.
    is_whole_file: bool = False


@dataclass(frozen=True, slots=True)
class Command:
    line: str
    output: str
    # A pipe can hide a failure behind 0: see `capture.fixes.outcome`.
    exit_code: int
    folder: str = ""
    # The sub-agent that ran it, if any.
    agent: str = ""


Action = Edit | Command


@dataclass(slots=True)
class Turn:
    # The client's own id of the prompt, which a fork's copy shares.
    key: str
    # The offset of its first line.
    start: int
    session: str = ""
    at: object = None
    branch: str | None = None
    folder: str = ""
    messages: list[Message] = field(default_factory=list)
    # In order, with those of its sub-agents.
    actions: list[Action] = field(default_factory=list)
    # The answer's parts by id. Text that a tool call follows was only a remark, unless the turn had ended in between.
    final: dict[str, str] = field(default_factory=dict)
    latest: dict[str, str] = field(default_factory=dict)
    # How much of it has been read, so that a fuller reading replaces an earlier one and never the reverse.
    steps: int = 0
    # The keys of the unanswered turns that it took over, which may have been stored already.
    continues: tuple[str, ...] = ()
    # The turn before, whose failures this one may fix.
    previous: "Turn | None" = None
    # It has called a tool, or was interrupted.
    has_begun: bool = False
    is_slash_command: bool = False
    # The client ran without a terminal, as it does for a script.
    is_headless: bool = False
    # If the user went back before this prompt: the keys of the turns that this dropped, of those that were read.
    rewinds: tuple[str, ...] | None = None

    @property
    def prompts(self) -> list[str]:
        return [message.text for message in self.messages]

    @property
    def answer(self) -> str:
        return "\n\n".join((self.final | self.latest).values())

    @property
    def edits(self) -> list[Edit]:
        return [action for action in self.actions if isinstance(action, Edit)]

    @property
    def commands(self) -> list[Command]:
        return [action for action in self.actions if isinstance(action, Command)]


class TurnLog:
    """A client's reader calls the methods, and sets the session and the folder as it learns them."""

    def __init__(self, session: str, folder: str, branch: str | None, *, is_sub_agent: bool = False) -> None:
        self.session = session
        self.folder = folder
        # For a client that does not note the branch with each prompt.
        self.branch = branch
        self.is_headless = False
        # Then all of the transcript is one turn, of which only the actions count.
        self.is_sub_agent = is_sub_agent
        self.read_sub_agent: Callable[[str], list[Action]] = lambda agent: []
        self.offset = 0
        self.ended: list[Turn] = []
        # What comes before the first prompt belongs to a turn without a key, which is never kept.
        self.turn = Turn("", 0)
        # For each sub-agent that is still at work, where the turn that started it begins.
        self.running: dict[str, int] = {}
        # The keys of the prompts that were read and are still in the conversation.
        self.asked: list[str] = []
        self._rewound: tuple[str, ...] | None = None
        self._sub_agents: set[str] = set()

    def prompt(
        self, key: str, text: str, at: object, branch: str | None = None, *, is_slash_command: bool = False
    ) -> None:
        if self.is_sub_agent or not (typed := typed_part(text)):
            self.close_answer()
            return
        before = self.turn
        turn = self.turn = Turn(key, self.offset, self.session, at, folder=self.folder, messages=[Message(typed)])
        turn.branch = self.branch if branch in (None, "", "HEAD") else branch
        turn.is_slash_command, turn.is_headless = is_slash_command, self.is_headless
        turn.rewinds, self._rewound = self._rewound, None
        self.asked.append(key)
        unrepeated = [one for one in before.messages if one.question or not typed.startswith(one.text)]
        if not before.key or (before.is_slash_command and not (before.answer or before.has_begun)):
            turn.previous = before.previous
        elif before.answer or is_slash_command or (unrepeated and not before.has_begun):
            self.ended.append(before)
            turn.previous = replace(before, previous=None)
        else:
            # It was interrupted, or is being sent again.
            turn.messages[:0] = unrepeated
            turn.start, turn.actions, turn.previous = before.start, before.actions, before.previous
            turn.steps, turn.continues, turn.has_begun = before.steps, (*before.continues, before.key), before.has_begun
            if before.rewinds is not None:
                turn.rewinds = (*before.rewinds, *(turn.rewinds or ()))

    def rewind(self, kept: int | None) -> None:
        """The conversation goes on after its first `kept` prompts. None for a place that this reading has not met."""
        kept = len(self.asked) if kept is None else kept
        self._rewound, self.asked = (*(self._rewound or ()), *self.asked[kept:]), self.asked[:kept]

    def said(self, text: str, *, question: str = "", refused: str = "") -> None:
        """What the user says while the agent is at work. Some clients log it twice."""
        message = Message(typed_part(text), question, refused)
        if message.text and message not in self.turn.messages:
            self.turn.messages.append(message)
            self.turn.steps += 1

    def answer(self, key: str, text: str) -> None:
        if text.strip():
            self.turn.latest[key] = text
            self.turn.steps += 1

    def close_answer(self) -> None:
        """The answer so far is final. If a hook or a background task wakes the agent, that is still this turn."""
        self.turn.final |= self.turn.latest
        self.turn.latest = {}

    def working(self) -> None:
        self.turn.latest, self.turn.has_begun = {}, True

    def changed(self, edits: Iterable[Edit], folder: str = "") -> None:
        self._add(replace(edit, path=os.path.join(folder or self.folder, edit.path)) for edit in edits)  # noqa: PTH118

    def ran(self, line: str, output: str, exit_code: int, folder: str = "", agent: str = "") -> None:
        self._add([Command(line.strip(), output, exit_code, folder or self.folder, agent)])

    def delegated(self, agent: str, *, is_running: bool = False) -> None:
        """A sub-agent's work belongs to the turn that started it."""
        if agent not in self._sub_agents:
            self._sub_agents.add(agent)
            self._add(self.read_sub_agent(agent))
        if is_running:
            self.running.setdefault(agent, self.turn.start)

    def split(self, key: str) -> None:
        """End the turn here, and go on in a part that has no prompt."""
        before = self.turn
        if before.key:
            self.ended.append(before)
        self.turn = Turn(key, self.offset, before.session, before.at, before.branch, before.folder)

    def _add(self, actions: Iterable[Action]) -> None:
        for action in actions:
            self.turn.actions.append(action)
            self.turn.steps += 1
