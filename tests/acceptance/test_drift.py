"""Schedules run back to back, as over many nights."""

import json

import pytest

from tests.model_server import Raw, Say
from tests.service import eventually, jsonl, ok

pytestmark = pytest.mark.slow

PIPELINE = """
name: two
steps:
  - {name: detect, prompt: "{{ input }}"}
  - {name: extract, prompt: "%s {{ input }}"}
"""
OUTAGE = Raw(status=429, body=json.dumps({"error": {"message": "slow down"}}))


@pytest.fixture(autouse=True)
def _no_schedules_left(service):
    yield
    for schedule in ok(service.http.get("/v1/schedules"))["items"]:
        service.http.delete(f"/v1/schedules/{schedule['name']}")


class Nightly:
    def __init__(self, service, name, job, **fields):
        self.service, self.name, self.path = service, name, f"/v1/schedules/{name}"
        job = {"models": {"default": "local/m"}} | job
        ok(service.http.post("/v1/schedules", json={"name": name, "cron": "0 0 29 2 *", "job": job} | fields))

    def run(self, nights=1):
        for _ in range(nights):
            job_id = self.post("run")["id"]
            self.service.finish(job_id)
        return job_id

    def post(self, action, **fields):
        return ok(self.service.http.post(f"{self.path}/{action}", json=fields or None))

    def get(self):
        return ok(self.service.http.get(self.path))

    def nights(self, field="verdict"):
        return [night[field] for night in ok(self.service.http.get(f"{self.path}/nights"))["items"]][::-1]

    def alerts(self, kind, http=None):
        query = {"schedule": self.name, "kind": kind}
        return ok((http or self.service.http).get("/v1/alerts", params=query))["items"]


def test_a_broken_step_gives_one_alert_that_explains_itself_and_an_outage_gives_none(service, model):
    expected = {"answer": "yes", "steps": {"detect": {"answer": "yes"}}}
    cases = [{"id": f"q{n}", "input": f"{n}?", "expected": expected, "holdout": n == 0} for n in range(6)]
    service.push("two-steps", {"cases.jsonl": jsonl(cases)})
    service.push("two", {"pipeline.yaml": PIPELINE % "Extract"}, "pipelines")
    job = {
        "test_set": "two-steps",
        "pipeline": "two",
        "holdout": "include",
        "models": {"default": "impatient/m"},
    }
    nightly = Nightly(service, "steps", job)
    steady = nightly.run(5)
    assert not nightly.get()["warming_up"]

    model.handler = lambda seen: OUTAGE
    nightly.run()
    (incomplete,) = nightly.alerts("incomplete")
    assert incomplete["state"] == "firing"
    assert "0 of 6 trials graded" in incomplete["summary"]
    assert nightly.alerts("drift") == []

    model.handler = lambda seen: "no" if "Careless" in str(seen.messages) and seen.case != "q5" else "yes"
    service.push("two", {"pipeline.yaml": PIPELINE % "Careless"}, "pipelines")
    broken = nightly.run(2)
    (alert,) = nightly.alerts("drift")
    said = alert["explanation"]
    assert (alert["state"], alert["step"], said["detector"], said["nights"]) == (
        "firing",
        "extract",
        "sudden",
        2,
    )
    assert said["overall"] == {"before": 1, "after": pytest.approx(1 / 6)}
    assert said["steps"] == {"extract": said["overall"]}
    assert list(said["categories"]) == ["wrong_answer"]
    assert [case["case_id"] for case in said["cases"]] == ["q0", "q1", "q2", "q3", "q4"]
    assert said["changes"] == [{"what": "pipeline", "step": None, "before": "two@1", "after": "two@2"}]
    assert said["comparison"] == f"/v1/jobs/{broken}/compare/{steady}"
    assert len(ok(service.http.get(said["comparison"]))["cases"]["lost"]) == 5
    assert "from 100.0% to 16.7%" in alert["summary"]
    with service.client_with("viewer") as viewer:
        (seen,) = nightly.alerts("drift", viewer)
        assert viewer.post(f"/v1/alerts/{alert['id']}/acknowledge").status_code == 403
    assert seen["explanation"]["held_out_cases"] == 1
    assert "q0" not in str(seen) + str(
        service.sql("SELECT body FROM alert_events WHERE alert_id = %s", alert["id"])
    )
    assert ok(service.http.post(f"/v1/alerts/{alert['id']}/acknowledge"))["acknowledged_at"]

    model.handler = lambda seen: "yes"
    nightly.run()
    assert [each["state"] for each in nightly.alerts("drift") + nightly.alerts("incomplete")] == [
        "resolved"
    ] * 2
    assert nightly.nights() == [*["warming_up"] * 4, "steady", "incomplete", "drift", "drift", "steady"]
    events = service.sql(
        "SELECT body->>'state' FROM alert_events WHERE alert_id = %s ORDER BY id", alert["id"]
    )
    assert events == [("firing",), ("resolved",)]


def test_edited_cases_are_not_drift_and_a_person_can_accept_a_new_level(service, model):
    def push(answers):
        cases = [{"id": f"q{n}", "input": f"{n}?", "expected": {"answer": a}} for n, a in enumerate(answers)]
        service.push("edited", {"cases.jsonl": jsonl(cases)})

    push(["yes"] * 10)
    nightly = Nightly(service, "edits", {"test_set": "edited"})
    nightly.post("seed", nights=2)
    eventually(lambda: nightly.get()["history_nights"] == 2)
    push(["yes"] * 6 + ["never"] * 5)
    nightly.run()
    assert nightly.nights("trigger") == ["seed", "seed", "manual"]
    assert nightly.alerts("drift") == []
    assert service.http.post(f"{nightly.path}/accept").status_code == 409

    model.handler = lambda seen: "no"
    nightly.run()
    (alert,) = nightly.alerts("drift")
    assert alert["explanation"]["changes"] == []
    assert "Nothing changed on our side" in alert["summary"]
    assert nightly.post("accept")["history_nights"] == 1
    nightly.run()
    (alert,) = nightly.alerts("drift")
    assert alert["resolution"].endswith("accepted the new level.")


def test_a_borderline_night_is_run_again_before_anyone_is_told(service, model):
    nightly = Nightly(service, "again", {"test_set": service.questions(5)}, rerun_borderline=True)
    nightly.run(3)
    jobs = {}
    model.handler = lambda seen: "no" if jobs.setdefault("unlucky", seen.job) == seen.job else "yes"
    nightly.run()
    eventually(lambda: nightly.nights()[4:] not in ([], [None]))
    assert nightly.nights()[3] == "borderline"
    assert nightly.nights("trigger")[3:] == ["manual", "rerun"]
    assert nightly.alerts("drift") == []


def test_another_served_model_is_an_event_and_its_dearer_replies_are_a_rise_in_cost(service, model):
    model.handler = lambda seen: Say("yes", output_tokens=10, model="m-june")
    nightly = Nightly(service, "served", {"test_set": service.questions(2)})
    nightly.run(2)
    model.handler = lambda seen: Say("yes", output_tokens=100, model="m-july")
    nightly.run()
    (event,), (rise,) = nightly.alerts("model_changed"), nightly.alerts("cost")
    change = {"what": "served_model", "step": "answer", "before": "m-june", "after": "m-july"}
    assert event["explanation"]["changes"] == rise["explanation"]["changes"] == [change]
    overall = rise["explanation"]["overall"]
    assert overall["after"] - overall["before"] == pytest.approx(90 * 10 / 10**6)
    assert (event["state"], rise["step"], nightly.alerts("drift")) == ("firing", "answer", [])
    nightly.run()
    assert [each["state"] for each in nightly.alerts("model_changed")] == ["resolved"]


def test_a_gate_alerts_from_the_first_night(service, model):
    model.handler = lambda seen: "no"
    job = {"test_set": service.questions(2), "gate": {"min_pass_hat_k": {"1": 0.9}}}
    nightly = Nightly(service, "gated", job)
    nightly.run()
    assert (nightly.get()["warming_up"], nightly.get()["firing"]) == (True, ["gate"])
    assert "min_pass_hat_k.1" in nightly.alerts("gate")[0]["summary"]
    model.handler = lambda seen: "yes"
    nightly.run()
    assert [each["state"] for each in nightly.alerts("gate")] == ["resolved"]


def test_a_far_worse_night_is_told_again_though_the_alert_was_acknowledged(service, model):
    nightly = Nightly(service, "worse", {"test_set": service.questions(8), "trials": 2})
    nightly.run(2)
    model.handler = lambda seen: "no" if seen.case < "q4" else "yes"
    nightly.run()
    (alert,) = nightly.alerts("drift")
    service.http.post(f"/v1/alerts/{alert['id']}/acknowledge")
    model.handler = lambda seen: "no"
    nightly.run()
    (worse,) = nightly.alerts("drift")
    assert (worse["id"], worse["acknowledged_at"]) == (alert["id"], None)
    assert worse["explanation"]["overall"] == {"before": 1, "after": 0}
    assert service.sql("SELECT count(*) FROM alert_events WHERE alert_id = %s", alert["id"]) == [(2,)]


def test_invented_fields_raise_an_alert_of_their_own(service, model):
    expected = {"fields": {"supplier": "Acme", "site": None}}
    cases = [{"id": f"r{n}", "input": f"Order {n} from Acme.", "expected": expected} for n in range(8)]
    model.handler = lambda seen: '{"supplier": "Acme", "site": null}'
    nightly = Nightly(service, "forms", {"test_set": service.push("forms", {"cases.jsonl": jsonl(cases)})})
    nightly.run(2)
    model.handler = lambda seen: '{"supplier": "Acme", "site": "Leeds"}'
    nightly.run()
    (alert,) = nightly.alerts("inventions")
    assert (alert["step"], alert["explanation"]["overall"]) == ("answer", {"before": 0, "after": 1})
