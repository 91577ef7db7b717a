"""Inherited steps, follow-up trials and images."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("inherits_from", sa.Text(), sa.ForeignKey("jobs.id")))
    op.add_column("jobs", sa.Column("inherited_steps", sa.Integer(), server_default="0", nullable=False))
    op.add_column("jobs", sa.Column("image_digest", sa.Text()))
    op.add_column("checks", sa.Column("image", sa.Text()))
    op.add_column("processes", sa.Column("sandbox", sa.JSON()))
    op.add_column("trials", sa.Column("follow_up", sa.Boolean(), server_default="false", nullable=False))
