"""What the form of a text says, apart from its topic: who speaks, whether it asks, whether it tells a time."""

from dataclasses import dataclass

import regex

from agent_memory.text.dates import mentions_time
from agent_memory.text.terms import fold

# "Ana: ...", "[10:32] Ana Silva: ...", "**Ana** (lead): ...", "user: ...".
_LABEL = regex.compile(
    r"\s*(?:[\[(][^\])\n]{1,40}[\])]\s*)?[*@<]*(\p{L}[\p{L}.'’-]{1,24}(?: \p{Lu}[\p{L}.'’-]{0,24}){0,2})[*>]*"
    r"(?: \([^)\n]{1,40}\))?(?::\**\s|：)"
)
_QUESTION_MARK = regex.compile(r"\w\?+!*(?![\w.?=:])|？")


@dataclass(frozen=True, slots=True)
class Features:
    # The folded words of the label that the text opens with, separated by spaces.
    subject: str = ""
    asks: bool = False
    dated: bool = False


def find_subject(text: str) -> str:
    label = _LABEL.match(text)
    return " ".join(map(fold, label[1].split())) if label else ""


def find_features(text: str) -> Features:
    return Features(find_subject(text), bool(_QUESTION_MARK.search(text)), mentions_time(text))
