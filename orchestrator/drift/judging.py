"""Judging each night once, in order. Its verdict, the detectors' state and its alerts commit together."""

from collections import Counter
from typing import Any, get_args

import sqlalchemy as sa
import structlog

from orchestrator.access.caller import Caller
from orchestrator.alerts import wording
from orchestrator.alerts.store import raise_alert, resolve_alert
from orchestrator.alerts.views import AlertKind, Explanation
from orchestrator.database.engine import OUTAGES
from orchestrator.drift import history
from orchestrator.drift.changes import silent_changes
from orchestrator.drift.explaining import explain
from orchestrator.drift.measuring import measure
from orchestrator.drift.records import Record
from orchestrator.drift.watch import Episode, Watch
from orchestrator.errors import ConflictError
from orchestrator.gates.evaluation import get_gate
from orchestrator.gates.views import Gate
from orchestrator.jobs.queries import job_row
from orchestrator.jobs.tables import jobs
from orchestrator.results.cases import Results
from orchestrator.results.store import read_results
from orchestrator.schedules.store import SCHEDULES, change, schedule_row
from orchestrator.schedules.tables import nights, schedules
from orchestrator.schedules.views import Verdict
from orchestrator.statistics.drift import JOB, Kind
from orchestrator.statistics.drift_tracks import WARM_NIGHTS
from orchestrator.statistics.passes import pass_hat_k
from orchestrator.trials.tables import trials

log = structlog.get_logger()

# A further fall of this much is a new incident, which an alert that is already firing must not hide.
_FAR_WORSE = 0.15
_ENDED = (
    sa.select(nights.c.schedule_id)
    .join(jobs)
    .where(nights.c.verdict.is_(None), jobs.c.finished_at.is_not(None))
)


def judge_ended(engine: sa.Engine, reader: Caller | None = None) -> None:
    """For a reader, only the nights of their project, waiting for any that a scheduler is judging.

    So whoever has seen a job end also sees its alerts.
    """
    with engine.connect() as db:
        ids = set(db.scalars(_ENDED.where(jobs.c.project == reader.project) if reader else _ENDED))
    for schedule_id in ids:
        try:
            while _judge_next(engine, schedule_id, wait=reader is not None):
                pass
        except OUTAGES:
            raise
        except Exception:
            log.exception("a night could not be judged", schedule_id=schedule_id)


def accept(db: sa.Connection, caller: Caller, name: str, kind: Kind | None) -> None:
    """Start the history again from the last complete night, for one kind or for all that are firing."""
    schedule = schedule_row(db, caller, name, lock=True)
    watch = _watch(db, schedule)
    kinds = [each for each in watch.episodes if kind in (None, each)]
    if not kinds:
        raise ConflictError(f"{name} has no {kind or 'drift'} alert firing, so there is no level to accept")
    last = history.last_record(db, schedule.id)
    for each in kinds:
        watch.accept(each, last)
        resolve_alert(db, schedule.project, each, name, f"{caller.name} accepted the new level.")
    change(db, schedule, watch=watch.dump(), history_nights=watch.history_nights)


def _judge_next(engine: sa.Engine, schedule_id: int, *, wait: bool) -> bool:
    """Whether to look again."""
    oldest = (
        sa.select(*jobs.c["id", "project", "revision", "finished_at", "plan"])
        .join_from(nights, jobs)
        .where(nights.c.schedule_id == schedule_id, nights.c.verdict.is_(None))
        .order_by(nights.c.id)
        .limit(1)
    )
    with engine.connect() as db:
        seen: Any = db.execute(oldest).first()
    if seen is None or seen.finished_at is None:
        return False
    reader = Caller(seen.project, "viewer", "scheduler")
    # These have transactions of their own, which would wait on the locks below.
    results = read_results(engine, reader, seen.id, seen.revision)
    gate = get_gate(engine, reader, seen.id, seen.revision) if seen.plan.get("gate") else None
    with engine.begin() as db:
        # Longer than `brief` allows, for the arithmetic of a very large job.
        db.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = '120s'"))
        this = SCHEDULES.where(schedules.c.id == schedule_id).with_for_update(skip_locked=not wait)
        if (schedule := db.execute(this).first()) is None:
            return False
        job = job_row(db, reader, seen.id, lock=True)
        if db.execute(oldest).first() == seen:
            judgement = _Judgement(db, schedule, job)
            if results.totals.complete:
                judgement.complete(results)
                judgement.check_gate(gate, results)
            else:
                judgement.incomplete(results)
        return True


def _watch(db: sa.Connection, schedule: Any) -> Watch:
    return Watch.load(db.scalar(sa.select(schedules.c.watch).where(schedules.c.id == schedule.id)))


class _Judgement:
    def __init__(self, db: sa.Connection, schedule: Any, job: Any) -> None:
        self._db = db
        self._schedule = schedule
        self._job = job

    def incomplete(self, results: Results) -> None:
        counts = results.totals.trials
        summary = (
            f"{self._schedule.name}: job {self._job.id} is incomplete, with {counts.graded} of "
            f"{counts.total} trials graded, so it says nothing of drift."
        )
        errors = sa.select(trials.c.category).where(
            trials.c.job_id == self._job.id, trials.c.status == "error"
        )
        if self._job.stop_cause:
            summary += f" It ended early: {self._job.stop_cause.rstrip('.')}."
        elif commonest := Counter(self._db.scalars(errors)).most_common(1):
            summary += " {1} of its errors are of the category {0}.".format(*commonest[0])
        self._raise("incomplete", summary)
        self._keep("incomplete")
        change(self._db, self._schedule, runs_owed=0)

    def complete(self, results: Results) -> None:
        record, watch = measure(self._db, results), _watch(self._db, self._schedule)
        self._check_served_models(watch, record)
        watch.observe(record, patient=self._schedule.spec["rerun_borderline"])
        doubted = any(each.doubted and not each.firing for each in watch.detectors.values())
        tonight = watch.detectors["drift"].tracks[JOB].tonight
        rate = pass_hat_k(Counter(case.tally for case in results.cases.values()))[1]
        self._keep(
            _verdict(watch, doubted),
            record=record.model_dump(mode="json"),
            pass_rate=rate.value,
            pass_rate_low=rate.low,
            pass_rate_high=rate.high,
            expected_rate=tonight and round(1 - tonight[0], 9),
        )
        for kind in get_args(Kind):
            self._follow(watch, kind)
        change(
            self._db,
            self._schedule,
            watch=watch.dump(),
            history_nights=watch.history_nights,
            last_success_at=self._job.finished_at,
        )
        if doubted and not self._schedule.runs_owed:
            change(self._db, self._schedule, runs_owed=1, owed_for="rerun")
        elif not doubted and self._schedule.owed_for == "rerun":
            change(self._db, self._schedule, runs_owed=0)

    def check_gate(self, gate: Gate | None, results: Results) -> None:
        if gate is None or gate.status != "incomplete":
            self._resolve("incomplete", f"Job {self._job.id} is complete.")
        if gate is None or gate.passed:
            self._resolve("gate", f"Job {self._job.id} {'passed its' if gate else 'has no'} gate.")
            return
        failed = gate.status == "failed"
        how = "did not pass its gate" if failed else "has too few graded trials for a rule of its gate"
        summary = f"{self._schedule.name}: job {self._job.id} {how}."
        # A rule can have the id of a held-out case in its name.
        if results.totals.plan.holdout == "exclude":
            summary += "".join(f" {rule.rule}: {rule.detail}" for rule in gate.rules if rule.blocks)
        self._raise("gate" if failed else "incomplete", summary)

    def _follow(self, watch: Watch, kind: Kind) -> None:
        detectors = watch.detectors[kind]
        tonight = detectors.tracks[JOB].tonight
        if not detectors.firing:
            if watch.episodes.pop(kind, None):
                how = (
                    "is back at the usual level"
                    if tonight
                    else "has nothing left to compare with the history"
                )
                self._resolve(kind, f"Job {self._job.id} {how}.")
            return
        episode = watch.episodes.setdefault(kind, Episode(detectors.since, watch.night))
        fall = tonight[1] - tonight[0] if tonight and kind == "drift" else 0
        worse = fall >= episode.worst + _FAR_WORSE and detectors.tracks[JOB].beyond_doubt
        if worse and episode.raised < watch.night:
            episode.since = episode.raised = watch.night
        episode.worst = max(episode.worst, fall)
        explanation, step = explain(
            kind, detectors, history.spell_of(self._db, self._schedule.id, watch, kind)
        )
        # The step is a label in Prometheus, where a change would end one alert and page for another.
        episode.step = step if worse or episode.step is None else episode.step
        summary = wording.summarise(kind, self._schedule.name, episode.step, explanation)
        self._raise(kind, summary, step=episode.step, explanation=explanation, tell_again=worse)

    def _check_served_models(self, watch: Watch, record: Record) -> None:
        """A change is an event: it fires for one night, and its end is no news."""
        project, name = self._schedule.project, self._schedule.name
        resolve_alert(self._db, project, "model_changed", name, "A later night has run.", quietly=True)
        if changes := silent_changes(watch.served, record.served):
            summary = " ".join([f"{name}: another model is answering.", *wording.changes_in_words(changes)])
            explanation = Explanation(since=self._job.finished_at, changes=changes)
            self._raise("model_changed", summary, step=changes[0].step, explanation=explanation)

    def _keep(self, verdict: Verdict, **figures: object) -> None:
        ending = {"verdict": verdict, "revision": self._job.revision, "finished_at": self._job.finished_at}
        self._db.execute(sa.update(nights).filter_by(job_id=self._job.id).values(ending | figures))

    def _raise(self, kind: AlertKind, summary: str, **more: Any) -> None:
        project, name = self._schedule.project, self._schedule.name
        raise_alert(self._db, project, kind, name, summary, schedule=name, job_id=self._job.id, **more)

    def _resolve(self, kind: AlertKind, resolution: str) -> None:
        resolve_alert(self._db, self._schedule.project, kind, self._schedule.name, resolution)


def _verdict(watch: Watch, doubted: bool) -> Verdict:
    if watch.detectors["drift"].firing:
        return "drift"
    if doubted:
        return "borderline"
    return "warming_up" if watch.history_nights < WARM_NIGHTS else "steady"
