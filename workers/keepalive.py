"""TCP keep-alive, as a NAT or load balancer forgets a connection that is silent for a few minutes."""

import socket
from contextlib import suppress

# macOS calls the first of these TCP_KEEPALIVE.
_TCP_OPTIONS = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 30, "TCP_KEEPCNT": 5}


def keep_alive(connection: socket.socket) -> None:
    # A connection that has already failed says so at its next use.
    with suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _TCP_OPTIONS.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
