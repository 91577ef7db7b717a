"""People's sessions."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("secret_hash", sa.Text(), primary_key=True),
        sa.Column("token_id", sa.BigInteger(), sa.ForeignKey("tokens.id", ondelete="CASCADE")),
        sa.Column("person", sa.JSON()),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.CheckConstraint("(token_id IS NULL) <> (person IS NULL)", name="holder"),
    )
    op.create_table(
        "sign_in_links",
        sa.Column("secret_hash", sa.Text(), primary_key=True),
        sa.Column(
            "token_id", sa.BigInteger(), sa.ForeignKey("tokens.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("next", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_index("sessions_expires_at_idx", "sessions", ["expires_at"])
