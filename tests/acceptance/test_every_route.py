"""Every route in the OpenAPI document needs its role, and shows nothing of another project."""

import re

import pytest

from tests import broadband
from tests.service import eventually, jsonl, ok

ROLES = ("scraper", "viewer", "runner", "admin")
OPEN = {"health", "readiness"}
NEEDS = {
    "scraper": {"who_am_i", "metrics"},
    "admin": {
        *("set_retention", "erase_case", "erase_candidate", "dry_run_erasure", "list_erasures"),
        "create_token",
        "list_tokens",
        "revoke_token",
        "list_audit_entries",
    },
    "viewer": {"create_sign_in_link"},
    "operator": {"put_project"},
}
"""Any other GET needs a viewer, and any other method a runner."""
MAKE_THEIR_OWN = {"push_test_set", "push_pipeline", "push_recording", "apply_schedule"}

NAME = "zebra"
JOB = {"test_set": NAME, "pipeline": NAME, "models": {"default": "local/m"}}
SCHEDULE = {"name": NAME, "cron": "0 3 * * *", "job": JOB | {"gate": {"min_pass_hat_k": {"1": 1.0}}}}
COMPARISON = JOB | {
    "candidates": {"say": ["claude/m"]},
    "requirements": {"min_accuracy": 0.1},
    "budget_usd": 5,
}
BUILD = broadband.spec(tools=broadband.TOOLS[:1], budget_usd=0)
CANDIDATE = {"input": "A stripe- or two.", "confirmed": {"site": "Hull"}}
BODIES = {
    "submit_job": JOB,
    "dry_run_job": JOB,
    "start_discrimination": {"job": JOB},
    "create_schedule": SCHEDULE,
    "apply_schedule": SCHEDULE,
    "start_comparison": COMPARISON,
    "start_build": BUILD,
    "resume_build": {"budget_usd": 0},
    "dry_run_comparison": COMPARISON,
    "override_rule": {"rule": "min_pass_hat_k.1", "reason": "Known."},
    "create_token": {"name": "another", "role": "viewer"},
    "seed_schedule": {"nights": 0},
    "set_retention": {"transcript_days": None},
    "erase_case": {"case_id": "stripe-no", "reason": "Asked."},
    "dry_run_erasure": {"case_id": "stripe-no", "reason": "Asked."},
    "post_candidate": CANDIDATE,
    "start_drafting": {"test_set": "drafted", "examples": ["Asked, and done."], "model": "local/m"},
    "edit_candidate": {"input": "Is it a stripe-?", "expected": {"answer": "yes"}},
    "post_reply": {"input": "A stripe-?", "output": "no"},
    "label_trial": {"verdict": "right"},
    "label_review": {"verdict": "right"},
    "resolve_candidate": {"fields": {"site": "blank"}},
}


@pytest.fixture
def owned(service):
    """One of everything in the project `owners`, as values for the routes' parameters."""
    ok(service.http.put("/v1/projects/owners"))
    service.http.headers["X-Trialyard-Project"] = "owners"
    try:
        cases = [
            {"id": f"stripe-{said}", "input": "Is it?", "expected": {"answer": said}}
            for said in ("yes", "no")
        ]
        service.push(NAME, {"cases.jsonl": jsonl(cases)})
        service.push(NAME, {"pipeline.yaml": "steps: [{name: say}]"}, "pipelines")
        service.push(
            NAME, {"r.jsonl": jsonl([{"case": "stripe-yes", "trial": 0, "calls": []}])}, "recordings"
        )
        baseline = service.run(NAME, pipeline=NAME)["job_id"]
        service.act(baseline, "promote")
        ok(service.http.post("/v1/tokens", json={"name": NAME, "role": "viewer"}))
        ok(service.http.post("/v1/schedules", json=SCHEDULE))
        job_id = service.finish(ok(service.http.post(f"/v1/schedules/{NAME}/run"))["id"])["job_id"]
        comparison = ok(service.http.post("/v1/comparisons", json=COMPARISON))["id"]
        eventually(lambda: ok(service.http.get(f"/v1/comparisons/{comparison}"))["status"] == "finished")
        candidate_id = ok(service.http.post(f"/v1/test-sets/{NAME}/candidates", json=CANDIDATE))["id"]
        BODIES["accept_candidates"] = {"candidates": [candidate_id]}
        review = ok(service.http.post(f"/v1/trials/{service.trials(job_id)[0]['id']}/review"))
        return {
            "build_id": ok(service.http.post("/v1/builds", json=BUILD | {"name": NAME}))["id"],
            "review_id": review["id"],
            "candidate_id": candidate_id,
            "name": NAME,
            "version": 1,
            "job_id": job_id,
            "baseline_id": baseline,
            "trial_id": service.trials(job_id)[0]["id"],
            "alert_id": eventually(lambda: ok(service.http.get("/v1/alerts"))["items"])[0]["id"],
            "comparison_id": comparison,
            "step": "say",
        }
    finally:
        del service.http.headers["X-Trialyard-Project"]


def needed_by(action, method):
    listed = (role for role, actions in NEEDS.items() if action in actions)
    return next(listed, "viewer" if method == "GET" else "runner")


def test_every_route_needs_its_role_and_keeps_projects_apart(service, owned):
    paths = ok(service.http.get("/openapi.json"))["paths"]
    routes = [
        (how["operationId"], method.upper(), path) for path in paths for method, how in paths[path].items()
    ]
    assert {action for action, _, _ in routes} >= OPEN.union(MAKE_THEIR_OWN, BODIES, *NEEDS.values())
    # Reads first, and removals last, so that each route finds its subject.
    routes.sort(key=lambda route: ("GET", "POST", "PUT", "DELETE").index(route[1]))
    clients = {role: service.client_with(role, "owners") for role in ROLES}
    clients |= {"outsider": service.client_with("admin", "outsiders"), "stranger": service.client("wrong")}
    secrets = re.compile(
        "|".join(["stripe-", *(owned[key] for key in ("job_id", "baseline_id", "comparison_id", "build_id"))])
    )

    for action, method, path in (route for route in routes if route[0] not in OPEN):
        address = path.format(**owned)

        def ask(who, action=action, method=method, address=address):
            return clients[who].request(method, address, json=BODIES.get(action))

        assert ask("stranger").status_code == 401, action
        outside = ask("outsider")
        if "{" in path and action not in MAKE_THEIR_OWN:
            assert outside.status_code == (403 if action == "put_project" else 404), action
        elif outside.is_success:
            assert not re.search(f"{NAME}|owners", outside.text), action
        assert set(secrets.findall(outside.text)) <= set(secrets.findall(address)), action

        needed = needed_by(action, method)
        allowed = ("scraper", "admin") if action == "metrics" else ROLES[(*ROLES, "operator").index(needed) :]
        for role in (role for role in ROLES if role not in allowed):
            assert ask(role).status_code == 403, (action, role)
        if allowed:
            inside = ask(allowed[0])
            assert inside.status_code in ((200,) if method == "GET" else (200, 201, 204, 409, 422)), action

    changes = {action for action, method, _ in routes if method != "GET" and not action.startswith("dry_run")}
    audited = ok(clients["admin"].get("/v1/audit", params={"limit": 1000}))["items"]
    assert {entry["action"] for entry in audited} == changes
    for client in clients.values():
        client.close()
