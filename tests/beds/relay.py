"""Carrying TCP connections from one network namespace to another, with no link between the two."""

import ctypes
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

_CLONE_NEWNET = 0x40000000


def socket_within(pid):
    """A TCP socket in the network namespace of that process."""

    def make():
        with Path(f"/proc/{pid}/ns/net").open() as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "setns")
        return socket.socket()

    # Only the thread moves, and it ends here.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(make).result()


@contextmanager
def relaying(listener, address, new_socket=socket.socket):
    """During the block, pass whoever connects to `listener` on to `address`."""

    def accept():
        with suppress(OSError):
            while True:
                near, _ = listener.accept()
                threading.Thread(target=_join, args=[near, address, new_socket], daemon=True).start()

    with listener:
        listener.listen(256)
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def _join(near, address, new_socket):
    with suppress(OSError), near, new_socket() as far:
        far.connect(address)
        back = threading.Thread(target=_pour, args=[far, near], daemon=True)
        back.start()
        _pour(near, far)
        back.join()


def _pour(source, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
