"""Time a scrape of /metrics, and the commonest reads, with very many trials and calls stored.

Usage: python -m benchmarks.scrape [--trials 1000000]
"""

import argparse
import statistics
import time

import psutil
import sqlalchemy as sa

from benchmarks.stack import running
from orchestrator.database.engine import connect, statement
from orchestrator.metrics import counting
from tests.planting import end_job, plant_calls, plant_job
from tests.scrapes import Scrape
from tests.service import Service

_CASES, _TRIALS = 200, 5
_SCRAPES = 30
_PLANT_CASES = sa.text("""
    INSERT INTO cases (version_id, case_id, position, body, input_hash, grading_hash, tags, origin)
    SELECT id, 'c' || c, c, '{}', 'h', 'h', ARRAY['t' || c % 10], 'real'
    FROM versions, generate_series(0, :cases - 1) c
""")


def _plant(engine: sa.Engine, trials: int, schedules: int) -> None:
    """Every other job is a schedule's. The rest each have a test set of their own, as in careless CI."""
    with statement(engine) as db:
        for number in range(trials // (_CASES * _TRIALS)):
            schedule = f"nightly-{number // 2 % schedules}" if number % 2 else None
            job_id = plant_job(
                db,
                schedule or f"branch-{number}",
                cases=_CASES,
                trials=_TRIALS,
                passing=170,
                schedule=schedule,
            )
            plant_calls(db, job_id)
            end_job(db, job_id)
        db.execute(_PLANT_CASES, {"cases": _CASES})
        db.execute(sa.text("ANALYZE"))


def _busy_seconds(service: Service) -> float:
    api = next(
        child for child in psutil.Process().children() if service.url.rpartition(":")[2] in child.cmdline()
    )
    return float(sum(api.cpu_times()[:2]))


def _time_scrapes(service: Service) -> None:
    times, busy = [], _busy_seconds(service)
    for _ in range(_SCRAPES):
        started = time.perf_counter()
        service.http.get("/metrics").raise_for_status()
        times.append((time.perf_counter() - started) * 1000)
    cpu = (_busy_seconds(service) - busy) * 1000 / _SCRAPES
    series = len(Scrape.of(service.http).samples)
    print(f"{series:,} series: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")
    print(f"{cpu:.0f} ms of the API's CPU a scrape")


def _time_reads(service: Service) -> None:
    """Each job once, so that no report is found already built."""
    ids = [job_id for (job_id,) in service.sql("SELECT id FROM jobs ORDER BY id LIMIT 100")]
    for path in ("/v1/jobs", "/v1/jobs/{}/report", "/v1/jobs/{}/trials"):
        times = []
        for job_id in ids:
            started = time.perf_counter()
            service.http.get(path.format(job_id)).raise_for_status()
            times.append((time.perf_counter() - started) * 1000)
        p95 = statistics.quantiles(times, n=20)[-1]
        print(f"{path.format('ID')}: median {statistics.median(times):.0f} ms, p95 {p95:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1_000_000)
    parser.add_argument("--schedules", type=int, default=20)
    arguments = parser.parse_args()
    with running(lambda seen: "yes") as service:
        service.scheduler.terminate()
        engine = connect(service.database_url)
        _plant(engine, arguments.trials, arguments.schedules)
        started = time.perf_counter()
        counting.count_all_calls(engine)
        counting.count_all_jobs(engine)
        seconds = time.perf_counter() - started
        engine.dispose()
        counted = Scrape.of(service.http).sum("call_duration_seconds_count")
        print(f"{counted:,.0f} trials of one call each, counted in {seconds:.1f} s")
        service.start("scheduler")
        service.wait_for_workers(1)
        _time_scrapes(service)
        _time_reads(service)


if __name__ == "__main__":
    main()
