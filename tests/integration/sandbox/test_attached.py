"""The connection to a pod, with the far end of a socket pair read by the WebSocket library."""

import socket
import threading

import websocket
from websocket import ABNF

from tests.service import eventually
from workers.sandbox.attached import AttachedSandbox
from workers.sandbox.backend import Limits
from workers.sandbox.pods import Channels


def test_an_idle_pod_is_pinged_and_pings_never_split_a_message():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.settimeout(30)
        cluster, channels = websocket.WebSocket(), Channels(can_close_stdin=True)
        cluster.sock = theirs
        sandbox = AttachedSandbox(ours, channels, Limits(), lambda: 0)
        sandbox.keep_alive(channels.ping, 0.001)
        assert [cluster.recv_frame().opcode for _ in range(3)] == [ABNF.OPCODE_PING] * 3

        sent, got = bytes(range(256)) * 8000, b""
        writer = threading.Thread(target=sandbox.write, args=[sent, 30])
        writer.start()
        while len(got) < len(sent):
            frame = cluster.recv_frame()
            got += frame.data[1:] if frame.opcode == ABNF.OPCODE_BINARY else b""
        writer.join()
        assert got == sent

        pong, output = bytes([0x80 | ABNF.OPCODE_PONG, 0]), bytes([0x80 | ABNF.OPCODE_BINARY, 3]) + b"\x01hi"
        theirs.sendall(pong + output)
        assert sandbox.read(30) == b"hi"
        theirs.shutdown(socket.SHUT_WR)
        sandbox.close()
    eventually(lambda: "sandbox-ping" not in [thread.name for thread in threading.enumerate()], 10)
