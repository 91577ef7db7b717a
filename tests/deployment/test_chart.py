"""What the chart renders, and what it refuses."""

import json
import shutil

import pytest
import typer

from tests.beds import cluster
from tests.beds.monitoring import DEPLOY, read_yaml
from tests.beds.needs import run
from tests.deployment.rendering import CHART, helm, pods, render
from trialyard.cli.app import app
from workers.sandbox.settings import KubernetesSettings, SandboxSettings
from workers.settings import load_settings

pytestmark = pytest.mark.heavy

SELECTED = {"enabled": True, "labels": {"release": "prometheus"}}
MONITORED = {"monitoring": dict.fromkeys(["serviceMonitor", "prometheusRule", "dashboard"], SELECTED)}
KEDA = {"kind": "keda", "prometheusUrl": "http://prometheus:9090", "authentication": "login"}
PLACED = {
    "nodeSelector": {"pool": "evals"},
    "tolerations": [{"operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
    "priorityClassName": "high",
    "topologySpreadConstraints": [],
    "initContainers": [{"name": "proxy", "image": "proxy", "restartPolicy": "Always"}],
}


def nested(path, value):
    for key in reversed(path.split(".")):
        value = {key: value}
    return value


@pytest.mark.parametrize("values", [{}, MONITORED | nested("worker.autoscaling", KEDA)])
def test_the_chart_passes_lint(values):
    assert "0 chart(s) failed" in helm("lint", CHART, values=values)


def test_its_version_is_the_projects():
    assert f'version = "{read_yaml(CHART / "Chart.yaml")["appVersion"]}"' in (
        (DEPLOY.parent / "pyproject.toml").read_text()
    )


@pytest.mark.parametrize(
    ("path", "value", "complaint"),
    [
        ("image.repository", "", "image.repository is required"),
        ("image.repository", "trialyard:1", "/image/repository"),
        ("workers.replicas", 3, "'workers' not allowed"),
        ("worker.replica", 3, "'replica' not allowed"),
        ("worker.concurrency", 0, "/worker/concurrency"),
        ("worker.resources.limits.memory", "2 GB", "/worker/resources/limits/memory"),
        ("worker.autoscaling.minReplicas", 0, "/worker/autoscaling/minReplicas"),
        ("worker.autoscaling", {"kind": "hpa", "minReplicas": 11}, "above maxReplicas"),
        ("worker.autoscaling.kind", "keda", "prometheusUrl is required"),
        ("api.disruptionBudget.maxUnavailable", 0, "/api/disruptionBudget/maxUnavailable"),
        ("api.env", [{"name": "OPENAI_API_KEY", "value": "k"}], "/api/env/0"),
        ("secrets.databaseUrl", "postgresql://db", "/secrets/databaseUrl"),
        ("podSecurityContext.runAsUser", 0, "/podSecurityContext/runAsUser"),
        ("ingress.enabled", True, "ingress.host is required"),
        ("sandbox.namespace", "evals", "can read its Secrets"),
        ("sandbox.settings.backend", "docker", "'backend' not allowed"),
        ("sandbox.settings.fork", False, "'fork' not allowed"),
        ("sandbox.settings.memory_mb", "1Gi", "/sandbox/settings/memory_mb"),
        ("settings", '[sandbox]\nimage = "a"', "use sandbox.settings"),
        ("settings", 'sandbox.image = "a"', "use sandbox.settings"),
    ],
)
def test_a_bad_value_is_refused_by_name(path, value, complaint):
    with pytest.raises(AssertionError, match=complaint):
        render(nested(path, value))


def test_each_role_holds_only_its_own_secrets():
    objects = render(
        nested("worker.envFrom", [{"secretRef": {"name": "keys"}}])
        | nested("scheduler.envFrom", [{"secretRef": {"name": "webhooks"}}])
    )

    def held(pod):
        (container,) = pod["spec"]["containers"]
        keys = {each["valueFrom"]["secretKeyRef"]["key"] for each in container["env"] if "valueFrom" in each}
        whole = {each["secretRef"]["name"] for each in container.get("envFrom", ())}
        return keys | whole | ({"cluster"} if pod["spec"]["automountServiceAccountToken"] else set())

    assert {role: held(pod) for role, pod in pods(objects).items()} == {
        "migration": {"database-url"},
        "api": {"database-url", "admin-token", "scrape-token"},
        "scheduler": {"database-url", "redis-url", "webhooks"},
        "worker": {"database-url", "redis-url", "keys", "cluster"},
    }
    assert not {each["kind"] for each in objects.values()} & {"Secret", "ClusterRole", "ClusterRoleBinding"}


def test_the_commands_take_their_arguments_and_a_worker_is_not_killed_within_its_grace():
    rendered = pods(render({"listenHost": "::", "worker": {"graceSeconds": 900, "concurrency": 7}}))
    commands, parsed = typer.main.get_command(app).commands, {}
    for role, pod in rendered.items():
        name, *options = pod["spec"]["containers"][0]["args"]
        parsed[role] = commands[name].make_context(name, options).params
    assert (parsed["worker"]["grace_seconds"], parsed["worker"]["concurrency"]) == (900, 7)
    assert parsed["api"]["host"] == parsed["scheduler"]["health_host"] == "::"
    assert rendered["worker"]["spec"]["terminationGracePeriodSeconds"] > 900


def test_every_sandbox_setting_reaches_the_worker_as_it_was_given(tmp_path):
    general = {
        "image": "registry.example/python:3",
        "allowed_images": ["registry.example/evals/"],
        "runtime_class": "kata",
        "memory_mb": 1_000_000,
        "processes": 9,
        "disk_mb": 10,
        "output_mb": 11,
        "cpus": 0.5,
        "start_seconds": 12,
        "installation": "copy",
        "packages": {"index_url": "https://index.example/simple", "seconds": 5, "max_mb": 6, "cache_mb": 7},
    }
    of_pods = {
        "pull_secrets": ["login"],
        "node_selector": {"example.com/pool": "trials"},
        "tolerations": [{"key": "pool", "operator": "Exists", "tolerationSeconds": 30}],
        "labels": {"team": "007"},
        "annotations": {"note": 'a "b" <c>\n{{ é }} \\'},
        "cpu_request": 0.25,
        "memory_request_mb": 64,
        "trust_network_policy": True,
    }
    assert SandboxSettings.model_fields.keys() - general.keys() == {"backend", "fork", "kubernetes"}
    assert KubernetesSettings.model_fields.keys() - of_pods.keys() == {"namespace", "kubeconfig"}
    objects = render(
        {
            "settings": 'public_url = "https://evals.example.com"',
            "sandbox": {"namespace": "123", "settings": general, "kubernetes": of_pods},
        }
    )
    (tmp_path / "t.toml").write_text(objects["ConfigMap/trialyard-settings"]["data"]["trialyard.toml"])
    settings = load_settings(tmp_path / "t.toml")
    assert settings.public_url == "https://evals.example.com"
    wanted = general | {"backend": "kubernetes", "kubernetes": of_pods | {"namespace": "123"}}
    assert settings.sandbox == SandboxSettings.model_validate(wanted)


def test_new_settings_restart_the_roles_that_read_them():
    before, after = pods(render()), pods(render({"settings": "# changed"}))
    assert {role for role in before if before[role] != after[role]} == {"api", "worker", "scheduler"}


def test_the_sandboxes_namespace_denies_all_traffic_and_has_a_quota_whoever_made_it():
    objects = render({"sandbox": {"namespace": "ours", "createNamespace": False, "quota": {"pods": 7}}})
    assert "Namespace/ours" not in objects
    policy, quota = objects["NetworkPolicy/trialyard-deny-all"], objects["ResourceQuota/trialyard"]
    assert policy["spec"] == {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}
    assert quota["spec"]["hard"]["pods"] == "7"
    assert policy["metadata"]["namespace"] == quota["metadata"]["namespace"] == "ours"


@pytest.mark.parametrize("role", ["api", "worker", "scheduler", "migration"])
def test_a_role_has_its_own_identity_and_place(role):
    identity = {"example.com/role": role}
    labels = {"team": "a", "app.kubernetes.io/name": "other"}
    objects = render({role: PLACED | {"serviceAccount": {"annotations": identity}, "podLabels": labels}})
    pod = pods(objects)[role]
    account = objects[f"ServiceAccount/{pod['spec']['serviceAccountName']}"]
    assert account["metadata"]["annotations"].items() >= identity.items()
    assert {key: pod["spec"][key] for key in PLACED} == PLACED
    assert [pod["metadata"]["labels"][key] for key in labels] == ["a", "trialyard"]


def test_the_package_carries_the_rules_and_the_dashboard_of_deploy(tmp_path):
    run(cluster.programs() / "helm", "package", CHART, "--destination", tmp_path)
    objects = render(MONITORED, chart=next(tmp_path.glob("*.tgz")))
    rule, monitor = objects["PrometheusRule/trialyard"], objects["ServiceMonitor/trialyard"]
    dashboard = objects["ConfigMap/trialyard-dashboard"]
    assert rule["spec"] == read_yaml(DEPLOY / "prometheus" / "rules.yaml")
    assert dashboard["data"]["trialyard.json"] == (DEPLOY / "grafana" / "dashboard.json").read_text()
    assert {each["metadata"]["labels"]["release"] for each in (rule, monitor, dashboard)} == {"prometheus"}

    service, (endpoint,) = objects["Service/trialyard"], monitor["spec"]["endpoints"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert endpoint["port"] == service["spec"]["ports"][0]["name"]
    variables = {each["name"]: each for each in pods(objects)["api"]["spec"]["containers"][0]["env"]}
    installed = variables["TRIALYARD_SCRAPE_TOKEN"]["valueFrom"]["secretKeyRef"]
    assert installed == endpoint["authorization"]["credentials"] | {"optional": False}


@pytest.mark.parametrize("name", ["rules.yaml", "dashboard.json"])
def test_a_checkout_that_turned_a_link_into_text_is_refused(tmp_path, name):
    copy = shutil.copytree(CHART, tmp_path / "trialyard")
    (copy / "files" / name).write_text(str((CHART / "files" / name).readlink()))
    with pytest.raises(AssertionError, match=f"{name} must be a link"):
        render(MONITORED, chart=copy)


def test_keda_scales_on_this_releases_demand_and_an_upgrade_leaves_its_count_alone():
    objects = render({"worker": {"autoscaling": KEDA, "concurrency": 50}}, release="blue")
    assert "replicas" not in objects["Deployment/blue-trialyard-worker"]["spec"]
    assert "Service/blue-trialyard" in objects
    (trigger,) = objects["ScaledObject/blue-trialyard-worker"]["spec"]["triggers"]
    demand = 'trialyard_queue_demand{namespace="evals",job="blue-trialyard"}'
    assert trigger["metadata"]["query"] == f"sum(max by (project) ({demand}))"
    assert trigger["metadata"]["threshold"] == "50"


def test_the_longest_release_names_stay_apart_and_within_the_limit():
    first, second = (render(MONITORED, release="a" * 52 + end) for end in "12")
    assert not first.keys() & second.keys()
    assert max(len(each["metadata"]["name"]) for each in first.values()) <= 63
    assert all("trialyard" in name for name in first)


def test_a_digest_wins_over_the_tag():
    digest = "sha256:" + "0" * 64
    rendered = pods(
        render({"image": {"repository": "a/b", "tag": "7", "digest": digest, "pullSecrets": ["s"]}})
    )
    assert {pod["spec"]["containers"][0]["image"] for pod in rendered.values()} == {f"a/b@{digest}"}
    assert json.dumps(rendered).count('"imagePullSecrets": [{"name": "s"}]') == len(rendered)
