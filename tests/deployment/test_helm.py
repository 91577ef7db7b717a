"""The packaged chart on a real cluster, in a namespace that admits only restricted pods."""

import json
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal

import httpx2
import pytest

from orchestrator.database import migrate
from tests.beds import deployment_images
from tests.deployment.remote import Remote, provider_at
from tests.deployment.rendering import CHART
from tests.service import KEY, TOKEN, billed, eventually, ok

pytestmark = pytest.mark.heavy

TRIALS = 4
SCRAPE_TOKEN = "test-scrape-token"
ROLES = ("api", "worker", "scheduler")
MIGRATIONS = "/opt/trialyard/lib/python3.11/site-packages/orchestrator/database/migrations/versions"
NEXT_MIGRATION = f"""
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9999", "{migrate.revisions()[-1]}"

def upgrade():
    for table in ("jobs", "trials", "units", "calls"):
        op.add_column(table, sa.Column("of_the_next_release", sa.Text()))
"""


class Release:
    def __init__(self, cluster, folder):
        self.cluster = cluster
        self.name = self.namespace = f"trialyard-{secrets.token_hex(4)}"
        self.sandbox_namespace, self.servers_namespace = f"{self.name}-sandboxes", f"{self.name}-servers"
        cluster.helm("package", CHART, "--destination", folder)
        (self.package,) = folder.glob("*.tgz")

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl("-n", self.namespace, *arguments, **options)

    def helm(self, verb, values, *options):
        arguments = [self.name, self.package, "-n", self.namespace, "-f-", "--timeout=400s", *options]
        return self.cluster.helm(verb, *arguments, input=json.dumps(values))

    def pods(self, namespace):
        return {pod["metadata"]["name"] for pod in self.cluster.get("pods", "-n", namespace)["items"]}

    def start_servers(self):
        """Postgres and Redis, which are not the chart's. Returns their URLs."""
        image, password = self.cluster.load(deployment_images.servers()), secrets.token_hex()
        there = ["-n", self.servers_namespace]
        self.cluster.kubectl("create", "namespace", self.servers_namespace)
        self.cluster.kubectl("wait", "--for=create", "serviceaccount/default", *there)
        for name, *options in (
            ["postgres", "--port=5432", "--env=POSTGRES_USER=ty", f"--env=POSTGRES_PASSWORD={password}"],
            ["redis", "--port=6379", "--", "redis-server", "--save", "", "--requirepass", password],
        ):
            self.cluster.kubectl("run", name, *there, f"--image={image}", "--expose", *options)
        return {
            "database-url": f"postgresql://ty:{password}@postgres.{self.servers_namespace}/ty",
            "redis-url": f"redis://:{password}@redis.{self.servers_namespace}",
        }

    def sql(self, query):
        asking = ["exec", "-n", self.servers_namespace, "postgres", "--", "psql", "-Uty", "-Atc", query]
        return self.cluster.kubectl(*asking)

    def wait_for_postgres(self):
        def listening():
            try:
                return self.sql("SHOW listen_addresses")
            except AssertionError:
                return None

        eventually(listening, 180)

    def create_secret(self, name, data):
        self.kubectl(
            "create", "secret", "generic", name, *(f"--from-literal={k}={v}" for k, v in data.items())
        )

    def logs(self):
        pods = self.kubectl("get", "pods,events")
        return pods + self.kubectl(
            "logs", "-lapp.kubernetes.io/name", "--prefix", "--ignore-errors", "--tail=30"
        )


@pytest.fixture
def release(cluster, tmp_path):
    release = Release(cluster, tmp_path)
    cluster.kubectl("create", "namespace", release.namespace)
    cluster.kubectl("label", "namespace", release.namespace, "pod-security.kubernetes.io/enforce=restricted")
    try:
        yield release
        print(release.logs())
    finally:
        namespaces = [release.namespace, release.sandbox_namespace, release.servers_namespace]
        cluster.kubectl("delete", "namespace", *namespaces, "--ignore-not-found", "--wait=false")


@pytest.fixture
def installed(cluster, release, held_model, python_image):
    urls = release.start_servers()
    repository, _, tag = cluster.load(deployment_images.trialyard()).partition(":")
    release.create_secret("trialyard", urls | {"admin-token": TOKEN, "scrape-token": SCRAPE_TOKEN})
    release.create_secret("keys", {"LOCAL_API_KEY": KEY})
    release.create_secret("webhooks", {"PAGER_SECRET": "test-webhook-secret"})
    small = {"resources": {"requests": {"cpu": "100m"}}}
    values = {
        "image": {"repository": repository, "tag": tag},
        "settings": provider_at(cluster.address, held_model.port),
        "api": {"replicas": 1},
        "scheduler": {"replicas": 1, "envFrom": [{"secretRef": {"name": "webhooks"}}]},
        "worker": small
        | {"concurrency": TRIALS // 2, "graceSeconds": 600, "envFrom": [{"secretRef": {"name": "keys"}}]},
        "sandbox": {"settings": {"image": python_image, "memory_mb": 512}},
    }
    release.wait_for_postgres()
    with cluster.offering(held_model.port):
        release.helm("install", values, "--wait")
        address = cluster.get("service", release.name, "-n", release.namespace)["spec"]["clusterIP"]
        with cluster.reaching(address, 8400) as port, Remote(f"http://127.0.0.1:{port}", TOKEN) as service:
            eventually(lambda: answers(service))
            yield service, values


def answers(service):
    try:
        return service.http.get("/readyz").is_success
    except httpx2.TransportError:
        return False


@contextmanager
def always_answering(service):
    over = threading.Event()

    def ask():
        while not over.wait(0.3):
            ok(service.http.get("/v1/jobs"))

    with ThreadPoolExecutor(1) as thread:
        asking = thread.submit(ask)
        try:
            yield
        finally:
            over.set()
        asking.result()


def test_a_job_has_a_pod_for_each_trial_and_loses_nothing_to_an_upgrade(release, installed, held_model):
    service, values = installed
    job_id = service.submit(service.counter(TRIALS))
    eventually(lambda: len(held_model.requests) == TRIALS, 180)
    eventually(lambda: len(release.pods(release.sandbox_namespace)) == TRIALS)
    old = release.pods(release.namespace)

    # The next release is this one with one more migration.
    release.kubectl("create", "configmap", "next", f"--from-literal=migration={NEXT_MIGRATION}")
    next_release = values | {
        "volumes": [{"name": "next", "configMap": {"name": "next"}}],
        "volumeMounts": [
            {"name": "next", "subPath": "migration", "mountPath": f"{MIGRATIONS}/r9999_next.py"}
        ],
    }
    with always_answering(service):
        release.helm("upgrade", next_release)
        for role in ROLES:
            release.kubectl("rollout", "status", f"deployment/{release.name}-{role}", "--timeout=400s")
        # The old workers have heard SIGTERM, with every call still in flight.
        eventually(lambda: ok(service.http.get("/readyz"))["workers"] == 2)
        assert len(held_model.requests) == TRIALS
        held_model.going_on.set()
        report = service.finish(job_id)
        eventually(lambda: not old & release.pods(release.namespace))

    assert release.sql("SELECT version_num FROM alembic_version") == "9999"
    assert (report["complete"], report["trials"]["passed"]) == (True, TRIALS)
    assert [trial["attempts"] for trial in service.trials(job_id)] == [2] * TRIALS
    assert len(held_model.requests) == 2 * TRIALS
    assert Decimal(report["cost_usd"]) == billed(held_model.requests)
    eventually(lambda: not release.pods(release.sandbox_namespace))
    with service.client(SCRAPE_TOKEN) as scraper:
        assert "trialyard_workers 2" in scraper.get("/metrics").text


def test_the_api_server_takes_every_object_and_gives_the_workers_alone_only_what_they_need(cluster, release):
    values = {
        "image": {"repository": "localhost/trialyard-test/absent", "pullPolicy": "Never"},
        "worker": {"autoscaling": {"kind": "hpa"}},
        "ingress": {"enabled": True, "host": "evals.example.com", "className": "a", "tlsSecret": "tls"},
        "monitoring": {"dashboard": {"enabled": True}},
    }
    release.helm("install", values, "--no-hooks")

    def rights(account, namespace):
        user = f"--as=system:serviceaccount:{release.namespace}:{account}"
        listed = cluster.kubectl("auth", "can-i", "--list", "--no-headers", "-n", namespace, user)
        return {" ".join(line.replace("[]", "").split()) for line in listed.splitlines()}

    anybodys = rights("default", "default")
    granted = {
        (role, namespace): more
        for role in ROLES
        for namespace in (release.namespace, release.sandbox_namespace, "default")
        if (more := rights(f"{release.name}-{role}", namespace) - anybodys)
    }
    needed = {"pods [create get list delete]", "pods/attach [create get]", "events [list]"}
    assert granted == {("worker", release.sandbox_namespace): needed}

    there = ["-n", release.sandbox_namespace]
    cluster.kubectl("wait", "--for=create", "serviceaccount/default", *there)
    with pytest.raises(AssertionError, match='violates PodSecurity "restricted'):
        cluster.kubectl("run", "ordinary", "--image=any", "--dry-run=server", *there)
