"""Leaving out what a user has put between <private> and </private>."""

import re


def split_private(text: str) -> tuple[str, list[str]]:
    """The rest of the text, and the private pieces. They may be nested, and one that is not closed runs to the end."""
    if "<" not in text:
        return text, []
    public: list[str] = []
    private: list[str] = []
    depth = 0
    # The pieces between the tags alternate with each tag's slash.
    pieces = re.split(r"(?i)<(/?)private\s*>", text)
    for slash, piece in zip(("/", *pieces[1::2]), pieces[::2], strict=True):
        depth = max(depth + (-1 if slash else 1), 0)
        (private if depth else public).append(piece)
    return "".join(public), private


def without_private(text: str) -> str:
    return split_private(text)[0]
