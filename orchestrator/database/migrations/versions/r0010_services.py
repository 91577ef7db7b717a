"""Calls to deployed services and allowed hosts."""

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    pass
