import sqlalchemy as sa

from orchestrator.database.columns import Time, metadata, serial_id

# The queue at each target, whose first rows are the sessions that are open.
# Not in Redis: a wipe would let two trials at one service's state.
target_places = sa.Table(
    "target_places",
    metadata,
    serial_id(),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("unit_id", sa.BigInteger, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),
    # How long the place outlasts an attempt that never gave it up.
    sa.Column("settle_seconds", sa.Double, nullable=False, server_default="0"),
    sa.Column("free_at", Time),
)

# How many sessions each target may have open, as the worker that started last has it.
target_widths = sa.Table(
    "target_widths",
    metadata,
    sa.Column("target", sa.Text, primary_key=True),
    sa.Column("width", sa.Integer, nullable=False),
)
