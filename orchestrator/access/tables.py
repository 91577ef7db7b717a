import sqlalchemy as sa

from orchestrator.database.columns import metadata, now_column, one_of, serial_id

projects = sa.Table("projects", metadata, sa.Column("name", sa.Text, primary_key=True), now_column())


def project_column() -> sa.Column[str]:
    return sa.Column("project", sa.Text, sa.ForeignKey(projects.c.name), nullable=False)


tokens = sa.Table(
    "tokens",
    metadata,
    serial_id(),
    project_column(),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("secret_hash", sa.Text, nullable=False, unique=True),
    now_column(),
    sa.UniqueConstraint("project", "name"),
    one_of("role", "scraper", "viewer", "runner", "admin"),
)
