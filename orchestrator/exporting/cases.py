"""The cases of a version, in a file that gives the same cases when it is pushed again."""

import re
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.errors import BadInputError
from orchestrator.exporting.formats import ExportFormat, as_csv, as_json_lines
from orchestrator.importing import cells
from orchestrator.importing.headers import REST, name_of
from orchestrator.retention.gaps import NOT_ERASED
from orchestrator.testsets.tables import cases
from orchestrator.text import dump_json
from orchestrator.versions import store as versions
from orchestrator.versions.views import Notice

_CASES_AT_ONCE = 200
_MOST_FIELD_COLUMNS = 200
_FIELD = "fields."
_ALTERED_BY_CSV = re.compile("[\0\r]")


def export_cases(engine: sa.Engine, caller: Caller, reference: str, as_format: ExportFormat) -> Iterator[str]:
    """A refusal is raised here, before the first piece is asked for."""
    with engine.connect() as db:
        version_id = versions.find(db, caller, "test_set", reference).id
    if as_format == "jsonl":
        return as_json_lines(_bodies(engine, caller, version_id))
    headers = headers_for(_bodies(engine, caller, version_id))
    return as_csv(headers, (row_of(body, headers) for body in _bodies(engine, caller, version_id)))


def export_notices(
    engine: sa.Engine, caller: Caller, reference: str, as_format: ExportFormat
) -> Iterator[str]:
    with engine.connect() as db:
        rows = map(Notice.model_dump, versions.all_notices(db, caller, "test_set", reference))
    return as_json_lines(rows) if as_format == "jsonl" else as_csv([*Notice.model_fields], rows)


def headers_for(bodies: Iterator[dict[str, Any]]) -> list[str]:
    keys = {"id", "input"}
    fields: dict[str, None] = {}
    for body in bodies:
        keys.update(body, body["expected"])
        for name in body["expected"].get("fields", ()):
            # Any other name would come back from a header in another spelling, or nested.
            if len(fields) < _MOST_FIELD_COLUMNS and re.fullmatch(r"[a-z][a-z0-9_]{0,60}", name):
                fields[_FIELD + name_of(name)] = None
    order = ("id", "input", "customer", "answer", *fields, "tags", "origin", "holdout")
    return [*(header for header in order if header in keys or header in fields), REST]


def row_of(body: dict[str, Any], headers: list[str]) -> dict[str, str]:
    """Each part goes into a cell of its own only if it would be read back from there unchanged."""
    expected = dict(body["expected"])
    fields = dict(expected.pop("fields", {}))
    rest, row = dict(body), {}
    for header in headers[:-1]:
        holder = fields if header.startswith(_FIELD) else expected if header == "answer" else rest
        name = header.removeprefix(_FIELD)
        if name in holder and (cell := _cell(header, holder[name])) is not None:
            row[header] = cell
            del holder[name]
        elif holder is fields:
            row[header] = cells.NOT_GRADED
    rest["expected"] = expected | ({"fields": fields} if fields else {})
    rest = {key: value for key, value in rest.items() if value != {}}
    return row | {REST: dump_json(rest) if rest else ""}


def _cell(header: str, value: Any) -> str | None:
    cell = _spelled(header, value)
    if _ALTERED_BY_CSV.search(cell) or cell.strip().lower() == cells.NOT_GRADED:
        return None
    try:
        return cell if dump_json(_read_back(header, cell)) == dump_json(value) else None
    except BadInputError:
        return None


def _spelled(header: str, value: Any) -> str:
    match value:
        case None:
            return ""
        case str():
            return value
        case {"derived": str(inner)}:
            return f"derived: {inner}"
        case {"uncertain": [*items]}:
            return "uncertain: " + " | ".join(map(str, items))
        case {"any_of": [*items]}:
            return "any of: " + " | ".join(map(str, items))
        case [*items] if header == "answer":
            return "any of: " + " | ".join(map(str, items))
        case [*items] if header == "tags":
            return ", ".join(items)
    return dump_json(value)


def _read_back(header: str, cell: str) -> Any:
    match header:
        case "id":
            return cell.strip()
        case "input":
            return None if cells.structure(cell, "[") is not cell else cell
        case "answer":
            return cells.answer_value(cell)
        case "tags":
            return cells.items(cell, ",;|")
        case "holdout":
            return cells.flag(cell)
    return cells.field_value(cell) if header.startswith(_FIELD) else cell


def _bodies(engine: sa.Engine, caller: Caller, version_id: int) -> Iterator[dict[str, Any]]:
    """No connection is held while a slow reader takes its time."""
    query = sa.select(cases.c.position, cases.c.body).where(cases.c.version_id == version_id, NOT_ERASED)
    if not caller.sees_held_out:
        query = query.where(~cases.c.holdout)
    last = -1
    while True:
        with engine.connect() as db:
            following = query.where(cases.c.position > last).order_by(cases.c.position)
            rows = db.execute(following.limit(_CASES_AT_ONCE)).all()
        if not rows:
            return
        yield from (row.body for row in rows)
        last = rows[-1].position
