"""Whether a source supports a value, or holds a quote."""

import re
from decimal import Decimal
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from orchestrator.grading.fields.amounts import Amount, DecimalMark, currencies_in, numbers_in, stands_alone
from orchestrator.grading.fields.dates import DateOrder, Day, dates_in
from orchestrator.grading.fields.folding import bare, dialled, fold, occurs, unaccented, ungrouped, words
from orchestrator.grading.fields.languages import foreign_numbers, han_in_digits
from orchestrator.grading.fields.number_words import in_digits
from orchestrator.grading.fields.readings import Reading
from orchestrator.grading.fields.times import Clock, times_in
from orchestrator.grading.source import Source

_SPOKEN_DIGITS = re.compile(r"(?<=\b[0-9]) (?=[0-9]\b)")


class Support(NamedTuple):
    found: bool
    ambiguous: str | None = None
    """The date in the source that would give the value if it were read in one of its two orders."""


class Evidence:
    """A source, read for each kind of value only when one is first looked for."""

    def __init__(self, source: Source, order: DateOrder | None) -> None:
        self.complete = source.complete
        self._text = fold(source.text)
        self._as_sent = source.as_sent
        self._order = order
        self._numbers: dict[tuple[DecimalMark | None, bool], set[Decimal]] = {}

    def holds(self, quote: str) -> bool | None:
        """None when the words may be in a part of the input that has no text."""
        folded = fold(quote)
        if occurs(folded, self._text) or occurs(bare(folded), self._text):
            return True
        if self._as_sent and occurs(folded, self._folded_as_sent):
            return True
        return False if self.complete else None

    def support(self, value: Reading, mark: DecimalMark | None) -> Support:
        if value.amount:
            return Support(self._has_amount(value.amount, mark))
        if value.clock and not self._has_time(value.folded, value.clock):
            return Support(False)
        if value.days:
            return self._has_date(value, value.days)
        return Support(bool(value.clock) or self._has_text(value.folded))

    def _has_text(self, folded: str) -> bool:
        if occurs(folded, self._text):
            return True
        wanted = words(folded)
        if wanted.strip() and wanted in self._words:
            return True
        if not any(map(str.isdigit, folded)):
            return False
        if occurs(folded, self._digits) or occurs(folded, self._joined):
            return True
        return (digits := dialled(folded)) is not None and occurs(digits, self._ungrouped)

    def _has_time(self, folded: str, clock: Clock) -> bool:
        if not folded.isdigit() and occurs(folded, self._text):
            return True
        return not clock.possible().isdisjoint(self._times)

    def _has_amount(self, amount: Amount, mark: DecimalMark | None) -> bool:
        if amount.currencies and self._currencies and amount.currencies.isdisjoint(self._currencies):
            return False
        ends = (amount.number,) if amount.upto is None else (amount.number, amount.upto)
        return all(
            stands_alone(end, self._text, mark) or end in self._written(mark) or end in self._spoken(mark)
            for end in ends
        )

    def _written(self, mark: DecimalMark | None) -> set[Decimal]:
        if (mark, False) not in self._numbers:
            self._numbers[mark, False] = numbers_in(self._text, mark)
        return self._numbers[mark, False]

    def _spoken(self, mark: DecimalMark | None) -> set[Decimal]:
        if (mark, True) not in self._numbers:
            found = set(map(Decimal, foreign_numbers(self._digits)))
            for text in {self._digits, self._joined} - {self._text}:
                found |= numbers_in(text, mark)
            self._numbers[mark, True] = found
        return self._numbers[mark, True]

    def _has_date(self, value: Reading, days: tuple[Day, ...]) -> Support:
        if any(occurs(spelling, self._text) for spelling in chain([value.folded], days[0].spellings())):
            return Support(True)
        ambiguous = None
        for written, meanings in self._dates:
            if any(day.is_given_by(meaning) for day in days for meaning in meanings):
                if len(meanings) == 1:
                    return Support(True)
                ambiguous = written
        return Support(False, ambiguous)

    @cached_property
    def _words(self) -> str:
        return words(self._text)

    @cached_property
    def _digits(self) -> str:
        return han_in_digits(in_digits(unaccented(self._text)))

    @cached_property
    def _joined(self) -> str:
        return _SPOKEN_DIGITS.sub("", self._digits)

    @cached_property
    def _ungrouped(self) -> str:
        return ungrouped(self._joined)

    @cached_property
    def _folded_as_sent(self) -> str:
        return fold(self._as_sent)

    @cached_property
    def _currencies(self) -> set[str]:
        return currencies_in(self._text)

    @cached_property
    def _times(self) -> set[int]:
        return times_in(self._digits)

    @cached_property
    def _dates(self) -> list[tuple[str, tuple[Day, ...]]]:
        mentions = dates_in(self._digits, self._order)
        return list(dict.fromkeys((written, tuple(days)) for written, days in mentions))
