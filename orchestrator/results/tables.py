import sqlalchemy as sa

from orchestrator.database.columns import Json, metadata
from orchestrator.jobs.tables import jobs

results = sa.Table(
    "results",
    metadata,
    sa.Column("job_id", sa.ForeignKey(jobs.c.id), primary_key=True),
    sa.Column("revision", sa.Integer, primary_key=True),
    sa.Column("body", Json, nullable=False),
)
