"""Recognising a question about our own recent work, which has no topic to search for."""

import re

_WE = r"(?:we|i|you)"
_RECAP = re.compile(
    rf"""\b(?:{_WE}(?:\ had|'d)?\ (?:leave|left)\ (?:off|things|it)
    | where\ (?:were|was|are)\ {_WE}\ ?(?:at)?\W*$
    | where\ (?:did\ )?{_WE}\ (?:stop(?:ped)?|get\ to|got\ to)\W*(?:last\ time|yesterday)?\W*$
    | what\ (?:did|have|had|were|was)\ {_WE}\ (?:last\ |just\ )?
        (?:do|done|doing|get\ done|(?:been\ )?work(?:ed|ing)?\ on)
        (?:\ (?!(?:about|with|for|to|when|after|before)\b)\w+){{0,4}}\W*$
    | (?:recap|summari[sz]e|what\ happened\ in)\ (?:of\ )?(?:the|our|my)\ (?:last|previous)\ session)""",
    re.IGNORECASE | re.VERBOSE,
)
# A longer prompt has a task of its own.
_MAX_CHARS = 200


def asks_for_recap(prompt: str) -> bool:
    return len(prompt) <= _MAX_CHARS and _RECAP.search(prompt) is not None
