"""A case's level. A push finds it executable or solvable, and only people's labels make it validated."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import distinct_on

from orchestrator.access.caller import Caller
from orchestrator.database.pages import Window, read_page
from orchestrator.retention.gaps import NOT_ERASED
from orchestrator.reviews.tables import labels
from orchestrator.scenarios.views import CaseLevel, Level, LevelCounts
from orchestrator.shapes import Page
from orchestrator.testsets.store import StoredTestSet
from orchestrator.testsets.tables import cases
from orchestrator.text import digest
from orchestrator.trials.tables import trials
from orchestrator.versions import store as versions

CASE_HASH = sa.func.encode(sa.func.sha256(sa.func.convert_to(sa.cast(cases.c.body, sa.Text), "UTF8")), "hex")
"""Of the whole case, since its input and grading hashes pass over an edit of its tags or metadata."""

_AGREES = (labels.c.verdict == "right") == (labels.c.graded == "passed")
_STANCE = sa.case(
    (labels.c.fault == "test", "disputed"),
    # A run that the simulated customer spoiled says nothing of the test.
    (labels.c.fault == "customer", None),
    (_AGREES, "upheld"),
    else_="disputed",
)


def settings_hash(content: StoredTestSet) -> str:
    """Of how the test set says to run its environment's files."""
    settings = content.manifest.environment.model_dump(mode="json", exclude_defaults=True)
    return digest([content.manifest.image, settings])


def list_levels(db: sa.Connection, caller: Caller, reference: str, window: Window) -> Page[CaseLevel]:
    query = _cases(caller, versions.find(db, caller, "test_set", reference)).where(NOT_ERASED)
    query = query if caller.sees_held_out else query.where(~cases.c.holdout)
    return read_page(db, query, cases.c.position, window, _view)


def level_of(db: sa.Connection, caller: Caller, version_id: int, case_id: str) -> Level:
    """For a caller who has been found to have access to the case."""
    query = _cases(caller, versions.load(db, version_id)).where(cases.c.case_id == case_id)
    return _view(db.execute(query).one()).level


def levels_of(db: sa.Connection, caller: Caller, version_id: int, ids: Iterable[str]) -> dict[str, CaseLevel]:
    """Likewise, for several."""
    query = _cases(caller, versions.load(db, version_id)).where(cases.c.case_id.in_(ids))
    return {row.case_id: _view(row) for row in db.execute(query)}


def count_unreviewed(rows: Iterable[Any]) -> LevelCounts:
    """From rows of `cases`, as if no run had been reviewed."""
    return LevelCounts(**Counter[str](map(_found_by_push, rows)))


def with_reviews(
    db: sa.Connection, caller: Caller, job_id: str, reference: str, unreviewed: LevelCounts
) -> LevelCounts:
    """By today's labels. Only the reviewed cases are read, so this is quick for a job of any size."""
    ran = sa.exists().where(trials.c.job_id == job_id, trials.c.case_id == cases.c.case_id)
    version = versions.find(db, caller, "test_set", reference)
    counts = Counter(dict(unreviewed))
    for row in db.execute(_cases(caller, version, reviewed_only=True).where(ran)):
        counts[_found_by_push(row)] -= 1
        counts[_view(row).level] += 1
        counts["disputed"] += bool(row.disputed)
    return LevelCounts(**counts)


def validated_ids(db: sa.Connection, caller: Caller, version_id: int) -> list[str]:
    rows = db.execute(_cases(caller, versions.load(db, version_id), reviewed_only=True))
    return [case.case_id for case in map(_view, rows) if case.level == "validated"]


def _cases(
    caller: Caller, version: versions.Stored, *, reviewed_only: bool = False
) -> sa.Select[*tuple[Any, ...]]:
    content = StoredTestSet.model_validate(version.content)
    unedited = (
        (cases.c.version_id == version.id)
        & (cases.c.case_id == labels.c.case_id)
        & (cases.c.input_hash == labels.c.input_hash)
        & (cases.c.grading_hash == labels.c.grading_hash)
    )
    standing = (
        sa.select(labels.c.case_id, _STANCE.label("stance"))
        .join_from(labels, cases, unedited)
        .where(
            labels.c.project == caller.project,
            labels.c.test_set == version.view.name,
            labels.c.environment_hash.is_not_distinct_from(content.environment_hash),
            labels.c.settings_hash == settings_hash(content),
            labels.c.case_hash == CASE_HASH,
        )
        .ext(distinct_on(labels.c.trial_id))
        .order_by(labels.c.trial_id, labels.c.id.desc())
        .subquery()
    )
    counts = (sa.func.count().filter(standing.c.stance == one).label(one) for one in ("upheld", "disputed"))
    said = sa.select(standing.c.case_id, *counts).group_by(standing.c.case_id).subquery()
    return (
        sa.select(cases.c.case_id, cases.c.broken, cases.c.solvable, said.c.upheld, said.c.disputed)
        .join_from(cases, said, said.c.case_id == cases.c.case_id, isouter=not reviewed_only)
        .where(cases.c.version_id == version.id)
    )


def _found_by_push(row: Any) -> Level:
    return "broken" if row.broken else "solvable" if row.solvable else "executable"


def _view(row: Any) -> CaseLevel:
    validated = row.upheld and not (row.disputed or row.broken)
    return CaseLevel(
        case_id=row.case_id,
        level="validated" if validated else _found_by_push(row),
        proven=bool(row.solvable),
        broken=row.broken,
        upheld=row.upheld or 0,
        disputed=row.disputed or 0,
    )
