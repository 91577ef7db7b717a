"""What counts as a deployed agent's answer, read over real connections."""

import json
import socket
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.loopback_service import LoopbackService, Unframed
from tests.model_server import Raw
from workers.blame import CallError
from workers.interrupt import Interrupt
from workers.targets import replies
from workers.targets.line import Line, Target
from workers.targets.settings import TargetSettings

CHAT = {"text": "/choices/0/delta/content", "tool_calls": "/choices/0/delta/tool_calls"}
CLAUDE = {"text": "/delta/text", "tool_calls": "/content_block"}
HALF, REST = {"reply": "Par"}, {"reply": "is"}


@pytest.fixture(scope="module")
def server():
    with LoopbackService() as server:
        yield server


def exchange(server, response, **shape):
    server.handler = response if callable(response) else lambda asked: response
    target = Target(TargetSettings(url=server.url, reply=shape))
    with closing(Line(target, {}, Interrupt())) as line:
        return target, line.request(target.settings.send, {"message": "Hello"})


def stream(*events, kind=Raw):
    """A text is sent as it is, and anything else as an event's data."""
    blocks = (each if isinstance(each, str) else f"data: {json.dumps(each)}" for each in events)
    return kind(200, "".join(f"{each}\n\n" for each in blocks), {"Content-Type": "text/event-stream"})


def closed(*events):
    return stream(*events, kind=Unframed)


def lines(*events):
    return Raw(200, "\n".join(map(json.dumps, events)), {"Content-Type": "application/x-ndjson"})


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def piece(arguments, index=0, name=None, **fields):
    return chunk(tool_calls=[{"index": index, "function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize(
    ("response", "shape", "cause"),
    [
        (closed(HALF), {}, "nothing to show that it was whole"),
        (closed("data: Par"), {"text": ""}, "nothing to show that it was whole"),
        (closed(HALF | {"cost_usd": 0}, REST | {"cost_usd": 0}), {}, "nothing to show that it was whole"),
        (closed(HALF, {"type": "done"}, REST), {}, "nothing to show that it was whole"),
        (stream(HALF), {"stream_end": "event: bye"}, "closed before 'event: bye'"),
        (stream(chunk(role="assistant", content="")), CHAT, "before the event that ends it"),
        (stream(piece("{}", name="a"), chunk("tool_calls"), chunk(content="Par")), CHAT, "before the event"),
        (stream({"type": "message_start"}, {"delta": {"text": "Par"}}), CLAUDE, "before the event"),
        (stream({"type": "response.created"}, {"delta": "Par"}), {"text": "/delta"}, "before the event"),
        (lines(HALF | {"done": False}), {}, "before the event"),
        (Raw(200, 'data: {"reply": "Pa', {"Content-Type": "text/event-stream"}), {}, "not JSON"),
        (stream(), {}, "nothing at '/reply'"),
        ({"reply": None}, {}, "null at '/reply'"),
        ({"form": None}, {"output": "/form"}, "null at '/form'"),
        (stream({"reply": None}, "data: [DONE]"), {}, "null at '/reply'"),
        ({"reply": "Sorry.", "error": "no database"}, {}, "no database"),
        ({"reply": "Sorry.", "errors": [{"message": "no database"}]}, {}, "no database"),
        ({"reply": "Sorry.", "status": "error"}, {}, "ends in an error"),
        ({"data": {"reply": "Sorry.", "error": {"code": 7}}}, {"text": "/data/reply"}, "ends in an error"),
        ({"reply": "Sorry.", "meta": {"fault": "db"}}, {"error": "/meta/fault"}, "ends in an error"),
        ({"error": "overloaded"}, {"text": ""}, "overloaded"),
        (stream(HALF, "event: error\ndata: Overloaded", "event: end\ndata: {}"), {}, "Overloaded"),
        (stream(HALF, {"type": "error", "reply": "Overloaded"}), {}, "Overloaded"),
        (stream({"reply": None, "error": {"message": "Overloaded"}}, "data: [DONE]"), {}, "Overloaded"),
        (stream(HALF, {"type": "RUN_ERROR"}), {}, "RUN_ERROR"),
        (stream(chunk(content="Par"), chunk("network_error"), "data: [DONE]"), CHAT, "network_error"),
        (stream(piece('{"a": 1}'), "data: [DONE]"), CHAT, "has no name"),
    ],
)
def test_a_reply_that_is_cut_off_null_or_beside_an_error_is_the_targets_fault(server, response, shape, cause):
    with pytest.raises(CallError, match=cause) as raised:
        replies.read_reply(*exchange(server, response, **shape))
    assert (raised.value.rule.action, raised.value.billed) == ("retry", True)


@pytest.mark.parametrize(
    ("response", "shape", "text"),
    [
        (stream(HALF, REST), {}, "Paris"),
        (lines(HALF | {"done": False}, REST | {"done": True}), {}, "Paris"),
        (lines(HALF, REST | {"done": False}), {"ended": "/done"}, "Paris"),
        (closed(HALF, REST, "data: [DONE]"), {}, "Paris"),
        (closed(HALF, REST, "event: end"), {}, "Paris"),
        (closed(HALF, REST, {"cost_usd": 0.01}), {}, "Paris"),
        (closed(HALF, REST), {"stream_end": ""}, "Paris"),
        (closed(HALF, REST, "event: bye"), {"stream_end": "event: bye"}, "Paris"),
        (closed(chunk(content="Paris"), chunk("stop"), {"choices": [], "usage": {}}), CHAT, "Paris"),
        (Unframed(200, '{"reply": "Paris"}'), {}, "Paris"),
        (stream({"tool": "find", "error": "no such order"}, {"reply": "I see none."}), {}, "I see none."),
        ({"reply": "Paris", "error": None, "errors": []}, {}, "Paris"),
        ({"reply": "Paris", "error": {"code": 0, "message": ""}}, {}, "Paris"),
        ({"reply": "No.", "error": "not allowed"}, {"error": "/fault"}, "No."),
        ({"error": "E42", "line": 3}, {"output": ""}, '{"error":"E42","line":3}'),
        ({"error": "E42"}, {"text": "/error"}, "E42"),
        ({"reply": "Which date?", "form": None}, {"output": "/form"}, "Which date?"),
        ({"reply": ""}, {}, ""),
        ({"reply": None, "over": True}, {"ended": "/over"}, ""),
        ({"reply": None, "calls": ["transfer"]}, {"tool_calls": "/calls"}, ""),
        (stream(chunk(content=None), chunk("content_filter")), CHAT, ""),
    ],
)
def test_a_whole_reply_is_the_agents_answer(server, response, shape, text):
    assert replies.read_reply(*exchange(server, response, **shape)).text == text


def block(index, **fields):
    return {"type": "content_block_start", "index": index, "content_block": fields}


def partial(index, text):
    delta = {"type": "input_json_delta", "partial_json": text}
    return {"type": "content_block_delta", "index": index, "delta": delta}


@pytest.mark.parametrize(
    ("events", "shape"),
    [
        ([piece("", 0, "find"), piece("", 1, "sell"), piece('{"n"'), piece("{}", 1), piece(": 1}")], CHAT),
        ([piece('{"n"', 0, "find", id="a"), piece(": 1}", 0, ""), piece("", 0, "sell", id="b")], CHAT),
        ([piece('{"n"', 0, "find"), piece(": 1}", 0, "find"), piece("{}", 0, "sell")], CHAT),
        ([piece('{"n"', None, "find"), piece(": 1}", None), piece("{}", None, "sell")], CHAT),
        (
            [
                *(block(0, type="text", text=""), block(1, type="tool_use", name="find", input={})),
                *(partial(1, '{"n"'), partial(1, ": 1}"), block(2, type="tool_use", name="sell", input={})),
            ],
            CLAUDE,
        ),
    ],
)
def test_the_pieces_of_streamed_tool_calls_are_joined(server, events, shape):
    said = replies.read_reply(*exchange(server, stream(*events, "data: [DONE]"), **shape))
    assert [(use.name, use.arguments) for use in said.uses] == [("find", {"n": 1}), ("sell", {})]


def test_whole_calls_of_one_tool_stay_apart(server):
    events = [piece('{"n": 1}', 0, "sell"), piece('{"n": 1}', 0, "sell"), *[piece("", 1, "ping")] * 2]
    said = replies.read_reply(*exchange(server, stream(*events, "data: [DONE]"), **CHAT))
    assert [use.name for use in said.uses] == ["sell", "sell", "ping", "ping"]


def test_a_hook_that_reports_an_error_in_a_200_has_not_worked(server):
    broken = exchange(server, {"error": "the database is locked"})
    with pytest.raises(CallError, match="locked"):
        replies.read_reset(*broken)
    with pytest.raises(CallError, match="locked"):
        replies.read_state(*broken, "")
    assert replies.read_reset(*exchange(server, Raw(200, "OK"))) is None
    state = {"errors": ["E42"], "status": "error"}
    assert replies.read_state(*exchange(server, state), "") == state


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="finds the socket through /proc")
def test_a_connection_that_waits_for_its_reply_is_kept_alive(server):
    def idle_seconds(asked):
        for descriptor in Path("/proc/self/fd").iterdir():
            with (
                suppress(OSError),
                socket.fromfd(int(descriptor.name), socket.AF_INET, socket.SOCK_STREAM) as s,
            ):
                if s.getpeername() == server.server_address and s.getsockopt(
                    socket.SOL_SOCKET, socket.SO_KEEPALIVE
                ):
                    return s.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE)
        return 0

    assert 0 < json.loads(exchange(server, idle_seconds)[1].body) <= 60
