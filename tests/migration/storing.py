"""Stores this release's database, made from the shipped samples: python -m tests.migration.storing"""

import json
import os
import socket
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from tests.migration.reading import api_on, read_everything
from tests.model_server import ModelServer
from tests.service import TOKEN, Service, eventually, ok, settings_for
from trialyard import samples
from trialyard.embedded import backups, programs
from trialyard.embedded.servers import Postgres, Redis

RELEASES = Path(__file__).with_name("releases")
_FIGURES = ("complete", "trials", "pass_hat_k", "failures", "fields", "cost_usd")


def figures(answers):
    """What a later release must still read: how many there are of each thing, and each job's scores."""
    counts = {route: sum(one.is_success for one in found.values()) for route, found in answers.items()}
    reports = (answer.json() for answer in answers["/v1/jobs/{job_id}/report"].values())
    return {
        "read": {route: count for route, count in sorted(counts.items()) if count},
        "reports": {report["job_id"]: {name: report[name] for name in _FIGURES} for report in reports},
    }


def _fill(service):
    def run(sample):
        command = [sys.executable, "-m", "trialyard", "run", sample / "job.yaml", "--json"]
        environment = os.environ | {"TRIALYARD_URL": service.url, "TRIALYARD_TOKEN": TOKEN}
        return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)

    def post(path, **body):
        return ok(service.http.post(f"/v1/{path}", json=body))

    questions, _, intake = map(run, (samples.QUESTIONS, samples.RETURNS, samples.INTAKE))
    service.finish(service.act(intake["job_id"], "regrade")["id"])
    service.act(questions["job_id"], "promote")
    job = {"test_set": questions["plan"]["test_set"]["name"], "models": {"default": "local/m"}}
    gate = {"min_pass_hat_k": {"1": 1.0}, "baseline": questions["job_id"]}
    post("schedules", name="nightly", cron="0 3 * * *", job=job | {"gate": gate})
    night = service.finish(post("schedules/nightly/run")["id"])["job_id"]
    post("schedules/nightly/pause")
    eventually(lambda: ok(service.http.get("/v1/alerts"))["items"])
    post(f"jobs/{night}/gate/overrides", rule="min_pass_hat_k.1", reason="The stand-in always says yes.")
    wanted = {"candidates": {"answer": ["claude/m"]}, "requirements": {"min_accuracy": 0.1}, "budget_usd": 5}
    comparison = post("comparisons", **job, **wanted)["id"]
    eventually(lambda: ok(service.http.get(f"/v1/comparisons/{comparison}"))["status"] != "running")
    eventually(lambda: not service.sql("SELECT FROM uncounted_jobs"))


def store():
    stem = version("trialyard")
    with (
        tempfile.TemporaryDirectory() as name,
        Postgres(programs.ensure(), Path(name) / "postgres") as postgres,
        Redis(programs.ensure(), Path(name) / "redis") as redis,
        ModelServer(lambda seen: "yes") as model,
    ):
        url = postgres.create_database("trialyard")
        with Service(url, redis.url, Path(name), settings_for(model.url)) as service:
            _fill(service)
        service.sql("DELETE FROM processes")
        rows = service.everything_kept().removesuffix(service.logs())
        for local in (name, str(Path.cwd()), sys.prefix, f"{socket.gethostname()}-"):
            assert local not in rows, f"the database mentions {local}"
        backups.dump(url, RELEASES / f"{stem}.dump")
        with api_on(url) as client:
            found = json.dumps(figures(read_everything(client)), indent=1)
    (RELEASES / f"{stem}.json").write_text(found + "\n")


if __name__ == "__main__":
    store()
