import sqlalchemy as sa

from orchestrator.access.tables import project_column
from orchestrator.database.columns import Json, metadata, now_column, serial_id
from orchestrator.jobs.tables import jobs
from orchestrator.versions.tables import versions

# A project with no row keeps everything.
retention_policies = sa.Table(
    "retention_policies",
    metadata,
    project_column(),
    sa.Column("transcript_days", sa.Integer, nullable=False),
    sa.PrimaryKeyConstraint("project"),
    sa.CheckConstraint("transcript_days > 0", name="days"),
)

# Written with the first batch, so a job counts as dropped while any part of it is.
dropped_jobs = sa.Table(
    "dropped_jobs",
    metadata,
    sa.Column("job_id", sa.ForeignKey(jobs.c.id), primary_key=True),
    now_column("dropped_at"),
    # The last trial of the last batch. Null when no trial is left.
    sa.Column("after_trial_id", sa.BigInteger),
)

erasures = sa.Table(
    "erasures",
    metadata,
    serial_id(),
    project_column(),
    sa.Column("test_set", sa.Text, nullable=False),
    sa.Column("case_id", sa.Text, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("extent", Json, nullable=False),
    sa.Column("erased_by", sa.Text, nullable=False),
    now_column("erased_at"),
    sa.Index(None, "project", "test_set", "id"),
)

# Its row in `cases` stays, emptied, since reports are broken down by its tags.
erased_cases = sa.Table(
    "erased_cases",
    metadata,
    sa.Column("version_id", sa.ForeignKey(versions.c.id), primary_key=True),
    sa.Column("case_id", sa.Text, primary_key=True),
    # By which a later push that would bring it back is known.
    sa.Column("input_digest", sa.Text, nullable=False),
)
