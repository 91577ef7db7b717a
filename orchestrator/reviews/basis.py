"""The latest version of a test set, which candidates are checked against and added to."""

from dataclasses import dataclass

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.errors import NotFoundError
from orchestrator.grading.fields.form import Form
from orchestrator.retention.tables import erased_cases
from orchestrator.reviews.support import form_for
from orchestrator.testsets.cases import Case
from orchestrator.testsets.store import StoredTestSet
from orchestrator.versions import store as versions


@dataclass(frozen=True)
class Basis:
    version: versions.Stored | None
    """None until the first candidates of a new test set are accepted."""
    content: StoredTestSet

    def form_for(self, case: Case) -> Form:
        return form_for(case, self.content.manifest, self.content.needs.form)

    def can_fail(self, case: Case) -> bool:
        return case.expected.can_fail or self.content.manifest.grading.can_fail


def count_erased(db: sa.Connection, version_id: int) -> int:
    """An erasure is the one thing that changes a version."""
    return db.execute(sa.select(sa.func.count()).where(erased_cases.c.version_id == version_id)).scalar_one()


def basis_of(db: sa.Connection, caller: Caller, test_set: str) -> Basis:
    caller.require("viewer")
    try:
        version = versions.find(db, caller, "test_set", test_set)
    except NotFoundError:
        return Basis(None, StoredTestSet())
    return Basis(version, StoredTestSet.model_validate(version.content))
