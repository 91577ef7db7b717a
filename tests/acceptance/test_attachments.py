"""Images and PDFs, from a push to the model and the graders."""

import base64
import json

import pytest

from tests.media import image, pdf, printed
from tests.model_server import Say
from tests.service import jsonl, ok

FILES = {"files/bill.pdf": pdf(printed("Deposit 250.00, total 1,250.00")), "files/bill.jpg": image("JPEG")}
CASES = [
    {"id": path[-3:], "input": "Read this.", "attachments": [path], "expected": {"fields": {"total": 1250}}}
    for path in FILES
]
PIPELINE = """
steps:
  - {name: read, prompt: "{{ input }}"}
  - {name: tidy, prompt: "As JSON: {{ steps.read }}"}
"""


@pytest.fixture
def bills(service):
    return service.push("bills", FILES | {"cases.jsonl": jsonl(CASES)})


def files_in(seen):
    def encoded(part):
        if seen.wire == "anthropic":
            return part["source"]["data"]
        return (part["file"]["file_data"] if "file" in part else part["image_url"]["url"]).partition(",")[2]

    parts = (part for each in seen.messages if isinstance(each["content"], list) for part in each["content"])
    return [base64.b64decode(encoded(part)) for part in parts if part["type"] != "text"]


@pytest.mark.parametrize("name", ["local/m", "claude/m"])
def test_a_file_reaches_the_step_that_reads_the_case_and_is_kept_nowhere_else(service, model, bills, name):
    model.handler = lambda seen: Say('{"total": 1250}', input_tokens=4784 if files_in(seen) else 10)
    pipeline = service.push("read-and-tidy", {"pipeline.yaml": PIPELINE}, "pipelines")
    report = service.run(bills, name, pipeline=pipeline)
    assert (report["complete"], report["trials"]["passed"]) == (True, 2)
    assert {(seen.case, seen.step): files_in(seen) for seen in model.requests} == {
        **{(path[-3:], "read"): [raw] for path, raw in FILES.items()},
        **{(path[-3:], "tidy"): [] for path in FILES},
    }
    assert service.job(report["job_id"])["status"] == "finished"
    details = service.details(report["job_id"])
    assert details[0]["calls"][0]["added"][0]["attachments"][0]["name"] == "files/bill.pdf"
    recording = service.http.get(f"/v1/jobs/{report['job_id']}/recording").raise_for_status().text
    kept = json.dumps(details) + recording + service.everything_kept()
    assert "%PDF" not in kept
    assert not any(base64.b64encode(raw).decode()[:40] in kept for raw in FILES.values())


@pytest.mark.parametrize(("total", "in_the_pdf"), [(250, "wrong"), (999, "invented")])
def test_a_value_is_invented_only_where_the_file_can_be_read(service, model, bills, total, in_the_pdf):
    model.handler = lambda seen: json.dumps({"total": total})
    trials = service.details(service.run(bills)["job_id"])
    assert [trial["grades"][0]["fields"][0]["verdict"] for trial in trials] == [in_the_pdf, "wrong"]


def test_a_cap_that_has_room_for_the_words_but_not_the_file_sends_nothing(service, model, bills):
    report = service.run(bills, caps={"usd": "0.005"})
    assert (report["trials"]["failed"], model.requests) == (2, [])
    assert {trial["category"] for trial in service.trials(report["job_id"])} == {"capped"}


def test_a_push_names_the_case_and_the_file_and_stores_nothing(service):
    files = {"files/bill.pdf": FILES["files/bill.pdf"][:200], "cases.jsonl": jsonl(CASES)}
    refused = service.upload("torn", files)
    assert refused.is_client_error
    assert "cases.jsonl:1: attachments: files/bill.pdf: is a broken or incomplete PDF" in refused.text
    assert "cases.jsonl:2: attachments: files/bill.jpg: is not among" in refused.text
    assert "torn" not in json.dumps(ok(service.http.get("/v1/test-sets")))
