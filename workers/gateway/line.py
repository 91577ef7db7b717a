"""The line in which a worker's calls wait for a shared limit. Only the first of them asks Redis."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import redis
import structlog
from redis.backoff import NoBackoff
from redis.retry import Retry

from workers.holds import Hold

_SOCKET_SECONDS = 2
_OUTAGE_POLL_SECONDS = 0.5

log = structlog.get_logger()


def connect(redis_url: str) -> redis.Redis:
    return redis.Redis.from_url(
        redis_url,
        socket_timeout=_SOCKET_SECONDS,
        socket_connect_timeout=_SOCKET_SECONDS,
        retry=Retry(NoBackoff(), 0),
        max_connections=10_000,
    )


@dataclass(eq=False)
class _Waiter:
    hold: Hold
    woken: threading.Event = field(default_factory=threading.Event)


class Line:
    """A job's oldest trial goes first, so that few trials are under way and a small job is not held up."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._first: _Waiter | None = None
        self._others: list[_Waiter] = []

    def wait(self, hold: Hold, ask: Callable[[], float]) -> None:
        """`ask` gives 0 to let the call go, or the seconds until it is asked again.

        Raises `InterruptedWorkError`, and nothing of Redis's.
        """
        with self._at_the_front(hold) as woken:
            warned = False
            while True:
                woken.clear()
                hold.interrupt.check()
                try:
                    if not (pause := ask()):
                        return
                except redis.RedisError as error:
                    if not warned:
                        log.warning("calls wait until Redis is back", error=str(error))
                    pause, warned = _OUTAGE_POLL_SECONDS, True
                woken.wait(pause)

    def nudge(self) -> None:
        """Have the first ask again now."""
        if first := self._first:
            first.woken.set()

    @contextmanager
    def _at_the_front(self, hold: Hold) -> Iterator[threading.Event]:
        waiter = _Waiter(hold)
        with self._lock:
            self._others.append(waiter)
            self._advance()
        try:
            with hold.interrupt.waking(waiter.woken.set):
                waiter.woken.wait()
                yield waiter.woken
        finally:
            with self._lock:
                if self._first is waiter:
                    self._first = None
                    self._advance()
                else:
                    self._others.remove(waiter)

    def _advance(self) -> None:
        if self._first is None and self._others:
            self._first = min(self._others, key=lambda waiter: waiter.hold.rank)
            self._others.remove(self._first)
            self._first.woken.set()
