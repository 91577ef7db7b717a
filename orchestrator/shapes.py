"""The base classes and field types of the models that cross a boundary."""

from decimal import ROUND_DOWN, Decimal
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    StringConstraints,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

T = TypeVar("T")

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
UNLIMITED = Decimal("Infinity")
"""No money limit. It is written `unlimited`, since null stands for an amount that is unknown."""


class Input(BaseModel):
    """Something a person wrote, in which an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True)


class Value(BaseModel):
    """Something we wrote. Unknown keys are skipped, so an older client reads a newer server."""

    model_config = ConfigDict(frozen=True, serialize_by_alias=True)


def plain_usd(amount: Decimal) -> str:
    """Every digit, at least two places, and never an exponent."""
    if amount == UNLIMITED:
        return "unlimited"
    whole, _, places = format(amount, "f").partition(".")
    return f"{whole}.{places.rstrip('0').ljust(2, '0')}"


def _to_the_nano(amount: Decimal) -> Decimal:
    """Without this, 0E-20000 would be stored, and printed, with all of its places."""
    return amount.quantize(Decimal("1E-9"), ROUND_DOWN)


def _or_unlimited(value: object, as_amount: ValidatorFunctionWrapHandler) -> object:
    if value == "unlimited" or (isinstance(value, Decimal) and value.is_infinite() and value > 0):
        return UNLIMITED
    try:
        return as_amount(value)
    except ValidationError as error:
        if error.errors()[0]["type"] in ("decimal_parsing", "decimal_type", "finite_number"):
            raise ValueError("must be an amount in USD, such as 2.50, or `unlimited`") from None
        raise


Usd = Annotated[Decimal, PlainSerializer(plain_usd, return_type=str, when_used="json")]
Limit = Annotated[Usd, Field(ge=0, le=1_000_000), AfterValidator(_to_the_nano)]
"""An amount of money that a person sets."""
Budget = Annotated[Limit, WrapValidator(_or_unlimited, json_schema_input_type=Limit | Literal["unlimited"])]
"""A limit that a person sets, or `unlimited`."""
Bound = Annotated[Usd, WrapValidator(_or_unlimited)]
"""An amount that nothing may pass, or `unlimited`."""
Name = Annotated[str, StringConstraints(pattern=f"^{NAME_PATTERN}$")]


class Page(Value, Generic[T]):
    items: list[T]
    next_cursor: str | None = None
