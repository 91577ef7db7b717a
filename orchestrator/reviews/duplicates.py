"""The cases and open candidates that a candidate nearly repeats.

Held-out ones are not searched for anyone but an admin. Even a bare "it resembles one" would let their
content be guessed word by word.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.reviews import likeness
from orchestrator.reviews.basis import Basis
from orchestrator.reviews.per_version import PerVersion
from orchestrator.reviews.tables import candidates
from orchestrator.reviews.views import Duplicate
from orchestrator.testsets.cases import Case
from orchestrator.testsets.tables import cases
from orchestrator.versions.store import Stored

_SHOWN = 5


@dataclass(frozen=True)
class _Sketched:
    ids: list[str]
    sketches: likeness.Sketches


_sketched: PerVersion[_Sketched] = PerVersion()


class Neighbours:
    """Those of one test set that a caller may see."""

    def __init__(self, db: sa.Connection, caller: Caller, test_set: str, basis: Basis) -> None:
        self._db = db
        self._version = basis.version
        self._with_held_out = caller.sees_held_out
        query = sa.select(candidates.c.id, candidates.c.sketch).order_by(candidates.c.id)
        query = query.filter_by(project=caller.project, test_set=test_set, status="open")
        rows = db.execute(query if caller.sees_held_out else query.where(~candidates.c.holdout)).all()
        self._open_ids = [row.id for row in rows]
        self._open = likeness.stacked([row.sketch for row in rows])

    def of(self, candidate_id: int, case: Case, sketch: bytes, replaces: str | None) -> list[Duplicate]:
        found = [*self._cases(case, sketch, replaces), *self._candidates(case, sketch, candidate_id)]
        near = (one for one in found if one.similarity >= likeness.NEAR)
        return sorted(near, key=lambda one: -one.similarity)[:_SHOWN]

    def _cases(self, case: Case, sketch: bytes, replaces: str | None) -> Iterator[Duplicate]:
        if self._version is None:
            return
        known = _sketches_of(self._db, self._version, self._with_held_out)
        if ids := {known.ids[row] for row in likeness.closest(sketch, known.sketches)} - {replaces}:
            query = sa.select(cases.c.body).where(
                cases.c.version_id == self._version.id, cases.c.case_id.in_(ids)
            )
            for other in map(Case.model_validate, self._db.scalars(query.order_by(cases.c.position))):
                share = likeness.similarity(case, other)
                yield Duplicate(case_id=other.id, similarity=share, holdout=other.holdout)

    def _candidates(self, case: Case, sketch: bytes, itself: int) -> Iterator[Duplicate]:
        if ids := {self._open_ids[row] for row in likeness.closest(sketch, self._open)} - {itself}:
            query = sa.select(candidates.c.id, candidates.c.body).where(candidates.c.id.in_(ids))
            for row in self._db.execute(query.order_by(candidates.c.id)):
                other = Case.model_validate(row.body)
                share = likeness.similarity(case, other)
                yield Duplicate(candidate_id=row.id, similarity=share, holdout=other.holdout)


def _sketches_of(db: sa.Connection, version: Stored, with_held_out: bool) -> _Sketched:
    def read() -> _Sketched:
        query = sa.select(cases.c.case_id, cases.c.body).where(cases.c.version_id == version.id)
        query = query if with_held_out else query.where(~cases.c.holdout)
        rows = db.execute(query.order_by(cases.c.position).execution_options(yield_per=500))
        sketches = {row.case_id: likeness.sketch(Case.model_validate(row.body)) for row in rows}
        return _Sketched([*sketches], likeness.stacked([*sketches.values()]))

    return _sketched.get((version.view.hash, with_held_out and bool(version.view.held_out)), read)
