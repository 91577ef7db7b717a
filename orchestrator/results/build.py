"""A job's results from its rows, in the compact form in which they are stored."""

import json
from collections import Counter
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from orchestrator.calls.tables import calls
from orchestrator.jobs.queries import job_view
from orchestrator.jobs.views import TrialCounts
from orchestrator.results.cases import BAD_QUOTE, CaseResult, Fault, Outcome, Results, StepResult, Totals
from orchestrator.statistics.passes import Tally
from orchestrator.statistics.percentiles import percentile
from orchestrator.testsets.tables import cases
from orchestrator.trials.queries import SETTLED, TOTAL_COST
from orchestrator.trials.tables import trials

Packed = dict[str, Any]
"""`totals`, the distinct `outcomes`, and `cases`, whose trials are positions among those outcomes."""


def pack(db: sa.Connection, row: Any) -> Packed:
    job = job_view(db, row)
    planned = (trials.c.job_id == job.id) & (trials.c["index"] < job.plan.trials)
    columns = trials.c["case_id", "index", "seconds", "status", "category", "failed_step"]
    query = sa.select(*columns, sa.cast(trials.c.fields, sa.Text)).where(planned)
    outcomes: dict[Outcome, int] = {}
    # Many trials have the very same marks, which are then parsed once.
    positions: dict[tuple[Any, ...], int] = {}
    by_case: dict[str, list[int | None]] = {}
    statuses: Counter[str] = Counter()
    times = []
    for trial in db.execute(query).all():
        case_id, index, seconds, status, category, failed_step, marks = trial
        statuses[status] += 1
        if case_id not in by_case:
            by_case[case_id] = [None] * job.plan.trials
        if status in ("passed", "failed"):
            if (how := (status, category, failed_step, marks)) not in positions:
                positions[how] = outcomes.setdefault(_outcome(*how), len(outcomes))
            by_case[case_id][index] = positions[how]
            if seconds is not None:
                times.append(seconds)
    counts = TrialCounts.model_validate({**statuses, "total": job.plan.cases * job.plan.trials})
    totals = Totals(
        job_id=job.id,
        revision=job.revision,
        status=job.status,
        complete=job.status == "finished"
        and counts.graded >= Decimal(str(job.plan.min_graded)) * counts.total,
        plan=job.plan,
        graded_against=job.graded_against,
        trials=counts,
        p95_seconds=percentile(sorted(times), 0.95) if times else None,
        steps=_steps(db, planned),
    )
    return {
        "totals": totals.model_dump(mode="json"),
        "outcomes": list(outcomes),
        "cases": [
            (*case, by_case[case[0]]) for case in _cases(db, row.graded_against_id) if case[0] in by_case
        ],
    }


def unpack(packed: Packed) -> Results:
    outcomes: dict[int | None, Outcome | None] = {None: None}
    for position, (passed, category, step, marked, faults) in enumerate(packed["outcomes"]):
        outcomes[position] = Outcome(passed, category, step, marked, tuple(map(Fault._make, faults)))
    passing = {position for position, outcome in outcomes.items() if outcome and outcome.passed}
    found = {}
    for case_id, fingerprint, tags, holdout, positions in packed["cases"]:
        tally = Tally(len(positions) - positions.count(None), sum(map(passing.__contains__, positions)))
        its_trials = tuple(map(outcomes.__getitem__, positions))
        found[case_id] = CaseResult(case_id, fingerprint, tuple(tags), holdout, tally, its_trials)
    return Results(Totals.model_validate(packed["totals"]), found)


def _outcome(status: str, category: str | None, failed_step: str | None, marks: str | None) -> Outcome:
    faults = []
    for step, field, verdict, quote_found, *_ in json.loads(marks or "[]"):
        if verdict not in ("right", None):
            faults.append(Fault(step, field, verdict))
        if quote_found is False:
            faults.append(Fault(step, field, BAD_QUOTE))
    return Outcome(status == "passed", category, failed_step, marks is not None, tuple(faults))


FINGERPRINT = sa.func.concat(sa.func.right(cases.c.input_hash, 16), sa.func.right(cases.c.grading_hash, 16))


def _cases(db: sa.Connection, version_id: int) -> list[Any]:
    query = sa.select(cases.c.case_id, FINGERPRINT, cases.c.tags, cases.c.holdout)
    return list(db.execute(query.where(cases.c.version_id == version_id).order_by(cases.c.position)).all())


def _steps(db: sa.Connection, planned: sa.ColumnElement[bool]) -> dict[str, StepResult]:
    answered = calls.c.state.in_(["answered", "unusable"])
    latency = sa.case((answered, calls.c.latency_ms))
    served = calls.c.served_model
    query = (
        sa.select(
            calls.c.step,
            sa.func.count().filter(answered).label("calls"),
            TOTAL_COST.label("cost_usd"),
            sa.func.percentile_cont(0.5).within_group(latency).label("p50_ms"),
            sa.func.percentile_cont(0.95).within_group(latency).label("p95_ms"),
            sa.func.array_remove(sa.func.array_agg(served.distinct()), None).label("served_models"),
        )
        .join_from(trials, calls)
        .where(planned, SETTLED)
        .group_by(calls.c.step)
        .order_by(calls.c.step)
    )
    return {row.step: StepResult.model_validate(row._asdict()) for row in db.execute(query)}
