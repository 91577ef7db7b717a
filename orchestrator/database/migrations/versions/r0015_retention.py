"""What has been dropped or erased."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_table(
        "retention_policies",
        sa.Column("project", sa.Text(), sa.ForeignKey("projects.name"), primary_key=True),
        sa.Column("transcript_days", sa.Integer(), nullable=False),
        sa.CheckConstraint("transcript_days > 0", name="days"),
    )
    op.create_table(
        "dropped_jobs",
        sa.Column("job_id", sa.Text(), sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("dropped_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("after_trial_id", sa.BigInteger()),
    )
    op.create_table(
        "erasures",
        sa.Column("id", sa.BigInteger(), sa.Identity(), primary_key=True),
        sa.Column("project", sa.Text(), sa.ForeignKey("projects.name"), nullable=False),
        sa.Column("test_set", sa.Text(), nullable=False),
        sa.Column("case_id", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("extent", sa.JSON(), nullable=False),
        sa.Column("erased_by", sa.Text(), nullable=False),
        sa.Column("erased_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
    )
    op.create_index("erasures_project_test_set_id_idx", "erasures", ["project", "test_set", "id"])
    op.create_table(
        "erased_cases",
        sa.Column("version_id", sa.BigInteger(), sa.ForeignKey("versions.id"), primary_key=True),
        sa.Column("case_id", sa.Text(), primary_key=True),
        sa.Column("input_digest", sa.Text(), nullable=False),
    )
