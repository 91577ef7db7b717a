import sqlalchemy as sa

from orchestrator.database.columns import Json, metadata
from orchestrator.versions.tables import versions

recorded_trials = sa.Table(
    "recorded_trials",
    metadata,
    sa.Column("version_id", sa.ForeignKey(versions.c.id), primary_key=True),
    sa.Column("case_id", sa.Text, primary_key=True),
    sa.Column("index", sa.Integer, primary_key=True),
    sa.Column("body", Json, nullable=False),
)
