"""What the API refuses: bad input, and callers who may not."""

import json

import pytest

from tests.service import COUNTER_TOOLS, TOKEN, jsonl, ok

CASE = {"id": "a", "input": "Is it?", "expected": {"answer": "yes"}}
GOOD = {"cases.jsonl": jsonl([CASE])}


@pytest.mark.parametrize(
    ("files", "where"),
    [
        ({"cases.jsonl": jsonl([CASE]) + "{oops\n"}, {"file": "cases.jsonl", "line": 2}),
        ({"cases.jsonl": jsonl([CASE, CASE])}, {"line": 2, "field": "id"}),
        (
            {"cases.jsonl": jsonl([CASE | {"tag": "x"}])},
            {"line": 1, "field": "tag", "message": "unknown key"},
        ),
        ({"cases.jsonl": jsonl([CASE | {"tags": "x"}])}, {"field": "tags", "message": "must be a list"}),
        (GOOD | {"environment/tools.py": "\nimport nowhere\n"}, {"file": "environment/tools.py", "line": 2}),
        (GOOD | {"environment/tools.py": "", "policy.md": "Be kind."}, {"file": "policy.md"}),
        (GOOD | {"../outside.txt": "x"}, {"file": "../outside.txt"}),
        (GOOD | {"/etc/outside.txt": "x"}, {"file": "/etc/outside.txt"}),
        (GOOD | {"a": "x", "a/b": "x"}, {"file": "a"}),
    ],
)
def test_a_bad_upload_says_where_and_stores_nothing(service, files, where):
    response = service.upload("never-stored", files)
    assert (response.status_code, response.headers["content-type"]) == (422, "application/problem+json")
    assert where.items() <= response.json()["errors"][0].items()
    assert service.http.get("/v1/test-sets/never-stored/versions").status_code == 404
    assert service.sql("SELECT count(*) FROM checks") == [(0,)]


def test_the_same_content_is_the_same_version(service):
    first = service.upload("same", GOOD)
    again = service.upload("same", {"other-name.jsonl": "\ufeff" + jsonl([CASE]).replace(": ", ":")})
    changed = service.upload("same", {"cases.jsonl": jsonl([CASE | {"input": "Is it not?"}])})
    assert [(r.status_code, r.json()["version"]) for r in (first, again, changed)] == [
        (201, 1),
        (200, 1),
        (201, 2),
    ]
    assert (again.json()["latest"], service.upload("same", GOOD).json()["latest"]) == (None, 2)


def test_a_push_points_out_paths_that_look_misspelt(service):
    expected = {
        "changes": {"/orders/W1/staus": "done", "/orders/W2": {}},
        "ignore": ["/logs/*", "/orders/*/seen"],
    }
    files = {
        "cases.jsonl": jsonl([CASE | {"expected": expected}]),
        "environment/tools.py": COUNTER_TOOLS,
        "environment/state.json": '{"orders": {"W1": {"status": "new"}}}',
    }
    assert [notice["message"] for notice in ok(service.upload("misspelt", files))["notices"]] == [
        "the starting state has no '/logs/*', nor any 'logs'",
        "the starting state has no '/orders/W1/staus'; did you mean 'status'?",
    ]


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"test_set": "question"}, "test_set", "did you mean 'questions'"),
        ({"test_set": "questions@999"}, "test_set", "has no version 999"),
        ({"pipeline": "none-such"}, "pipeline", "no pipeline"),
        ({"models": {"default": "locl/m"}}, "models.default", "did you mean 'local'"),
        ({"models": {"default": "m"}}, "models.default", "provider/model"),
        ({"models": {"default": "ollama/m"}}, "models.default", "add [providers.ollama] to trialyard.toml"),
        ({"models": {"answr": "local/m"}}, "models.answr", "did you mean 'answer'"),
        (
            {"models": {"default": {"model": "local/m", "base_url": "x"}}},
            "models.default.base_url",
            "unknown key",
        ),
        ({"models": {"default": {"model": "claude/m", "seed": 1}}}, "models.default.seed", "not a setting"),
        (
            {"models": {"default": {"model": "local/m", "stop": ["\ud800"]}}},
            "models.default.stop.0",
            "string",
        ),
        ({"test_set": "./cases.jsonl"}, "test_set", "push a file or folder first"),
        ({"image": "python:3.12"}, "image", "runs no images"),
        ({"follow_up": 3}, "follow_up", "at least 2 trials"),
        ({"trails": 3}, "trails", "unknown key"),
        ({"trials": 0}, "trials", "greater than"),
        ({"caps": {"usd": -1}}, "caps.usd", "greater than"),
        ({"holdout": "only"}, "holdout", "no case is held out"),
    ],
)
def test_a_bad_job_names_its_field_and_spends_nothing(service, model, change, field, words):
    job = {"test_set": service.questions(1), "models": {"default": "local/m"}} | change
    before = service.sql("SELECT count(*) FROM jobs")
    response = service.http.post(
        "/v1/jobs", content=json.dumps(job), headers={"Content-Type": "application/json"}
    )
    problem = response.json()["errors"][0]
    assert (response.status_code, problem["field"]) == (422, field)
    assert words in problem["message"]
    assert (service.sql("SELECT count(*) FROM jobs"), model.requests) == (before, [])


def test_sizes_past_the_limits_are_refused(service):
    assert service.http.post("/v1/jobs", json={"labels": {"a": "x" * 2**20}}).status_code == 413
    job = {"test_set": service.questions(1001, "many"), "models": {"default": "local/m"}, "trials": 1000}
    assert service.http.post("/v1/jobs", json=job).status_code == 413


def test_extreme_numbers_do_no_harm(service):
    assert service.run(service.questions(1), budget_usd="0E-20000")["plan"]["budget_usd"] == "0.00"
    line = {"case": "a", "trial": 0, "calls": [{"step": "answer", "usage": {"input": 2**62}}]}
    assert service.upload("huge", {"r.jsonl": jsonl([line])}, "recordings").status_code == 422


def test_a_token_is_needed_and_only_its_hash_is_kept(service):
    with service.client("wrong") as stranger:
        assert stranger.get("/v1/jobs").status_code == 401
        assert stranger.get("/healthz").status_code == 200
    assert TOKEN not in service.everything_kept()


def test_a_viewer_reads_and_another_project_sees_nothing(service):
    job_id = service.run(service.questions(1))["job_id"]
    job = f"/v1/jobs/{job_id}"
    paths = [job, f"{job}/report", f"{job}/trials", f"{job}/recording", "/v1/test-sets/questions/versions"]
    paths.append(f"/v1/trials/{service.trials(job_id)[0]['id']}")
    with service.client_with("viewer") as viewer, service.client_with("admin", "others") as outsider:
        assert {viewer.get(path).status_code for path in paths} == {200}
        assert {outsider.get(path).status_code for path in paths} == {404}
        assert ok(outsider.get("/v1/jobs"))["items"] == []
        for action in ("cancel", "retry", "regrade"):
            assert viewer.post(f"{job}/{action}").status_code == 403
            assert outsider.post(f"{job}/{action}").status_code == 404


def test_held_out_cases_run_only_when_asked_for_and_show_only_in_totals(service):
    hidden = CASE | {"id": "hidden", "holdout": True, "tags": ["hidden-tag"]}
    test_set = service.push("partly-held", {"cases.jsonl": jsonl([CASE, hidden])})
    assert service.run(test_set)["trials"]["total"] == 1

    job_id = service.run(test_set, holdout="include")["job_id"]
    job = f"/v1/jobs/{job_id}"
    paths = [
        f"{job}/report",
        f"{job}/trials",
        f"{job}/recording",
        "/v1/test-sets/partly-held/versions/1/cases",
    ]
    assert all("hidden" in service.http.get(path).text for path in paths)
    with service.client_with("runner") as runner:
        assert ok(runner.get(f"{job}/report"))["trials"]["passed"] == 2
        assert not any("hidden" in runner.get(path).raise_for_status().text for path in paths)
        assert runner.get(f"/v1/trials/{service.trials(job_id)[1]['id']}").status_code == 404
