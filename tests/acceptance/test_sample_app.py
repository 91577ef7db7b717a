"""`trialyard demo --serve`, as a user runs it."""

import os
import subprocess
import sys

import httpx2
import pytest

from trialyard import Client
from trialyard.cli.sample_app import SCHEDULE, fill

pytestmark = pytest.mark.slow


def test_the_demo_serves_a_labelled_history_apart_from_the_users_own(tmp_path):
    # Reading either the user's settings or their service's address would end the command.
    (tmp_path / "trialyard.toml").write_text("not settings")
    variables = {"TRIALYARD_URL": "nowhere", "TRIALYARD_DATA_DIR": str(tmp_path / "data")}
    command = [sys.executable, "-m", "trialyard", "demo", "--serve"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables, **pipes) as demo:
        try:
            link = demo.stdout.readline().strip()
            assert link, demo.stderr.read()
            with httpx2.Client(follow_redirects=True, timeout=120) as browser:
                overview = browser.get(link).text
            assert f"<b>{SCHEDULE}</b>: drift" in overview
            assert "model-written samples. It measures nothing." in overview

            token = (tmp_path / "data" / "demo" / "admin-token").read_text()
            with Client(link.partition("/sign-in")[0], token) as client:
                jobs = list(client.jobs())
                verdicts = [night.verdict for night in client.schedules.nights(SCHEDULE)]
                assert (verdicts[0], verdicts[2], len(verdicts)) == ("drift", "steady", 9)
                assert {(job.status, job.progress.error, job.cost_usd) for job in jobs} == {
                    ("finished", 0, 0)
                }
                assert client.schedules.get(SCHEDULE).paused
                fill(client)
                assert list(client.jobs()) == jobs
        finally:
            demo.terminate()
        assert demo.wait(120) == 0
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["demo"]
