import sqlalchemy as sa

from orchestrator.access.tables import project_column
from orchestrator.database.columns import Json, Time, counter, flag, metadata, now_column, one_of, serial_id
from orchestrator.schedules.tables import schedules
from orchestrator.trials.tables import trials
from orchestrator.versions.tables import versions

candidates = sa.Table(
    "candidates",
    metadata,
    serial_id(),
    project_column(),
    sa.Column("test_set", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False, server_default="open"),
    sa.Column("origin", sa.Text, nullable=False),
    # Of what was posted, so that posting it again makes no second candidate.
    sa.Column("content_hash", sa.Text, nullable=False),
    sa.Column("body", Json, nullable=False),
    sa.Column("attached", Json),
    sa.Column("proposed", Json),
    sa.Column("resolved", Json),
    sa.Column("sketch", sa.LargeBinary, nullable=False),
    flag("holdout"),
    # The case whose place it takes, and that case's digest when the candidate was made.
    sa.Column("replaces", sa.Text),
    sa.Column("replaces_digest", sa.Text),
    sa.Column("drafted_by", sa.Text),
    sa.Column("note", sa.Text),
    counter("edits"),
    sa.Column("created_by", sa.Text, nullable=False),
    now_column(),
    sa.Column("decided_by", sa.Text),
    sa.Column("decided_at", Time),
    sa.Column("reason", sa.Text),
    sa.Column("version_id", sa.ForeignKey(versions.c.id)),
    sa.UniqueConstraint("project", "test_set", "content_hash"),
    sa.Index(None, "project", "status", "test_set", "id"),
    one_of("status", "open", "accepted", "rejected"),
    one_of("origin", "application", "draft", "review"),
    sa.CheckConstraint("(version_id IS NOT NULL) = (status = 'accepted')", name="version_id"),
)

# A trial, or a live reply, that a person is to read. It waits until it has a label.
reviews = sa.Table(
    "reviews",
    metadata,
    serial_id(),
    project_column(),
    sa.Column("test_set", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("schedule", sa.Text),
    flag("holdout"),
    sa.Column("trial_id", sa.ForeignKey(trials.c.id, ondelete="CASCADE")),
    # The grade that is under review, and the model that judged it: a later revision may have another.
    sa.Column("revision", sa.Integer),
    sa.Column("judge", Json),
    sa.Column("reply", Json),
    sa.Column("reply_hash", sa.Text),
    sa.Column("candidate_id", sa.ForeignKey(candidates.c.id, ondelete="SET NULL")),
    sa.Column("created_by", sa.Text, nullable=False),
    now_column(),
    sa.Index(
        "reviews_queued_idx",
        "trial_id",
        "revision",
        unique=True,
        postgresql_where=sa.text("source <> 'direct'"),
    ),
    sa.Index(None, "trial_id"),
    sa.Index(None, "project", "test_set", "id"),
    sa.UniqueConstraint("project", "test_set", "reply_hash"),
    one_of("source", "sample", "request", "direct", "live"),
    sa.CheckConstraint("(trial_id IS NULL) = (source = 'live')", name="trial_id"),
)

# Never changed, and complete without the trial, which may be removed. A trial's newest label stands.
labels = sa.Table(
    "labels",
    metadata,
    serial_id(),
    project_column(),
    sa.Column("review_id", sa.ForeignKey(reviews.c.id, ondelete="SET NULL"), unique=True),
    sa.Column("test_set", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    # From here to `graded`, null for a live reply.
    sa.Column("trial_id", sa.BigInteger),
    sa.Column("case_id", sa.Text),
    sa.Column("case_hash", sa.Text),
    sa.Column("input_hash", sa.Text),
    sa.Column("grading_hash", sa.Text),
    sa.Column("environment_hash", sa.Text),
    sa.Column("settings_hash", sa.Text),
    sa.Column("graded", sa.Text),
    flag("holdout"),
    sa.Column("verdict", sa.Text, nullable=False),
    sa.Column("fault", sa.Text),
    sa.Column("note", sa.Text),
    sa.Column("labelled_by", sa.Text, nullable=False),
    now_column(),
    sa.Index(None, "project", "test_set", "case_id"),
    one_of("graded", "passed", "failed"),
    one_of("verdict", "right", "wrong"),
    one_of("fault", "agent", "test", "customer"),
    sa.CheckConstraint("(fault IS NOT NULL) = (verdict = 'wrong')", name="fault_if_wrong"),
)

# What a judge and a person each made of one pass condition.
judgements = sa.Table(
    "judgements",
    metadata,
    sa.Column("label_id", sa.ForeignKey(labels.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("rubric_hash", sa.Text, nullable=False),
    sa.Column("condition", sa.Text, nullable=False),
    sa.Column("step", sa.Text),
    sa.Column("model_hash", sa.Text, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("judge_passed", sa.Boolean, nullable=False),
    sa.Column("person_passed", sa.Boolean, nullable=False),
)

samplings = sa.Table(
    "samplings",
    metadata,
    sa.Column("schedule_id", sa.ForeignKey(schedules.c.id, ondelete="CASCADE"), primary_key=True),
    # Its key is what lets only one scheduler draw a period's sample.
    sa.Column("period", sa.Date, primary_key=True),
    sa.Column("last_night_id", sa.BigInteger, nullable=False),
    now_column(),
)
