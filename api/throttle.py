"""A limit on each caller's rate of requests, so that one runaway script cannot starve the others.

Each API process counts by itself: the API has no Redis, and a count in Postgres would be the load to avoid.
"""

import hashlib
import math
import os
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from api.problems import problem
from orchestrator.errors import BadInputError

VARIABLE = "TRIALYARD_REQUESTS_PER_SECOND"
REQUESTS_PER_SECOND = 200
BURST_SECONDS = 10
MOST_CALLERS = 10_000

_PROBES = ("/healthz", "/readyz")


def configured_rate() -> int:
    given = os.environ.get(VARIABLE, "").strip() or str(REQUESTS_PER_SECOND)
    if not (given.isdecimal() and len(given) < 10 and int(given) > 0):
        raise BadInputError.at("must be a whole number above 0", field=VARIABLE)
    return int(given)


@dataclass(slots=True)
class _Bucket:
    room: float
    at: float


class Allowances:
    """A token bucket for each of the callers that were seen last."""

    def __init__(self, per_second: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.per_second = per_second
        self._clock = clock
        self._buckets: OrderedDict[bytes | str, _Bucket] = OrderedDict()

    def take(self, address: str, credential: str | None) -> float:
        """0 if a request may go ahead, and otherwise the seconds until one may."""
        if credential is None:
            return self._take(address)
        key = hashlib.sha256(credential.encode()).digest()
        # Otherwise a made-up credential for each request would never meet a limit.
        if key not in self._buckets and (wait := self._take(address)):
            return wait
        return self._take(key)

    def _take(self, key: bytes | str) -> float:
        now, most = self._clock(), self.per_second * BURST_SECONDS
        bucket = self._buckets.setdefault(key, _Bucket(most, now))
        self._buckets.move_to_end(key)
        if len(self._buckets) > MOST_CALLERS:
            self._buckets.popitem(last=False)
        bucket.room, bucket.at = min(most, bucket.room + (now - bucket.at) * self.per_second), now
        if bucket.room < 1:
            return (1 - bucket.room) / self.per_second
        bucket.room -= 1
        return 0


class Throttle:
    """The outermost middleware, so that a refusal costs no query."""

    def __init__(self, app: ASGIApp, per_second: int) -> None:
        self._app = app
        self._allowances = Allowances(per_second)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] not in _PROBES:
            headers, (address, _) = Headers(scope=scope), scope.get("client") or ("", 0)
            if wait := self._allowances.take(address, headers.get("authorization") or headers.get("cookie")):
                detail = (
                    f"a caller may send {self._allowances.per_second:,} requests a second; nothing was done"
                )
                refusal = problem(429, detail, headers={"Retry-After": str(math.ceil(wait))})
                return await refusal(scope, receive, send)
        return await self._app(scope, receive, send)
