"""A job's gate result. It follows from kept results and a pinned baseline, so it is worked out when asked."""

from collections.abc import Sequence

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.comparing.evidence import link_trials
from orchestrator.comparing.fields import inventions
from orchestrator.comparing.figures import case_changes, paired_rate
from orchestrator.comparing.pairing import IncomparableError, Matched, match, tallies
from orchestrator.comparing.views import MOST_LISTED
from orchestrator.errors import ConflictError, NotFoundError
from orchestrator.gates import limits
from orchestrator.gates.regressions import NewInvention, Regressions, describe, regressions
from orchestrator.gates.spec import GatePlan
from orchestrator.gates.tables import overrides, reruns
from orchestrator.gates.views import Gate, GateStatus, Invention, Override, Rerun, RuleResult
from orchestrator.jobs.queries import job_row
from orchestrator.reports.store import whole_report
from orchestrator.reports.views import Report
from orchestrator.results.cases import Results, Totals
from orchestrator.results.store import read_results
from orchestrator.statistics import hotspots, paired
from orchestrator.statistics.passes import Tally


def get_gate(engine: sa.Engine, caller: Caller, job_id: str, revision: int | None = None) -> Gate:
    """Raises ConflictError while the job runs, and NotFoundError if its `plan.gate` is None."""
    results = read_results(engine, caller, job_id, revision)
    totals = results.totals
    if (gate := totals.plan.gate) is None:
        raise NotFoundError(f"job {job_id} has no gate; rules go under `gate` in the job, before it runs")
    pinned = gate.baseline
    baseline = read_results(engine, caller, pinned.job_id, pinned.revision) if pinned else None
    rerun, overridden = _decisions(engine, totals)
    fresh, incomplete = _rerun_cases(engine, caller, rerun, results) if rerun else ([], [])
    try:
        matched = match(baseline, results, shared_cases=gate.rules.shared_cases) if baseline else []
        alone = (
            _against_nothing(results, matched) if gate.rules.invention_rule == "zero" or not baseline else []
        )
        against = regressions(gate, [*matched, *alone], fresh or [])
    except IncomparableError as error:
        matched, against = [], _incomparable(gate, error)
    rules = [
        *limits.pass_floors(gate.rules, results),
        *(_awaiting(rule, incomplete) for rule in against.rules),
        *limits.ceilings(gate.rules, totals),
    ]
    if gate.rules.f1_floors:
        rules += limits.f1_floors(gate.rules, whole_report(engine, caller, job_id, totals.revision))
    rules = [_with_override(rule, overridden.get(rule.rule)) for rule in rules]
    status, summary = _verdict(totals, rules, rerunning=fresh is None)
    if not totals.complete:
        summary += _cause(whole_report(engine, caller, job_id, totals.revision))
    change = paired.difference(tallies(matched))
    moved = case_changes(matched, sees_held_out=caller.sees_held_out)
    shown = [one for one in against.new_inventions if caller.sees_held_out or not one.cell.case.held_out]
    with engine.connect() as db:
        lost = link_trials(db, moved.details[: min(len(moved.lost), MOST_LISTED)], baseline, results)
        new = _inventions(db, shown[:MOST_LISTED], baseline, results)
    return Gate(
        job_id=job_id,
        revision=totals.revision,
        status=status,
        passed=status == "passed",
        summary=summary,
        trials=totals.trials,
        baseline=pinned,
        rules=rules,
        change=paired_rate(change, len(matched)) if change else None,
        lost=lost,
        new_inventions=new,
        unlisted_inventions=len(against.new_inventions) - len(new),
        rerun=rerun,
        can_rerun=rerun is None and _can_rerun(rules, against.new_inventions, baseline, results),
        notes=totals.plan.notes
        + _notes(results, matched, fresh or [])
        + _rerun_notes(rerun, fresh or [], shown),
    )


def _decisions(engine: sa.Engine, totals: Totals) -> tuple[Rerun | None, dict[str, Override]]:
    """An override lasts a revision. A rerun lasts, or grading again would undo what it confirmed."""
    so_far = (reruns.c.job_id == totals.job_id) & (reruns.c.revision <= totals.revision)
    with engine.connect() as db:
        rerun = db.execute(sa.select(reruns).where(so_far)).first()
        given = db.execute(
            sa.select(overrides).filter_by(job_id=totals.job_id, revision=totals.revision)
        ).all()
    return (
        Rerun.model_validate(rerun._asdict()) if rerun else None,
        {row.rule: Override.model_validate(row._asdict()) for row in given},
    )


def _rerun_cases(
    engine: sa.Engine, caller: Caller, rerun: Rerun, results: Results
) -> tuple[list[Matched] | None, list[str]]:
    """Those that are still graded alike, or None while it runs; and its jobs that are incomplete."""
    try:
        sides = [
            _first_complete(engine, caller, job) for job in (rerun.baseline_job_id, rerun.candidate_job_id)
        ]
    except ConflictError:
        return None, []
    current = {(case.id, case.fingerprint) for case in results.cases.values()}
    matched = match(*sides, shared_cases=True)
    return (
        [case for case in matched if (case.candidate.id, case.candidate.fingerprint) in current],
        [side.totals.job_id for side in sides if not side.totals.complete],
    )


def _first_complete(engine: sa.Engine, caller: Caller, job_id: str) -> Results:
    """Or else the latest revision."""
    with engine.connect() as db:
        latest = job_row(db, caller, job_id).revision
    for revision in range(1, latest):
        if (results := read_results(engine, caller, job_id, revision)).totals.complete:
            return results
    return read_results(engine, caller, job_id, latest)


def _awaiting(rule: RuleResult, incomplete: list[str]) -> RuleResult:
    if not incomplete or (rule.rule, rule.status) != ("inventions", "passed"):
        return rule
    detail = f"{rule.detail} The rerun is incomplete: retry job {' and '.join(incomplete)}."
    return rule.model_copy(update={"status": "unmeasured", "detail": detail})


def _against_nothing(results: Results, matched: Sequence[Matched]) -> list[Matched]:
    """In a case that no baseline has, every invention is new."""
    shared = {case.candidate.id for case in matched}
    others = (case for case in results.cases.values() if case.id not in shared)
    return [Matched(case._replace(tally=Tally(0, 0), trials=()), case) for case in others]


def _incomparable(gate: GatePlan, error: IncomparableError) -> Regressions:
    """Grading again can take a job away from the baseline that it was checked against."""
    names = [rule.rule for rule in regressions(gate, []).rules]
    detail = f"The baseline no longer applies: {error}."
    return Regressions([RuleResult(rule=name, status="unmeasured", detail=detail) for name in names], [])


def _with_override(rule: RuleResult, override: Override | None) -> RuleResult:
    if override is None or not rule.blocks:
        return rule
    return rule.model_copy(update={"status": "overridden", "override": override})


def _verdict(totals: Totals, rules: Sequence[RuleResult], *, rerunning: bool) -> tuple[GateStatus, str]:
    def those(status: str) -> str:
        return ", ".join(rule.rule for rule in rules if rule.status == status)

    if not totals.complete:
        graded = f"{totals.trials.graded:,} of {totals.trials.total:,} trials graded"
        return "incomplete", f"The job is incomplete ({totals.status}, with {graded}), so it passes no gate."
    if failed := those("failed"):
        return "failed", f"The gate failed on {failed}."
    if unmeasured := those("unmeasured"):
        return "incomplete", f"The gate could not measure {unmeasured}."
    if rerunning:
        return "incomplete", "The gate is waiting for its rerun."
    overridden = those("overridden")
    return (
        "passed",
        f"The gate passed, with an override of {overridden}." if overridden else "The gate passed.",
    )


def _cause(report: Report) -> str:
    cause = report.stop.cause if report.stop else report.error_causes.get(next(iter(report.errors), ""))
    return f" The cause: {cause}" if cause else ""


def _rerun_notes(rerun: Rerun | None, fresh: Sequence[Matched], new: Sequence[NewInvention]) -> list[str]:
    if rerun is None:
        return []
    confirmed = {(one.cell.case.candidate.id, one.cell.name) for one in new if one.confirmed_by == "rerun"}
    cells = [cell for cell in inventions(fresh) if (cell.case.candidate.id, cell.name) in confirmed]
    found = f" It confirmed {describe(cells)}." if cells else ""
    return [f"The rerun is job {rerun.candidate_job_id}, against job {rerun.baseline_job_id}.{found}"]


def _can_rerun(
    rules: Sequence[RuleResult], new: Sequence[NewInvention], baseline: Results | None, candidate: Results
) -> bool:
    if baseline is None or not candidate.totals.complete:
        return False
    models = (model for side in (baseline, candidate) for model in side.totals.plan.models.values())
    return (
        any(rule.rule == "inventions" and rule.status == "passed" for rule in rules)
        and any(not one.cell.case.held_out and one.cell.case.candidate.id in baseline.cases for one in new)
        and not any(model.recording for model in models)
    )


def _inventions(
    db: sa.Connection, found: Sequence[NewInvention], baseline: Results | None, candidate: Results
) -> list[Invention]:
    linked = link_trials(db, [one.cell.view() for one in found], baseline, candidate, invented=True)
    return [
        Invention(
            **dict(change),
            p_value=hotspots.p_rise(one.cell.pair) if baseline else None,
            confirmed_by=one.confirmed_by,
        )
        for one, change in zip(found, linked, strict=True)
    ]


def _notes(results: Results, matched: Sequence[Matched], rerun: Sequence[Matched]) -> list[str]:
    notes = []
    if 0 < len(matched) < len(results.cases):
        notes.append(
            f"The rules against the baseline cover the {len(matched):,} of {len(results.cases):,} cases "
            "that it shares unchanged."
        )
    if ungraded := sum(side.trials.count(None) for case in rerun for side in case):
        notes.append(f"Trials of the rerun that were not graded, and so confirm nothing: {ungraded:,}.")
    return notes
