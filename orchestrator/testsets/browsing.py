"""A version's cases, for a person to read."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.database.pages import Window, read_page
from orchestrator.errors import NotFoundError
from orchestrator.retention.gaps import NOT_ERASED
from orchestrator.shapes import Page
from orchestrator.testsets.cases import Case
from orchestrator.testsets.tables import cases
from orchestrator.versions import store as versions

_MOST_TAGS = 200
_CASES = sa.select(*cases.c["body", "broken", "passed_by_doing_nothing"])


@dataclass(frozen=True)
class Listed:
    """A case, with what its push found out about it."""

    case: Case
    broken: str | None
    passed_by_doing_nothing: bool


def list_cases(
    db: sa.Connection, caller: Caller, reference: str, window: Window, *, tag: str = "", id_has: str = ""
) -> Page[Listed]:
    query = _CASES.where(_shown(db, caller, reference))
    if tag:
        query = query.where(cases.c.tags.any_() == tag)
    if id_has:
        query = query.where(cases.c.case_id.icontains(id_has, autoescape=True))
    return read_page(db, query, cases.c.position, window, _listed)


def get_case(db: sa.Connection, caller: Caller, reference: str, case_id: str) -> Listed:
    row = db.execute(_CASES.where(_shown(db, caller, reference), cases.c.case_id == case_id)).first()
    if row is None:
        raise NotFoundError(f"{reference} has no case {case_id!r} that you may see")
    return _listed(row)


def list_tags(db: sa.Connection, caller: Caller, reference: str) -> list[str]:
    """The commonest, in the order of their names."""
    tags = (
        sa.select(sa.func.unnest(cases.c.tags).label("tag")).where(_shown(db, caller, reference)).subquery()
    )
    query = sa.select(tags.c.tag).group_by(tags.c.tag).order_by(sa.func.count().desc(), tags.c.tag)
    return sorted(db.scalars(query.limit(_MOST_TAGS)))


def count_broken(db: sa.Connection, caller: Caller, reference: str) -> int:
    query = sa.select(sa.func.count(cases.c.broken)).where(_shown(db, caller, reference))
    return db.execute(query).scalar_one()


def _shown(db: sa.Connection, caller: Caller, reference: str) -> sa.ColumnElement[bool]:
    kept = (cases.c.version_id == versions.find(db, caller, "test_set", reference).id) & NOT_ERASED
    return kept if caller.sees_held_out else kept & ~cases.c.holdout


def _listed(row: Any) -> Listed:
    return Listed(Case.model_validate(row.body), row.broken, bool(row.passed_by_doing_nothing))
