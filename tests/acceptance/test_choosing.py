"""Choosing a model per step, through the whole stack."""

import json
import time
from collections import Counter
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from orchestrator.access.caller import Caller
from orchestrator.choosing import changes
from orchestrator.choosing.changes import Move, Order
from orchestrator.choosing.queries import comparison_row
from orchestrator.database.engine import connect
from tests.model_server import Raw, Say
from tests.service import TOKEN, adding, billed, eventually, jsonl, ok
from trialyard import Client
from trialyard.cli.app import app
from trialyard.comparisons import ComparisonSpec

pytestmark = pytest.mark.slow

PRICES = {"small": 1, "medium": 4, "large": 20}
PRICE_LIST = "".join(
    f"[providers.local.prices.{name}]\ninput = {price}\noutput = {price}\n" for name, price in PRICES.items()
)
INTAKE = {
    "pipeline.yaml": """
        steps:
          - {name: detect, prompt: "Is it an order? {{ input }}", schema: object.json}
          - name: extract
            when: steps.detect.order
            prompt: "{{ steps.detect.seen_by }}"
            schema: object.json
    """,
    "object.json": '{"type": "object"}',
}
TWO_STEPS = {"pipeline.yaml": "steps: [{name: first}, {name: second, prompt: '{{ steps.first }}'}]"}


def orders(count):
    expected = {"fields": {"item": "nails", "site": None}, "steps": {"detect": {"fields": {"order": True}}}}
    return jsonl({"id": str(n), "input": f"Order {n}: nails.", "expected": expected} for n in range(count))


def clerk(seen):
    """Every model detects an order. The small one extracts half, and the medium one invents in two."""
    number = int(seen.case)
    if seen.step == "detect":
        form = {"order": True, "seen_by": f"{seen.job} {seen.case} {seen.trial}"}
    else:
        form = {
            "item": None if seen.model == "small" and number % 2 else "nails",
            "site": "Paris" if seen.model == "medium" and number < 2 else None,
        }
    return Say(json.dumps(form), input_tokens=60, output_tokens=40)


def seeded(seed):
    """Candidates that only the model server tells apart."""
    return {"model": "local/m", "seed": seed}


def thrifty(seen, text="yes"):
    return Say(text, input_tokens=10, output_tokens=10 if seen.body.get("seed") else 100)


@pytest.fixture
def spec(service):
    return {
        "test_set": service.questions(3),
        "pipeline": service.push("chosen-steps", TWO_STEPS, "pipelines"),
        "models": {"default": "local/m"},
        "candidates": {"second": [seeded(1)]},
        "requirements": {"min_accuracy": 0.6},
        "budget_usd": 5,
    }


def start(service, spec):
    return ok(service.http.post("/v1/comparisons", json=spec))["id"]


def read(service, comparison_id):
    return ok(service.http.get(f"/v1/comparisons/{comparison_id}"))


def finish(service, comparison_id):
    eventually(lambda: read(service, comparison_id)["status"] != "running")
    return read(service, comparison_id)


def run(service, spec):
    return finish(service, start(service, spec))


def on_a_job(spec, job_id):
    return {name: spec[name] for name in ("candidates", "requirements", "budget_usd")} | {"baseline": job_id}


def trialyard(service, *arguments, exit_code=0):
    environment = {"TRIALYARD_URL": service.url, "TRIALYARD_TOKEN": TOKEN}
    result = CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def test_choose_picks_a_cheap_model_to_detect_and_a_dearer_one_to_extract_and_pays_upstream_once(
    own_service, tmp_path, monkeypatch
):
    model, service = own_service(clerk, PRICE_LIST)
    service.start("scheduler")
    monkeypatch.chdir(tmp_path)
    Path("intake").mkdir()
    for name, text in INTAKE.items():
        Path("intake", name).write_text(text)
    Path("orders.jsonl").write_text(orders(10))
    Path("choose.yaml").write_text("""
        test_set: ./orders.jsonl
        pipeline: ./intake
        models: {default: local/large}
        trials: 2
        candidates:
          extract: [local/small, local/medium, local/large]
          detect: [local/small, local/medium]
        requirements: {min_accuracy: 0.6, max_inventions: 0.1}
        budget_usd: 10
    """)
    found = json.loads(trialyard(service, "choose", "choose.yaml", "--json", "--charts", "charts").stdout)

    assert (found["status"], found["conclusion"], found["complete"]) == ("finished", "confirmed", True)
    findings = found["findings"]
    picked = {step: settings["model"] for step, settings in findings["recommended"]["models"].items()}
    assert picked == {"detect": "local/small", "extract": "local/large"}

    baseline, *candidates, confirmation = (job["id"] for job in found["jobs"])
    assert len(candidates) == 4
    assert len(service.sql("SELECT id FROM jobs")) == 6
    assert Counter((seen.job, seen.step) for seen in model.requests) == {
        **{(job, "detect"): 20 for job in (baseline, *candidates[:2], confirmation)},
        **{(job, "extract"): 20 for job in (baseline, *candidates, confirmation)},
    }
    for seen in model.requests:
        if seen.step == "extract":
            upstream = baseline if seen.job in candidates[2:] else seen.job
            assert seen.messages[-1]["content"] == f"{upstream} {seen.case} {seen.trial}"
    assert Decimal(found["cost_usd"]) == sum(Decimal(PRICES[seen.model]) / 10_000 for seen in model.requests)

    def row(option):
        whole = option["pipeline"]
        rates = [whole["figures"][measure]["value"] for measure in ("accuracy", "inventions")]
        return option["label"], whole["cost_per_trial_usd"], *rates, option["on_frontier"]

    detect, extract = ([row(option) for option in table["options"]] for table in findings["steps"])
    assert detect == [
        ("local/large", "0.004", 1, 0, False),
        ("local/small", "0.0021", 1, 0, True),
        ("local/medium", "0.0024", 1, 0, False),
    ]
    assert extract == [
        ("local/large", "0.004", 1, 0, True),
        ("local/small", "0.0021", 0.5, 0, True),
        ("local/medium", "0.0024", 0.8, 0.2, True),
    ]
    assert findings["confirmation"]["cost_per_trial_usd"] == "0.0021"
    assert findings["confirmation"]["standing"] == "probably_meets"
    assert "too thin" in found["summary"]
    assert "local/medium" in "".join(ElementTree.parse("charts/extract.svg").getroot().itertext())
    printed = trialyard(service, "comparison", "show", found["id"]).stdout
    assert "Use local/small for detect, local/large for extract." in " ".join(printed.split())
    assert found["id"] in trialyard(service, "comparison", "list").stdout


def test_a_job_that_ran_before_is_a_baseline_that_costs_nothing(service, model, spec):
    model.handler = lambda seen: thrifty(seen, "yes" if seen.step == "second" else "a \0 in a record")
    job_id = service.run(spec["test_set"], pipeline=spec["pipeline"])["job_id"]
    service.questions(5)
    model.requests.clear()
    with Client(service.url, TOKEN) as client:
        section, asked = client.comparisons, ComparisonSpec(**on_a_job(spec, job_id))
        likely = section.dry_run(asked).likely
        assert model.requests == []
        started = section.start(asked, idempotency_key=job_id)
        assert section.start(asked, idempotency_key=job_id).id == started.id
        found = section.wait(started.id)
        assert section.chart(found.id, "second").startswith(b"<svg")

    assert found.findings.recommended.models["second"].seed == 1
    assert Counter(seen.step for seen in model.requests) == {"first": 3, "second": 6}
    assert found.cost_usd == billed(model.requests)
    assert (found.trials_ended, found.trials_total) == (6, 6)
    # The candidate is taken to use the baseline's tokens: 3 calls, and 6 to confirm.
    assert (likely.baseline_usd, likely.total_usd) == (0, 9 * Decimal("0.00102"))
    with service.client_with("admin", "not-choosing") as outsider, service.client_with("viewer") as viewer:
        assert outsider.get(f"/v1/comparisons/{found.id}").status_code == 404
        assert viewer.post(f"/v1/comparisons/{found.id}/cancel").status_code == 403


def test_a_winner_that_fails_on_held_out_cases_is_not_confirmed_and_they_stay_unseen(service, model, spec):
    model.handler = lambda seen: thrifty(seen, "no" if seen.case.startswith("secret") else "yes")
    cases = [
        {"id": name, "input": f"{name}?", "expected": {"answer": "yes"}, "holdout": name != "open"}
        for name in ("open", "secret-1", "secret-2")
    ]
    test_set = service.push("chosen-held", {"cases.jsonl": jsonl(cases)})
    found = run(service, spec | {"test_set": test_set, "confirmation": {"holdout": "only"}})

    assert found["conclusion"] == "not_confirmed"
    assert found["findings"]["recommended"]["predicted"]["figures"]["accuracy"]["value"] == 1
    assert "did not confirm it: accuracy 0%" in found["summary"]
    assert "secret" not in json.dumps(found)
    trialyard(service, "comparison", "show", found["id"], exit_code=1)


def test_when_nothing_meets_the_requirements_nothing_is_confirmed(service, model, spec):
    model.handler = lambda seen: "no"
    found = run(service, spec)
    assert (found["status"], found["conclusion"]) == ("finished", "nothing_meets")
    assert found["summary"].startswith("No combination meets the requirements.")
    assert [job["stage"] for job in found["jobs"]] == ["baseline", "candidates"]


def test_a_candidate_that_meets_an_outage_is_left_out_and_not_scored(service, model, spec):
    model.handler = lambda seen: Raw(503) if seen.body.get("seed") == 2 else thrifty(seen)
    found = run(service, spec | {"candidates": {"second": [seeded(2) | {"model": "impatient/m"}, seeded(1)]}})

    assert (found["conclusion"], found["complete"]) == ("confirmed", False)
    broken = found["findings"]["steps"][0]["options"][1]
    assert broken["pipeline"] is None
    assert "stopped: no call got through" in broken["left_out"]
    assert "left out" in trialyard(service, "comparison", "show", found["id"], exit_code=3).stdout


def test_a_baseline_that_stops_ends_the_comparison_with_its_cause(service, model, spec):
    model.handler = lambda seen: Raw(401, {"error": {"message": "no such key"}})
    found = run(service, spec)
    assert (found["status"], found["stop"]["kind"], len(found["jobs"])) == ("stopped", "bad_key", 1)
    assert f"the baseline's job {found['jobs'][0]['id']} stopped" in found["summary"]
    assert service.http.get(f"/v1/comparisons/{found['id']}/charts/second").status_code == 409
    refused = service.http.post("/v1/comparisons", json=on_a_job(spec, found["jobs"][0]["id"]))
    assert "baseline: must be a complete job" in refused.json()["detail"]


def test_no_candidate_starts_when_the_budget_would_not_see_it_through(service, model, spec):
    model.handler = thrifty
    models = {"default": {"model": "local/m", "max_tokens": 100}}
    found = run(service, spec | {"models": models, "budget_usd": "0.012"})
    assert (found["status"], found["stop"]["kind"], len(found["jobs"])) == ("stopped", "budget", 1)
    assert "would cost about $0.00918, and $0.00588 of the budget is left" in found["stop"]["cause"]


def test_a_spendthrift_candidate_leaves_the_money_for_the_confirmation(service, model, spec):
    def answer(seen):
        return Say("yes", input_tokens=10, output_tokens=500 if seen.body.get("seed") == 2 else 100)

    model.handler = answer
    wordy = {"model": "local/m", "seed": 2, "max_tokens": 500}
    terse = {"model": "local/m", "max_tokens": 100}
    given = {"models": {"default": terse}, "trials": 4, "budget_usd": "0.12"}
    candidates = {"second": [terse | {"seed": 1}, wordy]}
    found = run(service, spec | given | {"candidates": candidates})

    assert (found["conclusion"], found["complete"]) == ("confirmed", False), found["summary"]
    assert [job["status"] for job in found["jobs"]] == ["finished", "finished", "stopped", "finished"]
    assert Decimal(found["cost_usd"]) == billed(model.requests) <= Decimal("0.12")
    assert "of the comparison's $0.12 was held back" in found["caveats"][0]


def test_cancelling_ends_its_jobs_and_starts_no_more(service, model, spec):
    model.handler = lambda seen: model.closing.wait() and "yes" if seen.body.get("seed") else "yes"
    # A model that is not known to obey its output limit needs a larger budget for six calls at once.
    comparison_id = start(
        service, spec | {"candidates": {"second": [seeded(1), seeded(2)]}, "budget_usd": 50}
    )
    eventually(lambda: model.in_flight == 6 and len(model.requests) == 12)
    midway = read(service, comparison_id)
    assert (midway["stage"], midway["trials_ended"], midway["trials_total"]) == ("candidates", 3, 12)

    assert "is cancelled" in trialyard(service, "comparison", "cancel", comparison_id).stdout
    jobs = read(service, comparison_id)["jobs"]
    assert [job["status"] for job in jobs] == ["finished", "cancelled", "cancelled"]


def test_a_scheduler_that_saw_an_earlier_stage_starts_nothing(service, model, spec):
    model.handler = lambda seen: model.closing.wait() and "yes" if seen.body.get("seed") else "yes"
    engine, caller = connect(service.database_url), Caller("default", "runner", "test")
    with engine.begin() as db:
        seen = comparison_row(db, caller, changes.start(db, caller, ComparisonSpec(**spec)))
    eventually(lambda: read(service, seen.id)["stage"] == "candidates")
    with engine.begin() as db:
        changes.make(db, seen, Move("candidates", [Order(ComparisonSpec(**spec).new_baseline())]))
    engine.dispose()
    assert len(service.sql("SELECT job_id FROM comparison_jobs WHERE comparison_id = %s", seen.id)) == 2
    ok(service.http.post(f"/v1/comparisons/{seen.id}/cancel"))


def test_quote_failures_and_latency_count_the_whole_pipeline(service, model, spec):
    def answer(seen):
        if seen.step == "detect":
            time.sleep(0.2)
            return json.dumps({"order": True, "seen_by": "me"})
        quote = "some nails" if seen.body.get("seed") and seen.case == "0" else "nails"
        return thrifty(seen, json.dumps({"item": {"value": "nails", "quote": quote}}))

    model.handler = answer
    given = {
        "test_set": service.push("orders", {"cases.jsonl": orders(2)}),
        "pipeline": service.push("orders", INTAKE, "pipelines"),
        "candidates": {"extract": [seeded(1)]},
        "requirements": {"min_accuracy": 0, "max_quote_failures": 0.1, "max_p95_seconds": 0.1},
    }
    found = run(service, spec | given)
    figures = [option["pipeline"]["figures"] for option in found["findings"]["steps"][0]["options"]]
    assert [each["quote_failures"]["value"] for each in figures] == [0, 0.5]
    assert all(each["p95_seconds"]["value"] >= 0.2 for each in figures)
    assert found["conclusion"] == "nothing_meets"
    assert "local/m for extract: p95 latency" in found["summary"]


def test_recordings_named_by_path_are_candidates(service, model, spec, tmp_path):
    for name in ("no", "yes"):
        model.handler = lambda seen, name=name: name
        job_id = service.run(spec["test_set"])["job_id"]
        (tmp_path / f"{name}.jsonl").write_bytes(service.http.get(f"/v1/jobs/{job_id}/recording").content)
    replayed = {"models": {"default": "replay/./no.jsonl"}, "candidates": {"answer": ["replay/./yes.jsonl"]}}
    (tmp_path / "choose.yaml").write_text(json.dumps(spec | replayed | {"pipeline": None}))
    assert "Use replay/yes@1 for answer." in trialyard(service, "choose", tmp_path / "choose.yaml").stdout


def test_a_scheduler_finishes_a_cancellation_that_was_cut_short(service, model, spec):
    model.handler = lambda seen: model.closing.wait() and "yes"
    comparison_id = start(service, spec)
    service.sql(
        "UPDATE comparisons SET stop_kind = 'cancelled', stop_cause = '' WHERE id = %s", comparison_id
    )
    found = finish(service, comparison_id)
    assert [each["status"] for each in (found, *found["jobs"])] == ["cancelled", "cancelled"]


def test_an_agents_models_are_compared_with_no_pipeline(service, model, spec):
    model.handler = lambda seen: adding(
        seen, input_tokens=10, output_tokens=10 if seen.body.get("seed") else 20
    )
    given = {"test_set": service.counter(2), "pipeline": None, "candidates": {"agent": [seeded(1)]}}
    found = run(service, spec | given)
    assert found["findings"]["confirmation"]["cost_per_trial_usd"] == "0.00024"


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"candidates": {"secnd": ["local/m"]}}, "candidates.secnd: no step of this name calls a model; did"),
        ({"candidates": {"second": [seeded(1), "nowhere/m"]}}, "candidates.second.1: no worker has"),
        ({"candidates": {"second": ["local/unheard-of"]}}, "candidates.second.0: the price of local/unheard"),
        ({"candidates": {"second": [seeded(1), seeded(1)]}}, "candidates.second.1: is listed twice"),
        ({"candidates": {"second": [{"model": "local/m", "cache": "5m"}]}}, "0: cache is not a setting"),
        ({"candidates": {"second": ["local/m"]}}, "candidates: none differs from the baseline"),
        ({"models": {"default": "local/unheard-of"}}, "models.first: the price of"),
        ({"requirements": {"min_accuracy": 90}}, "requirements.min_accuracy"),
        ({"requirements": {"min_accuracy": 1, "max_inventions": 0}}, "max_inventions: cannot be measured"),
        ({"confirmation": {"holdout": "only"}}, "confirmation: no case is held out"),
        ({"baseline": "0123"}, "has its own test_set, pipeline, models"),
        ({"models": None}, "needs a baseline"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_stored_or_spent(service, spec, change, complaint):
    counts = "SELECT (SELECT count(*) FROM jobs), (SELECT count(*) FROM comparisons)"
    before = service.sql(counts)
    response = service.http.post("/v1/comparisons", json=spec | change)
    assert response.is_client_error
    assert complaint in response.json()["detail"]
    assert service.sql(counts) == before


def test_a_mistake_in_the_file_is_named_by_its_line(service, spec, tmp_path):
    path = tmp_path / "choose.yaml"
    lines = [f"{name}: {json.dumps(value)}" for name, value in spec.items() if name != "candidates"]
    path.write_text("\n".join([*lines, "candidates:", "  second:", "    - claude/m"]))
    assert "3 jobs, 9 trials" in trialyard(service, "choose", path, "--dry-run").stdout
    path.write_text(path.read_text() + "\n    - claud/m")
    assert f"{path}:9: candidates.second.1" in trialyard(service, "choose", path, exit_code=2).stderr
