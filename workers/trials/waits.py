"""The waits that are not a program's doing, and whether it gave up during one."""

from workers import clock
from workers.gateway.endings import FaultError

_HELD_UP_SECONDS = 1.0
_WAITED_FOR = {
    "provider": "a call that was waiting for a retry, a rate limit or a budget",
    "customer": "the customer's answer",
}


class Waits:
    """What a program does once its own timeout has cut such a wait short says nothing about it."""

    def __init__(self) -> None:
        self._long: dict[int, tuple[str, float]] = {}
        self._hung_up_at: dict[int, float] = {}

    def note(self, stream: int, category: str, began: float, ended: float) -> None:
        if ended - began > _HELD_UP_SECONDS:
            self._long[stream] = category, began

    def hung_up(self, stream: int) -> None:
        """The program closed this request's connection, or ended, before it had the answer."""
        self._hung_up_at[stream] = clock.now()

    def fault(self) -> FaultError | None:
        for stream, (category, began) in self._long.items():
            if self._hung_up_at.get(stream, began) - began > _HELD_UP_SECONDS:
                cause = f"the program gave up on {_WAITED_FOR[category]}; give its client a longer timeout"
                return FaultError(category, cause, retry=True)
        return None
