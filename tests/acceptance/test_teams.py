"""Several teams on one service."""

import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from typer.testing import CliRunner

from tests.model_server import Say
from tests.service import TOKEN, billed, eventually, jsonl, ok
from trialyard.cli.app import app


@contextmanager
def in_project(service, name, **spec):
    ok(service.http.put(f"/v1/projects/{name}", json=spec))
    service.http.headers["X-Trialyard-Project"] = name
    try:
        yield
    finally:
        del service.http.headers["X-Trialyard-Project"]


def make_token(service, name, role, **more):
    return ok(service.http.post("/v1/tokens", json={"name": name, "role": role} | more))["secret"]


def test_a_token_works_until_it_expires_or_is_revoked(service):
    with in_project(service, "tokens"):
        soon = (datetime.now(UTC) + timedelta(days=1)).isoformat()
        brief, lasting = (
            make_token(service, "brief", "viewer", expires_at=soon),
            make_token(service, "ci", "runner"),
        )
        assert service.http.post("/v1/tokens", json={"name": "ci", "role": "admin"}).status_code == 409
        with service.client(brief) as one, service.client(lasting) as other:
            assert [ok(client.get("/v1/whoami"))["project"] for client in (one, other)] == ["tokens"] * 2
            service.sql("UPDATE tokens SET expires_at = now() WHERE name = 'brief'")
            ok(service.http.delete("/v1/tokens/ci"))
            refusals = [client.get("/v1/jobs").json()["detail"] for client in (one, other)]
        assert refusals == ["the token is expired", "the token is revoked"]
        again = make_token(service, "ci", "runner")
        states = [token["state"] for token in ok(service.http.get("/v1/tokens"))["items"]]
        assert states == ["active", "revoked", "expired"]
    assert not any(secret in service.everything_kept() for secret in (brief, lasting, again))


def test_a_teams_admin_cannot_reach_beyond_the_team(service):
    with in_project(service, "bounded"):
        secret = make_token(service, "lead", "admin")
        make_token(service, "prometheus", "scraper", all_projects=True)
    with service.client(secret) as lead:
        assert [project["name"] for project in ok(lead.get("/v1/projects"))["items"]] == ["bounded"]
        refused = [
            lead.get("/v1/jobs", headers={"X-Trialyard-Project": "default"}),
            lead.put("/v1/projects/bounded", json={"monthly_budget_usd": 1000}),
            lead.post("/v1/tokens", json={"name": "wide", "role": "viewer", "all_projects": True}),
            lead.delete("/v1/tokens/prometheus"),
        ]
    assert [response.status_code for response in refused] == [403] * 4
    assert service.http.get("/v1/jobs", headers={"X-Trialyard-Project": "nowhere"}).status_code == 404


def test_jobs_at_once_never_pass_their_projects_budget(service, model):
    model.handler = lambda seen: time.sleep(0.1) or Say("yes", output_tokens=seen.max_tokens)
    greedy = {"model": "local/m", "max_tokens": 1000}
    with in_project(service, "thrifty"):
        test_set = service.questions(10)
        service.run(test_set, greedy)
    with in_project(service, "thrifty", monthly_budget_usd="0.25"):
        reports = [service.finish(job_id) for job_id in [service.submit(test_set, greedy) for _ in range(3)]]
        assert Decimal("0.23") < billed(model.requests) <= Decimal("0.25")
        assert any(
            "the project's monthly budget of $0.25" in r["stop"]["cause"] for r in reports if r["stop"]
        )
        assert sum(report["trials"]["failed"] + report["trials"]["error"] for report in reports) == 0
        spent = {
            each["name"]: each["spent_this_month_usd"]
            for each in ok(service.http.get("/v1/projects"))["items"]
        }
        assert Decimal(spent["thrifty"]) == billed(model.requests)
        unpriced = service.http.post(
            "/v1/jobs",
            json={"test_set": test_set, "models": {"default": "local/x"}, "budget_usd": "unlimited"},
        )
        assert "shares with others" in unpriced.json()["detail"]

        service.sql("UPDATE funds SET month = month - interval '1 month' WHERE project = 'thrifty'")
        stopped = next(report["job_id"] for report in reports if report["stop"])
        service.act(stopped, "retry", skipped=True)
        assert service.finish(stopped)["complete"]
    with in_project(service, "thrifty", monthly_budget_usd=None):
        assert service.run(test_set, "local/x", budget_usd="unlimited")["complete"]


def test_a_budget_set_in_mid_job_counts_the_calls_in_flight(service, model):
    model.handler = lambda seen: model.closing.wait() and "yes"
    with in_project(service, "midway"):
        job_id = service.submit(service.questions(3))
        eventually(lambda: model.in_flight == 3)
    with in_project(service, "midway", monthly_budget_usd=5):
        model.closing.set()
        service.finish(job_id)
    fund = service.sql("SELECT reserved_usd, spent_usd FROM funds WHERE project = 'midway'")
    assert fund == [(0, billed(model.requests))]


def test_changes_refusals_and_reads_of_held_out_cases_are_audited(service):
    case = {"id": "a", "input": "Is it?", "expected": {"answer": "yes"}}
    with in_project(service, "audited"):
        with service.client(make_token(service, "reader", "viewer")) as reader:
            assert reader.post("/v1/jobs/abc/cancel").status_code == 403
        test_set = service.push("held", {"cases.jsonl": jsonl([case, case | {"id": "b", "holdout": True}])})
        open_job = service.run(test_set)["job_id"]
        service.details(open_job)
        job_id = service.run(test_set, holdout="include")["job_id"]
        service.details(job_id)
        ok(service.http.get("/v1/test-sets/held/versions/1/cases"))
        entries = ok(service.http.get("/v1/audit"))["items"][::-1]
    assert [(entry["actor"], entry["action"], entry["status"], entry["result"]) for entry in entries] == [
        ("default/admin", "create_token", 201, "reader"),
        ("reader", "cancel_job", 403, None),
        ("default/admin", "push_test_set", 201, "held@1"),
        ("default/admin", "submit_job", 201, open_job),
        ("default/admin", "submit_job", 201, job_id),
        *(
            ("default/admin", action, 200, None)
            for action in ("get_report", "list_trials", "get_trial", "list_cases")
        ),
    ]
    assert '"holdout":"include"' in entries[4]["request"]


def test_the_commands_make_a_project_and_its_token(service):
    def trialyard(*arguments, **variables):
        environment = {"TRIALYARD_URL": service.url, "TRIALYARD_TOKEN": TOKEN} | variables
        result = CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    assert "$500.00" in trialyard("project", "set", "support", "--monthly-budget-usd", "500")
    secret = trialyard("token", "create", "ci", "--role", "admin", "--days", "9", TRIALYARD_PROJECT="support")
    assert "default" not in trialyard("project", "list", TRIALYARD_TOKEN=secret)
    assert "create_token" in trialyard("audit-log", TRIALYARD_TOKEN=secret)
    trialyard("token", "revoke", "ci", TRIALYARD_PROJECT="support")
    assert "revoked" in trialyard("token", "list", TRIALYARD_PROJECT="support")
