"""Where in a source a quote is, by the same leniency with which it was found there."""

import re
from functools import lru_cache

from orchestrator.grading.fields.folding import bare, fold, occurs

# A gap with any marks of a quoted reply, or a character with those that may compose with it.
_UNIT = re.compile(r"(?P<gap>(?:\n(?:[ \t]*>)+|\s)+)|.[\u0300-\u036f\u1160-\u11ff\u3099\u309a\uff9e\uff9f]*")
_fold_unit = lru_cache(maxsize=10_000)(fold)


class Locator:
    def __init__(self, text: str) -> None:
        pieces: list[str] = []
        self._spans: list[tuple[int, int]] = []
        for unit in _UNIT.finditer(text):
            piece = " " if unit["gap"] else _fold_unit(unit[0])
            if piece and not (piece == " " and pieces[-1:] == [" "]):
                pieces.append(piece)
                self._spans += [unit.span()] * len(piece)
        self._folded = "".join(pieces)

    def find(self, quote: str) -> tuple[int, int] | None:
        """The start and end, in the text as it was written, of the first place that says this."""
        for part in (folded := fold(quote), bare(folded)):
            start = self._folded.find(part) if part else -1
            while start >= 0:
                end = start + len(part)
                if occurs(part, self._folded[max(0, start - 2) : end + 2]):
                    return self._spans[start][0], self._spans[end - 1][1]
                start = self._folded.find(part, start + 1)
        return None
