import socket
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import pytest
from kubernetes.config import incluster_config

from tests.integration.sandbox.poking import result_of
from tests.loopback_service import LoopbackService, self_signed
from tests.service import eventually
from workers.sandbox.backend import IsolationError, SandboxError
from workers.sandbox.containers import Owner
from workers.sandbox.pods import Pods
from workers.sandbox.registry import open_backend
from workers.sandbox.settings import KubernetesSettings, SandboxSettings

heavy = pytest.mark.heavy


@pytest.fixture
def new(new_backend):
    return lambda *, sandbox=None, **kubernetes: new_backend(
        "kubernetes", kubernetes=kubernetes, **sandbox or {}
    )


@heavy
def test_a_pod_has_no_network_though_the_cluster_enforces_no_policy(new, cluster):
    with socket.create_server(("127.0.0.1", 0)) as ours, cluster.offering(ours.getsockname()[1]) as port:
        body = f"""
            import socket
            worked = []
            for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                try:
                    with socket.socket(type=kind) as made:
                        made.settimeout(5)
                        made.connect(({cluster.address!r}, {port}))
                    worked.append(kind.name)
                except OSError:
                    pass
            return " ".join(worked) or "neither"
        """
        assert result_of(new(), body) == "neither"
        assert result_of(new(trust_network_policy=True), body) == "SOCK_STREAM SOCK_DGRAM"


@heavy
def test_the_operators_choices_reach_the_pod(new, cluster, sandbox_namespace):
    cluster.apply(
        {
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": "plain"},
            "handler": "runc",
        }
    )
    toleration = {
        "key": "pool",
        "operator": "Equal",
        "value": "trials",
        "effect": "NoExecute",
        "tolerationSeconds": 9,
    }
    backend = new(
        sandbox={"runtime_class": "plain"},
        node_selector={"kubernetes.io/os": "linux"},
        tolerations=[toleration],
        labels={"team": "evals"},
        annotations={"logs.example/exclude": "true"},
        cpu_request=0.05,
    )
    with backend.open(None):
        pod = cluster.get("pod", backend.listed()[0].name, "-n", sandbox_namespace["namespace"])
    assert (pod["spec"]["runtimeClassName"], pod["spec"]["nodeSelector"]) == (
        "plain",
        {"kubernetes.io/os": "linux"},
    )
    assert toleration in pod["spec"]["tolerations"]
    assert pod["metadata"]["labels"]["team"] == "evals"
    assert pod["metadata"]["annotations"]["logs.example/exclude"] == "true"
    assert pod["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "50m", "memory": "128Mi"}


@heavy
def test_a_pod_that_cannot_be_scheduled_gives_the_schedulers_reason(new):
    backend = new(sandbox={"start_seconds": 4}, node_selector={"pool": "absent"})
    with pytest.raises(SandboxError, match=r"cannot be scheduled: 0/1 nodes .*/selector"), backend.open(None):
        pass
    assert backend.listed() == []


@heavy
def test_a_worker_that_is_leaving_stops_waiting_for_a_node(new):
    backend = new(node_selector={"pool": "absent"})
    threading.Timer(0.5, backend.leave).start()
    with pytest.raises(SandboxError, match="the worker stopped"), backend.open(None):
        pass


@heavy
def test_a_full_quota_is_waited_for(new, cluster):
    name = f"quota-{uuid.uuid4().hex[:8]}"
    cluster.kubectl("create", "namespace", name)
    cluster.kubectl("create", "quota", "one", "--hard=pods=1", "-n", name)
    eventually(lambda: cluster.get("quota", "one", "-n", name)["status"].get("used"))
    cluster.kubectl("wait", "--for=create", "serviceaccount/default", "-n", name)
    there = {"namespace": name, "kubeconfig": cluster.kubeconfig}
    with ThreadPoolExecutor(1) as thread:
        with new(**there).open(None):
            waiting = thread.submit(result_of, new(**there), "return 'ran'")
            with pytest.raises(SandboxError, match=r"after 1 s, .*exceeded quota"):
                result_of(new(sandbox={"start_seconds": 1}, **there), "return 1")
            assert not waiting.done()
        assert waiting.result() == "ran"


@heavy
def test_a_worker_without_the_rights_is_told_which_it_needs(new):
    with pytest.raises(IsolationError, match=r"(?s)403: pods is forbidden.*pods/attach"):
        new(namespace="default").probe()


@pytest.mark.parametrize("text", [None, "", "[]", "token: [hunter2"])
def test_a_kubeconfig_that_is_missing_or_malformed_is_named_and_not_quoted(tmp_path, text):
    if text is not None:
        (tmp_path / "config").write_text(text)
    settings = SandboxSettings(backend="kubernetes", kubernetes={"kubeconfig": tmp_path / "config"})
    with pytest.raises(IsolationError, match="no way in to a cluster") as caught:
        open_backend(settings, Owner("test", "test"), None)
    assert "hunter2" not in str(caught.value)


def test_a_token_that_cannot_be_renewed_is_a_fault_of_the_sandbox(tmp_path, monkeypatch):
    token, certificate = tmp_path / "token", self_signed(tmp_path / "ca.pem", addresses=["127.0.0.1"])
    token.write_text("first")
    with LoopbackService(lambda asked: {"items": []}, certificate=certificate) as server:
        monkeypatch.delenv("KUBECONFIG", raising=False)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
        monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
        monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(certificate))
        monkeypatch.setattr(
            incluster_config.InClusterConfigLoader,
            "token_expires_at",
            property(lambda _: datetime.min, lambda *_: None),  # noqa: DTZ901
            raising=False,
        )
        with closing(Pods(KubernetesSettings())) as pods:
            token.write_text("second")
            assert pods.labelled("a", "b") == []
            token.write_text("")
            with pytest.raises(SandboxError, match="token could not be renewed"):
                pods.delete("any")
        assert [each.headers["authorization"] for each in server.requests] == ["bearer second"]
