"""Getting a call through to a model or a target: at the pace that it can take, and through its faults."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import tenacity

from orchestrator.calls.journal import Answer
from orchestrator.jobs.outages import Outage
from workers.blame import CallError, Ending, Party, blame
from workers.gateway.endings import OutageError
from workers.gateway.health import LONGEST_PAUSE_SECONDS, Diagnosis, Health, Source, wait_kind
from workers.gateway.ledger import Ledger
from workers.gateway.limits import Admission, Limits, RateLimits
from workers.gateway.line import connect
from workers.holds import Hold

T = TypeVar("T")

_WAIT_IN_PLACE_SECONDS = 15.0
"""A server that asks for a longer pause has its trials parked at once."""


class RetrySettings(Protocol):
    @property
    def max_retries(self) -> int: ...

    @property
    def retry_seconds(self) -> float: ...

    @property
    def max_outage_seconds(self) -> float: ...


class Traffic:
    """What all of a worker's calls share, with each other and with other workers'."""

    def __init__(self, redis_url: str) -> None:
        self._store = connect(redis_url)
        self.limits = RateLimits(self._store)
        self.health = Health(self._store)

    def close(self) -> None:
        self.limits.close()
        self._store.close()


@dataclass
class Route:
    """For one call and its retries."""

    traffic: Traffic
    party: Party
    source: Source
    limits: Limits
    settings: RetrySettings
    hold: Hold
    _sent_at: float = 0

    def retrying(self, once: Callable[[], T], *, repeatable: bool) -> T:
        """Raises what the table of blame says, or OutageError. Tries made in an outage are not counted.

        Unless it is `repeatable`, a request that may have been acted on is not sent again.
        """
        settings, strikes = self.settings, 0

        def goes_on(error: BaseException) -> bool:
            nonlocal strikes
            if not isinstance(error, CallError):
                return False
            diagnosis = self._diagnose(error)
            again = error.rule.action == "retry" and (repeatable or not error.billed)
            if diagnosis.is_outage and settings.max_outage_seconds:
                asked = min(error.retry_after or 0, LONGEST_PAUSE_SECONDS)
                lasts = diagnosis.rounds > settings.max_retries or asked > _WAIT_IN_PLACE_SECONDS
                # Where each try may be billed, one trial must not spend its cap on finding out.
                if lasts or self.hold.is_probe or (diagnosis.rounds > 1 and error.billed):
                    raise OutageError(self._outage(error, asked)) from None
                if again:
                    return True
            strikes += 1
            if again and strikes <= settings.max_retries:
                return True
            raise blame(self.party, error.ending, f"{self.source.name}: {error}") from None

        def pause(state: tenacity.RetryCallState) -> None:
            error = state.outcome and state.outcome.exception()
            assert isinstance(error, CallError)
            doubled = settings.retry_seconds * 2.0 ** min(state.attempt_number - 1, settings.max_retries)
            seconds = max(error.retry_after or 0, doubled * random.uniform(0.5, 1))
            with self.hold.waiting(wait_kind(error), self.source.describe(error)):
                self.hold.interrupt.sleep(min(seconds, LONGEST_PAUSE_SECONDS))

        return tenacity.Retrying(retry=tenacity.retry_if_exception(goes_on), before_sleep=pause)(once)

    @contextmanager
    def turn(self, tokens: int = 0) -> Iterator[Admission]:
        """Wait until the request may be sent, which is then done within the block."""
        self.traffic.health.wait(self.source, self.hold)
        with self.traffic.limits.admit(self.limits, self.hold, tokens=tokens) as admission:
            self.hold.interrupt.check()
            self._sent_at = time.monotonic()
            with self.hold.calling():
                yield admission

    def answered(self, admission: Admission, seconds: float, size: float = 1) -> None:
        """Within the turn."""
        self.traffic.health.answered(self.source, time.monotonic() - self._sent_at)
        self.hold.has_progress = True
        self.hold.reached(self.source.name)
        self.traffic.limits.answered(self.limits, self.source, admission, size, seconds)

    def without_queue(self, admission: Admission, answer: Answer, ledger: Ledger) -> Answer:
        """After the turn, take our own queue out of the latency of a call that has been settled."""
        if admission.sample is None:
            return answer
        timing = self.traffic.limits.timing(self.limits, admission.sample, self.hold)
        answer = replace(answer, latency_ms=answer.latency_ms - timing.queued_seconds * 1000)
        ledger.retime(answer, crowded=timing.doubtful)
        return answer

    def _outage(self, error: CallError, retry_after: float) -> Outage:
        source, most = self.source, self.settings.max_outage_seconds
        stop_cause = (
            f"no call got through for {most:g} s. The last was to {source.describe(error, lasting=True)}"
        )
        return Outage(
            name=source.name,
            kind=wait_kind(error),
            cause=source.describe(error),
            stop_cause=stop_cause,
            max_seconds=most,
            retry_after=retry_after,
            billed=error.billed,
            category=self.party,
            error=f"{source.name}: {error}",
        )

    def _diagnose(self, error: CallError) -> Diagnosis:
        seconds = time.monotonic() - self._sent_at
        if error.rule.outage_at is None:
            if error.ending is not Ending.ABORTED:
                # However bad this reply is, the server is up.
                self.traffic.health.answered(self.source, seconds)
                self.hold.reached(self.source.name)
            return Diagnosis(is_outage=False, rounds=0)
        return self.traffic.health.failed(
            self.source, seconds, error, self.settings.retry_seconds, in_outage=self.hold.is_probe
        )
