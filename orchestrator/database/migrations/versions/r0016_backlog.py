"""A large job's trials enter the queue in batches."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("backlog_after", sa.BigInteger()))
    op.drop_constraint("trials_job_id_fkey", "trials")
