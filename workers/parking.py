"""Keeping a worker's slots for trials that can get on.

A job whose trials wait is given few more of them. One that waits long, or whose slot other work needs, is
parked: it is handed back through no fault of its own, and later resumes from its journal.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from orchestrator.jobs.views import Waiting
from workers.holds import Hold, Wait

_NOTICED_SECONDS = 0.25
_LONG_SECONDS = 1.0
_PARK_SECONDS = 10.0
_PARK_WITH_PROGRESS_SECONDS = 120.0
_SPARE = 2
"""So many of a job's trials stay in line, or half as many as are working, so that its server is kept busy."""
_FORGOTTEN_SECONDS = 60.0


@dataclass
class _Crowded:
    width: int
    """The most trials of the job to hold."""
    since: datetime
    seen_at: float


@dataclass(frozen=True)
class Review:
    overdue: list[Hold]
    """To be parked now."""
    on_demand: list[Hold]
    """To be parked, in this order, if other work has no slot."""
    waits: dict[str, Waiting]
    """By job, where a good part of its trials wait."""


class Parking:
    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._crowded: dict[str, _Crowded] = {}
        self._giving_way_until = 0.0

    @property
    def crowded_jobs(self) -> list[str]:
        return list(self._crowded)

    def full_jobs(self, holds: Iterable[Hold], now: float) -> list[str]:
        if now < self._giving_way_until:
            return self.crowded_jobs
        held = Counter(hold.job_id for hold in holds)
        return [job_id for job_id, job in self._crowded.items() if held[job_id] >= job.width]

    def give_way(self, now: float) -> None:
        """Keep the slots that are being freed for other work from going back to the jobs that had them."""
        self._giving_way_until = now + _LONG_SECONDS

    def review(self, holds: Iterable[Hold], now: float) -> Review:
        """`holds` come oldest first. Each is told its rank."""
        by_job: dict[str, list[Hold]] = defaultdict(list)
        for hold in holds:
            if hold.job_id is not None and not hold.interrupt.is_set():
                hold.rank = len(by_job[hold.job_id])
                by_job[hold.job_id].append(hold)
        # Replaced whole, since claims read it from other threads.
        crowded = {id_: job for id_, job in self._crowded.items() if now - job.seen_at < _FORGOTTEN_SECONDS}
        surplus: list[Hold] = []
        needed: list[Hold] = []
        overdue, waits = [], {}
        for job_id, held in by_job.items():
            waiting = [(hold, w) for hold in held if (w := hold.wait) and now - w.since >= _NOTICED_SECONDS]
            spare = max(_SPARE, (len(held) - len(waiting)) // 2)
            if len(waiting) >= min(spare, len(held)):
                since = crowded[job_id].since if job_id in crowded else datetime.now(UTC)
                crowded[job_id] = _Crowded(len(held) - len(waiting) + spare, since, now)
                if (datetime.now(UTC) - since).total_seconds() >= _LONG_SECONDS:
                    waits[job_id] = _shown([wait for _, wait in waiting], since)
            elif job := crowded.get(job_id):
                job.width = job.width + 1 if waiting else 2 * job.width
                if job.width > self._slots:
                    del crowded[job_id]
            for place, (hold, wait) in enumerate(waiting):
                patience = _PARK_WITH_PROGRESS_SECONDS if hold.has_progress else _PARK_SECONDS
                if place >= spare and now - wait.since >= patience:
                    overdue.append(hold)
                elif now - wait.since >= _LONG_SECONDS:
                    (surplus if place >= spare else needed).append(hold)
        self._crowded = crowded
        return Review(overdue, _cheapest_first(surplus) or _cheapest_first(needed)[:1], waits)


def _cheapest_first(holds: Sequence[Hold]) -> list[Hold]:
    return sorted(holds, key=lambda hold: (hold.has_progress, -hold.rank))


def _shown(waits: Sequence[Wait], since: datetime) -> Waiting:
    wait = min(waits, key=lambda wait: wait.kind == "capacity")
    return Waiting(kind=wait.kind, cause=wait.cause, since=since)
