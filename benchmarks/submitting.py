"""Time the submission of a very large job, and the start of a small one that is submitted behind it.

Usage: python -m benchmarks.submitting [--trials 100000]
"""

import argparse

from benchmarks.measuring import timed
from benchmarks.stack import running
from tests.service import eventually

_PER_CASE = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100_000)
    trials = parser.parse_args().trials
    with running(lambda seen: "yes") as service:
        large, small = service.questions(trials // _PER_CASE), service.questions(20, "small")
        service.run(small)
        with timed() as submitting:
            first = service.submit(large, trials=_PER_CASE, budget_usd=10_000)
        eventually(lambda: service.job(first)["progress"]["passed"] >= 50)
        with timed() as starting:
            second = service.submit(small)
            eventually(lambda: service.job(second)["status"] != "queued")
        with timed() as ending:
            assert service.finish(second)["complete"]
        service.cancel_all()
    print(f"{trials:,} trials are submitted in {submitting.seconds:.2f} s.")
    print(f"20 behind them start after {starting.seconds:.2f} s, and end {ending.seconds:.1f} s later.")


if __name__ == "__main__":
    main()
