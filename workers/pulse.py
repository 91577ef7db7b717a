"""Telling whatever restarts a worker or a scheduler whether its main loop still turns."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from orchestrator.errors import UnavailableError

STALE_SECONDS = 120
"""Longer than any one wait for a server that has vanished."""


class Pulse:
    """A turn that finds Postgres or Redis down counts too, since a restart would not bring them back."""

    def __init__(self) -> None:
        self._last: float | None = None

    def beat(self) -> None:
        self._last = time.monotonic()

    @property
    def state(self) -> str:
        if self._last is None:
            return "starting"
        return "ok" if time.monotonic() - self._last < STALE_SECONDS else "stuck"


@contextmanager
def serving(host: str, port: int | None) -> Iterator[Pulse]:
    """A pulse that `GET /healthz` reports during the block, if there is a port."""
    pulse = Pulse()
    if port is None:
        yield pulse
        return

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            state = pulse.state
            status = 404 if self.path != "/healthz" else 200 if state == "ok" else 503
            self.send_response(status)
            self.end_headers()
            if status != 404:
                self.wfile.write(f"{state}\n".encode())

        def log_message(self, *_: object, **__: object) -> None:
            """A line for each probe would drown the log."""

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

    try:
        server = Server((host, port), Handler)
    except (OSError, TypeError) as error:
        raise UnavailableError(f"cannot listen on port {port} of {host}: {error}") from None
    with server:
        threading.Thread(target=server.serve_forever, name="pulse", daemon=True).start()
        try:
            yield pulse
        finally:
            server.shutdown()
