"""deploy/compose.yaml, brought up as docs/compose.md says."""

import json
import os
import shutil
import socket
import stat
import subprocess
import uuid
from pathlib import Path

import httpx2
import pytest

from tests.beds import deployment_images
from tests.beds.monitoring import DEPLOY, read_yaml
from tests.beds.needs import conda, need_docker, run
from tests.beds.relay import relaying
from tests.deployment.remote import Remote, provider_at
from tests.service import KEY, eventually, ok

pytestmark = pytest.mark.heavy

TRIALS = 4
WEBHOOK_SECRET = "test-webhook-secret"


class Compose:
    """On a copy of deploy/, under a name of its own."""

    def __init__(self, folder):
        need_docker()
        self.name = f"trialyard-test-{uuid.uuid4().hex[:8]}"
        self.folder = Path(shutil.copytree(DEPLOY, folder / "deploy", ignore=shutil.ignore_patterns("*.env")))
        self.variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "COMPOSE_PROJECT_NAME": self.name}
        self._program = conda("compose-5", "docker-compose 5.*") / "bin" / "docker-compose"

    def __call__(self, *arguments):
        return run(self._program, *arguments, cwd=self.folder, env=self.variables)

    def make_env(self):
        run(self.folder / "make-env")
        return dict(line.split("=") for line in (self.folder / ".env").read_text().splitlines())

    def url(self, service, port):
        return f"http://{self('port', service, port)}"

    def containers(self, *services):
        return json.loads(run("docker", "inspect", *self("ps", "--all", "--quiet", *services).split()))

    def sandboxes(self):
        return run("docker", "ps", "-aq", f"--filter=label=trialyard/installation={self.name}").split()


@pytest.fixture
def compose(tmp_path):
    return Compose(tmp_path)


@pytest.fixture
def stack(compose, held_model, python_image):
    secrets = compose.make_env()
    compose.variables |= {
        "TRIALYARD_IMAGE": deployment_images.trialyard(),
        "POSTGRES_IMAGE": deployment_images.servers(),
        "REDIS_IMAGE": deployment_images.servers(),
        "PROMETHEUS_IMAGE": deployment_images.prometheus(),
        "ALERTMANAGER_IMAGE": deployment_images.alertmanager(),
        "TRIALYARD_CONCURRENCY": str(TRIALS // 2),
    } | {f"{name}_ADDRESS": "127.0.0.1:" for name in ("TRIALYARD", "PROMETHEUS", "ALERTMANAGER")}
    (compose.folder / "worker.env").write_text(f"LOCAL_API_KEY={KEY}\n")
    (compose.folder / "scheduler.env").write_text(f"PAGER_SECRET={WEBHOOK_SECRET}\n")
    rules = read_yaml(DEPLOY / "prometheus" / "rules.yaml")
    always = {"alert": "Scraped", "expr": "trialyard_workers"}
    rules["groups"].append({"name": "test", "interval": "1s", "rules": [always]})
    (compose.folder / "prometheus" / "rules.yaml").write_text(json.dumps(rules))

    # What host.docker.internal names.
    host = json.loads(run("docker", "network", "inspect", "bridge"))[0]["IPAM"]["Config"][0]
    listener = socket.create_server((host.get("Gateway") or host["Subnet"].replace(".0/16", ".1"), 0))
    with relaying(listener, ("127.0.0.1", held_model.port)) as port:
        with (compose.folder / "trialyard.toml").open("a") as settings:
            print(f'image = "{python_image}"\ninstallation = "{compose.name}"', file=settings)
            print(provider_at("host.docker.internal", port), file=settings)
        try:
            compose("up", "--detach", "--wait", "--wait-timeout=400")
            with Remote(compose.url("api", 8400), secrets["TRIALYARD_ADMIN_TOKEN"]) as service:
                yield service, secrets
        finally:
            held_model.going_on.set()
            print(compose("logs", "--tail=40"))
            compose("down", "--volumes", "--timeout=0")
            if left := compose.sandboxes():
                run("docker", "rm", "--force", *left)


def test_two_workers_finish_a_job_while_one_is_killed_and_prometheus_sees_it(compose, stack, held_model):
    service, secrets = stack
    assert ok(service.http.get("/readyz")) == {"status": "ok", "workers": 2, "schedulers": 1}
    job_id = service.submit(service.counter(TRIALS))
    eventually(lambda: len(held_model.requests) == TRIALS)
    assert len(compose.sandboxes()) == TRIALS

    run("docker", "kill", compose.containers("worker")[0]["Id"])
    held_model.going_on.set()
    report = service.finish(job_id)
    assert (report["complete"], report["trials"]["passed"]) == (True, TRIALS)
    assert sorted(trial["attempts"] for trial in service.trials(job_id)) == [1, 1, 2, 2]
    assert len(held_model.requests) == 2 * TRIALS + 2
    assert {seen.headers["authorization"] for seen in held_model.requests} == {f"Bearer {KEY}"}

    def holders(secret):
        found = [each["Config"] for each in compose.containers() if secret in json.dumps(each["Config"])]
        return {config["Labels"]["com.docker.compose.service"] for config in found}

    assert holders(KEY) == {"worker"}
    assert holders(WEBHOOK_SECRET) == {"scheduler"}
    assert holders(secrets["TRIALYARD_ADMIN_TOKEN"]) == {"api"}

    alerts = f"{compose.url('alertmanager', 9093)}/api/v2/alerts"
    delivered = eventually(lambda: ok(httpx2.get(alerts, trust_env=False)))
    assert [(each["labels"]["alertname"], each["labels"]["instance"]) for each in delivered] == [
        ("Scraped", "api:8400")
    ]


def test_nothing_starts_without_passwords_and_no_two_stacks_get_the_same(compose, tmp_path):
    with pytest.raises(AssertionError, match="make-env first"):
        compose("config")
    first, second = compose.make_env(), Compose(tmp_path / "other").make_env()
    secrets = [made[name] for made in (first, second) for name in made if not name.startswith("DOCKER")]
    assert len(set(secrets)) == 8
    assert min(map(len, secrets)) >= 48
    assert {stat.S_IMODE(path.stat().st_mode) for path in compose.folder.glob("*.env")} == {0o600}

    before = (compose.folder / ".env").read_text()
    assert subprocess.run([compose.folder / "make-env"], capture_output=True).returncode == 1
    assert (compose.folder / ".env").read_text() == before


def test_only_workers_get_the_socket_and_every_port_is_on_loopback(compose):
    compose.make_env()
    services = json.loads(compose("config", "--format=json"))["services"]
    assert [name for name, service in services.items() if "docker.sock" in str(service)] == ["worker"]
    ports = {name: port["host_ip"] for name, service in services.items() for port in service.get("ports", ())}
    assert ports == dict.fromkeys(["api", "prometheus", "alertmanager"], "127.0.0.1")


def test_the_image_is_not_root_and_has_the_pinned_libraries_and_the_samples_but_no_tools():
    script = """
import importlib.metadata, json, os
from trialyard import samples
pins = [f"{each.name}=={each.version}" for each in importlib.metadata.distributions()]
print(json.dumps([os.getuid(), (samples.INTAKE / "job.yaml").exists(), list(os.environ), pins]))
"""
    running = ["docker", "run", "--rm", "--network=none", "--entrypoint=python3"]
    user, has_intake, variables, pins = json.loads(run(*running, deployment_images.trialyard(), "-c", script))
    assert (user, has_intake) == (10001, True)
    assert not [name for name in variables if name.startswith("PIP_")]

    def spelt_alike(pin):
        return pin.lower().replace("_", "-").replace(".", "-")

    locked = set(map(spelt_alike, (DEPLOY.parent / "requirements.lock").read_text().split()))
    unlocked = {pin.partition("==")[0] for pin in pins if spelt_alike(pin) not in locked}
    assert unlocked == {"trialyard"}
    assert not {pin.partition("==")[0] for pin in pins} & {"pytest", "mypy", "hatchling"}
