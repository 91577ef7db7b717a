"""How each way of failing is classed, and whether it counts as billed."""

import contextlib
import logging
import socket
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from orchestrator.calls.messages import Message, Usage
from tests.integration.providers.conftest import KEY, raising
from tests.model_server import Drop, Raw, sse
from workers.blame import CallError
from workers.interrupt import Interrupt
from workers.providers import connections

only_anthropic = pytest.mark.parametrize("kind", ["anthropic"])

STREAM = {"Content-Type": "text/event-stream"}
START = {"type": "message_start", "message": {"usage": {"input_tokens": 5, "output_tokens": 1}}}
FINISH = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
STOP = {"type": "message_stop"}
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


def error(status, message="No", headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


def fault(model, answer, expected):
    before = len(model.server.requests)
    with raising(expected) as raised:
        model.get(answer)
    assert len(model.server.requests) == before + 1
    return raised.value


@contextlib.contextmanager
def socket_server(serve):
    """For what the model server cannot do: `serve` gets the first connection, and then it stays open."""
    done = threading.Event()

    def run():
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            serve(connection)
            done.wait()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            done.set()
            thread.join()


@pytest.mark.parametrize("status", [408, 409, 429, 500, 502, 503, 529])
def test_a_passing_http_error_is_transient_free_and_not_retried_by_the_sdk(model, status):
    raised = fault(model, error(status, "Busy", {"x-should-retry": "true"}), "retry")
    assert (str(raised), raised.billed, raised.retry_after) == (f"HTTP {status}: Busy", False, None)


def test_retry_after_is_read_in_each_form(model):
    def wait(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return fault(model, error(429, headers=named), "retry").retry_after

    assert (wait(retry_after="7"), wait(retry_after_ms="250", retry_after="1")) == (7, 0.25)
    assert 3000 < wait(retry_after=formatdate(time.time() + 3600, usegmt=True)) <= 3600
    assert [wait(retry_after=junk) for junk in ("soon", "-1", "nan", "inf")] == [None] * 4


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Raw(401, "Unauthorized"), "bad_key"),
        (error(403, type="permission_error"), "bad_key"),
        (Raw(400, [{"error": {"message": "API key not valid."}}]), "bad_key"),
        (error(404, "model: x", type="not_found_error"), "unknown_model"),
        (error(403, code="model_not_found"), "unknown_model"),
        (Raw(404, {"error": "model 'x' not found"}), "unknown_model"),
        (error(429, code="insufficient_quota"), "quota"),
        (error(400, "Your credit balance is too low to access the API."), "quota"),
        (error(402), "quota"),
        (error(200, type="insufficient_quota"), "quota"),
    ],
)
def test_what_no_request_can_get_past_is_fatal(model, answer, cause):
    raised = fault(model, answer, "stop")
    assert (raised.rule.stop, raised.billed) == (cause, False)


@pytest.mark.parametrize(
    "answer",
    [
        error(400, "temperature: out of range"),
        error(400, "Bad input: 'your credit balance is too low'"),
        error(400, "This model's maximum context length is 100 tokens. However, you requested 105"),
        error(413),
        Raw(403, "<html>Blocked</html>"),
        Raw(404, {"detail": "Not Found"}),
        Raw(422, {"detail": [{"msg": "extra"}]}),
    ],
)
def test_any_other_client_error_is_rejected(model, answer):
    assert not fault(model, answer, "error").billed


def test_a_redirect_is_not_followed(model):
    answer = Raw(307, "", {"Location": model.server.url + "/elsewhere"})
    assert "base_url" in str(fault(model, answer, "error"))


@pytest.mark.parametrize(
    ("answer", "stop"),
    [
        (error(400, code="context_length_exceeded"), "context"),
        (error(400, "prompt is too long: 210000 tokens > 200000 maximum"), "context"),
        (Raw(400, {"object": "error", "message": "This model's maximum context length is 4096"}), "context"),
        (error(400, type="exceed_context_size_error"), "context"),
        (error(400, code="content_filter"), "refusal"),
        (error(400, "Output blocked by content filtering policy"), "refusal"),
    ],
)
def test_an_overflow_or_a_filter_is_a_free_reply(model, answer, stop):
    reply = model.get(answer)
    assert (reply.stop, reply.message, reply.usage) == (stop, Message(role="assistant"), Usage())


def test_a_200_that_holds_only_an_error_is_free(model):
    assert not fault(model, error(200, "Upstream is down"), "retry").billed


@pytest.mark.parametrize(
    "answer",
    [
        Drop(),
        Drop("Half of this"),
        Raw(200, "<html>Welcome</html>", {"Content-Type": "text/html"}),
        Raw(200, ""),
        Raw(200, "[" * 100_000),
        Raw(200, "not gzip", {"Content-Encoding": "gzip"}),
        Raw(200, {"choices": [], "content": [], "stop_reason": None}),
        Raw(200, sse(START, FINISH), STREAM),
        Raw(200, sse(START, STOP), STREAM),
        Raw(200, "data: 3\n\n", STREAM),
    ],
)
def test_a_reply_that_is_cut_or_unreadable_is_billed_and_the_next_call_works(model, answer):
    assert fault(model, answer, "retry").billed
    assert model.get("Fine").message.content == "Fine"


@only_anthropic
def test_an_error_in_a_stream_is_billed_once_the_message_has_begun(model):
    assert fault(model, Raw(200, sse(START, OVERLOADED), STREAM), "retry").billed
    assert not fault(model, Raw(200, sse(OVERLOADED), STREAM), "retry").billed
    blocked = {"type": "invalid_request_error", "message": "Output blocked by content filtering policy"}
    reply = model.get(Raw(200, sse(START, {"type": "error", "error": blocked}), STREAM))
    assert (reply.stop, reply.usage) == ("refusal", None)


@only_anthropic
def test_a_stream_without_its_final_count_has_no_usage(model):
    text = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hi"}}
    assert model.get(Raw(200, sse(START, text, FINISH, STOP), STREAM)).usage is None


def test_a_response_is_bounded(model, monkeypatch):
    monkeypatch.setattr(connections, "MAX_RESPONSE_BYTES", 2**20)
    huge = fault(model, Raw(200, "x" * 2**21), "retry")
    assert huge.billed
    assert "larger than 1 MiB" in str(huge)
    assert not fault(model, Raw(503, "x" * 2**21), "retry").billed


def test_a_refused_connection_is_free(model):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        model.open(f"http://127.0.0.1:{unlistening.getsockname()[1]}")
        with raising("retry", match="could not be sent") as raised:
            model.ask()
    assert not raised.value.billed


def test_a_connection_is_reused_and_one_that_the_server_closed_costs_nothing(model):
    model.ask()
    model.ask()
    model.server.hang_up()
    assert model.ask().stop == "end"
    assert [seen.connection for seen in model.server.requests] == [0, 0, 1]


def test_the_timeout_covers_the_whole_of_a_reply_that_trickles(model):
    def trickle(connection):
        connection.recv(65536)
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            connection.sendall(b" ")
            time.sleep(0.02)

    with socket_server(trickle) as address:
        model.open(f"http://{address}", timeout_seconds=0.5)
        with raising("retry", match=r"timed out after 0\.5 s") as raised:
            model.ask()
    assert raised.value.billed


@pytest.mark.parametrize("warm", [False, True])
def test_an_interrupt_ends_a_call_that_hangs_and_no_other(model, warm):
    interrupt, release = Interrupt(), threading.Event()
    arrived = threading.Barrier(3)
    if warm:
        model.ask()

    def hang(seen):
        arrived.wait(30)
        release.wait()
        return "Late"

    model.server.handler = hang
    with ThreadPoolExecutor(2) as pool:
        doomed, other = pool.submit(model.ask, interrupt=interrupt), pool.submit(model.ask)
        try:
            arrived.wait(30)
            interrupt.set()
            raised = doomed.exception(30)
        finally:
            release.set()
        assert (raised.rule.action, raised.billed) == ("abort", True)
        assert other.result(30).message.content == "Late"
    assert model.get("Fine").stop == "end"


def test_an_interrupt_before_the_call_sends_nothing(model):
    interrupt = Interrupt()
    interrupt.set()
    with raising("abort") as raised:
        model.ask(interrupt=interrupt)
    assert (raised.value.billed, model.server.requests) == (False, [])


def test_an_interrupt_reaches_a_tls_handshake_and_is_free(model, monkeypatch):
    monkeypatch.setattr(connections, "CONNECT_SECONDS", 600)
    interrupt = Interrupt()
    with socket_server(lambda connection: connection.recv(1) and interrupt.set()) as address:
        model.open(f"https://{address}")
        with raising("abort") as raised:
            model.ask(interrupt=interrupt)
    assert not raised.value.billed


def test_a_call_that_a_proxy_will_not_tunnel_is_free(model, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("https_proxy", model.server.url)
    model.open("https://model.invalid")
    assert not fault(model, Raw(502), "retry").billed
    assert model.seen.path == "model.invalid:443"
    assert KEY not in str(model.seen.headers)


def test_closing_ends_the_calls_in_flight(model):
    model.server.handler = lambda seen: model.close() or (model.server.closing.wait() and "Late")
    with raising("abort"):
        model.ask()


@pytest.mark.parametrize(
    "answer",
    [
        error(401, f"Incorrect API key: {KEY}", {"X-Echo": KEY}),
        error(500, "x" * 580 + KEY),
        error(200, KEY),
        Raw(400, '{"other": "' + KEY.replace("/", "\\/") + '"}'),
        Raw(200, f"<html>{KEY}</html>"),
        Raw(200, "", {f"bad header {KEY}": "x"}),
    ],
)
def test_an_echoed_key_is_in_no_message_chain_or_log(model, answer, caplog):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(CallError) as caught:
        model.get(answer)
    raised = caught.value
    assert (raised.__cause__, raised.__context__) == (None, None)
    assert KEY[:7] not in "".join(traceback.format_exception(raised)) + caplog.text


def test_a_servers_words_become_one_plain_line(model):
    raised = fault(model, error(400, "a\n\x1b[2Jb\0" + "c" * 5000), "error")
    assert str(raised).isprintable()
    assert len(str(raised)) <= 600


def test_many_threads_each_get_their_own_reply(model):
    together = threading.Barrier(50)

    def echo(seen):
        together.wait(60)
        return seen.case

    model.server.handler = echo
    with ThreadPoolExecutor(50) as pool:
        replies = pool.map(lambda n: model.ask(headers={"X-Trialyard-Case": str(n)}), range(100))
        assert [reply.message.content for reply in replies] == [str(n) for n in range(100)]
    assert model.server.peak == 50
