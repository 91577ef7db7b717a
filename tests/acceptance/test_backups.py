"""What is backed up comes back whole, and goes on working."""

import json
import stat
import subprocess
import sys

import pytest

from tests.migration.reading import api_on, read_everything
from tests.migration.storing import RELEASES, figures
from trialyard import Client, samples
from trialyard.embedded import backups, programs
from trialyard.embedded.servers import Postgres
from trialyard.embedded.stack import attach

pytestmark = pytest.mark.slow

STORED = max(RELEASES.glob("*.dump"))


def trialyard(*words, code=0):
    ended = subprocess.run(
        [sys.executable, "-m", "trialyard", *map(str, words)], capture_output=True, text=True
    )
    assert ended.returncode == code, ended.stderr
    return ended.stderr if code else ended.stdout


def test_a_backup_of_a_live_stack_or_a_stopped_one_restores_and_nothing_is_overwritten(
    tmp_path, database_url
):
    first, second, file = tmp_path / "first", tmp_path / "second", tmp_path / "my backup.dump"
    assert "holds no database" in trialyard("backup", file, "--data-dir", first, code=2)
    file.write_bytes(STORED.read_bytes()[:-20_000])
    assert "was not restored" in trialyard("restore", file, "--data-dir", first, code=2)
    assert list((first / "postgres").iterdir()) == []

    trialyard("restore", STORED, "--data-dir", first)
    with attach(first) as endpoint, Client(endpoint.url, endpoint.token) as client:
        report = json.loads(trialyard("run", samples.QUESTIONS / "job.yaml", "--json", "--data-dir", first))
        assert report["complete"]
        trialyard("backup", file, "--data-dir", first)
        job_ids = {job.id for job in client.jobs()}
    assert job_ids == {report["job_id"], *json.loads(STORED.with_suffix(".json").read_text())["reports"]}
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "already holds a database" in trialyard("restore", file, "--data-dir", first, code=2)

    assert "fires overdue schedules" in " ".join(trialyard("restore", file, "--data-dir", second).split())
    trialyard("backup", file, "--data-dir", second)
    backups.load(database_url, file)  # as onto a team's own server
    with api_on(database_url) as copy:
        restored = figures(read_everything(copy))
    with (
        Postgres(programs.ensure(), first / "postgres") as postgres,
        api_on(postgres.url_of("trialyard")) as original,
    ):
        assert restored == figures(read_everything(original))
    assert restored["reports"].keys() == job_ids
