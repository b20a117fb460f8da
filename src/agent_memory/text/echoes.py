"""Recognising our own replies and the hooks' output in a text, so that what was recalled is not stored again."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from agent_memory.schemas.fence import DATA_NOTICE, FENCE_TAG

# A fenced block of memories. It may be inside JSON, or be cut off at the end.
_BLOCK = re.compile(rf"<{FENCE_TAG}(?: [^<>]{{0,200}})?>.*?(?:</{FENCE_TAG}>|\Z)", re.DOTALL)
_CITATION = re.compile(r"\[Memory (\d{1,18})\]")
_LISTED_ID = re.compile(r"""["']id\\?["']: ?(\d{1,18})\b""")
# What our replies, our hooks and the clients put around the fence.
_WRAPPING = re.compile(
    r"</?(?:system-reminder|[\w-]{0,40}hook[\w-]{0,20})>|^```\w*$|^.{0,80}\bhook\b.{0,40}:[ \t]*$"
    r"|^(?:Weak: even the best|Filters removed \d|Degraded: |No such memory: |The conversation was compacted with ).*",
    re.MULTILINE,
)
_CITATION_LABEL = re.compile(r"\[Memory \d{1,18}\](?: \([^()\n]{0,120}\)| \d{4}-\d\d-\d\d [^|\n]{0,120}\|)?")
_WORD = re.compile(r"\w+")
# Fewer words than this beside recalled text are just an introduction, as in "From memory:".
_MIN_OWN_WORDS = 4
_MAX_CITED = 100


@dataclass(frozen=True, slots=True)
class Echo:
    # What the caller added to the recalled text, if anything.
    own: str
    ids: tuple[int, ...]


def find_echo(text: str) -> Echo | None:
    """None unless the text contains fenced memories or a whole structured reply. Mentioning the fence is not enough."""
    if DATA_NOTICE in text and text.lstrip().startswith(("{", "[")) and "notice" in text:
        return Echo("", cited_ids(text) or tuple(map(int, _LISTED_ID.findall(text)[:_MAX_CITED])))
    if f"<{FENCE_TAG}" not in text:
        return None
    rest = _BLOCK.sub(lambda block: "" if _CITATION.search(block[0]) else block[0], text)
    if rest == text:
        return None
    own = "" if "hookSpecificOutput" in rest else _WRAPPING.sub("", rest).strip()
    return Echo(own if _has_content(own) else "", cited_ids(text))


def cited_ids(text: str) -> tuple[int, ...]:
    return tuple(dict.fromkeys(map(int, _CITATION.findall(text))))[:_MAX_CITED] if "[Memory " in text else ()


def only_quotes(text: str, cited: Mapping[int, str]) -> bool:
    """Whether a text without a fence is just the memories that it cites, as a command's output is."""
    quoted = rest = " ".join(text.split())
    for stored in sorted(cited.values(), key=len, reverse=True):
        rest = rest.replace(" ".join(stored.split()), " ")
    return rest != quoted and not _has_content(_CITATION_LABEL.sub("", rest))


def _has_content(text: str) -> bool:
    words = _WORD.findall(text)
    return len(words) >= _MIN_OWN_WORDS or any(len(word) > 8 and not word.isascii() for word in words)
