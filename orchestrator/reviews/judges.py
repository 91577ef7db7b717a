"""Each judge, measured by the labels that people gave without seeing its verdict."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import distinct_on

from orchestrator.access.caller import Caller
from orchestrator.jobs.views import Plan
from orchestrator.pipelines.steps import JUDGE
from orchestrator.retention.views import ERASED
from orchestrator.reviews.basis import count_erased
from orchestrator.reviews.judge_views import JudgeCheck, Measured
from orchestrator.reviews.per_version import PerVersion
from orchestrator.reviews.rubrics import judges_of, model_hash, rubric_hash, wording
from orchestrator.reviews.tables import judgements, labels
from orchestrator.statistics import agreement
from orchestrator.testsets.cases import Case
from orchestrator.testsets.graders import Judge
from orchestrator.testsets.store import StoredTestSet
from orchestrator.testsets.tables import cases
from orchestrator.versions import store as versions
from orchestrator.versions.views import VersionRef

_LISTED_APART = 10

_SAME_VERDICT = (labels.c.trial_id, judgements.c.rubric_hash, judgements.c.model_hash)
_BLIND = (
    sa.select(judgements, *(labels.c[name] for name in ("test_set", "case_id", "source", "holdout")))
    .join_from(judgements, labels)
    .where(labels.c.source != "direct")
    .ext(distinct_on(*_SAME_VERDICT))
    .order_by(*_SAME_VERDICT, labels.c.id)
)
"""A trial that is graded again can be queued again, but its first label has shown that judge's verdict."""


@dataclass
class _Rubric:
    judge: Judge
    open_cases: set[str] = field(default_factory=set)
    held_out_cases: set[str] = field(default_factory=set)

    def cases_in(self, plan: Plan) -> int:
        shown = self.open_cases.intersection(plan.only_cases) if plan.only_cases else self.open_cases
        return len(shown) * (plan.holdout != "only") + len(self.held_out_cases) * (plan.holdout != "exclude")


_rubrics: PerVersion[dict[str, _Rubric]] = PerVersion()


def for_report(db: sa.Connection, caller: Caller, plan: Plan, graded_against: VersionRef) -> list[JudgeCheck]:
    """By today's labels, so the report of a job that ended long ago still gains from them."""
    if JUDGE not in plan.models:
        return []
    version = versions.find(db, caller, "test_set", str(graded_against))
    known = _rubrics.get(
        (version.view.hash, count_erased(db, version.id)), lambda: _read_rubrics(db, version)
    )
    uses = {key: count for key, rubric in known.items() if (count := rubric.cases_in(plan))}
    shown = [key for key in uses if caller.sees_held_out or known[key].open_cases]
    if len(shown) > _LISTED_APART:
        shown = sorted((key for key in shown if uses[key] > 1), key=lambda key: -uses[key])[:_LISTED_APART]
    model = plan.models[JUDGE]
    query = _BLIND.where(labels.c.project == caller.project, labels.c.test_set == graded_against.name)
    rows = db.execute(query.where(judgements.c.model_hash == model_hash(model))).all()
    about = {"test_set": graded_against.name, "model": model.settings.model}
    checks = [
        _check(
            [row for row in rows if row.rubric_hash == key],
            **about,
            condition=wording(known[key].judge),
            step=known[key].judge.step,
        )
        for key in shown
    ]
    if rest := uses.keys() - shown:
        pooled = [row for row in rows if row.rubric_hash in rest]
        checks.append(_check(pooled, **about, condition=None, conditions=len(rest)))
    return checks


def list_checked(db: sa.Connection, caller: Caller, test_set: str | None, limit: int) -> list[JudgeCheck]:
    """The judges that have labels, of any version. Those with the most come first."""
    caller.require("viewer")
    query = _BLIND.where(labels.c.project == caller.project)
    groups: defaultdict[tuple[str, str, str], list[Any]] = defaultdict(list)
    for row in db.execute(query.where(labels.c.test_set == test_set) if test_set else query):
        groups[row.test_set, row.rubric_hash, row.model_hash].append(row)
    shown = (rows for rows in groups.values() if caller.sees_held_out or not all(row.holdout for row in rows))
    return [
        _check(
            rows,
            **{name: getattr(rows[0], name) for name in ("test_set", "model", "step")},
            condition=next((row.condition for row in rows if row.condition != ERASED), ERASED),
        )
        for rows in sorted(shown, key=len, reverse=True)[:limit]
    ]


def _read_rubrics(db: sa.Connection, version: versions.Stored) -> dict[str, _Rubric]:
    manifest = StoredTestSet.model_validate(version.content).manifest
    shared = {rubric_hash(one): one for one in manifest.grading.graders if isinstance(one, Judge)}
    found = {key: _Rubric(judge) for key, judge in shared.items()}
    own = sa.case((sa.cast(cases.c.body, sa.Text).contains('"judge"'), cases.c.body))
    query = sa.select(cases.c.case_id, cases.c.holdout, own).where(cases.c.version_id == version.id)
    for case_id, holdout, body in db.execute(
        query.order_by(cases.c.position).execution_options(yield_per=500)
    ):
        judges = (
            {rubric_hash(one): one for one in judges_of(Case.model_validate(body), manifest)}
            if body
            else shared
        )
        for key, judge in judges.items():
            rubric = found.get(key) or found.setdefault(key, _Rubric(judge))
            (rubric.held_out_cases if holdout else rubric.open_cases).add(case_id)
    return found


def _check(rows: Sequence[Any], **about: Any) -> JudgeCheck:
    verdicts = [agreement.Verdicts(row.case_id, row.judge_passed, row.person_passed) for row in rows]
    return JudgeCheck(
        **about,
        conditions_checked=len({row.rubric_hash for row in rows}),
        checked=bool(rows),
        labels=len(rows),
        picked=sum(row.source == "request" for row in rows),
        agreement=_measured(agreement.agreement(verdicts)),
        kappa=_measured(agreement.kappa(verdicts)),
        false_passes=sum(one.judge_passed and not one.person_passed for one in verdicts),
        false_pass_rate=_measured(agreement.false_pass_rate(verdicts)),
        false_fails=sum(one.person_passed and not one.judge_passed for one in verdicts),
        false_fail_rate=_measured(agreement.false_fail_rate(verdicts)),
    )


def _measured(figure: agreement.Bounded | None) -> Measured | None:
    return Measured(**figure._asdict()) if figure else None
