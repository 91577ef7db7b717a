"""Dates, as a field's value and as a text mentions them."""

import calendar
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from orchestrator.grading.fields.languages import ENGLISH_MONTHS, MONTHS

DateOrder = Literal["day_first", "month_first"]

_DAY = r"(?:st|nd|rd|th|er|o|\.)?"
_MONTH = r"(?P<month>[a-z]{3,10}+)\.?"
_YEAR = r"(?:(?:,? |,|-|/| de | of )(?P<year>[12][0-9]{3})|(?:-|/| ')(?P<short>[0-9]{2}))?(?![0-9]|:[0-9])"
_UNTIL = r" ?(?:-|to|and|or|&|until|through|bis|au|al) ?(?:the )?"
_START = r"(?<![0-9])(?<![0-9][.:/])"
_YEAR_FIRST = re.compile(
    rf"{_START}(?P<year>[12][0-9]{{3}})(?:[-/.]|[年년] ?)(?P<month>[0-9]{{1,2}}|[a-z]{{3}})(?:[-/.]|[月월] ?)"
    r"(?P<day>[0-9]{1,2})(?![0-9])[日일号]?"
)
_HAN = re.compile(r"(?<![0-9年])(?P<month>[0-9]{1,2})月(?P<day>[0-9]{1,2})[日号]")
_DAY_MONTH = re.compile(
    rf"{_START}(?:(?P<other>[0-9]{{1,2}}){_DAY}{_UNTIL})?(?P<day>[0-9]{{1,2}}){_DAY}"
    rf"(?: day of | of | de |[ /-])?{_MONTH}{_YEAR}"
)
_MONTH_DAY = re.compile(
    rf"\b{_MONTH}(?: the |[ -])?(?P<day>[0-9]{{1,2}})(?:st|nd|rd|th)?"
    rf"(?:{_UNTIL}(?P<other>[0-9]{{1,2}})(?:st|nd|rd|th)?(?! ?[ap]m))?{_YEAR}"
)
_MONTH_YEAR = re.compile(rf"\b{_MONTH},? (?:de |of )?(?P<year>[12][0-9]{{3}})(?![0-9])")
_YEAR_MONTH = re.compile(r"(?<![0-9])(?P<year>(?:19|20)[0-9]{2})-(?P<month>[01][0-9])(?![0-9-])")
_NAMED = (_YEAR_FIRST, _DAY_MONTH, _MONTH_DAY, _MONTH_YEAR, _YEAR_MONTH, _HAN)
_NUMERIC = re.compile(
    rf"{_START}(?<![0-9]{{4}}-)(?P<first>[0-9]{{1,2}})(?P<gap>[-/.])(?P<second>[0-9]{{1,2}})"
    r"(?:(?P=gap)(?:(?P<year>[12][0-9]{3})|(?P<short>[0-9]{2})))?(?![0-9]|[./][0-9])"
)
_LEAD = re.compile(r"\A(?:on )?(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?:the )?")
_LETTERS = re.compile("[a-z]+")
_LEAP_YEAR = 2000
_FIRST_SHORT_YEAR = 1969
"""A year of two digits lies in the hundred years from this one, as in POSIX."""


class Day(NamedTuple):
    year: int | None
    month: int
    day: int | None

    def exists(self) -> bool:
        if not 1 <= self.month <= 12:
            return False
        return (
            self.day is None or 1 <= self.day <= calendar.monthrange(self.year or _LEAP_YEAR, self.month)[1]
        )

    def spellings(self) -> Iterator[str]:
        """The commonest, folded. Looking for these is far quicker than reading every date in a text."""
        if self.year and self.day:
            name = ENGLISH_MONTHS[self.month - 1]
            yield f"{self.year}-{self.month:02}-{self.day:02}"
            for month in (name, name[:3]):
                yield f"{self.day} {month} {self.year}"
                yield f"{month} {self.day}, {self.year}"

    def is_given_by(self, mention: "Day") -> bool:
        """A mention without a year gives the day in any year."""
        same_year = self.year == mention.year or None in (self.year, mention.year)
        return same_year and self.month == mention.month and self.day in (None, mention.day)


def read_date(text: str, order: DateOrder | None, *, sure: bool) -> list[Day] | None:
    """What it can mean: two days if it is ambiguous, and none if there is no such day.

    `text` is folded and unaccented, with its numbers in digits. When it is `sure` to be a date, 3/4 is one.
    """
    text = _LEAD.sub("", text)
    if found := _NUMERIC.fullmatch(text):
        is_plain = found["year"] or (found["short"] and (found["gap"] == "/" or len(text) == len("dd.mm.yy")))
        return _numeric(found, order) if sure or is_plain else None
    for pattern in _NAMED:
        found = pattern.fullmatch(text)
        if found and _month(found) and not found.groupdict().get("other"):
            return list(_named(found))
    return None


def dates_in(text: str, order: DateOrder | None) -> Iterator[tuple[str, list[Day]]]:
    """Each mention as it is written, with what it can mean."""
    has_month = not MONTHS.keys().isdisjoint(_LETTERS.findall(text))
    for pattern in _NAMED if has_month else (_YEAR_FIRST, _YEAR_MONTH, _HAN):
        start = 0
        while found := pattern.search(text, start):
            yield from ((found[0], [day]) for day in _named(found))
            start = found.end() if _month(found) else found.end("month")
    for found in _NUMERIC.finditer(text):
        dotted = found["gap"] == "." and text.startswith(". ", found.end()) and len(found[0]) == len("dd.mm")
        if found["year"] or found["short"] or found["gap"] == "/" or dotted:
            yield found[0], _numeric(found, order)


def _month(found: re.Match[str]) -> int:
    return int(found["month"]) if found["month"].isdigit() else MONTHS.get(found["month"], 0)


def _year(found: re.Match[str]) -> int | None:
    parts = found.groupdict()
    if short := parts.get("short"):
        return _FIRST_SHORT_YEAR + (int(short) - _FIRST_SHORT_YEAR) % 100
    return int(parts["year"]) if parts.get("year") else None


def _named(found: re.Match[str]) -> Iterator[Day]:
    if month := _month(found):
        parts = found.groupdict()
        numbers = [int(parts[name]) for name in ("day", "other") if parts.get(name)]
        days = [Day(_year(found), month, number) for number in numbers] or [Day(_year(found), month, None)]
        yield from filter(Day.exists, days)


def _numeric(found: re.Match[str], order: DateOrder | None) -> list[Day]:
    """The order decides only between two days that both exist."""
    first, second, year = int(found["first"]), int(found["second"]), _year(found)
    days = list(filter(Day.exists, dict.fromkeys([Day(year, second, first), Day(year, first, second)])))
    if order is None:
        return days
    return days[:1] if order == "day_first" else days[-1:]
