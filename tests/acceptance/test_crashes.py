"""Processes and servers that die, freeze or restart in the middle of a job."""

import signal
import threading
import time
from collections import Counter
from decimal import Decimal

import psycopg
import pytest
from redis import Redis

from tests.service import adding, billed, eventually, freeze

pytestmark = pytest.mark.slow

TRIALS, CALLS = 6, 4


class Gate:
    """An agent of four calls, which holds its third until the gate opens."""

    def __init__(self):
        self.open = threading.Event()

    def __call__(self, seen):
        if turn_of(seen) == 2:
            self.open.wait(90)
        return adding(seen, looks=2)


def turn_of(seen):
    return sum(message["role"] == "assistant" for message in seen.messages)


def halfway(own_service, **options):
    gate = Gate()
    model, service = own_service(gate, **options)
    job_id = service.submit(service.counter(TRIALS))
    eventually(lambda: sum(turn_of(seen) == 2 for seen in model.requests) == TRIALS)
    return gate, model, service, job_id


def assert_one_result_each(service, job_id):
    report = service.finish(job_id)
    assert report["trials"]["passed"] == TRIALS, service.logs()
    assert [len(trial["grades"]) for trial in service.details(job_id)] == [1] * TRIALS
    assert service.sql("SELECT reserved_usd FROM budgets") == [(0,)]
    return report


def test_after_kill_9_only_the_calls_in_flight_are_paid_twice(own_service):
    gate, model, service, job_id = halfway(own_service, lease_seconds=3)
    sandboxes = service.sandboxes()
    service.workers[0].kill()
    service.scheduler.kill()
    eventually(
        lambda: not any(process.is_running() and process.status() != "zombie" for process in sandboxes)
    )
    gate.open.set()
    service.start("scheduler")
    service.start_worker()

    report = assert_one_result_each(service, job_id)
    assert Counter(map(turn_of, model.requests)) == {0: TRIALS, 1: TRIALS, 2: 2 * TRIALS, 3: TRIALS}
    assert Decimal(report["cost_usd"]) >= billed(model.requests)
    assert Decimal(report["estimated_usd"]) > 0


def test_a_worker_thawed_after_its_lease_changes_no_result(own_service):
    gate, model, service, job_id = halfway(own_service, lease_seconds=3)
    freeze(service.workers[0])
    gate.open.set()
    service.start_worker()
    before = assert_one_result_each(service, job_id)

    service.workers[0].send_signal(signal.SIGCONT)
    eventually(lambda: not service.sandboxes())
    after = assert_one_result_each(service, job_id)
    assert len(model.requests) == (CALLS + 1) * TRIALS
    assert billed(model.requests) <= Decimal(after["cost_usd"]) <= Decimal(before["cost_usd"])


def test_on_sigterm_a_worker_hands_its_trials_back_and_nothing_is_paid_twice(own_service):
    gate, model, service, job_id = halfway(own_service)
    service.workers[0].terminate()
    service.wait_for_workers(0)
    gate.open.set()
    assert service.workers[0].wait(60) == 0
    service.start_worker()

    report = assert_one_result_each(service, job_id)
    assert len(model.requests) == CALLS * TRIALS
    assert Decimal(report["cost_usd"]) == billed(model.requests)


def test_a_job_outlasts_restarts_of_postgres_and_redis_and_extra_wakeups(own_service, postgres, redis):
    gate, model, service, job_id = halfway(own_service)
    postgres.stop()
    redis.stop()
    gate.open.set()
    outage = service.http.get(f"/v1/jobs/{job_id}")
    assert (outage.status_code, outage.headers["retry-after"]) == (503, "1")
    postgres.start()
    redis.start()
    with Redis.from_url(redis.url) as client:
        client.flushall()
    service.start("scheduler")

    assert_one_result_each(service, job_id)
    assert len(model.requests) == CALLS * TRIALS
    with Redis.from_url(redis.url) as client:
        # What a blocked consumer is told in a failover.
        eventually(
            lambda: any(client.client_unblock(each["id"], error=True) for each in client.client_list())
        )
    assert service.run(service.counter(TRIALS))["trials"]["passed"] == TRIALS


def test_a_worker_still_counts_as_alive_while_a_migration_locks_its_leases(own_service):
    gate, _, service, job_id = halfway(own_service, lease_seconds=5)
    latest = "SELECT alive_until FROM processes WHERE role = 'worker'"
    with psycopg.connect(service.database_url) as migration:
        migration.execute("LOCK units IN EXCLUSIVE MODE")
        for _ in range(2):
            before = service.sql(latest)
            eventually(lambda before=before: service.sql(latest) != before)
    gate.open.set()
    assert_one_result_each(service, job_id)


def test_a_stall_of_the_worker_is_neither_the_trials_time_nor_the_models(own_service):
    model, service = own_service(lambda seen: time.sleep(0.5) or "yes")
    job_id = service.submit(service.questions(1), caps={"seconds": 3})
    eventually(lambda: model.requests)
    freeze(service.workers[0])
    time.sleep(3.5)
    service.workers[0].send_signal(signal.SIGCONT)
    assert service.finish(job_id)["trials"]["passed"] == 1
