"""Run jobs against servers that queue, throttle or go down, with nothing set for them.

Usage: python -m benchmarks.waiting [queue] [outage] [quota] [beside]
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any

from benchmarks.stack import running
from tests.busy_servers import THROTTLED, UNAVAILABLE, one_at_a_time, provider, with_quota
from tests.model_server import ModelServer
from tests.service import Service, adding, eventually, ok


@contextmanager
def _serving(handler: Callable[[Any], Any]) -> Iterator[tuple[ModelServer, Service]]:
    with (
        ModelServer(handler) as busy,
        running(lambda _: "yes", settings=provider("busy", busy.url)) as service,
    ):
        yield busy, service


def _timed(service: Service, test_set: str, model: str) -> tuple[dict[str, Any], float]:
    started, job_id = time.monotonic(), service.submit(test_set, model)
    while service.job(job_id)["finished_at"] is None:
        time.sleep(0.1 if time.monotonic() - started < 10 else 1)
    return ok(service.http.get(f"/v1/jobs/{job_id}/report")), time.monotonic() - started


def _outcome(report: dict[str, Any], seconds: float, busy: ModelServer) -> str:
    passed, total = report["trials"]["passed"], report["trials"]["total"]
    return f"{passed} of {total} passed in {seconds:.0f} s, with {len(busy.requests) - passed} refusals."


def queue() -> str:
    with _serving(one_at_a_time(2, lambda seen: adding(seen, looks=9))) as (_, service):
        report, seconds = _timed(service, service.counter(32), "busy/m")
        times = [trial["seconds"] for trial in service.trials(report["job_id"])]
    return (
        f"{report['trials']['passed']} of 32 passed in {seconds:.0f} s, of an ideal 704. A trial of "
        f"22 s alone, was given {median(times):.1f} s at the median and {max(times):.1f} s at most."
    )


def outage() -> str:
    began: list[float] = []

    def down_for_five_minutes(_: Any) -> Any:
        if len(busy.requests) > 100 and not began:
            began.append(time.monotonic())
        time.sleep(0.1)
        return UNAVAILABLE if began and time.monotonic() < began[0] + 300 else "yes"

    with _serving(down_for_five_minutes) as (busy, service):
        report, seconds = _timed(service, service.questions(400), "busy/m")
    return _outcome(report, seconds, busy)


def quota() -> str:
    with _serving(with_quota(60, 60, lambda _: "yes")) as (busy, service):
        report, seconds = _timed(service, service.questions(150), "busy/m")
    return _outcome(report, seconds, busy)


def beside() -> str:
    with _serving(lambda _: THROTTLED) as (_, service):
        small = service.questions(1, "small")
        throttled = service.submit(service.questions(1000), "busy/m")
        eventually(lambda: service.job(throttled)["progress"]["running"] == 32)
        report, seconds = _timed(service, small, "local/m")
        started = time.monotonic()
        service.counter()
        pushed = time.monotonic() - started
    return f"{report['trials']['passed']} of 1 passed in {seconds:.1f} s, and a push took {pushed:.1f} s."


def main() -> None:
    for scenario in (queue, outage, quota, beside):
        if scenario.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"{scenario.__name__}: {scenario()}", flush=True)


if __name__ == "__main__":
    main()
