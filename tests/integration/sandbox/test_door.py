import pytest

from tests.integration.sandbox.poking import FRAMES, PATIENCE, running, says
from workers.inside.wire import MAX_FRAME_BYTES, PREFIX, frame
from workers.sandbox.backend import RunawayError, SandboxError
from workers.sandbox.door import Door

DOOR = 4
"""The descriptor that the driver writes frames to."""
CALL = b'{"type": "call", "kept": %d, "added": [], "tools": []}'
ATTACHED = b'{"name": "a", "media_type": "image/png", "hash": "0", "tokens": 0}'


def writing(data):
    return f"os.write({DOOR}, {data!r}); time.sleep(30)"


GARBAGE = {
    "text": (b"Hello, this is no frame", "does not start a frame"),
    "another version": (b"TY\x02" + bytes(8), "version 1"),
    "not JSON": (frame(0, b"\xff{"), "not JSON"),
    "NaN": (frame(0, b'{"type": "done", "output": NaN}'), "not JSON"),
    "deep nesting": (frame(0, b"[" * 50_000), "nested too deeply"),
    "an unknown type": (frame(0, b'{"type": "gift"}'), "wrong shape"),
    "not an object": (frame(0, b"[]"), "wrong shape"),
    "a prefix never sent": (frame(0, CALL % 9), "never sent"),
    "another stream's prefix": (frame(1, CALL % 1), "never sent"),
    "a made-up attachment": (
        frame(0, (CALL % 0).replace(b"[]", b'[{"role": "user", "attachments": [%s]}]' % ATTACHED, 1)),
        "names an attachment",
    ),
    "no messages": (frame(0, CALL % 0), "wrong shape"),
}


@pytest.mark.parametrize(("data", "cause"), GARBAGE.values(), ids=GARBAGE)
def test_garbage_is_a_breach_of_the_protocol(backend, data, cause):
    with running(backend, writing(data)) as (_, door), pytest.raises(SandboxError, match=cause):
        door.receive(FRAMES, PATIENCE)


def test_an_oversized_frame_is_refused_on_its_header(backend):
    header = PREFIX + bytes(4) + (MAX_FRAME_BYTES + 1).to_bytes(4)
    with running(backend, writing(header)) as (_, door), pytest.raises(RunawayError, match="32 MB"):
        door.receive(FRAMES, PATIENCE)


def test_a_frame_keeps_its_stream_and_survives_a_timeout_half_way(backend):
    data = frame(7, b'{"type": "customer", "said": "Hi"}')
    body = f"os.write({DOOR}, {data[:20]!r}); os.read(3, 1); {writing(data[20:])}"
    with running(backend, body) as (sandbox, door):
        with pytest.raises(TimeoutError):
            door.receive(FRAMES, 0.3)
        sandbox.write(b"!", PATIENCE)
        stream, asked = door.receive(FRAMES, PATIENCE)
    assert (stream, asked.said) == (7, "Hi")


def test_steady_printing_does_not_put_off_a_timeout(backend):
    body = "for _ in range(30_000): print('.', flush=True); time.sleep(0.001)"
    with running(backend, body) as (_, door), pytest.raises(TimeoutError):
        door.receive(FRAMES, 0.2)


def test_a_send_gives_up_on_a_sandbox_that_does_not_read(backend):
    with running(backend, "time.sleep(30)") as (sandbox, _):
        door = Door(sandbox, send_seconds=0.2)

        def flood():
            # The hops on the way to a pod hold several of these.
            for _ in range(30):
                door.send(says("x" * 4_000_000))

        with pytest.raises(SandboxError, match="not read"):
            flood()


def test_an_ending_during_a_send_surfaces_from_the_next_receive(backend):
    with running(backend, "os._exit(3)") as (_, door):
        door.send(says("x" * 4_000_000))
        with pytest.raises(RunawayError, match="exited"):
            door.receive(FRAMES, PATIENCE)
