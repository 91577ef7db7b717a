"""Rows as the text of a file, in pieces."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Literal

from orchestrator.importing.cells import defused
from orchestrator.text import dump_json, mend

ExportFormat = Literal["csv", "jsonl"]
Row = Mapping[str, object]

_ROWS_A_PIECE = 200


def as_json_lines(rows: Iterable[Row]) -> Iterator[str]:
    lines = (dump_json(row) + "\n" for row in rows)
    while piece := "".join(islice(lines, _ROWS_A_PIECE)):
        yield piece


def as_csv(headers: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    """The byte-order mark tells Excel that it is UTF-8."""
    yield "\ufeff" + _lines([headers])
    cells = ([row.get(header) for header in headers] for row in rows)
    while piece := _lines(islice(cells, _ROWS_A_PIECE)):
        yield piece


def _lines(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    # All are quoted, or a spreadsheet that splits at semicolons would find a formula inside a cell.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> str:
    text = "" if value is None else value if isinstance(value, str) else dump_json(value)
    return defused(mend(text).replace("\0", "\ufffd"))
