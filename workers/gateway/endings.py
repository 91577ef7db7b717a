"""The ways in which a trial can end before its pipeline does.

EarlyEndError
    FailedError       the pipeline's own doing: it hit a cap, refused, or overflowed its context
    FaultError        not the pipeline's doing, so it says nothing about it
    OutageError       what it calls is down for every trial, so it is parked while the job waits
    JobStopError      no other trial of the job would fare better
DroppedError          a call was never sent, because its program had ended
"""

from orchestrator.jobs.ending import StopKind
from orchestrator.jobs.outages import Outage
from orchestrator.trials.record import Failure


class EarlyEndError(Exception):
    pass


class DroppedError(Exception):
    pass


class FailedError(EarlyEndError):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.cause)
        self.failure = failure


class FaultError(EarlyEndError):
    def __init__(self, category: str, cause: str, *, retry: bool) -> None:
        super().__init__(cause)
        self.category = category
        self.retry = retry


class OutageError(EarlyEndError):
    def __init__(self, outage: Outage) -> None:
        super().__init__(outage.cause)
        self.outage = outage


class JobStopError(EarlyEndError):
    def __init__(self, kind: StopKind, cause: str, category: str = "provider") -> None:
        super().__init__(cause)
        self.category = category
        self.kind: StopKind = kind
