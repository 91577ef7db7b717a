"""The few figures of a job that become gauges. Postgres does the adding up, as a job can be very large."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from orchestrator.jobs.views import Plan, TrialCounts
from orchestrator.shapes import Value
from orchestrator.statistics.passes import Rate, Tally, pass_hat_k

SHOWN_K = (1, 2, 3, 4, 5, 8, 10)
"""And the job's number of trials."""
MAX_STEPS = 20


class StepAccuracy(Value):
    model: str
    """Empty for a step that calls none."""
    accuracy: float


class Figures(Value):
    finished_at: datetime
    trials: TrialCounts
    pass_hat_k: dict[int, Rate]
    failures: dict[str, int]
    steps: dict[str, StepAccuracy]
    fields: dict[str, dict[str, int]]
    """By step, which is empty for the pipeline's output, and then by verdict."""


def _openable(column: str) -> str:
    """Postgres stores JSON that holds a NUL, but will not look inside it."""
    return rf"CAST(replace(CAST({column} AS text), '\u0000', '\ufffd') AS json)"


_PLANNED = "job_id = :job AND index < :trials"
_GRADED = f"{_PLANNED} AND status IN ('passed', 'failed')"

_STATUSES = sa.text(f"SELECT status, count(*) FROM trials WHERE {_PLANNED} GROUP BY 1")

_CAPS = sa.text(f"""
    SELECT coalesce(left({_openable("record")} #>> '{{failure,step}}', 100), ''), cap, count(*)
    FROM trials WHERE job_id = :job AND cap IS NOT NULL GROUP BY 1, 2
""")

_TALLIES = sa.text(f"""
    SELECT graded, passed, count(*) FROM (
        SELECT count(*) AS graded, count(*) FILTER (WHERE status = 'passed') AS passed
        FROM trials WHERE {_GRADED} GROUP BY case_id
    ) cases GROUP BY 1, 2
""")

_FAILURES = sa.text(f"""
    SELECT coalesce(category, 'other'), count(*) FROM trials
    WHERE {_PLANNED} AND status = 'failed' GROUP BY 1 ORDER BY 1
""")

_STEPS = sa.text(f"""
    SELECT step, avg(share) FROM (
        SELECT mark.key AS step, avg(CAST(CAST(mark.value ->> 0 AS boolean) AS integer)) AS share
        FROM trials, json_each({_openable("steps")}) mark
        WHERE {_GRADED} AND mark.value ->> 0 IS NOT NULL GROUP BY mark.key, case_id
    ) cases GROUP BY 1 ORDER BY 1 LIMIT {MAX_STEPS}
""")

_FIELDS = sa.text(f"""
    SELECT step, json_object_agg(verdict, marks) FROM (
        SELECT coalesce(mark ->> 0, '') AS step, mark ->> 2 AS verdict, count(*) AS marks
        FROM trials, json_array_elements({_openable("fields")}) mark
        WHERE {_GRADED} AND mark ->> 2 IS NOT NULL GROUP BY 1, 2
    ) verdicts GROUP BY 1 ORDER BY 1 LIMIT {MAX_STEPS + 1}
""")


def read_caps(db: sa.Connection, job_id: str) -> dict[tuple[str, str], int]:
    return {(step, cap): count for step, cap, count in db.execute(_CAPS, {"job": job_id})}


def read_figures(db: sa.Connection, job: Any, plan: Plan) -> Figures | None:
    """None unless the job is complete."""
    if job.status != "finished":
        return None
    this = {"job": job.id, "trials": plan.trials}
    counts = TrialCounts(total=plan.cases * plan.trials, **_by_name(db.execute(_STATUSES, this)))
    if counts.graded < Decimal(str(plan.min_graded)) * counts.total:
        return None
    tallies = Counter({Tally(graded, passed): cases for graded, passed, cases in db.execute(_TALLIES, this)})
    models = {step: model.settings.model for step, model in plan.models.items()}
    return Figures(
        finished_at=job.finished_at,
        trials=counts,
        pass_hat_k={k: rate for k, rate in pass_hat_k(tallies).items() if k in (*SHOWN_K, plan.trials)},
        failures=_by_name(db.execute(_FAILURES, this)),
        steps={
            step: StepAccuracy(model=models.get(step, ""), accuracy=round(share, 12))
            for step, share in db.execute(_STEPS, this)
        },
        fields=_by_name(db.execute(_FIELDS, this)),
    )


def _by_name(rows: Iterable[Any]) -> dict[str, Any]:
    return {row[0]: row[1] for row in rows}
