"""Time the page of a very large job in Chromium, to its load event. The target is 1 s.

Usage: python -m benchmarks.job_page [--cases 20000] [--trials 5]
"""

import argparse
import statistics

import psycopg
from playwright.sync_api import Page

from benchmarks.measuring import timed
from benchmarks.stack import running
from tests.beds.browser import chromium, signed_in_page
from tests.service import Service, jsonl

_LOADS = 5
_IDLE_PAGE = "/sign-in"
"""Of the same site, so that no load waits for Chromium to start a process."""
_JOB = """
INSERT INTO jobs (id, project, status, plan, test_set_id, graded_against_id, providers, spec_hash, created_by)
SELECT 'large', project, 'running',
       (plan::jsonb || jsonb_build_object('cases', %s::int, 'trials', %s::int))::json,
       test_set_id, graded_against_id, providers, spec_hash, created_by
FROM jobs
"""
# Each row holds the record of a real trial, since the width of the rows is most of what a scan costs.
_TRIALS = """
INSERT INTO trials (job_id, case_id, index, status, category, steps, record, seconds)
SELECT 'large', case_id, n,
       CASE WHEN luck < 0.01 THEN 'error' WHEN luck < 0.25 THEN 'failed' ELSE 'passed' END,
       CASE WHEN luck < 0.01 THEN 'provider' WHEN luck < 0.05 THEN 'refused'
            WHEN luck < 0.25 THEN 'wrong_answer' END,
       real.steps, real.record, luck
FROM (SELECT case_id, position, n, random() AS luck FROM cases, generate_series(0, %s::int - 1) n) drawn,
     (SELECT steps, record FROM trials LIMIT 1) real
ORDER BY n, position
"""
_CALLS = """
INSERT INTO calls (trial_id, attempt, step, model, request_hash, occurrence, kept, added, max_tokens, state,
                   cost_usd, served_model, latency_ms)
SELECT id, 1, 'answer', 'local/m', '', 0, 0, '[]', 100, 'answered', 0.0003, 'm', 1000 * random()
FROM trials WHERE job_id = 'large'
"""
_END = """
UPDATE jobs SET status = 'finished', finished_at = now(), counts = (
    SELECT json_object_agg(status, n)
    FROM (SELECT status, count(*) AS n FROM trials WHERE job_id = 'large' GROUP BY status) counted
) WHERE id = 'large'
"""


def _plant(service: Service, cases: int, trials: int) -> None:
    lines = (
        {"id": f"c{n}", "input": f"Letter {n}", "expected": {"answer": "yes"}, "tags": [f"t{n % 10}"]}
        for n in range(cases)
    )
    service.run(service.push("large", {"cases.jsonl": jsonl(lines)}), cases=["c0"])
    for process in (*service.workers, service.scheduler):
        process.terminate()
        process.wait()
    service.sql(_JOB, cases, trials)
    service.sql("UPDATE jobs SET plan = (plan::jsonb - 'only_cases')::json WHERE id = 'large'")
    service.sql("INSERT INTO budgets (job_id, limit_usd) VALUES ('large', 100)")
    service.sql(_TRIALS, trials)
    service.sql(_CALLS)
    with psycopg.connect(service.database_url, autocommit=True) as db:
        db.execute("VACUUM ANALYZE")


def _time(page: Page, title: str, query: str = "", loads: int = _LOADS) -> None:
    seconds, cpu_seconds = [], []
    for _ in range(loads):
        page.goto(_IDLE_PAGE)
        with timed() as timing:
            page.goto(f"/jobs/large{query}")
        assert page.locator("a.cell").count()
        seconds.append(timing.seconds)
        cpu_seconds.append(timing.cpu_seconds)
    print(
        f"{title}: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s; "
        f"{statistics.median(cpu_seconds):.2f} s of CPU, the browser's included"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--trials", type=int, default=5)
    size = parser.parse_args()
    with running(lambda seen: "A long reply. " * 30) as service:
        _plant(service, size.cases, size.trials)
        print(f"{size.cases:,} cases x {size.trials:,} trials")
        with chromium() as browser, signed_in_page(browser, service.url) as page:
            _time(page, "while it runs")
            page.goto(_IDLE_PAGE)
            service.sql(_END)
            _time(page, "first view after its end", loads=1)
            with timed() as timing:
                page.locator("#steps").wait_for()
            print(f"  its steps, fields and tags follow, once, {timing.seconds:.1f} s later")
            _time(page, "later views")
            _time(page, "by tag and category", "?tag=t3&status=failed&category=refused")
            _time(page, "a later page", "?page=3")


if __name__ == "__main__":
    main()
