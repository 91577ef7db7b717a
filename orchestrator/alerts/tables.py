import sqlalchemy as sa

from orchestrator.access.tables import project_column
from orchestrator.database.columns import Json, Time, counter, flag, metadata, now_column, one_of, serial_id
from orchestrator.jobs.tables import jobs

alerts = sa.Table(
    "alerts",
    metadata,
    serial_id(),
    project_column(),
    sa.Column("kind", sa.Text, nullable=False),
    # What it is about: a schedule's name, or a model's.
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False, server_default="firing"),
    sa.Column("schedule", sa.Text),
    sa.Column("step", sa.Text),
    sa.Column("job_id", sa.ForeignKey(jobs.c.id)),
    sa.Column("summary", sa.Text, nullable=False),
    sa.Column("explanation", Json),
    now_column("started_at"),
    now_column("updated_at"),
    sa.Column("resolved_at", Time),
    sa.Column("resolution", sa.Text),
    sa.Column("acknowledged_at", Time),
    sa.Column("acknowledged_by", sa.Text),
    sa.Index(None, "project", "id"),
    sa.Index(
        "alerts_firing_idx",
        "project",
        "kind",
        "subject",
        unique=True,
        postgresql_where=sa.text("state = 'firing'"),
    ),
    one_of("state", "firing", "resolved"),
)

# The outbox. An event is written with the change that it tells of, and a scheduler addresses it later.
alert_events = sa.Table(
    "alert_events",
    metadata,
    serial_id(),
    sa.Column("alert_id", sa.ForeignKey(alerts.c.id), nullable=False),
    sa.Column("body", Json, nullable=False),
    flag("addressed"),
    now_column(),
    sa.Index("alert_events_unaddressed_idx", "id", postgresql_where=sa.text("NOT addressed")),
)

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("event_id", sa.ForeignKey(alert_events.c.id), primary_key=True),
    sa.Column("webhook", sa.Text, primary_key=True),
    sa.Column("state", sa.Text, nullable=False, server_default="pending"),
    counter("attempts"),
    now_column("next_attempt_at"),
    sa.Column("fault", sa.Text),
    sa.Index("deliveries_pending_idx", "webhook", "event_id", postgresql_where=sa.text("state = 'pending'")),
    one_of("state", "pending", "delivered", "abandoned"),
)
