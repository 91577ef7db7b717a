import sqlalchemy as sa

from orchestrator.access.tables import project_column
from orchestrator.database.columns import Json, Time, counter, metadata, now_column, one_of
from orchestrator.versions.tables import versions

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("number", sa.BigInteger, sa.Identity(), nullable=False),
    project_column(),
    sa.Column("status", sa.Text, nullable=False, server_default="queued"),
    sa.Column("revision", sa.Integer, nullable=False, server_default="1"),
    sa.Column("plan", Json, nullable=False),
    # A build has neither, which keeps it out of whatever reads jobs by their test set.
    sa.Column("test_set_id", sa.ForeignKey(versions.c.id)),
    sa.Column("graded_against_id", sa.ForeignKey(versions.c.id)),
    sa.Column("pipeline_id", sa.ForeignKey(versions.c.id)),
    # Only a worker that has all of these claims the job's trials.
    sa.Column("providers", sa.ARRAY(sa.Text), nullable=False),
    # While set, no trial starts. With "halt", those that are running are interrupted too.
    sa.Column("closing", sa.Text),
    # The queued trials with a higher id than this have no unit of work yet.
    sa.Column("backlog_after", sa.BigInteger),
    sa.Column("stop_kind", sa.Text),
    sa.Column("stop_cause", sa.Text),
    # The trials by status, kept when the job ends so that a list of jobs need not count them.
    sa.Column("counts", Json),
    sa.Column("idempotency_key", sa.Text),
    sa.Column("spec_hash", sa.Text, nullable=False),
    sa.Column("created_by", sa.Text, nullable=False),
    now_column(),
    sa.Column("started_at", Time),
    sa.Column("finished_at", Time),
    sa.Column("inherits_from", sa.ForeignKey("jobs.id")),
    counter("inherited_steps"),
    # What the plan's image, or the default one, meant when the first trial started.
    sa.Column("image_digest", sa.Text),
    # While the job waits out an outage: the model or target that is down, the job's `Waiting`, and the
    # time from which one trial may try again.
    sa.Column("outage_of", sa.Text),
    sa.Column("outage", Json),
    sa.Column("resume_at", Time),
    # Of the capped trials that were run again alone: those that were no quicker, less those that were.
    counter("slow_alone"),
    sa.UniqueConstraint("project", "number"),
    sa.UniqueConstraint("project", "idempotency_key"),
    sa.Index("jobs_active_idx", "number", postgresql_where=sa.text("finished_at IS NULL")),
    one_of("status", "queued", "running", "finished", "cancelled", "stopped"),
    one_of("closing", "drain", "halt"),
    sa.CheckConstraint("(finished_at IS NULL) = (status IN ('queued', 'running'))", name="finished_at"),
    sa.CheckConstraint("(test_set_id IS NULL) = (graded_against_id IS NULL)", name="test_set"),
)

NO_OUTAGE = dict.fromkeys(("outage_of", "outage", "resume_at"))
IS_EVAL = jobs.c.test_set_id.is_not(None)
