"""A job's report, from its rows."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from orchestrator.calls.likely_costs import Overcharge, overcharges
from orchestrator.calls.tables import calls
from orchestrator.jobs.queries import job_view
from orchestrator.jobs.views import TrialCounts
from orchestrator.reports.facts import CaseFacts, FieldFacts, StepFacts, TrialFacts
from orchestrator.reports.summary import breakdown
from orchestrator.reports.views import Breakdown, FollowUp, FollowUps, Report, Share
from orchestrator.scenarios.levels import count_unreviewed
from orchestrator.shapes import plain_usd
from orchestrator.statistics.intervals import mean_interval
from orchestrator.testsets.tables import cases
from orchestrator.trials.queries import SETTLED, TOTAL_COST
from orchestrator.trials.tables import trials
from orchestrator.versions.views import BrokenCase

_BROKEN_CASES_LISTED = 100


def build_report(db: sa.Connection, row: Any) -> Report:
    job = job_view(db, row)
    case_rows = _case_rows(db, job.id, row.graded_against_id)
    facts = {
        case.case_id: CaseFacts(case.tags, case.origin, case.passed_by_doing_nothing) for case in case_rows
    }
    _add_trials(db, job.id, facts)
    overcharged = overcharges(db, job.id)
    _add_steps(db, job.id, facts, overcharged)
    by_tag = defaultdict(list)
    for case in facts.values():
        for tag in set(case.tags):
            by_tag[tag].append(case)
    whole = breakdown(list(facts.values()), job.plan.trials)
    enough = whole.trials.graded >= Decimal(str(job.plan.min_graded)) * whole.trials.total
    broken = [BrokenCase(case_id=case.case_id, cause=case.broken) for case in case_rows if case.broken]
    extra = _follow_ups(db, job.id) if job.follow_ups else None
    if extra:
        costs = (whole.cost_usd, extra.cost_usd)
        cost = None if None in costs else sum(filter(None, costs), Decimal(0))
        likely = None if cost is None else cost - sum(each.usd for each in overcharged)
        whole = whole.model_copy(update={"cost_usd": cost, "likely_cost_usd": likely})
    return Report(
        **dict(whole),
        follow_ups=extra,
        job_id=job.id,
        revision=job.revision,
        status=job.status,
        complete=job.status == "finished" and enough,
        stop=job.stop,
        plan=job.plan,
        graded_against=job.graded_against,
        tags={tag: breakdown(tagged, job.plan.trials) for tag, tagged in sorted(by_tag.items())},
        broken_cases=broken[:_BROKEN_CASES_LISTED],
        error_causes=_error_causes(db, job.id) if whole.errors else {},
        levels=count_unreviewed(case_rows),
        notes=job.plan.notes + _notes(whole),
    )


def _notes(whole: Breakdown) -> list[str]:
    if not whole.estimated_usd:
        return []
    return [
        f"${plain_usd(whole.estimated_usd)} of the cost is an upper estimate: calls that were cut off, "
        "or answered without a token count, are charged their reservation."
    ]


def _follow_ups(db: sa.Connection, job_id: str) -> FollowUps:
    mine = (trials.c.job_id == job_id) & trials.c.follow_up
    statuses: dict[str, Counter[str]] = defaultdict(Counter)
    for case_id, status in db.execute(
        sa.select(trials.c.case_id, trials.c.status).where(mine).order_by(trials.c.id)
    ):
        statuses[case_id][status] += 1
    counted = {case_id: TrialCounts(total=found.total(), **found) for case_id, found in statuses.items()}
    return FollowUps(
        cases={case_id: FollowUp(trials=counts, rate=_rate(counts)) for case_id, counts in counted.items()},
        cost_usd=db.scalar(sa.select(TOTAL_COST).join_from(trials, calls).where(mine, SETTLED)),
    )


def _rate(counts: TrialCounts) -> Share | None:
    if not counts.graded:
        return None
    low, high = mean_interval(counts.graded, counts.passed, counts.passed)
    return Share(value=counts.passed / counts.graded, low=low, high=high)


def _error_causes(db: sa.Connection, job_id: str) -> dict[str, str]:
    query = (
        sa.select(trials.c.category, sa.func.mode().within_group(trials.c.cause))
        .filter_by(job_id=job_id, status="error", holdout=False, follow_up=False)
        .group_by(trials.c.category)
    )
    return {category: cause for category, cause in db.execute(query) if cause}


def _case_rows(db: sa.Connection, job_id: str, version_id: int) -> Sequence[Any]:
    columns = cases.c["case_id", "tags", "origin", "passed_by_doing_nothing", "broken", "solvable"]
    ran = sa.select(trials.c.case_id).where(trials.c.job_id == job_id, trials.c["index"] == 0)
    query = sa.select(*columns).where(cases.c.version_id == version_id, cases.c.case_id.in_(ran))
    return db.execute(query.order_by(cases.c.position)).all()


def _add_trials(db: sa.Connection, job_id: str, facts: dict[str, CaseFacts]) -> None:
    columns = (trials.c[name] for name in TrialFacts.__dataclass_fields__ if name != "fields")
    query = sa.select(trials.c.case_id, *columns, sa.cast(trials.c.fields, sa.Text))
    # Most trials have the same marks as many others, so each is parsed and held once.
    shared = lru_cache(maxsize=10_000)(FieldFacts)

    @lru_cache(maxsize=10_000)
    def marks(briefs: str | None) -> tuple[FieldFacts, ...]:
        return tuple(shared(*brief) for brief in json.loads(briefs or "[]"))

    rows: Iterable[Any] = db.execute(query.where(trials.c.job_id == job_id, ~trials.c.follow_up))
    for case_id, *values, briefs in rows:
        values.append(marks(briefs))
        facts[case_id].trials.append(TrialFacts(*values))


def _add_steps(
    db: sa.Connection, job_id: str, facts: dict[str, CaseFacts], overcharged: list[Overcharge]
) -> None:
    answered = calls.c.state.in_(["answered", "unusable"])
    served = calls.c.served_model
    query = (
        sa.select(
            trials.c.case_id,
            calls.c.step,
            calls.c.model,
            sa.func.count().filter(answered),
            sa.func.count().filter(~answered),
            *(
                sa.cast(sa.func.sum(calls.c[f"{kind}_tokens"]), sa.BigInteger)
                for kind in ("input", "output", "cache_read", "cache_write")
            ),
            TOTAL_COST,
            sa.func.coalesce(sa.func.sum(calls.c.cost_usd).filter(calls.c.estimated), 0),
            sa.func.coalesce(sa.func.array_agg(calls.c.latency_ms).filter(answered), sa.text("'{}'")),
            sa.func.coalesce(
                sa.func.array_agg(served.distinct()).filter(served.is_not(None)), sa.text("'{}'")
            ),
        )
        .join_from(trials, calls)
        .where(trials.c.job_id == job_id, ~trials.c.follow_up, SETTLED)
        .group_by(trials.c.case_id, calls.c.step, calls.c.model)
    )
    over = {(each.case_id, each.step, each.model): each.usd for each in overcharged if not each.follow_up}
    rows: Iterable[Any] = db.execute(query)
    for case_id, *values in rows:
        values.append(over.get((case_id, *values[:2]), Decimal(0)))
        facts[case_id].steps.append(StepFacts(*values))
