"""Knowing a case's words where nothing ties them to its id: in a file, a notice or a message."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from orchestrator.importing.workbooks import MAX_UNPACKED_BYTES
from orchestrator.retention.views import ERASED
from orchestrator.testsets.cases import Case

SHORTEST = 12
_LONGEST = 80
_MOST_OF_A_CASE = 40
# The characters that CSV, JSON, YAML and XML each write in a way of their own.
_ESCAPED = re.compile(r"[\x00-\x1f\"'\\&<>]")
_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be", "cp1252")


def phrases_of(case: Case) -> list[str]:
    """Stretches of what it says that read the same in any format. A shorter one could be anyone's."""
    said = [case.input, case.customer, case.source_text]
    pieces = {piece.strip()[:_LONGEST] for text in _texts(said) for piece in _ESCAPED.split(text)}
    long_enough = (piece for piece in pieces if len(piece) >= SHORTEST)
    return sorted(long_enough, key=lambda piece: (-len(piece), piece))[:_MOST_OF_A_CASE]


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


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
