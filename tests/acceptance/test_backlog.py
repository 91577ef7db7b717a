"""Large jobs, which have more trials than enter the queue at a time."""

import psycopg
import pytest

from orchestrator.database.engine import brief, connect
from orchestrator.jobs import ending
from orchestrator.work import queue
from tests.service import eventually

pytestmark = pytest.mark.slow

TRIALS = 2 * queue.BATCH + 100
QUEUED = "SELECT trial_id FROM units WHERE job_id = %s ORDER BY id"


@pytest.fixture
def submitted(own_service):
    """With no scheduler running, and a worker that is therefore never woken."""
    _, service = own_service(lambda seen: "yes")
    test_set = service.questions(TRIALS // 50)
    service.scheduler.terminate()
    service.scheduler.wait(30)
    job_id = service.submit(test_set, trials=50, budget_usd=1000)
    assert len(service.sql(QUEUED, job_id)) == queue.BATCH
    assert service.job(job_id)["progress"]["queued"] == TRIALS
    engine = connect(service.database_url)
    yield service, job_id, engine
    engine.dispose()


def test_the_schedulers_queue_every_trial_once_and_in_order(submitted):
    service, job_id, _ = submitted
    service.workers[0].terminate()
    service.workers[0].wait(30)
    for _ in range(2):
        service.start("scheduler")
    eventually(lambda: service.sql("SELECT backlog_after FROM jobs") == [(None,)])
    assert service.sql(QUEUED, job_id) == service.sql("SELECT id FROM trials ORDER BY id")


def test_a_job_does_not_end_while_it_has_a_backlog(submitted):
    service, job_id, engine = submitted
    service.sql("DELETE FROM units RETURNING id")
    ending.close_ended(engine)
    assert service.job(job_id)["status"] == "queued"


def test_cancelling_skips_the_backlog_and_a_retry_queues_it_again(submitted):
    service, job_id, engine = submitted
    assert service.act(job_id, "cancel")["progress"]["skipped"] == TRIALS
    service.act(job_id, "retry", skipped=True)
    for _ in range(3):
        with brief(engine) as db:
            queue.enqueue_backlogs(db)
    assert len(service.sql(QUEUED, job_id)) == TRIALS


def test_a_stop_skips_the_backlog(submitted):
    service, job_id, engine = submitted
    with brief(engine) as db:
        ending.stop(db, job_id, 1, "quota", "it ran out")
    ending.close_ended(engine)
    job = service.job(job_id)
    assert (job["status"], job["progress"]["skipped"]) == ("stopped", TRIALS)


def test_a_large_job_after_a_quiet_day_does_not_read_the_whole_queue_for_each_trial(own_service):
    _, service = own_service(lambda seen: "yes", concurrency=2)
    small, large = service.questions(20, "small"), service.questions(TRIALS // 50)
    service.run(small)
    with psycopg.connect(service.database_url, autocommit=True) as db:
        db.execute("VACUUM ANALYZE")
    for _ in range(2):
        service.run(small)
    job_id = service.submit(large, trials=50, budget_usd=1000)
    eventually(lambda: service.job(job_id)["progress"]["passed"] >= 50)
    for process in (service.scheduler, *service.workers):
        process.terminate()
        process.wait(30)
    counted = "SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'units' AND n_tup_del >= 110"
    assert eventually(lambda: service.sql(counted))[0][0] < 10 * TRIALS
