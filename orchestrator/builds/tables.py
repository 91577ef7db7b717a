import sqlalchemy as sa

from orchestrator.database.columns import Json, metadata
from orchestrator.jobs.tables import jobs

# A build is a job that has no test set and one trial, so it has a job's lease, journal and budget.
builds = sa.Table(
    "builds",
    metadata,
    sa.Column("job_id", sa.ForeignKey(jobs.c.id), primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("spec", Json, nullable=False),
    sa.Column("progress", Json, nullable=False),
    sa.Column("draft", Json, nullable=False),
)
