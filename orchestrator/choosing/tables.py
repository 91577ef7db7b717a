import sqlalchemy as sa

from orchestrator.access.tables import project_column
from orchestrator.database.columns import Json, Time, metadata, now_column, one_of
from orchestrator.jobs.tables import jobs

comparisons = sa.Table(
    "comparisons",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("number", sa.BigInteger, sa.Identity(), nullable=False),
    project_column(),
    sa.Column("stage", sa.Text, nullable=False, server_default="baseline"),
    sa.Column("plan", Json, nullable=False),
    sa.Column("findings", Json),
    # While a cancellation is under way, these are set and `finished_at` is not.
    sa.Column("stop_kind", sa.Text),
    sa.Column("stop_cause", sa.Text),
    sa.Column("idempotency_key", sa.Text),
    sa.Column("spec_hash", sa.Text, nullable=False),
    sa.Column("created_by", sa.Text, nullable=False),
    now_column(),
    sa.Column("finished_at", Time),
    sa.UniqueConstraint("project", "number"),
    sa.UniqueConstraint("project", "idempotency_key"),
    sa.Index("comparisons_active_idx", "number", postgresql_where=sa.text("finished_at IS NULL")),
    one_of("stage", "baseline", "candidates", "confirmation"),
)

comparison_jobs = sa.Table(
    "comparison_jobs",
    metadata,
    sa.Column("comparison_id", sa.ForeignKey(comparisons.c.id), primary_key=True),
    # The baseline is 0. The plan's candidates follow, and then the confirmation.
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("job_id", sa.ForeignKey(jobs.c.id), nullable=False),
)
