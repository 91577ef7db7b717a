import sqlalchemy as sa

from orchestrator.access.tables import project_column
from orchestrator.database.columns import Json, Time, flag, metadata, now_column, serial_id

# One row, whose lock is held by whoever writes totals or results.
call_cursor = sa.Table(
    "call_cursor", metadata, sa.Column("last_id", sa.BigInteger, primary_key=True, autoincrement=False)
)

# Calls behind the cursor that need another look: not yet committed, still open, or charged an estimate.
watched_calls = sa.Table(
    "watched_calls",
    metadata,
    sa.Column("call_id", sa.BigInteger, primary_key=True, autoincrement=False),
    flag("counted"),
    now_column("since"),
    now_column("due_at"),
    sa.Index(None, "due_at"),
)

# A trigger adds a row each time that a job ends, and counting the job removes it.
uncounted_jobs = sa.Table(
    "uncounted_jobs", metadata, serial_id(), sa.Column("job_id", sa.Text, nullable=False)
)

# What a job has added to the totals so far, since it can be opened and end again.
counted_caps = sa.Table(
    "counted_caps",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("job_id", "step", "cap")),
    sa.Column("trials", sa.Integer, nullable=False),
)

totals = sa.Table(
    "totals",
    metadata,
    project_column(),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("schedule", "test_set", "model", "step")),
    sa.Column("amounts", Json, nullable=False),
    sa.Column("shown", sa.Boolean, nullable=False),
    sa.Column("grown_at", Time, nullable=False),
    sa.PrimaryKeyConstraint("project", "schedule", "test_set", "model", "step"),
    sa.Index("totals_shown_idx", "project", postgresql_where=sa.text("shown")),
)

latest_results = sa.Table(
    "latest_results",
    metadata,
    project_column(),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("schedule", "test_set", "pipeline", "model")),
    sa.Column("job_number", sa.BigInteger, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("figures", Json, nullable=False),
    sa.PrimaryKeyConstraint("project", "schedule", "test_set", "pipeline", "model"),
)

# Each bucket of the histogram by itself, not added to those below it.
sandbox_starts = sa.Table(
    "sandbox_starts",
    metadata,
    sa.Column("bucket", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("starts", sa.BigInteger, nullable=False),
    sa.Column("seconds", sa.Double, nullable=False),
)
