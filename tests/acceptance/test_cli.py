"""The command, as a user runs it, against one embedded stack."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from decimal import Decimal
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.model_server import ModelServer, Raw, Say
from trialyard import Client
from trialyard.cli.app import app
from trialyard.embedded.stack import attach

COMMAND = (sys.executable, "-m", "trialyard")
MANUAL = Path(__file__).resolve().parents[2] / "docs" / "cli.md"
SETTINGS = """
[providers.local]
kind = "openai"
base_url = "{url}/v1"
[providers.local.prices.priced]
input = 1.0
output = 2.0
"""


@pytest.fixture(scope="module")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("cli-data")


@pytest.fixture(scope="module")
def endpoint(model, data_dir, tmp_path_factory):
    config = tmp_path_factory.mktemp("cli-settings") / "trialyard.toml"
    config.write_text(SETTINGS.format(url=model.url))
    with attach(data_dir, config) as running:
        yield running


@pytest.fixture(autouse=True)
def _at_the_service(endpoint, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRIALYARD_URL", endpoint.url)
    monkeypatch.setenv("TRIALYARD_TOKEN", endpoint.token)
    model.handler = lambda seen: Say("yes", input_tokens=10, output_tokens=5)
    model.requests.clear()


@pytest.fixture
def client(endpoint):
    with Client(endpoint.url, endpoint.token) as connected:
        yield connected


def trialyard(*arguments, exit_code=0):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def json_from(*arguments, exit_code=0):
    return json.loads(trialyard(*arguments, "--json", exit_code=exit_code).stdout)


def write_job(name, *, ids=("a",), answer="yes", model="local/priced", more=""):
    cases = [{"id": case, "input": "Is it?", "expected": {"answer": answer}} for case in ids]
    Path(f"{name}.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    Path("job.yaml").write_text(f"test_set: {name}.jsonl\nmodels:\n  default: {model}\n{more}")


def test_the_demo_says_what_it_is_and_leads_to_a_failing_trial(model):
    text = trialyard("demo").stdout
    assert "model-written samples, not a measurement" in text
    assert "20 passed, 12 failed, 0 errors" in text
    assert max(map(len, text.splitlines())) <= 80
    assert model.requests == []

    report = json_from("report")
    assert report["cases"] == {"always": 2, "sometimes": 5, "never": 1, "ungraded": 0}
    assert report["handoffs"] == {"needed": 3, "needless": 1, "missed": 1}
    assert len(report["failures"]) >= 5

    shown = trialyard("show", re.search(r"Look at a failure: trialyard show (\d+)", text)[1]).stdout
    assert shown.index("Differences") < shown.index("Conversation") < shown.index("Calls")
    assert "/orders/A106/items/gloves/status" in shown


def test_the_demo_runs_a_model_with_no_price_only_when_told_to_have_no_budget(model):
    refusal = trialyard("demo", "--model", "local/unpriced", exit_code=2).stderr
    assert '\n[providers.local.prices."unpriced"]\ninput = PRICE\noutput = PRICE\n' in refusal
    run = trialyard("demo", "--sample", "intake", "--model", "local/unpriced", "--budget-usd", "unlimited")
    assert "budget unlimited" in run.stderr


def test_the_demo_runs_live_under_a_small_budget(model):
    hand_off = ("transfer_to_human", {"summary": "Says hello."})
    model.handler = lambda seen: "Hello." if seen.step == "customer" else Say(tool_calls=[hand_off])
    report = json_from("demo", "--model", "local/priced")
    assert report["plan"]["budget_usd"] == "3.00"
    assert len(model.requests) == 64
    assert report["handoffs"] == {"needed": 4, "needless": 28, "missed": 0}
    assert not any("model-written" in note for note in report["notes"])


def test_the_starter_and_the_manuals_example_run_with_no_key():
    trialyard("init")
    assert json_from("run", "evals/job.yaml")["failures"] == {"wrong_answer": 1}
    example = re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    printed = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True, check=True)
    assert printed.stdout.startswith("True value=0.916")
    assert "discount" in printed.stdout


def test_a_job_is_costed_run_listed_exported_and_replayed(model):
    write_job("costed", ids="ab", more="trials: 2\npipeline: terse.yaml\n")
    Path("terse.yaml").write_text("steps: [{name: reply, system_file: system.md}]")
    Path("system.md").write_text("Be brief.")
    assert "Worst case" in trialyard("run", "job.yaml", "--dry-run").stdout
    assert model.requests == []

    report = json_from("run", "job.yaml")
    assert Decimal(report["cost_usd"]) == Decimal("0.00008")
    assert model.requests[0].messages[0]["content"] == "Be brief."
    assert [job["id"] for job in json_from("jobs", "--test-set", "costed")] == [report["job_id"]]
    assert report["job_id"] in trialyard("jobs").stdout
    assert [trial["index"] for trial in json_from("trials", report["job_id"], "--case", "b")] == [0, 1]

    trialyard("export", "-o", "monday.jsonl")
    assert trialyard("export").stdout == Path("monday.jsonl").read_text()
    assert "File exists" in trialyard("export", "-o", "monday.jsonl", exit_code=2).stderr
    write_job("costed", ids="ab", model="replay/monday.jsonl", more="trials: 2\npipeline: terse@1\n")
    assert json_from("run", "job.yaml")["trials"]["passed"] == len(model.requests) == 4


def test_an_incomplete_job_says_so_first_and_a_retry_completes_it(model):
    model.handler = lambda seen: "yes" if seen.trial == 0 else Raw(400, {"error": {"message": "not today"}})
    write_job("outage", model="local/unpriced", more="trials: 4\nbudget_usd: unlimited\n")
    text = trialyard("run", "job.yaml", exit_code=3).stdout
    assert text.startswith("INCOMPLETE: 1 of 4 trials graded.")
    assert "Pass rates (1 of 4 graded, 3 errors)" in text
    assert "Cost: unknown" in text
    assert "not today" in trialyard("show", re.search(r"an error: trialyard show (\d+)", text)[1]).stdout

    model.handler = lambda seen: "yes"
    report = json_from("retry", re.search(r"trialyard retry (\S+)", text)[1])
    assert (report["revision"], report["trials"]["passed"]) == (2, 4)
    assert json_from("report", "--revision", 1, exit_code=3)["trials"]["error"] == 3


def test_a_corrected_answer_is_graded_again_without_a_call(model, client):
    write_job("corrected", answer="no")
    job_id = json_from("run", "job.yaml")["job_id"]
    write_job("corrected", answer="yes")
    assert "corrected@2" in trialyard("push", "corrected.jsonl").stdout
    assert json_from("regrade", job_id)["trials"]["passed"] == len(model.requests) == 1
    assert sorted(version.version for version in client.versions("test_set", "corrected")) == [1, 2]
    assert client.version("test_set", "corrected", 1).cases == 1
    assert [case.expected.answer for case in client.cases("corrected", 1)] == ["no"]


def test_a_models_escapes_and_markup_reach_the_terminal_as_text(model):
    model.handler = lambda seen: "\x1b[2J[/bold]\x9b"
    write_job("escapes", ids=["[red]one"])
    trialyard("run", "job.yaml")
    (trial,) = json_from("trials")
    assert "[red]one" in trialyard("trials").stdout
    shown = trialyard("show", trial["id"]).stdout
    assert r"\x1b[2J[/bold]\x9b" in shown
    assert {"\x1b", "\x9b"}.isdisjoint(shown + trialyard("show", trial["id"], "--json").stdout)


def test_the_services_complaints_point_into_the_users_own_files(model):
    write_job("twice", ids="aa")
    assert "Error: twice.jsonl:2: " in trialyard("run", "job.yaml", exit_code=2).stderr
    write_job("once", model="elsewhere/m")
    assert "Error: job.yaml:3: models.default" in trialyard("run", "job.yaml", exit_code=2).stderr

    trialyard("init", "desk", "--agent")
    Path("desk/test-set/environment/tools.py").write_text("import json\nimport absent_module\n")
    complaint = trialyard("push", "desk/test-set", exit_code=2).stderr
    assert "desk/test-set/environment/tools.py:2: " in complaint
    assert model.requests == []


def test_a_mistake_in_the_job_file_pushes_nothing(client):
    write_job("unpushed", more="trials: many\n")
    assert "job.yaml:4: trials" in trialyard("run", "job.yaml", exit_code=2).stderr
    assert "unpushed" not in [version.name for version in client.versions("test_set")]


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_interrupting_a_run_cancels_its_job(interruption, model, client):
    asked, released = threading.Event(), threading.Event()
    model.handler = lambda seen: (asked.set(), released.wait(60), "yes")[-1]
    write_job("interrupted")
    with subprocess.Popen([*COMMAND, "run", "job.yaml"], stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Job ") for line in process.stderr)
        assert asked.wait(60)
        process.send_signal(interruption)
        said = process.stderr.read()
    released.set()
    job = next(client.jobs(test_set="interrupted"))
    assert (process.returncode, client.wait(job.id).status) == (130, "cancelled")
    assert f"Job {job.id} is cancelled" in said


def test_a_detached_job_goes_on_until_it_is_cancelled(model, client):
    released = threading.Event()
    model.handler = lambda seen: (released.wait(60), "yes")[-1]
    write_job("detached")
    job_id = trialyard("run", "job.yaml", "--detach").stdout.strip()
    assert "The job is still" in trialyard("report", job_id, exit_code=3).stdout
    trialyard("cancel", job_id)
    assert client.wait(job_id).status == "cancelled"
    released.set()


def test_a_data_folder_leads_to_its_stack_and_stays_in_the_suggestions(data_dir, monkeypatch):
    monkeypatch.delenv("TRIALYARD_URL")
    monkeypatch.delenv("TRIALYARD_TOKEN")
    write_job("local")
    text = trialyard("run", "job.yaml", "--data-dir", data_dir).stdout
    assert text.rstrip().endswith(f"--data-dir {data_dir}")


def test_a_wrong_id_or_token_is_bad_input_and_silence_is_no_service(monkeypatch):
    assert "absent" in trialyard("report", "absent", exit_code=2).stderr
    monkeypatch.setenv("TRIALYARD_TOKEN", "wrong")
    assert "TRIALYARD_TOKEN" in trialyard("jobs", exit_code=2).stderr
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TRIALYARD_URL", f"http://127.0.0.1:{reserved.getsockname()[1]}")
        assert os.environ["TRIALYARD_URL"] in trialyard("jobs", exit_code=4).stderr
