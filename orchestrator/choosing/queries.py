"""Reading comparisons."""

from typing import Any

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.calls.tables import funds
from orchestrator.choosing import wording
from orchestrator.choosing.tables import comparison_jobs, comparisons
from orchestrator.choosing.views import (
    ComparisonJob,
    ComparisonPlan,
    ComparisonStatus,
    ComparisonStop,
    ComparisonSummary,
    Conclusion,
    Findings,
    Stage,
    StepComparison,
)
from orchestrator.database.pages import Window, read_page
from orchestrator.errors import NotFoundError
from orchestrator.jobs.queries import get_job
from orchestrator.shapes import Page

COMPARISONS = sa.select(comparisons, funds.c.spent_usd).join(
    funds,
    (funds.c.project == comparisons.c.project)
    & (funds.c.kind == "comparison")
    & (funds.c.name == comparisons.c.id),
)

_DOING: dict[Stage, str] = {
    "baseline": "Running the baseline.",
    "candidates": "Running the candidates.",
    "confirmation": "Confirming the best candidate with a fresh job.",
}


def comparison_row(db: sa.Connection, caller: Caller, comparison_id: str) -> Any:
    caller.require("viewer")
    mine = COMPARISONS.where(comparisons.c.id == comparison_id, comparisons.c.project == caller.project)
    if (row := db.execute(mine).first()) is None:
        raise NotFoundError(f"there is no comparison {comparison_id!r}")
    return row


def job_ids(db: sa.Connection, comparison_id: str) -> list[str]:
    """By position."""
    query = sa.select(comparison_jobs.c.job_id).where(comparison_jobs.c.comparison_id == comparison_id)
    return list(db.scalars(query.order_by(comparison_jobs.c.position)))


def get_comparison(db: sa.Connection, caller: Caller, comparison_id: str) -> StepComparison:
    row = comparison_row(db, caller, comparison_id)
    summary, findings = _summary(row), _findings(row)
    plan = summary.plan
    roles: list[tuple[Stage, str]] = [
        ("baseline", "baseline"),
        *(("candidates", wording.models({each.step: each.model.settings})) for each in plan.candidates),
        ("confirmation", "confirmation"),
    ]
    jobs = [
        ComparisonJob(**dict(get_job(db, caller, job_id)) | {"stage": stage, "title": title})
        for job_id, (stage, title) in zip(job_ids(db, row.id), roles, strict=False)
    ]
    own = [job for job in jobs if job.id != plan.baseline_job_id]
    return StepComparison(
        **dict(summary),
        trials_total=plan.total_trials if summary.active else sum(job.progress.total for job in own),
        trials_ended=sum(job.progress.ended for job in own),
        jobs=jobs,
        findings=findings,
        caveats=list(wording.caveats(findings)) if findings else [],
    )


def list_comparisons(db: sa.Connection, caller: Caller, window: Window) -> Page[ComparisonSummary]:
    caller.require("viewer")
    mine = COMPARISONS.where(comparisons.c.project == caller.project)
    return read_page(db, mine, comparisons.c.number, window, _summary, newest_first=True)


def _findings(row: Any) -> Findings | None:
    return None if row.findings is None else Findings.model_validate(row.findings)


def _summary(row: Any) -> ComparisonSummary:
    findings = _findings(row)
    status: ComparisonStatus
    conclusion: Conclusion | None = None
    if row.finished_at is None:
        status, summary = "running", _DOING[row.stage]
    elif row.stop_kind:
        status = "cancelled" if row.stop_kind == "cancelled" else "stopped"
        summary = f"It ended with no conclusion: {row.stop_cause}."
    else:
        assert findings is not None
        status, summary = "finished", wording.conclusion(findings)
        if findings.confirmation is None:
            conclusion = "nothing_meets"
        else:
            conclusion = "confirmed" if findings.confirmation.passes else "not_confirmed"
    return ComparisonSummary(
        id=row.id,
        status=status,
        stage=row.stage,
        conclusion=conclusion,
        complete=status == "finished" and not (findings and findings.left_out),
        summary=summary,
        stop=ComparisonStop(kind=row.stop_kind, cause=row.stop_cause) if row.stop_kind else None,
        plan=ComparisonPlan.model_validate(row.plan),
        cost_usd=row.spent_usd,
        created_by=row.created_by,
        created_at=row.created_at,
        finished_at=row.finished_at,
    )
