"""Per-step comparisons."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "comparisons",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("number", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("project", sa.Text(), sa.ForeignKey("projects.name"), nullable=False),
        sa.Column("stage", sa.Text(), server_default="baseline", nullable=False),
        sa.Column("plan", sa.JSON(), nullable=False),
        sa.Column("findings", sa.JSON()),
        sa.Column("stop_kind", sa.Text()),
        sa.Column("stop_cause", sa.Text()),
        sa.Column("idempotency_key", sa.Text()),
        sa.Column("spec_hash", sa.Text(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True)),
        sa.UniqueConstraint("project", "number"),
        sa.UniqueConstraint("project", "idempotency_key"),
        sa.CheckConstraint("stage IN ('baseline', 'candidates', 'confirmation')", name="stage"),
    )
    op.create_index(
        "comparisons_active_idx", "comparisons", ["number"], postgresql_where="finished_at IS NULL"
    )
    op.create_table(
        "comparison_jobs",
        sa.Column("comparison_id", sa.Text(), sa.ForeignKey("comparisons.id"), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("job_id", sa.Text(), sa.ForeignKey("jobs.id"), nullable=False),
    )
