"""The worker's side of the door: typed frames over a sandbox's byte stream.

A frame is `TY`, a version byte, a stream id and a length (four bytes each, big-endian), then that much JSON.
Nothing that comes out of a sandbox is trusted.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from orchestrator.calls.messages import Message, Request, Tool
from orchestrator.errors import problems_of
from orchestrator.shapes import Value
from orchestrator.text import dump_json, load_json, storable
from workers import clock
from workers.inside.wire import HEADER_BYTES, MAX_FRAME_BYTES, PREFIX, frame, read_header
from workers.sandbox.backend import MB, RunawayError, Sandbox, SandboxError
from workers.sandbox.cpu_wait import Stopwatch

T = TypeVar("T")

SEND_SECONDS = 30.0


class BreachError(SandboxError):
    """The sandbox sent what the protocol does not allow."""

    def __init__(self, how: str) -> None:
        super().__init__(storable(f"the sandbox broke the protocol: {how}", 500))


class _Continuation(Value):
    """A call as it travels: the first `kept` messages of the stream's last call, then `added`.

    Sending whole conversations would make a trial's output grow with the square of its steps.
    """

    kept: int = Field(ge=0)
    added: tuple[Message, ...]
    tools: tuple[Tool, ...] | None
    """None when they are those of the last call."""


class Door:
    def __init__(self, sandbox: Sandbox, *, send_seconds: float = SEND_SECONDS) -> None:
        self._sandbox = sandbox
        self._send_seconds = send_seconds
        self._unread = bytearray()
        self._stopwatch = Stopwatch()
        self._requests: dict[int, Request] = {}

    def send(self, model: BaseModel, stream: int = 0) -> None:
        payload = dump_json(model.model_dump(mode="json")).encode()
        try:
            self._sandbox.write(frame(stream, payload), self._send_seconds)
        except TimeoutError:
            raise SandboxError(f"the sandbox did not read a frame in {self._send_seconds:g} s") from None

    def receive(self, adapter: TypeAdapter[T], timeout: float) -> tuple[int, T]:
        """The next frame and its stream. After a TimeoutError, another call carries on where this stopped.

        Neither the sandbox's waits for a processor nor a stall of the worker count towards the timeout.
        """

        def count(seconds: float) -> None:
            nonlocal timeout
            timeout -= seconds

        while True:
            if received := self.poll(adapter, timeout, count):
                return received
            if timeout <= 0:
                raise TimeoutError("the sandbox did not answer in time")

    def poll(
        self, adapter: TypeAdapter[T], timeout: float, count: Callable[[float], None], *, timed: bool = True
    ) -> tuple[int, T] | None:
        """Waits for a frame by the wall clock, and calls `count` with the sandbox's own part of that time.

        That is negative where it corrects the waits just before, which is all that one not `timed` does.
        """
        started = clock.now() if timed else None
        try:
            with suppress(TimeoutError):
                return self._read(adapter, timeout)
            return None
        finally:
            count(self._stopwatch.lap(started, self._sandbox.cpu_wait()))

    def _read(self, adapter: TypeAdapter[T], timeout: float) -> tuple[int, T]:
        stream, payload = self._next(time.monotonic() + timeout)
        try:
            return stream, adapter.validate_python(self._unpack(stream, load_json(payload)))
        except ValidationError as error:
            raise BreachError(f"a frame has the wrong shape: {problems_of(error)[0]}") from None
        except ValueError as error:
            raise BreachError(f"a frame is not JSON: {error}") from None

    def _next(self, deadline: float) -> tuple[int, bytes]:
        self._fill(HEADER_BYTES, deadline)
        header = bytes(self._unread[:HEADER_BYTES])
        if not header.startswith(PREFIX):
            raise BreachError(f"{header!r} does not start a frame of version {PREFIX[-1]}")
        stream, length = read_header(header)
        if length > MAX_FRAME_BYTES:
            raise RunawayError(f"the sandbox's output has a frame of more than {MAX_FRAME_BYTES // MB} MB")
        end = HEADER_BYTES + length
        self._fill(end, deadline)
        payload = bytes(self._unread[HEADER_BYTES:end])
        del self._unread[:end]
        return stream, payload

    def _fill(self, size: int, deadline: float) -> None:
        while len(self._unread) < size:
            self._unread += self._sandbox.read(deadline - time.monotonic())

    def _unpack(self, stream: int, body: Any) -> object:
        match body:
            case {"type": "broken", "cause": str(cause)}:
                raise RunawayError(storable(cause))
            case {"type": "call"}:
                call = _Continuation.model_validate(body)
                return {"type": "call", "request": self._continue(stream, call)}
        return body

    def _continue(self, stream: int, call: _Continuation) -> Request:
        last = self._requests.get(stream)
        messages, tools = (last.messages, last.tools) if last else ((), ())
        if call.kept > len(messages):
            raise BreachError("a call continues messages that were never sent")
        if any(message.attachments for message in call.added):
            raise BreachError("a message names an attachment, which only the worker may add")
        self._requests[stream] = Request(
            messages=messages[: call.kept] + call.added,
            tools=tools if call.tools is None else call.tools,
        )
        return self._requests[stream]
