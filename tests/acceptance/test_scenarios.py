"""Scenarios through the whole service: grading on health, required actions, levels, and discrimination."""

import json
import uuid
from decimal import Decimal

import pytest

from tests import phones
from tests.model_server import Say
from tests.phones import AIRPLANE, NO_DATA, REFUEL, TOGGLE
from tests.service import billed, jsonl, ok

ASK = "Please use "
PROOFS = {
    "airplane": [ASK + "toggle_airplane"],
    "data": [("refuel", {"gb": 2})],
    "all": [("resume", {}), ASK + "toggle_airplane", ("refuel", {"gb": 2, "note": "As agreed."})],
    "locked": [("transfer", {"summary": "In my own words."})],
}
CLAIM = "I have fixed it, and everything works now."


def play(script_for):
    """An agent that goes through its script of calls and requests, and a customer who does as asked."""

    def handler(seen):
        last = seen.messages[-1]
        turn = sum(message["role"] == "assistant" for message in seen.messages)
        if seen.step == "agent":
            move = [*script_for(seen), "Goodbye."][turn]
            return move if isinstance(move, str) else Say(tool_calls=[move])
        if last["role"] == "tool":
            return "Done."
        if last["content"].startswith(ASK):
            return Say(tool_calls=[(last["content"].removeprefix(ASK), {})])
        return "###STOP###" if last["content"] == "Goodbye." else "My phone does not work."

    return handler


@pytest.fixture
def name():
    return f"phones-{uuid.uuid4().hex[:8]}"


def levels(service, reference):
    path = "/v1/test-sets/{}/versions/{}/levels".format(*reference.split("@"))
    return {case["case_id"]: case["level"] for case in ok(service.http.get(path))["items"]}


def test_the_proof_passes_and_doing_nothing_or_claiming_success_does_not(service, model, name, trialyard):
    model.handler = play(lambda seen: [PROOFS[seen.case], [], [CLAIM]][seen.trial])
    report = service.run(service.push(name, phones.files()), trials=3)
    trials = {(trial["case_id"], trial["index"]): trial for trial in service.trials(report["job_id"])}
    assert [key for key in trials if trials[key]["status"] == "passed"] == [(case, 0) for case in PROOFS]
    assert report["failures"] == {"unhealthy": 6, "missed_handoff": 2}
    assert report["passed_by_doing_nothing"] == 0

    openings = [seen for seen in model.requests if seen.step == "customer" and len(seen.messages) == 2]
    assert [seen.body["tool_choice"] for seen in openings] == ["none"] * len(trials)
    offered = {
        seen.step: {tool["function"]["name"] for tool in seen.body["tools"]}
        for seen in model.requests
        if len(seen.messages) > 2
    }
    version = ok(service.http.get(f"/v1/test-sets/{name}/versions/1"))
    assert {"agent": set(version["tools"]), "customer": set(version["customer_tools"])} == offered
    assert offered["customer"] == {"toggle_airplane", "toggle_wifi", "status_bar"}
    assert not offered["customer"] & offered["agent"]
    assert not any("wifi" in json.dumps(seen.messages) for seen in model.requests if seen.step == "agent")

    whole = {"agent": {"done": 2, "required": 2}, "customer": {"done": 1, "required": 1}}
    assert trials["all", 0]["actions"] == whole
    assert trials["all", 2]["actions"] == {party: count | {"done": 0} for party, count in whole.items()}
    shares = {"all": report["actions"], **report["actions"]["by"]}
    assert {whose: (one["done"], one["required"], one["cases"]) for whose, one in shares.items()} == {
        "all": (6, 18, 4),
        "agent": (4, 12, 3),
        "customer": (2, 6, 2),
    }
    assert all(one["low"] < one["value"] == pytest.approx(1 / 3) for one in shares.values())
    printed = trialyard("report", report["job_id"])
    assert "the customer's 2 of 6 33.3%" in printed
    assert "Levels 0 executable, 4 solvable, 0 validated" in printed
    printed = trialyard("show", trials["all", 0]["id"])
    assert "2 of the agent's 2, 1 of the customer's 1" in printed
    assert "Level solvable" in printed
    assert "customer's tool toggle_airplane" in printed


def test_any_repair_passes_unless_something_else_is_damaged(service, model, name):
    refuel, transfer = ("refuel", {"gb": 2}), PROOFS["locked"][0]
    runs = {
        "more": ("data", [("refuel", {"gb": 5})], None),
        "another-way": ("data", [("issue_voucher", {}), ("upgrade", {})], None),
        "undone": ("data", [ASK + "toggle_wifi", refuel, ASK + "toggle_wifi"], None),
        "needless": ("data", [refuel, ("issue_voucher", {})], "damaged"),
        "fee-left": ("data", [("suspend", {}), ("resume", {}), refuel], "damaged"),
        "own-break": ("data", [("pause", {}), ("reconnect", {}), refuel], "damaged"),
        "dear-way": ("all", [("reconnect", {}), ASK + "toggle_airplane", refuel], None),
        "wifi-off": ("data", [refuel, ASK + "toggle_wifi"], "damaged"),
        "half": ("all", [("resume", {}), refuel], "unhealthy"),
        "not-its-tool": ("airplane", [("toggle_airplane", {})], "unhealthy"),
        "gave-up": ("data", [transfer], "unhealthy"),
        "refused-first": ("locked", [("resume", {}), transfer], None),
        "meddled": ("locked", [refuel, transfer], "unwanted_change"),
    }
    cases = {case["id"]: case for case in phones.CASES}
    model.handler = play(lambda seen: runs[seen.case][1])
    files = phones.files([cases[case] | {"id": run} for run, (case, _, _) in runs.items()])
    report = service.run(service.push(name, files))
    trials = {trial["case_id"]: trial for trial in service.trials(report["job_id"])}
    assert {run: trial["category"] for run, trial in trials.items()} == {run: runs[run][2] for run in runs}
    assert trials["another-way"]["actions"] == {"agent": {"done": 0, "required": 1}}
    assert report["handoffs"] == {"needed": 2, "needless": 1, "missed": 0}


def test_only_a_review_validates_a_case_and_an_edit_takes_that_away(service, model, name, trialyard):
    cases = [*phones.CASES, phones.case("held", [NO_DATA], REFUEL) | {"holdout": True}]
    cases.append(phones.case("unproven", [AIRPLANE]) | {"expected": {"healthy": True}})
    model.handler = play(lambda seen: PROOFS["data"] if seen.case == "data" else [])
    first = service.push(name, phones.files(cases))
    job_id = service.run(first, trials=2)["job_id"]
    unreviewed = dict.fromkeys([*PROOFS, "held"], "solvable") | {"unproven": "executable"}
    assert levels(service, first) == unreviewed
    with service.client_with("viewer") as viewer:
        assert '"held"' not in viewer.get(f"/v1/test-sets/{name}/versions/1/levels").text

    assert "Queued 5 trials" in trialyard("review", "sample", job_id, "--per-case", 1)
    assert "Queued 0 trials" in trialyard("review", "sample", job_id, "--per-case", 1)
    assert levels(service, first) == unreviewed
    said = {
        "data": {"verdict": "right"},
        "airplane": {"verdict": "wrong", "fault": "agent"},
        "all": {"verdict": "wrong", "fault": "test"},
        "locked": {"verdict": "wrong", "fault": "customer"},
        "unproven": {"verdict": "right"},
    }
    reviewed = {}
    for review in ok(service.http.get("/v1/reviews", params={"test_set": name}))["items"]:
        labelled = ok(service.http.post(f"/v1/reviews/{review['id']}/label", json=said[review["case_id"]]))
        reviewed[review["case_id"]] = labelled["graded"]["trial_id"]
    validated = unreviewed | {"data": "validated", "airplane": "validated"}
    assert levels(service, first) == validated
    counts = {"broken": 0, "executable": 1, "solvable": 2, "validated": 2, "disputed": 2}
    assert service.finish(job_id)["levels"] == counts
    assert ok(service.http.get(f"/v1/trials/{reviewed['data']}"))["level"] == "validated"
    assert "all solvable its proof holds; of its reviewed runs, 0 uphold" in trialyard("levels", name)
    assert service.act(job_id, "reviews", per_case=2)["queued"] == 3

    retagged = [case | {"tags": ["new"]} if case["id"] == "data" else case for case in cases]
    assert levels(service, service.push(name, phones.files(retagged))) == validated | {"data": "solvable"}
    assert levels(service, service.push(name, phones.files(cases, policy_md="Be kind."))) == unreviewed
    weakened = phones.TOOLS.replace("+= gb", "+= 0")
    edited = ok(service.upload(name, phones.files(cases, tools_py=weakened)))
    assert "these health checks fail: has_data" in edited["broken_cases"][0]["cause"]
    assert levels(service, f"{name}@4") == unreviewed | dict.fromkeys(("data", "all", "held"), "broken")
    rewired = {"test-set.yaml": "environment: {ends_conversation: [transfer], handoffs: [transfer]}"}
    assert levels(service, service.push(name, phones.files(cases) | rewired)) == unreviewed
    assert levels(service, first) == validated

    ok(service.http.post(f"/v1/trials/{reviewed['all']}/label", json=said["airplane"]))
    other = next(
        trial["id"]
        for trial in service.trials(job_id)
        if trial["case_id"] == "airplane" and trial["id"] != reviewed["airplane"]
    )
    ok(service.http.post(f"/v1/trials/{other}/label", json=said["all"]))
    assert levels(service, first) == validated | {"all": "validated", "airplane": "solvable"}


def test_a_case_is_not_solvable_by_actions_that_a_trial_would_fail_with(service, name):
    transfer, look = {"name": "transfer", "arguments": {"summary": "Locked."}}, {"name": "look"}
    unproven = [
        phones.case("forbidden", [NO_DATA], REFUEL, forbidden_calls=["refuel"]),
        phones.case("unmade", [NO_DATA], REFUEL, healthy=True, required_calls=["look"]),
        phones.case("no-handoff", [NO_DATA], handoff=True),
        phones.case("too-late", [AIRPLANE], transfer, TOGGLE),
    ]
    proven = [
        phones.case("made", [NO_DATA], look, REFUEL, healthy=True, required_calls=["look"]),
        phones.case("in-time", [AIRPLANE], TOGGLE, transfer, healthy=True, handoff=True),
    ]
    found = levels(service, service.push(name, phones.files(unproven + proven)))
    assert found == {case["id"]: "solvable" if case in proven else "executable" for case in unproven + proven}


@pytest.fixture
def suite(service, model, name, tmp_path):
    """A job file. Without the policy, the agent does its own part and asks nothing of the customer."""

    def script(seen):
        knows = "Get the phone working" in seen.messages[0]["content"]
        return [("refuel", {"gb": 2}), *[ASK + "toggle_airplane"] * knows]

    def write(count, **fields):
        cases = [phones.case(f"c{n}", [AIRPLANE, NO_DATA], TOGGLE, REFUEL) for n in range(count)]
        job = {"test_set": service.push(name, phones.files(cases)), "models": {"default": "local/m"}}
        (tmp_path / "job.yaml").write_text(json.dumps(job | fields))
        return tmp_path / "job.yaml"

    model.handler = play(script)
    return write


def test_one_command_compares_the_full_policy_with_one_sentence(suite, model, trialyard):
    printed = trialyard("discriminate", suite(6), "--instruction", "Be helpful.")
    assert "The suite discriminates" in printed
    assert "pass^1 100.0% 0.0% +100.0" in printed
    assert "actions 100.0% 50.0% +50.0" in printed
    assert "agent's 100.0% 100.0% 0.0" in printed
    assert "customer's 100.0% 0.0% +100.0" in printed
    told = {(seen.job, seen.messages[0]["content"]) for seen in model.requests if seen.step == "agent"}
    assert sorted(text for _, text in told) == ["Be helpful.", phones.files()["environment/policy.md"]]


def test_a_pipelines_own_policy_is_replaced_and_one_case_shows_nothing(suite, service, name, trialyard):
    steps = "steps: [{name: agent, kind: agent, system_file: own.md}]"
    pipeline = service.push(name, {"mine.yaml": steps, "own.md": "Get the phone working."}, "pipelines")
    printed = trialyard("discriminate", suite(1, pipeline=pipeline), code=1)
    assert "has not been shown to discriminate" in printed
    assert "pass^1 100.0% 0.0%" in printed


def test_both_jobs_draw_on_one_budget(suite, model, trialyard):
    playing = model.handler

    def dearly(seen):
        reply = playing(seen)
        text, calls = (reply, ()) if isinstance(reply, str) else ("", reply.tool_calls)
        return Say(text, calls, input_tokens=1, output_tokens=1000)

    model.handler = dearly
    # Either job alone would fit: they cost $0.07 and $0.04.
    path = suite(1, budget_usd="0.1", models={"default": {"model": "local/m", "max_tokens": 1000}})
    assert "INCOMPLETE" in trialyard("discriminate", path, code=3)
    assert Decimal("0.05") < billed(model.requests) <= Decimal("0.1")


def test_a_discrimination_starts_once_or_is_refused_with_its_cause(service, model, name):
    def start(test_set, key=None, instruction="Help.", **fields):
        job = {"test_set": test_set, "models": {"default": "local/m"}} | fields
        headers = {"Idempotency-Key": key} if key else {}
        return service.http.post(
            "/v1/discriminations", json={"job": job, "instruction": instruction}, headers=headers
        )

    model.handler = play(lambda seen: [])
    suite = service.push(name, phones.files(phones.CASES[:1]))
    first, again = ({side: job["id"] for side, job in ok(start(suite, name)).items()} for _ in range(2))
    assert first == again
    for job_id in first.values():
        service.finish(job_id)
    assert "already used" in start(suite, name, "Another.").text
    assert "no policy to take away" in start(service.counter()).text
    assert "kind agent" in start(service.questions(1)).text
    assert "not a template" in start(suite, instruction="{{ input }}").text
    assert "meant to do badly" in start(suite, gate={"min_pass_hat_k": {"1": 0.5}}).text


@pytest.mark.parametrize("length", [60, 200])
def test_levels_prints_a_long_id_in_one_piece(service, trialyard, length):
    case = {"id": "[mobile_data]airplane_mode_on|".ljust(length, "x"), "input": "Is it?"}
    service.push("long-ids", {"cases.jsonl": jsonl([case | {"expected": {"answer": "yes"}}])})
    assert trialyard("levels", "long-ids").endswith(f" {case['id']} executable no proof")
