"""How trials and live replies get into the review queue. No draw looks at how a trial was graded."""

import secrets
from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.caller import Caller
from orchestrator.errors import ConflictError, NotFoundError
from orchestrator.jobs.queries import job_row
from orchestrator.jobs.tables import IS_EVAL, jobs
from orchestrator.pipelines.steps import JUDGE
from orchestrator.reviews.queue import WAITING
from orchestrator.reviews.spec import ReplySpec, SampleSpec
from orchestrator.reviews.tables import reviews, samplings
from orchestrator.reviews.views import Sampled, Source
from orchestrator.scenarios.levels import validated_ids
from orchestrator.schedules.spec import ReviewSample
from orchestrator.schedules.tables import nights, schedules
from orchestrator.text import digest
from orchestrator.trials.queries import visible_to
from orchestrator.trials.tables import OF_JOB, grades, trials
from orchestrator.versions import store as versions
from orchestrator.versions.tables import versions as version_rows

MAX_WAITING_REPLIES = 1000
MAX_DRAWN = 1000

_LENGTHS = {"day": timedelta(days=1), "week": timedelta(days=7), "month": timedelta(days=31)}
_GRADED = trials.c.status.in_(["passed", "failed"]) & trials.c.record.is_not(None)
_QUEUED = reviews.c.source != "direct"
_REVISION = sa.select(sa.func.max(grades.c.revision)).where(grades.c.trial_id == trials.c.id)
_LATEST = sa.select(sa.func.max(samplings.c.period)).where(samplings.c.schedule_id == schedules.c.id)
_SCHEDULES = sa.select(schedules.c.id, schedules.c.name, schedules.c.spec, _LATEST.label("last_period"))


def sample_due(engine: sa.Engine, now: datetime) -> None:
    """Each schedule that asks for it has one sample a period, of all the nights since its last."""
    with engine.connect() as db:
        wanted = [row for row in db.execute(_SCHEDULES) if row.spec.get("review")]
        for schedule in wanted:
            # Nights of nothing but errors do not use up the period's sample.
            if _sample_schedule(db, schedule, now):
                db.commit()
            else:
                db.rollback()


def sample_job(db: sa.Connection, caller: Caller, job_id: str, spec: SampleSpec) -> Sampled:
    caller.require("runner")
    job = job_row(db, caller, job_id)
    if job.finished_at is None:
        raise ConflictError(f"job {job_id} is still going, and its first trials are no fair sample")
    if spec.per_case:
        return _draw_by_case(db, caller, job, spec.per_case)
    return Sampled(queued=_draw(db, trials.c.job_id == job_id, spec.trials, caller.name))


def add_trial(db: sa.Connection, caller: Caller, trial_id: int, source: Source) -> int:
    """The id of its review. A trial is queued once for each grade that it has had."""
    caller.require("runner")
    this = sa.select(trials.c.status, _GRADED.label("graded"), _REVISION.scalar_subquery().label("revision"))
    this = this.join_from(trials, jobs, OF_JOB).where(
        jobs.c.project == caller.project, IS_EVAL, visible_to(caller)
    )
    # The lock keeps the job from being graded again, by another judge, between these statements.
    trial = db.execute(this.where(trials.c.id == trial_id).with_for_update(of=jobs, read=True)).first()
    if trial is None:
        raise NotFoundError(f"there is no trial {trial_id}")
    if not trial.graded:
        raise ConflictError(f"trial {trial_id} ({trial.status}) has no graded record to review")
    added = _add(db, _trials().where(trials.c.id == trial_id), source, caller.name)
    queued = sa.select(reviews.c.id).filter_by(trial_id=trial_id, revision=trial.revision).where(_QUEUED)
    return added[0] if added else int(db.execute(queued).scalar_one())


def offer_reply(db: sa.Connection, caller: Caller, test_set: str, spec: ReplySpec) -> Sampled:
    caller.require("runner")
    versions.find(db, caller, "test_set", test_set)
    named = {"project": caller.project, "test_set": test_set}
    lot = secrets.token_hex(32) if spec.key is None else digest([named, spec.key])
    if int(lot, 16) / 16 ** len(lot) >= spec.rate:
        return Sampled(queued=0)
    waiting = sa.select(sa.func.count()).select_from(reviews).filter_by(**named, source="live").where(WAITING)
    if db.execute(waiting).scalar_one() >= MAX_WAITING_REPLIES:
        return Sampled(queued=0, note=f"{MAX_WAITING_REPLIES:,} live replies are waiting already")
    reply = spec.model_dump(mode="json", include={"input", "output", "metadata"})
    row = insert(reviews).values(**named, source="live", reply=reply, reply_hash=lot, created_by=caller.name)
    return Sampled(queued=len(db.scalars(row.on_conflict_do_nothing().returning(reviews.c.id)).all()))


def _sample_schedule(db: sa.Connection, schedule: Any, now: datetime) -> int:
    wanted = ReviewSample.model_validate(schedule.spec["review"])
    period = _period(now.astimezone(ZoneInfo(schedule.spec["timezone"])).date(), wanted.per)
    if schedule.last_period and schedule.last_period >= period:
        return 0
    seen = sa.select(sa.func.max(samplings.c.last_night_id)).filter_by(schedule_id=schedule.id)
    last = db.scalar(seen)
    since = nights.c.id > last if last else nights.c.finished_at > now - _LENGTHS[wanted.per]
    # A night that is run again because it looked bad would tilt the sample.
    ended = nights.c.verdict.is_not(None) & (nights.c.trigger != "rerun")
    query = sa.select(nights.c.id, nights.c.job_id).where(nights.c.schedule_id == schedule.id, since, ended)
    if not (jobs_by_night := dict(db.execute(query).all())):
        return 0
    turn = insert(samplings).values(schedule_id=schedule.id, period=period, last_night_id=max(jobs_by_night))
    if not db.scalar(turn.on_conflict_do_nothing().returning(samplings.c.period)):
        return 0
    among = trials.c.job_id.in_(jobs_by_night.values())
    return _draw(db, among, wanted.trials, f"schedule {schedule.name}", schedule.name)


def _period(today: date, per: str) -> date:
    return today - timedelta(days={"day": 0, "week": today.weekday(), "month": today.day - 1}[per])


def _draw(
    db: sa.Connection, among: sa.ColumnElement[bool], count: int, by: str, schedule: str | None = None
) -> int:
    fair = _drawable().where(among, ~trials.c.holdout)
    return len(_add(db, fair.order_by(sa.func.random()).limit(count), "sample", by, schedule))


def _draw_by_case(db: sa.Connection, caller: Caller, job: Any, count: int) -> Sampled:
    """They count as chosen, since a disputed case is drawn again and a validated one is not."""
    waiting = sa.select(trials.c.case_id).join_from(reviews, trials).where(trials.c.job_id == job.id, WAITING)
    settled = [*validated_ids(db, caller, job.graded_against_id), *db.scalars(waiting)]
    place = sa.func.row_number().over(partition_by=trials.c.case_id, order_by=sa.func.random())
    shuffled = (
        _drawable()
        .with_only_columns(trials.c.id, trials.c.case_id, place.label("place"))
        .where(trials.c.job_id == job.id, visible_to(caller))
        .where(trials.c.case_id != sa.all_(sa.literal(settled, sa.ARRAY(sa.Text))))
        .subquery()
    )
    first = sa.select(shuffled.c.id).where(shuffled.c.place <= count).order_by(shuffled.c.case_id)
    drawn = db.scalars(first.limit(MAX_DRAWN + 1)).all()
    added = _add(db, _trials().where(trials.c.id.in_(drawn[:MAX_DRAWN])), "request", caller.name)
    note = None
    if len(drawn) > MAX_DRAWN:
        note = "There are more; ask again for the rest."
    elif not drawn:
        note = "Each case is validated, has a run waiting, or has no graded run left to review."
    return Sampled(queued=len(added), note=note)


def _drawable() -> sa.Select[*tuple[Any, ...]]:
    """Follow-up trials are left out, since a case gets them for having failed."""
    same_grade = reviews.c.revision == _REVISION.correlate(trials).scalar_subquery()
    queued = sa.exists().where(reviews.c.trial_id == trials.c.id, _QUEUED, same_grade)
    return _trials().where(~trials.c.follow_up, ~queued)


def _trials() -> sa.Select[*tuple[Any, ...]]:
    about = (jobs.c.project, version_rows.c.name.label("test_set"), jobs.c.plan, trials.c.holdout)
    return (
        sa.select(*about, trials.c.id.label("trial_id"), _REVISION.scalar_subquery().label("revision"))
        .join_from(trials, jobs, OF_JOB)
        .join(version_rows, version_rows.c.id == jobs.c.graded_against_id)
        .where(_GRADED)
    )


def _add(
    db: sa.Connection,
    query: sa.Select[*tuple[Any, ...]],
    source: Source,
    by: str,
    schedule: str | None = None,
) -> list[int]:
    rows = []
    for found in db.execute(query):
        row = found._asdict() | {"source": source, "created_by": by, "schedule": schedule}
        del row["plan"]
        row["judge"] = found.plan["models"].get(JUDGE)
        rows.append(row)
    added = insert(reviews).values(rows).on_conflict_do_nothing().returning(reviews.c.id)
    return list(db.scalars(added)) if rows else []
