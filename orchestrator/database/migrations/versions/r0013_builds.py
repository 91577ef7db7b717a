"""Builds."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_NOTE_ONLY_EVALS = """
DROP TRIGGER note_ended_job ON jobs;
CREATE TRIGGER note_ended_job AFTER UPDATE OF finished_at ON jobs FOR EACH ROW
WHEN (OLD.finished_at IS NULL AND NEW.finished_at IS NOT NULL AND NEW.test_set_id IS NOT NULL)
EXECUTE FUNCTION note_ended_job()
"""


def upgrade() -> None:
    op.alter_column("jobs", "test_set_id", nullable=True)
    op.alter_column("jobs", "graded_against_id", nullable=True)
    op.create_check_constraint("test_set", "jobs", "(test_set_id IS NULL) = (graded_against_id IS NULL)")
    op.execute(_NOTE_ONLY_EVALS)
    op.create_table(
        "builds",
        sa.Column("job_id", sa.Text(), sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("spec", sa.JSON(), nullable=False),
        sa.Column("progress", sa.JSON(), nullable=False),
        sa.Column("draft", sa.JSON(), nullable=False),
    )
