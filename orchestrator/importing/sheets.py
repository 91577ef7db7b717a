"""A grid of cells as a table: where its header is, and which rows are cases."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from orchestrator.errors import Problem
from orchestrator.importing.cells import restored
from orchestrator.importing.drafts import Setting
from orchestrator.importing.headers import REST, familiarity, name_of

Line = tuple[int, list[str]]
"""The cells of a row, and the line or row number on which it starts."""

MAX_COLUMNS = 1000
HEAD_ROWS = 30


@dataclass(frozen=True)
class Table:
    line: int
    headers: list[str]
    rows: Iterator[tuple[int, dict[str, str] | Problem]]
    lines: Iterable[int] = ()
    """The line of each row, for counting them ahead. A workbook gives none: it is too slow to read twice."""


def filled(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if any(map(str.strip, line[1])))


def likeliest_header(head: list[Line], setting: Setting) -> tuple[tuple[int, int], int]:
    """How much the best of these rows looks like a header, and its index."""
    best, index = (-1, 0), 0
    for at, (number, cells) in enumerate(head):
        if setting.options.header_row not in (None, number):
            continue
        width = sum(bool(cell.strip()) for cell in cells)
        score = (familiarity(cells[:MAX_COLUMNS], setting), width)
        # Below a header, a row of data may happen to hold such words too.
        if score > best and (best[0] < 2 or best[1] < 2):
            best, index = score, at
    return best, index


def table_of(lines: Iterable[Line], setting: Setting, *, ragged: bool) -> Table:
    """Where rows are `ragged` by nature, as in a workbook, a short one is no sign of damage."""
    rows = filled(lines)
    head = list(islice(rows, HEAD_ROWS + min(setting.options.header_row or 0, 1000)))
    if not head:
        raise setting.empty()
    (known, _), index = likeliest_header(head, setting)
    if known < 0:
        raise setting.error(
            "is blank or past the end, so it cannot be the header", setting.options.header_row
        )
    for number, cells in head[:index]:
        setting.drop(f"the row above the header: {' '.join(cells).strip()[:60]!r}", number)
    line, cells = head[index]
    headers = [" ".join(cell.replace("\ufeff", "").split()) for cell in cells]
    if any(headers[MAX_COLUMNS:]):
        raise setting.error(f"a table has at most {MAX_COLUMNS:,} columns", line)
    seen: set[str] = set()
    for header in filter(None, headers):
        if name_of(header) in seen:
            raise setting.error(f"two columns are called {header!r}", line)
        seen.add(name_of(header))
    body = _rows(chain(head[index + 1 :], rows), headers, setting, ragged)
    return Table(line, list(filter(None, headers)), body)


def _rows(
    lines: Iterator[Line], headers: list[str], setting: Setting, ragged: bool
) -> Iterator[tuple[int, dict[str, str] | Problem]]:
    width = max((at + 1 for at, header in enumerate(headers) if header), default=0)
    unnamed = [at for at, header in enumerate(headers) if not header]
    exported = REST in headers
    for number, cells in lines:
        if not ragged and any(map(str.strip, cells[len(headers) :])):
            message = f"has {len(cells)} cells, and the header {len(headers)}; put cells like a,b in quotes"
            yield number, Problem(message=message, file=setting.path, line=number)
            continue
        if len(cells) < width and not ragged:
            setting.assume("a row has fewer cells than the header, so its last ones count as blank", number)
        cells = cells + [""] * (len(headers) - len(cells))
        if all(cell.lstrip("\ufeff").strip() == header for cell, header in zip(cells, headers, strict=False)):
            setting.drop("the header, repeated", number)
            continue
        for at in (*unnamed, *range(len(headers), len(cells))):
            if cells[at].strip():
                setting.drop(f"the cell in column {at + 1}, which has no header", number)
                break
        row = dict(zip(headers, map(restored, cells) if exported else cells, strict=False))
        row.pop("", None)
        yield number, row
