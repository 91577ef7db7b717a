"""A complete night's record, from its job's rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from orchestrator.calls.tables import calls
from orchestrator.drift.changes import facts_of
from orchestrator.drift.records import Column, Record, Served, case_key
from orchestrator.jobs.views import Plan
from orchestrator.results.cases import Results
from orchestrator.statistics.drift import JOB, Kind
from orchestrator.statistics.drift_scores import Count
from orchestrator.trials.tables import trials

_FINGERPRINTS_KEPT = 10
_ANSWERED = calls.c.state.in_(["answered", "unusable"])


class _Columns:
    def __init__(self) -> None:
        self._counts: dict[str, dict[str, Count]] = defaultdict(dict)

    def add(self, name: str, case_id: str, amount: float) -> None:
        so_far = self._counts[name].get(case_id, Count(0, 0))
        self._counts[name][case_id] = Count(so_far.trials + 1, so_far.total + amount)

    def of(self, results: Results) -> dict[str, Column]:
        return {name: [counts.get(case) for case in results.cases] for name, counts in self._counts.items()}


def measure(db: sa.Connection, results: Results) -> Record:
    """Only the planned trials that were graded count, so an outage leaves no trace."""
    totals, plan = results.totals, results.totals.plan
    graded = (
        (trials.c.job_id == totals.job_id)
        & (trials.c["index"] < plan.trials)
        & trials.c.status.in_(["passed", "failed"])
    )
    columns = trials.c["id", "case_id", "status", "steps", "fields", "seconds"]
    rows: Sequence[Any] = db.execute(sa.select(*tuple(columns)).where(graded)).all()
    spent = _spending(db, graded)
    replayed = {step for step, model in plan.models.items() if model.recording}
    figures: dict[Kind, _Columns] = {kind: _Columns() for kind in ("drift", "inventions", "cost", "latency")}
    for row in rows:
        for kind, step, amount in _amounts(row, spent.get(row.id, {}), plan, replayed):
            figures[kind].add(step, row.case_id, amount)
    first_wrong, categories = _Columns(), _Columns()
    _add_outcomes(results, first_wrong, categories)
    keys = {case.id: case_key(case.id, case.fingerprint) for case in results.cases.values()}
    return Record(
        cases=list(keys.values()),
        held_out=[keys[case.id] for case in results.cases.values() if case.holdout],
        figures={kind: columns.of(results) for kind, columns in figures.items()},
        first_wrong=first_wrong.of(results),
        categories=categories.of(results),
        facts=facts_of(totals),
        served=_served(db, graded, plan, replayed),
    )


def _amounts(
    trial: Any, spent: dict[str, float | None], plan: Plan, replayed: set[str]
) -> Iterator[tuple[Kind, str, float]]:
    yield "drift", JOB, trial.status == "failed"
    if trial.seconds is not None and not replayed:
        yield "latency", JOB, trial.seconds
    for step, (passed, seconds) in (trial.steps or {}).items():
        if passed is not None or seconds is not None:
            yield "drift", step, passed is False
        if seconds is not None and step not in replayed:
            yield "latency", step, seconds
    yield from _inventions(trial)
    known = {
        step: usd
        for step, model in plan.models.items()
        if model.price and step not in replayed and (usd := spent.get(step, 0)) is not None
    }
    yield from (("cost", step, usd) for step, usd in known.items())
    if len(known) == len(plan.models):
        yield "cost", JOB, sum(known.values())


def _inventions(trial: Any) -> Iterator[tuple[Kind, str, float]]:
    """One in the pipeline's output is laid to the last step that ran."""
    ran = [step for step, (_, seconds) in (trial.steps or {}).items() if seconds is not None]
    if trial.fields and ran:
        where = {step or ran[-1] for step, _, verdict, *_ in trial.fields if verdict == "invented"}
        yield "inventions", JOB, bool(where)
        yield from (("inventions", step, step in where) for step in ran)


def _add_outcomes(results: Results, first_wrong: _Columns, categories: _Columns) -> None:
    outcomes = [(case.id, outcome) for case in results.cases.values() for outcome in case.graded]
    failures = {outcome for _, outcome in outcomes if not outcome.passed}
    steps = {outcome.failed_step for outcome in failures if outcome.failed_step}
    kinds = {outcome.category for outcome in failures if outcome.category}
    for case_id, outcome in outcomes:
        for step in steps:
            first_wrong.add(step, case_id, outcome.failed_step == step)
        for category in kinds:
            categories.add(category, case_id, outcome.category == category)


def _spending(db: sa.Connection, graded: sa.ColumnElement[bool]) -> dict[int, dict[str, float | None]]:
    """By trial and step. Calls that were cut off are left out, and an estimate makes the sum unknown."""
    unsure = sa.func.bool_or(calls.c.estimated | calls.c.cost_usd.is_(None))
    usd = sa.case((unsure, None), else_=sa.cast(sa.func.sum(calls.c.cost_usd), sa.Double))
    query = sa.select(calls.c.trial_id, calls.c.step, usd).join_from(trials, calls).where(graded, _ANSWERED)
    spent: dict[int, dict[str, float | None]] = defaultdict(dict)
    for trial_id, step, amount in db.execute(query.group_by(calls.c.trial_id, calls.c.step)):
        spent[trial_id][step] = amount
    return spent


def _served(
    db: sa.Connection, graded: sa.ColumnElement[bool], plan: Plan, replayed: set[str]
) -> dict[str, Served]:
    # Postgres will not read a key out of JSON that has an escaped NUL anywhere.
    reply = sa.cast(sa.func.replace(sa.cast(calls.c.reply, sa.Text), r"\u0000", r"\ufffd"), sa.JSON)
    names = (
        sa.func.array_remove(sa.func.array_agg(column.distinct()), None)
        for column in (calls.c.served_model, reply["fingerprint"].as_string())
    )
    query = sa.select(calls.c.step, *names).join_from(trials, calls).where(graded, _ANSWERED)
    return {
        step: Served(
            asked_for=plan.models[step].settings.model,
            models=sorted(models),
            fingerprints=sorted(fingerprints)[:_FINGERPRINTS_KEPT],
        )
        for step, models, fingerprints in db.execute(query.group_by(calls.c.step))
        if step in plan.models and step not in replayed
    }
