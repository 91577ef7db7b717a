import sqlalchemy as sa

from orchestrator.access.tables import project_column
from orchestrator.database.columns import Json, flag, metadata, now_column, one_of, serial_id
from orchestrator.jobs.tables import jobs
from orchestrator.trials.tables import trials

budgets = sa.Table(
    "budgets",
    metadata,
    sa.Column("job_id", sa.ForeignKey(jobs.c.id), primary_key=True),
    sa.Column("limit_usd", sa.Numeric, nullable=False),
    sa.Column("spent_usd", sa.Numeric, nullable=False, server_default="0"),
    sa.Column("reserved_usd", sa.Numeric, nullable=False, server_default="0"),
    # What the open calls could cost beyond their reservations. It makes others wait, and is never charged.
    sa.Column("exposed_usd", sa.Numeric, nullable=False, server_default="0"),
    # The models that have stopped exactly at their output limit, whose calls therefore expose nothing.
    sa.Column("bounded_models", sa.ARRAY(sa.Text), nullable=False, server_default="{}"),
    # When the call that last changed the amounts was made, which tells the trigger whose funds to debit.
    sa.Column("call_month", sa.Date),
    # Some call's price was unknown, so `spent_usd` is only a floor.
    flag("unpriced"),
    sa.Column("dearest_trial_usd", sa.Numeric),
    sa.Column("fund_ids", sa.ARRAY(sa.BigInteger), nullable=False, server_default="{}"),
    sa.CheckConstraint("spent_usd >= 0 AND reserved_usd >= 0", name="amounts"),
)

funds = sa.Table(
    "funds",
    metadata,
    serial_id(),
    project_column(),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("month", sa.Date, nullable=False),
    sa.Column("limit_usd", sa.Numeric, nullable=False),
    sa.Column("spent_usd", sa.Numeric, nullable=False, server_default="0"),
    sa.Column("reserved_usd", sa.Numeric, nullable=False, server_default="0"),
    sa.Column("exposed_usd", sa.Numeric, nullable=False, server_default="0"),
    sa.UniqueConstraint("project", "kind", "name", "month"),
)

calls = sa.Table(
    "calls",
    metadata,
    serial_id(),
    sa.Column("trial_id", sa.ForeignKey(trials.c.id), nullable=False, index=True),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("step", sa.Text, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    # Null where the settings were not recorded, and are taken to be the plan's.
    sa.Column("settings_hash", sa.Text),
    sa.Column("request_hash", sa.Text, nullable=False),
    sa.Column("occurrence", sa.Integer, nullable=False),
    # A request is the first `kept` messages of an earlier call (its reply being the last), then `added`.
    sa.Column("base_id", sa.BigInteger),
    sa.Column("kept", sa.Integer, nullable=False),
    sa.Column("added", Json, nullable=False),
    # The tools and the output schema, where there is no earlier call to take them from.
    sa.Column("head", Json),
    sa.Column("max_tokens", sa.Integer, nullable=False),
    sa.Column("reserved_usd", sa.Numeric),
    # The part of the reservation that is for tokens beyond `max_tokens`. A trial's cap leaves it out.
    sa.Column("past_limit_usd", sa.Numeric),
    sa.Column("exposed_usd", sa.Numeric, nullable=False, server_default="0"),
    sa.Column("state", sa.Text, nullable=False, server_default="open"),
    sa.Column("reply", Json),
    sa.Column("fault", sa.Text),
    sa.Column("cost_usd", sa.Numeric),
    flag("estimated"),
    *(
        sa.Column(f"{kind}_tokens", sa.BigInteger, nullable=False, server_default="0")
        for kind in ("input", "output", "cache_read", "cache_write")
    ),
    sa.Column("served_model", sa.Text),
    sa.Column("latency_ms", sa.Double),
    # Its latency may hold a wait behind our other calls.
    flag("crowded"),
    now_column("started_at"),
    # From when the pipeline asked for it until then.
    sa.Column("waited_seconds", sa.Double, nullable=False, server_default="0"),
    one_of("state", "open", "answered", "unusable", "rejected", "lost"),
)
