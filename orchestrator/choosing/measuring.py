"""What one of a comparison's jobs says about its models."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from orchestrator.choosing.spec import Measure
from orchestrator.choosing.views import ComparisonStop, Figure
from orchestrator.jobs.views import Job
from orchestrator.reports.build import build_report
from orchestrator.results.build import pack, unpack
from orchestrator.results.cases import BAD_QUOTE, CaseResult
from orchestrator.statistics.intervals import CONFIDENCE
from orchestrator.statistics.passes import Tally, pass_hat_k
from orchestrator.statistics.percentiles import percentile
from orchestrator.trials.record import StepRun
from orchestrator.trials.tables import trials

_P95 = 0.95
_RECORDS_AT_ONCE = 500


@dataclass(frozen=True)
class Measured:
    tallies: Mapping[str, Tally]
    """By case."""
    figures: Mapping[Measure, Figure]
    costs: Mapping[str, Decimal | None]
    """Of each step, for a trial in production. None when it is unknown."""
    step_accuracy: Mapping[str, Figure] = field(default_factory=dict)


def shortfall(job: Job) -> ComparisonStop | None:
    """Why nothing can be concluded from the job, if that is so."""
    counts = job.progress
    if job.active:
        return ComparisonStop(kind="incomplete", cause=f"job {job.id} is still {job.status}")
    if job.stop:
        how = "was" if job.status == "cancelled" else "stopped:"
        return ComparisonStop(kind=job.stop.kind, cause=f"job {job.id} {how} {job.stop.cause}")
    if counts.graded < Decimal(str(job.plan.min_graded)) * counts.total:
        cause = f"job {job.id} graded only {counts.graded:,} of its {counts.total:,} trials"
        return ComparisonStop(kind="incomplete", cause=f"{cause}, and {counts.error:,} met errors")
    return None


def measure(db: sa.Connection, row: Any) -> Measured:
    """Of a complete job. All must be read from one snapshot, as someone may open the job again."""
    results, report = unpack(pack(db, row)), build_report(db, row)
    cases = [case for case in results.cases.values() if case.tally.graded]
    figures: dict[Measure, Figure] = {"accuracy": rate(case.tally for case in cases)}
    if report.by_field:
        figures["inventions"] = rate(_faulty(case, "invented") for case in cases)
    if report.quotes:
        figures["quote_failures"] = rate(_faulty(case, BAD_QUOTE) for case in cases)
    costs, seconds = _costs_and_seconds(db, row.id, results.totals.plan.trials)
    figures["p95_seconds"] = p95(sorted(seconds), len(cases))
    return Measured(
        tallies={case.id: case.tally for case in cases},
        figures=figures,
        costs=costs,
        step_accuracy={
            name: Figure(**dict(step.accuracy)) for name, step in report.steps.items() if step.accuracy
        },
    )


def rate(tallies: Iterable[Tally]) -> Figure:
    return Figure(**pass_hat_k(Counter(tallies))[1]._asdict())


def p95(ordered: list[float], cases: int) -> Figure:
    """The interval is between two ranks, as far apart as if a case's trials all took the same time."""
    fewest, most = _slow_cases(cases)
    value = percentile(ordered, _P95)
    low = ordered[len(ordered) * (cases - most - 1) // cases] if most < cases else 0.0
    high = max(value, ordered[-1 - len(ordered) * (fewest - 1) // cases]) if fewest else None
    return Figure(value=value, low=min(low, value), high=high)


def _slow_cases(cases: int) -> tuple[int, int]:
    """The fewest and the most that are slower than the true p95, but for one run in forty each way."""
    tail = (1 - CONFIDENCE) / 2
    log_chance, so_far, fewest = cases * math.log(_P95), 0.0, 0
    for slow in range(cases):
        so_far += math.exp(log_chance)
        fewest += so_far <= tail
        if so_far >= 1 - tail:
            return fewest, slow
        log_chance += math.log((cases - slow) / (slow + 1) * (1 - _P95) / _P95)
    return fewest, cases


def _faulty(case: CaseResult, kind: str) -> Tally:
    found = (
        any(fault.step is None and fault.kind == kind for fault in trial.faults) for trial in case.graded
    )
    return Tally(case.tally.graded, sum(found))


def _costs_and_seconds(
    db: sa.Connection, job_id: str, planned: int
) -> tuple[dict[str, Decimal | None], list[float]]:
    """From the records, which unlike the calls have the inherited steps and leave out lost replies."""
    # Postgres's own JSON operators refuse a record that holds a NUL.
    query = sa.select(trials.c.record).where(
        trials.c.job_id == job_id, trials.c["index"] < planned, trials.c.status.in_(["passed", "failed"])
    )
    totals: dict[str, Decimal | None] = {}
    seconds = []
    for record in db.scalars(query, execution_options={"yield_per": _RECORDS_AT_ONCE}):
        seconds.append(record.get("seconds", 0.0))
        for run in map(StepRun.model_validate, record.get("runs", ())):
            so_far = totals.get(run.name, Decimal(0))
            totals[run.name] = None if so_far is None or run.cost_usd is None else so_far + run.cost_usd
    return {step: None if total is None else total / len(seconds) for step, total in totals.items()}, seconds
