"""Accepting candidates: the latest version's cases and files, and theirs, are pushed as any upload is.

No lock is held meanwhile, as a push may wait on a worker. The version is stored only if the latest one and
the candidates are still as they were read, and otherwise it is all done again.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.database.engine import snapshot
from orchestrator.errors import BadInputError, ConflictError, NotFoundError, Problem
from orchestrator.importing.options import ImportOptions
from orchestrator.retention.gaps import NOT_ERASED
from orchestrator.reviews import support
from orchestrator.reviews.basis import Basis, basis_of, count_erased
from orchestrator.reviews.candidates import attached_of, case_of, obstacle, row_of
from orchestrator.reviews.spec import UNNAMED, AcceptSpec
from orchestrator.reviews.tables import candidates, reviews
from orchestrator.testsets import store as testsets
from orchestrator.testsets.tables import cases
from orchestrator.testsets.words import MAX_ID_LENGTH
from orchestrator.text import digest, dump_json, load_json
from orchestrator.versions import store as versions
from orchestrator.versions.store import Pushed, Succession, SupersededError

_ATTEMPTS = 30


@dataclass(frozen=True, slots=True)
class _Line:
    text: str
    holdout: bool
    candidate_id: int | None = None


def accept(engine: sa.Engine, caller: Caller, test_set: str, spec: AcceptSpec) -> Pushed:
    """All of them or none. Those that are already accepted are passed over, so it is safe to repeat."""
    caller.require("runner")
    for _ in range(_ATTEMPTS):
        with suppress(SupersededError):
            return _attempt(engine, caller, test_set, spec)
    raise ConflictError(f"{test_set} keeps getting new versions, and nothing was accepted; try again")


def _attempt(engine: sa.Engine, caller: Caller, test_set: str, spec: AcceptSpec) -> Pushed:
    with snapshot(engine) as db:
        asked = [_row_in(db, caller, test_set, one) for one in sorted(set(spec.candidates))]
        if not (rows := [row for row in asked if row.status == "open"]):
            newest = max(row.version_id for row in asked)
            return Pushed(versions.load(db, newest).view, created=False)
        basis = basis_of(db, caller, test_set)
        for row in rows:
            _require_ready(row, basis)
        lines, erased = _lines_of(db, basis), basis.version and count_erased(db, basis.version.id)
        files = versions.load_files(db, basis.version.id) if basis.version else {}
    bodies = {row.id: _add(lines, row, holdout=spec.holdout) for row in rows}
    path = "cases.jsonl"
    while any(taken == path or taken.startswith(f"{path}/") for taken in files):
        path = f"_{path}"
    files[path] = "".join(f"{line.text}\n" for line in lines.values()).encode()
    # These stand above whatever test-set.yaml says about the file that the cases first came from.
    options = ImportOptions(file=path, format="trialyard", encoding="utf-8")
    number = basis.version.view.version if basis.version else 0

    def record(db: sa.Connection, version_id: int) -> None:
        if basis.version and count_erased(db, basis.version.id) != erased:
            raise SupersededError
        _mark_accepted(db, caller, rows, bodies, version_id)

    try:
        pushed = testsets.push(engine, caller, test_set, files, options, Succession(number, record))
    except BadInputError as error:
        raise type(error)(*(_placed(one, path, lines, caller) for one in error.problems)) from None
    if pushed.created:
        return pushed
    if pushed.version.version > number:
        raise SupersededError
    raise ConflictError(f"that would give the same cases as {pushed.version}, so it makes no new version")


def _row_in(db: sa.Connection, caller: Caller, test_set: str, candidate_id: int) -> Any:
    row = row_of(db, caller, candidate_id)
    if row.test_set != test_set:
        raise NotFoundError(f"candidate {row.id} is for {row.test_set}, not {test_set}")
    if row.status == "rejected":
        raise ConflictError(f"candidate {row.id} has been rejected by {row.decided_by}; reopen it first")
    return row


def _require_ready(row: Any, basis: Basis) -> None:
    case = case_of(row)
    if cause := obstacle(row, support.flags_of(case, attached_of(row), basis.form_for(case)), basis):
        raise ConflictError(f"candidate {row.id} cannot be accepted: {cause}")


def _lines_of(db: sa.Connection, basis: Basis) -> dict[str, _Line]:
    if basis.version is None:
        return {}
    query = sa.select(cases.c.case_id, sa.cast(cases.c.body, sa.Text), cases.c.holdout)
    rows = db.execute(
        query.where(cases.c.version_id == basis.version.id, NOT_ERASED).order_by(cases.c.position)
    )
    return {case_id: _Line(text, holdout) for case_id, text, holdout in rows}


def _add(lines: dict[str, _Line], row: Any, *, holdout: bool) -> dict[str, Any]:
    """Gives the case as it was added."""
    body: dict[str, Any] = row.body | ({"holdout": True} if holdout else {})
    if row.replaces:
        present = lines.get(row.replaces)
        if present is None or digest(load_json(present.text)) != row.replaces_digest:
            raise ConflictError(
                f"candidate {row.id} would replace the case {row.replaces!r}, which has changed since; "
                "reject it, and make another from the review"
            )
    else:
        while body["id"] == UNNAMED or body["id"] in lines:
            if len(name := f"{body['id']}-{row.id}") > MAX_ID_LENGTH:
                name = f"{UNNAMED}-{row.id}"
            body["id"] = name
    lines[body["id"]] = _Line(dump_json(body), body.get("holdout", False), row.id)
    return body


def _mark_accepted(
    db: sa.Connection, caller: Caller, rows: list[Any], bodies: dict[int, dict[str, Any]], version_id: int
) -> None:
    for row in rows:
        decided = candidates.update().values(
            status="accepted",
            version_id=version_id,
            body=bodies[row.id],
            holdout=bodies[row.id].get("holdout", False),
            decided_by=caller.name,
            decided_at=sa.func.now(),
        )
        if not db.execute(decided.filter_by(id=row.id, status="open", edits=row.edits)).rowcount:
            raise SupersededError
    # A live reply's review shows the input of the case that it became.
    held_out = [number for number, body in bodies.items() if body.get("holdout")]
    sources = reviews.update().filter_by(source="live").where(reviews.c.candidate_id.in_(held_out))
    db.execute(sources.values(holdout=True))


def _placed(problem: Problem, path: str, lines: dict[str, _Line], caller: Caller) -> Problem:
    """Nobody has the file whose line it names."""
    if problem.file != path or problem.line is None:
        return problem
    case_id, line = list(lines.items())[problem.line - 1]
    if line.candidate_id:
        where = f"candidate {line.candidate_id}"
    elif line.holdout and not caller.sees_held_out:
        return Problem(message="with these candidates a held-out case could not be graded; ask an admin")
    else:
        where = f"with these candidates, case {case_id}"
    return Problem(message=problem.message, field=problem.field, file=where)
