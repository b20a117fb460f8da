"""From a file's bytes to its text. Only HTML, PDFs and notebooks get other lines than they have on disk."""

import json
import re
from pathlib import PurePath

from agent_memory.errors import InvalidInputError
from agent_memory.formats.decoding import Decoded, decode_with_doubt
from agent_memory.formats.files.extracted import Extracted, NothingToLoadError
from agent_memory.formats.files.html import html_as_markdown
from agent_memory.formats.files.media import media_type_of, refuse_unread_kinds
from agent_memory.formats.files.notebooks import notebook_as_markdown
from agent_memory.formats.files.pdf import extract_pdf
from agent_memory.text.outline import syntax_of

_HEAD_BYTES = 1024
_DECLARED = re.compile(
    rb"""(?:<\?xml[^>]*encoding|<meta[^>]*charset|^#.*coding)\s*[=:]\s*["']?([\w.-]{1,40})""", re.I | re.M
)
_PAGE = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html[\s>])", re.I)
# An escaped backslash is matched too, so that what follows it is left alone.
_JSON_ESCAPE = re.compile(r"\\\\|\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|\\u[\da-f]{4}", re.I)
_XML_REFERENCE = re.compile(r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&#(\d{1,7});|&#x([\da-fA-F]{1,6});", re.DOTALL)


def extract(name: str, data: bytes) -> Extracted:
    suffix = PurePath(name).suffix.lower()
    if not data:
        raise NothingToLoadError("It is empty.")
    if data.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in data[:_HEAD_BYTES]):
        return extract_pdf(data)
    if media_type := media_type_of(data):
        return Extracted(media_type=media_type)
    refuse_unread_kinds(data)
    decoded = _decoded(data)
    if decoded.text.startswith("version https://git-lfs."):
        raise NothingToLoadError("It is only a Git LFS pointer. Fetch the file with `git lfs pull`.")
    extracted = _converted(name, suffix, decoded)
    if not extracted.text or extracted.text.isspace():
        raise NothingToLoadError("It holds no text.")
    return extracted


def _decoded(data: bytes) -> Decoded:
    declared = _DECLARED.search(data, 0, _HEAD_BYTES)
    try:
        return decode_with_doubt(data, declared[1].decode() if declared else None)
    except InvalidInputError as error:
        raise NothingToLoadError(str(error)) from None


def _converted(name: str, suffix: str, decoded: Decoded) -> Extracted:
    text, doubt = decoded.text, decoded.doubt
    if suffix == ".pdf":
        doubt = doubt or "It is named as a PDF but is none, and was read as text."
    if suffix in (".html", ".htm", ".xhtml") or (suffix in ("", ".pdf") and _PAGE.match(text)):
        return Extracted(text=html_as_markdown(text), syntax="markdown", doubt=doubt)
    if suffix == ".ipynb" and (cells := notebook_as_markdown(text)) is not None:
        return Extracted(text=cells, syntax="markdown", doubt=doubt)
    # Escapes would hide words from a search.
    if suffix in (".json", ".jsonl", ".ndjson") and "\\u" in text:
        text = _JSON_ESCAPE.sub(_json_letter, text)
    elif suffix == ".xml" and "&#" in text:
        text = _XML_REFERENCE.sub(_xml_letter, text)
    return Extracted(text=text, syntax=syntax_of(name, text), doubt=doubt)


def _json_letter(escape: re.Match[str]) -> str:
    return _if_plain(json.loads(f'"{escape[0].lower()}"'), escape[0]) if escape[0][1] == "u" else escape[0]


def _xml_letter(reference: re.Match[str]) -> str:
    code = int(reference[1]) if reference[1] else int(reference[2] or "0", 16)
    return _if_plain(chr(code), reference[0]) if code <= 0x10FFFF else reference[0]


def _if_plain(letter: str, escape: str) -> str:
    """The file means the same with such a letter written out."""
    return letter if letter.isprintable() and not letter.isascii() else escape
