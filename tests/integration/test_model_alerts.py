from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from orchestrator.database import migrate
from orchestrator.database.engine import connect, statement
from orchestrator.lifecycle.alerting import review_models
from orchestrator.lifecycle.standing import store_list
from orchestrator.lifecycle.views import Notice
from orchestrator.metrics.counting import count_all_jobs
from orchestrator.providers.catalogue import Offer
from orchestrator.work import processes
from tests.planting import end_job, plant_job


def test_an_alert_follows_a_model_from_its_notice_until_nobody_uses_it(database_url, request):
    migrate.upgrade(database_url)
    engine = connect(database_url)
    request.addfinalizer(engine.dispose)
    worker = processes.Process("worker", 1, [Offer(name="local", kind="openai")])

    def retiring_in(days):
        return {"m": Notice(retires_on=datetime.now(UTC).date() + timedelta(days=days))}

    with statement(engine) as db:

        def alerts_after(listed):
            store_list(db, "local", listed)
            review_models(engine)
            return [tuple(row) for row in db.execute(sa.text("SELECT kind, state FROM alerts ORDER BY id"))]

        processes.announce(db, worker, 60)
        end_job(db, plant_job(db))
        count_all_jobs(engine)
        assert alerts_after(retiring_in(62)) == []
        assert alerts_after(retiring_in(60)) == [("model_retiring", "firing")]
        assert alerts_after({"another": Notice()}) == [("model_retiring", "firing")]
        retired = [("model_retiring", "resolved"), ("model_retired", "firing")]
        assert alerts_after({"m": Notice(state="retired")}) == retired
        db.execute(sa.text("DELETE FROM processes"))
        assert alerts_after({}) == retired
        processes.announce(db, worker, 60)
        db.execute(sa.text("UPDATE model_uses SET asked_at = now() - interval '15 days'"))
        assert alerts_after({})[1] == ("model_retired", "resolved")
