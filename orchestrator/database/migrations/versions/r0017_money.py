"""Calls keep their settings, budgets allow for billing past the output limit, and funds go by month."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

_DEBIT_FUNDS = """
CREATE OR REPLACE FUNCTION debit_funds() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    reserving numeric := NEW.reserved_usd - OLD.reserved_usd;
    ids bigint[] := NEW.fund_ids;
BEGIN
    -- With no call open nothing is exposed, whichever release settled the last one.
    IF NEW.reserved_usd = 0 THEN
        NEW.exposed_usd := 0;
    END IF;
    IF EXISTS (SELECT FROM funds WHERE id = ANY(ids) AND month NOT IN ('0001-01-01', NEW.call_month)) THEN
        -- A month's first call opens its funds, in the order in which a schedule's firing does.
        INSERT INTO funds (project, kind, name, month, limit_usd)
        SELECT project, kind, name, NEW.call_month, limit_usd FROM (
            SELECT DISTINCT ON (kind, name) funds.*
            FROM funds given JOIN funds USING (project, kind, name)
            WHERE given.id = ANY(ids) ORDER BY kind, name, funds.month DESC
        ) latest WHERE month > '0001-01-01' AND month < NEW.call_month ORDER BY kind DESC
        ON CONFLICT DO NOTHING;
        ids := ARRAY(
            SELECT funds.id FROM funds given JOIN funds USING (project, kind, name)
            WHERE given.id = ANY(ids) AND funds.month IN ('0001-01-01', NEW.call_month)
        );
    END IF;
    PERFORM FROM funds WHERE id = ANY(ids) ORDER BY id FOR NO KEY UPDATE;
    IF reserving > 0 AND EXISTS (
        SELECT FROM funds
        WHERE id = ANY(ids) AND spent_usd + reserved_usd + exposed_usd + reserving > limit_usd
    ) THEN
        RETURN NULL;
    END IF;
    UPDATE funds SET reserved_usd = greatest(reserved_usd + reserving, 0),
                     exposed_usd = CASE WHEN reserved_usd + reserving <= 0 THEN 0
                                   ELSE greatest(exposed_usd + NEW.exposed_usd - OLD.exposed_usd, 0) END,
                     spent_usd = greatest(spent_usd + NEW.spent_usd - OLD.spent_usd, 0)
    WHERE id = ANY(ids);
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER debit_funds BEFORE UPDATE OF spent_usd, reserved_usd ON budgets FOR EACH ROW
WHEN (
    NEW.fund_ids <> '{}' AND (NEW.spent_usd, NEW.reserved_usd) <> (OLD.spent_usd, OLD.reserved_usd)
    OR NEW.reserved_usd = 0 AND NEW.exposed_usd <> 0
)
EXECUTE FUNCTION debit_funds()
"""


def upgrade() -> None:
    op.add_column("calls", sa.Column("settings_hash", sa.Text()))
    op.add_column("calls", sa.Column("past_limit_usd", sa.Numeric()))
    for table in ("calls", "budgets", "funds"):
        op.add_column(table, sa.Column("exposed_usd", sa.Numeric(), server_default="0", nullable=False))
    op.add_column("budgets", sa.Column("call_month", sa.Date()))
    op.add_column(
        "budgets", sa.Column("bounded_models", sa.ARRAY(sa.Text()), server_default="{}", nullable=False)
    )
    op.execute(_DEBIT_FUNDS)
