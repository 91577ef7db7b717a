import json
import math
import re
import socket
from datetime import UTC, datetime, timedelta

import pytest

from tests.beds import monitoring
from tests.beds.monitoring import DEPLOY, read_yaml
from tests.beds.needs import run
from tests.model_server import Raw
from tests.scrapes import Scrape
from tests.service import eventually, jsonl, ok

RULES = DEPLOY / "prometheus" / "rules.yaml"
RUNBOOK = DEPLOY.parent / "docs" / "runbook.md"
CASES, TRIALS = 8, 2
PIPELINE = """
steps:
  - {name: detect, prompt: "Is this an order? {{ input }}", schema: object.json}
  - {name: extract, prompt: "Who is the supplier? {{ input }}", schema: object.json}
"""
DASHBOARD_VARIABLES = {"$project": ".*", "$schedule": ".*", "$k": "1"}


def test_each_alert_links_to_its_own_entry_in_the_runbook():
    rules = [rule for group in read_yaml(RULES)["groups"] for rule in group["rules"]]
    alerts = {rule["alert"]: rule["annotations"]["runbook_url"] for rule in rules if "alert" in rule}
    assert list(alerts) == re.findall(r"^## (\w+)$", RUNBOOK.read_text(), re.MULTILINE)
    assert all(url.endswith(f"/runbook.md#{name.lower()}") for name, url in alerts.items())


@pytest.mark.heavy
def test_the_shipped_files_are_valid_and_the_rules_pass_their_tests():
    programs = monitoring.programs()
    run(programs["promtool"], "check", "config", "--syntax-only", DEPLOY / "prometheus" / "prometheus.yaml")
    run(programs["promtool"], "check", "rules", RULES)
    run(programs["promtool"], "test", "rules", RULES.with_name("rules.test.yaml"))
    run(programs["amtool"], "check-config", DEPLOY / "alertmanager" / "alertmanager.yaml")


def answering(wrong_cases):
    """Case 0 is hard: its first trial always goes wrong."""

    def handler(seen):
        if seen.step == "detect":
            return '{"is_order": true}'
        wrong = int(seen.case) < wrong_cases or (seen.case, seen.trial) == ("0", 0)
        return json.dumps({"supplier": "Leeds" if wrong else "Acme"})

    return handler


def make_schedule(service):
    supplier = {"fields": {"supplier": "Acme"}}
    expected = supplier | {"steps": {"detect": {"fields": {"is_order": True}}, "extract": supplier}}
    cases = [
        {"id": str(n), "input": f"Order {n}, from Acme of Leeds.", "expected": expected} for n in range(CASES)
    ]
    job = {
        "test_set": service.push("orders", {"cases.jsonl": jsonl(cases)}),
        "pipeline": service.push(
            "intake", {"pipeline.yaml": PIPELINE, "object.json": '{"type": "object"}'}, "pipelines"
        ),
        "models": {"default": "impatient/m"},
        "trials": TRIALS,
    }
    spec = {"name": "nightly", "cron": "0 0 29 2 *", "job": job, "monthly_budget_usd": "50"}
    ok(service.http.post("/v1/schedules", json=spec))


def night(service):
    """Its verdict, once it has been judged."""
    job_id = ok(service.http.post("/v1/schedules/nightly/run"))["id"]

    def verdict():
        last = ok(service.http.get("/v1/schedules/nightly"))["last_night"]
        return last["job_id"] == job_id and last["verdict"]

    return eventually(verdict)


def start_replica(service):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return service.start("api", "--port", str(port)), f"127.0.0.1:{port}"


def dashboard_queries():
    dashboard = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", [])]
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            queries.append(f'{series} and on ({label}) {{{label}!=""}}')
    return [re.sub(r"\$\w+", lambda name: DASHBOARD_VARIABLES[name[0]], query) for query in queries]


@pytest.mark.heavy
def test_a_regression_in_one_step_is_one_alert_that_resolves_and_an_outage_is_none(own_service, tmp_path):
    soon = datetime.now(UTC).date() + timedelta(days=30)
    model, service = own_service(answering(0), f"[providers.impatient.lifecycle.m]\nretires_on = {soon}")
    replica, address = start_replica(service)
    make_schedule(service)
    spec = {"name": "prometheus", "role": "scraper", "all_projects": True}
    token = ok(service.http.post("/v1/tokens", json=spec))["secret"]

    with monitoring.started(
        tmp_path / "monitoring", [service.url.removeprefix("http://"), address], token
    ) as watching:

        def told(rule):
            return [alert["status"] for alert in watching.delivered(rule)]

        eventually(lambda: len(watching.query("trialyard_drift_firing == 0")) == 2)
        verdicts = [night(service) for _ in range(7)]
        assert (verdicts[0], verdicts[-1]) == ("warming_up", "steady")

        model.handler = lambda seen: Raw(429, {"error": {"message": "overloaded"}})
        assert night(service) == "incomplete"
        eventually(lambda: told("TrialyardJobIncomplete") == ["firing"])
        assert [value for _, value in watching.query('trialyard_pass_hat_k{k="1"}')] == [15 / 16] * 2

        model.handler = answering(0)
        assert night(service) == "steady"
        eventually(lambda: told("TrialyardJobIncomplete") == ["firing", "resolved"])
        assert told("TrialyardDrift") == []

        model.handler = answering(6)
        assert [night(service), night(service)] == ["drift", "drift"]
        (alert,) = eventually(lambda: watching.delivered("TrialyardDrift"))
        assert (alert["labels"]["schedule"], alert["labels"]["step"]) == ("nightly", "extract")
        assert "at the step extract" in alert["annotations"]["summary"]

        scrape = Scrape.of(service.http)
        assert scrape.by("step", "step_accuracy") == {"detect": 1, "extract": 0.25}
        run(monitoring.programs()["promtool"], "check", "metrics", input=scrape.text)
        ((spent,),) = service.sql("SELECT sum(spent_usd) FROM budgets")
        each_replica = "sum by (instance) (trialyard_cost_usd_total)"
        eventually(
            lambda: [usd for _, usd in watching.query(each_replica)] == pytest.approx([float(spent)] * 2)
        )
        for query in dashboard_queries():
            assert any(not math.isnan(value) for _, value in watching.query(query)), query

        replica.terminate()
        eventually(lambda: watching.query("up == 0"))
        model.handler = answering(0)
        assert told("TrialyardDrift") == ["firing"]
        assert "steady" in (night(service) for _ in range(3))
        eventually(lambda: told("TrialyardDrift") == ["firing", "resolved"])
        assert told("TrialyardModelRetiring") == ["firing"]

    stored = ok(service.http.get("/v1/alerts", params={"kind": "drift"}))["items"]
    assert [(alert["step"], alert["state"]) for alert in stored] == [("extract", "resolved")]
