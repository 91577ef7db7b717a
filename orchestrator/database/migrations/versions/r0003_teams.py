"""Budgets that jobs share, tokens that end, and the audit log."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_DEBIT_FUNDS = """
CREATE FUNCTION debit_funds() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    reserving numeric := NEW.reserved_usd - OLD.reserved_usd;
BEGIN
    PERFORM FROM funds WHERE id = ANY(NEW.fund_ids) ORDER BY id FOR NO KEY UPDATE;
    IF reserving > 0 AND EXISTS (
        SELECT FROM funds WHERE id = ANY(NEW.fund_ids) AND spent_usd + reserved_usd + reserving > limit_usd
    ) THEN
        RETURN NULL;
    END IF;
    UPDATE funds SET reserved_usd = reserved_usd + reserving,
                     spent_usd = greatest(spent_usd + NEW.spent_usd - OLD.spent_usd, 0)
    WHERE id = ANY(NEW.fund_ids);
    RETURN NEW;
END $$;

CREATE TRIGGER debit_funds BEFORE UPDATE OF spent_usd, reserved_usd ON budgets FOR EACH ROW
WHEN (NEW.fund_ids <> '{}' AND (NEW.spent_usd, NEW.reserved_usd) <> (OLD.spent_usd, OLD.reserved_usd))
EXECUTE FUNCTION debit_funds()
"""


def upgrade() -> None:
    op.create_table(
        "funds",
        sa.Column("id", sa.BigInteger(), sa.Identity(), primary_key=True),
        sa.Column("project", sa.Text(), sa.ForeignKey("projects.name"), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("month", sa.Date(), nullable=False),
        sa.Column("limit_usd", sa.Numeric(), nullable=False),
        sa.Column("spent_usd", sa.Numeric(), server_default="0", nullable=False),
        sa.Column("reserved_usd", sa.Numeric(), server_default="0", nullable=False),
        sa.UniqueConstraint("project", "kind", "name", "month"),
    )
    op.add_column(
        "budgets", sa.Column("fund_ids", sa.ARRAY(sa.BigInteger()), server_default="{}", nullable=False)
    )
    op.execute(_DEBIT_FUNDS)

    op.add_column("projects", sa.Column("monthly_budget_usd", sa.Numeric()))
    op.add_column("tokens", sa.Column("all_projects", sa.Boolean(), server_default="false", nullable=False))
    op.add_column("tokens", sa.Column("expires_at", sa.DateTime(timezone=True)))
    op.add_column("tokens", sa.Column("revoked_at", sa.DateTime(timezone=True)))
    op.execute("UPDATE tokens SET all_projects = true WHERE project = 'default' AND role = 'admin'")
    op.drop_constraint("tokens_project_name_key", "tokens")
    op.create_index(
        "tokens_live_idx", "tokens", ["project", "name"], unique=True, postgresql_where="revoked_at IS NULL"
    )
    op.create_table(
        "audit_log",
        sa.Column("id", sa.BigInteger(), sa.Identity(), primary_key=True),
        sa.Column("project", sa.Text(), sa.ForeignKey("projects.name"), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("request", sa.Text()),
        sa.Column("status", sa.Integer()),
        sa.Column("result", sa.Text()),
    )
    op.create_index("audit_log_project_id_idx", "audit_log", ["project", "id"])
