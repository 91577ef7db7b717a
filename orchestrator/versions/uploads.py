"""The checks that every upload passes before anything reads it."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from orchestrator.errors import BadInputError, TooLargeError

MAX_FILES = 2000
MAX_UPLOAD_BYTES = 256 * 1024 * 1024
MAX_PATH_BYTES = 250


def gather(parts: Iterable[tuple[str, bytes]]) -> dict[str, bytes]:
    """The files of an upload, by a relative path that is safe to write under any folder."""
    files: dict[str, bytes] = {}
    size = 0
    for given, content in parts:
        path = _relative(given)
        if path in files:
            raise BadInputError.at("was sent twice", file=path)
        files[path] = content
        size += len(content)
        if len(files) > MAX_FILES:
            raise TooLargeError.at(f"an upload holds at most {MAX_FILES:,} files", file=path)
        if size > MAX_UPLOAD_BYTES:
            raise TooLargeError.at(f"an upload holds at most {MAX_UPLOAD_BYTES >> 20} MB", file=path)
    if not files:
        raise BadInputError.at("no file was sent", field="files")
    for path in files:
        for folder in PurePosixPath(path).parents:
            if str(folder) in files:
                raise BadInputError.at("is both a file and a folder", file=str(folder))
    return files


def _relative(given: str) -> str:
    if not given.isprintable():
        raise BadInputError.at("the path has a control character", file=ascii(given))
    path = PurePosixPath(given.replace("\\", "/"))
    if not path.parts:
        raise BadInputError.at("every file needs a name", field="files")
    if path.is_absolute() or ".." in path.parts or path.parts[0].endswith(":"):
        raise BadInputError.at("the path leaves the folder; it must be relative, with no '..'", file=given)
    if len(str(path).encode()) > MAX_PATH_BYTES:
        raise TooLargeError.at(f"a path has at most {MAX_PATH_BYTES} bytes", file=given[:80] + "...")
    return str(path)
