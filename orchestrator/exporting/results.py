"""The results of a job, a row for each trial."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, get_args

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.calls.tables import calls
from orchestrator.exporting.formats import ExportFormat, Row, as_csv, as_json_lines
from orchestrator.grading.fields.marks import FieldMark, Verdict
from orchestrator.jobs.queries import job_row
from orchestrator.shapes import Usd, Value
from orchestrator.trials.queries import SETTLED, TOTAL_COST, visible_to
from orchestrator.trials.tables import grades, trials
from orchestrator.trials.views import TrialStatus

_TRIALS_AT_ONCE = 100
_MOST_FIELD_COLUMNS = 500
_GRADED = ("passed", "failed")
_VERDICTS = get_args(Verdict)


class Result(Value):
    trial_id: int
    case_id: str
    index: int
    status: TrialStatus
    category: str | None
    cause: str | None
    failed_step: str | None
    output: Any
    cost_usd: Usd | None
    seconds: float | None
    holdout: bool
    fields: list[FieldMark]


_RESULTS = sa.select(
    trials.c.id.label("trial_id"),
    *(trials.c[name] for name in ("case_id", "index", "status", "category", "cause", "failed_step")),
    *(trials.c[name] for name in ("seconds", "holdout", "record")),
    sa.select(TOTAL_COST).where(calls.c.trial_id == trials.c.id, SETTLED).scalar_subquery().label("cost_usd"),
    sa.select(grades.c.body)
    .where(grades.c.trial_id == trials.c.id, trials.c.status.in_(_GRADED))
    .order_by(grades.c.revision.desc())
    .limit(1)
    .scalar_subquery()
    .label("grade"),
)


def export_results(engine: sa.Engine, caller: Caller, job_id: str, as_format: ExportFormat) -> Iterator[str]:
    """A refusal is raised here, before the first piece is asked for."""
    with engine.connect() as db:
        job_row(db, caller, job_id)
    these = (trials.c.job_id == job_id) & visible_to(caller)
    results = map(_result, _rows(engine, _RESULTS.where(these)))
    if as_format == "jsonl":
        return as_json_lines(result.model_dump(mode="json") for result in results)
    briefs = _rows(engine, sa.select(trials.c.id.label("trial_id"), trials.c.fields).where(these))
    asked = {_header(step, name) for row in briefs for step, name, verdict, *_ in row.fields or () if verdict}
    of_fields = [*_VERDICTS, *sorted(asked)[:_MOST_FIELD_COLUMNS]] if asked else []
    return as_csv(
        [*(name for name in Result.model_fields if name != "fields"), *of_fields], map(_flat, results)
    )


def _result(row: Any) -> Result:
    output, fields = (row.record or {}).get("output"), (row.grade or {}).get("fields", [])
    return Result(**row._asdict(), output=output, fields=fields)


def _header(step: str | None, name: str) -> str:
    return f"steps.{step}.fields.{name}" if step else f"fields.{name}"


def _flat(result: Result) -> Row:
    """A field of a list of records has a verdict for each record. The counts are of the pipeline's output."""
    verdicts = defaultdict(list)
    for mark in (mark for mark in result.fields if mark.verdict):
        verdicts[_header(mark.step, mark.field)].append(str(mark.verdict))
    final = [mark.verdict for mark in result.fields if mark.step is None]
    counts = {verdict: final.count(verdict) for verdict in _VERDICTS} if final else {}
    each = {header: " ".join(found) for header, found in verdicts.items()}
    return result.model_dump(mode="json", exclude={"fields"}) | counts | each


def _rows(engine: sa.Engine, query: sa.Select[*tuple[Any, ...]]) -> Iterator[Any]:
    """No connection is held while a slow reader takes its time."""
    last = 0
    while True:
        with engine.connect() as db:
            rows = db.execute(
                query.where(trials.c.id > last).order_by(trials.c.id).limit(_TRIALS_AT_ONCE)
            ).all()
        if not rows:
            return
        yield from rows
        last = rows[-1].trial_id
