"""Proposing candidates, reading them, and all that a reviewer does to one short of accepting it."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.caller import Caller
from orchestrator.database.pages import Window, read_page
from orchestrator.documents import parse_json
from orchestrator.errors import BadInputError, ConflictError, NotFoundError, Problem, TooLargeError
from orchestrator.grading.fields.form import Fields, complaints, infer_form
from orchestrator.importing.drafts import CASE_TOO_LARGE, MAX_CASE_BYTES
from orchestrator.reviews import likeness, support
from orchestrator.reviews.basis import Basis, basis_of
from orchestrator.reviews.duplicates import Neighbours
from orchestrator.reviews.spec import CandidateSpec, ResolveSpec
from orchestrator.reviews.tables import candidates
from orchestrator.reviews.views import Candidate, CandidateStatus, Flag, Origin, Resolved
from orchestrator.shapes import Page
from orchestrator.testsets.attachments import Attached, Inspector
from orchestrator.testsets.cases import Case
from orchestrator.text import digest, dump_json, storable
from orchestrator.versions import store as versions
from orchestrator.versions.tables import versions as version_rows

MAX_OPEN = 10_000

_NUMBER = sa.select(version_rows.c.number).where(version_rows.c.id == candidates.c.version_id)
_ROWS = sa.select(candidates, _NUMBER.scalar_subquery().label("version"))


@dataclass(frozen=True)
class Provenance:
    origin: Origin
    drafted_by: str | None = None
    """The model, for a draft."""
    note: str | None = None
    proposed: Fields | None = None
    replaces: Case | None = None
    """A case of the latest version, whose place the candidate takes."""


@dataclass(frozen=True)
class Proposed:
    id: int
    created: bool


def post(db: sa.Connection, caller: Caller, test_set: str, spec: CandidateSpec) -> tuple[Candidate, bool]:
    """An application's candidate, and whether it is new."""
    caller.require("runner")
    versions.find(db, caller, "test_set", test_set)
    basis = basis_of(db, caller, test_set)
    case = Case.model_construct(**{name: getattr(spec, name) for name in Case.model_fields})
    if spec.confirmed:
        fields = support.as_expected(spec.confirmed, basis.content.needs.form)
        case = case.model_copy(update={"expected": case.expected.model_copy(update={"fields": fields})})
        _check_fields(case, basis, "confirmed")
    if not basis.can_fail(case):
        raise BadInputError.at("is required, unless there is an `expected`", field="confirmed")
    made = propose(db, caller, test_set, case, Provenance("application", proposed=spec.proposed))
    row = db.execute(_ROWS.where(candidates.c.id == made.id)).one()
    instead: dict[str, Any] = {}
    if row.holdout and not caller.sees_held_out:
        # Posting a held-out one again must not reveal what reviewers have since made of it.
        instead = _columns(db, basis, case, spec.proposed) | {"resolved": None, "reason": None}
    return _Reader(db, caller).view(row, **instead), made.created


def propose(db: sa.Connection, caller: Caller, test_set: str, case: Case, source: Provenance) -> Proposed:
    """The same case proposed again is the same candidate. The test set need not have a version yet."""
    caller.require("runner")
    columns = _columns(db, basis_of(db, caller, test_set), case, source.proposed)
    replaced = source.replaces and _written(source.replaces)
    named = {"project": caller.project, "test_set": test_set}
    identity = named | {"content_hash": digest([_written(case), source.proposed, replaced])}
    known = sa.select(candidates.c.id).filter_by(**identity)
    if found := db.scalar(known):
        return Proposed(found, created=False)
    waiting = sa.select(sa.func.count()).select_from(candidates).filter_by(**named, status="open")
    if db.execute(waiting).scalar_one() >= MAX_OPEN:
        raise ConflictError(f"{test_set} has {MAX_OPEN:,} open candidates; accept or reject some first")
    row = insert(candidates).values(
        **identity,
        **columns,
        origin=source.origin,
        drafted_by=source.drafted_by,
        note=source.note and storable(source.note),
        proposed=source.proposed,
        replaces=source.replaces and source.replaces.id,
        replaces_digest=replaced and digest(replaced),
        created_by=caller.name,
    )
    made = db.scalar(row.on_conflict_do_nothing().returning(candidates.c.id))
    return Proposed(made or db.execute(known).scalar_one(), created=made is not None)


def get(db: sa.Connection, caller: Caller, candidate_id: int) -> Candidate:
    return _Reader(db, caller).view(row_of(db, caller, candidate_id))


def list_candidates(
    db: sa.Connection,
    caller: Caller,
    window: Window,
    *,
    test_set: str | None = None,
    status: CandidateStatus | None = None,
) -> Page[Candidate]:
    """Open ones oldest first, as a queue is read. Any other list has the newest first."""
    wanted = {"test_set": test_set, "status": status}
    query = _ROWS.where(
        _visible_to(caller), *(candidates.c[key] == one for key, one in wanted.items() if one)
    )
    view = _Reader(db, caller).view
    return read_page(db, query, candidates.c.id, window, view, newest_first=status != "open")


def count_open(db: sa.Connection, caller: Caller) -> dict[str, int]:
    """By test set."""
    query = sa.select(candidates.c.test_set, sa.func.count()).group_by(candidates.c.test_set)
    rows = db.execute(query.where(_visible_to(caller), candidates.c.status == "open"))
    return dict(sorted(rows.all()))


def next_open(db: sa.Connection, caller: Caller, test_set: str, after: int) -> int | None:
    """After the last comes the first again."""
    query = sa.select(candidates.c.id).filter_by(test_set=test_set, status="open")
    query = query.where(_visible_to(caller), candidates.c.id != after)
    found: int | None = db.scalar(query.order_by(candidates.c.id < after, candidates.c.id).limit(1))
    return found


def resolve(db: sa.Connection, caller: Caller, candidate_id: int, spec: ResolveSpec) -> Candidate:
    row = _open_row(db, caller, candidate_id)
    basis, case, attached = basis_of(db, caller, row.test_set), case_of(row), attached_of(row)
    form, resolved = basis.form_for(case), list(row.resolved or ())
    order = {flag.field: position for position, flag in enumerate(support.flags_of(case, attached, form))}
    # From the last, since making an item of a list blank renumbers those after it.
    for field in sorted(spec.fields, key=lambda field: -order.get(field, len(order))):
        case, flag = support.resolve(case, attached, form, field, spec.fields[field])
        resolved.append(Resolved(**vars(flag), resolution=spec.fields[field], by=caller.name).model_dump())
    return _changed(db, caller, row, **_columns(db, basis, case, row.proposed), resolved=resolved)


def edit(db: sa.Connection, caller: Caller, candidate_id: int, case: Case) -> Candidate:
    row = _open_row(db, caller, candidate_id)
    if row.replaces and (case.id, case.holdout) != (row.replaces, row.holdout):
        raise BadInputError.at(f"it replaces the case {row.replaces!r}, so it keeps that `id` and `holdout`")
    case = Case.model_construct(**vars(case))
    untouched = case.likely_wrong == case_of(row).likely_wrong
    columns = _columns(db, basis_of(db, caller, row.test_set), case, row.proposed if untouched else None)
    return _changed(db, caller, row, **columns)


def reject(db: sa.Connection, caller: Caller, candidate_id: int, reason: str) -> Candidate:
    decision = {"status": "rejected", "decided_by": caller.name, "decided_at": sa.func.now()}
    return _changed(db, caller, _open_row(db, caller, candidate_id), **decision, reason=reason or None)


def reopen(db: sa.Connection, caller: Caller, candidate_id: int) -> Candidate:
    caller.require("runner")
    row = row_of(db, caller, candidate_id, lock=True)
    if row.status == "accepted":
        raise ConflictError(f"candidate {row.id} is in {row.test_set}@{row.version}, which never changes")
    return _changed(db, caller, row, status="open", decided_by=None, decided_at=None, reason=None)


def row_of(db: sa.Connection, caller: Caller, candidate_id: int, *, lock: bool = False) -> Any:
    query = _ROWS.where(_visible_to(caller), candidates.c.id == candidate_id)
    if row := db.execute(query.with_for_update(of=candidates) if lock else query).first():
        return row
    raise NotFoundError(f"there is no candidate {candidate_id}")


def case_of(row: Any) -> Case:
    return Case.model_validate(row.body)


def attached_of(row: Any) -> Attached:
    return Attached.model_validate(row.attached or {})


def obstacle(row: Any, flags: list[Flag], basis: Basis) -> str | None:
    if row.replaces and digest(row.body) == row.replaces_digest:
        return "it is still the same as the case that it replaces; edit it first"
    if flags:
        names = ", ".join(flag.field for flag in flags[:10])
        return f"the input does not support {names}; make each blank or uncertain, or mark it as derived"
    return None if basis.can_fail(case_of(row)) else "nothing is expected yet; say what a right result is"


class _Reader:
    """Flags and duplicates are worked out when they are read, since both follow the latest version."""

    def __init__(self, db: sa.Connection, caller: Caller) -> None:
        self._db = db
        self._caller = caller
        self._known: dict[str, tuple[Basis, Neighbours]] = {}

    def view(self, stored: Any, **instead: Any) -> Candidate:
        row = SimpleNamespace(**stored._asdict() | instead)
        case = case_of(row)
        flags, duplicates, blocked = [], [], None
        if row.status == "open":
            basis, neighbours = self._about(row.test_set)
            flags = support.flags_of(case, attached_of(row), basis.form_for(case))
            duplicates = neighbours.of(row.id, case, row.sketch, row.replaces)
            blocked = obstacle(row, flags, basis)
        return Candidate(
            **vars(row) | {"resolved": row.resolved or []},
            case=case,
            model_labelled=row.origin == "draft" and row.status != "accepted",
            unsupported=[*dict.fromkeys(flag.name for flag in flags)],
            flags=flags,
            duplicates=duplicates,
            blocked=blocked,
        )

    def _about(self, test_set: str) -> tuple[Basis, Neighbours]:
        if test_set not in self._known:
            basis = basis_of(self._db, self._caller, test_set)
            self._known[test_set] = basis, Neighbours(self._db, self._caller, test_set, basis)
        return self._known[test_set]


def _visible_to(caller: Caller) -> sa.ColumnElement[bool]:
    caller.require("viewer")
    mine = candidates.c.project == caller.project
    return mine if caller.sees_held_out else mine & ~candidates.c.holdout


def _open_row(db: sa.Connection, caller: Caller, candidate_id: int) -> Any:
    caller.require("runner")
    row = row_of(db, caller, candidate_id, lock=True)
    if row.status != "open":
        raise ConflictError(f"candidate {row.id} has been {row.status} by {row.decided_by}")
    return row


def _changed(db: sa.Connection, caller: Caller, row: Any, **values: Any) -> Candidate:
    this = candidates.c.id == row.id
    db.execute(candidates.update().where(this).values(**values, edits=row.edits + 1))
    return _Reader(db, caller).view(db.execute(_ROWS.where(this)).one())


def _written(case: Case) -> Any:
    """As a file of cases would give it back, so that what no such file can hold is refused now."""
    text = dump_json(case.model_dump(mode="json", exclude_defaults=True))
    if len(text.encode()) > MAX_CASE_BYTES:
        raise TooLargeError.at(CASE_TOO_LARGE)
    try:
        return parse_json("case", text)
    except BadInputError as error:
        raise BadInputError.at(error.problems[0].message) from None


def _columns(db: sa.Connection, basis: Basis, case: Case, proposed: Fields | None) -> dict[str, Any]:
    case = Case.model_validate(_written(case))
    _check_fields(case, basis, "expected.fields")
    attached = _attached(db, basis, case)
    if proposed is not None and case.expected.fields:
        case = support.with_proposal(case, attached, basis.form_for(case), proposed)
    return {
        "body": _written(case),
        "attached": attached.model_dump(mode="json") if case.attachments else None,
        "sketch": likeness.sketch(case),
        "holdout": case.holdout,
    }


def _check_fields(case: Case, basis: Basis, where: str) -> None:
    manifest = basis.content.manifest
    form = infer_form(manifest.fields, manifest.date_order, (fields for _, fields in case.expected.forms()))
    problems = [
        Problem(message=message, field=f"{f'expected.steps.{step}.fields' if step else where}.{name}")
        for step, fields in case.expected.forms()
        for message, name in complaints(fields, form)
    ]
    if problems:
        raise BadInputError(*problems)


def _attached(db: sa.Connection, basis: Basis, case: Case) -> Attached:
    if not case.attachments:
        return Attached()
    files = versions.load_files(db, basis.version.id) if basis.version else {}
    try:
        return Inspector(files).attached(case.attachments)
    except BadInputError as error:
        raise BadInputError(
            *(Problem(message=str(one), field="attachments") for one in error.problems)
        ) from None
