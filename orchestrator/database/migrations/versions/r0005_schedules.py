"""Schedules, their history and alerts."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_TIME = sa.DateTime(timezone=True)
_NOW = sa.text("now()")


def upgrade() -> None:
    _schedules()
    _alerts()
    _outbox()


def _schedules() -> None:
    op.create_table(
        "schedules",
        sa.Column("id", sa.BigInteger(), sa.Identity(), primary_key=True),
        sa.Column("project", sa.Text(), sa.ForeignKey("projects.name"), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("spec", sa.JSON(), nullable=False),
        sa.Column("next_due_at", _TIME),
        sa.Column("skipped", sa.Integer(), server_default="0", nullable=False),
        sa.Column("runs_owed", sa.Integer(), server_default="0", nullable=False),
        sa.Column("owed_for", sa.Text()),
        sa.Column("last_success_at", _TIME),
        sa.Column("history_nights", sa.Integer(), server_default="0", nullable=False),
        sa.Column("watch", sa.JSON()),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", _TIME, server_default=_NOW, nullable=False),
        sa.UniqueConstraint("project", "name"),
    )
    op.create_table(
        "nights",
        sa.Column("id", sa.BigInteger(), sa.Identity(), primary_key=True),
        sa.Column(
            "schedule_id", sa.BigInteger(), sa.ForeignKey("schedules.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("job_id", sa.Text(), sa.ForeignKey("jobs.id"), nullable=False, unique=True),
        sa.Column("trigger", sa.Text(), nullable=False),
        sa.Column("due_at", _TIME),
        sa.Column("created_at", _TIME, server_default=_NOW, nullable=False),
        sa.Column("verdict", sa.Text()),
        sa.Column("revision", sa.Integer()),
        sa.Column("finished_at", _TIME),
        sa.Column("pass_rate", sa.Double()),
        sa.Column("pass_rate_low", sa.Double()),
        sa.Column("pass_rate_high", sa.Double()),
        sa.Column("expected_rate", sa.Double()),
        sa.Column("record", sa.JSON()),
        sa.UniqueConstraint("schedule_id", "due_at"),
    )
    op.create_index("schedules_next_due_at_idx", "schedules", ["next_due_at"])
    op.create_index("nights_schedule_id_id_idx", "nights", ["schedule_id", "id"])
    op.create_index("nights_unjudged_idx", "nights", ["schedule_id"], postgresql_where="verdict IS NULL")


def _alerts() -> None:
    op.create_table(
        "alerts",
        sa.Column("id", sa.BigInteger(), sa.Identity(), primary_key=True),
        sa.Column("project", sa.Text(), sa.ForeignKey("projects.name"), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), server_default="firing", nullable=False),
        sa.Column("schedule", sa.Text()),
        sa.Column("step", sa.Text()),
        sa.Column("job_id", sa.Text(), sa.ForeignKey("jobs.id")),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("explanation", sa.JSON()),
        sa.Column("started_at", _TIME, server_default=_NOW, nullable=False),
        sa.Column("updated_at", _TIME, server_default=_NOW, nullable=False),
        sa.Column("resolved_at", _TIME),
        sa.Column("resolution", sa.Text()),
        sa.Column("acknowledged_at", _TIME),
        sa.Column("acknowledged_by", sa.Text()),
        sa.CheckConstraint("state IN ('firing', 'resolved')", name="state"),
    )
    op.create_index("alerts_project_id_idx", "alerts", ["project", "id"])
    op.create_index(
        "alerts_firing_idx",
        "alerts",
        ["project", "kind", "subject"],
        unique=True,
        postgresql_where="state = 'firing'",
    )


def _outbox() -> None:
    op.create_table(
        "alert_events",
        sa.Column("id", sa.BigInteger(), sa.Identity(), primary_key=True),
        sa.Column("alert_id", sa.BigInteger(), sa.ForeignKey("alerts.id"), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.Column("addressed", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("created_at", _TIME, server_default=_NOW, nullable=False),
    )
    op.create_index("alert_events_unaddressed_idx", "alert_events", ["id"], postgresql_where="NOT addressed")
    op.create_table(
        "deliveries",
        sa.Column("event_id", sa.BigInteger(), sa.ForeignKey("alert_events.id"), primary_key=True),
        sa.Column("webhook", sa.Text(), primary_key=True),
        sa.Column("state", sa.Text(), server_default="pending", nullable=False),
        sa.Column("attempts", sa.Integer(), server_default="0", nullable=False),
        sa.Column("next_attempt_at", _TIME, server_default=_NOW, nullable=False),
        sa.Column("fault", sa.Text()),
        sa.CheckConstraint("state IN ('pending', 'delivered', 'abandoned')", name="state"),
    )
    op.create_index(
        "deliveries_pending_idx", "deliveries", ["webhook", "event_id"], postgresql_where="state = 'pending'"
    )
