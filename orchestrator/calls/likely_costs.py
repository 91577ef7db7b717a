"""What the calls that were charged their reservation probably cost."""

from decimal import Decimal
from typing import NamedTuple

import sqlalchemy as sa

_OVERCHARGES = sa.text("""
    WITH estimated AS (
        SELECT case_id, follow_up, trial_id, step, model, request_hash, cost_usd
        FROM trials JOIN calls ON trial_id = trials.id WHERE job_id = :job AND estimated AND cost_usd > 0
    ), usual AS (
        SELECT step, model, round(avg(cost_usd), 12) AS usd
        FROM trials JOIN calls ON trial_id = trials.id
        WHERE job_id = :job AND NOT estimated AND input_tokens + output_tokens > 0
          AND EXISTS (SELECT FROM estimated)
        GROUP BY step, model
    )
    SELECT case_id, follow_up, step, model, sum(greatest(cost_usd - coalesce(again.usd, usual.usd), 0))
    FROM estimated JOIN usual USING (step, model), LATERAL (
        SELECT round(avg(calls.cost_usd), 12) AS usd FROM calls
        WHERE (calls.trial_id, calls.step, calls.model, calls.request_hash)
            = (estimated.trial_id, estimated.step, estimated.model, estimated.request_hash)
          AND NOT calls.estimated AND input_tokens + output_tokens > 0
    ) again
    GROUP BY case_id, follow_up, step, model
""")


class Overcharge(NamedTuple):
    """By how much the charges of one case's step probably exceed what was billed."""

    case_id: str
    follow_up: bool
    step: str
    model: str
    usd: Decimal


def overcharges(db: sa.Connection, job_id: str) -> list[Overcharge]:
    """A call is taken to cost what its request did when it was sent again, or else its step's mean call.

    Where a step has no call with a token count, there is nothing to go by but the reservation.
    """
    return [Overcharge(*row) for row in db.execute(_OVERCHARGES, {"job": job_id})]
