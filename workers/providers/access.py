"""How a request proves who sent it: with a key, a fetched token, or AWS's signature."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import httpx2

from orchestrator.errors import BadInputError
from workers.interrupt import Interrupt
from workers.providers import identities
from workers.providers.redaction import Redactor
from workers.providers.renewal import Renewed, describe
from workers.settings import ProviderSettings

Authorize = Callable[[httpx2.Request], None]

_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
_FOUNDRY_SCOPE = "https://ai.azure.com/.default"


class Access:
    def __init__(self, settings: ProviderSettings) -> None:
        key, secret_headers = settings.read_credentials()
        self.redactor = Redactor(
            key, *secret_headers.values(), signs=settings.kind == "bedrock" and key is None
        )
        self.headers = settings.headers | secret_headers
        """The operator's own, for every request."""
        # A proxy may want a header of the operator's in the place of the key's.
        taken = {name.lower() for name in self.headers}
        of_key = _key_headers(settings, key) if key else {}
        self._by_key = partial(
            _add, {name: value for name, value in of_key.items() if name.lower() not in taken}
        )
        self._renewed: Renewed[Authorize] | None = None
        if settings.identity is not None:
            try:
                self._renewed = Renewed(self._fetcher(settings), settings.timeout_seconds)
            except BadInputError:
                raise
            except Exception as error:
                message = f"a provider of kind {settings.kind} has no usable identity: {describe(error)}"
                raise BadInputError.at(message, field="providers") from None

    def authorizer(self, interrupt: Interrupt) -> Authorize:
        """Raises `CallError`, never billed, if a credential cannot be had."""
        return self._renewed.get(interrupt) if self._renewed else self._by_key

    def _fetcher(self, settings: ProviderSettings) -> Callable[[], Authorize]:
        machine, region = settings.identity == "machine", settings.region or ""
        if settings.kind == "bedrock":
            keys = identities.aws(region, machine=machine)
            return lambda: self._signing(keys(), region)
        if settings.kind == "azure":
            token = identities.azure(
                _FOUNDRY_SCOPE if settings.wire == "messages" else _AZURE_SCOPE, machine=machine
            )
        else:
            token = identities.google(machine=machine)
        return lambda: self._bearing(token())

    def _bearing(self, token: str) -> Authorize:
        self.redactor.learn(token)
        return partial(_add, {"Authorization": f"Bearer {token}"})

    def _signing(self, keys: Any, region: str) -> Authorize:
        self.redactor.learn(keys.access_key, keys.secret_key, keys.token)
        signer = identities.library("botocore.auth", "bedrock").SigV4Auth(keys, "bedrock", region)
        signable = identities.library("botocore.awsrequest", "bedrock").AWSRequest

        def sign(request: httpx2.Request) -> None:
            # A proxy may strip the headers that attribute spend, so those are not signed.
            signed = {name: request.headers[name] for name in ("host", "content-type")}
            copy = signable(method=request.method, url=str(request.url), headers=signed, data=request.read())
            signer.add_auth(copy)
            request.headers.update(dict(copy.headers))

        return sign


def _key_headers(settings: ProviderSettings, key: str) -> dict[str, str]:
    if settings.kind == "azure":
        return {"api-key": key} | ({"X-Api-Key": key} if settings.wire == "messages" else {})
    return {"X-Api-Key": key} if settings.kind == "anthropic" else {"Authorization": f"Bearer {key}"}


def _add(headers: Mapping[str, str], request: httpx2.Request) -> None:
    request.headers.update(headers)
