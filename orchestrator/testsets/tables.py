import sqlalchemy as sa

from orchestrator.database.columns import Json, flag, metadata, now_column, serial_id
from orchestrator.versions.tables import versions

cases = sa.Table(
    "cases",
    metadata,
    sa.Column("version_id", sa.ForeignKey(versions.c.id), primary_key=True),
    sa.Column("case_id", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("body", Json, nullable=False),
    sa.Column("input_hash", sa.Text, nullable=False),
    sa.Column("grading_hash", sa.Text, nullable=False),
    sa.Column("tags", sa.ARRAY(sa.Text), nullable=False),
    sa.Column("origin", sa.Text, nullable=False),
    flag("holdout"),
    flag("has_customer"),
    sa.Column("end_state", Json),
    sa.Column("broken", sa.Text),
    sa.Column("passed_by_doing_nothing", sa.Boolean),
    # Null with no environment. True when a sandbox carried out the expected actions, and they pass.
    sa.Column("solvable", sa.Boolean),
    sa.Column("attached", Json),
    sa.UniqueConstraint("version_id", "position"),
)

# An environment, or requirements, on the way to a worker and back. The row goes once it has an answer.
checks = sa.Table(
    "checks",
    metadata,
    serial_id(),
    sa.Column("environment_hash", sa.Text),
    sa.Column("paths", sa.ARRAY(sa.Text)),
    sa.Column("contents", sa.ARRAY(sa.LargeBinary)),
    sa.Column("action_lists", Json),
    sa.Column("lock", Json),
    sa.Column("requirements", Json),
    sa.Column("image", sa.Text),
    sa.Column("result", Json),
    sa.Column("fault", sa.Text),
    now_column(),
)
