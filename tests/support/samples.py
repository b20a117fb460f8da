"""Texts that many tests use, and small files of each kind, made on the spot."""

import io

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject, NumberObject

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(64))
NOTE = "Thumbnails are rendered by Imgproxy and cached for 12 hours."
QUESTION = "How long are thumbnails cached?"
# Assembled, so that no scanner takes this file for a leak.
SECRET = "ghp_" + "k3Vw" * 9
ACCENTED = "Das Café in Zürich öffnet um 7 Uhr – „pünktlich“, für 5 €."
GUIDE = """\
# Shop

The shop sells tea.

## Install

Run the installer once.

### Linux

Unpack it with this:

```sh
# not a heading
tar xf shop.tar

./shop --quiet-start
```

## Backups

The ledger is copied to cold storage every night.
"""
# In place of a page's text: a picture and nothing else.
SCAN = object()


def log(count, special=None):
    special = special or {}
    return "".join(f"line {n}: {special.get(n, 'heartbeat ok')}\n" for n in range(1, count + 1))


def pdf(*pages, password=None):
    writer = PdfWriter()
    for text in pages:
        page = writer.add_blank_page(600, 800)
        content = DecodedStreamObject()
        if text is SCAN:
            picture = DecodedStreamObject()
            picture.set_data(b"\0")
            picture.update(_entries(Subtype="/Image", Width=1, Height=1, BitsPerComponent=8, ColorSpace="/DeviceGray"))
            page.update(_entries(Resources=_entries(XObject=_entries(Scan=writer._add_object(picture)))))
            content.set_data(b"/Scan Do")
        else:
            font = _entries(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica", Encoding="/WinAnsiEncoding")
            page.update(_entries(Resources=_entries(Font=_entries(F1=font))))
            content.set_data(f"BT /F1 12 Tf 50 700 Td ({text}) Tj ET".encode("cp1252"))
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(data := io.BytesIO())
    return data.getvalue()


def _entries(**values):
    typed = {str: NameObject, int: NumberObject}
    return DictionaryObject(
        {NameObject(f"/{key}"): typed.get(type(value), lambda same: same)(value) for key, value in values.items()}
    )
