"""A real one-node Kubernetes cluster, in network, mount and process namespaces of its own.

It has RBAC, pod security, Services and DNS. It enforces no NetworkPolicy, and reaches nothing outside itself.

    with started() as cluster:
        cluster.load(image)
        cluster.helm("install", ...)

`python -m tests.beds.cluster COMMAND ...` keeps one up while the command runs. Tests within share it, and
kubectl and helm are on the PATH and pointed at it.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from tests.beds import images, node
from tests.beds.needs import conda, lacking, need, run
from tests.beds.relay import relaying, socket_within
from trialyard.embedded.locks import lock

CHECKOUT = Path(__file__).parents[2]

_SHARED = "TEST_CLUSTER_FOLDER"
_PACKAGES = ("kubernetes-server 1.34.*", "kubernetes-client 1.34.*", "etcd", "kubernetes-helm", "coredns")
_START_SECONDS = 300


def programs():
    """The folder that holds kubectl and helm, which also work without a cluster."""
    return conda("kubernetes-1.34", *_PACKAGES) / "bin"


class Cluster:
    address = node.ADDRESS
    """The node, as its pods see it."""

    def __init__(self, folder):
        self.folder = folder
        self.kubeconfig = folder / "admin.json"
        self._pid, self._port = json.loads((folder / "way-in.json").read_text())
        self.environment = os.environ | {
            "PATH": f"{programs()}:{os.environ['PATH']}",
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(folder / "kubectl"),
            _SHARED: str(folder),
        }

    def kubectl(self, *arguments, **options):
        return run("kubectl", *arguments, env=self.environment, **options)

    def helm(self, *arguments, **options):
        return run("helm", *arguments, env=self.environment, **options)

    def apply(self, *objects):
        self.kubectl("apply", "-f-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "-ojson"))

    def load(self, image):
        """Copy an image from the Docker engine. A pod finds it under the same name."""
        mark = self.folder / run("docker", "image", "inspect", "--format={{.Id}}", image)
        # Test processes may share the cluster.
        with lock(self.folder / "loading", _START_SECONDS), mark.open("a+") as names:
            names.seek(0)
            if image not in names.read().split():
                with subprocess.Popen(["docker", "save", image], stdout=subprocess.PIPE) as saving:
                    self.ctr("images", "import", "-", stdin=saving.stdout)
                print(image, file=names)
        return image

    def ctr(self, *arguments, **options):
        return run("ctr", "-a", self.folder / "containerd.sock", "-n", "k8s.io", *arguments, **options)

    def kubeconfig_of(self, namespace, account):
        """A file with which a client acts as that service account."""
        token = self.kubectl("create", "token", account, "-n", namespace, "--duration=24h")
        return self._kubeconfig(self.folder / f"{namespace}.{account}.json", token)

    def reaching(self, address, port):
        """A block in which a pod or a Service is at 127.0.0.1 here, on the port that it yields."""
        return relaying(socket.create_server(("127.0.0.1", 0)), (address, port), self._socket)

    def offering(self, port):
        """A block in which 127.0.0.1:port of this machine is that port of the node, at `address` for pods."""
        listener = self._socket()
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("", port))
        return relaying(listener, ("127.0.0.1", port))

    def _socket(self):
        return socket_within(self._pid)

    def _kubeconfig(self, path, token):
        return node.write_kubeconfig(path, self._port, self.folder / "cert.pem", token)

    def _answers(self, *arguments):
        with suppress(AssertionError):
            return self.kubectl(*arguments, "--request-timeout=10s")


@contextmanager
def started():
    if shared := os.environ.get(_SHARED):
        yield Cluster(Path(shared))
        return
    need("unshare", "containerd", "ctr", "runc", "ip", "iptables", "openssl", root=True)
    if not (node.PLUGINS / "bridge").exists():
        lacking("needs containernetworking-plugins; .ci/beds installs what the test beds need")
    pause = images.busybox()
    with tempfile.TemporaryDirectory(prefix="cluster-") as name, _node(Path(name)) as process:
        cluster = Cluster(Path(name))
        cluster._kubeconfig(cluster.kubeconfig, node.ADMIN_TOKEN)
        wait = partial(_wait, process, cluster.folder)
        wait(lambda: cluster._answers("get", "serviceaccount", "default"))
        cluster.load(pause)
        untainted = "-ojsonpath={.metadata.name}{.spec.taints}"
        wait(lambda: cluster._answers("get", "node", node.NAME, untainted) == node.NAME)
        yield cluster


@contextmanager
def _node(folder):
    apart = [
        "unshare",
        "--net",
        "--mount",
        "--pid",
        "--uts",
        "--ipc",
        "--fork",
        "--mount-proc",
        "--kill-child",
    ]
    with socket.create_server(("127.0.0.1", 0)) as listener, (folder / "node.log").open("w") as log:
        process = subprocess.Popen(
            [*apart, sys.executable, "-m", "tests.beds.node", folder, programs(), str(listener.fileno())],
            cwd=CHECKOUT,
            env={"PATH": os.environ["PATH"], "HOME": str(folder)},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        (folder / "way-in.json").write_text(json.dumps([process.pid, listener.getsockname()[1]]))
    try:
        with process:
            yield process
    finally:
        _remove_cgroups(folder)


def _wait(process, folder, condition):
    deadline = time.monotonic() + _START_SECONDS
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            logs = [f"--- {path.name}\n{path.read_text()[-2500:]}" for path in folder.glob("*.log")]
            raise AssertionError("\n".join(["the cluster did not come up", *logs]))
        time.sleep(0.5)


def _remove_cgroups(folder):
    """Those of the pods that were still running are all that outlives the namespaces."""
    root = Path("/sys/fs/cgroup")
    for container in folder.glob("containerd/io.containerd.grpc.v1.cri/*/*"):
        for group in (*root.glob(f"k8s.io/{container.name}"), *root.glob(f"*/k8s.io/{container.name}")):
            with suppress(OSError):
                group.rmdir()


if __name__ == "__main__":
    with started() as shared_cluster:
        status = subprocess.run(sys.argv[1:], env=shared_cluster.environment).returncode
    sys.exit(status)
