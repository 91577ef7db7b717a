"""What a push finds out about a pipeline's code, and which of its files that code gets."""

import json
import os

import pytest

from tests.package_index import PackageIndex
from tests.service import jsonl, ok

ENTRYPOINT = {"entrypoint": "agent:respond"}
SCRIPT = {"command": ["python3", "agent.py"]}
RESPOND = "\ndef respond(text): return 'yes'\n"
READ_INPUT = "import json, os\nQUESTION = json.load(open(os.environ['TRIALYARD_INPUT']))['question']\n"


def upload(service, source, step=ENTRYPOINT, **files):
    files = {"pipeline.yaml": json.dumps({"steps": [{"name": "solve"} | step]}), "agent.py": source, **files}
    return service.upload("imported", files, "pipelines")


@pytest.mark.parametrize(
    ("source", "step", "line", "said"),
    [
        ("import os\nimport abacus" + RESPOND, ENTRYPOINT, 2, "No module named 'abacus'"),
        ("import os\ndef respond(text:\n", ENTRYPOINT, 2, "SyntaxError"),
        ("import os\nREGION = os.environ['REGION']" + RESPOND, ENTRYPOINT, 2, "KeyError: 'REGION'"),
        ("def answer(text): pass", ENTRYPOINT, None, "agent:respond was not found"),
        ("x = 1\nfrom abacus import add\nprint(add(1))", SCRIPT, 2, "No module named 'abacus'"),
        ("import abacus", {"command": ["python", "-u", "-m", "agent"]}, 1, "No module named 'abacus'"),
    ],
)
def test_a_program_that_cannot_be_imported_is_refused_with_the_cause(service, source, step, line, said):
    refused = upload(service, source, step)
    assert refused.status_code == 422
    [problem] = refused.json()["errors"]
    assert (problem.get("file"), problem.get("line")) == (line and "agent.py", line)
    assert said in problem["message"]
    assert "image of a test set or a job, name that as `image`" in problem["message"]


@pytest.mark.parametrize(
    ("source", "step"),
    [
        (READ_INPUT + RESPOND, ENTRYPOINT),
        (READ_INPUT + "import sys", SCRIPT),
        (
            "import os\nos.environ['REGION'], os.environ['HTTPS_PROXY']" + RESPOND,
            ENTRYPOINT | {"env": {"REGION": "eu"}},
        ),
        (
            "import os, urllib.parse as u\n"
            "for name in 'OPENAI_BASE_URL TRIALYARD_MCP_URL TRIALYARD_CUSTOMER_URL'.split():\n"
            "    assert u.urlsplit(os.getenv(name)).port\n"
            "assert os.getenv('OPENAI_API_KEY') and os.getenv('TRIALYARD_NOW')" + RESPOND,
            ENTRYPOINT,
        ),
        (
            "import os, urllib.request as r\nTOOLS = r.urlopen(os.environ['TRIALYARD_TOOLS_URL'])" + RESPOND,
            ENTRYPOINT,
        ),
        ("open('shop.db', 'rb')" + RESPOND, ENTRYPOINT | {"database": "shop.db"}),
        ("open('log.txt', 'w').write('started')\nprint('hello')" + RESPOND, ENTRYPOINT),
        ("import sys\nraise SystemExit(sys.argv[1])", SCRIPT),
    ],
)
def test_a_program_that_needs_its_trial_at_import_is_accepted(service, source, step):
    ok(upload(service, source, step))


@pytest.mark.slow
def test_the_dependencies_of_a_pyproject_are_installed(own_service, monkeypatch):
    with PackageIndex() as index:
        monkeypatch.setenv("PIP_INDEX_URL", index.url)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        _, service = own_service(lambda seen: "no")
        index.publish("oracle", "1.4", "WORD = 'yes'")
        index.publish("oracle", "2.0", "WORD = 'no'")
        source = "import oracle\ndef respond(text): return oracle.WORD"
        for text in (
            '[project]\nname = "bot"\ndependencies = ["oracle<2"]',
            '[tool.poetry.dependencies]\npython = "^3.9"\noracle = "^1.1"',
        ):
            version = ok(upload(service, source, **{"pyproject.toml": text}))
            report = service.run(service.questions(1), pipeline=f"imported@{version['version']}")
            assert report["trials"]["passed"] == 1


QUESTION = "What is the capital of Peru?"
CASE = {"id": "peru", "input": QUESTION, "expected": {"answer": "Lima"}}
SHARED = {
    "form.schema.json": '{"type": "object", "properties": {"city": {"type": "string"}}}',
    "empty.txt": "",
}
NEEDED = SHARED | {
    "prompts.yaml": "system: |\n  Output format expected: one word\n  Expected: no more\n",
    "examples.jsonl": jsonl([{"input": "Where is the Plaza Mayor?", "expected": "Lima"}]),
    "orders.csv": "id,expected_delivery\nperu,May\n",
    "desk/cases.json": '[{"number": 7, "subject": "Lost parcel"}]',
}
OF_ANY_TEST_SET = {
    "evals/cases.csv": "question,answer\nWhat is the capital of Chile?,Santiago\n",
    "evals/test-set.yaml": "name: capitals",
    "evals/environment/health.py": "def is_well(state): return True",
    "old.jsonl": jsonl([CASE | {"input": "Another question"}]),
}
OF_THIS_TEST_SET = {
    "key.txt": "Lima",
    "sheet.csv": f"Capitals\n\nQuestion;Expected city\n{QUESTION};Lima\n".encode("utf-16"),
    "by-id.yaml": "peru: {expected: Lima, note: easy}",
    "in-order.json": '[{"expected": "Lima"}]',
    "golden.json": f'[{{"q": "{QUESTION}", "ground_truth": "Lima",}}]',
}
LOOK = "from pathlib import Path\ndef look(): return [str(p) for p in Path().rglob('*') if p.is_file()]"


def test_only_answers_are_withheld_and_the_push_or_the_job_names_each(service):
    test_set = service.push("capitals", {"cases.jsonl": jsonl([CASE]), "key.txt": "Lima"} | SHARED)
    code = {"pipeline.yaml": "steps: [{name: look, code: 'look.py:look'}]", "look.py": LOOK}
    version = ok(service.upload("looking", code | NEEDED | OF_ANY_TEST_SET | OF_THIS_TEST_SET, "pipelines"))
    assert {(one["kind"], one["file"]) for one in version["notices"]} == {
        ("withheld", path) for path in OF_ANY_TEST_SET
    }
    job_id = service.run(test_set, pipeline=f"looking@{version['version']}")["job_id"]
    [trial] = service.details(job_id)
    assert set(trial["record"]["output"]) == {*code, *NEEDED}
    notes = " ".join(service.job(job_id)["plan"]["notes"])
    assert {path for path in NEEDED | OF_THIS_TEST_SET if f"get {path}:" in notes} == OF_THIS_TEST_SET.keys()


def test_a_program_that_opens_a_withheld_file_at_import_is_told_why_it_is_missing(service):
    refused = upload(service, "open('cases.jsonl')" + RESPOND, **{"cases.jsonl": jsonl([CASE])})
    missing, why = refused.json()["errors"]
    assert "FileNotFoundError" in missing["message"]
    assert (why["file"], "holds test cases" in why["message"]) == ("cases.jsonl", True)


CHAT = json.dumps([{"role": "user", "content": "Where is my parcel?"}]).replace('"', '""')


@pytest.mark.parametrize(
    ("name", "rows", "beside"),
    [
        ("golden.csv", "file,expected\nmails/1.txt,refund\n", {"mails/1.txt": "It came broken."}),
        ("golden.jsonl", jsonl([{"source_file": "./1.txt", "expected": "refund"}]), {"1.txt": "Too late."}),
        ("chat.csv", f'messages,expected\n"{CHAT}",tracking\n', {}),
        ("sums.jsonl", jsonl([{"input": {"a": 17, "b": 4}, "note": "sum", "expected": "21"}]), {}),
    ],
)
def test_the_cases_own_file_is_withheld_whatever_the_importer_made_of_its_inputs(service, name, rows, beside):
    test_set = service.push("transformed", {"cases." + name.partition(".")[2]: rows} | beside)
    code = {"pipeline.yaml": "steps: [{name: look, code: 'look.py:look'}]", "look.py": LOOK}
    pipeline = service.push("looking", code | NEEDED | {name: rows}, "pipelines")
    [trial] = service.details(service.run(test_set, pipeline=pipeline)["job_id"])
    assert set(trial["record"]["output"]) == {*code, *NEEDED}


def test_a_file_with_the_cases_answers_row_for_row_is_withheld(service):
    cases = [{"input": f"Is {n} odd?", "expected": {"answer": "yes" if n % 2 else "no"}} for n in (1, 2, 3)]
    test_set = service.push("odd", {"cases.jsonl": jsonl([{"id": f"c{n}"} | cases[n] for n in range(3)])})
    code = {"pipeline.yaml": "steps: [{name: look, code: 'look.py:look'}]", "look.py": LOOK}
    code["examples.csv"] = "number,expected\nseven,yes\neight,no\n"
    key = {"key.csv": "number,expected\none,yes\ntwo,no\nthree,yes\n"}
    report = service.run(test_set, pipeline=service.push("looking", code | key, "pipelines"))
    assert set(service.details(report["job_id"])[0]["record"]["output"]) == set(code)
