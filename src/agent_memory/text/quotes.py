"""What a note quotes from the code: names, flags and values."""

import re
from collections.abc import Iterator

# Longest first, so that a part of a quote that is already reported as gone can be skipped.
_PIECES = (
    re.compile(r"`([^`\n]{3,120})`"),
    re.compile(r"(?<![\w-])((?:--?)?[A-Za-z_][\w.-]*(?: = |==?)[\w./:-]*\w)"),
    re.compile(r"""(?<!\w)(?:"([^"\n]{4,80})"|'([^'\n]{4,80})')(?!\w)"""),
)
_NAME = re.compile(
    r"(?<![\w/-])(--[a-z][\w-]*\w|[A-Za-z_]\w{2,}(?=\()|_*[A-Za-z]\w*_\w+|[A-Za-z][a-z\d]+[A-Z]\w*[a-z]\w*)(?![\w/]|\.\w{1,4}\b(?!\())"
)
_NUMBER = re.compile(r"(?<![\w.,#/-])\d+(?:\.\d+)*(?![\d,/-]|\.\d)")
# A short number occurs in any file, so it counts only beside its name.
_DISTINCT_NUMBER = re.compile(r"(?!(?:19|20)\d\d$)\d{4,}|\d+\.\d+\.\d+")
_REMOVAL = re.compile(
    r"\b(?:(?:re)?mov|delet|drop|renam|replac|switch|chang|migrat|revert|split|merg|deprecat|rais|lower|bump|reduc"
    r"|increas|convert|inlin|unused|obsolete|instead|no longer|used to|previous|former|old\b|was\b|were\b|rid\b)|->|→",
    re.IGNORECASE,
)
_MAX_VALUES = 3


def find_quotes(sentence: str) -> Iterator[tuple[str, str]]:
    """Candidates to look for in a file: (code, ""), or (name, number) where the number may be the name's value."""
    for pattern in _PIECES:
        yield from ((found[found.lastindex or 0].removesuffix("()"), "") for found in pattern.finditer(sentence))
    names, numbers = _NAME.findall(sentence), _NUMBER.findall(sentence)[:_MAX_VALUES]
    yield from ((name, "") for name in names)
    yield from ((name, number) for name in names[:_MAX_VALUES] for number in numbers)
    yield from ((number, "") for number in numbers if _DISTINCT_NUMBER.fullmatch(number))


def describes_removal(text: str) -> bool:
    """Whether the text may name code that is gone on purpose, as in "Renamed old_name to new_name"."""
    return _REMOVAL.search(text) is not None
