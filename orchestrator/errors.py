"""What the orchestrator raises when it cannot do as asked.

RefusalError
    BadInputError         the request or a file is wrong; says where
        TooLargeError     a documented limit was passed
    UnauthorizedError     no valid token
    ForbiddenError        the token's role is too low
    NotFoundError         no such thing in the caller's project
    ConflictError         right in itself, but not in the present state
    UnavailableError      no worker or database can serve it now
"""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError

MAX_PROBLEMS = 20

M = TypeVar("M", bound=BaseModel)

Complaint = Mapping[str, Any]

_WORDING = {
    "extra_forbidden": "unknown key",
    "missing": "is required",
    "list_type": "must be a list",
    "tuple_type": "must be a list",
    "dict_type": "must be an object",
    "model_type": "must be an object",
    "model_attributes_type": "must be an object",
}
_PATTERNS = (
    ("@", "must be a stored name, or name@version; push a file or folder first"),
    ("[A-Za-z0-9._-]", "a name has up to 100 letters, digits, dots, dashes and underscores"),
    (".py:", "must be a file and a function in it, as in checks.py:check"),
)


class Problem(BaseModel, frozen=True):
    """One thing wrong with an input, and where."""

    message: str
    field: str | None = None
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return ": ".join(part for part in (place, self.field, self.message) if part)


class RefusalError(Exception):
    pass


class BadInputError(RefusalError):
    def __init__(self, *problems: Problem) -> None:
        self.problems = problems[:MAX_PROBLEMS]
        lines = [str(problem) for problem in self.problems]
        if len(problems) > MAX_PROBLEMS:
            lines.append(f"and {len(problems) - MAX_PROBLEMS} more")
        super().__init__("\n".join(lines))

    @classmethod
    def at(
        cls, message: str, *, field: str | None = None, file: str | None = None, line: int | None = None
    ) -> Self:
        return cls(Problem(message=message, field=field, file=file, line=line))


class TooLargeError(BadInputError):
    pass


class UnauthorizedError(RefusalError):
    pass


class ForbiddenError(RefusalError):
    pass


class NotFoundError(RefusalError):
    pass


class ConflictError(RefusalError):
    pass


class UnavailableError(RefusalError):
    pass


def validated(shape: type[M], value: Any, *, file: str | None = None, line: int | None = None) -> M:
    """Raises BadInputError."""
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        raise BadInputError(*problems_of(error, file=file, line=line)) from None


def problems_of(error: ValidationError, *, file: str | None = None, line: int | None = None) -> list[Problem]:
    return [problem_of(item, item["loc"], file=file, line=line) for item in error.errors(include_url=False)]


def problem_of(
    item: Complaint, place: Iterable[int | str], *, file: str | None = None, line: int | None = None
) -> Problem:
    """Reword one of pydantic's complaints. The offending value is left out: it may be a key."""
    message = _WORDING.get(item["type"], item["msg"].removeprefix("Value error, "))
    if item["type"] == "string_pattern_mismatch":
        message = next((words for sign, words in _PATTERNS if sign in item["ctx"]["pattern"]), message)
    return Problem(message=message, field=".".join(map(str, place)) or None, file=file, line=line)


def choices(wanted: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    names = sorted(known)
    if close := difflib.get_close_matches(wanted, names, n=1):
        return f"did you mean {close[0]!r}?"
    if not names:
        return "there are none"
    return "known: " + ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
