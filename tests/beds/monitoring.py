"""Real Prometheus and Alertmanager on the files in deploy/, delivering to a loopback receiver."""

import json
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
from ruamel.yaml import YAML

from tests.beds.needs import making, need, run
from tests.service import eventually
from trialyard.embedded.programs import bwrap

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
_NAMES = ("prometheus", "promtool", "prometheus-alertmanager", "amtool")


@cache
def programs():
    """By name. Debian's packages are unpacked, since installing them would start their services."""
    with making("monitoring") as prefix:
        if not (prefix / "fetched").exists():
            need("apt-get", "apt-cache", "dpkg-deb")
            shutil.rmtree(prefix, ignore_errors=True)
            with tempfile.TemporaryDirectory() as downloads:
                _download(Path(downloads))
                for package in Path(downloads).glob("*.deb"):
                    run("dpkg-deb", "--extract", package, prefix)
            (prefix / "fetched").touch()
    return {name: prefix / "usr" / "bin" / name for name in _NAMES}


def _download(folder):
    # With package lists of its own, this needs neither root nor an earlier `apt-get update`.
    (folder / "lists" / "partial").mkdir(parents=True)
    own = ["-o", f"Dir::State::Lists={folder / 'lists'}", "-o", f"Dir::Cache={folder}"]
    run("apt-get", *own, "update")
    # Later releases have promtool in a package of its own.
    split = run("apt-cache", *own, "search", "--names-only", "^promtool$").split()[:1]
    run("apt-get", *own, "download", "prometheus", "prometheus-alertmanager", *split, cwd=folder)


def read_yaml(path):
    return YAML(typ="safe").load(path)


class Monitoring:
    def __init__(self, http, notifications):
        self._http = http
        self._notifications = notifications

    def query(self, expression):
        """Each result's labels and value."""
        response = self._http.get("/api/v1/query", params={"query": expression})
        assert response.is_success, f"{expression}: {response.text}"
        return [(each["metric"], float(each["value"][1])) for each in response.json()["data"]["result"]]

    def delivered(self, name):
        """What the receiver was told of one rule, in order."""
        alerts = [alert for notification in list(self._notifications) for alert in notification["alerts"]]
        return [alert for alert in alerts if alert["labels"]["alertname"] == name]


@contextmanager
def started(folder, targets, token):
    """The shipped settings, with this machine's addresses and seconds in place of minutes."""
    folder.mkdir()
    web, manager = _free_addresses()
    with ExitStack() as stack:
        receiver, notifications = stack.enter_context(_receiving())
        routing = read_yaml(DEPLOY / "alertmanager" / "alertmanager.yaml")
        routing["route"] |= {"group_wait": "0s", "group_interval": "1s"}
        routing["receivers"][0]["webhook_configs"] = [{"url": receiver, "send_resolved": True}]
        settings = read_yaml(DEPLOY / "prometheus" / "prometheus.yaml")
        settings["global"] |= {"scrape_interval": "2s", "evaluation_interval": "1s"}
        settings["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in settings["rule_files"]]
        settings["scrape_configs"][0] |= {
            "authorization": {"credentials": token},
            "static_configs": [{"targets": targets}],
        }
        settings["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [manager]}]
        for name, config, address, options in (
            (
                "prometheus-alertmanager",
                routing,
                manager,
                ["--storage.path=alerts", "--cluster.listen-address="],
            ),
            ("prometheus", settings, web, ["--storage.tsdb.path=series", "--rules.alert.resend-delay=1s"]),
        ):
            (folder / f"{name}.json").write_text(json.dumps(config))
            options += [f"--config.file={name}.json", f"--web.listen-address={address}"]
            stack.enter_context(_running(folder, name, address, options))
        yield Monitoring(
            stack.enter_context(httpx2.Client(base_url=f"http://{web}", timeout=60)), notifications
        )


def _free_addresses():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return [f"127.0.0.1:{probe.getsockname()[1]}" for probe in (one, other)]


@contextmanager
def _running(folder, name, address, options):
    log, program = folder / f"{name}.log", programs()[name]
    # Debian's builds look for their templates where an installation would have put them.
    share = [
        "--tmpfs",
        "/usr/share",
        "--ro-bind",
        program.parents[1] / "share/prometheus",
        "/usr/share/prometheus",
    ]
    command = [
        bwrap(),
        "--dev-bind",
        "/",
        "/",
        *share,
        "--unshare-pid",
        "--die-with-parent",
        program,
        *options,
    ]

    def ready():
        assert process.poll() is None, log.read_text()
        try:
            return httpx2.get(f"http://{address}/-/ready", trust_env=False).is_success
        except httpx2.TransportError:
            return False

    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process,
    ):
        try:
            eventually(ready)
            yield
        finally:
            process.kill()


@contextmanager
def _receiving():
    notifications = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            notifications.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", notifications
        finally:
            server.shutdown()
