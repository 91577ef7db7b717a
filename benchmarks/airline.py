"""Time τ-bench's 200 airline trials through the whole stack, from the push to the report.

Usage: python -m benchmarks.airline TAU_BENCH_CLONE
"""

import argparse
import time
from pathlib import Path

import psutil

from benchmarks.stack import running
from tests import airline


def _busy_seconds() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.system)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    with running(
        airline.playing(airline.recorded_runs(arguments.clone)), workers=arguments.workers
    ) as service:
        files = airline.prepare(arguments.clone, service.folder / "airline")
        started, busy = time.monotonic(), _busy_seconds()
        test_set = service.push("airline", files)
        pushed = time.monotonic()
        report = service.run(test_set, trials=4)
        ended = time.monotonic()
        calls = sum(step["calls"] for step in report["steps"].values())
        print(f"{report['trials']}, {calls} calls")
        print(f"push {pushed - started:.1f} s, job and report {ended - pushed:.1f} s")
        print(f"{_busy_seconds() - busy:.1f} s of CPU on this machine's {psutil.cpu_count()} cores")


if __name__ == "__main__":
    main()
