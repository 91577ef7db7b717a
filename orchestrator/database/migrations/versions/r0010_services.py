"""The queue at each deployed service."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "target_places",
        sa.Column("id", sa.BigInteger(), sa.Identity(), primary_key=True),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("unit_id", sa.BigInteger(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("settle_seconds", sa.Double(), nullable=False, server_default="0"),
        sa.Column("free_at", sa.DateTime(timezone=True)),
    )
    op.create_table(
        "target_widths",
        sa.Column("target", sa.Text(), primary_key=True),
        sa.Column("width", sa.Integer(), nullable=False),
    )
