"""The images and PDFs that a case sends to a model."""

import codecs
import hashlib
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from orchestrator.calls.messages import PDF, Attachment, MediaType
from orchestrator.errors import BadInputError, Problem, choices
from orchestrator.providers.image_tokens import image_tokens, pdf_tokens
from orchestrator.shapes import Value
from orchestrator.testsets.media import MAX_PAGES, Found, MediaReader

# Base64 adds a third. Anthropic, which is stricter, takes 10 MB of it for an image and 32 MB in a request.
MAX_IMAGE_BYTES = 7_500_000
MAX_CASE_BYTES = 23_000_000

_ENVIRONMENT = "environment/"
_SIGNATURES: dict[MediaType, re.Pattern[bytes]] = {
    "image/png": re.compile(rb"\x89PNG\r?\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    PDF: re.compile(rb"(\xef\xbb\xbf)?\s{0,1000}%PDF-"),
}
_NOT_TEXT = re.compile(rb"[\0-\x08]")

ATTACHMENT_PATHS = r"\.(pdf|png|jpe?g|gif|webp)$"


class Attached(Value):
    """What a push found out about one case's attachments."""

    files: tuple[Attachment, ...] = ()
    text: str = ""
    readable: bool = True
    """Whether `text` is all that they say: not so for an image or a scan."""


@dataclass(frozen=True)
class _Seen:
    file: Attachment
    found: Found


class Inspector:
    """Looks at each file of a test set once, however many cases attach it."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files
        self._paths = {_plain(path): path for path in files}
        self._reader = MediaReader()
        self._seen: dict[str, _Seen | Problem] = {}

    def attached(self, paths: Sequence[str]) -> Attached:
        """Raises BadInputError for a file that is missing, or that no model would take."""
        results = [self._look_once(path) for path in paths]
        if problems := [result for result in results if isinstance(result, Problem)]:
            raise BadInputError(*problems)
        seen = [result for result in results if isinstance(result, _Seen)]
        if (size := sum(len(self._files[each.file.name]) for each in seen)) > MAX_CASE_BYTES:
            message = (
                f"together they have {_megabytes(size)}, and a request holds {_megabytes(MAX_CASE_BYTES)}"
            )
            raise BadInputError.at(message)
        if (pages := sum(each.found.pages or 1 for each in seen)) > MAX_PAGES:
            raise BadInputError.at(f"together they have {pages} pages, and a request holds {MAX_PAGES}")
        return Attached(
            files=tuple(each.file for each in seen),
            text="\n".join(each.found.text for each in seen if each.found.text).replace("\0", "\ufffd"),
            readable=all(each.found.pages and not each.found.scanned_pages for each in seen),
        )

    def _look_once(self, given: str) -> _Seen | Problem:
        path = given if given in self._files else self._paths.get(_plain(given), given)
        if path not in self._seen:
            try:
                self._seen[path] = self._look(path)
            except BadInputError as error:
                self._seen[path] = error.problems[0].model_copy(update={"file": path})
        return self._seen[path]

    def _look(self, path: str) -> _Seen:
        if _plain(path).startswith(_ENVIRONMENT):
            raise BadInputError.at(f"is inside {_ENVIRONMENT}, which is for the tools alone; move it out")
        if path not in self._files:
            raise BadInputError.at(f"is not among the test set's files; {self._suggestion(path)}")
        raw = self._files[path]
        media_type = _media_type(raw)
        if media_type is None:
            raise BadInputError.at(_why_not(raw))
        if len(raw) > (most := MAX_CASE_BYTES if media_type == PDF else MAX_IMAGE_BYTES):
            raise BadInputError.at(f"has {_megabytes(len(raw))}, and providers take {_megabytes(most)}")
        found = self._reader.read(media_type, raw)
        if found.fault:
            raise BadInputError.at(found.fault)
        if media_type == PDF:
            tokens, plain = pdf_tokens(found.pages, found.scanned_pages, found.text)
        else:
            tokens, plain = image_tokens(found.width, found.height)
        digest = hashlib.sha256(raw).hexdigest()
        file = Attachment(name=path, media_type=media_type, hash=digest, tokens=tokens, plain_tokens=plain)
        return _Seen(file, found)

    def _suggestion(self, wanted: str) -> str:
        usable = [
            path
            for path, raw in self._files.items()
            if _media_type(raw) and not path.startswith(_ENVIRONMENT)
        ]
        if not usable:
            return "push the folder that holds both it and the cases"
        name = PurePosixPath(_plain(wanted)).name.casefold()
        namesake = next((path for path in usable if PurePosixPath(path).name.casefold() == name), None)
        return f"did you mean {namesake!r}?" if namesake else choices(wanted, usable)


def _plain(path: str) -> str:
    """Windows writes other slashes, and macOS an accent as a character of its own."""
    return str(PurePosixPath(unicodedata.normalize("NFC", path.strip()).replace("\\", "/")))


def _media_type(raw: bytes) -> MediaType | None:
    return next((kind for kind, signature in _SIGNATURES.items() if signature.match(raw)), None)


def _why_not(raw: bytes) -> str:
    if not raw:
        return "is empty"
    if raw.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the file itself; run `git lfs pull`"
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or not _NOT_TEXT.search(raw, 0, 4096):
        return "is a text file; put its text in the case's `input`"
    return "is not a PNG, JPEG, GIF, WebP or PDF file; convert it to one"


def _megabytes(size: int) -> str:
    return f"{math.ceil(size / 10**5) / 10:g} MB"
