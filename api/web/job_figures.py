"""What a page or a file shows of a job, above its cases."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

import sqlalchemy as sa

from api.web.charts import Plot, count_axis, rate_axis
from orchestrator.access.caller import Caller
from orchestrator.database.engine import snapshot
from orchestrator.errors import ConflictError, NotFoundError
from orchestrator.gates.evaluation import get_gate
from orchestrator.gates.views import Gate
from orchestrator.jobs.queries import get_job
from orchestrator.jobs.views import BEYOND_RETRY, Job, Plan
from orchestrator.reports.headline import Headline, has_kept_report, read_headline
from orchestrator.reports.meanings import MEANINGS
from orchestrator.reports.store import get_report
from orchestrator.reports.views import Breakdown, Report

QUICK_TRIALS = 5000
"""The most for which a page waits on a report being built, or on a gate."""

_ROUND_KS = (1, 2, 3, 4, 5, 10, 20, 50, 100, 200, 500)


@dataclass(frozen=True)
class JobFigures:
    job: Job
    whole: Report | Headline
    gate: Gate | None
    gate_problem: str | None
    partial: bool
    """Something that is slow to work out was left out."""
    tag: str | None = None

    @property
    def report(self) -> Report | None:
        return self.whole if isinstance(self.whole, Report) else None

    @property
    def state(self) -> Report | Job:
        """The status, plan and stop of the revision that is shown."""
        return self.report or self.job

    @property
    def plan(self) -> Plan:
        return self.state.plan

    @property
    def narrowed(self) -> bool:
        return self.report is not None and self.tag in self.report.tags

    @property
    def shown(self) -> Breakdown | Headline:
        return self.report.tags.get(self.tag or "", self.report) if self.report else self.whole

    @property
    def complete(self) -> bool:
        if self.report:
            return self.report.complete
        counts = self.whole.trials
        enough = counts.graded >= Decimal(str(self.plan.min_graded)) * counts.total
        return self.job.status == "finished" and enough

    @property
    def mendable(self) -> int:
        return sum(count for category, count in self.whole.errors.items() if category not in BEYOND_RETRY)

    @property
    def ks(self) -> list[int]:
        most = max(self.shown.pass_hat_k, default=0)
        return [k for k in self.shown.pass_hat_k if most <= 10 or k in (*_ROUND_KS, most)]

    @property
    def plot(self) -> Plot:
        return Plot(count_axis(max(self.shown.pass_hat_k), "k, trials of a case"), rate_axis(), height=230)

    @property
    def meanings(self) -> Mapping[str, str]:
        caps = self.shown.caps_hit if isinstance(self.shown, Breakdown) else {}
        which = ", ".join(f"{cap} ({count:,})" for cap, count in caps.items())
        return MEANINGS | {"capped": f"hit a cap: {which}" if which else "hit a cap"}


def read_figures(
    engine: sa.Engine,
    caller: Caller,
    job_id: str,
    revision: int | None = None,
    *,
    tag: str | None = None,
    patient: bool = True,
) -> JobFigures:
    """Unless `patient`, a large job gives only what can be had at once."""
    with snapshot(engine) as db:
        job = get_job(db, caller, job_id)
        revision = revision or job.revision
        hurried = not patient and job.progress.total > QUICK_TRIALS
        if hurried and revision == job.revision and not has_kept_report(db, job, revision):
            return JobFigures(job, read_headline(db, caller, job), None, None, partial=True, tag=tag)
    report = get_report(engine, caller, job_id, revision)
    gated = report.plan.gate is not None and report.status not in ("queued", "running")
    gate = problem = None
    if gated and not hurried:
        try:
            gate = get_gate(engine, caller, job_id, revision)
        except (ConflictError, NotFoundError) as error:
            problem = str(error)
    return JobFigures(job, report, gate, problem, partial=gated and hurried, tag=tag)


def cases_that_fit(plan: Plan, cells: int, most: int) -> int:
    return max(1, min(most, cells // (plan.trials + plan.follow_up)))
