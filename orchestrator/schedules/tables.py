import sqlalchemy as sa

from orchestrator.access.tables import project_column
from orchestrator.database.columns import Json, Time, counter, metadata, now_column, serial_id
from orchestrator.jobs.tables import jobs

schedules = sa.Table(
    "schedules",
    metadata,
    serial_id(),
    project_column(),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("spec", Json, nullable=False),
    # Null while paused.
    sa.Column("next_due_at", Time, index=True),
    # Firings in a row that found the last job still going.
    counter("skipped"),
    # Runs to start back to back, and why.
    counter("runs_owed"),
    sa.Column("owed_for", sa.Text),
    # When the last complete job ended.
    sa.Column("last_success_at", Time),
    counter("history_nights"),
    # What the drift detectors carry from one night to the next.
    sa.Column("watch", Json),
    sa.Column("created_by", sa.Text, nullable=False),
    now_column(),
    sa.UniqueConstraint("project", "name"),
)

nights = sa.Table(
    "nights",
    metadata,
    serial_id(),
    sa.Column("schedule_id", sa.ForeignKey(schedules.c.id, ondelete="CASCADE"), nullable=False),
    sa.Column("job_id", sa.ForeignKey(jobs.c.id), nullable=False, unique=True),
    sa.Column("trigger", sa.Text, nullable=False),
    sa.Column("due_at", Time),
    now_column(),
    # The rest is null until the job has ended and been judged, and then never follows a later revision.
    sa.Column("verdict", sa.Text),
    sa.Column("revision", sa.Integer),
    sa.Column("finished_at", Time),
    sa.Column("pass_rate", sa.Double),
    sa.Column("pass_rate_low", sa.Double),
    sa.Column("pass_rate_high", sa.Double),
    sa.Column("expected_rate", sa.Double),
    # Only for a complete job.
    sa.Column("record", Json),
    sa.UniqueConstraint("schedule_id", "due_at"),
    sa.Index(None, "schedule_id", "id"),
    sa.Index("nights_unjudged_idx", "schedule_id", postgresql_where=sa.text("verdict IS NULL")),
)
