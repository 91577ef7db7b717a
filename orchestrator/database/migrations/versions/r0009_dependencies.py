"""Checks that resolve requirements, or need packages."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("checks", sa.Column("requirements", sa.JSON()))
    op.add_column("checks", sa.Column("lock", sa.JSON()))
    for column in ("environment_hash", "paths", "contents", "action_lists"):
        op.alter_column("checks", column, nullable=True)
