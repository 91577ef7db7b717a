import sqlalchemy as sa

from orchestrator.database.columns import Json, counter, flag, metadata, now_column, one_of, serial_id
from orchestrator.jobs.tables import jobs
from orchestrator.versions.tables import versions

trials = sa.Table(
    "trials",
    metadata,
    serial_id(),
    # No job is ever deleted, and checking a foreign key would double the time it takes to submit a large one.
    sa.Column("job_id", sa.Text, nullable=False),
    sa.Column("case_id", sa.Text, nullable=False),
    sa.Column("index", sa.Integer, nullable=False),
    flag("holdout"),
    flag("follow_up"),
    sa.Column("status", sa.Text, nullable=False, server_default="queued"),
    sa.Column("category", sa.Text),
    sa.Column("cause", sa.Text),
    sa.Column("handoff", sa.Text),
    sa.Column("failed_step", sa.Text),
    # From the grade: {step: [passed, seconds]}, and a list of `FieldMark.brief()`.
    sa.Column("steps", Json),
    sa.Column("fields", Json),
    # From the grade: {party: [done, required]}.
    sa.Column("actions", Json),
    counter("attempts"),
    sa.Column("record", Json),
    # From the record, so that a report need not open it.
    sa.Column("cap", sa.Text),
    sa.Column("seconds", sa.Double),
    counter("customer_messages"),
    counter("agent_messages"),
    counter("tool_calls"),
    sa.UniqueConstraint("job_id", "case_id", "index"),
    sa.Index(None, "job_id", "id"),
    one_of("status", "queued", "running", "passed", "failed", "error", "skipped"),
)

OF_JOB = trials.c.job_id == jobs.c.id

grades = sa.Table(
    "grades",
    metadata,
    sa.Column("trial_id", sa.ForeignKey(trials.c.id), primary_key=True),
    sa.Column("revision", sa.Integer, primary_key=True),
    sa.Column("graded_against_id", sa.ForeignKey(versions.c.id), nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("body", Json, nullable=False),
    now_column(),
    one_of("status", "passed", "failed", "error"),
)
