"""Telling a case's own words from what it shares with others, such as a system prompt or a form's heading."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import sqlalchemy as sa

from orchestrator.retention.gaps import NOT_ERASED
from orchestrator.retention.traces import SHORTEST
from orchestrator.testsets.cases import Case
from orchestrator.testsets.tables import cases
from orchestrator.text import digest, dump_json

_LONGEST = 80
_MOST_OF_A_CASE = 40
_MANY = 3
# The characters that CSV, JSON, YAML and XML each write in a way of their own.
_ESCAPED = re.compile(r"[\x00-\x1f\"'\\&<>]")


def own_phrases(db: sa.Connection, rows: list[Any]) -> list[str]:
    """Given its rows of `cases`, oldest first. Each wording is set beside the newest version that has it."""
    by_wording = {digest(_said(Case.model_validate(row.body))): row for row in rows}
    verdicts: dict[str, bool] = {}
    found: set[str] = set()
    for row in sorted(by_wording.values(), key=lambda row: -row.number):
        found.update(islice(_Comparison(db, row, verdicts).own(), _MOST_OF_A_CASE))
    return sorted(found, key=_longest_first)


class _Comparison:
    """Of the case with the others of one version. A copy or two of it do not make its words common."""

    def __init__(self, db: sa.Connection, row: Any, verdicts: dict[str, bool]) -> None:
        self._db, self._verdicts = db, verdicts
        self._case = Case.model_validate(row.body)
        self._others = sa.select(cases.c.body).where(
            cases.c.version_id == row.version_id, cases.c.case_id != row.case_id, NOT_ERASED
        )

    def own(self) -> Iterator[str]:
        said = _said(self._case)
        texts = {leaf: False for leaf in _leaves(said, system=False) if isinstance(leaf, str)}
        # Only beside other system messages can one be seen to say something of this case alone.
        if any(any(_leaves(_said(one), system=True)) for one in self._strangers(self._having("system"))):
            texts = {leaf: True for leaf in _leaves(said, system=True) if isinstance(leaf, str)} | texts
        pieces = {text: _pieces(text) for text in texts}
        unmatched = {text for text in texts if pieces[text]}
        every = ((piece, text) for text in texts for piece in pieces[text])
        seen = set()
        for piece, text in sorted(every, key=lambda pair: _longest_first(pair[0])):
            # A long line may start with a template, and end with what is the case's own.
            own = (one for one in (piece[:_LONGEST], piece) if self._is_own(one, system=texts[text]))
            if phrase := next(own, None):
                unmatched.discard(text)
                if phrase not in seen:
                    seen.add(phrase)
                    yield phrase
        # What a template was filled with may be too short to stand alone. Postgres cannot look for a NUL.
        for text in sorted(unmatched):
            if "\0" not in text and self._is_own(text.strip(), system=texts[text]):
                yield text.strip()

    def _is_own(self, phrase: str, *, system: bool) -> bool:
        if phrase not in self._verdicts:
            self._verdicts[phrase] = not self._is_common(phrase, system=system)
        return self._verdicts[phrase]

    def _is_common(self, phrase: str, *, system: bool) -> bool:
        having = self._having(phrase)
        if len(having) == _MANY:
            return True
        if not self._strangers(having):
            return False
        return system or not self._strangers(self._some(~_has(phrase)))

    def _having(self, phrase: str) -> list[Case]:
        return self._some(_has(phrase))

    def _some(self, which: sa.ColumnElement[bool]) -> list[Case]:
        bodies = self._db.scalars(self._others.where(which).limit(_MANY))
        return [Case.model_validate(body) for body in bodies]

    def _strangers(self, others: list[Case]) -> list[Case]:
        return [other for other in others if not _is_copy(self._case, other)]


def _has(phrase: str) -> sa.ColumnElement[bool]:
    return sa.func.strpos(sa.cast(cases.c.body, sa.Text), dump_json(phrase)[1:-1]) > 0


def _is_copy(one: Case, other: Case) -> bool:
    """System messages aside, one says all that the other does, of the same files and state."""
    told = ("\0".join(map(str, _leaves(_said(case), system=False))) for case in (one, other))
    shorter, longer = sorted(told, key=len)
    is_alike = len(shorter) >= SHORTEST and shorter in longer
    return is_alike and (one.attachments, one.setup) == (other.attachments, other.setup)


def _said(case: Case) -> list[Any]:
    return [case.input, case.customer, case.source_text]


def _leaves(value: Any, *, system: bool) -> Iterator[Any]:
    """The texts and numbers of its system messages, or all the others."""
    if isinstance(value, dict) and value.get("role") == "system":
        yield from _leaves(value.get("content"), system=False) if system else ()
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item, system=system)
    elif value is not None and not system:
        yield value


def _pieces(text: str) -> set[str]:
    """Stretches that read the same in any format. A shorter one could be anyone's."""
    return {piece for piece in map(str.strip, _ESCAPED.split(text)) if len(piece) >= SHORTEST}


def _longest_first(phrase: str) -> tuple[int, str]:
    return -len(phrase), phrase
