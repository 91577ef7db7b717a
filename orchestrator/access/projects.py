"""Projects, which keep one team's work and money apart from another's."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.caller import Caller
from orchestrator.access.tables import projects
from orchestrator.access.views import Project, ProjectSpec
from orchestrator.calls import funds
from orchestrator.shapes import Page


def put(db: sa.Connection, caller: Caller, name: str, spec: ProjectSpec) -> Project:
    """Make the project, or change what `spec` gives. A team cannot raise its own budget."""
    caller.require("admin", all_projects=True)
    db.execute(insert(projects).values(name=name).on_conflict_do_nothing())
    if "monthly_budget_usd" in spec.model_fields_set:
        funds.limit_project(db, name, spec.monthly_budget_usd)
    return _view(db, db.execute(sa.select(projects).where(projects.c.name == name)).one())


def list_projects(db: sa.Connection, caller: Caller) -> Page[Project]:
    caller.require("viewer")
    query = sa.select(projects).order_by(projects.c.name)
    rows = db.execute(query if caller.all_projects else query.where(projects.c.name == caller.project)).all()
    return Page(items=[_view(db, row) for row in rows])


def own_project(db: sa.Connection, caller: Caller) -> Project:
    caller.require("viewer")
    return _view(db, db.execute(sa.select(projects).where(projects.c.name == caller.project)).one())


def _view(db: sa.Connection, row: Any) -> Project:
    return Project(
        **row._asdict(),
        spent_this_month_usd=funds.spent_this_month(db, row.name),
        unpriced_this_month=funds.unpriced_this_month(db, row.name),
    )
