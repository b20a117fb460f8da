"""Extracting a file's text. Line numbers match the file's, except for HTML, PDFs and notebooks."""

import html
import io
import json
import logging
import re
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, cast

from agent_memory import limits
from agent_memory.decoding import decode, encoding_note, encoding_of, sanitize_text
from agent_memory.errors import InvalidInputError
from agent_memory.formats.files import NothingToLoadError
from agent_memory.schemas.base import join_sentences
from agent_memory.text.outline import Syntax, page_mark, syntax_of

if TYPE_CHECKING:
    from pypdf import PageObject

_HEAD_BYTES = 1024
_HTML_START = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html[\s>])", re.I)
_HTML_TITLE = re.compile(r"<title>([^<]+)", re.I)
# An escaped backslash is matched too, so that what follows it is left alone.
_JSON_ESCAPE = re.compile(r"\\\\|\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|\\u[\da-f]{4}", re.I)
_XML_REFERENCE = re.compile(r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&#(\d{1,7});|&#x([\da-fA-F]{1,6});", re.DOTALL)

# The types that Gemini's documentation lists, by how a file of each begins. Extensions mislead: .ts is also video.
# Not the filetype package: it takes a CSV that begins "BMI" for an image, and misses HEIF and some MP3 and MP4 files.
_MEDIA_TYPES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/webp": rb"RIFF....WEBP",
    "image/heic": rb"\0...ftyphe[iv][cx]",
    "image/heif": rb"\0...ftypm(?:if|sf)1",
    "audio/wav": rb"RIFF....WAVE",
    "audio/mp3": rb"ID3[\x02-\x04]\0|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "audio/aac": rb"\xff[\xf0\xf1\xf8\xf9]",
    "audio/aiff": rb"FORM....AIF[FC]",
    "audio/flac": rb"fLaC[\0\x80]",
    "audio/ogg": rb"OggS\0",
    "audio/mp4": rb"\0...ftypM4[AB] ",
    "video/quicktime": rb"\0...(?:ftypqt  |moov|mdat|wide)",
    "video/3gpp": rb"\0...ftyp3g",
    "video/mp4": rb"\0...ftyp(?!avi[fs]|crx )",
    "video/webm": rb"\x1a\x45\xdf\xa3.{0,40}webm",
    "video/avi": rb"RIFF....AVI ",
    "video/mpeg": rb"\0\0\x01[\xba\xb3]",
    "video/x-flv": rb"FLV\x01",
    "video/wmv": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
}
_UNSUPPORTED = {
    "No provider reads this image. Convert it to PNG.": rb"GIF8[79]a|II\*\0|MM\0\*|BM....\0\0\0\0|\0...ftypavi[fs]",
    "No provider reads this video. Convert it to MP4.": rb"\x1a\x45\xdf\xa3",
    "Office files are not read. Export it as PDF, text or CSV.": (
        rb"PK\x03\x04.{26}(?:\[Content_Types\]|_rels/|docProps/|word/|xl/|ppt/|mimetype)|\xd0\xcf\x11\xe0|\{\\rtf1"
    ),
    "It is an archive. Unpack it first.": rb"PK\x03\x04|\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd",
}

# A scanner may add a page number or its own name, and nothing else.
_SCAN_CHARS = 30
_PAGES_NAMED = 10
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


@dataclass(frozen=True, slots=True, kw_only=True)
class Extracted:
    text: str = ""
    syntax: Syntax = "plain"
    # What was left out or may be misread, as a sentence for the user.
    warning: str | None = None
    # Set if a model is needed to read all of it. `text` is then what could be read without one.
    media_type: str | None = None


def extract(name: str, data: bytes, encoding: str | None = None) -> Extracted:
    suffix = PurePath(name).suffix.lower()
    if not data:
        raise NothingToLoadError("It is empty.")
    if _is_pdf(name, data):
        return _from_pdf(data)
    if media_type := _match_signature(_MEDIA_TYPES, data):
        return Extracted(media_type=media_type)
    if reason := _match_signature(_UNSUPPORTED, data):
        raise NothingToLoadError(reason)
    try:
        used = encoding_of(data, encoding)
    except InvalidInputError as error:
        raise error if encoding else NothingToLoadError(str(error)) from None
    text = decode(data, used)
    if text.startswith("version https://git-lfs."):
        raise NothingToLoadError("It is only a Git LFS pointer. Fetch the file with `git lfs pull`.")
    extracted = _from_text(name, suffix, text)
    if not extracted.text or extracted.text.isspace():
        raise NothingToLoadError("It holds no text.")
    return replace(extracted, warning=join_sentences(extracted.warning, encoding_note(used)) or None)


def is_media_or_pdf(name: str, data: bytes) -> bool:
    return _is_pdf(name, data) or _match_signature(_MEDIA_TYPES, data) is not None


def _is_pdf(name: str, data: bytes) -> bool:
    return data.startswith(b"%PDF-") or (name.lower().endswith(".pdf") and b"%PDF-" in data[:_HEAD_BYTES])


def _match_signature(signatures: dict[str, bytes], data: bytes) -> str | None:
    return next((key for key, start in signatures.items() if re.match(start, data, re.DOTALL)), None)


def _from_text(name: str, suffix: str, text: str) -> Extracted:
    warning = "It is not really a PDF, so it was read as text." if suffix == ".pdf" else None
    if suffix in (".html", ".htm", ".xhtml") or (suffix in ("", ".pdf") and _HTML_START.match(text)):
        return _from_html(text, warning)
    if suffix == ".ipynb" and (cells := _notebook_as_markdown(text)) is not None:
        return Extracted(text=cells, syntax="markdown")
    # Escapes would hide words from a search.
    if suffix in (".json", ".jsonl", ".ndjson") and "\\u" in text:
        text = _JSON_ESCAPE.sub(_unescape_json, text)
    elif suffix == ".xml" and "&#" in text:
        text = _XML_REFERENCE.sub(_unescape_xml, text)
    return Extracted(text=text, syntax=syntax_of(name, text), warning=warning)


def _unescape_json(escape: re.Match[str]) -> str:
    return _if_printable(json.loads(f'"{escape[0].lower()}"'), escape[0]) if escape[0][1] == "u" else escape[0]


def _unescape_xml(reference: re.Match[str]) -> str:
    code = int(reference[1]) if reference[1] else int(reference[2] or "0", 16)
    return _if_printable(chr(code), reference[0]) if code <= 0x10FFFF else reference[0]


def _if_printable(letter: str, escape: str) -> str:
    """Only such letters can be unescaped without changing what the file means."""
    return letter if letter.isprintable() and not letter.isascii() else escape


def _from_html(page: str, warning: str | None) -> Extracted:
    """Not markdownify: it fails on a few hundred unclosed tags, which old pages have."""
    from html_to_markdown import ConversionError, ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        extract_metadata=False,
        compact_tables=True,
        exclude_selectors=["svg"],
        inline_data_media="alt_text_only",
        hidden_content="reachable",
        # Marks of emphasis inside a word would hide it from a search.
        strip_tags=["b", "strong", "i", "em", "mark"],
        # Its guess at which parts are only navigation could drop content.
        preprocessing=PreprocessingOptions(enabled=False),
    )
    try:
        result = convert(page, options, cast(Any, _LinkVisitor()))
    except ConversionError:
        raise InvalidInputError("Its HTML is too broken to read. Rename it to .txt to load it as it is.") from None
    if result.warnings:
        warning = "Parts of its HTML are too broken to read, and were left out. Rename it to .txt to load it as it is."
    title = " ".join(html.unescape(found[1]).split()) if (found := _HTML_TITLE.search(page)) else ""
    text = (f"# {title}\n\n" if title else "") + (result.content or "")
    return Extracted(text=sanitize_text(text), syntax="markdown", warning=warning)


class _LinkVisitor:
    def visit_link(self, _context: object, href: str, text: str, _title: object) -> dict[str, str]:
        """A link within the site keeps only its words, without the permalink sign that ends many headings."""
        return (
            {"type": "continue"} if href.startswith("http") else {"type": "custom", "output": text.strip("¶§🔗\u200b")}
        )


def _notebook_as_markdown(text: str) -> str | None:
    """Its prose, its code and the text of its outputs. None if it is not a Jupyter notebook."""
    try:
        parts = [part for cell in json.loads(text)["cells"] for part in _cell_blocks(cell)]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return sanitize_text("\n\n".join(part for part in parts if part.strip()))


def _cell_blocks(cell: dict[str, Any]) -> list[str]:
    source = "".join(cell["source"])
    if cell["cell_type"] != "code":
        return [source]
    blocks = [source, *map(_cell_output, cell.get("outputs", ()))]
    return [_code_block(block) for block in blocks if block.strip()]


def _cell_output(output: dict[str, Any]) -> str:
    if "ename" in output:
        return f"{output['ename']}: {output.get('evalue', '')}"
    return "".join(output.get("text") or output.get("data", {}).get("text/plain", ""))


def _code_block(code: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return "\n".join((fence, code.strip("\n").rstrip(), fence))


def _from_pdf(data: bytes) -> Extracted:
    """Each page's text, under a line that names the page."""
    pages = _pdf_pages(data)
    texts: dict[int, str] = {}
    scanned, broken = [], []
    size = 0
    for number, page in enumerate(pages, 1):
        try:
            text = sanitize_text(page.extract_text()).translate(_LIGATURES).strip()
            if len(text) < _SCAN_CHARS and len(page.images):
                scanned.append(number)
        except Exception:
            # A damaged page fails with whatever the parser trips over.
            broken.append(number)
            continue
        if text:
            texts[number] = text
        if (size := size + len(text)) > limits.DOCUMENT_BYTES:
            raise InvalidInputError(f"Its text is over the limit of {limits.DOCUMENT_BYTES >> 20} MB. Split it.")
    if not texts and not scanned:
        raise _damaged_pdf() if broken or not pages else NothingToLoadError("The PDF holds neither text nor a scan.")
    warnings = [
        broken and f"Damaged pages were left out: {_page_list(broken)}.",
        scanned and f"Pages that are pictures were not read: {_page_list(scanned)}.",
        b"%%EOF" not in data[-4096:] and "The file is cut off, so pages may be missing.",
    ]
    return Extracted(
        text="".join(f"{page_mark(number)}\n{text}\n\n" for number, text in texts.items()),
        syntax="pages",
        warning=" ".join(warning for warning in warnings if warning) or None,
        # A model's transcript is less exact than the PDF's own text, so use it only if most pages are scans.
        media_type="application/pdf" if 2 * len(scanned) > len(pages) or not texts else None,
    )


def _pdf_pages(data: bytes) -> "list[PageObject]":
    from pypdf import PdfReader

    # Its warnings quote the file.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        reader = PdfReader(io.BytesIO(data))
        if not reader.is_encrypted or reader.decrypt(""):
            return list(reader.pages)
    except Exception:
        raise _damaged_pdf() from None
    raise InvalidInputError("The PDF needs a password. Save a copy without one.")


def _damaged_pdf() -> InvalidInputError:
    return InvalidInputError("The PDF is damaged or cut off. Download or export it again.")


def _page_list(numbers: list[int]) -> str:
    more = f" and {len(numbers) - _PAGES_NAMED:,} more" if len(numbers) > _PAGES_NAMED else ""
    return ", ".join(map(str, numbers[:_PAGES_NAMED])) + more
