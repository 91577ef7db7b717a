"""A `requirements.txt`, from the push to the sandbox."""

import os

import pytest

from tests.package_index import PackageIndex
from tests.service import adding, jsonl, ok

pytestmark = pytest.mark.slow

PASSWORD = "index-secret-7d1e5b"
TOOLS = """
import abacus

def add(state):
    state["count"] = abacus.following(state["count"])
"""
GRADER = "import ruler\ndef fits(output):\n    return output == ruler.LENGTH\n"
CODE = "import ruler\ndef measure():\n    return ruler.LENGTH + 1\n"
PIPELINE = "steps: [{name: agent, kind: agent}, {name: measure, code: 'measure.py:measure'}]"


def test_tools_code_and_graders_each_get_their_locked_packages_and_an_outage_is_an_error(
    own_service, monkeypatch
):
    with PackageIndex(PASSWORD) as index:
        monkeypatch.setenv("PIP_INDEX_URL", index.url)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_RETRIES", "0")
        _, service = own_service(adding)
        beads = index.publish("beads", code="STEP = 1")
        index.publish("abacus", code="import beads\nfollowing = lambda n: n + beads.STEP", requires=["beads"])
        index.publish("ruler", "1.0", "LENGTH = 1")
        index.publish("ruler", "2.0", "LENGTH = 2")
        expected = {"actions": [{"name": "add"}], "graders": [{"type": "python", "function": "own.py:fits"}]}
        files = {
            "cases.jsonl": jsonl([{"input": "Add one.", "expected": expected}]),
            "own.py": GRADER,
            "requirements.txt": "ruler\n",
            "environment/tools.py": TOOLS,
            "environment/state.json": '{"count": 0}',
            "environment/requirements.txt": "abacus>=1  # counts\n",
        }
        locks = ok(service.upload("sums", files))["dependencies"]
        assert locks["tools"]["packages"][1] == {"name": "beads", "version": "1.0", "sha256": [beads]}
        code = {"pipeline.yaml": PIPELINE, "measure.py": CODE, "requirements.txt": "ruler<2"}
        pipeline = service.push("measuring", code, "pipelines")

        index.publish("ruler", "3.0", "LENGTH = 3")
        index.asked.clear()
        assert ok(service.upload("sums", files | {"notes.md": "Edited."}))["dependencies"] == locks
        assert service.run("sums", pipeline=pipeline, trials=3)["trials"]["passed"] == 3
        assert index.asked == []

        refused = service.upload("measuring", code | {"requirements.txt": "beads\nruler==9"}, "pipelines")
        (problem,) = refused.json()["errors"]
        assert (refused.status_code, problem["file"], problem["line"]) == (422, "requirements.txt", 2)
        assert problem["message"].startswith("ruler cannot be installed from wheels for Python 3.")
        assert problem["message"].endswith("No matching distribution found for ruler==9")

        index.status = 503
        service.workers[0].terminate()
        service.workers[0].wait()
        service.start_worker()
        report = service.run("sums", pipeline=pipeline)
        assert (report["errors"], report["failures"]) == ({"dependencies": 1}, {})
        assert "the package index is down" in service.trials(report["job_id"])[0]["cause"]
        assert PASSWORD not in service.everything_kept() + refused.text
