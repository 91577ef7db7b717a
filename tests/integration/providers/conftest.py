import importlib
import os
from contextlib import contextmanager

import pytest

from orchestrator.calls.messages import Message, Options, Request
from orchestrator.providers.model_settings import ModelSettings
from tests.model_server import ModelServer
from workers.blame import CallError, Ending
from workers.interrupt import Interrupt
from workers.providers.registry import open_provider
from workers.settings import ProviderSettings

KEY = "sk-test/0123456789abcdef"

_NEEDS = {
    "responses": {"kind": "openai", "api": "responses"},
    "azure-dated": {"kind": "azure", "api_version": "2024-10-21"},
    "azure-responses": {"kind": "azure", "api": "responses"},
    "azure-messages": {"kind": "azure", "api": "messages"},
    "bedrock": {"region": "eu-west-1"},
    "vertex": {"region": "europe-west1", "project": "acme"},
}


def require_extra(name):
    return importlib.import_module(name) if os.environ.get("CI") else pytest.importorskip(name)


@contextmanager
def raising(action, match=None):
    """A call that ends so that the table of blame gives this action."""
    with pytest.raises(CallError, match=match) as raised:
        yield raised
    assert raised.value.rule.action == action


class Caller:
    """A provider of one kind, and the loopback server behind it."""

    def __init__(self, kind, server):
        self.kind = kind
        self.server = server
        self.provider = None
        self.name = "org/model"

    def open(self, url=None, **settings):
        self.close()
        base_url = (url or self.server.url) + (
            "/v1" if self.kind in ("openai", "responses", "vertex") else ""
        )
        given = {"kind": self.kind, "base_url": base_url, "api_key_env": "LOOPBACK_KEY"}
        given |= _NEEDS.get(self.kind, {}) | settings
        self.provider = open_provider(ProviderSettings(**given))

    def close(self):
        if self.provider is not None:
            self.provider.close()

    def ask(self, *messages, tools=(), schema=None, limit=100, headers=None, interrupt=None, **settings):
        options = settings.pop("options", Options())
        messages = messages or [Message(role="user", content="Hello")]
        return self.provider.complete(
            Request(messages=messages, tools=tools, output_schema=schema, options=options),
            ModelSettings(model=f"local/{self.name}", **settings),
            max_tokens=limit,
            headers=headers or {},
            interrupt=interrupt or Interrupt(),
        )

    def ask_again_if_corrected(self, *messages, **options):
        """As the gateway does, once a server has said how it wants the request."""
        for _ in range(3):
            try:
                return self.ask(*messages, **options)
            except CallError as error:
                if error.ending is not Ending.CORRECTED:
                    raise
        raise AssertionError("the corrections do not end")

    def get(self, answer, *messages, **options):
        self.server.handler = lambda seen: answer
        return self.ask(*messages, **options)

    @property
    def seen(self):
        return self.server.requests[-1]


@pytest.fixture(params=["openai", "anthropic"])
def kind(request):
    return request.param


@pytest.fixture
def model(kind, monkeypatch):
    monkeypatch.setenv("LOOPBACK_KEY", KEY)
    if kind == "bedrock":
        require_extra("botocore")
    with ModelServer() as server:
        caller = Caller(kind, server)
        caller.open()
        yield caller
        caller.close()
