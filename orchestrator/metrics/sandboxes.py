"""How long sandboxes take to start, summed over all workers."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.metrics.tables import sandbox_starts

# Stored counts are by position, so a change here needs a migration.
START_BOUNDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


def add_starts(db: sa.Connection, durations: Sequence[float]) -> None:
    buckets = defaultdict(list)
    for seconds in durations:
        buckets[bisect_left(START_BOUNDS, seconds)].append(seconds)
    # In order, so that two workers lock the rows in the same one.
    rows = insert(sandbox_starts).values([(at, len(each), sum(each)) for at, each in sorted(buckets.items())])
    sums = {name: sandbox_starts.c[name] + rows.excluded[name] for name in ("starts", "seconds")}
    db.execute(rows.on_conflict_do_update(index_elements=["bucket"], set_=sums))


def read_starts(db: sa.Connection) -> tuple[Counter[int], float]:
    """The starts in each bucket, and the seconds of all."""
    rows = db.execute(sa.select(sandbox_starts).order_by(sandbox_starts.c.bucket)).all()
    return Counter({row.bucket: row.starts for row in rows}), sum(row.seconds for row in rows)
