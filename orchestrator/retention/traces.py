"""Knowing a case's words where nothing ties them to its id: in a file, a notice or a message."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from orchestrator.importing.workbooks import MAX_UNPACKED_BYTES
from orchestrator.retention.views import ERASED

SHORTEST = 12
_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be", "cp1252")


def spellings(phrases: Iterable[str]) -> list[bytes]:
    found = set()
    for phrase in phrases:
        found.add(json.dumps(phrase)[1:-1].encode())
        for encoding in _ENCODINGS:
            with suppress(UnicodeEncodeError):
                found.add(phrase.encode(encoding))
    return sorted(found)


def in_workbook(raw: bytes, spelled: list[bytes]) -> bool:
    room = MAX_UNPACKED_BYTES
    unreadable = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
    with suppress(*unreadable), zipfile.ZipFile(io.BytesIO(raw)) as archive:
        for member in archive.infolist():
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or room <= 0:
                continue
            with archive.open(member) as part:
                content = part.read(room)
            if any(spelling in content for spelling in spelled):
                return True
            room -= len(content)
    return False


def without(value: Any, texts: list[str]) -> Any:
    """A stored message, or JSON that holds some, with these texts blanked out."""
    if isinstance(value, dict):
        return {key: without(item, texts) for key, item in value.items()}
    if isinstance(value, list):
        return [without(item, texts) for item in value]
    for text in texts if isinstance(value, str) else ():
        value = value.replace(text, ERASED)
    return value
