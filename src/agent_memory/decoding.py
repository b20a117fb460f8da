"""Bytes as text, however an editor, a shell or a spreadsheet saved them."""

import re

from agent_memory.errors import InvalidInputError

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# No other single-byte code page: given Windows-1250 or 1251 too, chardet reads a short "£5" as "Ł5", "café" as "cafй".
_CODE_PAGES = ("cp1252", "cp932", "gb18030", "big5", "cp949")
# A terminal's log is full of these, which chardet counts as signs of a binary file.
_TERMINAL_CONTROLS = re.compile(rb"[\a\b\x1a\x1b]")


def detect_encoding(data: bytes) -> str:
    """The name of a Python codec. Raises InvalidInputError if the bytes are not text."""
    import chardet

    encoding = chardet.detect(
        _TERMINAL_CONTROLS.sub(b" ", data),
        include_encodings=_UNICODE + _CODE_PAGES,
        max_bytes=len(data) + 1,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise InvalidInputError("This is a binary file, not text. Save or export it as text.")
    return encoding


def decode(data: bytes) -> str:
    """The text, normalized. A damaged character becomes U+FFFD."""
    text = data.decode(detect_encoding(data), "replace")
    # DOS tools end a file with Ctrl-Z, and a CSV writer in text mode on Windows doubles each CR.
    return normalize_text(text.removesuffix("\x1a").replace("\0", "").replace("\r\r\n", "\n"))


def normalize_text(text: str) -> str:
    """Without a byte order mark, and with lines that end in LF."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def sanitize_text(text: str) -> str:
    """For text that a parser or a model made: also without NUL and lone surrogates, which no store takes."""
    paired = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return normalize_text(paired.replace("\0", ""))
