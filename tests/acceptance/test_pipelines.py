"""Pipelines of many steps, through the whole stack."""

from decimal import Decimal

from tests.service import billed, jsonl, ok
from trialyard import samples


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def test_the_intake_example_shows_every_verdict_and_names_the_step_that_went_wrong(service):
    test_set = service.push("intake", files_in(samples.INTAKE / "test-set"))
    pipeline = service.push("intake", files_in(samples.INTAKE / "pipeline"), "pipelines")
    replies = {"replies.jsonl": (samples.INTAKE / "intake-replies.jsonl").read_bytes()}
    recording = service.push("intake-replies", replies, "recordings")
    report = service.run(test_set, f"replay/{recording}", pipeline=pipeline, trials=2)

    assert report["trials"] == {"total": 40, "passed": 28, "failed": 12, "error": 0, "skipped": 0}
    verdicts = {"right": 155, "wrong": 3, "missing": 6, "guessed": 3, "invented": 3}
    assert {name: report["fields"][name] for name in verdicts} == verdicts
    assert report["failures"]["bad_quote"] == 1
    assert (report["steps"]["detect"]["calls"], report["steps"]["extract"]["calls"]) == (40, 33)
    [missed] = [
        trial
        for trial in service.trials(report["job_id"])
        if (trial["case_id"], trial["index"]) == ("plaster", 1)
    ]
    assert ok(service.http.get(f"/v1/trials/{missed['id']}"))["grades"][-1]["failed_step"] == "detect"


def test_a_template_that_never_ends_is_capped_and_calls_no_model(service, model):
    loops = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    pipeline = service.push(
        "endless", {"pipeline.yaml": f"steps: [{{name: a, prompt: '{loops}'}}]"}, "pipelines"
    )
    report = service.run(service.questions(1), pipeline=pipeline, trials=1, caps={"seconds": 2})
    assert report["failures"] == {"capped": 1}
    assert not model.requests


def test_each_step_has_its_own_model_and_cost_and_its_code_never_sees_the_answers(service, model):
    cases = jsonl([{"id": "a", "input": "Hi", "expected": {"answer": "look.py pipeline.yaml towns.txt"}}])
    test_set = service.push("beside", {"cases.jsonl": cases, "key.txt": "Secret"})
    pipeline = {
        "pipeline.yaml": "steps: [{name: a}, {name: b, prompt: '{{ steps.a | upper }}'}, "
        "{name: c, code: 'look.py:look'}]",
        "look.py": "import os\ndef look(): return ' '.join(sorted(os.listdir()))",
        "towns.txt": "Leeds",
        "copy.jsonl": cases,
        "sheet.csv": "input,expected\nHi,Secret",
        "notes.txt": "Secret",
        "cases.jsonl": cases.replace("Hi", "An older version"),
    }
    models = {"default": "claude/m", "a": {"model": "local/m", "max_tokens": 77}}
    report = service.run(test_set, pipeline=service.push("beside", pipeline, "pipelines"), models=models)

    [trial] = service.details(report["job_id"])
    assert trial["status"] == "passed", (trial["cause"], trial["record"])
    first, second = model.requests
    assert (first.step, first.model, first.max_tokens) == ("a", "m", 77)
    assert (second.step, second.max_tokens) == ("b", 16_300)
    assert "YES" in str(second.messages)
    assert [report["steps"][name]["model"] for name in "ab"] == ["local/m", "claude/m"]
    costs = [Decimal(run["cost_usd"]) for run in trial["record"]["runs"]]
    assert costs == [billed([first]), billed([second]), 0]
