"""Sending alerts to the operator's webhooks, signed as the Standard Webhooks specification says."""

import base64
import hmac
import html
import time
from functools import partial

import httpx2
import sqlalchemy as sa
import structlog

from orchestrator.alerts import outbox, wording
from orchestrator.alerts.links import pages_of
from orchestrator.alerts.views import Alert
from orchestrator.database.engine import brief
from orchestrator.text import dump_json
from workers.duties import Duty
from workers.webhooks_settings import Alerting, Webhook

log = structlog.get_logger()

_TIMEOUT_SECONDS = 10
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


def duties(alerting: Alerting) -> list[Duty]:
    """One for each webhook, so that one which hangs holds up no other."""
    return [Duty(f"webhook {name}", partial(deliver, alerting, name)) for name in alerting.webhooks]


def deliver(alerting: Alerting, name: str, engine: sa.Engine) -> None:
    with brief(engine) as db:
        outbox.address(
            db, lambda alert: [each for each, hook in alerting.webhooks.items() if hook.wants(alert)]
        )
    while True:
        with brief(engine) as db:
            parcel = outbox.claim(db, name)
        if parcel is None:
            return
        if fault := _send(alerting.webhooks[name], parcel, alerting.public_url):
            log.warning("a webhook failed", webhook=name, attempt=parcel.attempt, cause=fault)
        with brief(engine) as db:
            outbox.settle(db, parcel, fault)


def _send(hook: Webhook, parcel: outbox.Parcel, public_url: str | None) -> str | None:
    """The fault, in our own words: an error's or a reply's may repeat the URL, which can be a secret."""
    render = _slack if hook.format == "slack" else _json
    body = dump_json(render(parcel.alert, _links(parcel.alert, public_url))).encode()
    headers = {"Content-Type": "application/json", "User-Agent": "trialyard"}
    if secret := hook.read_secret():
        headers |= _signature(secret, f"event_{parcel.event_id}", body)
    url = httpx2.URL(hook.read_url())
    try:
        with (
            httpx2.Client(timeout=_TIMEOUT_SECONDS, trust_env=url.host not in _LOOPBACK) as http,
            http.stream("POST", url, content=body, headers=headers) as response,
        ):
            return None if response.is_success else f"HTTP {response.status_code}"
    except httpx2.HTTPError as error:
        return type(error).__name__


def _signature(secret: bytes, message_id: str, body: bytes) -> dict[str, str]:
    sent_at = str(int(time.time()))
    mac = hmac.digest(secret, f"{message_id}.{sent_at}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": sent_at,
        "webhook-signature": f"v1,{base64.b64encode(mac).decode()}",
    }


def _links(alert: Alert, public_url: str | None) -> dict[str, str]:
    return {name: public_url.rstrip("/") + page for name, page in pages_of(alert).items() if public_url}


def _json(alert: Alert, links: dict[str, str]) -> dict[str, object]:
    return {"type": f"alert.{alert.state}", "alert": alert.model_dump(mode="json"), "links": links}


def _slack(alert: Alert, links: dict[str, str]) -> dict[str, object]:
    """Names come from users, so they go in as plain text, where nothing is a link or a mention."""
    title = f"{alert.state.capitalize()}: {alert.kind} alert {alert.id} for {alert.project}/{alert.subject}"
    lines = [alert.resolution or "", f"It was: {alert.summary}"]
    if alert.state == "firing":
        lines = [alert.summary, *(f"{label}: {text}" for label, text in wording.details(alert))]
    blocks = [_section("plain_text", line) for line in (title, *lines)]
    if links:
        blocks.append(_section("mrkdwn", "  ".join(f"<{url}|{name}>" for name, url in links.items())))
    return {"text": _escaped(f"{title}. {lines[0]}"), "mrkdwn": False, "blocks": blocks}


def _section(kind: str, text: str) -> dict[str, object]:
    return {
        "type": "section",
        "text": {"type": kind, "text": _escaped(text) if kind == "plain_text" else text},
    }


def _escaped(text: str) -> str:
    """And within Slack's 3,000 characters for a section."""
    return html.escape(text, quote=False)[:3000]
