"""Checking a gate before its job spends anything, and pinning its baseline."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.comparing.pairing import Grading, IncomparableError, comparable
from orchestrator.errors import BadInputError, ConflictError, NotFoundError, Problem, choices
from orchestrator.gates.baselines import current_baselines
from orchestrator.gates.spec import GatePlan, GateSpec, PinnedBaseline
from orchestrator.grading.fields.form import FieldType, Form
from orchestrator.jobs.views import Plan
from orchestrator.results.build import FINGERPRINT
from orchestrator.results.store import get_results
from orchestrator.statistics.paired import FEWEST_CASES
from orchestrator.testsets.examination import GradingNeeds
from orchestrator.testsets.tables import cases

_TRIALS_TO_CONFIRM = 4

Complaints = Iterator[tuple[str, str]]
"""Each is a place in the gate and a message."""


def with_gate(
    db: sa.Connection,
    caller: Caller,
    plan: Plan,
    rules: GateSpec,
    selection: sa.ColumnElement[bool],
    needs: GradingNeeds,
) -> Plan:
    form = needs.form
    columns = (
        cases.c.case_id,
        cases.c.tags,
        cases.c.holdout,
        cases.c.broken,
        FINGERPRINT.label("fingerprint"),
    )
    rows = db.execute(sa.select(*columns).where(selection)).all()
    complaints = [*_floors(rules, plan, rows), *_fields(rules, needs), *_ceilings(rules, plan)]
    if complaints:
        raise BadInputError(*(Problem(message=text, field=f"gate.{place}") for place, text in complaints))
    baseline, notes = _pin(db, caller, plan, rules, rows, form) if rules.baseline else (None, [])
    gate = GatePlan(rules=rules, baseline=baseline, grades_fields=bool(form.fields))
    return plan.model_copy(update={"gate": gate, "notes": plan.notes + notes})


def _floors(rules: GateSpec, plan: Plan, rows: Sequence[Any]) -> Complaints:
    ks = [(f"{prefix}min_pass_hat_k.{k}", k) for prefix, floors in rules.pass_floors for k in floors]
    for place, k in [*ks, *(("no_drop", k) for k in rules.drops)]:
        if k > plan.trials:
            yield place, f"pass^{k} needs {k} trials of a case, and the job has {plan.trials}"
    # A held-out case counts only in totals, so a rule that singles it out would give it away.
    shown = {row.case_id: row for row in rows if not row.holdout}
    tags = {tag for row in shown.values() for tag in row.tags}
    aside = ", held-out ones aside" if len(shown) < len(rows) else ""
    for tag in rules.tags:
        if tag not in tags:
            yield f"tags.{tag}", f"none of the job's cases has this tag{aside}; {choices(tag, tags)}"
    for case_id in rules.cases:
        if case_id not in shown:
            yield f"cases.{case_id}", f"the job has no such case{aside}; {choices(case_id, shown)}"
        elif shown[case_id].broken:
            yield f"cases.{case_id}", f"is broken, so it is never graded: {shown[case_id].broken}"
    if rules.every_case and (broken := sum(bool(row.broken) for row in rows)):
        yield "every_case", f"cannot be met, because broken cases are never graded, and the job has {broken}"


def _fields(rules: GateSpec, needs: GradingNeeds) -> Complaints:
    if not needs.form.fields and rules.inventions in ("confirmed", "zero"):
        yield "inventions", "no case of the test set expects fields"
    labelled = dict(_labelled(needs.form.fields))
    for rule, step, field, label, _ in rules.f1_floors:
        if step and step not in needs.steps:
            yield rule, f"no case expects anything of this step; {choices(step, needs.steps)}"
        elif field not in labelled:
            yield rule, f"F1 is for a field that is a choice or a boolean; {choices(field, labelled)}"
        elif label not in labelled[field]:
            yield rule, f"is not one of the field's values; {choices(label, labelled[field])}"


def _labelled(fields: Mapping[str, FieldType], prefix: str = "") -> Iterator[tuple[str, Sequence[str]]]:
    for name, kind in fields.items():
        while kind.type == "list":
            kind = kind.item
        if kind.type in ("choice", "boolean"):
            yield prefix + name, kind.choices or ("true", "false")
        yield from _labelled(kind.fields, f"{prefix}{name}.")


def _ceilings(rules: GateSpec, plan: Plan) -> Complaints:
    unknown = "cannot be checked, because the price of {} is unknown"
    unpriced = {step: model.settings.model for step, model in plan.models.items() if model.price is None}
    for place in ("max_cost_usd", "max_cost_per_trial_usd"):
        if unpriced and getattr(rules, place) is not None:
            yield place, unknown.format(min(unpriced.values()))
    for step, ceilings in rules.steps.items():
        if ceilings.has_ceiling and step not in plan.models:
            yield f"steps.{step}", f"no step of this name calls a model; {choices(step, plan.models)}"
        elif step in unpriced and ceilings.max_cost_per_trial_usd is not None:
            yield f"steps.{step}.max_cost_per_trial_usd", unknown.format(unpriced[step])


def _pin(
    db: sa.Connection, caller: Caller, plan: Plan, rules: GateSpec, rows: Sequence[Any], form: Form
) -> tuple[PinnedBaseline, list[str]]:
    wanted = str(rules.baseline)
    promoted = current_baselines(db, caller, plan.test_set.name)
    named = promoted.get(wanted)
    try:
        results = get_results(
            db, caller, named.job_id if named else wanted, named.revision if named else None
        )
        planned = Grading(plan.test_set, plan.models, {row.case_id: row.fingerprint for row in rows})
        shared = comparable(Grading.of(results), planned, shared_cases=rules.shared_cases)
    except NotFoundError:
        raise BadInputError.at(
            f"is neither a job nor a baseline of {plan.test_set.name} ({choices(wanted, promoted)}); "
            "make one with `trialyard promote JOB`",
            field="gate.baseline",
        ) from None
    except (ConflictError, IncomparableError) as error:
        raise BadInputError.at(str(error), field="gate.baseline") from None
    totals = results.totals
    if not totals.complete:
        raise BadInputError.at(f"job {totals.job_id} is incomplete", field="gate.baseline")
    if (k := max(rules.drops, default=0)) > totals.plan.trials:
        message = f"pass^{k} needs {k} trials of a case, and the baseline has {totals.plan.trials}"
        raise BadInputError.at(message, field="gate.no_drop")
    notes = []
    if rules.drops and len(shared) < FEWEST_CASES:
        notes.append(
            f"With fewer than {FEWEST_CASES} cases no drop is significant, so `no_drop` cannot fail."
        )
    few = min(plan.trials, totals.plan.trials) < _TRIALS_TO_CONFIRM
    if few and form.fields and rules.invention_rule == "confirmed":
        notes.append(
            f"With fewer than {_TRIALS_TO_CONFIRM} trials, an invention in one case may be confirmed "
            "only by a rerun."
        )
    return PinnedBaseline(
        name=wanted if named else None, job_id=totals.job_id, revision=totals.revision
    ), notes
