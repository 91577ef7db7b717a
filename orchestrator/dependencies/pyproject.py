"""The requirements in a `pyproject.toml`: those of PEP 621, or else those in Poetry's own table."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pydantic import Field, ValidationError

from orchestrator.documents import decode, unix_line_ends
from orchestrator.errors import BadInputError, problems_of
from orchestrator.shapes import Value

PYPROJECT = "pyproject.toml"

_ELSEWHERE = {"git", "path", "url", "file", "workspace"}
_NAME = re.compile(r"\s*([\w.-]*)")
_CONSTRAINT = re.compile(r"\s*(\^|~=|~|===?|=|!=|<=?|>=?)?\s*([^\s,]+)")


class _Project(Value):
    dependencies: list[str] | None = None
    dynamic: list[str] = []


class _Constraint(Value):
    version: str = "*"
    extras: list[str] = []
    optional: bool = False
    python: str = "*"
    platform: str = ""
    markers: str = ""


class _Poetry(Value):
    dependencies: dict[str, Any] = {}


class _Uv(Value):
    sources: dict[str, dict[str, Any] | list[dict[str, Any]]] = {}


class _Files(Value):
    file: str | list[str] = []


class _Dynamic(Value):
    dependencies: _Files = _Files()


class _Setuptools(Value):
    dynamic: _Dynamic = _Dynamic()


class _Tools(Value):
    poetry: _Poetry = _Poetry()
    uv: _Uv = _Uv()
    setuptools: _Setuptools = _Setuptools()


class _Document(Value):
    project: _Project = _Project()
    tools: _Tools = Field(default=_Tools(), alias="tool")


class Pyproject:
    """Optional dependencies and those for development are left out, as `pip install .` leaves them."""

    def __init__(self, path: str, raw: bytes) -> None:
        """Raises BadInputError."""
        self._path = path
        self._text = unix_line_ends(decode(path, raw))
        try:
            self._document = _Document.model_validate(tomllib.loads(self._text))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise BadInputError.at(f"not valid TOML: {error}", file=path) from None
        except ValidationError as error:
            raise BadInputError(*problems_of(error, file=path)) from None

    def included_files(self) -> list[str]:
        """The files of requirements that setuptools is told to read, from this one's folder."""
        named = self._document.tools.setuptools.dynamic.dependencies.file
        is_dynamic = "dependencies" in self._document.project.dynamic
        return ([named] if isinstance(named, str) else named) if is_dynamic else []

    def requirements(self) -> Iterator[tuple[int, str]]:
        """Each as a `requirements.txt` would have it, with its line. Raises BadInputError."""
        tools, listed = self._document.tools, self._document.project.dependencies
        sources = {canonicalize_name(name): source for name, source in tools.uv.sources.items()}
        sources |= {canonicalize_name(name): source for name, source in tools.poetry.dependencies.items()}
        for text in listed or ():
            name = _NAME.findall(text)[0]
            line = self._line_of(rf"""["']\s*{re.escape(name)}(?![\w.-])""", r"^\s*dependencies\s*=")
            self._require_from_index(name, sources.get(canonicalize_name(name)), line)
            yield line, text
        for name, given in () if listed else tools.poetry.dependencies.items():
            line = self._line_of(
                rf"""(^|\.)\s*["']?{re.escape(name)}["']?\s*[=.\]]""", r"poetry\.dependencies"
            )
            for option in _listed(given) if name.lower() != "python" else ():
                try:
                    constraint = _Constraint.model_validate(
                        {"version": option} if isinstance(option, str) else option
                    )
                    if not constraint.optional:
                        self._require_from_index(name, option, line)
                        yield line, _as_requirement(name, constraint)
                except (ValidationError, InvalidVersion):
                    message = f'the constraint on {name[:100]} is not one of Poetry\'s, such as "^1.2"'
                    raise BadInputError.at(message, file=self._path, line=line) from None

    def _require_from_index(self, name: str, source: object, line: int) -> None:
        """The index may well have somebody else's package of that name."""
        if any(isinstance(option, dict) and _ELSEWHERE & option.keys() for option in _listed(source)):
            message = (
                f"{name[:100]} comes from a URL or a path, and packages come from the operator's index; "
                "list what to install in a requirements.txt, which is then read instead"
            )
            raise BadInputError.at(message, file=self._path, line=line)

    def _line_of(self, pattern: str, after: str) -> int:
        """The parser keeps no places."""
        start = found.start() if (found := re.search(after, self._text, re.MULTILINE)) else 0
        match = re.compile(pattern, re.MULTILINE).search(self._text, start)
        return self._text.count("\n", 0, match.end() if match else start) + 1


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_requirement(name: str, given: _Constraint) -> str:
    extras = f"[{','.join(given.extras)}]" if given.extras else ""
    # A requirement has no "or", and the last alternative is by custom the newest.
    versions = ",".join(operator + version for operator, version in _alternatives(given.version)[-1])
    pythons = [" and ".join(map(_python_marker, each)) for each in _alternatives(given.python)]
    markers = [
        " or ".join(pythons) if all(pythons) else "",
        given.platform and f'sys_platform == "{given.platform}"',
        given.markers,
    ]
    marker = " and ".join(f"({each})" for each in markers if each)
    return name + extras + versions + (f"; {marker}" if marker else "")


def _python_marker(bound: tuple[str, str]) -> str:
    operator, version = bound
    return f'{"python_full_version" if version.count(".") > 1 else "python_version"} {operator} "{version}"'


def _alternatives(constraint: str) -> list[list[tuple[str, str]]]:
    return [
        [bound for found in _CONSTRAINT.findall(alternative) for bound in _bounds(*found)]
        for alternative in re.split(r"\|\|?", constraint)
    ]


def _bounds(operator: str, version: str) -> list[tuple[str, str]]:
    version = re.sub(r"(\.[xX*])+$", ".*", version)
    if version == "*":
        return []
    if operator not in ("^", "~"):
        return [("==" if operator in ("", "=") else operator, version)]
    lowest = Version(version.removesuffix(".*"))
    release = lowest.release
    # A caret holds the first number that is not zero. A tilde holds the first two.
    nonzero = next((at for at, number in enumerate(release) if number), len(release) - 1)
    held = nonzero if operator == "^" else min(1, len(release) - 1)
    return [(">=", str(lowest)), ("<", ".".join(map(str, (*release[:held], release[held] + 1))))]
