import sqlalchemy as sa

from orchestrator.database.columns import Json, Time, flag, metadata, now_column, one_of, serial_id

projects = sa.Table(
    "projects",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    now_column(),
    sa.Column("monthly_budget_usd", sa.Numeric),
)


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
    flag("all_projects"),
    sa.Column("expires_at", Time),
    sa.Column("revoked_at", Time),
    sa.Index(
        "tokens_live_idx", "project", "name", unique=True, postgresql_where=sa.text("revoked_at IS NULL")
    ),
    one_of("role", "scraper", "viewer", "runner", "admin"),
)

audit_log = sa.Table(
    "audit_log",
    metadata,
    serial_id(),
    project_column(),
    now_column("at"),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("request", sa.Text),
    sa.Column("status", sa.Integer),
    sa.Column("result", sa.Text),
    sa.Index(None, "project", "id"),
)


def _token_column(*, nullable: bool) -> sa.Column[int]:
    token = sa.ForeignKey(tokens.c.id, ondelete="CASCADE")
    return sa.Column("token_id", sa.BigInteger, token, nullable=nullable)


sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("secret_hash", sa.Text, primary_key=True),
    _token_column(nullable=True),
    sa.Column("person", Json),
    now_column(),
    sa.Column("expires_at", Time, nullable=False, index=True),
    sa.CheckConstraint("(token_id IS NULL) <> (person IS NULL)", name="holder"),
)

sign_in_links = sa.Table(
    "sign_in_links",
    metadata,
    sa.Column("secret_hash", sa.Text, primary_key=True),
    _token_column(nullable=False),
    sa.Column("next", sa.Text, nullable=False),
    sa.Column("expires_at", Time, nullable=False),
)
