"""The encoding of a table or a source text, which spreadsheets and mail programs do not declare."""

import codecs
import re

from orchestrator.documents import marked_encoding
from orchestrator.errors import BadInputError
from orchestrator.versions.views import Notice

_CHUNK = 1 << 20
_UTF8_LETTER = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|\xe2[\x80-\x82][\x80-\xbf]")
_NOT_WESTERN = re.compile(
    rb"[\xc0-\xff]{4}|[\x81\x8d\x8f\x90\x9d]|[a-z][\x87-\x8f\xa3\xa5\xb1\xb3\xb9\xbf][a-z]"
)
"""What other code pages look like when they are read as Windows-1252."""
_ACCENTED = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][A-Za-z\x80-\xff]{0,20}")


def encoding_of(path: str, raw: bytes, given: str | None) -> tuple[str, Notice | None]:
    """An encoding in which the whole file is text, with a notice if it is a guess."""
    known = marked_encoding(raw) or given or _unmarked_utf16(raw)
    if (line := _first_bad_line(raw, known or "utf-8")) is None:
        return known or "utf-8", None
    if known is None and b"\0" not in raw and not (_UTF8_LETTER.search(raw) or _NOT_WESTERN.search(raw)):
        word = _ACCENTED.search(raw)
        assert word, "ASCII is UTF-8"
        message = (
            f"is not UTF-8, and was read as Windows-1252; check that {word[0].decode('cp1252')!r} is right"
        )
        return "cp1252", Notice(kind="assumed", message=message, file=path, line=line)
    if known is None and b"\0" in raw:
        raise BadInputError.at("has a NUL byte, so it is not text", file=path, line=line)
    what = f"is not {known} text" if known else "is not UTF-8 text, and its encoding cannot be told"
    raise BadInputError.at(f"{what}; save it as UTF-8, or give the option `encoding`", file=path, line=line)


def _unmarked_utf16(raw: bytes) -> str | None:
    head = raw[:200]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _first_bad_line(raw: bytes, encoding: str) -> int | None:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    for start in range(0, len(raw), _CHUNK):
        try:
            text = decoder.decode(raw[start : start + _CHUNK], final=start + _CHUNK >= len(raw))
        except UnicodeDecodeError as error:
            return line + error.object[: error.start].count(b"\n")
        except UnicodeError:
            return line
        if "\0" in text:
            return line + text.count("\n", 0, text.index("\0"))
        line += text.count("\n")
    return None
