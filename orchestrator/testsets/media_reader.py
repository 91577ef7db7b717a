"""The child process that opens images and PDFs. A few bytes of either can cost a parser gigabytes or hours.

It reads `MEDIA_TYPE SIZE`, a line break and so many bytes, answers with a line of JSON, and waits for more.
"""

import io
import json
import logging
import resource
import signal
import sys
import unicodedata
from collections.abc import Iterator
from typing import Any

import pypdf
from PIL import Image

_PAINTING = frozenset({b"f", b"F", b"f*", b"B", b"B*", b"b", b"b*", b"S", b"s", b"Tj", b"TJ"})
_PLACING = frozenset({b"Do", b"INLINE IMAGE"})
# A logo or a signature covers less of a page than this, and a pasted table or a scan more.
_PICTURED_SHARE = 0.15
_GARBLED_SHARE = 0.1


class _UnfitError(Exception):
    pass


def serve(limits: dict[str, int]) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (limits["memory"], limits["memory"]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    logging.disable()
    print("ready", flush=True)
    while header := sys.stdin.buffer.readline():
        media_type, size = header.decode().split()
        raw = sys.stdin.buffer.read(int(size))
        # Unhandled, this signal ends the process, even inside a decoder and after the parent has gone.
        signal.setitimer(signal.ITIMER_PROF, limits["seconds"])
        print(json.dumps(_found(media_type, raw, limits)), flush=True)


def _found(media_type: str, raw: bytes, limits: dict[str, int]) -> dict[str, object]:
    kind = media_type.partition("/")[2].upper()
    try:
        return _pdf(raw, limits) if kind == "PDF" else _image(raw, kind, limits)
    except _UnfitError as error:
        return {"fault": str(error)}
    except (MemoryError, pypdf.errors.LimitReachedError):
        return {"fault": "takes too much memory to read"}
    except Exception:  # on a damaged file, both libraries raise errors of any class
        return {"fault": f"is a broken or incomplete {kind} file; save it again"}


def _image(raw: bytes, kind: str, limits: dict[str, int]) -> dict[str, object]:
    Image.MAX_IMAGE_PIXELS = None
    with Image.open(io.BytesIO(raw), formats=[kind]) as image:
        width, height = image.size
        side, pixels = limits["side"], limits["pixels"]
        if max(width, height) > side or width * height > pixels:
            most = f"{side:,} a side and {pixels // 10**6} million in all"
            raise _UnfitError(f"is {width:,} by {height:,} pixels, and models take {most}; scale it down")
        if kind == "GIF" and getattr(image, "is_animated", False):
            raise _UnfitError("is an animated GIF, which not every provider takes; save one frame")
        # Decoding shows whether the file is whole. A JPEG can be decoded at an eighth of its size.
        image.draft(None, (1, 1))
        image.load()
    return {"width": width, "height": height}


def _pdf(raw: bytes, limits: dict[str, int]) -> dict[str, object]:
    try:
        reader = pypdf.PdfReader(io.BytesIO(raw))
    except pypdf.errors.DependencyError:
        reader = None  # only a cipher needs another library this early
    if reader is None or reader.is_encrypted:
        raise _UnfitError("is an encrypted PDF, which providers refuse; save a copy with no password")
    if not 0 < len(reader.pages) <= limits["pages"]:
        raise _UnfitError(f"has {len(reader.pages):,} pages, and a PDF must have 1 to {limits['pages']}")
    pages = [_page(page) for page in reader.pages]
    text = "\n".join(text for text, _ in pages if text)
    if len(text) > limits["characters"]:
        raise _UnfitError(f"holds more than {limits['characters']:,} characters of text")
    return {"pages": len(pages), "scanned_pages": sum(scanned for _, scanned in pages), "text": text}


def _page(page: pypdf.PageObject) -> tuple[str, bool]:
    """Its text, and whether it may show words that are not in that text."""
    pictured, is_marked = 0.0, False

    def note(operator: bytes, _operands: object, matrix: list[float], _text_matrix: object) -> None:
        nonlocal pictured, is_marked
        is_marked = is_marked or operator in _PAINTING or operator in _PLACING
        if operator in _PLACING:
            # An image is a unit square, which the matrix stretches to its size on the page.
            pictured += abs(matrix[0] * matrix[3] - matrix[1] * matrix[2])

    printed = page.extract_text(visitor_operand_before=note).strip()
    garbled = sum(map(_is_garbled, printed))
    is_scanned = (
        (is_marked and not printed)
        or pictured > _PICTURED_SHARE * abs(page.mediabox.width * page.mediabox.height)
        or garbled > _GARBLED_SHARE * len(printed)
    )
    return "\n".join(filter(None, [printed, *_filled_in(page)])), is_scanned


def _is_garbled(char: str) -> bool:
    """What a font yields when it does not say which letters its shapes are."""
    return char == "\ufffd" or (not char.isspace() and unicodedata.category(char) in ("Cc", "Co", "Cs", "Cn"))


def _filled_in(page: pypdf.PageObject) -> Iterator[str]:
    """What was typed into a form's fields, or onto the page, is kept apart from the page's own text."""
    annotations: Any = page.annotations
    for reference in annotations if isinstance(annotations, list) else ():
        if isinstance(note := reference.get_object(), pypdf.generic.DictionaryObject):
            typed = note.get_inherited("/Contents" if note.get("/Subtype") == "/FreeText" else "/V")
            if isinstance(typed, pypdf.generic.TextStringObject):
                yield str(typed)
