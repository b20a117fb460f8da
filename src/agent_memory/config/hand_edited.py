"""Cleaning up files that were pasted or edited by hand. Line numbers do not change."""

import re
from pathlib import Path

from agent_memory.decoding import decode

# What word processors, web pages and joined files leave behind.
_TYPOGRAPHY = str.maketrans("“”„\u00a0\u202f\u3000", '"""   ', "\ufeff\u200b\x1a")
_OPENING_FENCE = re.compile(r"\s*(```+|~~~+)[ \t]*([\w.+-]*)[ \t]*\n")
# A string ends with its line here, so that one stray quote cannot make the next line's URL look like a comment.
_STRING_OR_COMMENT = re.compile(
    r'("(?>(?:[^"\\\n]|\\.)*)"?)|(?<![^\s,{\[])(?:(?://|#)[^\n]*|/\*(?>(?:[^*/]|\*(?!/)|/(?!\*))*)\*/)'
)
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?>(?:[^"\\\n]|\\.)*)"?)|,(?=\s*+[}\]])')
_DATA_LANGUAGES = {"json", "jsonc", "jsonl", "ndjson", "csv", "tsv", "md", "markdown"}


def read_config_file(path: Path) -> str:
    """Raises OSError, or InvalidInputError if it is not text."""
    return strip_code_fence(decode(path.read_bytes()).translate(_TYPOGRAPHY))


def strip_code_fence(text: str) -> str:
    """For a file that was copied from a chat or a README with the code fence around it."""
    if not (opening := _OPENING_FENCE.match(text)):
        return text
    body, _, last = text[opening.end() - 1 :].rstrip().rpartition("\n")
    # Markdown may also begin with one block of code and end with another.
    is_one_block = opening[2].lower() in _DATA_LANGUAGES or f"\n{opening[1]}" not in body
    return "\n" * (opening[0].count("\n") - 1) + body + "\n" if last.strip() == opening[1] and is_one_block else text


def strip_json_comments(text: str) -> str:
    """Replace comments and trailing commas with spaces."""
    return _STRING_OR_TRAILING_COMMA.sub(_blanked, _STRING_OR_COMMENT.sub(_blanked, text))


def _blanked(found: re.Match[str]) -> str:
    return found[1] or re.sub(r"[^\n]", " ", found[0])
