"""Every statement that writes a call, and with it the budget that pays for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import sqlalchemy as sa

from orchestrator.calls.messages import Reply, Usage
from orchestrator.calls.tables import calls
from orchestrator.database.routine import Routine
from orchestrator.jobs.repeating import pinned
from orchestrator.jobs.views import StepModel
from orchestrator.pipelines.steps import CUSTOMER, GRADING_STEPS
from orchestrator.text import digest, storable
from orchestrator.work.lease import HELD, Lease, LeaseLostError

THIS_MONTH = "CAST(date_trunc('month', now() AT TIME ZONE 'UTC') AS date)"
_CALL_MONTH = "CAST(date_trunc('month', started_at AT TIME ZONE 'UTC') AS date)"
_EXPOSURE = "CASE WHEN :model_key = ANY(bounded_models) THEN 0 ELSE CAST(:exposure AS numeric) END"

# A call's own exposure need not fit, or a small budget would allow no call. So only the last can overrun.
_RESERVE = Routine(f"""
    WITH unit AS (
        UPDATE units SET lease_until = now() + make_interval(secs => :seconds)
        WHERE {HELD} AND NOT EXISTS (SELECT FROM jobs WHERE id = units.job_id AND closing = 'halt')
        RETURNING job_id, trial_id
    ), debit AS (
        UPDATE budgets SET reserved_usd = reserved_usd + :debit, exposed_usd = exposed_usd + {_EXPOSURE},
                           call_month = {THIS_MONTH}
        FROM unit WHERE budgets.job_id = unit.job_id
          AND (:debit = 0 OR spent_usd + reserved_usd + exposed_usd + :debit <= limit_usd)
        RETURNING unit.trial_id, {_EXPOSURE} AS exposure
    ), call AS (
        INSERT INTO calls (trial_id, attempt, step, model, settings_hash, request_hash, occurrence,
                           base_id, kept, added, head, max_tokens, reserved_usd, past_limit_usd, exposed_usd,
                           waited_seconds)
        SELECT trial_id, :attempt, :step, :model, :settings_hash, :request_hash, :occurrence,
               :base_id, :kept, CAST(:added AS json), CAST(:head AS json), :max_tokens, :reserved,
               :past_limit, exposure, :waited_seconds
        FROM debit RETURNING id
    )
    SELECT (SELECT id FROM call) FROM unit
""")

_OUTCOME = """
    cost_usd = :cost, estimated = :estimated, input_tokens = :input, output_tokens = :output,
    cache_read_tokens = :cache_read, cache_write_tokens = :cache_write
"""

_SETTLE = Routine(f"""
    WITH call AS (
        UPDATE calls SET state = :state, reply = CAST(:reply AS json), fault = :fault,
                         served_model = :served_model, latency_ms = :latency_ms, crowded = :crowded,
                         {_OUTCOME}
        WHERE id = :id AND state = 'open'
        RETURNING reserved_usd, exposed_usd, cost_usd, {_CALL_MONTH} AS month
    )
    UPDATE budgets SET reserved_usd = budgets.reserved_usd - coalesce(call.reserved_usd, 0),
                       spent_usd = spent_usd + coalesce(call.cost_usd, 0),
                       exposed_usd = budgets.exposed_usd - call.exposed_usd, call_month = call.month,
                       unpriced = unpriced OR call.cost_usd IS NULL
    FROM call WHERE job_id = :job RETURNING job_id
""")

# The stored report goes too, to be built again with the real figure.
_CORRECT = sa.text(f"""
    WITH call AS (
        UPDATE calls SET {_OUTCOME} WHERE id = :id AND state = 'lost' AND estimated
        RETURNING coalesce(cost_usd - reserved_usd, 0) AS difference, {_CALL_MONTH} AS month
    ), stale AS (
        DELETE FROM reports WHERE job_id = :job AND revision = :revision AND EXISTS (SELECT FROM call)
    )
    UPDATE budgets SET spent_usd = spent_usd + difference, call_month = call.month
    FROM call WHERE job_id = :job
""")

# A budget's row takes one month's charge at a time.
_CHARGE_OPEN = sa.text(f"""
    WITH call AS (
        UPDATE calls SET state = 'lost', cost_usd = reserved_usd, estimated = true,
                         fault = 'cut off when its attempt ended'
        WHERE trial_id = ANY(:trials) AND state = 'open' AND {_CALL_MONTH} = :month
        RETURNING trial_id, reserved_usd, exposed_usd
    ), charge AS (
        SELECT job_id, coalesce(sum(reserved_usd), 0) AS usd, sum(exposed_usd) AS exposure,
               bool_or(reserved_usd IS NULL) AS unpriced
        FROM call JOIN trials ON trials.id = call.trial_id GROUP BY job_id
    )
    UPDATE budgets SET reserved_usd = reserved_usd - usd, spent_usd = spent_usd + usd,
                       exposed_usd = exposed_usd - exposure, call_month = :month,
                       unpriced = budgets.unpriced OR charge.unpriced
    FROM charge WHERE budgets.job_id = charge.job_id
""")

_OPEN_MONTHS = sa.text(
    f"SELECT DISTINCT {_CALL_MONTH} FROM calls WHERE trial_id = ANY(:trials) AND state = 'open' ORDER BY 1"
)


@dataclass(frozen=True)
class Entry:
    """A call that is about to be sent."""

    step: str
    model: str
    settings_hash: str
    request_hash: str
    occurrence: int
    base_id: int | None
    kept: int
    added: str
    head: str | None
    max_tokens: int
    reserved: Decimal | None
    """None when the price is unknown."""
    past_limit: Decimal | None
    """The part of `reserved` that is for tokens beyond `max_tokens`."""
    exposure: Decimal
    """What it could cost beyond `reserved`, unless the job has seen `model_key` keep to its limit."""
    model_key: str
    waited_seconds: float


@dataclass(frozen=True)
class Outcome:
    state: Literal["answered", "unusable", "rejected", "lost"]
    cost: Decimal | None
    estimated: bool = False
    reply: Reply | None = None
    latency_ms: float | None = None
    fault: str | None = None
    usage: Usage | None = None
    """Of a call that has no reply."""
    crowded: bool = False


@dataclass(frozen=True)
class Answer:
    id: int
    reply: Reply
    max_tokens: int
    latency_ms: float
    cost: Decimal | None
    """None if it is unknown, or only an estimate."""


@dataclass(frozen=True)
class History:
    """What the earlier attempts of a trial left."""

    spent: Decimal
    """What counts towards `caps.usd`."""
    answers: dict[tuple[str, str, str | None, str, int], Answer]
    """By step, model, settings hash, request hash and occurrence."""


def settings_hash(model: StepModel) -> str:
    """Settings that are not given are left out, so that adding a new one changes no stored hash."""
    return digest(pinned(model).as_given().model_dump(mode="json", exclude_none=True))[-16:]


def reserve(db: sa.Connection, lease: Lease, entry: Entry) -> int | None:
    """Write the call and debit its worst case, or neither. None when the budget has no room now."""
    values = vars(entry) | lease.fence | {"seconds": lease.seconds, "debit": entry.reserved or Decimal(0)}
    row = _RESERVE.first(db, values)
    if row is None:
        raise LeaseLostError
    call_id: int | None = row.id
    return call_id


def settle(db: sa.Connection, job_id: str, call_id: int, outcome: Outcome) -> bool:
    """Turn a reservation into a cost. False if the call was no longer open; see `correct`."""
    reply = outcome.reply
    values = _amounts(outcome) | {
        "id": call_id,
        "job": job_id,
        "state": outcome.state,
        "reply": reply and reply.model_dump_json(exclude_defaults=True),
        "fault": outcome.fault and storable(outcome.fault),
        "served_model": storable(reply.served_model, 200) if reply and reply.served_model else None,
        "latency_ms": outcome.latency_ms,
        "crowded": outcome.crowded,
    }
    return _SETTLE.first(db, values) is not None


def retime(db: sa.Connection, answer: Answer, *, crowded: bool) -> None:
    db.execute(sa.update(calls).filter_by(id=answer.id).values(latency_ms=answer.latency_ms, crowded=crowded))


def crowded_seconds(db: sa.Connection, trial_id: int) -> float:
    """The time of the pipeline's calls that may have waited behind our others."""
    return (db.scalar(sa.select(sa.func.sum(calls.c.latency_ms)).where(_crowded(trial_id))) or 0) / 1000


def discard_crowded(db: sa.Connection, trial_id: int) -> None:
    """They stay paid for, and answer no later attempt."""
    fault = "asked again alone, as it may have waited behind other calls"
    db.execute(sa.update(calls).where(_crowded(trial_id)).values(state="lost", fault=fault, latency_ms=None))


def _crowded(trial_id: int) -> sa.ColumnElement[bool]:
    answered = (calls.c.trial_id == trial_id) & (calls.c.state == "answered")
    return answered & calls.c.crowded & (calls.c.step != CUSTOMER)


def correct(db: sa.Connection, job_id: str, call_id: int, outcome: Outcome) -> None:
    """Put the real cost on a call that was charged its reservation: the one write that needs no lease."""
    revision = db.scalar(
        sa.text("SELECT revision FROM jobs WHERE id = :id FOR NO KEY UPDATE"), {"id": job_id}
    )
    db.execute(_CORRECT, _amounts(outcome) | {"id": call_id, "job": job_id, "revision": revision})


def charge_open_calls(db: sa.Connection, trial_ids: Sequence[int]) -> None:
    """Nobody will learn what these calls cost, so each is charged the most that it could have."""
    trials = {"trials": list(trial_ids)}
    for month in db.scalars(_OPEN_MONTHS, trials).all():
        db.execute(_CHARGE_OPEN, trials | {"month": month})


def history(db: sa.Connection, trial_id: int) -> History:
    columns = (column for column in calls.c if column.name not in ("added", "head"))
    rows = db.execute(sa.select(*columns).where(calls.c.trial_id == trial_id).order_by(calls.c.id)).all()
    answers = {
        (row.step, row.model, row.settings_hash, row.request_hash, row.occurrence): Answer(
            id=row.id,
            reply=Reply.model_validate(row.reply),
            max_tokens=row.max_tokens,
            latency_ms=row.latency_ms,
            cost=None if row.estimated else row.cost_usd,
        )
        for row in rows
        if row.state == "answered"
    }
    capped = (
        row.cost_usd - (row.past_limit_usd if row.estimated and row.past_limit_usd else 0)
        for row in rows
        if row.cost_usd and row.step not in GRADING_STEPS
    )
    return History(sum(capped, Decimal(0)), answers)


def _amounts(outcome: Outcome) -> dict[str, object]:
    usage = (outcome.reply.usage if outcome.reply else outcome.usage) or Usage()
    return {
        "cost": outcome.cost,
        "estimated": outcome.estimated,
        "input": usage.input,
        "output": usage.output,
        "cache_read": usage.cache_read,
        "cache_write": usage.cache_write + usage.cache_write_1h,
    }
