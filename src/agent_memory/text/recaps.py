"""Recognising a question about our own recent work, which has no topic to search for."""

import re

from agent_memory.text.prompts import without_filler

_WE = r"(?:we|i|you)"
_WHEN = r"""(?:\ (?:today|yesterday|earlier|recently|lately|previously|before|so\ far|last|here|together|the\ other\ day
    |morning|afternoon|evening|(?:in\ )?(?:the\ |our\ )?(?:last|this|previous|past)\ (?:\w+\ days|\w+)
    |(?:on|in|since)\ (?:the\ )?(?:\w+day|weekend|\d[\w-]*
        |(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*)(?:\ \d\w*)*
    |(?:\w+\ ){1,3}ago))*"""
_RECAP = re.compile(
    rf"""\b(?:(?:remind\ me|pick\ (?:it\ |things\ )?up(?:\ from)?),?\ )?
    (?:(?:where\ )?(?:did\ )?{_WE}(?:\ had|'d)?\ (?:leave|left)\ (?:off|things|it)
    | where\ (?:were|was|are)\ {_WE}(?:\ at)?
    | where\ (?:did\ )?{_WE}\ (?:stop(?:ped)?|get\ to|got\ to)
    | what\ (?:did|have|had|were|was)\ {_WE}\ (?:last\ |just\ )?
        (?:do|done|doing|get\ done|(?:been\ )?work(?:ed|ing)?\ on)
    | (?:recap|summari[sz]e|what\ happened\ in)\ (?:of\ )?(?:the|our|my)\ (?:last|previous)\ session
    ){_WHEN}(?=\s*(?:[,.?!]|please\b|$))""",
    re.IGNORECASE | re.VERBOSE,
)
_MAX_CHARS = 200


def asks_for_recap(prompt: str) -> bool:
    """Only if it asks nothing else."""
    return len(prompt) <= _MAX_CHARS and bool(_RECAP.search(prompt)) and not without_filler(_RECAP.sub("ok", prompt))
