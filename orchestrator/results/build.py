"""A job's results from its rows, in the compact form in which they are stored."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import aggregate_order_by

from orchestrator.calls.likely_costs import overcharges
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
    # A row for each way that trials went, and lists as JSON, which is parsed far faster than rows or arrays.
    how = (*trials.c["status", "category", "failed_step"], sa.cast(trials.c.fields, sa.Text))
    lists = (sa.func.json_agg(column) for column in trials.c["case_id", "index", "seconds"])
    outcomes: dict[Outcome, int] = {}
    by_case: defaultdict[str, list[int | None]] = defaultdict(lambda: [None] * job.plan.trials)
    statuses: Counter[str] = Counter()
    times: list[float] = []
    groups: Iterable[Any] = db.execute(sa.select(*how, *lists).where(planned).group_by(*how))
    for status, category, failed_step, marks, case_ids, indexes, seconds in groups:
        statuses[status] += len(case_ids)
        position = None
        if status in ("passed", "failed"):
            position = outcomes.setdefault(_outcome(status, category, failed_step, marks), len(outcomes))
            times += [one for one in seconds if one is not None]
        for case_id, index in zip(case_ids, indexes, strict=True):
            by_case[case_id][index] = position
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
        overcharged_usd=sum((each.usd for each in overcharges(db, job.id) if not each.follow_up), Decimal(0)),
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
    # Many cases go the same way, and then share their tally and trials.
    ways: dict[tuple[int | None, ...], tuple[Tally, tuple[Outcome | None, ...]]] = {}
    found = {}
    for case_id, fingerprint, tags, holdout, positions in packed["cases"]:
        if (way := ways.get(key := tuple(positions))) is None:
            its_trials = tuple(map(outcomes.__getitem__, key))
            passes = [outcome.passed for outcome in its_trials if outcome]
            way = ways[key] = Tally(len(passes), sum(passes)), its_trials
        found[case_id] = CaseResult(case_id, fingerprint, tuple(tags), holdout, *way)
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


def _cases(db: sa.Connection, version_id: int) -> list[list[Any]]:
    case = sa.func.json_build_array(cases.c.case_id, FINGERPRINT, cases.c.tags, cases.c.holdout)
    every = sa.func.json_agg(aggregate_order_by(case, cases.c.position))
    return list(db.scalar(sa.select(every).where(cases.c.version_id == version_id)) or ())


def _steps(db: sa.Connection, planned: sa.ColumnElement[bool]) -> dict[str, StepResult]:
    answered = calls.c.state.in_(["answered", "unusable"])
    graded = trials.c.status.in_(["passed", "failed"])
    query = (
        sa.select(
            calls.c.step,
            calls.c.served_model,
            sa.func.count().filter(answered).label("calls"),
            TOTAL_COST.label("cost"),
            sa.func.coalesce(sa.func.sum(calls.c.cost_usd).filter(answered, graded), 0).label("graded_cost"),
            sa.func.json_agg(calls.c.latency_ms).filter(answered).label("latencies"),
        )
        .join_from(trials, calls)
        .where(planned, SETTLED)
        .group_by(calls.c.step, calls.c.served_model)
    )
    by_step = defaultdict(list)
    for row in db.execute(query):
        by_step[row.step].append(row)
    return {step: _step(by_step[step]) for step in sorted(by_step)}


def _step(rows: Sequence[Any]) -> StepResult:
    latencies = sorted([ms for row in rows for ms in row.latencies or () if ms is not None])
    unknown = any(row.cost is None for row in rows)
    return StepResult(
        calls=sum(row.calls for row in rows),
        cost_usd=None if unknown else sum(row.cost for row in rows),
        graded_usd=None if unknown else sum(row.graded_cost for row in rows),
        p50_ms=percentile(latencies, 0.5) if latencies else None,
        p95_ms=percentile(latencies, 0.95) if latencies else None,
        served_models=sorted(row.served_model for row in rows if row.served_model),
    )
