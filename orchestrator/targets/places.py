"""A target's limit on open sessions, over all workers. Trials get their turn in the order that they came.

A place lasts as long as its attempt's lease, so one whose worker has died frees itself.
"""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.targets.tables import target_places, target_widths
from orchestrator.work.lease import HELD, Lease, LeaseLostError

HAS_ROOM = """NOT EXISTS (
    SELECT FROM target_widths WHERE target = ANY(jobs.providers)
    AND 2 * width < (SELECT count(*) FROM units WHERE job_id = jobs.id AND worker_id IS NOT NULL)
)"""
"""Of a job: more of its trials would only wait for their target, in slots that other jobs could use."""

_START_SETTLING = sa.text("""
    UPDATE target_places place SET free_at = now() + make_interval(secs => settle_seconds)
    WHERE target = :target AND free_at IS NULL AND NOT EXISTS (
        SELECT FROM units WHERE id = place.unit_id AND attempt = place.attempt AND worker_id IS NOT NULL
    )
""")
_places = target_places.c


def set_width(db: sa.Connection, target: str, width: int) -> None:
    row = insert(target_widths).values(target=target, width=width)
    db.execute(row.on_conflict_do_update(target_widths.primary_key, set_={"width": width}))


def join(db: sa.Connection, target: str, lease: Lease) -> int:
    _lock(db, target)
    row = sa.insert(target_places).values(target=target, unit_id=lease.unit_id, attempt=lease.attempt)
    return int(db.execute(row.returning(_places.id)).scalar_one())


def advance(db: sa.Connection, target: str, place: int, settle_seconds: float) -> int:
    """How many sessions must still end before this one may open."""
    _lock(db, target)
    db.execute(_START_SETTLING, {"target": target})
    db.execute(sa.delete(target_places).where(_places.target == target, _places.free_at <= sa.func.now()))
    ahead = sa.select(sa.func.count()).where(_places.target == target, _places.id < place)
    width = sa.select(target_widths.c.width).filter_by(target=target)
    to_go = max(db.execute(sa.select(ahead.scalar_subquery() + 1 - width.scalar_subquery())).scalar_one(), 0)
    if not to_go:
        db.execute(sa.update(target_places).where(_places.id == place).values(settle_seconds=settle_seconds))
    return to_go


def require_held(db: sa.Connection, lease: Lease) -> None:
    """A worker that froze may wake to find its place given to another trial."""
    if db.execute(sa.text(f"SELECT 1 FROM units WHERE {HELD}"), lease.fence).first() is None:
        raise LeaseLostError


def leave(db: sa.Connection, place: int) -> None:
    db.execute(sa.delete(target_places).where(_places.id == place))


def _lock(db: sa.Connection, target: str) -> None:
    """Without it, a place with a lower id could be committed after a higher one had counted those ahead."""
    db.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(f"target/{target}", 0))))
