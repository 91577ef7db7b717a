"""The manual's path from an empty folder to a nightly schedule, run as it is printed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual import examples
from tests.service import eventually, ok


def first(language, page):
    return next(examples(language, page=f"docs/{page}.md"))


def test_the_first_commands_and_the_client_s_example_run(trialyard, service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    init, run, failed, show = first("sh", "cli").commands()
    trialyard(*init)
    assert "pass^1" in trialyard(*run)
    listed = trialyard(*failed)
    job_id = ok(service.http.get("/v1/jobs"))["items"][0]["id"]
    trial = next(one for one in service.trials(job_id) if one["status"] == "failed")
    assert str(trial["id"]) in listed.split()
    assert trial["case_id"] in trialyard(*show[:-1], trial["id"])

    script = [sys.executable, "-c", first("python", "cli").text]
    printed = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    assert printed.startswith("True ")
    assert trial["case_id"] in printed


def test_the_first_eval_goes_from_a_table_to_a_judged_night(trialyard, service, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.handler = lambda seen: "billing"
    Path("tickets.csv").write_text(first("csv", "first-eval").text)
    page = "docs/first-eval.md"
    for name, example in zip(("job.yaml", "nightly.yaml"), examples("yaml", page=page), strict=True):
        Path(name).write_text(example.text.replace("my-model", "m"))

    commands = [arguments for example in examples("sh", page=page) for arguments in example.commands()]
    report, failed, *_ = [trialyard(*arguments) for arguments in commands]
    assert "4 passed, 4 failed, 0 errors" in report
    assert (failed.split().count("t1"), failed.split().count("t2")) == (0, 4)
    eventually(lambda: "warming up 50.0%" in trialyard(*commands[-1]))
    assert service.http.delete("/v1/schedules/tickets-nightly").status_code == 204


@pytest.mark.slow
def test_one_s_own_cases_become_a_nightly_schedule(trialyard, service, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.handler = lambda seen: "Paris" if seen.case == "fr" else "Kiev"
    Path("capitals.jsonl").write_text(first("json", "test-sets").text)
    trialyard("push", "capitals.jsonl", "--name", "manual")
    nightly = first("yaml", "schedules").text.replace("returns", "manual")
    Path("nightly.yaml").write_text(re.sub(r"anthropic/[\w-]+", "local/m", nightly))

    for arguments in first("sh", "schedules").commands():
        trialyard(*(one.replace("returns", "manual") for one in arguments))

    schedule = "/v1/schedules/manual-nightly"

    def judged():
        return [night for night in ok(service.http.get(f"{schedule}/nights"))["items"] if night["verdict"]]

    eventually(lambda: len(judged()) == 14)
    assert len(model.requests) == 14 * 2 * 4
    assert trialyard("schedule", "show", "manual-nightly").count("100") >= 10
    assert service.http.delete(schedule).status_code == 204
