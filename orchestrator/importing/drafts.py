"""A row on its way to becoming a case, and what its reader may know about the test set around it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from pydantic import BaseModel, ConfigDict

from orchestrator.errors import BadInputError, Problem, TooLargeError, choices
from orchestrator.grading.fields.kinds import FieldType
from orchestrator.importing.encodings import encoding_of
from orchestrator.importing.options import ImportOptions
from orchestrator.versions.views import Notice

Record = dict[str, Any]

MAX_CASES = 100_000
MAX_CASES_WITH_ENVIRONMENT = 10_000
MAX_CASE_BYTES = 1_000_000
CASE_TOO_LARGE = f"a case has at most {MAX_CASE_BYTES:,} bytes"


class LeftOutError(Exception):
    """The row cannot become a case that means what it meant. The rest of the file still can."""


class EmptyFileError(BadInputError):
    """The file has nothing in it, not even a header."""


class Foreign(BaseModel):
    """A part of another tool's file. Its reader accounts for the keys that are not declared."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    @property
    def others(self) -> Record:
        return {
            key: value for key, value in (self.model_extra or {}).items() if value not in (None, "", [], {})
        }


@dataclass(slots=True)
class Draft:
    line: int
    case: Record = field(default_factory=dict)
    """As `cases.jsonl` would have it, but unchecked and perhaps with no id."""
    dropped: list[str] = field(default_factory=list)
    left_out: str | None = None
    problems: tuple[Problem, ...] = ()
    native: bool = False
    """Written in our own format, where a case with nothing to grade is a mistake."""

    def put(self, keys: tuple[str, ...], value: object) -> None:
        holder = self.case
        for key in keys[:-1]:
            holder = holder.setdefault(key, {})
            if not isinstance(holder, dict):
                raise BadInputError.at("is given both whole and in parts", field=".".join(keys[:-1]))
        if isinstance(known := holder.get(keys[-1]), dict) and isinstance(value, dict):
            value = known | value
        elif known is not None:
            raise BadInputError.at("is given twice", field=".".join(keys))
        holder[keys[-1]] = value

    def grade_by(self, grader: Record) -> None:
        self.case.setdefault("expected", {}).setdefault("graders", []).append(grader)


@dataclass
class Setting:
    path: str
    files: Mapping[str, bytes]
    options: ImportOptions = field(default_factory=ImportOptions)
    has_environment: bool = False
    has_shared_graders: bool = False
    declared_fields: Mapping[str, FieldType] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    """About the file as a whole."""
    inlined: set[str] = field(default_factory=set)
    """The text files that became part of an input."""
    guessed_fields: bool = False
    """No header said that it held an expectation."""
    _assumed: set[str] = field(default_factory=set)

    @property
    def most_cases(self) -> int:
        return MAX_CASES_WITH_ENVIRONMENT if self.has_environment else MAX_CASES

    def too_many(self, line: int) -> TooLargeError:
        kind = "a test set with an environment" if self.has_environment else "a test set"
        return TooLargeError.at(f"{kind} has at most {self.most_cases:,} cases", file=self.path, line=line)

    def empty(self) -> EmptyFileError:
        return EmptyFileError.at("has no cases", file=self.path)

    def assume(self, message: str, line: int | None = None) -> None:
        """Say how something was understood, once, at the first place where it came up."""
        if message not in self._assumed:
            self._assumed.add(message)
            self.notices.append(Notice(kind="assumed", message=message, file=self.path, line=line))

    def drop(self, message: str, line: int | None = None) -> None:
        self.notices.append(Notice(kind="dropped", message=message, file=self.path, line=line))

    def error(self, message: str, line: int | None = None, name: str | None = None) -> BadInputError:
        return BadInputError.at(message, file=self.path, line=line, field=name)

    def locate(self, written: str) -> str:
        """The path within the test set of a file that a row names relative to the file of cases."""
        path = PurePosixPath(self.path).parent / written.strip().replace("\\", "/")
        if path.is_absolute() or ".." in path.parts or ":" in str(path):
            raise BadInputError.at(f"{written!r} must be a path within the folder of the cases, with no '..'")
        if str(path) not in self.files:
            raise BadInputError.at(f"there is no file {str(path)!r}; {choices(str(path), self.files)}")
        return str(path)

    def inline(self, path: str) -> str:
        raw = self.files[path]
        encoding, guess = encoding_of(path, raw, None)
        if guess:
            self.notices.append(guess)
        self.inlined.add(path)
        return raw.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
