"""The calls that a program stopped waiting for, and whose doing that was."""

from dataclasses import dataclass

from workers import clock
from workers.blame import Ending, Party, blame
from workers.gateway.endings import FaultError

_SHORTEST_TIMEOUT_SECONDS = 0.1
"""A program that hangs up sooner has ended, or changed its mind."""
_WAITED_FOR = {
    "provider": "a call that was waiting for a retry, a rate limit or a budget",
    "customer": "the customer's answer",
}
_ADVICE = "give its client a longer timeout"


class HeldUpError(FaultError):
    """The program gave up on a wait of our making. The reply is now in the journal, for the next attempt."""


@dataclass
class _Wait:
    party: Party
    began: float
    patience: float = 0
    """How long the program waited, if it gave up."""
    took: float | None = None
    latency: float = 0
    """The part of that which was the model's own."""

    @property
    def was_abandoned(self) -> bool:
        return self.patience > _SHORTEST_TIMEOUT_SECONDS

    @property
    def was_held_up(self) -> bool:
        """Whether the model's own work would have been in time."""
        return self.latency < self.patience and (self.took or 0) - self.latency > _SHORTEST_TIMEOUT_SECONDS


class Waits:
    """What a program does once its own timeout has cut a wait short says nothing about its model."""

    def __init__(self) -> None:
        self._waits: dict[int, _Wait] = {}

    def begin(self, stream: int, party: Party) -> None:
        self._waits[stream] = _Wait(party, clock.now())

    def answered(self, stream: int, at: float, latency: float = 0) -> None:
        wait = self._waits[stream]
        wait.took, wait.latency = at - wait.began, latency

    def hung_up(self, stream: int) -> None:
        """The program closed this request's connection, or ended, before it had the answer."""
        if wait := self._waits.get(stream):
            wait.patience = clock.now() - wait.began

    def was_abandoned(self, stream: int) -> bool:
        return self._waits[stream].was_abandoned

    def fault(self) -> HeldUpError | None:
        """It ends the attempt whatever the program did next, since our own load has changed the trial."""
        for wait in self._waits.values():
            if wait.was_abandoned and wait.was_held_up:
                cause = f"the program gave up on {_WAITED_FOR[wait.party]}; {_ADVICE}"
                return HeldUpError(wait.party, cause, retry=True)
        return None

    def trouble(self) -> Exception | None:
        """A model that was slower than the program would wait for."""
        calls = [wait for wait in self._waits.values() if wait.party == "provider"]
        slow = next((w for w in calls if w.was_abandoned and (w.took or 0) > _SHORTEST_TIMEOUT_SECONDS), None)
        if slow is None:
            return None
        cause = f"the program gave up after {slow.patience:.1f} s on a call that took {slow.took:.1f} s"
        error = blame("provider", Ending.ABANDONED, f"{cause}; {_ADVICE}")
        # The journal answers at once, so another attempt would hide that this model never answers in time.
        if isinstance(error, FaultError) and all(wait.was_abandoned for wait in calls):
            error.retry = False
        return error
