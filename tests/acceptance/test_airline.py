"""τ-bench's 200 recorded airline conversations, through the whole stack."""

from collections import Counter
from decimal import Decimal

import pytest

from tests import airline
from tests.service import billed, ok


def test_the_published_verdicts_and_figures_come_out(service, model, reference_data, tmp_path):
    clone = reference_data / "tau-bench"
    runs = airline.recorded_runs(clone)
    model.handler = airline.playing(runs)

    reference = service.push("airline", airline.prepare(clone, tmp_path))
    report = service.run(reference, trials=4)

    trials = service.trials(report["job_id"])
    assert {(trial["case_id"], trial["index"]): trial["status"] for trial in trials} == {
        key: "passed" if run["reward"] else "failed" for key, run in runs.items()
    }
    assert report["complete"]
    pass_hat = [report["pass_hat_k"][k]["value"] for k in "1234"]
    assert pass_hat == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=0.0005)
    assert report["pass_at_k"]["4"]["value"] == pytest.approx(0.72)
    assert report["cases"] == {"always": 10, "never": 14, "sometimes": 26, "ungraded": 0}
    assert report["failures"] == {
        "unwanted_change": 35,
        "no_change": 27,
        "wrong_details": 24,
        "skipped_change": 23,
        "capped": 5,
        "wrong_reply": 2,
    }
    assert report["handoffs"]["needed"] + report["handoffs"]["needless"] == 48
    assert report["passed_by_doing_nothing"] == 19
    assert report["conversation"]["tool_calls"]["mean"] * 200 == pytest.approx(1164)
    calls = {"agent": 2454, "customer": 1490}
    assert {name: step["calls"] for name, step in report["steps"].items()} == calls
    assert Counter(seen.step for seen in model.requests) == calls
    assert Decimal(report["cost_usd"]) == billed(model.requests)

    audit = ok(service.http.get(f"/v1/test-sets/{reference.replace('@', '/versions/')}/audit"))["checks"]
    tasks = {case_id: run["info"]["task"] for (case_id, _), run in runs.items()}
    reads = ("get_", "list_", "search_", "calculate", "think", "transfer_")
    assert {flaw["case_id"] for flaw in audit["doing_nothing"]["flaws"]} == {
        case_id
        for case_id, task in tasks.items()
        if not task["outputs"] and all(action["name"].startswith(reads) for action in task["actions"])
    }
    assert (audit["doing_nothing"]["found"], audit["doing_nothing"]["clear"]) == (19, 31)
    assert [one["count"] for one in audit["every_model_fails"]["unchecked"]] == [14]
