"""An image that a program sends inline. Its cost is bounded from its header, so no decoder meets it."""

import base64
import hashlib
import struct

from orchestrator.calls.messages import Attachment, MediaType
from orchestrator.providers.image_tokens import image_tokens
from workers.serving.fields import Fields

_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MOST_SEGMENTS = 1000
_MOST_PIXELS_A_SIDE = 65_535


def from_url(part: Fields, name: str) -> Attachment:
    head, comma, encoded = part.need(name, str).partition(",")
    if not (comma and head.startswith("data:") and head.endswith(";base64")):
        part.refuse(name, "a remote image's cost cannot be bounded; send it as a base64 data URL")
    detail = part.only("detail", "auto", "low", "high", "original")
    return from_base64(part, name, encoded, None if detail == "auto" else detail)


def from_base64(part: Fields, name: str, encoded: str, detail: str | None = None) -> Attachment:
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
        media_type, width, height = _measure(data)
    except (ValueError, IndexError, struct.error):
        part.refuse(name, "is not a PNG, JPEG, GIF or WebP image in base64")
    if not (0 < width <= _MOST_PIXELS_A_SIDE and 0 < height <= _MOST_PIXELS_A_SIDE):
        part.refuse(name, f"an image of {width} by {height} pixels cannot be carried by the gateway")
    tokens, plain = image_tokens(width, height)
    digest = hashlib.sha256(data).hexdigest()
    return Attachment(
        name=f"inline.{media_type.partition('/')[2]}",
        media_type=media_type,
        hash=digest,
        tokens=tokens,
        plain_tokens=plain,
        detail=detail,
        data=data,
    )


def _measure(data: bytes) -> tuple[MediaType, int, int]:
    if data.startswith(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"):
        width, height = struct.unpack_from(">II", data, 16)
        return "image/png", width, height
    if data.startswith((b"GIF87a", b"GIF89a")):
        width, height = struct.unpack_from("<HH", data, 6)
        return "image/gif", width, height
    if data.startswith(b"\xff\xd8"):
        return "image/jpeg", *_jpeg_size(data)
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "image/webp", *_webp_size(data)
    raise ValueError("no known signature")


def _jpeg_size(data: bytes) -> tuple[int, int]:
    at = 2
    for _ in range(_MOST_SEGMENTS):
        mark, kind, length = struct.unpack_from(">BBH", data, at)
        if mark != 0xFF or not (kind in (0xFE, 0xFF) or 0xC0 <= kind < 0xD0 or 0xDB <= kind < 0xF0):
            break
        if kind in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", data, at + 5)
            return width, height
        at += 1 if kind == 0xFF else 2 + length
    raise ValueError("no frame")


def _webp_size(data: bytes) -> tuple[int, int]:
    match data[12:16]:
        case b"VP8 ":
            width, height = struct.unpack_from("<HH", data, 26)
            return width & 0x3FFF, height & 0x3FFF
        case b"VP8L":
            (bits,) = struct.unpack_from("<I", data, 21)
            return 1 + (bits & 0x3FFF), 1 + (bits >> 14 & 0x3FFF)
        case b"VP8X":
            wide, high = struct.unpack_from("3s3s", data, 24)
            return 1 + int.from_bytes(wide, "little"), 1 + int.from_bytes(high, "little")
    raise ValueError("no frame")
