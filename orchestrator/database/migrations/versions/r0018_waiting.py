"""A job waits out an outage, and each worker says which jobs' trials are waiting."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("outage_of", sa.Text()))
    op.add_column("jobs", sa.Column("outage", sa.JSON()))
    op.add_column("jobs", sa.Column("resume_at", sa.DateTime(timezone=True)))
    op.add_column("calls", sa.Column("waited_seconds", sa.Double(), nullable=False, server_default="0"))
    op.add_column("calls", sa.Column("crowded", sa.Boolean(), nullable=False, server_default="false"))
    op.add_column("jobs", sa.Column("slow_alone", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("processes", sa.Column("waits", sa.JSON()))
