"""XLSX workbooks, with each cell as the text that was typed into it."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice, repeat
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from orchestrator.errors import BadInputError, TooLargeError, choices
from orchestrator.importing.drafts import CASE_TOO_LARGE, MAX_CASE_BYTES, Setting
from orchestrator.importing.sheets import HEAD_ROWS, Line, Table, filled, likeliest_header, table_of

MAX_UNPACKED_BYTES = 200 << 20
MAX_PART_BYTES = 5 << 20
"""For the parts that are parsed whole, such as the styles."""
MAX_CELLS = 10_000_000

_LAST_ROW = 1_048_576
_KEPT_DIGITS = 15
_STREAMED = re.compile(r"xl/(?:worksheets/[^/]+|sharedStrings\.xml|calcChain\.xml|media/.*)", re.IGNORECASE)
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3}[0-9]{1,7}:[A-Z]{1,3}[0-9]{1,7})"')
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F)_")
_DIGIT_MASK = re.compile(r"0[0 -]*0")
_LITERALS = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]')

warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")


def read_workbook(raw: bytes, setting: Setting) -> Table:
    with _naming_damage(setting):
        archive = zipfile.ZipFile(io.BytesIO(raw))
        _check_size(archive, setting)
        sheet = _choose(_open(raw, values=True), setting)
        has_formulas, merged = _survey(archive, sheet)
        formulas = _open(raw, values=False)[sheet.title] if has_formulas else None
    return table_of(_spread(_lines(sheet, formulas, setting), merged), setting, ragged=True)


def _open(raw: bytes, *, values: bool) -> Any:
    return openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=values, keep_links=False)


@contextmanager
def _naming_damage(setting: Setting) -> Iterator[None]:
    try:
        yield
    except BadInputError:
        raise
    except Exception as error:  # The library has no error of its own: any may come out of a damaged file.
        raise setting.error("cannot be read as a workbook; save it again as XLSX or CSV") from error


def _check_size(archive: zipfile.ZipFile, setting: Setting) -> None:
    """The sizes can be trusted, since reading a part stops at the size that it declares."""
    parts = archive.infolist()
    whole = sum(part.file_size for part in parts if not _STREAMED.fullmatch(part.filename))
    if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES or whole > MAX_PART_BYTES:
        message = (
            f"unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB, "
            f"or {MAX_PART_BYTES >> 20} MB beside its cells; save the sheet as CSV"
        )
        raise TooLargeError.at(message, file=setting.path)


def _choose(book: Any, setting: Setting) -> Any:
    if (wanted := setting.options.sheet) is not None:
        if wanted not in book.sheetnames:
            raise setting.error(f"there is no sheet {wanted!r}; {choices(wanted, book.sheetnames)}")
        return book[wanted]
    scores = {}
    for sheet in book.worksheets:
        sheet.reset_dimensions()
        rows = enumerate(sheet.iter_rows(values_only=True, max_row=1000, max_col=100), start=1)
        texts = ((number, ["" if value is None else str(value) for value in row]) for number, row in rows)
        if head := list(islice(filled(texts), HEAD_ROWS)):
            scores[sheet.title] = min(likeliest_header(head, setting)[0])
    shown = [title for title in scores if book[title].sheet_state == "visible"]
    likely = [title for title in shown if scores[title] > 0] or shown
    if not likely:
        raise setting.empty()
    if len(likely) > 1:
        raise setting.error(
            f"any of the sheets {likely} could hold the cases; name one with the option `sheet`"
        )
    for title in (title for title in scores if title != likely[0]):
        setting.drop(f"the sheet {title!r}: the cases are read from {likely[0]!r}")
    return book[likely[0]]


def _survey(archive: zipfile.ZipFile, sheet: Any) -> tuple[bool, dict[tuple[int, int], int]]:
    """Whether there are formulas, and the last row of each merged range by its first row and column.

    The library's streaming reader tells neither.
    """
    has_formulas, merged, tail = False, {}, b""
    with archive.open(sheet._worksheet_path) as part:
        while chunk := part.read(1 << 20):
            text, tail = tail + chunk, chunk[-100:]
            has_formulas = has_formulas or bool(_FORMULA.search(text))
            for span in _MERGED.findall(text):
                left, top, _, bottom = (edge or 0 for edge in range_boundaries(span.decode()))
                merged[top, left - 1] = bottom
    return has_formulas, merged


def _spread(lines: Iterator[Line], merged: dict[tuple[int, int], int]) -> Iterator[Line]:
    """A cell that is merged down several rows belongs to each of them."""
    running: dict[int, tuple[int, str]] = {}
    for number, cells in lines:
        if merged and any(cells):
            running = {at: held for at, held in running.items() if held[0] >= number}
            for at, (_, text) in running.items():
                cells += [""] * (at + 1 - len(cells))
                cells[at] = text
            running |= {
                at: (merged[number, at], text) for at, text in enumerate(cells) if (number, at) in merged
            }
        yield number, cells


def _lines(sheet: Any, formulas: Any, setting: Setting) -> Iterator[Line]:
    count = 0
    with _naming_damage(setting):
        # Some programs declare a smaller range than they fill.
        for one in filter(None, (sheet, formulas)):
            one.reset_dimensions()
        written = formulas.iter_rows() if formulas else repeat(())
        for number, (row, sources) in enumerate(zip(sheet.iter_rows(), written, strict=False), start=1):
            count += len(row)
            if count > MAX_CELLS or number > _LAST_ROW:
                raise TooLargeError.at(
                    f"a sheet has at most {MAX_CELLS:,} cells", file=setting.path, line=number
                )
            if sum(len(cell.value) for cell in row if isinstance(cell.value, str)) > MAX_CASE_BYTES:
                raise setting.error(CASE_TOO_LARGE, number)
            for cell, source in zip(row, sources, strict=False):
                if source.data_type == "f" and cell.value is None and cell.data_type != "str":
                    message = (
                        "the formula has no stored result; open the workbook in a spreadsheet and save it"
                    )
                    raise setting.error(message, number, source.coordinate)
            yield number, [_text(cell, setting) for cell in row]


def _text(cell: Any, setting: Setting) -> str:
    match value := cell.value:
        case None:
            return ""
        case str() if cell.data_type == "e":
            raise setting.error(f"holds the error {value}", cell.row, cell.coordinate)
        case str():
            text = _ESCAPE.sub(lambda code: chr(int(code[1], 16)), value)
            return text.replace("\r\n", "\n").replace("\r", "\n")
        case bool():
            return str(value).lower()
        case datetime() if value.time() != time() or "h" in _LITERALS.sub("", cell.number_format).lower():
            return f"{value.date()} {_clock(value.time())}"
        case date():
            return value.isoformat()[:10]
        case time():
            return _clock(value)
        case timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if abs(value) >= 10**_KEPT_DIGITS and (
        isinstance(value, float) or not str(abs(value))[_KEPT_DIGITS:].strip("0")
    ):
        message = f"a number keeps only {_KEPT_DIGITS} digits; format the cell as text and type it again"
        raise setting.error(message, cell.row, cell.coordinate)
    return _number(value, cell.number_format or "")


def _clock(moment: time) -> str:
    return moment.isoformat("seconds" if moment.second else "minutes")


def _number(value: float, number_format: str) -> str:
    """With the zeros and the percent sign that its format shows, but never rounded to it."""
    shape = number_format.partition(";")[0]
    number = Decimal(value if isinstance(value, int) else f"{value:.{_KEPT_DIGITS}g}")
    if _DIGIT_MASK.fullmatch(mask := shape.replace("\\", "")) and number >= 0 and number == int(number):
        digits = str(int(number)).zfill(mask.count("0"))
        return mask.replace("0", "{}").format(*digits) if len(digits) == mask.count("0") else digits
    shape = _LITERALS.sub("", shape)
    percent = "%" if "%" in shape else ""
    whole, _, places = format(number.scaleb(2) if percent else number, "f").partition(".")
    shown = re.search(r"\.(0+)(?!0*E)", shape)
    places = places.rstrip("0").ljust(len(shown[1]) if shown else 0, "0")
    return f"{whole}.{places}{percent}" if places else whole + percent
