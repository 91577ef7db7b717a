"""Finding baselines."""

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.database.pages import Window, read_page
from orchestrator.gates.tables import baselines
from orchestrator.gates.views import Baseline
from orchestrator.shapes import Page


def current_baselines(db: sa.Connection, caller: Caller, test_set: str) -> dict[str, Baseline]:
    """By name."""
    query = sa.select(baselines).where(baselines.c.id.in_(_latest(caller)), baselines.c.test_set == test_set)
    return {row.name: Baseline.model_validate(row._asdict()) for row in db.execute(query)}


def list_baselines(
    db: sa.Connection, caller: Caller, window: Window, *, test_set: str | None, history: bool
) -> Page[Baseline]:
    caller.require("viewer")
    query = sa.select(baselines).where(baselines.c.project == caller.project)
    if test_set:
        query = query.where(baselines.c.test_set == test_set)
    if not history:
        query = query.where(baselines.c.id.in_(_latest(caller)))
    return read_page(
        db,
        query,
        baselines.c.id,
        window,
        lambda row: Baseline.model_validate(row._asdict()),
        newest_first=True,
    )


def _latest(caller: Caller) -> sa.Select[int]:
    rows = baselines.alias().c
    return (
        sa.select(sa.func.max(rows.id))
        .where(rows.project == caller.project)
        .group_by(rows.test_set, rows.name)
    )
