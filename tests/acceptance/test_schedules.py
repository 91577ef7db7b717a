from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from orchestrator.database.engine import connect
from orchestrator.schedules.firing import fire_due
from tests.service import ok


@pytest.fixture
def engine(service):
    engine = connect(service.database_url)
    yield engine
    engine.dispose()
    service.sql("DELETE FROM schedules")


def test_many_schedulers_make_one_job_for_all_that_fell_due_in_their_downtime(service, engine):
    job = {"test_set": service.questions(2), "models": {"default": "local/m"}}
    ok(service.http.post("/v1/schedules", json={"name": "once", "cron": "0 2 * * *", "job": job}))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: fire_due(engine, datetime(2090, 1, 5, 12, tzinfo=UTC)), range(8)))
    (night,) = ok(service.http.get("/v1/schedules/once/nights"))["items"]
    assert service.finish(night["job_id"])["complete"]
    assert ok(service.http.get("/v1/schedules/once"))["next_due_at"] == "2090-01-06T02:00:00Z"
