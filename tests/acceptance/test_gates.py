"""Comparisons and gates through the whole service, with a loopback model whose every answer is chosen."""

import json
import subprocess
import sys
import uuid
from decimal import Decimal
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from tests.model_server import Drop, Raw, Say
from tests.service import TOKEN, jsonl, ok
from trialyard import Client, JobSpec, ServiceError
from trialyard.cli.app import app
from trialyard.gates import Gates

RIGHT = {"supplier": "Acme", "site": None, "urgent": True}
MISSING = RIGHT | {"supplier": None}
INVENTING = RIGHT | {"site": "Atlantis"}
REJECTION = Raw(400, {"error": {"message": "not today"}})


def letters(count, **more):
    expected = {"fields": RIGHT}
    return [
        {"id": f"r{n}", "input": f"Urgent: Acme needs {n} vans.", "expected": expected, "tags": [f"t{n % 2}"]}
        | more.get(f"r{n}", {})
        for n in range(count)
    ]


class Desk:
    """A test set of its own, and jobs on it."""

    def __init__(self, service, model, client):
        self.service, self.model, self.client, self.gates = service, model, client, Gates(client)
        self.name = f"letters-{uuid.uuid4().hex[:8]}"
        self.answers = {}
        model.handler = self._answer

    def _answer(self, seen):
        answer = self.answers.get(seen.body.get("seed"), {}).get(seen.case, RIGHT)
        answer = answer(seen) if callable(answer) else answer
        return (
            answer if isinstance(answer, Raw) else Say(json.dumps(answer), input_tokens=100, output_tokens=10)
        )

    def push(self, cases):
        return self.service.push(self.name, {"cases.jsonl": jsonl(cases)})

    def spec(self, answers=None, **fields):
        """Each job has a seed, by which the model knows its answers, also in a rerun."""
        seed = len(self.answers)
        self.answers[seed] = answers or {}
        return {"test_set": self.name, "models": {"default": {"model": "local/m", "seed": seed}}} | fields

    def run(self, answers=None, **fields):
        return self.client.wait(
            self.client.submit(JobSpec.model_validate(self.spec(answers, **fields))).id
        ).id

    def command(self, *words):
        environment = {"TRIALYARD_URL": self.service.url, "TRIALYARD_TOKEN": TOKEN, "COLUMNS": "200"}
        return CliRunner().invoke(app, list(map(str, words)), env=environment, catch_exceptions=False)

    def statuses(self, job_id):
        return {rule.rule: rule.status for rule in self.gates.get(job_id).rules}


@pytest.fixture
def desk(service, model):
    with Client(service.url, TOKEN) as client:
        yield Desk(service, model, client)


def test_a_change_that_raises_the_total_but_invents_one_field_fails_until_overridden(desk, tmp_path):
    desk.push(letters(4))
    baseline = desk.run({"r0": MISSING, "r1": MISSING}, trials=4)
    assert desk.command("promote", baseline).exit_code == 0
    job = desk.run({"r3": INVENTING}, trials=4, gate={"baseline": "main"})
    assert desk.client.report(job).fields.right > desk.client.report(baseline).fields.right

    files = ("--junit", tmp_path / "gate.xml", "--markdown", tmp_path / "gate.md")
    shown = desk.command("gate", job, *files, "--public-url", "https://evals.example.com/")
    assert shown.exit_code == 1
    assert "site in case r3 (4 of 4 trials, against 0 of 4)" in shown.stdout
    assert desk.statuses(job) == {"no_drop.1": "passed", "inventions": "failed"}
    [invention] = desk.gates.get(job).new_inventions
    assert (invention.case_id, invention.field, invention.confirmed_by) == ("r3", "site", "test")
    assert invention.p_value == pytest.approx(1 / 70)
    assert invention.candidate.trial_ids == [trial.id for trial in desk.client.trials(job, case_id="r3")]
    [failure] = ElementTree.parse(tmp_path / "gate.xml").findall(".//testcase[@name='inventions']/failure")
    assert "site in case r3" in failure.get("message")
    comment = (tmp_path / "gate.md").read_text()
    assert f"(https://evals.example.com/trials/{invention.candidate.trial_ids[0]})" in comment
    assert desk.gates.markdown(job, public_url="https://evals.example.com") == comment
    assert desk.service.url.encode() in desk.gates.junit(job)

    found = ok(desk.service.http.get(f"/v1/jobs/{job}/compare/{baseline}"))
    assert (found["significant"], found["cases"]["gained"], found["cases"]["lost"]) == (
        False,
        ["r0", "r1"],
        ["r3"],
    )
    assert found["fields"]["faults"]["missing"] == {"baseline": 8, "candidate": 0}
    assert found["fields"]["faults"]["invented"] == {"baseline": 0, "candidate": 4}
    assert [(one["case_id"], one["field"]) for one in found["fields"]["gained"]] == [
        ("r0", "supplier"),
        ("r1", "supplier"),
    ]
    assert "too few cases" in found["summary"]

    assert "failed on inventions" in desk.command("promote", job).stderr
    assert "must say why" in desk.command("override", job, "inventions", "--reason", " ").stderr
    assert "did you mean 'inventions'" in desk.command("override", job, "invention", "--reason", "x").stderr
    assert "nothing to override" in desk.command("override", job, "no_drop.1", "--reason", "x").stderr
    asked = {"rule": "inventions", "reason": "The site is in the letterhead."}
    with desk.service.client_with("viewer") as viewer, desk.service.client_with("runner") as runner:
        assert viewer.post(f"/v1/jobs/{job}/gate/overrides", json=asked).status_code == 403
        assert viewer.post(f"/v1/jobs/{baseline}/promote").status_code == 403
        recorded = ok(runner.post(f"/v1/jobs/{job}/gate/overrides", json=asked))["rules"][1]["override"]
        assert (recorded["by"], recorded["reason"]) == (runner.headers["Authorization"][-8:], asked["reason"])
    assert desk.command("gate", job).exit_code == 0

    again = desk.run({"r3": INVENTING}, trials=4, gate={"baseline": "main"})
    desk.gates.promote(job)
    assert desk.statuses(again)["inventions"] == "failed", (
        "its baseline is pinned, and the override is not its own"
    )
    assert [one.job_id for one in desk.gates.baselines(test_set=desk.name)] == [job]
    assert baseline in desk.command("baselines", "--history").stdout
    desk.client.wait(desk.client.regrade(job).id)
    assert (desk.gates.get(job).status, desk.gates.get(job, revision=1).status) == ("failed", "passed")


def test_a_drop_is_found_with_its_cause_and_its_trials(desk):
    def pipeline(prompt):
        document = json.dumps({"name": desk.name, "steps": [{"name": "extract", "prompt": prompt}]})
        return desk.service.push(desk.name, {"pipeline.yaml": document}, "pipelines")

    desk.push(letters(8))
    baseline = desk.run(pipeline=pipeline("Read: {{ input }}"))
    worse = {f"r{n}": MISSING for n in range(7)}
    job = desk.run(worse, pipeline=pipeline("Skim: {{ input }}"), gate={"baseline": baseline})
    found = desk.gates.compare(job, baseline)
    assert found.significant
    assert (found.pass_hat_k[1].difference, found.pass_hat_k[1].p_value) == (-7 / 8, 2 / 2**7)
    assert found.cases.lost == list(worse)
    assert desk.client.trial(found.cases.details[2].candidate.trial_ids[0]).case_id == "r2"
    changes = {change.what: (change.baseline, change.candidate) for change in found.setup}
    assert changes["steps.extract.prompt"] == ("Read: {{ input }}", "Skim: {{ input }}")
    assert changes["models.extract.seed"] == (0, 1)
    assert found.steps["extract"].candidate.cost_per_trial_usd == Decimal("0.0003")
    assert {name: counts.candidate for name, counts in found.failures.items()} == desk.client.report(
        job
    ).failures
    assert desk.statuses(job) == {"no_drop.1": "failed", "inventions": "passed"}
    shown = desk.command("compare", baseline, job)
    assert shown.exit_code == 0
    assert "The candidate is worse" in shown.stdout


def test_an_unconfirmed_invention_is_listed_and_blocks_only_by_a_rerun_or_zero_tolerance(desk):
    desk.push(letters(8))
    baseline = desk.run()
    steady = desk.run({"r1": INVENTING}, gate={"baseline": baseline})
    gate = desk.gates.get(steady)
    assert (gate.status, [one.confirmed_by for one in gate.new_inventions]) == ("passed", [None])
    before = len(desk.model.requests)
    shown = desk.command("gate", steady, "--rerun", "--json")
    assert shown.exit_code == 1
    assert json.loads(shown.stdout)["new_inventions"][0]["confirmed_by"] == "rerun"
    desk.gates.rerun(steady)
    assert [seen.case for seen in desk.model.requests[before:]] == ["r1"] * 20

    desk.client.wait(desk.client.regrade(steady).id)
    assert desk.statuses(steady)["inventions"] == "failed"

    fluke = {"r1": lambda seen: INVENTING if seen.trial == 0 else RIGHT}
    job = desk.run(fluke, gate={"baseline": baseline})
    rerun = desk.gates.rerun(job, trials=5, budget_usd="1")
    assert desk.client.job(rerun.baseline_job_id).budget_usd == Decimal("0.5")
    assert desk.command("gate", job).exit_code == 0
    assert (
        desk.statuses(desk.run(fluke, gate={"baseline": baseline, "inventions": "zero"}))["inventions"]
        == "failed"
    )
    assert desk.statuses(desk.run(fluke, gate={"inventions": "zero"})) == {"inventions": "failed"}


def test_an_outage_in_the_rerun_passes_nothing_until_it_is_retried(desk):
    desk.push(letters(2))
    answers = {"r1": INVENTING}
    job = desk.run(answers, gate={"baseline": desk.run()})
    answers["r1"] = Raw(400, {"error": {"message": "not today"}})
    assert desk.command("gate", job, "--rerun").exit_code == 3

    answers["r1"] = INVENTING
    desk.client.wait(desk.client.retry(desk.gates.rerun(job).candidate_job_id).id)
    assert desk.command("gate", job).exit_code == 1


def test_a_collapse_of_too_few_cases_is_not_a_pass_and_a_stop_gives_its_cause(desk):
    desk.push(letters(4))
    gate = {"baseline": desk.run(), "inventions": "allow"}
    assert desk.statuses(desk.run({f"r{n}": MISSING for n in range(4)}, gate=gate)) == {
        "no_drop.1": "unmeasured"
    }
    stopped = desk.run({"r0": Raw(401, {"error": {"message": "no such key"}})}, gate=gate)
    assert "no such key" in desk.gates.get(stopped).summary


def test_the_same_candidate_finds_its_job_and_its_override(desk, tmp_path):
    desk.push(letters(1))
    path = tmp_path / "job.yaml"
    path.write_text(json.dumps(desk.spec({"r0": MISSING}, gate={"min_pass_hat_k": {"1": 1.0}})))
    job = json.loads(desk.command("gate", path, "--candidate", "abc", "--json").stdout)["job_id"]
    desk.gates.override(job, "min_pass_hat_k.1", "Known.")
    assert [desk.command("gate", path, "--candidate", tree).exit_code for tree in ("abc", "abd")] == [0, 1]


def test_zero_tolerance_covers_the_cases_that_the_baseline_lacks(desk):
    desk.push(letters(2))
    gate = {"baseline": desk.run(), "shared_cases": True, "inventions": "zero"}
    desk.push(letters(3))
    result = desk.gates.get(desk.run({"r2": INVENTING}, gate=gate))
    assert (result.status, [one.case_id for one in result.new_inventions]) == ("failed", ["r2"])


def test_a_dropped_connection_is_no_part_of_what_a_trial_costs(desk):
    desk.push(letters(1))
    replies = iter([Drop(), Say(json.dumps(RIGHT), input_tokens=100, output_tokens=10)])
    desk.model.handler = lambda seen: next(replies)
    job = desk.run(gate={"max_cost_per_trial_usd": "0.0003", "max_cost_usd": "0.0003"})
    assert desk.statuses(job) == {"max_cost_per_trial_usd": "passed", "max_cost_usd": "failed"}


def test_floors_and_ceilings_hold_at_their_limit_and_fail_beyond_it(desk):
    desk.push(letters(2))
    rules = {
        "min_pass_hat_k": {1: 0.75, 2: 0.51},
        "tags": {"t0": {"min_pass_hat_k": {2: 1}}, "t1": {"min_pass_hat_k": {1: 0.6}}},
        "cases": {"r1": {"min_pass_hat_k": {1: 0.5}}},
        "every_case": {"min_pass_hat_k": {2: 1}},
        "min_f1": {"urgent": {"true": 0.85, "false": 0.1}},
        "max_cost_usd": "0.0012",
        "max_cost_per_trial_usd": "0.00029",
        "max_p95_seconds": 600,
        "steps": {"answer": {"max_cost_per_trial_usd": "0.0003", "max_p95_ms": 0.001}},
    }
    job = desk.run({"r1": lambda seen: RIGHT | {"urgent": seen.trial == 0}}, trials=2, gate=rules)
    found = {rule.rule: rule for rule in desk.gates.get(job).rules}
    assert {name: rule.status for name, rule in found.items()} == {
        "min_pass_hat_k.1": "passed",
        "min_pass_hat_k.2": "failed",
        "tags.t0.min_pass_hat_k.2": "passed",
        "tags.t1.min_pass_hat_k.1": "failed",
        "cases.r1.min_pass_hat_k.1": "passed",
        "every_case.min_pass_hat_k.2": "failed",
        "min_f1.urgent.true": "passed",
        "min_f1.urgent.false": "failed",
        "max_cost_usd": "passed",
        "max_cost_per_trial_usd": "failed",
        "max_p95_seconds": "passed",
        "steps.answer.max_cost_per_trial_usd": "passed",
        "steps.answer.max_p95_ms": "failed",
    }
    assert found["every_case.min_pass_hat_k.2"].case_ids == ["r1"]
    assert found["min_f1.urgent.true"].value == pytest.approx(6 / 7)


def test_a_job_that_graded_nothing_passes_no_gate_and_is_no_baseline(desk, tmp_path):
    desk.push(letters(2))
    good = desk.run()
    job = desk.run({"r0": REJECTION, "r1": REJECTION}, gate={"min_pass_hat_k": {1: 0}, "baseline": good})
    assert not desk.gates.get(job).passed
    assert desk.command("gate", job, "--junit", tmp_path / "gate.xml").exit_code == 3
    assert ElementTree.parse(tmp_path / "gate.xml").find(".//testcase[@name='complete']/error") is not None
    assert "incomplete" in desk.command("promote", job).stderr
    assert "incomplete" in desk.command("override", job, "min_pass_hat_k.1", "--reason", "x").stderr
    assert "is incomplete" in desk.service.http.post("/v1/jobs", json=desk.spec(gate={"baseline": job})).text
    found = desk.gates.compare(job, good)
    assert (found.significant, found.cases.lost, found.failures, found.pass_hat_k) == (False, [], {}, {})
    assert desk.command("compare", good, job).exit_code == 3
    assert "has no gate" in desk.command("gate", good).stderr

    desk.answers[1].clear()
    desk.client.wait(desk.client.retry(job).id)
    assert (desk.gates.get(job).status, desk.gates.get(job, revision=1).status) == ("passed", "incomplete")


def test_a_job_file_with_a_gate_sets_the_exit_code_of_run_and_of_gate(desk, tmp_path):
    desk.push(letters(2))
    path = tmp_path / "job.yaml"
    rules = "gate: {min_pass_hat_k: {1: 0.9}}"
    for answers, words, code in [
        ({"r0": MISSING}, ["run"], 1),
        ({}, ["run", "--json"], 0),
        ({"r0": MISSING, "r1": REJECTION}, ["run", "--json"], 3),
        ({"r0": MISSING}, ["gate", "--json"], 1),
    ]:
        path.write_text(f"test_set: {desk.name}\nmodels: {json.dumps(desk.spec(answers)['models'])}\n{rules}")
        shown = desk.command(*words, path)
        assert shown.exit_code == code
        assert json.loads(shown.stdout)["job_id"] if "--json" in words else "The gate failed" in shown.stdout


def test_rules_that_cannot_apply_are_refused_before_anything_is_spent(desk):
    desk.push(letters(2))
    baseline, spent = desk.run(), len(desk.model.requests)
    floors = {"min_pass_hat_k": {1: 0.5}}
    for rules, field, words in [
        ({}, "gate", "has no rule"),
        ({"min_pass_hat_k": {1: 90}}, "gate.min_pass_hat_k.1", "less than or equal to 1"),
        ({"min_pass_hat_k": {3: 0.5}}, "gate.min_pass_hat_k.3", "the job has 2"),
        ({"tags": {"t7": floors}}, "gate.tags.t7", "has this tag"),
        ({"cases": {"r9": floors}}, "gate.cases.r9", "no such case"),
        ({"min_f1": {"site": {"x": 0.5}}}, "gate.min_f1.site.x", "a choice or a boolean"),
        ({"min_f1": {"urgent": {"yes": 0.5}}}, "gate.min_f1.urgent.yes", "false, true"),
        ({"steps": {"extract": {"max_p95_ms": 1}}}, "gate.steps.extract", "no step"),
        ({"no_drop": True}, "gate", "needs a `baseline`"),
        ({"baseline": "main"}, "gate.baseline", "trialyard promote"),
        ({"baseline": baseline, "no_drop": [2]}, "gate.no_drop", "the baseline has 1"),
    ]:
        [problem] = desk.service.http.post("/v1/jobs", json=desk.spec(trials=2, gate=rules)).json()["errors"]
        assert problem["field"] == field
        assert words in problem["message"]
    unpriced = desk.spec(
        gate={"max_cost_usd": 1}, models={"default": "local/unpriced"}, budget_usd="unlimited"
    )
    assert (
        "checked, because the price of local/unpriced"
        in desk.service.http.post("/v1/jobs", json=unpriced).text
    )
    assert "no case 'r9'" in desk.service.http.post("/v1/jobs", json=desk.spec(cases=["r0", "r9"])).text
    assert len(desk.model.requests) == spent


def test_another_version_is_compared_only_on_request_and_only_where_unchanged(desk):
    desk.push(letters(3))
    baseline = desk.run()
    desk.gates.promote(baseline)
    pinned = desk.run(gate={"baseline": "main"})
    desk.push(letters(4, r0={"expected": {"fields": MISSING}}))
    with pytest.raises(ServiceError, match="only the 2 that they share"):
        desk.run(gate={"baseline": "main"})
    job = desk.run({"r1": MISSING}, gate={"baseline": "main", "shared_cases": True})
    assert desk.command("compare", baseline, job).exit_code == 2
    found = desk.gates.compare(job, baseline, shared_cases=True)
    assert (found.cases.lost, found.pass_hat_k[1].cases) == (["r1"], 2)

    desk.client.wait(desk.client.regrade(baseline).id)
    assert desk.gates.compare(pinned, baseline, baseline_revision=1).pass_hat_k[1].baseline == 1
    assert desk.gates.get(pinned).passed
    desk.client.wait(desk.client.regrade(pinned).id)
    assert desk.statuses(pinned) == {"no_drop.1": "unmeasured", "inventions": "unmeasured"}


def test_held_out_cases_count_but_only_an_admin_sees_them(desk):
    desk.push(letters(2, r1={"id": "secret", "holdout": True}))
    baseline = desk.run(holdout="include")
    rules = {"baseline": baseline, "inventions": "zero", "every_case": {"min_pass_hat_k": {1: 1}}}
    job = desk.run({"secret": INVENTING}, holdout="include", gate=rules)
    paths = [
        f"/v1/jobs/{job}/{path}" for path in (f"compare/{baseline}", "gate", "gate/markdown", "gate/junit")
    ]
    with desk.service.client_with("runner") as runner:
        replies = [runner.get(path) for path in paths]
    assert all(reply.is_success and "secret" not in reply.text for reply in replies)
    assert replies[0].json()["cases"]["held_out_lost"] == 1
    assert (replies[1].json()["status"], replies[1].json()["unlisted_inventions"]) == ("failed", 1)
    assert all("secret" in desk.service.http.get(path).text for path in paths)


def test_the_commands_start_without_the_service_s_libraries():
    code = "import sys, trialyard.cli.gates; print(*{'numpy', 'sqlalchemy'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "\n"
    )
