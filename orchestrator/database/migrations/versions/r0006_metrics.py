"""The totals behind the metrics, and the lifecycle of models."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_NOTE_ENDED_JOBS = """
CREATE FUNCTION note_ended_job() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO uncounted_jobs (job_id) VALUES (NEW.id);
    RETURN NULL;
END $$;

CREATE TRIGGER note_ended_job AFTER UPDATE OF finished_at ON jobs FOR EACH ROW
WHEN (OLD.finished_at IS NULL AND NEW.finished_at IS NOT NULL) EXECUTE FUNCTION note_ended_job();

INSERT INTO uncounted_jobs (job_id) SELECT id FROM jobs WHERE finished_at IS NOT NULL ORDER BY number
"""


def upgrade() -> None:
    time, now = sa.DateTime(timezone=True), sa.text("now()")
    op.create_table(
        "call_cursor", sa.Column("last_id", sa.BigInteger(), primary_key=True, autoincrement=False)
    )
    op.execute("INSERT INTO call_cursor VALUES (0)")
    op.create_table(
        "watched_calls",
        sa.Column("call_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("counted", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("since", time, server_default=now, nullable=False),
        sa.Column("due_at", time, server_default=now, nullable=False),
    )
    op.create_index("watched_calls_due_at_idx", "watched_calls", ["due_at"])
    op.create_table(
        "uncounted_jobs",
        sa.Column("id", sa.BigInteger(), sa.Identity(), primary_key=True),
        sa.Column("job_id", sa.Text(), nullable=False),
    )
    op.execute(_NOTE_ENDED_JOBS)
    op.create_table(
        "counted_caps", *_key("job_id", "step", "cap"), sa.Column("trials", sa.Integer(), nullable=False)
    )
    op.create_table(
        "totals",
        _project(),
        *_key("schedule", "test_set", "model", "step"),
        sa.Column("amounts", sa.JSON(), nullable=False),
        sa.Column("shown", sa.Boolean(), nullable=False),
        sa.Column("grown_at", time, nullable=False),
    )
    op.create_index("totals_shown_idx", "totals", ["project"], postgresql_where="shown")
    op.create_table(
        "latest_results",
        _project(),
        *_key("schedule", "test_set", "pipeline", "model"),
        sa.Column("job_number", sa.BigInteger(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("figures", sa.JSON(), nullable=False),
    )
    op.create_table(
        "sandbox_starts",
        sa.Column("bucket", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("starts", sa.BigInteger(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
    )
    op.create_table(
        "listed_models",
        *_key("provider", "name"),
        sa.Column("notice", sa.JSON(), nullable=False),
        sa.Column("listed_at", time, nullable=False),
    )
    op.create_table(
        "model_uses",
        _project(),
        *_key("model"),
        sa.Column("job_number", sa.BigInteger()),
        sa.Column("asked_at", time),
    )


def _project() -> sa.Column[str]:
    return sa.Column("project", sa.Text(), sa.ForeignKey("projects.name"), primary_key=True)


def _key(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text(), primary_key=True) for name in names]
