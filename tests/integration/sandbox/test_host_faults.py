"""Whose fault it is when a program fails beside an allowed host, over HTTP and within a TLS tunnel."""

import socket
import ssl
import struct
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.integration.sandbox.test_hosts import Resolver, run
from tests.loopback_service import self_signed
from workers.gateway.endings import FaultError
from workers.hosts.allowed import AllowedHosts
from workers.hosts.settings import HostSettings
from workers.interrupt import Interrupt, InterruptedWorkError

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("kind", ["bubblewrap"], indirect=True)]
over_both = pytest.mark.parametrize("scheme", ["http", "https", "https-1.2"])

HEAD = b"HTTP/1.1 %d Said\r\nContent-Length: %d\r\n\r\n"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n"


def drop(connection):
    connection.close()


def hang(connection):
    connection.recv(1)


def reset(connection):
    connection.sendall(HEAD % (200, 100) + b"half")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    threading.Event().wait(0.1)
    connection.close()


def trickle(connection):
    connection.sendall(HEAD % (200, 9999))
    while not threading.Event().wait(0.05):
        connection.sendall(b"x")


def says(reply, *, closes=False):
    return lambda connection: (connection.sendall(reply), closes or hang(connection))


def status(code):
    return says(HEAD % (code, 2) + b"ok")


@contextmanager
def host(folder, scheme, *behaviours):
    """Each connection meets the next behaviour, once its request is in. Gives the hosts and the URL."""
    certificate = self_signed(folder / "host.pem", names=["api.test"])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    if scheme == "https-1.2":
        context.maximum_version = ssl.TLSVersion.TLSv1_2

    def serve():
        for behave in behaviours:
            with suppress(OSError):
                accepted = listener.accept()[0]
                with accepted if scheme == "http" else context.wrap_socket(accepted, True) as connection:
                    connection.recv(65536)
                    behave(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        port = listener.getsockname()[1]
        rule = HostSettings(ports=(port,), addresses=("127.0.0.1",), ca_file=certificate)
        yield AllowedHosts({"api.test": rule}, Resolver()), f"{scheme.partition('-')[0]}://api.test:{port}/"


def silently(url, timeout=30):
    """It shows nothing of the error that it met."""
    return f"try: urlopen({url!r}, timeout={timeout}).read()\nexcept Exception: os._exit(1)"


@over_both
@pytest.mark.parametrize(("behave", "timeout"), [(drop, 30), (reset, 30), (hang, 1)])
def test_a_host_that_drops_resets_or_hangs_is_to_blame(backend, tmp_path, scheme, behave, timeout):
    with (
        host(tmp_path, scheme, behave) as (hosts, url),
        pytest.raises(FaultError, match=r"api\.test") as raised,
    ):
        run(backend, hosts, silently(url, timeout))
    assert (raised.value.category, raised.value.retry) == ("host", True)


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("behave", [hang, trickle])
def test_a_host_that_holds_a_program_until_its_time_cap_is_to_blame(backend, tmp_path, scheme, behave):
    with host(tmp_path, scheme, behave) as (hosts, url), pytest.raises(FaultError, match=r"after 1\.5 s"):
        run(backend, hosts, silently(url), seconds=1.5)


BAD_REPLIES = {
    "503": status(503),
    "429": status(429),
    "500": status(500),
    "short": says(HEAD % (200, 100) + b"half", closes=True),
    "no last chunk": says(CHUNKED, closes=True),
    "stalled": says(HEAD % (200, 100) + b"half"),
}


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("behave", BAD_REPLIES.values(), ids=BAD_REPLIES)
def test_a_bad_reply_is_seen_in_plain_http_and_told_by_the_client_in_https(backend, tmp_path, scheme, behave):
    with host(tmp_path, scheme, behave) as (hosts, url), pytest.raises(FaultError, match=r"api\.test"):
        run(backend, hosts, silently(url, 1) if scheme == "http" else f"urlopen({url!r}, timeout=1).read()")


@over_both
@pytest.mark.parametrize(
    "behave",
    [status(200), status(404), status(409), says(CHUNKED + b"0\r\n\r\n"), says(HEAD % (200, 0), closes=True)],
)
def test_a_programs_own_bug_or_a_refusal_of_what_it_asked_is_its_failure(backend, tmp_path, scheme, behave):
    with host(tmp_path, scheme, behave) as (hosts, url):
        record = run(backend, hosts, f"urlopen({url!r}).read(); return {{}}['key']")
    assert (record.failure.category, record.runs[0].trouble) == ("crashed", None)


@over_both
def test_a_program_that_loops_beside_an_idle_connection_meets_its_cap(backend, tmp_path, scheme):
    with host(tmp_path, scheme, status(200)) as (hosts, url):
        source = f"import time; kept = urlopen({url!r})\nwhile True: time.sleep(1)"
        assert run(backend, hosts, source, seconds=1.5).failure.cap == "seconds"


def test_a_program_that_does_not_trust_the_certificate_has_itself_to_blame(backend, tmp_path):
    with host(tmp_path, "https", status(200)) as (hosts, url):
        source = f"import ssl; urlopen({url!r}, context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))"
        assert run(backend, hosts, source).failure.category == "crashed"


@over_both
def test_a_program_that_gets_over_it_gives_its_output_and_the_trouble_is_kept(backend, tmp_path, scheme):
    with host(tmp_path, scheme, reset, status(200)) as (hosts, url):
        record = run(backend, hosts, f"try: get({url!r})\nexcept Exception: return get({url!r})")
    assert (record.output, record.failure, record.runs[0].trouble.category) == ("ok", None, "host")


def test_an_interrupt_wins_over_what_the_host_did(backend, tmp_path):
    interrupt = Interrupt()
    with (
        host(tmp_path, "https", lambda connection: interrupt.set()) as (hosts, url),
        pytest.raises(InterruptedWorkError),
    ):
        run(backend, hosts, silently(url), interrupt=interrupt)
