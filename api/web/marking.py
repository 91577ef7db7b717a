"""Text cut into pieces, some of which a page highlights. The template escapes each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from api.web.formats import as_json, as_text
from orchestrator.grading.fields.locating import Locator
from orchestrator.grading.fields.marks import FieldMark

_LONGEST_SOURCE = 200_000
_TOKEN = re.compile(r"\w+(?:[.,:]\d+)*|\s+|.")
_LEAST_ALIKE = 0.4
_MOST_TOKENS = 1000


class Piece(NamedTuple):
    text: str
    marked: bool = False
    fields: tuple[str, ...] = ()
    """Those that quote it."""
    starts: tuple[int, ...] = ()
    """The positions, among the marks, of those whose quote starts here."""


@dataclass(frozen=True)
class Quoted:
    pieces: list[Piece]
    located: set[int]
    left_off: int
    """Characters at the end of a very long source."""


def contrast(expected: object, actual: object) -> tuple[list[Piece], list[Piece]]:
    """Both as text, with the words that differ marked. If most do, marks would say nothing."""
    # Beside a number or a null, text needs its quotation marks.
    write = as_text if type(expected) is type(actual) else partial(as_json, indent=2)
    texts = write(expected), write(actual)
    left, right = map(_TOKEN.findall, texts)
    plain = [Piece(texts[0])], [Piece(texts[1])]
    if max(len(left), len(right)) > _MOST_TOKENS:
        return plain
    matcher = SequenceMatcher(str.isspace, left, right)
    if matcher.ratio() < _LEAST_ALIKE:
        return plain
    edits = matcher.get_opcodes()
    return (
        [Piece("".join(left[a:b]), kind != "equal") for kind, a, b, _, _ in edits if a < b],
        [Piece("".join(right[a:b]), kind != "equal") for kind, _, _, a, b in edits if a < b],
    )


def quoted(source: str, marks: Sequence[FieldMark]) -> Quoted:
    text = source[:_LONGEST_SOURCE]
    locator = Locator(text)
    spans = {
        position: span
        for position, mark in enumerate(marks)
        if mark.quote and mark.quote_found is not False and (span := locator.find(mark.quote))
    }
    pieces = []
    for start, end in pairwise(sorted({0, len(text)}.union(*spans.values()))):
        over = [position for position, (first, last) in spans.items() if first <= start < last]
        fields = tuple(dict.fromkeys(marks[position].field for position in over))
        starts = tuple(position for position in over if spans[position][0] == start)
        pieces.append(Piece(text[start:end], bool(over), fields, starts))
    return Quoted(pieces, set(spans), len(source) - len(text))
