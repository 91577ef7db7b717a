"""Auditing a test set."""

import json

from tests.model_server import Raw
from tests.service import COUNTER_TOOLS, jsonl, ok

LETTER = "Dear desk, please send two pallets of bolts to our Leeds site by Friday, on the usual account."
JUDGE = {"type": "judge", "condition": "It is polite."}
OWN = {"type": "python", "function": "checks.py:check"}


def case(case_id, expected, wrong=None, **more):
    written = {"id": case_id, "input": f"Is {case_id} so?", "expected": expected}
    return written | ({"likely_wrong": wrong} if wrong else {}) | more


def audit_of(http, reference):
    return ok(http.get(f"/v1/test-sets/{reference.replace('@', '/versions/')}/audit"))


def found(audit, check):
    return {flaw["case_id"]: flaw["message"] for flaw in audit["checks"][check]["flaws"]}


def unchecked(audit, check):
    return {name: one["reason"] for one in audit["checks"][check]["unchecked"] for name in one["case_ids"]}


def test_each_kind_of_flaw_is_found_and_what_needs_a_worker_is_said_to(service, model, trialyard, tmp_path):
    refund = {"type": "contains", "value": "refund"}
    cases = [
        case("sound", {"answer": "yes"}, {"output": "no"}),
        case("blank", {"fields": {"site": None}}),
        case("never-says", {"graders": [refund | {"negate": True}]}),
        case("quiet-step", {"steps": {"detect": {"fields": {"site": None}}}}),
        case("loose", {"graders": [refund]}, {"output": "No refund.", "why": "It \x1b[31mrefuses."}),
        case("judged", {"graders": [JUDGE]}, {"output": "Go away."}),
        case("judged-and-fixed", {"answer": "yes", "graders": [JUDGE]}, {"output": "no"}),
        case("own", {"graders": [OWN | {"negate": True}]}, {"output": "no"}),
        case("stepwise", {"answer": "yes", "steps": {"detect": {"answer": "a"}}}, {"output": "yes"}),
        case("later", {"fields": {"site": "Hull", "item": "bolts"}}, input=LETTER),
        case("derived", {"fields": {"site": {"derived": "Hull"}}}),
        case("copy", {"answer": "no"}, input="Is sound so?"),
        case("near", {"answer": "yes"}, input=f"{LETTER} Thanks."),
        case("secret", {"fields": {"site": None}}, input="Held back, and much like none.", holdout=True),
        case("after-secret", {"answer": "yes"}, input="Held back, and much like none."),
    ]
    (folder := tmp_path / "flawed").mkdir()
    (folder / "cases.jsonl").write_text(jsonl(cases))
    (folder / "checks.py").write_text("def check(output):\n    return True\n")

    printed = trialyard("audit", folder, "--json", code=1)

    audit = json.loads(printed[printed.index("{") :])
    assert list(found(audit, "doing_nothing")) == ["blank", "never-says", "quiet-step", "secret"]
    assert list(found(audit, "likely_wrong")) == ["loose"]
    assert found(audit, "unsupported") == {"later": 'the input does not support site = "Hull"'}
    repeats = {flaw["case_id"]: flaw["other_case_id"] for flaw in audit["checks"]["duplicate"]["flaws"]}
    assert repeats == {"copy": "sound", "near": "later", "after-secret": "secret"}
    assert "graded differently" in found(audit, "duplicate")["copy"]
    assert list(unchecked(audit, "doing_nothing")) == ["judged", "own"]
    reasons = unchecked(audit, "likely_wrong")
    assert "only a judge" in reasons["judged"]
    assert "own grader" in reasons["own"]
    assert "steps' outputs" in reasons["stepwise"]
    assert audit["checks"]["likely_wrong"]["clear"] == 2
    assert audit["checks"]["every_model_fails"]["clear"] == 0
    assert model.requests == []
    (entry, *_) = ok(service.http.get("/v1/audit", params={"kind": "held_out_read"}))["items"]
    assert entry["action"] == "audit_test_set"

    with service.client_with("runner") as runner:
        seen = audit_of(runner, "flawed@1")
    assert (seen["cases"], seen["held_out_skipped"]) == (14, 1)
    assert '"secret"' not in json.dumps(seen)
    assert list(found(seen, "duplicate")) == ["copy", "near"]

    text = trialyard("audit", "flawed", code=1)
    assert "Doing nothing passes (4)" in text
    assert "secret (held out)" in text
    assert "\x1b" not in text
    skips = [f"--skip={check}" for check in ("doing_nothing", "likely_wrong", "unsupported", "duplicate")]
    assert "Not checked" in trialyard("audit", "flawed@1", *skips)
    assert "did you mean 'duplicate'" in trialyard("audit", "flawed", "--skip=duplicates", code=2)
    assert "did you mean 'flawed'" in trialyard("audit", "flawd", code=2)
    assert "no such file" in trialyard("audit", "gone/cases.jsonl", code=2)


def test_an_agents_wrong_result_is_held_to_the_state_and_not_to_calls_that_it_cannot_state(service):
    one, twice = {"changes": {"/count": 1}}, {"changes": {"/count": 2}}
    cases = [
        case("strict", {"actions": [{"name": "add"}]}, twice),
        case("ignoring", one | {"ignore": ["/note"]}, {"changes": {"/count": 1, "/note": "x"}}),
        case("by-call", one | {"required_calls": ["add"]}, one),
        case("by-call-and-state", one | {"required_calls": ["add"]}, twice),
        case("by-reply", one | {"reply_contains": ["done"]}, one),
        case("misplaced", one, {"changes": {"/no/where": 1}}),
        case("look", {"actions": [{"name": "look"}]}),
        case("impossible", one | {"unchanged": ["/count"]}),
        case("from-a-tool", one | {"fields": {"total": 41}}),
        case("elsewhere", twice, input="Is strict so?", setup=[{"path": "/count", "value": 1}]),
    ]
    files = {"environment/tools.py": COUNTER_TOOLS, "environment/state.json": '{"count": 0, "note": ""}'}

    audit = audit_of(service.http, service.push("audited-agent", files | {"cases.jsonl": jsonl(cases)}))

    assert {check: list(found(audit, check)) for check in audit["checks"] if found(audit, check)} == {
        "broken": ["impossible"],
        "doing_nothing": ["look"],
        "likely_wrong": ["ignoring"],
    }
    reasons = unchecked(audit, "likely_wrong")
    assert "tool calls" in reasons["by-call"]
    assert "an output" in reasons["by-reply"]
    assert "do not fit the starting state" in reasons["misplaced"]
    assert reasons.keys().isdisjoint({"strict", "by-call-and-state"})
    assert "from a tool" in unchecked(audit, "unsupported")["from-a-tool"]


def test_every_model_fails_a_case_by_its_hashes_and_an_error_is_no_failure(service, model):
    def answer(seen):
        if seen.case == "outage" and seen.model == "other":
            return Raw(500)
        return "no" if (seen.case, seen.model) == ("split", "other") else "yes"

    model.handler = answer
    cases = [case(name, {"answer": "no"}) for name in ("hard", "split", "outage", "mended")]
    hidden = case("was-hidden", {"answer": "no"})
    first = service.push("audited-history", {"cases.jsonl": jsonl([*cases, hidden | {"holdout": True}])})
    jobs = [
        service.submit(first, name, holdout="include", budget_usd="unlimited")
        for name in ("local/m", "local/other")
    ]
    assert [service.finish(job)["trials"]["error"] for job in jobs] == [0, 1]
    changed = [cases[0] | {"id": "renamed"}, *cases[1:3], case("mended", {"answer": "yes"}), hidden]
    second = service.push("audited-history", {"cases.jsonl": jsonl(changed)})

    audit = audit_of(service.http, second)

    message = "all 2 graded trials failed: local/m (1), local/other (1)"
    assert found(audit, "every_model_fails") == {"renamed": message, "was-hidden": message}
    reasons = unchecked(audit, "every_model_fails")
    assert list(reasons) == ["outage", "mended"]
    assert "only one model" in reasons["outage"]
    assert "no stored job" in reasons["mended"]
    with service.client_with("viewer") as viewer:
        assert list(found(audit_of(viewer, second), "every_model_fails")) == ["renamed"]
