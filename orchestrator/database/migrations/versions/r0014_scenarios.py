"""How many of its expected actions a trial carried out, and what a case's level rests on."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("trials", sa.Column("actions", sa.JSON()))
    op.add_column("cases", sa.Column("solvable", sa.Boolean()))
    op.add_column("labels", sa.Column("case_hash", sa.Text()))
    op.add_column("labels", sa.Column("settings_hash", sa.Text()))
