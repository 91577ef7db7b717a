"""The type of a field, as `test-set.yaml` declares it."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any, Self

from pydantic import Field, StrictBool, model_validator

from orchestrator.grading.fields.amounts import DecimalMark
from orchestrator.grading.fields.dates import DateOrder
from orchestrator.grading.fields.readings import Reading, Scalar, TypeName, read
from orchestrator.shapes import Input

_IMPLIED_BY = {"choices": "choice", "items": "list", "fields": "object"}


class FieldType(Input):
    type: TypeName = "any"
    """`any` is inferred, and stays so only if the values are mixed. Each is then read as it looks."""
    derived: StrictBool = False
    """Its values are worked out from the input, so they need not occur in it."""
    choices: tuple[str, ...] = Field(default=(), max_length=1000)
    decimal: DecimalMark | None = None
    items: "FieldType | None" = None
    fields: dict[str, "FieldType"] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"derived": True} if value == "derived" else {"type": value}
        if isinstance(value, list):
            value = {"choices": value}
        if not isinstance(value, dict):
            return value
        if isinstance(choices := value.get("choices"), list):
            value = value | {"choices": [str(one) if isinstance(one, int) else one for one in choices]}
        implied = [kind for key, kind in _IMPLIED_BY.items() if value.get(key)]
        return {"type": implied[0]} | value if implied else value

    @model_validator(mode="after")
    def _check_options_fit(self) -> Self:
        for key, kind in _IMPLIED_BY.items():
            if getattr(self, key) and self.type != kind:
                raise ValueError(f"`{key}` is for the type {kind}, not {self.type}")
        if self.decimal and self.type not in ("any", "number", "money"):
            raise ValueError(f"`decimal` is for numbers and money, not {self.type}")
        return self

    def member(self, name: str) -> "FieldType":
        return self.fields.get(name, ANY)

    @property
    def item(self) -> "FieldType":
        return self.items or ANY

    def read(self, value: Scalar, order: DateOrder | None) -> Reading:
        reading = read(value, self.type, self.decimal, order)
        if reading.blank and self.choice(reading) is not None:
            return reading._replace(blank=False)
        return reading

    def choice(self, value: Reading) -> str | None:
        """The choice that this value is, as it was declared."""
        return _by_key(self.choices).get(value.key) if self.choices else None


@lru_cache(maxsize=256)
def _by_key(choices: tuple[str, ...]) -> dict[Hashable, str]:
    return {read(choice, "choice", None, None).key: choice for choice in choices}


ANY = FieldType()
