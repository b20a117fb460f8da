"""An episode's text: labelled paragraphs that a reader follows, and that can be taken apart again."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from agent_memory.text.prompts import says_little

# Of an episode whose client ran without a terminal, as it does for a script.
HEADLESS_TAG = "headless"
# Of an episode that the user took back by rewinding the conversation.
REWOUND_TAG = "rewound"
# The answer to "thanks" is shorter, and a report of work longer.
_SMALL_TALK_CHARS = 40
_LABELS = "Asked|Answer|Failed|Error|Edited|Worked"
_LABEL = re.compile(rf"^({_LABELS}): ", re.MULTILINE)
# A line of a value that looks like a label gets one more space before it.
_ESCAPABLE = re.compile(rf"\n(?= *(?:{_LABELS}): )")
_ESCAPED = re.compile(rf"\n (?= *(?:{_LABELS}): )")


class Exchange(NamedTuple):
    prompt: str
    answer: str


class Failure(NamedTuple):
    command: str
    error: str
    # The commands that then succeeded, in order.
    worked: tuple[str, ...] = ()
    # The files that were changed in between, if that is what fixed it.
    edited: tuple[str, ...] = ()

    @property
    def took_edits(self) -> bool:
        return bool(self.edited) or self.worked == (self.command,)


@dataclass(frozen=True, slots=True)
class Episode:
    exchanges: tuple[Exchange, ...] = ()
    failures: tuple[Failure, ...] = ()

    @property
    def text(self) -> str:
        talk = [_paragraph(("Asked", one.prompt), ("Answer", one.answer)) for one in self.exchanges]
        failures = [
            _paragraph(
                ("Failed", one.command),
                ("Error", one.error),
                *(("Edited", path) for path in one.edited),
                *(("Worked", line) for line in one.worked),
            )
            for one in self.failures
        ]
        return "\n\n".join(filter(None, talk + failures))


def parse_episode(text: str) -> Episode:
    """A text without labels, such as one that a caller wrote, is all answer."""
    lead, *pieces = _LABEL.split(text)
    exchanges = [Exchange("", lead.strip())] if lead.strip() else []
    failures: list[Failure] = []
    for label, escaped in zip(pieces[::2], pieces[1::2], strict=True):
        value = _ESCAPED.sub("\n", escaped).rstrip()
        if label == "Asked":
            exchanges.append(Exchange(value, ""))
        elif label == "Answer":
            prompt = exchanges.pop().prompt if exchanges and not exchanges[-1].answer else ""
            exchanges.append(Exchange(prompt, value))
        elif label == "Failed":
            failures.append(Failure(value, ""))
        elif failures and label == "Error":
            failures[-1] = failures[-1]._replace(error=value)
        elif failures and label == "Edited":
            failures[-1] = failures[-1]._replace(edited=(*failures[-1].edited, value))
        elif failures:
            failures[-1] = failures[-1]._replace(worked=(*failures[-1].worked, value))
    return Episode(tuple(exchanges), tuple(failures))


def is_small_talk(exchange: Exchange) -> bool:
    return 0 < len(exchange.answer) < _SMALL_TALK_CHARS and says_little(exchange.prompt)


def _paragraph(*lines: tuple[str, str]) -> str:
    return "\n".join(label + ": " + _ESCAPABLE.sub("\n ", value) for label, value in lines if value)
