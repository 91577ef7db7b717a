"""A full disk gives a clear error and corrupts nothing. The disk is a small tmpfs, which takes root."""

import contextlib
import os
import random
import subprocess

import pytest

from tests.beds.needs import lacking
from tests.model_server import ModelServer
from tests.service import Service, billed, eventually, jsonl, ok, settings_for
from trialyard.embedded import backups, programs
from trialyard.embedded.errors import StackError
from trialyard.embedded.servers import Postgres

pytestmark = pytest.mark.heavy


@pytest.fixture
def disk(tmp_path):
    yield from small_disk(tmp_path / "disk")


@pytest.fixture
def uploads(tmp_path):
    yield from small_disk(tmp_path / "uploads")


def small_disk(folder):
    folder.mkdir()
    mounted = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", folder], capture_output=True
    )
    if mounted.returncode:
        lacking("needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def filled(disk):
    with (disk / "ballast").open("wb", buffering=0) as ballast, contextlib.suppress(OSError):
        while ballast.write(bytes(1 << 20)):
            pass
    try:
        assert os.statvfs(disk).f_bavail == 0
        yield
    finally:
        (disk / "ballast").unlink()


def refusal(answer):
    assert answer.status_code == 507
    return answer.json()["detail"]


def bulky(count):
    noise = random.Random(count)
    cases = [
        {"id": f"b{n}", "input": noise.randbytes(500).hex(), "expected": {"answer": "yes"}}
        for n in range(count)
    ]
    return {"cases.jsonl": jsonl(cases)}


def test_a_full_disk_refuses_writes_in_plain_words_and_loses_nothing(disk, uploads, redis_url, tmp_path):
    with Postgres(programs.ensure(), disk / "postgres") as postgres, ModelServer(lambda seen: "yes") as model:
        url = postgres.create_database()
        service = Service(url, redis_url, tmp_path, settings_for(model.url), concurrency=4, lease_seconds=3)
        service._environment["TMPDIR"] = str(uploads)
        with service:
            earlier = service.run(service.questions(3))
            # Python settles on a temporary folder at its first use, and would pass over a full one.
            service.push("first", bulky(1500))
            with filled(uploads):
                assert refusal(service.upload("bulky", bulky(2000))).startswith("the API's temporary folder")
            backups.dump(url, disk / "kept.dump")
            kept = (disk / "kept.dump").read_bytes()
            job_id = service.submit(service.push("running", bulky(60)))
            eventually(lambda: service.job(job_id)["progress"]["passed"])
            with filled(disk):
                assert refusal(service.upload("bulky", bulky(500))).startswith("the database's disk is full")
                assert ok(service.http.get(f"/v1/jobs/{earlier['job_id']}/report")) == earlier
                with pytest.raises((StackError, OSError), match="No space left"):
                    backups.dump(url, disk / "kept.dump")
                assert (disk / "kept.dump").read_bytes() == kept
                eventually(lambda: "the database's disk is full" in service.logs().partition("--- worker")[2])

            assert service.http.get("/v1/test-sets/bulky/versions").status_code == 404
            assert service.upload("bulky", bulky(500)).status_code == 201
            report = service.finish(job_id)
            assert report["trials"]["failed"] == 0
            if report["trials"]["error"]:
                report = service.finish(service.act(job_id, "retry")["id"])
            assert report["trials"]["passed"] == 60
            asked = [request for request in model.requests if request.job == job_id]
            assert service.sql("SELECT spent_usd FROM budgets WHERE job_id = %s", job_id)[0][0] >= billed(
                asked
            )
        check = [programs.ensure().path("pg_amcheck"), "--install-missing", "--heapallindexed", url]
        checked = subprocess.run(check, capture_output=True, text=True)
        assert checked.returncode == 0, checked.stdout + checked.stderr
