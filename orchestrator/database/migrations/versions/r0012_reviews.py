"""Candidates, samples and labels."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "candidates",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("test_set", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), server_default="open", nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("content_hash", sa.Text(), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.Column("attached", sa.JSON()),
        sa.Column("proposed", sa.JSON()),
        sa.Column("resolved", sa.JSON()),
        sa.Column("sketch", sa.LargeBinary(), nullable=False),
        sa.Column("holdout", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("replaces", sa.Text()),
        sa.Column("replaces_digest", sa.Text()),
        sa.Column("drafted_by", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.Column("edits", sa.Integer(), server_default="0", nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("decided_by", sa.Text()),
        sa.Column("decided_at", sa.DateTime(timezone=True)),
        sa.Column("reason", sa.Text()),
        sa.Column("version_id", sa.BigInteger()),
        sa.CheckConstraint(
            "(version_id IS NOT NULL) = (status = 'accepted')", name=op.f("candidates_version_id_check")
        ),
        sa.CheckConstraint(
            "origin IN ('application', 'draft', 'review')", name=op.f("candidates_origin_check")
        ),
        sa.CheckConstraint(
            "status IN ('open', 'accepted', 'rejected')", name=op.f("candidates_status_check")
        ),
        sa.ForeignKeyConstraint(["project"], ["projects.name"]),
        sa.ForeignKeyConstraint(["version_id"], ["versions.id"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("project", "test_set", "content_hash"),
    )
    op.create_index(
        op.f("candidates_project_status_test_set_id_idx"),
        "candidates",
        ["project", "status", "test_set", "id"],
    )
    op.create_table(
        "reviews",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("test_set", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("schedule", sa.Text()),
        sa.Column("holdout", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("trial_id", sa.BigInteger()),
        sa.Column("revision", sa.Integer()),
        sa.Column("judge", sa.JSON()),
        sa.Column("reply", sa.JSON()),
        sa.Column("reply_hash", sa.Text()),
        sa.Column("candidate_id", sa.BigInteger()),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.CheckConstraint("(trial_id IS NULL) = (source = 'live')", name=op.f("reviews_trial_id_check")),
        sa.CheckConstraint(
            "source IN ('sample', 'request', 'direct', 'live')", name=op.f("reviews_source_check")
        ),
        sa.ForeignKeyConstraint(["candidate_id"], ["candidates.id"], ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["project"], ["projects.name"]),
        sa.ForeignKeyConstraint(["trial_id"], ["trials.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("project", "test_set", "reply_hash"),
    )
    op.create_index(op.f("reviews_project_test_set_id_idx"), "reviews", ["project", "test_set", "id"])
    op.create_index(
        "reviews_queued_idx",
        "reviews",
        ["trial_id", "revision"],
        unique=True,
        postgresql_where=sa.text("source <> 'direct'"),
    )
    op.create_index(op.f("reviews_trial_id_idx"), "reviews", ["trial_id"])
    op.create_table(
        "labels",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("review_id", sa.BigInteger()),
        sa.Column("test_set", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("trial_id", sa.BigInteger()),
        sa.Column("case_id", sa.Text()),
        sa.Column("input_hash", sa.Text()),
        sa.Column("grading_hash", sa.Text()),
        sa.Column("environment_hash", sa.Text()),
        sa.Column("graded", sa.Text()),
        sa.Column("holdout", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("fault", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.Column("labelled_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.CheckConstraint(
            "(fault IS NOT NULL) = (verdict = 'wrong')", name=op.f("labels_fault_if_wrong_check")
        ),
        sa.CheckConstraint("fault IN ('agent', 'test', 'customer')", name=op.f("labels_fault_check")),
        sa.CheckConstraint("graded IN ('passed', 'failed')", name=op.f("labels_graded_check")),
        sa.CheckConstraint("verdict IN ('right', 'wrong')", name=op.f("labels_verdict_check")),
        sa.ForeignKeyConstraint(["project"], ["projects.name"]),
        sa.ForeignKeyConstraint(["review_id"], ["reviews.id"], ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("review_id"),
    )
    op.create_index(op.f("labels_project_test_set_case_id_idx"), "labels", ["project", "test_set", "case_id"])
    op.create_table(
        "judgements",
        sa.Column("label_id", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("rubric_hash", sa.Text(), nullable=False),
        sa.Column("condition", sa.Text(), nullable=False),
        sa.Column("step", sa.Text()),
        sa.Column("model_hash", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("judge_passed", sa.Boolean(), nullable=False),
        sa.Column("person_passed", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["label_id"], ["labels.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("label_id", "position"),
    )
    op.create_table(
        "samplings",
        sa.Column("schedule_id", sa.BigInteger(), nullable=False),
        sa.Column("period", sa.Date(), nullable=False),
        sa.Column("last_night_id", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.ForeignKeyConstraint(["schedule_id"], ["schedules.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("schedule_id", "period"),
    )
