"""Attachments, and a trial's results by step and field."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("cases", sa.Column("attached", sa.JSON()))
    op.add_column("trials", sa.Column("failed_step", sa.Text()))
    op.add_column("trials", sa.Column("steps", sa.JSON()))
    op.add_column("trials", sa.Column("fields", sa.JSON()))
