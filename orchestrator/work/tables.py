import sqlalchemy as sa

from orchestrator.database.columns import Json, Time, counter, flag, metadata, now_column, one_of, serial_id
from orchestrator.testsets.tables import checks

# Work that is still to be done: a row goes in the statement that stores its result.
# Its job and trial have no foreign keys, whose checks would double the time it takes to queue a large job.
units = sa.Table(
    "units",
    metadata,
    serial_id(),
    sa.Column("job_id", sa.Text),
    sa.Column("trial_id", sa.BigInteger, unique=True),
    sa.Column("check_id", sa.ForeignKey(checks.c.id)),
    counter("attempt"),
    counter("faults"),
    counter("lost_leases"),
    now_column("not_before"),
    sa.Column("worker_id", sa.Text),
    sa.Column("lease_until", Time),
    # The budget has let this attempt start.
    flag("admitted"),
    sa.Index("units_waiting_idx", "job_id", "id", postgresql_where=sa.text("worker_id IS NULL")),
    sa.Index("units_leased_idx", "job_id", postgresql_where=sa.text("worker_id IS NOT NULL")),
    sa.Index("units_check_idx", "check_id", postgresql_where=sa.text("check_id IS NOT NULL")),
    sa.CheckConstraint("(trial_id IS NULL) <> (check_id IS NULL)", name="subject"),
    sa.CheckConstraint("(worker_id IS NULL) = (lease_until IS NULL)", name="lease"),
)

processes = sa.Table(
    "processes",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("role", sa.Text, nullable=False),
    counter("slots"),
    sa.Column("providers", Json, nullable=False),
    sa.Column("sandbox", Json),
    # The `Waiting` of each job whose trials on this worker mostly wait, by the job's id.
    sa.Column("waits", Json),
    now_column("started_at"),
    sa.Column("alive_until", Time, nullable=False),
    one_of("role", "worker", "scheduler"),
)
