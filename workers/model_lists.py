"""What providers announce about their models: in an SDK's table, and in their own lists."""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date, datetime
from typing import Any, get_args

import httpx2
import sqlalchemy as sa
import structlog

from orchestrator.database.engine import OUTAGES, brief, describe_outage
from orchestrator.lifecycle.standing import store_list
from orchestrator.lifecycle.views import Notice, State
from orchestrator.text import load_json
from workers.providers.connections import MAX_RESPONSE_BYTES
from workers.providers.redaction import Redactor
from workers.settings import ProviderSettings

log = structlog.get_logger()

_VENDOR_HOSTS = ("api.anthropic.com", "api.openai.com")
_EVERY_SECONDS = 6 * 3600
_RETRY_SECONDS = 600
_PAGE_SECONDS = 20
_MAX_PAGES = 10
_MAX_NAME = 300


class UnlistedError(Exception):
    """The provider gave no list that can be read."""


def sdk_notices(provider: ProviderSettings) -> dict[str, Notice]:
    """Only Anthropic's SDK has a table. Another vendor that serves its models keeps dates of its own."""
    if provider.kind != "anthropic" or provider.list_provider not in (None, "anthropic"):
        return {}
    from anthropic.resources import messages

    table: Mapping[str, str] = getattr(messages, "DEPRECATED_MODELS", {})
    return {
        name: Notice(state="deprecated", retires_on=_written_date(words)) for name, words in table.items()
    }


def is_listed(provider: ProviderSettings) -> bool:
    if provider.list_models is None:
        return httpx2.URL(provider.base_url).host in _VENDOR_HOSTS
    return provider.list_models


@contextmanager
def following_lists(engine: sa.Engine, providers: Mapping[str, ProviderSettings]) -> Iterator[None]:
    """Keep the stored lists fresh, from threads that nothing waits for."""
    leaving = threading.Event()
    for name, provider in providers.items():
        if is_listed(provider):
            arguments = (engine, name, provider, leaving)
            threading.Thread(target=_follow, args=arguments, name=f"list {name}", daemon=True).start()
    try:
        yield
    finally:
        leaving.set()


def _follow(engine: sa.Engine, name: str, provider: ProviderSettings, leaving: threading.Event) -> None:
    pause = 0
    while not leaving.wait(pause):
        pause = _RETRY_SECONDS
        try:
            notices = fetch_list(provider)
            with brief(engine) as db:
                store_list(db, name, notices)
            pause = _EVERY_SECONDS
        except UnlistedError as error:
            log.warning("a provider's models could not be listed", provider=name, cause=str(error))
        except OUTAGES as error:
            log.warning(describe_outage(error))


def fetch_list(provider: ProviderSettings) -> dict[str, Notice]:
    """Not through an SDK, which would add headers from the environment that are meant for another server."""
    key, secret_headers = provider.read_credentials()
    redactor = Redactor(key, *secret_headers.values())
    query: dict[str, Any] = {}
    if provider.kind == "anthropic":
        path, headers = "v1/models", {"anthropic-version": "2023-06-01"} | ({"X-Api-Key": key} if key else {})
        # Retired models are left out unless they are asked for.
        query = {"limit": 1000, "lifecycle[]": ["active", "deprecated", "retired"]}
    else:
        path, headers = "models", {"Authorization": f"Bearer {key}"} if key else {}
    is_local = httpx2.URL(provider.base_url).host in ("localhost", "127.0.0.1", "::1")
    entries: list[Any] = []
    try:
        with httpx2.Client(
            base_url=provider.base_url, headers=headers, timeout=_PAGE_SECONDS, trust_env=not is_local
        ) as http:
            http.headers.update(provider.headers | secret_headers)
            for _ in range(_MAX_PAGES):
                page = _page(http, path, query)
                entries += redactor.document(page["data"])
                if not (page.get("has_more") and isinstance(page.get("last_id"), str)):
                    break
                query["after_id"] = page["last_id"]
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, RecursionError) as error:
        raise UnlistedError(redactor.fault(str(error) or type(error).__name__)) from None
    return {entry["id"]: notice for entry in entries if (notice := _notice(entry))}


def _page(http: httpx2.Client, path: str, query: Mapping[str, Any]) -> dict[str, Any]:
    deadline, body = time.monotonic() + _PAGE_SECONDS, bytearray()
    with http.stream("GET", path, params=query) as response:
        if not response.is_success:
            raise ValueError(f"HTTP {response.status_code}")
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > MAX_RESPONSE_BYTES or time.monotonic() > deadline:
                raise ValueError("the answer is too large or too slow")
    page = load_json(bytes(body))
    if not isinstance(page, dict) or not isinstance(page.get("data"), list):
        raise ValueError("the answer is not a list of models")
    return page


def _notice(entry: Any) -> Notice | None:
    name = entry.get("id") if isinstance(entry, dict) else None
    if not isinstance(name, str) or not name.isprintable() or len(name) > _MAX_NAME:
        return None
    # A model with neither field still gets a notice, which takes the place of a date that was withdrawn.
    state, retires_on = entry.get("lifecycle"), None
    with suppress(TypeError, ValueError):
        retires_on = datetime.fromisoformat(entry.get("retires_at") or entry.get("shutdown_date")).date()
    return Notice(state=state if state in get_args(State) else None, retires_on=retires_on)


def _written_date(words: str) -> date | None:
    """As in "January 22nd, 2027"."""
    with suppress(ValueError):
        return date(*time.strptime(re.sub(r"(?<=\d)(st|nd|rd|th)", "", words), "%B %d, %Y")[:3])
    return None
