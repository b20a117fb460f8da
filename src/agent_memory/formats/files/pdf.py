"""The text of a PDF, each page under a line that names it."""

import io
import logging
from typing import TYPE_CHECKING

from agent_memory import limits
from agent_memory.errors import InvalidInputError
from agent_memory.formats.decoding import well_formed
from agent_memory.formats.files.extracted import Extracted, NothingToLoadError
from agent_memory.text.outline import page_mark

if TYPE_CHECKING:
    from pypdf import PageObject

# A scanner may add a page number or its own name, and nothing else.
_SCAN_CHARS = 30
_PAGES_NAMED = 10
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


def extract_pdf(data: bytes) -> Extracted:
    pages = _pages(data)
    texts: dict[int, str] = {}
    scanned, broken = [], []
    size = 0
    for number, page in enumerate(pages, 1):
        try:
            text = well_formed(page.extract_text()).translate(_LIGATURES).strip()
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
        raise _damaged() if broken or not pages else NothingToLoadError("The PDF holds neither text nor a scan.")
    doubts = [
        broken and f"Damaged pages were left out: {_listed(broken)}.",
        scanned and f"Pages that are pictures were not read: {_listed(scanned)}.",
        b"%%EOF" not in data[-4096:] and "The file is cut off, so pages may be missing.",
    ]
    return Extracted(
        text="".join(f"{page_mark(number)}\n{text}\n\n" for number, text in texts.items()),
        syntax="pages",
        doubt=" ".join(doubt for doubt in doubts if doubt) or None,
        # A model's reading is looser than the PDF's own text, so a cover or a figure is no reason to prefer it.
        media_type="application/pdf" if 2 * len(scanned) > len(pages) or not texts else None,
    )


def _pages(data: bytes) -> "list[PageObject]":
    from pypdf import PdfReader

    # Its warnings quote the file.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        reader = PdfReader(io.BytesIO(data))
        if not reader.is_encrypted or reader.decrypt(""):
            return list(reader.pages)
    except Exception:
        raise _damaged() from None
    raise InvalidInputError("The PDF needs a password. Save a copy without one.")


def _damaged() -> InvalidInputError:
    return InvalidInputError("The PDF is damaged or cut off. Download or export it again.")


def _listed(numbers: list[int]) -> str:
    more = f" and {len(numbers) - _PAGES_NAMED:,} more" if len(numbers) > _PAGES_NAMED else ""
    return ", ".join(map(str, numbers[:_PAGES_NAMED])) + more
