"""One session's HTTP requests to a target. No error that it raises has a credential left in it."""

import asyncio
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any
from urllib.parse import quote

import httpx2
from pydantic import JsonValue

from orchestrator.text import dump_json
from workers.blame import CallError, Ending, ending_of_status
from workers.interrupt import Interrupt
from workers.keepalive import keep_alive
from workers.providers.error_responses import retry_after
from workers.providers.redaction import Redactor
from workers.targets.settings import Endpoint, TargetSettings
from workers.targets.shapes import Names, filled, filled_text

MAX_REPLY_BYTES = 32 * 2**20
_CONNECT_SECONDS = 10
_TURNED_AWAY = (401, 429, 503)
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)


class Target:
    """What all of a worker's sessions with one service share."""

    def __init__(self, settings: TargetSettings) -> None:
        self.settings = settings
        self.credentials = settings.read_credentials()
        self.tls = httpx2.create_ssl_context()
        if settings.ca_file:
            self.tls.load_verify_locations(settings.ca_file)
        self._redactors = [Redactor(word) for value in self.credentials.values() for word in _secrets(value)]
        # Below this level they log URLs, and response headers in which a service may echo a credential.
        for library in ("httpx2", "httpcore2"):
            logging.getLogger(library).setLevel(logging.WARNING)

    def clean(self, document: JsonValue) -> JsonValue:
        return reduce(lambda value, redactor: redactor.document(value), self._redactors, document)

    def fault(self, text: str) -> str:
        # Each is masked in the whole text first, as cutting it short could leave half of one.
        masked = str(self.clean(text))
        return reduce(
            lambda line, redactor: redactor.fault(line), self._redactors or [Redactor(None)], masked
        )


@dataclass(frozen=True)
class Received:
    body: bytes
    content_type: str
    framed: bool
    """HTTP itself marked the body's end. Otherwise the connection just closed, as it also does in a crash."""


class Line:
    """It keeps the session's cookies. A request is a task, so that a deadline or an abort can cut it off."""

    def __init__(self, target: Target, headers: Mapping[str, str], abort: Interrupt) -> None:
        self._target = target
        self._settings = target.settings
        self._abort = abort
        self._runner = asyncio.Runner()
        self._client = httpx2.AsyncClient(
            headers={**headers, "Accept-Encoding": "identity", "User-Agent": "trialyard"},
            verify=target.tls,
            trust_env=httpx2.URL(self._settings.url).host not in ("localhost", "127.0.0.1", "::1"),
            timeout=httpx2.Timeout(None, connect=min(_CONNECT_SECONDS, self._settings.timeout_seconds / 2)),
            # A request that crosses the close of an idle connection would look like one that was lost.
            limits=httpx2.Limits(max_keepalive_connections=0),
        )

    def close(self) -> None:
        self._runner.run(self._client.aclose())
        self._runner.close()

    def request(self, endpoint: Endpoint, names: Names) -> Received:
        """Raises CallError, which is `billed` if the service may have acted."""
        loop = self._runner.get_loop()
        task = loop.create_task(self._exchange(endpoint, names))

        def cut() -> None:
            loop.call_soon_threadsafe(task.cancel)

        try:
            with self._abort.waking(cut):
                response, body = loop.run_until_complete(task)
        except asyncio.CancelledError:
            raise CallError(Ending.ABORTED, "the request was interrupted", billed=True) from None
        except TimeoutError:
            raise CallError(
                Ending.LOST, f"timed out after {self._settings.timeout_seconds:g} s", billed=True
            ) from None
        except _NEVER_SENT as error:
            raise CallError(
                Ending.UNAVAILABLE, self._target.fault(f"could not be reached: {_cause(error)}")
            ) from None
        except (httpx2.HTTPError, OSError) as error:
            raise CallError(
                Ending.LOST, self._target.fault(f"the reply was lost: {_cause(error)}"), billed=True
            ) from None
        finally:
            task.cancel()
        self._require_success(response, body)
        framed = "content-length" in response.headers or "transfer-encoding" in response.headers
        return Received(body, response.headers.get("content-type", ""), framed)

    async def _exchange(self, endpoint: Endpoint, names: Names) -> tuple[httpx2.Response, bytes]:
        settings = self._settings
        path = filled_text(endpoint.path, names, lambda text: quote(text, safe=""))
        url = (settings.url.rstrip("/") if path.startswith("/") else settings.url) + path
        headers = httpx2.Headers()
        content = None
        if endpoint.method != "GET" and (body := filled(endpoint.body, names)) is not None:
            headers["Content-Type"], content = "application/json", dump_json(body).encode()
        for name, template in settings.headers.items():
            if value := filled_text(template, names).strip():
                headers[name] = value
        headers.update(self._target.credentials)
        async with (
            asyncio.timeout(settings.timeout_seconds),
            self._client.stream(
                endpoint.method, url, headers=headers, content=content, extensions={"trace": _on_progress}
            ) as response,
        ):
            received = bytearray()
            async for chunk in response.aiter_bytes():
                received += chunk
                if len(received) > MAX_REPLY_BYTES:
                    raise httpx2.ReadError(f"it is larger than {MAX_REPLY_BYTES // 2**20} MiB")
        return response, bytes(received)

    def _require_success(self, response: httpx2.Response, body: bytes) -> None:
        if response.is_success:
            return
        status = response.status_code
        message = self._target.fault(f"HTTP {status}: {body.decode(errors='replace') or 'no explanation'}")
        if status in self._settings.failed_statuses:
            raise CallError(Ending.DECLINED, message, billed=True)
        # Behind a proxy that gave up, the service may still be at work on the request.
        ending = Ending.LOST if status in (502, 504) else ending_of_status(status)
        if status < 400 or status in (404, 405):
            message += " (check the target's url and paths; redirects are not followed)"
        billed = status not in _TURNED_AWAY
        raise CallError(ending, message, billed=billed, retry_after=retry_after(response.headers))


async def _on_progress(event: str, details: Mapping[str, Any]) -> None:
    # A transport with socket options of its own would ignore the environment's proxies.
    if event.endswith("connect_tcp.complete"):
        keep_alive(details["return_value"].get_extra_info("socket"))


def _secrets(header: str) -> list[str]:
    """A service may echo any one word of it. The name of a scheme, such as Bearer, is no secret."""
    first, *rest = re.split(r"[;,]? +", header)
    return rest if rest and first.isalpha() else [first, *rest]


def _cause(error: BaseException) -> str:
    return str(error) or type(error).__name__
