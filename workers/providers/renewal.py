"""Fetching a credential so that an interrupt is heard, and a failure is classed like any other fault."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Generic, TypeVar

from workers.blame import CallError, Ending
from workers.interrupt import Interrupt, InterruptedWorkError
from workers.providers.identities import NoIdentityError

T = TypeVar("T")

# Each library renews a credential some minutes before it expires.
FRESH_SECONDS = 30

# By name, since the libraries are optional.
_OUTAGES = {
    *("ConnectionError", "TimeoutError", "Timeout", "TransportError", "HTTPClientError"),
    *("ServiceRequestError", "ServiceResponseError", "MetadataRetrievalError"),
}
_PASSING = re.compile(r"\b(Throttling|IDPCommunicationError|temporarily_unavailable)")
_CODE = re.compile(
    r"AADSTS\d{1,9}|\b(?:invalid|unauthorized|access)_(?:grant|client|scope|request|target|denied)\b"
    r"|(?<=An error occurred \()[A-Za-z]{1,40}(?=\))"
)


class Renewed(Generic[T]):
    """One fetch at a time, on a thread of its own, shared by all the calls that wait for it."""

    def __init__(self, fetch: Callable[[], T], timeout_seconds: float) -> None:
        self._fetch = fetch
        self._timeout_seconds = timeout_seconds
        self._lock = threading.Lock()
        self._latest: Future[T] | None = None
        self._stale_at = 0.0

    def get(self, interrupt: Interrupt) -> T:
        with self._lock:
            if self._latest is None or (self._latest.done() and time.monotonic() >= self._stale_at):
                self._latest = Future()
                threading.Thread(
                    target=self._run, args=(self._latest,), name="credentials", daemon=True
                ).start()
            latest = self._latest
        if not latest.done():
            self._wait(latest, interrupt)
        if error := latest.exception():
            raise _fault(error)
        return latest.result()

    def _run(self, future: Future[T]) -> None:
        try:
            value = self._fetch()
        except Exception as error:
            future.set_exception(error)
        else:
            self._stale_at = time.monotonic() + FRESH_SECONDS
            future.set_result(value)

    def _wait(self, future: Future[T], interrupt: Interrupt) -> None:
        woken = threading.Event()
        future.add_done_callback(lambda _: woken.set())
        try:
            with interrupt.waking(woken.set):
                woken.wait(self._timeout_seconds)
            interrupt.check()
        except InterruptedWorkError:
            raise CallError(Ending.ABORTED, "the call was interrupted") from None
        if not future.done():
            raise CallError(
                Ending.UNAVAILABLE, f"could not get credentials: timed out after {self._timeout_seconds:g} s"
            )


def describe(error: BaseException) -> str:
    """Never a library's own words: they may quote a secret that we have not seen, and so cannot mask."""
    if isinstance(error, NoIdentityError):
        return str(error)
    code = _CODE.search(str(error))
    return type(error).__name__ + (f" ({code[0]})" if code else "")


def _fault(error: BaseException) -> CallError:
    message = f"could not get credentials: {describe(error)}"
    if any(map(_is_outage, _chain(error))):
        return CallError(Ending.UNAVAILABLE, message)
    return CallError(Ending.BAD_KEY, message)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _is_outage(error: BaseException) -> bool:
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    else:
        status = getattr(response, "status_code", 0)
    names = {kind.__name__ for kind in type(error).__mro__}
    return status in (408, 429) or status >= 500 or bool(names & _OUTAGES or _PASSING.search(str(error)))
