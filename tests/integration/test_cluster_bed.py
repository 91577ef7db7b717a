"""The cluster that other tests stand on."""

import socket
import uuid
from pathlib import Path

import httpx2
import pytest

from tests.service import eventually

pytestmark = pytest.mark.heavy


def test_a_service_is_reached_by_name_from_a_pod_and_by_address_from_here(cluster, python_image):
    name = f"web-{uuid.uuid4().hex[:8]}"
    serving = ["python3", "-m", "http.server", "8000"]
    cluster.kubectl(
        "run", name, f"--image={python_image}", "--port=8000", "--expose", "--command", "--", *serving
    )
    try:
        cluster.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=120s")
        fetch = (
            f"import urllib.request; print(urllib.request.urlopen('http://{name}:8000', timeout=5).status)"
        )

        def fetched():
            try:
                return cluster.kubectl("exec", name, "--", "python3", "-c", fetch)
            except AssertionError:
                return None

        assert eventually(fetched, 60) == "200"
        with cluster.reaching(cluster.get("service", name)["spec"]["clusterIP"], 8000) as port:
            assert httpx2.get(f"http://127.0.0.1:{port}", trust_env=False).status_code == 200
    finally:
        cluster.kubectl("delete", f"pod/{name}", f"service/{name}", "--force")


def test_the_host_has_none_of_the_clusters_devices_or_mounts(cluster):
    assert "cni0" not in [name for _, name in socket.if_nameindex()]
    assert str(cluster.folder) not in Path("/proc/self/mountinfo").read_text()
