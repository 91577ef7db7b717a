"""The client's methods for schedules and alerts."""

from collections.abc import Iterator

from orchestrator.alerts.views import Alert, AlertDetail, AlertKind, AlertState
from orchestrator.jobs.views import Job
from orchestrator.schedules.spec import AcceptSpec, ScheduleSpec, SeedSpec
from orchestrator.schedules.views import Night, Schedule
from orchestrator.shapes import Page
from trialyard.section import Section, body_of, path_of


class Schedules(Section):
    def apply(self, spec: ScheduleSpec) -> Schedule:
        """Make the schedule, or replace its settings and keep its history."""
        return self._fetch(Schedule, "PUT", path_of("schedules", spec.name), json=body_of(spec))

    def list(self) -> Iterator[Schedule]:
        return self._items(Page[Schedule], path_of("schedules"))

    def get(self, name: str) -> Schedule:
        return self._fetch(Schedule, "GET", path_of("schedules", name))

    def nights(self, name: str) -> Iterator[Night]:
        """Newest first."""
        return self._items(Page[Night], path_of("schedules", name, "nights"))

    def run(self, name: str) -> Job:
        """A new job, or the one that is still going."""
        return self._fetch(Job, "POST", path_of("schedules", name, "run"), repeatable=False)

    def pause(self, name: str) -> Schedule:
        return self._fetch(Schedule, "POST", path_of("schedules", name, "pause"))

    def resume(self, name: str) -> Schedule:
        return self._fetch(Schedule, "POST", path_of("schedules", name, "resume"))

    def seed(self, name: str, spec: SeedSpec | None = None) -> Schedule:
        path = path_of("schedules", name, "seed")
        return self._fetch(Schedule, "POST", path, json=body_of(spec or SeedSpec()), repeatable=False)

    def accept(self, name: str, spec: AcceptSpec | None = None) -> Schedule:
        """Take the last complete night as the new normal."""
        path = path_of("schedules", name, "accept")
        return self._fetch(Schedule, "POST", path, json=body_of(spec or AcceptSpec()), repeatable=False)

    def delete(self, name: str) -> None:
        self._bytes("DELETE", path_of("schedules", name), repeatable=False)


class Alerts(Section):
    def list(
        self, *, state: AlertState | None = None, kind: AlertKind | None = None, schedule: str | None = None
    ) -> Iterator[Alert]:
        """Newest first."""
        return self._items(Page[Alert], path_of("alerts"), state=state, kind=kind, schedule=schedule)

    def get(self, alert_id: int) -> AlertDetail:
        return self._fetch(AlertDetail, "GET", path_of("alerts", alert_id))

    def acknowledge(self, alert_id: int) -> AlertDetail:
        return self._fetch(AlertDetail, "POST", path_of("alerts", alert_id, "acknowledge"))
