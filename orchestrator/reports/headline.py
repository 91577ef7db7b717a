"""The first figures of a report, counted by Postgres, for a job whose whole report takes seconds to build."""

from collections import Counter
from dataclasses import dataclass

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.jobs.views import Job, TrialCounts
from orchestrator.reports.summary import count_cases, estimates_of
from orchestrator.reports.tables import reports
from orchestrator.reports.views import CaseCounts, Estimate
from orchestrator.statistics.passes import Tally, pass_at_k, pass_hat_k
from orchestrator.trials.grid import with_status
from orchestrator.trials.tables import trials


@dataclass(frozen=True)
class Headline:
    """Each field is as in the report."""

    trials: TrialCounts
    pass_hat_k: dict[int, Estimate]
    pass_at_k: dict[int, Estimate]
    cases: CaseCounts
    failures: dict[str, int]
    errors: dict[str, int]


def has_kept_report(db: sa.Connection, job: Job, revision: int) -> bool:
    return bool(
        db.scalar(sa.select(sa.exists().where(reports.c.job_id == job.id, reports.c.revision == revision)))
    )


def read_headline(db: sa.Connection, caller: Caller, job: Job) -> Headline:
    """`job` is what `get_job` gave this caller, in the same snapshot."""
    caller.require("viewer")
    planned = (trials.c.job_id == job.id) & ~trials.c.follow_up
    counts = (with_status("passed", "failed").label("graded"), with_status("passed").label("passed"))
    by_case = sa.select(*counts).where(planned).group_by(trials.c.case_id).subquery()
    alike = db.execute(sa.select(by_case, sa.func.count().label("cases")).group_by(*by_case.c))
    tallies = Counter({Tally(row.graded, row.passed): row.cases for row in alike})
    wrong = db.execute(
        sa.select(trials.c.status, trials.c.category, sa.func.count().label("trials"))
        .where(planned, trials.c.status.in_(["failed", "error"]))
        .group_by(trials.c.status, trials.c.category)
    ).all()

    def ranked(status: str) -> dict[str, int]:
        found: Counter[str] = Counter()
        for row in wrong:
            if row.status == status:
                found[row.category or "other"] += row.trials
        return dict(sorted(found.items(), key=lambda item: (-item[1], item[0])))

    return Headline(
        trials=TrialCounts.model_validate(job.progress.model_dump()),
        pass_hat_k=estimates_of(pass_hat_k(tallies), tallies.total()),
        pass_at_k=estimates_of(pass_at_k(tallies), tallies.total()),
        cases=count_cases(tallies),
        failures=ranked("failed"),
        errors=ranked("error"),
    )
