"""Connections to one provider, on which a call can be cut short from another thread.

An SDK has no deadline for a whole call, cannot be interrupted, and does not say whether a failed request
was sent. So each call borrows an SDK client with a single connection, and watches its socket.
"""

import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, Protocol

import httpx2
from pydantic_core import PydanticSerializationError, to_json

from orchestrator.text import dump_json, load_json
from workers.blame import CallError, Ending
from workers.interrupt import Interrupt, InterruptedWorkError
from workers.keepalive import keep_alive
from workers.providers.access import Access, Authorize
from workers.settings import ProviderSettings

MAX_RESPONSE_BYTES = 32 * 2**20
# There is no socket to shut down until it has connected, so this bounds how long an interrupt can take.
CONNECT_SECONDS = 4
# Many servers close an idle connection after 5 s. A request that crosses that close looks like a lost call.
IDLE_SECONDS = 4

# The SDKs add headers from the environment, which are meant for their own vendor or for another program.
_SDK_HEADERS = ("content-length", "anthropic-version")


class Sdk(Protocol):
    @property
    def user_agent(self) -> str: ...

    def post(
        self, path: str, *, cast_to: type[httpx2.Response], body: Any = None, content: bytes | None = None
    ) -> httpx2.Response: ...


class Connections:
    def __init__(
        self,
        settings: ProviderSettings,
        open_sdk: Callable[[httpx2.Client], Sdk],
        sdk_error: type[Exception],
        access: Access,
    ) -> None:
        self._settings = settings
        self._open_sdk = open_sdk
        self._errors = (sdk_error, httpx2.HTTPError, OSError)
        self._access = access
        self._headers = {
            **access.headers,
            "Host": httpx2.URL(settings.base_url).netloc.decode(),
            "Accept": "application/json",
            "Accept-Encoding": "identity",
            "Content-Type": "application/json",
        }
        self._tls = _tls_context()
        self._lock = threading.Lock()
        self._idle: list[_Connection] = []
        self._deadlines: dict[_Connection, float] = {}
        self._closed = threading.Event()
        # Below this level they log response headers, in which a server may echo the key.
        for library in (sdk_error.__module__.partition(".")[0], "httpx2", "httpcore2"):
            logging.getLogger(library).setLevel(logging.WARNING)
        threading.Thread(target=self._enforce_deadlines, name="provider-deadlines", daemon=True).start()

    def post(
        self, path: str, body: Mapping[str, object], headers: Mapping[str, str], interrupt: Interrupt
    ) -> httpx2.Response:
        """The whole response, whatever its status. Raises `CallError` if there is none."""
        content = _encode(body)
        # A cloud's SDK works out the path from the body, so it must get that unencoded.
        is_routed = self._settings.kind in ("bedrock", "vertex") or self._settings.api_version
        payload: dict[str, Any] = {"body": load_json(content)} if is_routed else {"content": content}
        authorize = self._access.authorizer(interrupt)
        trouble = None
        with self._borrow() as connection:
            connection.begin({**headers, **self._headers}, authorize)
            # A fault is raised outside the handlers, so that it carries no SDK error with a key in it.
            try:
                with interrupt.waking(connection.cut):
                    connection.sdk.post(path, cast_to=httpx2.Response, **payload)
            except InterruptedWorkError:
                trouble = "interrupted"
            except self._errors as error:
                trouble = _first_cause(error)
            response, sent, was_cut = connection.response, connection.sent, connection.was_cut
        if response is not None and not response.is_success:
            return _readable(response)
        if response is not None and trouble is None and (not was_cut or _marks_its_end(response)):
            return response
        if interrupt.is_set() or self._closed.is_set():
            raise CallError(Ending.ABORTED, "the call was interrupted", billed=sent)
        if was_cut:
            trouble = f"timed out after {self._settings.timeout_seconds:g} s"
        what = "the reply was lost" if sent else "the request could not be sent"
        raise CallError(
            Ending.LOST if sent else Ending.UNAVAILABLE,
            self._access.redactor.fault(f"{what}: {trouble}"),
            billed=sent,
        )

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            for connection in self._deadlines:
                connection.cut()
            while self._idle:
                self._idle.pop().close()

    @contextmanager
    def _borrow(self) -> Iterator["_Connection"]:
        with self._lock:
            # The one used last is the likeliest to be still open.
            idle = self._idle.pop() if self._idle else None
        connection = idle or _Connection(self._settings, self._open_sdk, self._tls)
        with self._lock:
            self._deadlines[connection] = time.monotonic() + self._settings.timeout_seconds
        try:
            yield connection
        finally:
            with self._lock:
                del self._deadlines[connection]
            connection.end()
            with self._lock:
                if self._closed.is_set():
                    connection.close()
                else:
                    self._idle.append(connection)

    def _enforce_deadlines(self) -> None:
        # All calls have the same timeout, so one that starts during a wait is not due before the wait ends.
        wait = 0.0
        while not self._closed.wait(wait):
            with self._lock:
                now = time.monotonic()
                wait = self._settings.timeout_seconds
                for connection, deadline in self._deadlines.items():
                    if deadline <= now:
                        connection.cut()
                    else:
                        wait = min(wait, deadline - now)


class _Connection:
    """An SDK client that makes one call at a time. Only `cut` may be called from another thread."""

    def __init__(
        self, settings: ProviderSettings, open_sdk: Callable[[httpx2.Client], Sdk], tls: ssl.SSLContext
    ) -> None:
        self._http = httpx2.Client(
            verify=tls,
            trust_env=httpx2.URL(settings.base_url).host not in ("localhost", "127.0.0.1", "::1"),
            follow_redirects=False,
            timeout=httpx2.Timeout(None, connect=min(CONNECT_SECONDS, settings.timeout_seconds)),
            limits=httpx2.Limits(max_connections=1, keepalive_expiry=IDLE_SECONDS),
            event_hooks={"request": [self._on_request], "response": [self._on_response]},
        )
        self.sdk = open_sdk(self._http)
        self.response: httpx2.Response | None = None
        self.sent = False
        self.was_cut = False
        self._headers: Mapping[str, str] = {}
        self._authorize: Authorize = lambda request: None
        self._tunnelling = False
        self._socket: socket.socket | None = None
        self._handle: socket.socket | None = None
        self._lock = threading.Lock()

    def begin(self, headers: Mapping[str, str], authorize: Authorize) -> None:
        self._headers, self._authorize = headers, authorize
        self._watch(self._socket)

    def end(self) -> None:
        self._watch(None)
        self.response, self.sent, self.was_cut = None, False, False

    def cut(self) -> None:
        with self._lock:
            self.was_cut = True
            if self._handle is not None:
                with suppress(OSError):
                    self._handle.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._http.close()

    def _watch(self, target: socket.socket | None) -> None:
        # A descriptor of our own outlives the TLS handshake, and cannot be closed and reused under `cut`.
        is_open = target is not None and target.fileno() >= 0
        handle = socket.fromfd(target.fileno(), target.family, target.type) if target and is_open else None
        with self._lock:
            if self._handle is not None:
                self._handle.close()
            self._handle = handle
        if self.was_cut:
            self.cut()

    def _on_request(self, request: httpx2.Request) -> None:
        kept = {
            name: value
            for name, value in request.headers.items()
            if name in _SDK_HEADERS or name.startswith("x-stainless-")
        }
        request.headers = httpx2.Headers({**self._headers, **kept, "User-Agent": self.sdk.user_agent})
        self._authorize(request)
        request.extensions["trace"] = self._on_event

    def _on_event(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")
            self._watch(self._socket)
            # The client's own option needs a transport of ours, with which it would ignore `HTTPS_PROXY`.
            if self._socket is not None:
                keep_alive(self._socket)
        elif event.endswith(".send_request_body.started"):
            self._tunnelling = details["request"].method == b"CONNECT"
        elif event.endswith(".send_request_body.complete"):
            self.sent = not self._tunnelling

    def _on_response(self, response: httpx2.Response) -> None:
        self.response = response
        self.sent = True
        if isinstance(response.stream, httpx2.SyncByteStream):
            response.stream = _Bounded(response.stream)


class _Bounded(httpx2.SyncByteStream):
    def __init__(self, stream: httpx2.SyncByteStream) -> None:
        self._stream = stream

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for chunk in self._stream:
            size += len(chunk)
            if size > MAX_RESPONSE_BYTES:
                raise httpx2.ReadError(f"the response is larger than {MAX_RESPONSE_BYTES // 2**20} MiB")
            yield chunk

    def close(self) -> None:
        self._stream.close()


@cache
def _tls_context() -> ssl.SSLContext:
    """Loading the trusted certificates takes as long as many calls."""
    return httpx2.create_ssl_context()


def _encode(body: Mapping[str, object]) -> bytes:
    try:
        # Several times faster on a long conversation, but it cannot mend a lone surrogate.
        return to_json(body)
    except PydanticSerializationError:
        return dump_json(body).encode()


def _readable(response: httpx2.Response) -> httpx2.Response:
    """An error whose body was cut off still has its status."""
    with suppress(httpx2.ResponseNotRead):
        if response.content:
            return response
    return httpx2.Response(response.status_code, headers=response.headers)


def _marks_its_end(response: httpx2.Response) -> bool:
    """Without either header, a body that was cut looks whole."""
    return "content-length" in response.headers or "transfer-encoding" in response.headers


def _first_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error) or type(error).__name__
