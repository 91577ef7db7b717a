"""Reading what code requires. Only names and versions pass, so an upload cannot steer the installer."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from orchestrator.dependencies.locks import Wanted
from orchestrator.dependencies.pyproject import PYPROJECT, Pyproject
from orchestrator.documents import decode
from orchestrator.errors import BadInputError, Problem, TooLargeError

FILE = "requirements.txt"
MAX_REQUIREMENTS = 500

_MAX_LENGTH = 500
_COMMENT = re.compile(r"(^|\s)#.*")
_HASH = re.compile(r"\s--hash[= ]sha256:([0-9a-f]{64})(?!\S)")
_OPTION = re.compile(r"(?:^|\s)(--[a-z-]{1,30}|-[a-z])")
# pip takes a name with one of these endings for a file.
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|tbz|txz|tlz|tar\.\w+)(\[.*\])?$", re.IGNORECASE)
_BY_NAME = "packages come from the operator's index, by name and version, as in tabulate==0.9.0"


def beside(files: Mapping[str, bytes], references: Iterable[str]) -> list[str]:
    """The files of requirements for each `file.py:function`, from its folder or the nearest above."""
    folders = (PurePosixPath(reference.partition(":")[0]).parents for reference in references)
    return sorted({path for each in folders for path in within(files, each)})


def within(files: Mapping[str, bytes], folders: Sequence[PurePosixPath]) -> list[str]:
    """The first `requirements.txt`, or else the first `pyproject.toml` and the files that it includes."""
    paths = (str(folder / name) for name in (FILE, PYPROJECT) for folder in folders)
    path = next((path for path in paths if path in files), None)
    if path is None or not path.endswith(PYPROJECT):
        return [path] if path else []
    found = [path]
    for name in Pyproject(path, files[path]).included_files():
        found.append(posixpath.normpath(posixpath.join(posixpath.dirname(path), name)))
        if found[-1] not in files:
            raise BadInputError.at(f"takes its dependencies from {name[:200]!r}, which is missing", file=path)
    return found


def read_requirements(path: str, raw: bytes) -> list[Wanted]:
    """Raises BadInputError."""
    wanted, problems = [], []
    is_toml = PurePosixPath(path).name == PYPROJECT
    lines = Pyproject(path, raw).requirements() if is_toml else _logical_lines(decode(path, raw))
    for count, (line, text) in enumerate(lines, start=1):
        if count > MAX_REQUIREMENTS:
            raise TooLargeError.at(f"lists more than {MAX_REQUIREMENTS} packages", file=path, line=line)
        try:
            parsed = _parse(_HASH.sub("", text).strip())
        except ValueError as error:
            problems.append(Problem(message=str(error), file=path, line=line))
            continue
        name, hashes = canonicalize_name(parsed.name), tuple(_HASH.findall(text))
        wanted.append(Wanted(name=name, requirement=str(parsed), sha256=hashes, file=path, line=line))
    if problems:
        raise BadInputError(*problems)
    return wanted


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    parts: list[str] = []
    for number, line in enumerate([*re.split(r"\r\n|\r|\n", text), ""], start=1):
        parts.append(_COMMENT.sub("", line).rstrip())
        if not parts[-1].endswith("\\"):
            if joined := " ".join(part.removesuffix("\\") for part in parts).strip():
                yield number - len(parts) + 1, joined
            parts = []


def _parse(text: str) -> Requirement:
    """No message quotes the line, which may hold a password."""
    if option := _OPTION.search(text):
        raise ValueError(f"the option {option[1]} is not allowed: {_BY_NAME}")
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"a requirement has at most {_MAX_LENGTH} characters")
    if text.startswith(".") or re.search(r"[/\\@]", text) or _ARCHIVE.search(text.partition(";")[0].strip()):
        raise ValueError(f"a URL or a path is not allowed: {_BY_NAME}")
    try:
        if text.replace("\t", " ").isprintable():
            return Requirement(text)
    except (InvalidRequirement, RecursionError):
        pass
    raise ValueError(f"is not a requirement: {_BY_NAME}")
