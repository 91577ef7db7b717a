import sqlalchemy as sa

from orchestrator.access.tables import project_column
from orchestrator.database.columns import Json, metadata, now_column, one_of, serial_id

versions = sa.Table(
    "versions",
    metadata,
    serial_id(),
    project_column(),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Column("content", Json, nullable=False),
    sa.Column("summary", Json, nullable=False),
    now_column(),
    sa.UniqueConstraint("project", "kind", "name", "number"),
    sa.UniqueConstraint("project", "kind", "name", "hash"),
    one_of("kind", "test_set", "pipeline", "recording"),
)

blobs = sa.Table(
    "blobs",
    metadata,
    sa.Column("hash", sa.Text, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

version_files = sa.Table(
    "version_files",
    metadata,
    sa.Column("version_id", sa.ForeignKey(versions.c.id), primary_key=True),
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("blob_hash", sa.ForeignKey(blobs.c.hash), nullable=False),
)
