"""Cutting text to a budget. Tokens are estimated from bytes, since the reader's tokeniser is not known."""

from bisect import bisect_right

# English prose runs at about four bytes a token and code at three; a Chinese character is three bytes and one token.
_BYTES_PER_TOKEN = 3.5
_GAP = " […] "


def count_tokens(text: str) -> int:
    return tokens_in_bytes(len(text.encode(errors="replace")))


def tokens_in_bytes(size: int) -> int:
    return int(size / _BYTES_PER_TOKEN + 0.999)


def clip(text: str, tokens: int) -> str:
    """The longest prefix within the budget, ending on a space if one is near."""
    if count_tokens(text) <= tokens:
        return text
    max_chars = min(len(text), int(max(tokens, 0) * _BYTES_PER_TOKEN))
    end = max(0, bisect_right(range(max_chars + 1), tokens, key=lambda size: count_tokens(text[:size])) - 1)
    space = text.rfind(" ", max(0, end - 30), end + 1)
    return text[: space if space > 0 else end]


def shorten(text: str, chars: int) -> str:
    """Cut out the middle, so that the text has at most `chars` characters."""
    if len(text) <= chars:
        return text
    half = (chars - len(_GAP)) // 2
    return text[:half].rstrip() + _GAP + text[-half:].lstrip()


def first_words(text: str, tokens: int) -> str:
    """The start of the text on one line, with "…" if it is cut."""
    whole = " ".join(text.split())
    start = clip(whole, tokens)
    return whole if start == whole else f"{start.rpartition(' ')[0] or start} …"


def last_words(text: str, tokens: int) -> str:
    return first_words(text[::-1], tokens)[::-1]
