"""Questions to a job's budget. The journal does the debiting."""

from dataclasses import dataclass
from decimal import Decimal

import sqlalchemy as sa

from orchestrator.calls.journal import THIS_MONTH
from orchestrator.calls.tables import budgets
from orchestrator.database.routine import Routine
from orchestrator.work.lease import HELD, Lease, LeaseLostError


@dataclass(frozen=True)
class Balance:
    title: str
    limit: Decimal
    spent: Decimal
    held: Decimal
    """The reservations and exposures of the calls that are open."""


_BALANCES = sa.text(f"""
    SELECT 'the budget', limit_usd, spent_usd, reserved_usd + exposed_usd FROM budgets WHERE job_id = :job
    UNION ALL
    SELECT format('the %s''s %sbudget', kind, CASE kind WHEN 'comparison' THEN '' ELSE 'monthly ' END),
           funds.limit_usd, funds.spent_usd, funds.reserved_usd + funds.exposed_usd
    FROM budgets JOIN funds given ON given.id = ANY(fund_ids) JOIN funds USING (project, kind, name)
    WHERE job_id = :job AND (kind = 'comparison' OR funds.month = {THIS_MONTH})
""")

_MARK_BOUNDED = Routine("""
    UPDATE budgets SET bounded_models = CASE WHEN :bounded THEN array_append(bounded_models, :model_key)
                                        ELSE array_remove(bounded_models, :model_key) END
    WHERE job_id = :job AND (:model_key = ANY(bounded_models)) <> :bounded RETURNING job_id
""")

_CLOSING = "EXISTS (SELECT FROM jobs WHERE id = units.job_id AND closing IS NOT NULL)"

_ADMIT_IF_AMPLE = Routine(f"""
    UPDATE units SET admitted = true
    WHERE {HELD} AND NOT {_CLOSING}
      AND (SELECT least(:at_most, dearest_trial_usd + :first_call) FROM budgets WHERE job_id = :job)
          * (SELECT count(*) FROM units WHERE job_id = :job AND worker_id IS NOT NULL)
          <= (SELECT min(limit_usd - spent_usd) FROM ({_BALANCES.text}) balances)
    RETURNING id
""")


def balances(db: sa.Connection, job_id: str) -> list[Balance]:
    """The job's own, and those that it shares."""
    return [Balance(*row) for row in db.execute(_BALANCES, {"job": job_id})]


def mark_bounded(db: sa.Connection, job_id: str, model_key: str, *, bounded: bool) -> None:
    """Record that a model stopped exactly at its output limit, or that it went past it."""
    _MARK_BOUNDED.first(db, {"job": job_id, "model_key": model_key, "bounded": bounded})


def admit_if_ample(
    db: sa.Connection, lease: Lease, job_id: str, *, first_call: Decimal, at_most: Decimal
) -> bool:
    """`admit`, where there is room for all that are leased. It spares the lock that every call waits for."""
    terms = {"job": job_id, "first_call": first_call, "at_most": at_most}
    return _ADMIT_IF_AMPLE.first(db, lease.fence | terms) is not None


def admit(db: sa.Connection, lease: Lease, job_id: str, *, first_call: Decimal, at_most: Decimal) -> bool:
    """Let a trial of several calls start only if the budget can see it and all started ones to their ends.

    Otherwise a tight budget would buy the first half of many trials and the result of none. A trial is
    expected to need `at_most` until one has finished, and from then on what the dearest so far cost.
    """
    fence = sa.text(f"SELECT 1 FROM units WHERE {HELD} AND NOT {_CLOSING} FOR UPDATE")
    if not db.execute(fence, lease.fence).rowcount:
        raise LeaseLostError
    budget = db.execute(sa.select(budgets).where(budgets.c.job_id == job_id).with_for_update()).one()
    count = (
        "SELECT count(*) FROM units WHERE job_id = :job AND worker_id IS NOT NULL AND admitted AND id <> :id"
    )
    started = db.execute(sa.text(count), {"job": job_id, "id": lease.unit_id}).scalar_one()
    dearest = budget.dearest_trial_usd
    need = at_most if dearest is None else min(at_most, dearest + first_call)
    if started and need * (started + 1) > min(each.limit - each.spent for each in balances(db, job_id)):
        return False
    db.execute(sa.text("UPDATE units SET admitted = true WHERE id = :id"), {"id": lease.unit_id})
    return True
