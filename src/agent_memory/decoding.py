"""Decoding text files in any encoding, and cleaning up pasted or hand-edited ones without moving a line."""

import codecs
import re
from pathlib import Path

from agent_memory.errors import InvalidInputError

_USUAL = re.compile(r"utf|cp(125|9|437|850|858)|iso8859|mac-roman|koi8|euc|shift|gb|big5")
# A terminal's log is full of these, which chardet counts as signs of a binary file.
_TERMINAL_CONTROLS = re.compile(rb"[\a\b\x1a\x1b]")
# What word processors, web pages and joined files leave behind.
_TYPOGRAPHY = str.maketrans("“”„\u00a0\u202f\u3000", '"""   ', "\ufeff\u200b\x1a")
_OPENING_FENCE = re.compile(r"\s*(```+|~~~+)[ \t]*([\w.+-]*)[ \t]*\n")
# A string ends with its line here, so that one stray quote cannot make the next line's URL look like a comment.
_STRING_OR_COMMENT = re.compile(
    r'("(?>(?:[^"\\\n]|\\.)*)"?)|(?<![^\s,{\[])(?:(?://|#)[^\n]*|/\*(?>(?:[^*/]|\*(?!/)|/(?!\*))*)\*/)'
)
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?>(?:[^"\\\n]|\\.)*)"?)|,(?=\s*+[}\]])')
_DATA_LANGUAGES = {"json", "jsonc", "jsonl", "ndjson", "csv", "tsv", "md", "markdown"}


def detect_encoding(data: bytes) -> str:
    """The name of a Python codec. Raises InvalidInputError if the bytes are not text."""
    import chardet

    sample = _TERMINAL_CONTROLS.sub(b" ", data)
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(data) + 1,
        compat_names=False,
        prefer_superset=True,
        # These would turn plain ASCII, such as "+ZeVnLIqe-" in a key, into other letters.
        exclude_encodings=("utf-7", "hz"),
    )
    best = max(guesses, key=lambda guess: guess["confidence"] + _head_start(guess["encoding"] or ""))
    if best["encoding"] is None:
        raise InvalidInputError("This is a binary file, not text. Save or export it as text.")
    return "ascii" if data.isascii() and best["encoding"] == "cp1252" else best["encoding"]


def _head_start(encoding: str) -> float:
    """One "€" or curly quote in English text fits many code pages about as well, so the usual ones win a near tie.

    Steps of 0.04 misread the fewest one-line gettext messages in 15 languages.
    """
    return 0.08 if encoding == "cp1252" else 0.04 if _USUAL.match(encoding) else 0


def codec_name(encoding: str) -> str:
    """Python's name for an encoding that the user named."""
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InvalidInputError(f"{encoding!r} is not a known encoding. Name one such as utf-8 or cp1251.") from None
    return codecs.lookup(encoding).name


def encoding_of(data: bytes, chosen: str | None = None) -> str:
    """The user's choice, which must fit the bytes, or else the detected encoding."""
    if chosen is None:
        return detect_encoding(data)
    try:
        data.decode(encoding := codec_name(chosen))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(f"Line {line:,} is not valid {chosen}. Pass another --encoding, or none.") from None
    return encoding


def encoding_note(encoding: str) -> str | None:
    """Code pages can be mistaken for one another, so a report names the one that was used."""
    if encoding.startswith(("ascii", "utf-8", "utf-16", "utf-32")):
        return None
    return f"The text was read as {encoding}. If letters look wrong, `import` and `load` take another --encoding."


def decode(data: bytes, encoding: str | None = None) -> str:
    """The text, normalized. A damaged character becomes U+FFFD."""
    text = data.decode(encoding or detect_encoding(data), "replace")
    # DOS tools end a file with Ctrl-Z, and a CSV writer in text mode on Windows doubles each CR.
    return normalize_text(text.removesuffix("\x1a").replace("\0", "").replace("\r\r\n", "\n"))


def normalize_text(text: str) -> str:
    """Without a byte order mark, and with lines that end in LF."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def sanitize_text(text: str) -> str:
    """For text that a parser or a model made: also without NUL and lone surrogates, which no store takes."""
    paired = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return normalize_text(paired.replace("\0", ""))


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
