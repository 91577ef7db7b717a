"""The first process in the cluster's namespaces: `python -m tests.beds.node FOLDER PROGRAMS LISTENER`.

It starts every part of Kubernetes. When its stdin closes or a part ends, it ends and takes the rest along.
"""

import json
import os
import select
import socket
import subprocess
import sys
from pathlib import Path

from tests.beds.images import BUSYBOX
from tests.beds.needs import run
from tests.beds.relay import relaying

NAME = "node"
ADDRESS = "10.88.0.1"
ADMIN_TOKEN = "test-cluster-admin"
PLUGINS = Path("/usr/lib/cni")

_PODS, _SERVICES, _API_SERVICE = "10.88.0.0/16", "10.96.0.0/16", "10.96.0.1"
_API_PORT = 6443
# The kubelet sets these for the whole host unless it reads these values.
_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}
_CONTAINERD = """
version = 2
root = "{folder}/containerd"
state = "/run/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "{folder}/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{plugins}"
conf_dir = "{folder}/cni"
"""
_COREFILE = """
cluster.local:53 {{
    bind {address}
    kubernetes cluster.local {{
        kubeconfig {kubeconfig} test
    }}
}}
"""


def write_kubeconfig(path, port, certificate, token):
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(certificate)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    path.write_text(json.dumps(config))
    path.chmod(0o600)
    return path


def _shut_the_host_out(folder):
    for path in ("/run", "/var/lib", "/var/log"):
        run("mount", "-t", "tmpfs", "tmpfs", path)
    for name, value in _SYSCTLS.items():
        stand_in = Path("/run", name.replace("/", "."))
        stand_in.write_text(f"{value}\n")
        run("mount", "--bind", stand_in, f"/proc/sys/{name}")
    run("mount", "--make-rshared", "/")
    socket.sethostname(NAME)
    for command in (
        "link set lo up",
        "link add cni0 address 02:00:00:00:00:01 type bridge",
        f"address add {ADDRESS}/16 dev cni0",
        "link set cni0 up",
        f"route add {_SERVICES} dev cni0",
    ):
        run("ip", *command.split())
    (folder / "resolv.conf").touch()


def _configure(folder):
    names = f"subjectAltName=IP:127.0.0.1,IP:{ADDRESS},IP:{_API_SERVICE},DNS:kubernetes.default.svc"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 7 -subj /CN=test -keyout key.pem -out cert.pem"
    run(*request.split(), "-addext", names)
    Path("tokens.csv").write_text(f"{ADMIN_TOKEN},admin,admin,system:masters\n")
    kubeconfig = write_kubeconfig(folder / "inside.json", _API_PORT, folder / "cert.pem", ADMIN_TOKEN)
    Path("containerd.toml").write_text(_CONTAINERD.format(folder=folder, pause=BUSYBOX, plugins=PLUGINS))
    Path("Corefile").write_text(_COREFILE.format(address=ADDRESS, kubeconfig=kubeconfig))
    addresses = {"type": "host-local", "subnet": _PODS, "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": "cni0", "isGateway": True, "hairpinMode": True, "ipam": addresses}
    Path("cni").mkdir()
    network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}
    Path("cni/pods.conflist").write_text(json.dumps(network))
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{folder}/containerd.sock",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupsPerQOS": False,
        # Without a cgroup for each pod, this makes the kubelet panic now and then.
        "featureGates": {"InPlacePodVerticalScaling": False},
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        "oomScoreAdj": int(Path("/proc/self/oom_score_adj").read_text()),
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": f"{folder}/resolv.conf",
        "volumePluginDir": f"{folder}/volume-plugins",
    }
    Path("kubelet.json").write_text(json.dumps(kubelet))


_SERVERS = (
    "containerd --config containerd.toml",
    "etcd --data-dir /run/etcd --unsafe-no-fsync",
    f"""kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address {ADDRESS}
        --secure-port {_API_PORT} --tls-cert-file cert.pem --tls-private-key-file key.pem
        --token-auth-file tokens.csv --authorization-mode RBAC --service-cluster-ip-range {_SERVICES}
        --service-account-key-file key.pem --service-account-signing-key-file key.pem
        --service-account-issuer https://kubernetes.default.svc
        --kubelet-preferred-address-types InternalIP""",
)
_CLIENTS = (
    """kube-controller-manager --kubeconfig inside.json --leader-elect=false --secure-port 0
        --service-account-private-key-file key.pem --root-ca-file cert.pem
        --flex-volume-plugin-dir volume-plugins""",
    "kube-scheduler --kubeconfig inside.json --leader-elect=false --secure-port 0",
    f"kubelet --config kubelet.json --kubeconfig inside.json --node-ip {ADDRESS}",
    # The size of the connection table is the whole host's, so it is left as it is.
    "kube-proxy --kubeconfig inside.json --proxy-mode iptables --masquerade-all --conntrack-max-per-core 0"
    " --oom-score-adj 0",
    "coredns -conf Corefile",
)


def _start(commands):
    for command in map(str.split, commands):
        with Path(f"{command[0]}.log").open("w") as log:
            yield subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def _api_is_ready():
    asking = ["kubectl", "--kubeconfig=inside.json", "--cache-dir=/run/kubectl", "get", "--raw=/readyz"]
    return subprocess.run(asking, capture_output=True).returncode == 0


def main(folder, programs, listener):
    os.chdir(folder)
    os.environ["PATH"] = f"{programs}:{os.environ['PATH']}"
    _shut_the_host_out(folder)
    _configure(folder)
    parts, complete = list(_start(_SERVERS)), False
    with relaying(socket.socket(fileno=listener), ("127.0.0.1", _API_PORT)):
        while not select.select([0], [], [], 0.2)[0]:
            if not complete and (complete := _api_is_ready()):
                parts += _start(_CLIENTS)
            while ended := os.waitpid(-1, os.WNOHANG)[0]:
                for part in parts:
                    if part.pid == ended:
                        sys.exit(f"{part.args[0]} ended:\n{Path(f'{part.args[0]}.log').read_text()[-2000:]}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
