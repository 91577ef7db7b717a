"""Time `GET /v1/jobs/{id}/compare/{baseline_id}` on two large jobs, written straight to Postgres.

Usage: python -m benchmarks.comparing [--cases N] [--trials N] [--fields N]
"""

import argparse
import contextlib
import time

import psutil
import psycopg

from benchmarks.stack import running
from tests.service import Service, jsonl, ok

_TRIALS = """
WITH drawn AS MATERIALIZED (
    SELECT c.case_id, n, (
        SELECT json_agg(json_build_array(null, 'f' || f, CASE
            WHEN random() >= %s * (c.position %% 5) THEN 'right'
            ELSE (ARRAY['wrong', 'missing', 'guessed', 'invented'])[1 + floor(random() * 4)] END, true))
        FROM generate_series(1, %s::int) f WHERE n >= 0
    ) AS marks
    FROM cases c, generate_series(0, %s::int - 1) n
), graded AS (
    SELECT *, marks::text ~ 'wrong|missing|guessed|invented'
              OR marks IS NULL AND random() < 0.3 AS failed
    FROM drawn
)
INSERT INTO trials (job_id, case_id, index, status, category, fields, seconds)
SELECT %s, case_id, n, CASE WHEN failed THEN 'failed' ELSE 'passed' END,
       CASE WHEN failed THEN 'wrong_field' END, marks, random()
FROM graded ORDER BY n
"""
_CALLS = """
INSERT INTO calls (trial_id, attempt, step, model, request_hash, occurrence, kept, added, max_tokens, state,
                   cost_usd, served_model, latency_ms)
SELECT id, 1, 'answer', 'local/m', '', 0, 0, '[]', 100, 'answered', 0.0003, 'm', 1000 * random()
FROM trials WHERE job_id = %s
"""
_JOB = """
INSERT INTO jobs (id, project, status, plan, test_set_id, graded_against_id, providers, spec_hash, created_by,
                  counts, finished_at)
SELECT %s, project, 'finished',
       (plan::jsonb || jsonb_build_object('cases', %s::int, 'trials', %s::int))::json,
       test_set_id, graded_against_id, providers, spec_hash, created_by, counts, now()
FROM jobs WHERE id = %s
"""


def _write_job(service: Service, job_id: str, like: str, size: argparse.Namespace, faults: float) -> None:
    service.sql(_JOB, job_id, size.cases, size.trials, like)
    service.sql("INSERT INTO budgets (job_id, limit_usd) VALUES (%s, 100)", job_id)
    service.sql(_TRIALS, faults, size.fields, size.trials, job_id)
    service.sql(_CALLS, job_id)


def _service_cpu_seconds() -> float:
    """Of the API, Postgres and Redis."""
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--fields", type=int, default=5)
    size = parser.parse_args()
    with running(lambda seen: "yes") as service:
        cases = (
            {"id": f"c{n}", "input": f"Letter {n}", "expected": {"answer": "yes"}} for n in range(size.cases)
        )
        like = service.run(service.push("large", {"cases.jsonl": jsonl(cases)}), cases=["c0"])["job_id"]
        for process in (*service.workers, service.scheduler):
            process.terminate()
            process.wait()
        _write_job(service, "baseline", like, size, 0.02)
        _write_job(service, "candidate", like, size, 0.025)
        with psycopg.connect(service.database_url, autocommit=True) as db:
            db.execute("VACUUM ANALYZE")
        for title in ("first, from the trials' rows", "again, from the kept results"):
            started, busy = time.monotonic(), _service_cpu_seconds()
            found = ok(service.http.get("/v1/jobs/candidate/compare/baseline"))
            print(
                f"{title}: {time.monotonic() - started:.2f} s, {_service_cpu_seconds() - busy:.2f} s of CPU"
            )
        print(
            f"{found['baseline']['graded']:,} and {found['candidate']['graded']:,} trials. {found['summary']}"
        )


if __name__ == "__main__":
    main()
