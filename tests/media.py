"""Small images and PDFs, made on the spot."""

import io
import zlib

import pypdf
from PIL import Image

SCAN = "q 595 0 0 842 0 0 cm /Picture Do Q "
LOGO = "q 80 0 0 40 30 780 cm /Picture Do Q "


def image(kind="PNG", size=(40, 30), mode="RGB", **options):
    written = io.BytesIO()
    Image.new(mode, size, "white").save(written, kind, **options)
    return written.getvalue()


def printed(text):
    return f"BT /Plain 12 Tf 72 700 Td ({text}) Tj ET "


def pdf(*pages, page_extra=""):
    """Each page is given by its drawing operators."""
    resources = "/Resources <</Font <</Plain 3 0 R>> /XObject <</Picture 4 0 R>>>>"
    kids = " ".join(f"{5 + 2 * at} 0 R" for at in range(len(pages)))
    objects = [
        b"<</Type /Catalog /Pages 2 0 R>>",
        f"<</Type /Pages /Count {len(pages)} /Kids [{kids}]>>".encode(),
        b"<</Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding>>",
        _stream(b"\0", "/Subtype /Image /Width 1 /Height 1 /ColorSpace /DeviceGray /BitsPerComponent 8"),
    ]
    for page in pages:
        place = f"/Parent 2 0 R /MediaBox [0 0 595 842] /Contents {len(objects) + 2} 0 R"
        objects += [
            f"<</Type /Page {place} {resources} {page_extra}>>".encode(),
            _stream(page.encode("cp1252")),
        ]
    whole, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(whole)
        whole += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    trailer = b"trailer\n<</Size %d /Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % (len(objects) + 1, len(whole))
    return whole + table + trailer


def encrypted(raw, password):
    writer, written = pypdf.PdfWriter(clone_from=io.BytesIO(raw)), io.BytesIO()
    writer.encrypt(password, "owner", algorithm="RC4-128")
    writer.write(written)
    return written.getvalue()


def _stream(content, entries=""):
    packed = zlib.compress(content)
    head = f"<<{entries} /Filter /FlateDecode /Length {len(packed)}>>"
    return head.encode() + b"\nstream\n" + packed + b"\nendstream"
