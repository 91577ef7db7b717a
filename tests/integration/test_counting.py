from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.calls import journal
from orchestrator.calls.messages import Message, Reply, Usage
from orchestrator.database import migrate
from orchestrator.database.engine import connect, statement
from orchestrator.metrics import counting, jobs, totals
from orchestrator.metrics.scrape import scrape
from tests.planting import end_job, plant_calls, plant_job
from tests.scrapes import Scrape


@pytest.fixture
def engine(database_url):
    migrate.upgrade(database_url)
    engine = connect(database_url)
    yield engine
    engine.dispose()


@pytest.fixture
def db(engine):
    with statement(engine) as connection:
        yield connection


def read(engine):
    counting.count_all_calls(engine)
    counting.count_all_jobs(engine)
    return Scrape(scrape(engine, Caller("default", "scraper", "prometheus")).decode())


def answer(cost):
    reply = Reply(message=Message(role="assistant"), stop="end", usage=Usage(input=7, output=3))
    return journal.Outcome("answered", Decimal(cost), reply=reply, latency_ms=500)


def test_a_call_that_commits_or_settles_after_later_ones_is_counted_once(engine, db):
    slow, uncommitted, quick = (plant_job(db, name) for name in ("slow", "uncommitted", "quick"))
    plant_calls(db, slow, "open")
    with engine.begin() as late:
        plant_calls(late, uncommitted)
        plant_calls(db, quick)
        assert read(engine).by("test_set", "cost_usd_total") == {"quick": 0.01}
    assert journal.settle(db, slow, 1, answer("0.02"))
    db.execute(sa.text("UPDATE watched_calls SET due_at = now()"))
    for _ in range(2):
        found = read(engine)
        assert found.by("test_set", "cost_usd_total") == {"quick": 0.01, "uncommitted": 0.01, "slow": 0.02}
    assert found.sum("call_duration_seconds_bucket", test_set="slow", le="0.25") == 0
    assert found.sum("call_duration_seconds_bucket", test_set="slow", le="0.5") == 1
    assert db.scalar(sa.text("SELECT count(*) FROM watched_calls")) == 0


@pytest.mark.parametrize(("real", "cost", "refunded"), [("0.02", 0.05, 0.03), ("0.07", 0.07, 0)])
def test_a_late_correction_never_lowers_a_counter(engine, db, real, cost, refunded):
    job_id = plant_job(db)
    plant_calls(db, job_id, "open")
    db.execute(sa.text("UPDATE calls SET input_tokens = 0, output_tokens = 0"))
    journal.charge_open_calls(db, [1])
    estimated = read(engine)
    assert (estimated.sum("cost_usd_total"), estimated.sum("provider_errors_total")) == (0.05, 0)
    journal.correct(db, job_id, 1, answer(real))
    db.execute(sa.text("UPDATE watched_calls SET due_at = now()"))
    for _ in range(2):
        found = read(engine)
        assert [found.sum(f"{name}_total") for name in ("cost_usd", "refunded_usd", "tokens")] == [
            cost,
            refunded,
            10,
        ]


def test_an_id_that_was_never_used_is_forgotten_in_the_end(engine, db):
    db.execute(sa.text("SELECT nextval('calls_id_seq')"))
    plant_calls(db, plant_job(db))
    read(engine)
    assert db.scalars(sa.text("SELECT call_id FROM watched_calls")).all() == [1]
    db.execute(sa.text("UPDATE watched_calls SET due_at = now(), since = now() - interval '31 days'"))
    assert read(engine).sum("cost_usd_total") == 0.01
    assert db.scalar(sa.text("SELECT count(*) FROM watched_calls")) == 0


def test_processes_that_count_at_once_count_everything_once(engine, db):
    for _ in range(5):
        job_id = plant_job(db, cases=500, trials=2)
        plant_calls(db, job_id)
        db.execute(
            sa.text("UPDATE trials SET cap = 'usd' WHERE job_id = :job AND case_id = 'c0'"), {"job": job_id}
        )
        end_job(db, job_id)
    with ThreadPoolExecutor(3) as pool:
        scrapes = list(pool.map(read, [engine] * 3))
    for found in scrapes:
        assert (found.sum("cost_usd_total"), found.sum("caps_hit_total")) == (50, 10)


def test_a_scrape_answers_while_another_process_holds_the_cursor(engine, db):
    plant_calls(db, plant_job(db))
    read(engine)
    with engine.begin() as holder:
        holder.execute(sa.text("SELECT FROM call_cursor FOR UPDATE"))
        assert Scrape(scrape(engine, Caller("default", "admin", "x")).decode()).sum("cost_usd_total") == 0.01


def test_an_upgrade_counts_what_was_stored_before_it(database_url):
    migrate.upgrade(database_url, "0005")
    engine = connect(database_url)
    try:
        with engine.begin() as db:
            job_id = plant_job(db, cases=4, passing=3)
            plant_calls(db, job_id)
            end_job(db, job_id)
        migrate.upgrade(database_url)
        found = read(engine)
    finally:
        engine.dispose()
    assert (found.sum("pass_hat_k"), found.sum("cost_usd_total")) == (0.75, 0.04)


def test_endless_names_make_a_bounded_number_of_series_and_lose_no_cost(engine, db):
    def flood(names):
        for name in names:
            job_id = plant_job(db, f"ci-{name}")
            plant_calls(db, job_id)
            end_job(db, job_id)
        return read(engine)

    full, fuller = flood(range(totals.MAX_SHOWN + 1)), flood(range(100, 110))
    assert len(full.samples) == len(fuller.samples)
    assert len(fuller.find("pass_hat_k")) == jobs.MAX_OTHER_RESULTS
    assert fuller.sum("pass_hat_k", test_set="ci-109") == 1
    assert fuller.sum("cost_usd_total", test_set=totals.OTHER) == 0.11

    plant_calls(db, plant_job(db, schedule="nightly"))
    assert read(engine).sum("cost_usd_total", schedule="nightly", test_set="planted") == 0.01

    idle = sa.text("UPDATE totals SET grown_at = now() - interval '9 days' WHERE test_set = :name")
    db.execute(idle, {"name": "ci-0"})
    costs = flood(["new"]).by("test_set", "cost_usd_total")
    assert (costs["ci-new"], costs.get("ci-0")) == (0.01, None)
    db.execute(idle, {"name": "ci-1"})
    assert flood([0]).sum("cost_usd_total", test_set="ci-0") == 0.02


def test_a_schedule_shows_its_newest_job_whichever_ends_last(engine, db):
    old = plant_job(db, cases=2, passing=0, schedule="nightly", model="local/old")
    new = plant_job(db, cases=2, passing=1, schedule="nightly", model="local/new")
    for job_id in (new, old):
        end_job(db, job_id)
        assert read(engine).by("model", "pass_hat_k") == {"local/new": 0.5}


def test_a_thousand_trials_a_case_make_few_series_and_any_name_stays_a_label(engine, db):
    model = 'local/a"b\\c}{é'
    job_id = plant_job(db, trials=1000, model=model)
    end_job(db, job_id)
    assert set(read(engine).by("k", "pass_hat_k", model=model)) == {
        "1",
        "2",
        "3",
        "4",
        "5",
        "8",
        "10",
        "1000",
    }


def test_work_that_no_live_worker_can_take_is_unserved(engine, db):
    plant_job(db, cases=3)
    db.execute(sa.text("INSERT INTO units (job_id, trial_id) SELECT job_id, id FROM trials"))
    worker = "INSERT INTO processes VALUES (:id, 'worker', 4, CAST(:offers AS json), now(), now() + '1 min')"
    for name, unserved in (("elsewhere", 3), ("local", 0)):
        db.execute(sa.text(worker), {"id": name, "offers": f'[{{"name": "{name}", "kind": "openai"}}]'})
        found = read(engine)
        assert (found.sum("queue_depth"), found.sum("queue_unserved")) == (3, unserved)


def test_a_job_that_cannot_be_counted_does_not_fail_the_scrape(engine, db):
    end_job(db, plant_job(db))
    db.execute(sa.text("UPDATE jobs SET plan = '{}'"))
    assert Scrape(scrape(engine, Caller("default", "admin", "x")).decode()).sum("workers") == 0
