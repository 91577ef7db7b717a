"""Every statement that changes the state of a unit of work, and with it the state of a trial.

Locks are taken in the order job, unit, trial or check, call, budget.
"""

from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from orchestrator.calls import journal
from orchestrator.database.routine import Routine
from orchestrator.grading.grade import Grade
from orchestrator.targets.places import HAS_ROOM
from orchestrator.testsets.tables import checks
from orchestrator.text import dump_json, storable
from orchestrator.trials.record import Record, Speech, ToolUse
from orchestrator.trials.tables import trials
from orchestrator.work.lease import HELD, Lease, LeaseLostError
from orchestrator.work.tables import units

CHANNEL = "trialyard_work"
MAX_FAULTS = 3
MAX_LOST_LEASES = 6
BATCH = 2000
"""How many trials enter the queue at a time."""

_RUNNING = "EXISTS (SELECT FROM units WHERE job_id = jobs.id AND worker_id IS NOT NULL)"
# Through an outage, one trial at a time finds out whether it is over.
_RUNNABLE_JOBS = f"""
    finished_at IS NULL AND closing IS NULL AND providers <@ CAST(:providers AS text[]) AND {HAS_ROOM}
    AND jobs.id <> ALL(CAST(:but AS text[]))
    AND (resume_at IS NULL OR (resume_at <= now() AND NOT {_RUNNING}))
"""
_READY = "worker_id IS NULL AND not_before <= now()"

# Both branches and the lateral join are read lazily, so only the row that is taken gets locked.
_CLAIM = Routine(f"""
    WITH next AS (
        SELECT * FROM (
            SELECT id FROM units WHERE check_id IS NOT NULL AND {_READY}
            ORDER BY check_id LIMIT 1 FOR UPDATE SKIP LOCKED
        ) upload
        UNION ALL
        SELECT unit.id FROM (
            SELECT id FROM jobs WHERE {_RUNNABLE_JOBS}
            ORDER BY (SELECT count(*) FROM units WHERE job_id = jobs.id AND worker_id IS NOT NULL), number
            OFFSET 0
        ) job, LATERAL (
            SELECT id FROM units WHERE job_id = job.id AND {_READY}
            ORDER BY job_id, id LIMIT 1 FOR UPDATE SKIP LOCKED
        ) unit
        LIMIT 1
    ), claimed AS (
        UPDATE units SET worker_id = :worker, attempt = attempt + 1,
                         lease_until = now() + make_interval(secs => :seconds)
        WHERE id = (SELECT id FROM next) RETURNING *
    ), trial AS (
        UPDATE trials SET status = 'running', attempts = claimed.attempt
        FROM claimed WHERE trials.id = claimed.trial_id RETURNING case_id, index AS nth, record, holdout
    )
    SELECT claimed.*, trial.*, jobs.status AS job_status, jobs.revision, jobs.graded_against_id,
           jobs.outage_of
    FROM claimed LEFT JOIN trial ON true LEFT JOIN jobs ON jobs.id = claimed.job_id
""")

_COUNT_READY = sa.text(f"""
    SELECT count(*) FROM (
        SELECT 1 FROM units WHERE check_id IS NOT NULL AND {_READY}
        UNION ALL
        SELECT 1 FROM jobs, LATERAL (
            SELECT 1 FROM units WHERE job_id = jobs.id AND {_READY}
            ORDER BY job_id, id LIMIT CASE WHEN resume_at IS NULL THEN :most ELSE 1 END
        ) unit WHERE {_RUNNABLE_JOBS} AND NOT (:starved AND {_RUNNING})
        LIMIT :most
    ) ready
""")

# A row that is locked is being written by its holder, which renews it, or is being taken away.
_RENEW = sa.text("""
    WITH renewed AS (
        UPDATE units SET lease_until = now() + make_interval(secs => :seconds)
        WHERE id IN (SELECT id FROM units WHERE id = ANY(:ids) AND worker_id = :worker FOR UPDATE SKIP LOCKED)
    )
    SELECT units.id, units.attempt, jobs.closing, jobs.stop_kind, jobs.outage_of
    FROM units LEFT JOIN jobs ON jobs.id = units.job_id WHERE units.id = ANY(:ids) AND worker_id = :worker
""")

_STORE_RECORD = Routine(f"""
    UPDATE trials SET record = CAST(:record AS json), cap = :cap, seconds = :seconds,
                      customer_messages = :customer, agent_messages = :agent, tool_calls = :tools
    WHERE id = (SELECT trial_id FROM units WHERE {HELD} FOR UPDATE) RETURNING id
""")

_FINISH = Routine(f"""
    WITH unit AS (
        DELETE FROM units WHERE {HELD} RETURNING trial_id, job_id
    ), trial AS (
        UPDATE trials SET status = :status, category = :category, cause = :cause, handoff = :handoff,
                          failed_step = :failed_step, steps = CAST(:steps AS json),
                          fields = CAST(:fields AS json), actions = CAST(:actions AS json)
        FROM unit WHERE trials.id = unit.trial_id RETURNING trials.id, trials.job_id
    ), dearest AS (
        UPDATE budgets SET dearest_trial_usd = :spent FROM trial
        WHERE budgets.job_id = trial.job_id AND coalesce(dearest_trial_usd, 0) < :spent
    ), grade AS (
        INSERT INTO grades (trial_id, revision, graded_against_id, status, body)
        SELECT trial.id, revision, graded_against_id, :status, CAST(:body AS json)
        FROM trial JOIN jobs ON jobs.id = trial.job_id WHERE graded_against_id IS NOT NULL
    )
    SELECT id FROM trial
""")

_FINISH_CHECK = Routine(f"""
    WITH unit AS (DELETE FROM units WHERE {HELD} RETURNING check_id)
    UPDATE checks SET result = CAST(:result AS json), fault = :fault FROM unit WHERE checks.id = unit.check_id
    RETURNING checks.id
""")

_LOCK = Routine(f"SELECT id FROM units WHERE {HELD} FOR UPDATE")

_RELEASE = sa.text(f"""
    WITH unit AS (
        UPDATE units SET worker_id = NULL, lease_until = NULL, admitted = false, faults = faults + :faults,
                         lost_leases = lost_leases + :lost, not_before = now() + make_interval(secs => :delay)
        WHERE {HELD} RETURNING trial_id
    )
    UPDATE trials SET status = 'queued', cause = :cause FROM unit WHERE trials.id = unit.trial_id
""")

_SKIP = sa.text("""
    WITH unit AS (
        DELETE FROM units WHERE job_id = :job AND (worker_id IS NULL OR :running_too)
        RETURNING trial_id, attempt
    ), skipped AS (
        UPDATE trials SET status = 'skipped', category = :category, cause = NULL
        FROM unit WHERE trials.id = unit.trial_id
    ), backlog AS (
        UPDATE trials SET status = 'skipped', category = :category
        WHERE job_id = :job AND status = 'queued' AND id > (SELECT backlog_after FROM jobs WHERE id = :job)
    ), job AS (
        UPDATE jobs SET backlog_after = NULL WHERE id = :job AND backlog_after IS NOT NULL
    )
    SELECT trial_id FROM unit WHERE attempt > 0
""")

_EXPIRED = sa.text("""
    SELECT * FROM units WHERE worker_id IS NOT NULL AND lease_until < now() LIMIT 1 FOR UPDATE SKIP LOCKED
""")

_ENQUEUE = sa.text("""
    WITH batch AS (
        INSERT INTO units (job_id, trial_id, attempt)
        SELECT job_id, id, attempts FROM trials
        WHERE job_id = :job AND status = 'queued'
          AND id > (SELECT coalesce(backlog_after, 0) FROM jobs WHERE id = :job)
        ORDER BY id LIMIT :most RETURNING trial_id
    )
    UPDATE jobs SET backlog_after = (SELECT max(trial_id) FROM batch HAVING count(*) = :most) WHERE id = :job
""")

_WITH_BACKLOG = sa.text("""
    SELECT id FROM jobs WHERE finished_at IS NULL AND backlog_after IS NOT NULL FOR NO KEY UPDATE SKIP LOCKED
""")


@dataclass(frozen=True)
class TrialClaim:
    lease: Lease
    job_id: str
    revision: int
    graded_against_id: int | None
    """None for a build."""
    trial_id: int
    case_id: str
    index: int
    record: Record | None
    """Present when only the grading is left to do."""
    holdout: bool = False
    probes: str | None = None
    """The model or target that the job is waiting for, if this trial is to find out whether it is back."""


@dataclass(frozen=True)
class CheckClaim:
    lease: Lease
    check_id: int


@dataclass(frozen=True)
class Renewal:
    stopped: dict[Lease, bool]
    """Those whose work must stop, and whether to cut off a call in flight."""
    in_outage: set[Lease]


def notify(db: sa.Connection) -> None:
    """Wake the schedulers, once this transaction commits."""
    db.execute(sa.text(f"NOTIFY {CHANNEL}"))


def enqueue_trials(db: sa.Connection, job_id: str) -> None:
    """Give the next batch of a locked job's queued trials their units. The schedulers see to the rest."""
    # The planner knows nothing yet of a new job's size, and would sort all its trials for each batch.
    db.execute(sa.text("SET LOCAL enable_sort = off"))
    db.execute(_ENQUEUE, {"job": job_id, "most": BATCH})
    db.execute(sa.text("SET LOCAL enable_sort = DEFAULT"))
    notify(db)


def enqueue_backlogs(db: sa.Connection) -> None:
    for job_id in db.scalars(_WITH_BACKLOG).all():
        enqueue_trials(db, job_id)


def enqueue_check(db: sa.Connection, check_id: int) -> None:
    db.execute(sa.insert(units).values(check_id=check_id))
    notify(db)


def drop_checks(db: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    # The unit goes first, in the order that a worker storing the result takes its locks.
    db.execute(sa.delete(units).where(units.c.check_id.in_(sa.select(checks.c.id).where(which))))
    db.execute(sa.delete(checks).where(which))


def requeue_trials(db: sa.Connection, job_id: str, which: sa.ColumnElement[bool]) -> int:
    """Queue some trials of an ended job again, and say how many."""
    ungraded = dict.fromkeys(("category", "cause", "handoff", "failed_step", "steps", "fields", "actions"))
    reset = sa.update(trials).values(status="queued", **ungraded)
    count = db.execute(reset.where(trials.c.job_id == job_id, which)).rowcount
    enqueue_trials(db, job_id)
    return count


def count_ready(
    db: sa.Connection, providers: list[str], most: int, *, but: list[str], starved: bool = False
) -> int:
    """`but` names jobs to leave out. With `starved`, so are all those that have a trial running."""
    values = {"providers": providers, "most": most, "but": but, "starved": starved}
    return int(db.execute(_COUNT_READY, values).scalar_one())


def claim(
    db: sa.Connection, worker_id: str, providers: list[str], seconds: float, *, but: list[str]
) -> TrialClaim | CheckClaim | None:
    """Lease an upload's check, or else the next trial of the job that has the fewest running.

    `db` must commit each statement, or the job would be locked after its unit.
    """
    row = _CLAIM.first(db, {"worker": worker_id, "providers": providers, "seconds": seconds, "but": but})
    if row is None:
        return None
    lease = Lease(row.id, row.attempt, row.faults, seconds)
    if row.check_id is not None:
        return CheckClaim(lease, row.check_id)
    if row.job_status == "queued":
        started = "status = 'running', started_at = coalesce(started_at, now())"
        db.execute(
            sa.text(f"UPDATE jobs SET {started} WHERE id = :id AND status = 'queued'"), {"id": row.job_id}
        )
    record = None if row.record is None else Record.model_validate(row.record)
    return TrialClaim(
        lease,
        row.job_id,
        row.revision,
        row.graded_against_id,
        row.trial_id,
        row.case_id,
        row.nth,
        record,
        row.holdout,
        row.outage_of,
    )


def renew(db: sa.Connection, worker_id: str, leases: Collection[Lease], seconds: float) -> Renewal:
    values = {"worker": worker_id, "ids": [lease.unit_id for lease in leases], "seconds": seconds}
    held = {(row.id, row.attempt): row for row in db.execute(_RENEW, values)}
    found = [(lease, held.get((lease.unit_id, lease.attempt))) for lease in leases]
    # After an overrun, a reservation is no estimate of what a call costs, so its answer is waited for.
    stopped = {
        lease: row is None or row.stop_kind != "overrun"
        for lease, row in found
        if row is None or row.closing == "halt"
    }
    return Renewal(stopped, {lease for lease, row in found if row is not None and row.outage_of})


def store_record(db: sa.Connection, lease: Lease, record: Record) -> None:
    speakers = [turn.role for turn in record.turns if isinstance(turn, Speech) and not turn.aside]
    values = {
        "record": record.model_dump_json(),
        "cap": record.failure.cap if record.failure else None,
        "seconds": record.seconds,
        "customer": speakers.count("customer"),
        "agent": speakers.count("agent"),
        "tools": sum(isinstance(turn, ToolUse) and turn.by == "agent" for turn in record.turns),
    }
    _fenced(db, _STORE_RECORD, lease, values)


def finish(db: sa.Connection, lease: Lease, grade: Grade, spent: Decimal = Decimal(0)) -> None:
    """End a trial. `spent` tells the budget what a whole trial of this job can cost."""
    values = {
        "status": grade.status,
        "category": grade.category,
        "cause": grade.cause and storable(grade.cause),
        "handoff": grade.handoff,
        "failed_step": grade.failed_step,
        "steps": dump_json({name: [mark.passed, mark.seconds] for name, mark in grade.steps.items()}),
        "fields": dump_json([mark.brief() for mark in grade.fields]) if grade.fields else None,
        "actions": dump_json(grade.brief_actions()) if grade.actions else None,
        "body": dump_json(grade.model_dump(mode="json", exclude_defaults=True)),
        "spent": spent,
    }
    _fenced(db, _FINISH, lease, values)


def finish_check(
    db: sa.Connection, lease: Lease, *, result: str | None = None, fault: str | None = None
) -> None:
    _fenced(db, _FINISH_CHECK, lease, {"result": result, "fault": fault and storable(fault)})


def hand_back(db: sa.Connection, held: TrialClaim | CheckClaim) -> None:
    """Give up a unit through no fault of its own."""
    _take_back(db, held)
    db.execute(_RELEASE, held.lease.fence | {"faults": 0, "lost": 0, "delay": 0, "cause": None})


def send_to_back(db: sa.Connection, held: TrialClaim) -> None:
    """Have all of its job's other trials tried before one that has just been handed back."""
    db.execute(sa.text("UPDATE units SET id = DEFAULT WHERE id = :unit"), {"unit": held.lease.unit_id})


def fault(
    db: sa.Connection, held: TrialClaim | CheckClaim, category: str, cause: str, *, retry: bool
) -> None:
    """End an attempt that met an infrastructure fault: another follows, or the trial is an error."""
    _take_back(db, held)
    lease = held.lease
    if retry and lease.faults + 1 < MAX_FAULTS:
        values = {"faults": 1, "lost": 0, "delay": 2**lease.faults, "cause": storable(cause)}
        db.execute(_RELEASE, lease.fence | values)
    else:
        _give_up(db, lease, category, cause, is_check=isinstance(held, CheckClaim))


def free_expired(db: sa.Connection) -> bool:
    """Take one unit from a worker that stopped renewing it. False when there is none."""
    row = db.execute(_EXPIRED).first()
    if row is None:
        return False
    lease = Lease(row.id, row.attempt, row.faults, 0)
    journal.charge_open_calls(db, [row.trial_id])
    if row.lost_leases + 1 < MAX_LOST_LEASES:
        db.execute(_RELEASE, lease.fence | {"faults": 0, "lost": 1, "delay": 0, "cause": None})
    else:
        cause = f"{MAX_LOST_LEASES} workers died or froze while running this"
        _give_up(db, lease, "worker", cause, is_check=row.check_id is not None)
    return True


def skip_trials(db: sa.Connection, job_id: str, category: str, *, running_too: bool) -> None:
    """End the trials of a closing job, which is locked. A worker that holds one finds its lease gone."""
    values = {"job": job_id, "category": category, "running_too": running_too}
    journal.charge_open_calls(db, db.scalars(_SKIP, values).all())


def lock(db: sa.Connection, lease: Lease) -> None:
    _fenced(db, _LOCK, lease, {})


def _take_back(db: sa.Connection, held: TrialClaim | CheckClaim) -> None:
    lock(db, held.lease)
    if isinstance(held, TrialClaim):
        journal.charge_open_calls(db, [held.trial_id])


def _give_up(db: sa.Connection, lease: Lease, category: str, cause: str, *, is_check: bool) -> None:
    if is_check:
        finish_check(db, lease, fault=cause)
    else:
        finish(db, lease, Grade(status="error", category=category, cause=storable(cause)))


def _fenced(db: sa.Connection, statement: Routine, lease: Lease, values: dict[str, Any]) -> None:
    if statement.first(db, lease.fence | values) is None:
        raise LeaseLostError
