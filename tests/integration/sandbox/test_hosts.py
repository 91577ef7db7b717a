"""A program's way to allowed hosts. A stand-in resolver leads every name to a loopback server."""

import hashlib
import importlib.util
import random
import shutil
import socket
import textwrap
import threading
from pathlib import Path

import pytest
import structlog

from orchestrator.pipelines.steps import Program, Step
from tests.beds.needs import need
from tests.integration.sandbox.playing import play
from tests.loopback_service import LoopbackService, self_signed
from tests.model_server import Drop, Raw
from tests.service import eventually
from workers.gateway.endings import FaultError
from workers.hosts.allowed import AllowedHosts
from workers.hosts.settings import HostSettings

STEP = Step(name="agent", kind="program", program=Program(entrypoint="agent:respond"))
LARGE = random.Random(0).randbytes(1_500_000)
LIBRARIES = (
    "requests",
    "urllib3",
    "idna",
    "certifi",
    "httpx2",
    "httpcore2",
    "h11",
    "anyio",
    "truststore",
    "typing_extensions",
)
CLIENT = """
import hashlib, json, os
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

def get(url, data=None, **headers):
    try:
        return urlopen(Request(url, data, headers)).read().decode()
    except HTTPError as error:
        return f"{error.code} {error.read().decode().strip()}"
    except URLError as error:
        return str(error.reason)
"""


class Resolver:
    def __init__(self):
        self.asked = []

    def __call__(self, name):
        self.asked.append(name)
        if name.startswith("absent."):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return ["127.0.0.1"]


def answer(asked):
    if asked.path == "/large":
        return Raw(200, LARGE)
    return Raw(200, hashlib.sha256(asked.raw).hexdigest() if asked.raw else f"{asked.method} {asked.path}")


@pytest.fixture
def site(tmp_path):
    certificate = self_signed(tmp_path / "site.pem", names=["api.shop.test"])
    with LoopbackService(answer) as plain, LoopbackService(answer, certificate=certificate) as secure:
        plain.named, secure.named = (
            f"http://api.shop.test:{plain.port}",
            f"https://api.shop.test:{secure.port}",
        )
        rule = HostSettings(ports=(plain.port, secure.port), addresses=("127.0.0.1",), ca_file=certificate)
        yield plain, secure, rule


def run(backend, hosts, source, files=(), **options):
    source = CLIENT + "def respond():\n" + textwrap.indent(textwrap.dedent(source), "    ")
    files = {"agent.py": source.encode(), **dict(files)}
    return play(backend, None, [], step=STEP, files=files, hosts=hosts, **options).done


def test_a_program_reaches_an_allowed_host_over_http_and_https_and_each_request_is_logged(backend, site):
    (plain, secure, rule), resolver = site, Resolver()
    source = f"""
        large = urlopen("{secure.named}/large").read()
        return [
            get("{plain.named}/orders?key=hidden", Host="other.test"),
            get("{secure.named}/orders"),
            get("{plain.named}/upload", large),
            get("{secure.named}/upload", large),
            "PRIVATE KEY" in open(os.environ["SSL_CERT_FILE"]).read(),
        ]
    """
    with structlog.testing.capture_logs() as logs:
        record = run(backend, AllowedHosts({"*.shop.test": rule}, resolver), source)

    digest = hashlib.sha256(LARGE).hexdigest()
    assert record.output == ["GET /orders?key=hidden", "GET /orders", digest, digest, False], record.failure
    assert plain.requests[0].headers["host"] == f"api.shop.test:{plain.port}"
    assert resolver.asked == ["api.shop.test"] * 5
    requests = record.runs[0].requests
    assert sorted((each.method, each.path, each.status, each.address) for each in requests) == [
        *[("CONNECT", None, None, "127.0.0.1")] * 3,
        ("GET", "/orders", 200, "127.0.0.1"),
        ("POST", "/upload", 200, "127.0.0.1"),
    ]
    assert sum(each.sent_bytes > len(LARGE) for each in requests) == 2
    assert [line["host"] for line in logs if "host" in line] == ["api.shop.test"] * 5
    eventually(lambda: not [each for each in threading.enumerate() if each.name.startswith("host-")], 10)


def test_what_the_operator_has_not_named_is_refused_and_never_connected_to(backend, site):
    (plain, secure, rule), resolver = site, Resolver()
    rules = {
        "*.inner.test": HostSettings(ports=rule.ports),
        "api.shop.test": rule.model_copy(update={"ports": (secure.port,)}),
        "theirs.test": rule.model_copy(update={"projects": ("payments",)}),
    }
    urls = [
        f"http://other.test:{plain.port}/",
        f"http://theirs.test:{plain.port}/",
        f"http://inner.test:{plain.port}/",
        f"{plain.named}/",
        f"http://db.inner.test:{plain.port}/",
        f"http://absent.inner.test:{plain.port}/",
        f"https://db.inner.test:{secure.port}/",
    ]
    record = run(backend, AllowedHosts(rules, resolver).of_trial("default"), f"return list(map(get, {urls}))")

    private = "it has a private address, which the operator has not named"
    problems = [
        *["the operator has not allowed this host"] * 3,
        "the operator has not allowed this port",
        private,
        "there is no host of this name",
    ]
    assert record.output[:-1] == [f"403 Trialyard refused this request: {each}" for each in problems]
    assert "Tunnel connection failed: 403" in record.output[-1]
    assert [each.problem for each in record.runs[0].requests] == [*problems, private]
    assert f"GET other.test:{plain.port}: the operator has not allowed this host" in record.runs[0].log
    assert resolver.asked == ["db.inner.test", "absent.inner.test", "db.inner.test"]
    assert (plain.connections, secure.connections) == (0, 0)


def test_with_no_host_allowed_there_is_no_proxy_even_for_a_program_that_asks_the_port(backend, site):
    plain, _, _ = site
    source = f"""
        from http.client import HTTPConnection
        port = HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
        port.request("GET", "{plain.url}/")
        return [port.getresponse().status, [name for name in os.environ if "proxy" in name.lower()]]
    """
    assert (run(backend, AllowedHosts({}, Resolver()), source).output, plain.connections) == ([403, []], 0)


@pytest.mark.parametrize("kind", ["bubblewrap"], indirect=True)
class TestOnOneBackEnd:
    def test_stock_clients_need_no_change(self, backend, site):
        need("curl")
        plain, secure, rule = site
        files = {"curl": Path(shutil.which("curl")).read_bytes()}
        for name in LIBRARIES:
            origin = Path(importlib.util.find_spec(name).origin)
            root = origin.parents[origin.name == "__init__.py"]
            found = origin.parent.rglob("*") if origin.name == "__init__.py" else [origin]
            found = [*found, *root.glob(f"{name}-*.dist-info/METADATA")]
            wanted = (path for path in found if path.is_file() and path.suffix != ".pyc")
            files |= {str(path.relative_to(root)): path.read_bytes() for path in wanted}
        source = f"""
            import httpx2, requests, subprocess
            urls = ["{plain.named}/a", "{secure.named}/b"] * 2
            with requests.Session() as session, httpx2.Client() as client:
                said = [[each.get(url).text for url in urls] for each in (session, client)]
            printed = subprocess.check_output(["./curl", "-sS", "-w", "\\\\n", *urls], text=True)
            return [*said, printed.splitlines()]
        """
        record = run(backend, AllowedHosts({"api.shop.test": rule}, Resolver()), source, files)
        assert record.output == [["GET /a", "GET /b"] * 2] * 3, record.runs[0].log

    @pytest.mark.parametrize("how", ["closed", "unresolved", "silent"])
    def test_an_allowed_host_that_is_down_is_an_outage_whatever_the_program_makes_of_it(self, backend, how):
        with socket.socket() as closed, LoopbackService(lambda asked: Drop()) as silent:
            closed.bind(("127.0.0.1", 0))
            port = silent.port if how == "silent" else closed.getsockname()[1]
            name = "absent.test" if how == "unresolved" else "api.test"
            hosts = AllowedHosts({name: HostSettings(ports=(port,), addresses=("127.0.0.1",))}, Resolver())
            with pytest.raises(FaultError, match=f"{name}:{port} could not be reached"):
                run(backend, hosts, f"return get('http://{name}:{port}/')")

    def test_a_host_that_outlasts_the_programs_own_timeout_is_an_outage(self, backend, site):
        (plain, _, rule), ended = site, threading.Event()
        hosts = AllowedHosts({"api.shop.test": rule}, lambda name: ended.wait(60) and [])
        source = f"""
            try:
                urlopen("{plain.named}/", timeout=2)
            except OSError:
                return "I could not look it up."
        """
        with pytest.raises(FaultError, match="did not answer in time"):
            run(backend, hosts, source)
        ended.set()

    def test_a_host_that_takes_a_secure_connection_and_drops_it_is_an_outage(self, backend):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            threading.Thread(target=lambda: listener.accept()[0].close(), daemon=True).start()
            port = listener.getsockname()[1]
            rule = HostSettings(ports=(port,), addresses=("127.0.0.1",))
            with pytest.raises(FaultError, match="it sent no reply"):
                run(backend, AllowedHosts({"api.test": rule}, Resolver()), f"get('https://api.test:{port}/')")

    def test_a_download_is_cut_off_at_the_hosts_limit(self, backend, site):
        plain, _, rule = site
        source = f"""
            from http.client import IncompleteRead
            try:
                get("{plain.named}/large")
            except IncompleteRead as error:
                return [len(error.partial) <= 2**20, get("{plain.named}/small")]
        """
        hosts = AllowedHosts({"api.shop.test": rule.model_copy(update={"max_mb": 1})}, Resolver())
        refused = "403 Trialyard refused this request: the program has received more than 1 MB from this host"
        record = run(backend, hosts, source)
        assert record.output == [True, refused]
        assert "was cut off by Trialyard" in record.runs[0].trouble.cause
