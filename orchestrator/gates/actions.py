"""What a team does about a gate: override a rule, rerun new inventions, promote the job."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.caller import Caller
from orchestrator.errors import BadInputError, ConflictError, choices
from orchestrator.gates.baselines import current_baselines
from orchestrator.gates.evaluation import get_gate
from orchestrator.gates.spec import OverrideSpec, PromotionSpec, RerunSpec
from orchestrator.gates.tables import baselines, overrides, reruns
from orchestrator.gates.views import Baseline, Rerun
from orchestrator.jobs.queries import job_row
from orchestrator.jobs.repeating import same_job
from orchestrator.jobs.spec import JobSpec
from orchestrator.jobs.submission import submit
from orchestrator.results.cases import Totals
from orchestrator.results.store import read_results
from orchestrator.sandboxes.pinning import pin_like


def override(engine: sa.Engine, caller: Caller, job_id: str, spec: OverrideSpec) -> None:
    caller.require("runner")
    gate = get_gate(engine, caller, job_id)
    if spec.revision not in (None, gate.revision):
        raise ConflictError(f"job {job_id} is now at revision {gate.revision}; look at its gate again")
    rules = {rule.rule: rule for rule in gate.rules}
    if (rule := rules.get(spec.rule)) is None:
        raise BadInputError.at(f"the gate has no such rule; {choices(spec.rule, rules)}", field="rule")
    if not read_results(engine, caller, job_id, gate.revision).totals.complete:
        raise ConflictError(f"job {job_id} is incomplete, which no override mends; retry its errors")
    if rule.override and (rule.override.by, rule.override.reason) != (caller.name, spec.reason):
        raise ConflictError(f"{rule.override.by} has already overridden {rule.rule}")
    if rule.status == "passed":
        raise ConflictError(f"the rule {rule.rule} passed, so there is nothing to override")
    row = {"job_id": job_id, "revision": gate.revision, "rule": rule.rule, "reason": spec.reason}
    with engine.begin() as db:
        db.execute(insert(overrides).values(**row, by=caller.name).on_conflict_do_nothing())


def promote(engine: sa.Engine, caller: Caller, job_id: str, spec: PromotionSpec) -> Baseline:
    """Make the job's present revision a baseline of its test set."""
    caller.require("runner")
    totals = read_results(engine, caller, job_id).totals
    if not totals.complete:
        graded = f"{totals.trials.graded:,} of {totals.trials.total:,} trials graded"
        raise ConflictError(
            f"job {job_id} is incomplete ({totals.status}, with {graded}), so it is no baseline"
        )
    if totals.plan.gate and not (gate := get_gate(engine, caller, job_id, totals.revision)).passed:
        raise ConflictError(f"{gate.summary} Fix or override that before promoting job {job_id}.")
    test_set = totals.graded_against.name
    with engine.begin() as db:
        current = current_baselines(db, caller, test_set).get(spec.name)
        if current and (current.job_id, current.revision) == (job_id, totals.revision):
            return current
        row = insert(baselines).values(
            project=caller.project,
            test_set=test_set,
            name=spec.name,
            job_id=job_id,
            revision=totals.revision,
            promoted_by=caller.name,
        )
        return Baseline.model_validate(db.execute(row.returning(baselines)).one()._asdict())


def rerun(engine: sa.Engine, caller: Caller, job_id: str, spec: RerunSpec) -> Rerun:
    """Run the cases with unconfirmed inventions afresh, as both jobs ran them. Asking twice runs once."""
    caller.require("runner")
    gate = get_gate(engine, caller, job_id)
    if gate.rerun:
        return gate.rerun
    if not (gate.can_rerun and gate.baseline):
        raise ConflictError(
            f"a rerun could not change the gate of job {job_id}: it needs a complete job with unconfirmed "
            "inventions against a baseline, in cases that are not held out, and neither job replayed"
        )
    candidate = read_results(engine, caller, job_id, gate.revision)
    baseline = read_results(engine, caller, gate.baseline.job_id, gate.baseline.revision)
    suspects = dict.fromkeys(one.case_id for one in gate.new_inventions)
    cases = [
        case
        for case in suspects
        if case in baseline.cases and not (candidate.cases[case].holdout or baseline.cases[case].holdout)
    ]
    mine = reruns.c.job_id == job_id
    with engine.begin() as db:
        job = job_row(db, caller, job_id, lock=True)
        if (row := db.execute(sa.select(reruns).where(mine)).first()) is None:
            ids = {
                f"{side}_job_id": submit(db, caller, _again(totals, job, cases, spec), fund_ids=job.fund_ids)
                for side, totals in (("baseline", baseline.totals), ("candidate", candidate.totals))
            }
            for side, totals in (("baseline", baseline.totals), ("candidate", candidate.totals)):
                pin_like(db, ids[f"{side}_job_id"], totals.job_id)
            new = insert(reruns).values(job_id=job_id, revision=gate.revision, **ids)
            row = db.execute(new.returning(reruns)).one()
    return Rerun.model_validate(row._asdict())


def _again(totals: Totals, job: Any, cases: list[str], spec: RerunSpec) -> JobSpec:
    plan = totals.plan
    budget = job.limit_usd - job.spent_usd if spec.budget_usd is None else spec.budget_usd
    if spec.budget_usd is None and budget <= 0:
        raise BadInputError.at("is needed, because the job has spent its own", field="budget_usd")
    changed = {
        "cases": tuple(cases),
        "trials": spec.trials,
        "holdout": "exclude",
        "budget_usd": budget / 2,
        "labels": {"rerun_for": job.id, "rerun_of": totals.job_id},
    }
    return same_job(plan, totals.graded_against).model_copy(update=changed)
