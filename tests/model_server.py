"""A stand-in for a remote model: a loopback server that speaks the providers' wire formats.

    with ModelServer(lambda seen: f"You are case {seen.case}") as server:
        ...  # an OpenAI client takes server.url + "/v1", an Anthropic client server.url

A handler gets a `Seen` and returns text, `Say`, `Raw` or `Drop`; where `seen.texts` are to be embedded, a
list of vectors. It runs on the connection's own thread, so it may sleep; to hang until the test ends, it
calls `server.closing.wait()`. What a handler raises is answered with a 500 and raised again when the server
closes. A request that the named model's vendor would refuse (`vendor_rules.py`) gets its 400, reaches no
handler, and is listed in `refused`. Nothing of the product is imported here.
"""

import base64
import contextlib
import itertools
import json
import socket
import struct
import threading
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import parse_qsl, unquote

from tests import vendor_rules

_BEDROCK = "/invoke-with-response-stream"
_WIRES = {
    "/messages": "anthropic",
    ":streamRawPredict": "anthropic",
    _BEDROCK: "anthropic",
    "/responses": "responses",
}
_STOPS = {
    "openai": {"end": "stop", "refusal": "content_filter"},
    "responses": {"length": "max_output_tokens", "refusal": "content_filter"},
    "anthropic": {"end": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"},
}


class Headers(dict):
    """Names are stored in lower case, and found in any."""

    def __getitem__(self, name):
        return super().__getitem__(name.lower())

    def __contains__(self, name):
        return super().__contains__(name.lower())

    def get(self, name, default=None):
        return super().get(name.lower(), default)


@dataclass
class Seen:
    """One request, and the tokens billed for it."""

    wire: str
    path: str
    headers: Headers
    body: dict[str, Any]
    size: int
    connection: int
    raw: bytes = field(default=b"", repr=False)
    served: str = ""
    """The model whose rules apply. A cloud's request names it in its path."""
    input_tokens: int = 0
    """Leaves out the cached tokens, on either wire."""
    output_tokens: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0

    @property
    def job(self):
        return self.headers.get("x-trialyard-job")

    @property
    def case(self):
        value = self.headers.get("x-trialyard-case")
        return None if value is None else unquote(value)

    @property
    def trial(self):
        value = self.headers.get("x-trialyard-trial")
        return None if value is None else int(value)

    @property
    def step(self):
        return self.headers.get("x-trialyard-step")

    @property
    def model(self):
        return self.body.get("model")

    @property
    def max_tokens(self):
        names = ("max_completion_tokens", "max_output_tokens", "max_tokens")
        return next((self.body[name] for name in names if name in self.body), None)

    @property
    def messages(self):
        return self.body.get("messages", [])

    @property
    def texts(self):
        """What is to be embedded, or None in a chat."""
        return self.body["input"] if self.path.partition("?")[0].endswith("/embeddings") else None


@dataclass
class Say:
    """A reply, in the request's own wire format."""

    text: str = ""
    tool_calls: Sequence[tuple] = ()
    """Each is (name, arguments) or (name, arguments, id). Arguments given as text are sent as they are."""
    input_tokens: int | None = None
    """Leaves out the cached tokens. By default, a quarter of the request's bytes."""
    output_tokens: int | None = None
    """By default, a quarter of the reply's characters. Cut to the request's limit."""
    stop: str | None = None
    """`end`, `length`, `tool_calls`, `refusal`, or any of the wire's own words."""
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    thinking: str | None = None
    phase: str | None = None
    """Of the text, on Responses."""
    usage: bool | dict = True
    """False leaves it out; a dict is sent in its place."""
    model: str | None = None


@dataclass
class Raw:
    """Any HTTP response. A body that is not text or bytes is sent as JSON. Nothing is billed."""

    status: int
    body: Any = b""
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Drop:
    """Close the connection: without a word, or after the first half of a reply. The request is billed."""

    half: Say | str | None = None


def sse(*events):
    """Anthropic stream events as a response body."""
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()


def bedrock_frame(payload, message_type="event", **names):
    """One frame of AWS's event stream. `event="chunk"` gives the header `:event-type`."""
    headers = b"".join(
        struct.pack(f">B{len(name) + 6}sBH", len(name) + 6, f":{name}-type".encode(), 7, len(value))
        + value.encode()
        for name, value in {"message": message_type, **names}.items()
    )
    body = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def bedrock_stream(*events):
    chunks = ({"bytes": base64.b64encode(json.dumps(event).encode()).decode()} for event in events)
    return b"".join(bedrock_frame(chunk, event="chunk") for chunk in chunks)


class ModelServer:
    def __init__(self, handler=lambda seen: "ok", *, port=0):
        self.handler = handler
        self.requests: list[Seen] = []
        self.refused: list[str] = []
        self.aliases: dict[str, str] = {}
        """The model behind each deployment's or proxy's name."""
        self.in_flight = 0
        self.peak = 0
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self._connections = set()
        self._raised = []
        self._ids = itertools.count(1)
        self._listener = socket.create_server(("127.0.0.1", port), backlog=4096)
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self):
        self._acceptor.start()
        return self

    def __exit__(self, *raised):
        self.close()
        if self._raised:
            raise self._raised[0]

    @contextlib.contextmanager
    def lent(self, handler):
        """A clean slate for one test. At its end, `closing` lets go of the handlers that hang."""
        self.handler, self.requests, self.refused, self.peak = handler, [], [], 0
        try:
            yield
        finally:
            self.closing.set()
            self.closing = threading.Event()
        if self._raised:
            raised, self._raised = self._raised, []
            raise raised[0]

    def close(self):
        if self._listener.fileno() < 0:
            return
        self.closing.set()
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        self.hang_up()

    def hang_up(self):
        """End every open connection, as a server does with idle ones."""
        with self._lock:
            for connection in self._connections:
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        for number in itertools.count():
            try:
                connection, _ = self._listener.accept()
            except OSError:
                return
            with self._lock:
                self._connections.add(connection)
            threading.Thread(target=self._serve, args=(connection, number), daemon=True).start()

    def _serve(self, connection, number):
        with connection, connection.makefile("rb") as reader:
            with contextlib.suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while seen := _read(reader, number):
                    response, keep_open = self._answer(seen)
                    connection.sendall(response)
                    if not keep_open:
                        break
            with self._lock:
                self._connections.discard(connection)

    def _answer(self, seen):
        seen.served = self.aliases.get(seen.model, seen.model) or unquote(seen.path)
        with self._lock:
            self.requests.append(seen)
            self.in_flight += 1
            self.peak = max(self.peak, self.in_flight)
        try:
            answer = self._refusal(seen) or self.handler(seen)
            if isinstance(answer, Drop):
                whole = _http(self._render(seen, answer.half or ""))
                body_start = whole.index(b"\r\n\r\n") + 4
                return (b"" if answer.half is None else whole[: (body_start + len(whole)) // 2]), False
            return _http(answer if isinstance(answer, Raw) else self._render(seen, answer)), True
        except Exception as error:
            self._raised.append(error)
            return _http(Raw(500, {"error": {"message": f"the handler raised {error!r}"}})), True
        finally:
            # Before the write: the client's next request must not find this one still counted.
            with self._lock:
                self.in_flight -= 1

    def _refusal(self, seen):
        is_chat = seen.body.keys() & {"messages", "input"} and seen.texts is None
        if message := is_chat and vendor_rules.refusal(seen.wire, seen.served, seen.body):
            self.refused.append(message)
            return Raw(400, {"type": "error", "error": {"type": "invalid_request_error", "message": message}})
        return None

    def _render(self, seen, say):
        if seen.texts is not None:
            return Raw(200, _embeddings(seen, say))
        say = Say(say) if isinstance(say, str) else say
        calls = [
            (name, given if isinstance(given, str) else json.dumps(given), *(ids or [self._id()]))
            for name, given, *ids in say.tool_calls
        ]
        say = _bill(seen, replace(say, tool_calls=calls))
        if seen.wire == "responses":
            return Raw(200, _response(seen, say))
        if seen.path.endswith(_BEDROCK):
            body = _message_events(_message(seen, say), say, bedrock_stream)
            return Raw(200, body, {"Content-Type": "application/vnd.amazon.eventstream"})
        if seen.wire == "openai":
            whole = _completion(seen, say)
            stream = _completion_chunks
        else:
            whole = _message(seen, say)
            stream = _message_events
        if seen.body.get("stream"):
            return Raw(200, stream(whole, say), {"Content-Type": "text/event-stream"})
        return Raw(200, whole)

    def _id(self):
        return f"call_{next(self._ids)}"


def _read(reader, connection):
    start = reader.readline().split()
    if len(start) != 3:
        return None
    headers = Headers()
    while line := reader.readline().strip():
        name, _, value = line.decode("latin-1").partition(":")
        headers[name.lower()] = value.strip()
    size = int(headers.get("content-length", 0))
    raw = reader.read(size)
    if len(raw) < size:
        return None
    path = start[1].decode()
    wire = next((wire for end, wire in _WIRES.items() if path.partition("?")[0].endswith(end)), "openai")
    is_form = "urlencoded" in headers.get("content-type", "")
    body = dict(parse_qsl(raw.decode())) if is_form else json.loads(raw or "{}")
    return Seen(wire, path, headers, body, size, connection, raw)


def _http(raw):
    body = raw.body if isinstance(raw.body, str | bytes) else json.dumps(raw.body)
    body = body.encode() if isinstance(body, str) else body
    headers = {"content-type": "application/json", "content-length": len(body)}
    headers |= {name.lower(): value for name, value in raw.headers.items()}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {raw.status} Status\r\n{head}\r\n".encode() + body


def _bill(seen, say):
    """Hold the reply to the request's limit, and note on the request what it cost."""
    written = len(say.text) + len(say.thinking or "") + sum(len(c[0]) + len(c[1]) for c in say.tool_calls)
    output = max(1, written // 4) if say.output_tokens is None else say.output_tokens
    stop = say.stop or ("tool_calls" if say.tool_calls else "end")
    if seen.max_tokens is not None and output > seen.max_tokens:
        say = replace(say, text=say.text[: len(say.text) * seen.max_tokens // output], tool_calls=())
        output, stop = seen.max_tokens, "length"
    seen.input_tokens = seen.size // 4 if say.input_tokens is None else say.input_tokens
    seen.output_tokens = output
    seen.cache_read, seen.cache_write = say.cache_read, say.cache_write
    seen.cache_write_1h = say.cache_write_1h
    return replace(say, stop=_STOPS[seen.wire].get(stop, stop))


def _with_usage(whole, say, usage):
    return whole if say.usage is False else whole | {"usage": usage if say.usage is True else say.usage}


def _embeddings(seen, vectors):
    seen.input_tokens = sum(1 + len(text) // 4 for text in seen.texts)
    data = [{"object": "embedding", "index": at, "embedding": each} for at, each in enumerate(vectors)]
    usage = {"prompt_tokens": seen.input_tokens, "total_tokens": seen.input_tokens}
    return {"object": "list", "data": data, "model": seen.model, "usage": usage}


def _completion(seen, say):
    message = {"role": "assistant", "content": say.text or (None if say.tool_calls else "")}
    if say.thinking is not None:
        message["reasoning_content"] = say.thinking
    if say.tool_calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for name, arguments, call_id in say.tool_calls
        ]
    written = say.cache_write + say.cache_write_1h
    prompt = seen.input_tokens + say.cache_read + written
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": seen.output_tokens,
        "total_tokens": prompt + seen.output_tokens,
        "prompt_tokens_details": {"cached_tokens": say.cache_read, "cache_write_tokens": written},
    }
    whole = {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": say.model or seen.model,
        "system_fingerprint": "fp_loopback",
        "choices": [{"index": 0, "message": message, "finish_reason": say.stop}],
    }
    return _with_usage(whole, say, usage)


def _completion_chunks(whole, say):
    delta = whole["choices"][0]["message"]
    for index, call in enumerate(delta.get("tool_calls", ())):
        call["index"] = index
    chunk = whole | {"object": "chat.completion.chunk"}
    chunks = [
        chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}], "usage": None},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": say.stop}]},
    ]
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def _response(seen, say):
    output = []
    if say.thinking is not None:
        output.append(
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": f"sealed:{say.thinking}"}
        )
    if say.text:
        content = [{"type": "output_text", "text": say.text}]
        phase = {"phase": say.phase} if say.phase else {}
        output.append({"type": "message", "role": "assistant", "content": content, **phase})
    for name, arguments, call_id in say.tool_calls:
        output.append({"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments})
    written = say.cache_write + say.cache_write_1h
    usage = {
        "input_tokens": seen.input_tokens + say.cache_read + written,
        "input_tokens_details": {"cached_tokens": say.cache_read, "cache_write_tokens": written},
        "output_tokens": seen.output_tokens,
    }
    whole = {
        "id": "resp_1",
        "model": say.model or seen.model,
        "status": "completed",
        "error": None,
        "output": output,
    }
    if say.stop not in ("end", "tool_calls"):
        whole |= {"status": "incomplete", "incomplete_details": {"reason": say.stop}}
    return _with_usage(whole, say, usage)


def _message(seen, say):
    blocks = []
    if say.thinking is not None:
        signature = vendor_rules.signature(seen.served, seen.body, say.thinking)
        blocks.append({"type": "thinking", "thinking": say.thinking, "signature": signature})
    if say.text:
        blocks.append({"type": "text", "text": say.text})
    for name, arguments, call_id in say.tool_calls:
        parsed = {} if seen.body.get("stream") else json.loads(arguments)
        blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": parsed})
    usage = {
        "input_tokens": seen.input_tokens,
        "output_tokens": seen.output_tokens,
        "cache_read_input_tokens": say.cache_read,
        "cache_creation_input_tokens": say.cache_write + say.cache_write_1h,
        "cache_creation": {
            "ephemeral_5m_input_tokens": say.cache_write,
            "ephemeral_1h_input_tokens": say.cache_write_1h,
        },
    }
    whole = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": say.model or seen.model,
        "content": blocks,
        "stop_reason": say.stop,
        "stop_sequence": None,
    }
    return _with_usage(whole, say, usage)


def _message_events(whole, say, encode=sse):
    start = whole | {"content": [], "stop_reason": None}
    end = {"type": "message_delta", "delta": {"stop_reason": say.stop, "stop_sequence": None}}
    if say.usage is True:
        start["usage"] = whole["usage"] | {"output_tokens": 1}
        end["usage"] = {name: count for name, count in whole["usage"].items() if name != "cache_creation"}
    events = [{"type": "message_start", "message": start}, {"type": "ping"}]
    arguments = (call[1] for call in say.tool_calls)
    for index, block in enumerate(whole["content"]):
        if block["type"] == "tool_use":
            empty, deltas = block, _halves("input_json_delta", "partial_json", next(arguments))
        elif block["type"] == "text":
            empty, deltas = block | {"text": ""}, _halves("text_delta", "text", block["text"])
        else:
            empty = block | {"thinking": "", "signature": ""}
            deltas = _halves("thinking_delta", "thinking", block["thinking"])
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events.extend({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        events.append({"type": "content_block_stop", "index": index})
    return encode(*events, end, {"type": "message_stop"})


def _halves(kind, name, text):
    middle = len(text) // 2
    return [{"type": kind, name: part} for part in (text[:middle], text[middle:])]
