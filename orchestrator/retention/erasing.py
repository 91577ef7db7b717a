"""Erasing a case: its content goes from everywhere in one transaction, and its scores stay."""

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.calls.tables import calls
from orchestrator.database.pages import Window, read_page
from orchestrator.jobs.tables import jobs
from orchestrator.recordings.tables import recorded_trials
from orchestrator.retention import transcripts
from orchestrator.retention.files import erase_files, erase_notices
from orchestrator.retention.gaps import NOT_ERASED, input_digest
from orchestrator.retention.mentions import erase_mentions, has_any
from orchestrator.retention.reviewed import erase_reviewed
from orchestrator.retention.subject import Subject, find, require_idle
from orchestrator.retention.tables import erased_cases, erasures
from orchestrator.retention.views import ERASED, Erasure, ErasureSpec, Extent
from orchestrator.shapes import Page
from orchestrator.testsets.cases import Case
from orchestrator.testsets.tables import cases
from orchestrator.versions import store
from orchestrator.versions.tables import versions

_OF_A_CASE = ("id", "tags", "origin", "holdout")
_MOST_LISTED = 100


def erase(db: sa.Connection, caller: Caller, name: str, spec: ErasureSpec) -> Erasure:
    caller.require("admin")
    subject = find(db, caller, name, spec.case_id)
    require_idle(db, subject)
    erase_mentions(db, subject)
    _empty_cases(db, subject)
    erase_notices(db, subject)
    candidates, live_replies = erase_reviewed(db, subject)
    files, files_left = erase_files(db, subject)
    recordings, recordings_left = _erase_recordings(db, subject)
    for start in range(0, len(subject.trial_ids), 1000):
        transcripts.empty(db, subject.trial_ids[start : start + 1000], faults_too=True)
    extent = Extent(
        versions=[row.number for row in subject.rows],
        trials=len(subject.trial_ids),
        candidates=candidates,
        live_replies=live_replies,
        files=files,
        recordings=recordings,
        remaining=[*_copies(db, subject), *files_left[:_MOST_LISTED], *recordings_left],
    )
    row = sa.insert(erasures).values(
        project=caller.project, test_set=name, extent=extent.model_dump(), erased_by=caller.name, **dict(spec)
    )
    return Erasure.model_validate(db.execute(row.returning(erasures)).one()._asdict())


def dry_run(engine: sa.Engine, caller: Caller, name: str, spec: ErasureSpec) -> Extent:
    """It erases and rolls back, so it cannot differ from the real thing."""
    with engine.connect() as db:
        extent = erase(db, caller, name, spec).extent
        db.rollback()
    return extent


def list_erasures(db: sa.Connection, caller: Caller, name: str, window: Window) -> Page[Erasure]:
    caller.require("admin")
    store.find(db, caller, "test_set", name)
    query = sa.select(erasures).filter_by(project=caller.project, test_set=name)
    return read_page(
        db, query, erasures.c.id, window, lambda row: Erasure(**row._asdict()), newest_first=True
    )


def _empty_cases(db: sa.Connection, subject: Subject) -> None:
    for row in subject.rows:
        key = {"version_id": row.version_id, "case_id": row.case_id}
        db.execute(sa.insert(erased_cases).values(**key, input_digest=input_digest(Case(**row.body))))
        emptied = {
            "body": {name: row.body[name] for name in _OF_A_CASE if name in row.body}
            | {"input": ERASED, "expected": {}},
            # It now expects nothing, so whatever still came to grade it would pass every trial.
            "end_state": {"broken": "the case has been erased"},
            "broken": row.broken and ERASED,
            "attached": None,
        }
        db.execute(sa.update(cases).filter_by(**key).values(emptied))


def _erase_recordings(db: sa.Connection, subject: Subject) -> tuple[list[str], list[str]]:
    """A recording names its cases but not their test set, and `q1` may be a case of several."""
    mine = versions.c.project == subject.project
    its = recorded_trials.c.case_id == subject.case_id
    holding = sa.select(*versions.c["id", "name", "number"]).where(
        mine, sa.exists().where(recorded_trials.c.version_id == versions.c.id, its)
    )
    namesake = sa.select(cases.c.case_id).join(versions).where(mine, cases.c.case_id == subject.case_id)
    is_ambiguous = db.execute(namesake.where(NOT_ERASED).limit(1)).first() is not None
    plans = db.scalars(sa.select(jobs.c.plan).where(jobs.c.id.in_(subject.job_ids)))
    used = (model["recording"] for plan in plans for model in plan["models"].values())
    replayed = {(one["name"], one["version"]) for one in used if one}
    ids = sa.any_(sa.literal(subject.trial_ids, sa.ARRAY(sa.BigInteger)))
    requests = set(db.scalars(sa.select(calls.c.request_hash).where(calls.c.trial_id == ids).distinct()))
    erased, left = [], []
    for recording in db.execute(holding.order_by(versions.c.id)).all():
        rows = its & (recorded_trials.c.version_id == recording.id)
        bodies = db.scalars(sa.select(recorded_trials.c.body).where(rows)).all()
        answers_it = any(call.get("request") in requests for body in bodies for call in body["calls"])
        reference = f"{recording.name}@{recording.number}"
        if answers_it or (recording.name, recording.number) in replayed or not is_ambiguous:
            db.execute(sa.delete(recorded_trials).where(rows))
            erased.append(reference)
        else:
            left.append(f"the recording {reference}, whose case of this id may be another test set's")
    return erased, left


def _copies(db: sa.Connection, subject: Subject) -> list[str]:
    """Other cases of the project that say the same. They have scores of their own, so an admin decides."""
    alike = sa.or_(
        cases.c.input_hash.in_({row.input_hash for row in subject.rows}),
        has_any(cases.c.body, subject.phrases[:3]),
    )
    query = sa.select(versions.c.name, cases.c.case_id).join_from(cases, versions).distinct()
    query = query.where(versions.c.project == subject.project, NOT_ERASED, alike)
    found = db.execute(query.order_by(versions.c.name, cases.c.case_id).limit(_MOST_LISTED))
    return [f"the case {row.case_id!r} of {row.name}, which has the same words" for row in found]
