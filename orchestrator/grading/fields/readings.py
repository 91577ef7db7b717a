"""What a single value means, as its field's type reads it."""

import re
from collections.abc import Hashable
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

from orchestrator.grading.fields.amounts import Amount, DecimalMark, read_amount
from orchestrator.grading.fields.dates import DateOrder, Day, read_date
from orchestrator.grading.fields.folding import bare, fold, text_key, unaccented
from orchestrator.grading.fields.number_words import in_digits
from orchestrator.grading.fields.times import Clock, read_time

Scalar = str | int | float | bool
TypeName = Literal["any", "text", "number", "money", "date", "time", "boolean", "choice", "list", "object"]

_BLANK = re.compile(
    r"-{0,3}|\?|n[/.]a|null|none|nil|unknown|\(blank\)|tb[cd]|unspecified|"
    r"not (?:applicable|available|found|given|known|mentioned|provided|specified|stated)"
)
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_DECLARED_TRUTHS = (
    _TRUTHS
    | dict.fromkeys(("y", "t", "1", "wahr", "ja", "vrai", "oui", "verdadero", "sí"), True)
    | dict.fromkeys(("n", "f", "0", "falsch", "nein", "faux", "non", "falso"), False)
)
_CODE = re.compile(r"0[0-9]|\+[0-9 ]{8}|\([0-9]+\)\Z|[0-9]+-[0-9]+\Z")
"""Digits that are more likely an identifier than a quantity."""
_DATE_AND_TIME = re.compile(
    r"(.+?)(?:(?<=[0-9])t|,? at |,? )([0-9]{1,2}(?::[0-9]{2}){1,2}(?: ?[ap]m)?|[0-9]{1,2} ?[ap]m)"
    r"(?:\.[0-9]+)? ?(z|utc|[-+][0-9]{2}:?[0-9]{2})?"
)
_PLAIN_NUMBER = re.compile(r"(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[1-9][0-9]*)(?:\.[0-9]+)?")
_DIGIT = re.compile("[0-9]|noon|midday|midnight")
_CHOICE_GAP = re.compile(r"(?<=\w)[_-](?=\w)")
_COUNT_WORD = re.compile(r"(?<=[0-9]) ?(?:pcs?|pieces?|units?|items?)\Z")
_LONGEST_TYPED = 100


class Reading(NamedTuple):
    folded: str
    key: Hashable
    """Equal for values that mean the same, but for a currency that only one of them gives."""
    blank: bool = False
    truth: bool | None = None
    amount: Amount | None = None
    days: tuple[Day, ...] | None = None
    """Two if the date is ambiguous, and none if there is no such day."""
    clock: Clock | None = None

    def same(self, other: "Reading") -> bool:
        if self.key != other.key:
            return False
        if self.amount and other.amount and self.amount.currencies and other.amount.currencies:
            return not self.amount.currencies.isdisjoint(other.amount.currencies)
        return True


def read(value: Scalar, kind: TypeName, mark: DecimalMark | None, order: DateOrder | None) -> Reading:
    """A value that is not of its field's type, such as the date "next Tuesday", is read as text."""
    if isinstance(value, float):
        # Sums in binary leave noise in the last places: 19.990000000000002.
        value, mark = repr(float(f"{value:.15g}") if value % 1 else value).removesuffix(".0"), "point"
    text = str(value)
    return _read(text, kind, mark, order) if len(text) <= _LONGEST_TYPED else _as_text(fold(text))


@lru_cache(maxsize=8192)
def _read(text: str, kind: TypeName, mark: DecimalMark | None, order: DateOrder | None) -> Reading:
    folded = fold(text)
    plain = bare(folded)
    if kind == "choice":
        return Reading(folded, _CHOICE_GAP.sub(" ", text_key(folded)), bool(_BLANK.fullmatch(plain)))
    if _BLANK.fullmatch(plain):
        return Reading(folded, None, blank=True)
    if kind == "text":
        return _as_text(folded)
    truth = (_DECLARED_TRUTHS if kind == "boolean" else _TRUTHS).get(plain)
    if truth is not None:
        return Reading(folded, ("truth", truth), truth=truth)
    if kind in ("number", "money", "any") and _PLAIN_NUMBER.fullmatch(plain) and mark != "comma":
        number = Decimal(plain.replace(",", ""))
        return Reading(folded, (number, None), amount=Amount(number))
    digits = in_digits(plain)
    if not _DIGIT.search(digits):
        return _as_text(folded)
    is_number = kind in ("number", "money") or (kind == "any" and not _CODE.match(plain))
    if is_number and (amount := read_amount(_COUNT_WORD.sub("", digits), mark)):
        return Reading(folded, (amount.number, amount.upto), amount=amount)
    if kind in ("date", "any") and (dated := _as_date(folded, unaccented(digits), order, kind == "date")):
        return dated
    if kind in ("time", "any") and (clock := read_time(digits, sure=kind == "time")):
        return Reading(folded, ("time", clock.seconds), clock=clock)
    return _as_text(folded)


def _as_text(folded: str) -> Reading:
    return Reading(folded, text_key(folded), blank=not folded)


def _as_date(folded: str, digits: str, order: DateOrder | None, sure: bool) -> Reading | None:
    days, clock, zone = read_date(digits, order, sure=sure), None, None
    if days is None and (both := _DATE_AND_TIME.fullmatch(digits)):
        clock = read_time(both[2], sure=True)
        days = read_date(both[1], order, sure=sure) if clock else None
        zone = both[3] and both[3].replace(":", "").replace("utc", "z").replace("+0000", "z")
    if days is None or not (days or sure):
        return None
    # Spreadsheets and databases write a plain date as its midnight.
    clock, zone = (clock, zone) if clock and clock.seconds else (None, None)
    key = (*days, clock and clock.seconds, zone) if days else text_key(folded)
    return Reading(folded, key, days=tuple(days), clock=clock)
