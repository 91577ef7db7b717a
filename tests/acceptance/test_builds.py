"""Building a tiny domain through the whole service, from replies of which many are bad."""

import json
import threading
from collections import Counter
from decimal import Decimal

import pytest
from typer.testing import CliRunner

from tests import broadband
from tests.acceptance.test_scenarios import ASK, CLAIM, play
from tests.broadband import REPLIES, WORLD, author, subject_of
from tests.model_server import Raw, Say
from tests.service import INPUT_PRICE, OUTPUT_PRICE, TOKEN, billed, eventually, ok
from trialyard.cli.app import app

BUILD = (
    "build",
    "policy.md",
    "--tools",
    "tools.json",
    "--model",
    "local/m",
    "--out",
    "out",
    "--repairs",
    "1",
)
FEW_TOOLS = [tool for tool in broadband.TOOLS if tool.get("name") in ("transfer", "toggle_power")]
FEW_REPLIES = REPLIES | {"faults": [{"faults": REPLIES["faults"][0]["faults"][:1]}]}
SENT_BACK = {
    "tool look_up": "SyntaxError",
    "tool resume_account": "resume_account.account: the function takes no such argument",
    "tool restart_router": "restart_router({}) did not finish",
    "tool ticket_number": "did not give the same result twice",
    "tool pay_invoice": "at `shared.own(state).updat(",
    "tool plug_cable": "Cables are always at fault.",
    "bug 1 of plug_cable": "in a world where /router/cable is false",
    "mending 1 of plug_cable": "Cables are always at fault.",
    "faults": "- unplugged: the broken state does not fit the schema",
    "story off": "names the tool toggle_power",
    "story off+unplugged": "names the tool pay_invoice",
}
DROPPED = {
    "ticket_number": "did not give the same result twice",
    "harmless": "it breaks nothing",
    "stuck": "no line of the policy is quoted",
    "invented": "quote is not in the policy",
    "number 9 of round 0": "an earlier fault has the id off too",
    "easy": "these allowed calls repair it: resume_account",
    "off+unplugged": "names the tool pay_invoice",
}
COMBINED = ("off+unpaid", "unpaid+unplugged", "off+unpaid+unplugged")


@pytest.fixture
def trialyard(service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRIALYARD_URL", service.url)
    monkeypatch.setenv("TRIALYARD_TOKEN", TOKEN)
    (tmp_path / "policy.md").write_text(broadband.POLICY)
    (tmp_path / "tools.json").write_text(json.dumps(broadband.TOOLS))

    def run(*arguments, exit_code=0):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return run


def start(service, **fields):
    return ok(service.http.post("/v1/builds", json=broadband.spec(tools=FEW_TOOLS, **fields)))["id"]


def ended(service, build_id):
    def look():
        build = ok(service.http.get(f"/v1/builds/{build_id}"))
        return build["finished_at"] and build

    return eventually(look, 300)


def assert_each_says(found, wanted):
    assert found.keys() == wanted.keys()
    for name, words in wanted.items():
        assert words in found[name]


def test_only_what_runs_is_kept_and_every_scenario_can_be_passed(service, model, trialyard, tmp_path):
    model.handler = author()
    build = json.loads(trialyard(*BUILD, "--json").stdout)
    report, asked = build["report"], list(model.requests)

    sent_back = {one["subject"]: one["problem"] for one in report["repairs"]}
    assert_each_says(sent_back, SENT_BACK)
    told = {subject_of(seen): seen.messages[-1]["content"] for seen in asked}
    assert sent_back.pop("bug 1 of plug_cable") in told["mending 1 of plug_cable", 0]
    assert all(problem in told[subject, 1] for subject, problem in sent_back.items())
    assert_each_says({one["name"]: one["reason"] for one in report["dropped"]}, DROPPED)
    assert len(report["tools"]) == len(broadband.TOOLS) - 1
    assert (build["status"], Decimal(build["cost_usd"])) == ("finished", billed(asked))

    tools = {tool["name"]: tool for tool in report["tools"]}
    assert [(one["source"], one["line"]) for one in tools["resume_account"]["grounds"]] == [("policy.md", 3)]
    assert [one["source"] for one in tools["plug_cable"]["grounds"]] == ["the tool list"]
    assert "not in the policy" in tools["plug_cable"]["assumptions"][0]["question"]
    page = (tmp_path / "out/build/assumptions.md").read_text()
    assert r"- A customer has \<b\>one\</b\> router. **To decide:** Can there be more?" in page
    # No health check asks whether the invoice was paid.
    assert "`required_calls`.\n\n- unpaid: send-invoice, pay_invoice\n\n" in page

    proofs = {one["id"]: one["actions"] for one in report["scenarios"]}
    assert set(proofs) == {*("off", "unpaid", "closed", "unplugged"), *COMBINED}
    assert [(one["name"], one.get("by")) for one in proofs["unpaid"]] == [
        ("send-invoice", None),
        ("pay_invoice", "customer"),
        ("resume_account", None),
        ("restart_router", "customer"),
    ]
    assert [one["name"] for one in proofs["closed"]] == ["transfer"]
    assert len(proofs["off+unpaid+unplugged"]) == 6

    def proof(seen):
        steps = proofs[seen.case]
        return [ASK + one["name"] if "by" in one else (one["name"], one["arguments"]) for one in steps]

    pushed = json.loads(trialyard("push", "out", "--json").stdout)
    for script, passes in [(proof, len(proofs)), (lambda _: [CLAIM], 0)]:
        model.handler = play(script)
        counts = service.run(f"out@{pushed['version']}")["trials"]
        assert (counts["passed"], counts["failed"]) == (passes, len(proofs) - passes)

    (trial_id,) = service.sql("SELECT id FROM trials WHERE job_id = %s", build["id"])[0]
    for path in (f"jobs/{build['id']}", f"jobs/{build['id']}/report", f"trials/{trial_id}"):
        assert service.http.get(f"/v1/{path}").status_code == 404
    assert build["id"] not in service.http.get("/v1/jobs").text
    lines = eventually(
        lambda: [one for one in service.http.get("/metrics").text.split("\n") if "(build)" in one]
    )
    assert not [line for line in lines if "pass" in line.partition("{")[0]]

    cases = tmp_path / "out/cases.jsonl"
    cases.write_text(edited := cases.read_text().replace("No light", "No lamp"))
    model.requests.clear()
    for command in (BUILD, ("builds", "show", build["id"], "--out", "out")):
        assert "would lose your edits to cases.jsonl" in trialyard(*command, exit_code=2).stderr
    assert (cases.read_text(), model.requests) == (edited, [])
    trialyard("builds", "show", build["id"], "--out", "out", "--force")
    assert "No light" in cases.read_text()


def test_a_spent_budget_keeps_what_was_built_and_a_raised_one_pays_for_the_rest(
    service, model, trialyard, tmp_path
):
    write = author(FEW_REPLIES)
    # Each reply costs its whole limit, so the budget has room for the world and the two tools.
    model.handler = lambda seen: Say(write(seen), input_tokens=1, output_tokens=seen.max_tokens)
    (tmp_path / "tools.json").write_text(json.dumps({"tools": FEW_TOOLS}))
    each = OUTPUT_PRICE / 10 + INPUT_PRICE / 10**6

    result = trialyard(*BUILD, "--max-tokens", "100000", "--budget-usd", str(each * 7 / 2), exit_code=3)

    build_id = model.requests[0].job
    assert "has no room for another call" in " ".join(result.stdout.split())
    assert f"trialyard builds resume {build_id} --out out --budget-usd USD" in result.stderr
    assert "def toggle_power" in (tmp_path / "out/environment/customer_tools.py").read_text()
    assert not (tmp_path / "out/cases.jsonl").exists()
    assert billed(model.requests) == 3 * each

    again = ("builds", "resume", build_id, "--out", "out", "--json", "--budget-usd")
    assert "already spent" in trialyard(*again, str(each), exit_code=2).stderr
    build = json.loads(trialyard(*again, str(each * 10)).stdout)
    assert set(Counter(map(subject_of, model.requests)).values()) == {1}
    assert Decimal(build["cost_usd"]) == billed(model.requests) == 6 * each
    assert json.loads((tmp_path / "out/cases.jsonl").read_text())["id"] == "off"


def test_an_outage_uses_up_no_repair_and_drops_nothing(service, model):
    write, is_down = author(FEW_REPLIES), threading.Event()
    is_down.set()

    def handler(seen):
        if is_down.is_set() and subject_of(seen) == ("story off", 1):
            return Raw(503, {"error": {"message": "overloaded"}})
        return write(seen)

    model.handler = handler
    build_id = start(service, model="claude/m")
    waiting = eventually(lambda: ok(service.http.get(f"/v1/builds/{build_id}"))["waiting"])
    assert (waiting["kind"], waiting["cause"]) == ("outage", "claude/m: HTTP 503: overloaded")

    is_down.clear()
    build = ended(service, build_id)
    assert build["report"]["dropped"] == []
    assert (build["status"], build["stop"], len(build["report"]["scenarios"])) == ("finished", None, 1)
    repeated = {subject for subject, count in Counter(map(subject_of, model.requests)).items() if count > 1}
    assert repeated == {("story off", 1)}
    assert service.http.post(f"/v1/builds/{build['id']}/resume").status_code == 409


def test_faults_hold_for_the_tools_as_they_are_released(service, model):
    status, cable = 'shared.own(state)["status"]', 'state["router"]["cable"]'
    resumes = f'{status} = "active"'
    faults = [
        broadband.fault("closed", {broadband.STATUS: "closed"}, "Never resume a closed account"),
        broadband.fault("frozen", {broadband.STATUS: "frozen"}),
        broadband.fault("unplugged", {"/router/cable": False}),
    ]
    replies = REPLIES | {
        # As first written it cannot reopen an account, and only a later fault has it mended.
        "tool reopen": [broadband.tool("reopen(state)", f'assert {status} != "frozen"', when="True")],
        "mending 1 of reopen": [broadband.tool("reopen(state)", resumes, when="True")],
        "tool plug_cable": [broadband.tool("plug_cable(state)", f"{cable} = True", when="True")],
        "tool peek": [broadband.tool("peek(state)", f"return 1 / {cable}")],
        "faults": [{"faults": faults}, {"faults": []}],
    }
    model.handler = author(replies | {"mending 1 of peek": replies["tool peek"]})
    tools = [FEW_TOOLS[0], *({"name": name, "used_by": "agent"} for name in ("reopen", "plug_cable", "peek"))]

    started = ok(service.http.post("/v1/builds", json=broadband.spec(tools=tools)))
    report = ended(service, started["id"])["report"]

    assert [one["id"] for one in report["scenarios"]] == ["frozen"]
    assert_each_says(
        {one["name"]: one["reason"] for one in report["dropped"]},
        {"closed": "these allowed calls repair it: reopen", "unplugged": "peek({}) raised ZeroDivisionError"},
    )


def test_a_tool_that_only_reads_is_sent_back_if_it_writes_in_any_world(service, model):
    counts = broadband.tool("look(state)", 'state["looks"] = 1')
    notes = broadband.tool("look(state)", 'if not state["router"]["power"]: state["seen_off"] = True')
    reads = broadband.tool("look(state)", 'return state["router"]')
    model.handler = author(FEW_REPLIES | {"tool look": [counts, notes], "mending 1 of look": [reads]})
    spec = broadband.spec(tools=[*FEW_TOOLS, {"name": "look", "used_by": "agent"}])

    build = ended(service, ok(service.http.post("/v1/builds", json=spec))["id"])

    problems = {one["subject"]: one["problem"] for one in build["report"]["repairs"]}
    assert "look({}) changed the state" in problems["tool look"]
    assert problems["bug 1 of look"].endswith("in a world where /router/power is false")
    files = ok(service.http.get(f"/v1/builds/{build['id']}/files"))["files"]
    model.handler = play(lambda _: [("look", {}), ASK + "toggle_power"])
    assert service.run(service.push("looking", files))["trials"]["passed"] == 1


def test_a_world_that_never_works_stops_the_build_with_the_cause(service, model):
    unhealthy = WORLD | {"health": "def is_online(state):\n    return False\n"}
    model.handler = author({"world": ["Gladly!", WORLD | {"shared": "import os, nothing"}, unhealthy]})

    build = ended(service, start(service, repairs=2))

    assert [one["problem"] for one in build["report"]["repairs"]] == [
        "it has the wrong shape: must be an object",
        "ModuleNotFoundError: No module named 'nothing' (shared.py, at `import os, nothing`)",
    ]
    assert (build["status"], build["stop"]["kind"]) == ("stopped", "unbuildable")
    assert build["stop"]["cause"].endswith("must be healthy, but these fail: is_online")
    assert ok(service.http.get(f"/v1/builds/{build['id']}/files")) == {"files": {}}
    assert service.http.post(f"/v1/builds/{build['id']}/resume").status_code == 409


def test_bad_input_is_refused_by_name_before_anything_is_spent(service, model, trialyard, tmp_path):
    (tmp_path / "tools.json").write_text('[{"name": "a", "used_by": "agent"}, {"name": "b"}]')
    assert 'tools.json: tools.1: b: `used_by` must be "agent"' in trialyard(*BUILD, exit_code=2).stderr
    (tmp_path / "policy.md").write_text("\n  \n")
    assert "policy.md: the policy is empty" in trialyard(*BUILD, exit_code=2).stderr
    for fields, words in [
        ({"policies": [{"name": "p", "text": " "}]}, "policies.0.text: the policy is empty"),
        ({"tools": {"functions": []}}, "tools: must be a list of tools"),
        ({"model": "nowhere/m"}, "model: no worker has the provider"),
        ({"model": "local/unpriced"}, "model: the price of local/unpriced is unknown"),
    ]:
        response = service.http.post("/v1/builds", json=broadband.spec(**fields))
        assert (response.status_code, words in response.json()["detail"]) == (422, True), response.text
    assert model.requests == []
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_after_kill_9_only_the_call_in_flight_is_paid_twice(own_service):
    # Its error differs from run to run, and the repair's request must still be found in the journal.
    noisy = broadband.tool("toggle_power(state)", "import random; raise KeyError(random.random())")
    replies = FEW_REPLIES | {"tool toggle_power": [noisy, noisy, *REPLIES["tool toggle_power"]]}
    write, held, release = author(replies), threading.Event(), threading.Event()

    def handler(seen):
        if subject_of(seen) == ("tool toggle_power", 2) and not held.is_set():
            held.set()
            release.wait(300)
        return write(seen)

    model, service = own_service(handler, lease_seconds=3)
    build_id = start(service, repairs=2)
    eventually(lambda: held.is_set() and ok(service.http.get(f"/v1/builds/{build_id}"))["report"]["tools"])
    service.workers[0].kill()
    release.set()
    service.start_worker()

    assert ended(service, build_id)["status"] == "finished"
    repeated = {
        subject: count for subject, count in Counter(map(subject_of, model.requests)).items() if count > 1
    }
    assert repeated == {("tool toggle_power", 2): 2}
    assert service.sql("SELECT reserved_usd FROM budgets") == [(0,)]
