"""Whether a pipeline shows what the cases of a job are graded on."""

from collections.abc import Iterator

import sqlalchemy as sa

from orchestrator.errors import BadInputError
from orchestrator.pipelines.steps import Pipeline
from orchestrator.testsets.cases import Case, Expected, Manifest
from orchestrator.testsets.store import StoredTestSet
from orchestrator.testsets.tables import cases

_CASES_AT_ONCE = 1000


def expectations(
    db: sa.Connection, selection: sa.ColumnElement[bool], manifest: Manifest
) -> Iterator[Expected]:
    query = sa.select(cases.c.position, cases.c.body).where(selection).order_by(cases.c.position)
    last = -1
    while rows := db.execute(query.where(cases.c.position > last).limit(_CASES_AT_ONCE)).all():
        for row in rows:
            yield Case.model_validate(row.body).expected.plus(manifest.grading)
        last = rows[-1].position


def grades_state(expected: Expected) -> bool:
    return bool(expected.fixes_state or expected.unchanged or expected.healthy)


def require_end_state(
    db: sa.Connection, selection: sa.ColumnElement[bool], pipeline: Pipeline, test_set: StoredTestSet
) -> None:
    """A program whose changes nobody reads would pass every case that wants none, whatever it did."""
    conversing = [step for step in pipeline.steps if step.converses]
    unread = [
        step.name
        for step in conversing
        if step.program and not step.program.keeps_state and (step.program.own_tools or not test_set.tools)
    ]
    if not unread or len(unread) < len(conversing) or test_set.customer_tools:
        return
    if any(map(grades_state, expectations(db, selection, test_set.manifest))):
        raise BadInputError.at(
            f"the cases are graded on the end state, and the program {unread[0]!r} keeps its own tools; "
            "name the files that hold its state, with `database` or `leaves`",
            field="pipeline",
        )
