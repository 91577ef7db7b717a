"""CSV and TSV files, as spreadsheets in any country save them."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from orchestrator.errors import BadInputError, Problem
from orchestrator.importing.drafts import Setting
from orchestrator.importing.encodings import encoding_of
from orchestrator.importing.headers import key_of
from orchestrator.importing.options import suffix_of
from orchestrator.importing.sheets import HEAD_ROWS, Line, Table, filled, likeliest_header, table_of

# The limit is the process's, and by default lower than that on a case.
csv.field_size_limit(max(csv.field_size_limit(), 4_000_000))

_DECLARATION = re.compile(r'"?sep=([,;\t|])"?[,;\t|]*\s*', re.IGNORECASE)
_AMOUNT = re.compile(
    r"\s*(?:derived: *)?[-+]?(?:[$€£] ?|[A-Z]{3} )?-?([0-9](?:[0-9.,]|\s(?=[0-9]{3}))*)"
    r"(?:\s?[%€£$]| [A-Z]{3})?\s*"
)
_EITHER = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_WITH_COMMA = re.compile(r"(?:[0-9]+|[1-9][0-9]{0,2}(?:[.\s][0-9]{3})+),[0-9]+")
_WITH_POINT = re.compile(r"(?:[0-9]+|[1-9][0-9]{0,2}(?:,[0-9]{3})+)\.[0-9]+")
_GROUPED_BY_POINTS = re.compile(r"[1-9][0-9]{0,2}(?:\.[0-9]{3})+")
_SWAP = str.maketrans(".,", ",.")
_NEVER_NUMBERS = ("id", "tags")


def read_delimited(raw: bytes, setting: Setting) -> Table:
    encoding, guess = encoding_of(setting.path, raw, setting.options.encoding)
    setting.notices += [guess] if guess else []

    def text() -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(raw), encoding)

    declared = _DECLARATION.fullmatch(text().readline(100))

    def lines(delimiter: str, *, padded: bool = False) -> Iterator[Line]:
        reader = csv.reader(text(), delimiter=delimiter, strict=True, skipinitialspace=padded)
        start = 1
        try:
            for cells in reader:
                if start > 1 or not declared:
                    yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            advice = 'a cell that starts with " must end with one, and have any " within it doubled'
            raise setting.error(f"not valid CSV ({error}); {advice}", start) from None

    usual = "\t,;|" if suffix_of(setting.path) == ".tsv" else ",;\t|"
    allowed = setting.options.delimiter or (declared[1] if declared else usual)
    heads = {delimiter: _head(lines(delimiter)) for delimiter in allowed}
    delimiter = max(allowed, key=lambda one: likeliest_header(heads[one], setting)[0])
    header = heads[delimiter][likeliest_header(heads[delimiter], setting)[1]][1] if heads[delimiter] else []
    padded = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])

    def table(reporting_to: Setting) -> Table:
        found = table_of(lines(delimiter, padded=padded), reporting_to, ragged=False)
        return replace(found, lines=row_lines())

    def row_lines() -> Iterator[int]:
        yield from (line for line, _ in table(_unheard(setting)).rows)

    if setting.options.decimal == "point" or (delimiter != ";" and setting.options.decimal is None):
        return table(setting)
    return _with_points(table, setting)


def _unheard(setting: Setting) -> Setting:
    """For an extra pass over the file, whose notices would be given twice."""
    return Setting(setting.path, {}, setting.options, declared_fields=setting.declared_fields)


def _head(lines: Iterator[Line]) -> list[Line]:
    head: list[Line] = []
    # With the wrong delimiter, the quotes do not fit either.
    with suppress(BadInputError):
        for line in islice(filled(lines), HEAD_ROWS):
            head.append(line)
    return head


def _with_points(table: Callable[[Setting], Table], setting: Setting) -> Table:
    """Where semicolons part the cells, commas may be decimal marks."""
    first = table(_unheard(setting))
    # A field that declares its own decimal mark reads its cells as they were typed.
    own = tuple(key_of(name) for name, kind in setting.declared_fields.items() if kind.decimal)
    keys = {header: key_of(header).removesuffix("expected") for header in first.headers}
    headers = [header for header, key in keys.items() if key not in _NEVER_NUMBERS and not _names(key, own)]
    columns = headers if setting.options.decimal else _comma_columns(first, headers, setting)
    whole = table(setting)

    def rows() -> Iterator[tuple[int, dict[str, str] | Problem]]:
        for line, row in whole.rows:
            if isinstance(row, dict):
                row |= {header: _with_point(row[header]) for header in columns}
            yield line, row

    return replace(whole, rows=rows())


def _names(key: str, fields: tuple[str, ...]) -> bool:
    return any(
        re.fullmatch(f"(?:(?:steps.*|expected|outputs?)?(?:fields?)?){re.escape(name)}", key)
        for name in fields
    )


def _with_point(cell: str) -> str:
    amount = _AMOUNT.fullmatch(cell)
    if amount and (_WITH_COMMA.fullmatch(amount[1]) or _GROUPED_BY_POINTS.fullmatch(amount[1])):
        return cell.translate(_SWAP)
    return cell


def _comma_columns(table: Table, headers: list[str], setting: Setting) -> list[str]:
    """A column goes by its own numbers or, if those could be read either way, by the rest of the file."""
    seen: dict[str, dict[str, tuple[int, str]]] = {header: {} for header in headers}
    for line, row in islice(table.rows, setting.most_cases):
        for header in headers:
            if isinstance(row, dict) and (amount := _AMOUNT.fullmatch(row[header])):
                for kind, shape in (("either", _EITHER), ("comma", _WITH_COMMA), ("point", _WITH_POINT)):
                    if shape.fullmatch(amount[1]):
                        seen[header].setdefault(kind, (line, row[header].strip()))
                        break
    in_file = {kind for kinds in seen.values() for kind in kinds} - {"either"}
    columns = []
    for header, kinds in seen.items():
        marks = kinds.keys() - {"either"} or in_file
        if not kinds or marks == {"point"}:
            continue
        line, cell = kinds.get("comma") or kinds["either"]
        if marks != {"comma"} or "," not in cell:
            message = f"in {cell!r} the decimal mark could be the point or the comma"
            raise setting.error(f"{message}; set the option `decimal` to `point` or `comma`", line, header)
        columns.append(header)
        message = f"{header!r} has decimal commas, which are read as points"
        setting.assume(f"{message}; `decimal: point` keeps such cells as they are", line)
    return columns
