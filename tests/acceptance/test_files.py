"""Teams' own files in, and cases and results out, through the command and the API."""

import csv
import io
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from orchestrator.jobs.spec import RegradeSpec
from tests.service import TOKEN, ok
from trialyard import Client
from trialyard.cli.app import app


@pytest.fixture
def command(service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        result = CliRunner().invoke(
            app, arguments, env={"TRIALYARD_URL": service.url, "TRIALYARD_TOKEN": TOKEN}
        )
        assert result.exit_code == code, result.output
        return result

    return run


def rows(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))


def test_a_lone_sheet_takes_its_sources_along_and_comes_back_the_same(command):
    Path("a.txt").write_text("=Order from Acme")
    Path("orders.csv").write_text("Datei;Firma\na.txt;Globex\n")
    mapping = ("--column", "Datei=source_file", "--column", "Firma=fields.supplier")
    for _ in range(2):
        said = " ".join(command("push", "orders.csv", *mapping).output.split())
        assert "test set orders@1" in said
        assert "orders.csv:2" in said
        assert 'does not support "Globex"' in said
    for name in ("again.csv", "again.jsonl"):
        command("export", "--cases", "orders", "-o", name)
        assert json.loads(command("push", name, "--name", "orders", "--json").stdout)["version"] == 1
    assert rows(Path("again.csv").read_text())[0]["input"] == "'=Order from Acme"
    command("export", "--cases", "orders@9", "-o", "none.csv", code=2)
    assert not Path("none.csv").exists()


def test_a_sheet_cannot_have_a_hidden_file_sent(command):
    Path(".notes.txt").write_text("mine")
    Path("nosy.csv").write_text("file,answer\n.notes.txt,a\n")
    assert "there is no file" in command("push", "nosy.csv", code=2).output


def test_every_notice_can_be_had_but_those_of_held_out_cases(service):
    sheet = "input,expected_city,holdout\n" + "".join(f"Mail {n},Hull,{n == 0}\n" for n in range(1003))
    version = ok(service.upload("noted", {"a.csv": sheet}))
    assert (len(version["notices"]), version["notice_counts"]) == (1000, {"unsupported": 1003})
    for what in ("notices", "cases"):
        path = f"/v1/test-sets/noted/versions/1/exports/{what}"
        assert len(rows(service.http.get(path).text)) == 1003
        with service.client_with("viewer") as viewer:
            assert len(rows(viewer.get(path).text)) == 1002


def test_bad_options_are_refused_by_field(service):
    parts = {"files": ("a.csv", b"input,answer\na,b")}
    reply = service.http.post("/v1/test-sets/a/versions", files=parts, data={"import": '{"encoding": "hex"}'})
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, "import.encoding")


def test_results_have_a_row_for_each_trial_and_a_job_still_exports_as_a_recording(service, model, command):
    Path("sums.csv").write_text("id,input,answer,holdout\na,One,=1,\nb,Two,2,\nc,Three,,\nd,Four,4,yes\n")
    Path("job.yaml").write_text("test_set: sums.csv\nmodels: {default: local/m}\nholdout: include\n")
    with model.lent(lambda seen: "=1"):
        ran = command("run", "job.yaml", "--json")
    assert "sums.csv:4: the whole row: it has nothing to grade" in ran.stderr
    job_id = json.loads(ran.stdout)["job_id"]
    results = rows(command("export", job_id, "--results").stdout)
    assert sorted((row["case_id"], row["status"], row["category"], row["output"]) for row in results) == [
        ("a", "passed", "", "'=1"),
        ("b", "failed", "wrong_answer", "'=1"),
        ("d", "failed", "wrong_answer", "'=1"),
    ]
    assert {row["cost_usd"] for row in results} == {trial["cost_usd"] for trial in service.trials(job_id)}
    with service.client_with("viewer") as viewer:
        lines = viewer.get(f"/v1/jobs/{job_id}/exports/results?format=jsonl").text.splitlines()
    assert sorted((row["case_id"], row["output"]) for row in map(json.loads, lines)) == [
        ("a", "=1"),
        ("b", "=1"),
    ]
    assert command("export", job_id).stdout.startswith('{"recording":1')


def test_results_give_the_field_verdicts_of_the_latest_grade(service, model):
    sheet = "input,expected_city\nHull or Leeds,{}\n"
    with model.lent(lambda seen: '{"city": "Hull"}'):
        job_id = service.run(service.push("cities", {"a.csv": sheet.format("Leeds")}))["job_id"]
    with Client(service.url, TOKEN) as client:

        def verdicts():
            [row] = rows(b"".join(client.export_results(job_id)).decode())
            return row["fields.city"], row["right"], row["wrong"]

        assert verdicts() == ("wrong", "0", "1")
        service.push("cities", {"a.csv": sheet.format("Hull")})
        client.wait(client.regrade(job_id).id)
        assert verdicts() == ("right", "1", "0")


def test_the_client_names_the_judge_of_a_regrade(service):
    job_id = service.run(service.push("judged", {"a.csv": "input,answer\nWell?,yes\n"}))["job_id"]
    service.push("judged", {"a.csv": "input,rubric\nWell?,It agrees.\n"})
    with Client(service.url, TOKEN) as client:
        job = client.regrade(job_id, RegradeSpec(models={"judge": "local/m"}))
    assert job.plan.models["judge"].settings.model == "local/m"
