"""The memory that a waiting trial adds, sandbox included, and whether a worker grows as it runs trials.

Usage: python -m benchmarks.memory [--waiting 200] [--trials 20000]
"""

import argparse
import threading

import psutil

from benchmarks.stack import running
from tests.model_server import Seen
from tests.service import Service, eventually

_PARTS = 10


def _megabytes(service: Service) -> float:
    """Proportional set size, which shares a page out among the processes that map it."""
    processes = [psutil.Process(service.workers[0].pid), *service.sandboxes()]
    return float(sum(process.memory_full_info().pss for process in processes)) / 10**6


def _waiting(count: int) -> None:
    asked, answer = [], threading.Event()

    def hold(seen: Seen) -> str:
        asked.append(seen)
        answer.wait()
        return "yes"

    with running(hold, concurrency=count) as service:
        answer.set()
        service.run(service.questions(1))
        answer.clear()
        idle = _megabytes(service)
        job_id = service.submit(service.questions(count), budget_usd=1000)
        try:
            eventually(lambda: len(asked) == count + 1)
            busy = _megabytes(service)
        finally:
            answer.set()
        service.finish(job_id)
    print(
        f"An idle worker: {idle:.0f} MB. Each of {count} waiting trials adds {(busy - idle) / count:.1f} MB."
    )


def _growth(trials: int) -> None:
    with running(lambda seen: "yes") as service:
        test_set = service.questions(trials // _PARTS)
        for part in range(1, _PARTS + 1):
            assert service.run(test_set, budget_usd=1000)["complete"]
            eventually(lambda: not service.sandboxes())
            print(f"After {part * trials // _PARTS:,} trials: {_megabytes(service):.1f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waiting", type=int, default=200)
    parser.add_argument("--trials", type=int, default=20_000)
    options = parser.parse_args()
    _waiting(options.waiting)
    if options.trials:
        _growth(options.trials)


if __name__ == "__main__":
    main()
