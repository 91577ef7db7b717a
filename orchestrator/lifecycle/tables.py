import sqlalchemy as sa

from orchestrator.access.tables import project_column
from orchestrator.database.columns import Json, Time, metadata

# What a provider's list last said of a model. It outlives the worker that asked.
listed_models = sa.Table(
    "listed_models",
    metadata,
    sa.Column("provider", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("notice", Json, nullable=False),
    sa.Column("listed_at", Time, nullable=False),
)

model_uses = sa.Table(
    "model_uses",
    metadata,
    project_column(),
    sa.Column("model", sa.Text, nullable=False),
    # The newest complete job, which a replacement is compared with.
    sa.Column("job_number", sa.BigInteger),
    # When a job that no schedule made last named it. A schedule's own use is read from its template.
    sa.Column("asked_at", Time),
    sa.PrimaryKeyConstraint("project", "model"),
)
