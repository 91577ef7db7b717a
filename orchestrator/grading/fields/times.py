"""Times of day, as a field's value and as a text mentions them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_HOUR, _HALF_DAY, _DAY = 3600, 12 * 3600, 24 * 3600
_PART = "morning|afternoon|evening|tonight|night"
_MERIDIEM = r"[ap]\.?m\b\.?"
_TIME = re.compile(
    rf"(?:\b(?P<early>{_PART}) (?:at )?|\b(?P<cue>at|by|from|until|till|around|about|before|after|between|"
    r"um|las|alle) )?"
    r"(?:(?P<offset>half|(?:a )?quarter|(?<![0-9:.])(?:5|10|20|25|[0-9]{1,2}(?= min)))(?: minutes?)?"
    r"[ -](?P<way>past|after|to|before)[ -]|(?P<half>half ))?"
    r"(?:\b(?P<named>(?:12 )?(?:noon|midday|midnight))\b|"
    r"(?<![0-9:.,/$€£])(?<![a-su-z])(?P<hour>[0-9]{1,2})"
    r"(?:(?P<gap>[:.h時点 ]| oh? (?=[0-9]\b))(?P<minute>[0-5][0-9]|(?<=[oh] )[0-9])"
    r"(?::(?P<second>[0-5][0-9]))?分?)?"
    r"(?![0-9]|[.,/:][0-9])(?P<clock> ?(?:o['\" ]?clock|uhr|uur|heures?|h)\b|[時点])?"
    rf"(?: ?(?P<late>{_MERIDIEM})| (?:(?:in the|at|this) )?(?P<part>{_PART})\b)?)"
)
_RANGE_END = re.compile(
    rf" ?(?:-|to|or|and|until|till) ?[0-9]{{1,2}}(?:[:.][0-9]{{2}})? ?(?:{_MERIDIEM}|uhr|o'clock)"
)
_RANGE_START = re.compile(r"(?:(?:from|between|at) [0-9]{1,2}|[0-9]:[0-9]{2}|[ap]m) ?(?:-|to|or|and) ?\Z")
_OFFSETS = {"half": 30, "quarter": 15, "a quarter": 15}


class Clock(NamedTuple):
    seconds: int
    """Since midnight. With no am or pm, the time is taken as written, on the 24-hour clock."""
    open: bool
    """Whether it could also be twelve hours from that."""

    def possible(self) -> set[int]:
        return {self.seconds, (self.seconds + _HALF_DAY) % _DAY} if self.open else {self.seconds}


def read_time(text: str, *, sure: bool) -> Clock | None:
    """`text` is folded, with its numbers in digits. When it is `sure` to be a time, 7 and 19.30 are."""
    found = _TIME.fullmatch(text)
    if not found or not (sure or _is_marked(found)) or (not sure and _could_be_otherwise(found)):
        return None
    return _clock(found)


def times_in(text: str) -> set[int]:
    return {seconds for clock in _mentions(text) for seconds in clock.possible()}


def _mentions(text: str) -> Iterator[Clock]:
    for found in _TIME.finditer(text):
        before = text[max(found.start() - 16, 0) : found.start()]
        in_range = _RANGE_END.match(text, found.end()) or _RANGE_START.search(before)
        spoken = found["gap"] not in (None, ".") or (found["cue"] and found["cue"] != "about")
        if (_is_marked(found) or spoken or in_range) and (clock := _clock(found)):
            yield clock
        if found["way"] == "to" and found["offset"].isdigit():
            # "10 to 12" is also from ten until twelve.
            yield from _mentions(f"at {found['offset']}, at {text[found.end('way') + 1 : found.end()]}")
        elif found["gap"] == " ":
            # In "March 3 11 am" the two numbers have nothing to do with each other.
            yield from _mentions(text[found.start() : found.end("hour")])
            yield from _mentions(text[found.start("minute") : found.end()])


def _is_marked(found: re.Match[str]) -> bool:
    marks = ("early", "offset", "half", "named", "clock", "late", "part")
    return found["gap"] in (":", "h", "時", "点") or any(found.group(*marks))


def _could_be_otherwise(found: re.Match[str]) -> bool:
    """5 to 10 may be a range, and 2h a length of time."""
    return (found["way"] == "to" and found["offset"].isdigit()) or (found["clock"] or "").strip() == "h"


def _clock(found: re.Match[str]) -> Clock | None:
    if found["named"]:
        hour, is_open = 0 if "midnight" in found["named"] else 12, False
    else:
        hour = int(found["hour"])
        part = found["late"] or found["part"] or found["early"]
        if hour > 24 or (hour > 12 and part and part.startswith(("am", "a.", "morning"))):
            return None
        is_open = not part and 1 <= hour <= 12 and not found["hour"].startswith("0")
        if part and 1 <= hour <= 12:
            hour = hour % 12 + (12 if _is_after_noon(part, hour) else 0)
    minutes = int(found["minute"] or 0) + (30 if found["half"] else 0)
    if offset := found["offset"]:
        minutes += (_OFFSETS.get(offset) or int(offset)) * (1 if found["way"] in ("past", "after") else -1)
    return Clock((hour * _HOUR + minutes * 60 + int(found["second"] or 0)) % _DAY, is_open)


def _is_after_noon(part: str, hour: int) -> bool:
    if part.endswith("night"):
        return 5 <= hour < 12
    return part.startswith(("p", "afternoon", "evening"))
