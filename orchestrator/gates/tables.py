import sqlalchemy as sa

from orchestrator.access.tables import project_column
from orchestrator.database.columns import metadata, now_column, serial_id
from orchestrator.jobs.tables import jobs

# A row for each promotion. The latest of a name is the baseline, and the others are its history.
baselines = sa.Table(
    "baselines",
    metadata,
    serial_id(),
    project_column(),
    sa.Column("test_set", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("job_id", sa.ForeignKey(jobs.c.id), nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("promoted_by", sa.Text, nullable=False),
    now_column("promoted_at"),
    sa.Index(None, "project", "test_set", "name", "id"),
)

overrides = sa.Table(
    "overrides",
    metadata,
    sa.Column("job_id", sa.ForeignKey(jobs.c.id), primary_key=True),
    sa.Column("revision", sa.Integer, primary_key=True),
    sa.Column("rule", sa.Text, primary_key=True),
    sa.Column("by", sa.Text, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    now_column("at"),
)

# One for a job, since rerunning until something shows would raise the rate of false alarms.
reruns = sa.Table(
    "reruns",
    metadata,
    sa.Column("job_id", sa.ForeignKey(jobs.c.id), primary_key=True),
    sa.Column("revision", sa.Integer, primary_key=True),
    sa.Column("baseline_job_id", sa.ForeignKey(jobs.c.id), nullable=False),
    sa.Column("candidate_job_id", sa.ForeignKey(jobs.c.id), nullable=False),
)
