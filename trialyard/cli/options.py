"""Models made from a command's options, with any problem under the name that the user typed."""

from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from orchestrator.errors import BadInputError, problems_of

M = TypeVar("M", bound=BaseModel)


def from_options(shape: type[M], names: Mapping[str, str] | None = None, /, **values: object) -> M:
    """The key `max_tokens`, at any depth, is the option `--max-tokens`, unless `names` calls it otherwise.

    A problem of the model as a whole is put down to the first value.
    """
    try:
        return shape.model_validate(values)
    except ValidationError as error:
        problem = problems_of(error)[0]
        key = _innermost_key(values, problem.field or "")
        name = (names or {}).get(key, f"--{key.replace('_', '-')}")
        raise BadInputError.at(problem.message, field=name) from None


def _innermost_key(values: Mapping[str, object], field: str) -> str:
    key = next(iter(values))
    within: object = values
    for part in field.split("."):
        if not (isinstance(within, Mapping) and part in within):
            break
        key, within = part, within[part]
    return key
