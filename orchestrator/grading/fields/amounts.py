"""Numbers and sums of money, as a field's value and as a text mentions them."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal, NamedTuple

from orchestrator.grading.fields.number_words import SCALES

DecimalMark = Literal["point", "comma"]

_DOLLARS = "usd cad aud nzd sgd hkd mxn"
_CODES = f"{_DOLLARS} eur gbp jpy cny inr chf sek nok dkk pln czk brl zar krw aed"
_NAMES = {
    "$ dollar dollars bucks": _DOLLARS,
    "us$": "usd",
    "c$ ca$": "cad",
    "a$ au$": "aud",
    "r$": "brl",
    "€ euro euros": "eur",
    "£ pound pounds quid": "gbp",
    "¥": "jpy cny",
    "yen 円": "jpy",
    "yuan rmb 元": "cny",
    "₹ rs rupees": "inr",
    "₩": "krw",
    "kr": "sek nok dkk",
    "francs": "chf",
    "zł": "pln",
} | {code: code for code in _CODES.split()}
_CURRENCIES = {name: frozenset(codes.split()) for names, codes in _NAMES.items() for name in names.split()}
_CURRENCY = "|".join(map(re.escape, sorted(_CURRENCIES, key=len, reverse=True)))
_SCALES = SCALES | {"k": 1000, "grand": 1000, "m": 10**6, "mn": 10**6, "bn": 10**9, "万": 10**4}
_SCALE = "|".join(sorted(_SCALES, key=len, reverse=True))

_POINTED = re.compile(
    r"(?:[1-9][0-9]{0,2}(?:(?:,[0-9]{2})*,[0-9]{3}|(?:[, '][0-9]{3})+)|[0-9]*)(?:\.[0-9]+)?"
)
_COMMAED = re.compile(r"(?:[1-9][0-9]{0,2}(?:[. '][0-9]{3})+|[0-9]+)(?:,[0-9]+)?")
_VALUE = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+]|minus |negative )? ?(?:(?P<before>{_CURRENCY})\.? ?)?(?P<late>-)?"
    r"(?P<digits>\.?[0-9](?:[0-9.,' ]*[0-9])?)(?P<power>e[-+][0-9]{1,3})?(?:[.,]-|st|nd|rd|th)?"
    rf"(?: ?(?P<scale>{_SCALE}))?(?: ?(?P<after>{_CURRENCY})| ?%| percent)?(?P<credit>-| cr)?(?(open)\))"
)
_RANGE = re.compile(r"(?:between |from )?(.*?[0-9].*?) ?(?:-| to | and ) ?(.+)")

_MENTION = re.compile(r"[0-9]++(?:[.,':/][0-9]++)*+")
_SPACED = re.compile(r"(?<![0-9.,])[1-9][0-9]{0,2}(?: [0-9]{3}){1,6}(?:[.,][0-9]+)?(?![0-9])")
_HYPHENATED = re.compile(r"(?<![0-9])[0-9]++(?:-[0-9]++){2,}")
_SIGNED = re.compile(rf"(?:(?<![\w-])-|minus |negative )(?:(?:{_CURRENCY}) ?)?\Z|(?:{_CURRENCY})-\Z")
_BRACKETED = re.compile(rf"(?:\(|- )(?:(?:{_CURRENCY}) ?)?\Z")
_CREDITED = re.compile(r"-(?![\w$€£])| ?cr\b")
_PRICED = re.compile(rf"(?<![a-z])(?:{_CURRENCY})\.? ?-?\Z")
_IN_CODE = re.compile(r"(?:[a-wyz]|[a-z]x)\Z")
_UNIT = re.compile(
    rf"(?![a-z])|(?:st|nd|rd|th|er|x|[kmc]?[gml]|km|lbs?|oz|ft|pcs?|pax|ppl|h|hrs?|mins?|[kmgt]b|kwh?|[ap]m|"
    rf"{_SCALE}|{_CURRENCY})(?![a-z])"
)
_SCALED = re.compile(rf" ?({_SCALE})(?![a-z])")
_PERCENT = re.compile(r" ?(?:%|percent|per cent)")
_WITH_CENTS = re.compile(r" (?:dollar|euro|pound)s? (?:and )?([0-9]{1,2})\b")
_CENTS = re.compile(r" ?(?:cents?|pence|p)\b")
_NAMED = re.compile(rf"(?<![a-z])(?!pounds? of )(?:{_CURRENCY})(?![a-z])|[$€£¥]")
_ENDS_NUMBER = re.compile(r"[.,;!?)]?(?: |\Z)")
_MAX_DIGITS = 60


class Amount(NamedTuple):
    number: Decimal
    currencies: frozenset[str] = frozenset()
    """Those that its symbol or name can mean."""
    upto: Decimal | None = None
    """The other end of a range."""


def read_amount(text: str, mark: DecimalMark | None) -> Amount | None:
    """`text` is folded, with its numbers in digits. `mark` decides only what could be read either way."""
    if amount := _single(text, mark):
        return amount
    ends = _RANGE.fullmatch(text)
    if ends and (low := _single(ends[1], mark)) and (high := _single(ends[2], mark)):
        return Amount(low.number, low.currencies or high.currencies, high.number)
    return None


def marks_of(text: str) -> set[DecimalMark]:
    """The decimal marks under which the digits in this value are a number."""
    found = _VALUE.fullmatch(text)
    return set(_readings(found["digits"])) if found else set()


def numbers_in(text: str, mark: DecimalMark | None) -> set[Decimal]:
    """Every number that the text can be read as giving. Parts of times, dates and codes are none."""
    text = _HYPHENATED.sub(" ", text)
    mentions = (found for pattern in (_MENTION, _SPACED) for found in pattern.finditer(text))
    return {number for found in mentions for number in _mentioned(found, mark)}


def stands_alone(number: Decimal, text: str, mark: DecimalMark | None) -> bool:
    """A quick way to the usual case of `numbers_in`: the number as most people write it, between spaces."""
    if number < 0 or mark == "comma" or abs(number.adjusted()) > _MAX_DIGITS:
        return False
    plain = f"{number:f}"
    cents = (f"{number:,.2f}", f"{number:.2f}") if len(plain.partition(".")[2]) <= 2 else ()
    for spelling in (plain, f"{number:,f}", *cents):
        start = text.find(spelling)
        while start > 0:
            starts = text[start - 1] in " $€£" and not text.endswith(("minus ", "negative "), 0, start)
            if starts and _ENDS_NUMBER.match(text, start + len(spelling)):
                return text[start - 2 : start - 1] != "-"
            start = text.find(spelling, start + 1)
    return False


def currencies_in(text: str) -> set[str]:
    return {code for name in _NAMED.findall(text) for code in _CURRENCIES[name]}


def _single(text: str, mark: DecimalMark | None) -> Amount | None:
    found = _VALUE.fullmatch(text)
    if not found or not (readings := _readings(found["digits"])):
        return None
    currency = _CURRENCIES.get(found["after"] or found["before"], frozenset())
    if found["scale"] == "m" and not currency:
        return None  # As likely metres as millions.
    number = readings.get(mark or "point", next(iter(readings.values())))
    if found["power"]:
        number = Decimal(f"{number:f}{found['power']}")
    if found["scale"]:
        number *= _SCALES[found["scale"]]
    negative = found["open"] or found["late"] or found["credit"] or found["sign"] not in (None, "+")
    return Amount(number.copy_negate() if negative else number, currency)


def _readings(digits: str) -> dict[DecimalMark, Decimal]:
    readings: dict[DecimalMark, Decimal] = {}
    if len(digits) > _MAX_DIGITS:
        return readings
    plain = digits.replace(" ", "").replace("'", "")
    if _POINTED.fullmatch(digits):
        readings["point"] = Decimal(plain.replace(",", ""))
    if _COMMAED.fullmatch(digits):
        readings["comma"] = Decimal(plain.replace(".", "").replace(",", "."))
    return readings


def _mentioned(found: re.Match[str], mark: DecimalMark | None) -> Iterator[Decimal]:
    text, digits = found.string, found[0]
    before = text[max(found.start() - 14, 0) : found.start()]
    priced = bool(_PRICED.search(before))
    if (_IN_CODE.search(before) and not priced) or not _UNIT.match(text, found.end()):
        return
    if before[-2:] in (".", " .", "$.", "-.") and digits.isdigit():
        digits, before = f".{digits}", before[:-1]
    signed = bool(_SIGNED.search(before))
    maybe_signed = signed or bool(_BRACKETED.search(before) or _CREDITED.match(text, found.end()))
    # Invoices write a discount of 50 as -50.00, but a temperature of -5 is not 5.
    unsigned = not signed or priced or digits[-3:-2] in (".", ",")
    for number in _candidates(digits, mark):
        for size in _sizes(number, text, found.end()):
            if maybe_signed:
                yield size.copy_negate()
            if unsigned:
                yield size


def _candidates(digits: str, mark: DecimalMark | None) -> list[Decimal]:
    readings = _readings(digits)
    if not readings:
        listed = digits.split(",") if "," in digits and len(digits) <= _MAX_DIGITS else []
        return [number for part in listed for number in _readings(part).values()]
    if "point" in readings and (mark == "point" or (mark is None and "," in digits)):
        return [readings["point"]]
    return list(readings.values())


def _sizes(number: Decimal, text: str, end: int) -> Iterator[Decimal]:
    yield number
    if scale := _SCALED.match(text, end):
        yield number * _SCALES[scale[1]]
    elif _PERCENT.match(text, end) or _CENTS.match(text, end):
        yield number / 100
    elif cents := _WITH_CENTS.match(text, end):
        yield number + Decimal(cents[1]) / 100
