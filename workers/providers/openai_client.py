"""A server that speaks OpenAI's APIs, and the choice between Chat Completions and Responses."""

import re
from collections.abc import Callable
from typing import Any

import httpx2
import openai

from orchestrator.calls.messages import Message, Reply, Usage
from orchestrator.providers.kinds import LEAST_RESPONSES_LIMIT, Api, needs_chat
from orchestrator.providers.price_list import list_provider_at
from workers.blame import CallError, Ending
from workers.providers import chat_completions, embeddings, responses
from workers.providers.access import Access
from workers.providers.connections import Connections
from workers.providers.error_responses import document_of, read_reply
from workers.providers.provider import Call
from workers.settings import ProviderSettings

_OWN_HOSTS = ("openai", "azure")
_WANTS_RESPONSES = re.compile(r"(use|only supported in|only in) (the )?/?v1/responses", re.IGNORECASE)
_WANTS_CHAT = re.compile(
    r"not supported (with|in|by|for) (the )?responses api|responses api is enabled only|model not supported"
    r"|operation is unsupported",
    re.IGNORECASE,
)


class OpenAiClient:
    def __init__(self, settings: ProviderSettings) -> None:
        address = list_provider_at(settings.base_url)
        host = "azure" if settings.kind == "azure" else address
        self._settings = settings
        # Azure's dated API has Responses only in some of its versions.
        self._usual_api: Api = "responses" if address in _OWN_HOSTS and not settings.api_version else "chat"
        self._api_of: dict[str, Api] = {}
        # A server that ignores the newer field writes without limit. One that rejects the older says so.
        usual_field = "max_completion_tokens" if host in _OWN_HOSTS else "max_tokens"
        self._limit_field = settings.output_limit_field or usual_field
        self._limit_field_of: dict[str, str] = {}
        self._without_reasoning: set[str] = set()
        # An unknown host may be a proxy for OpenAI. Some of the other vendors reject the field.
        self._send_store = host in (*_OWN_HOSTS, None) if settings.send_store is None else settings.send_store
        # Left out, the tier is the project's own default, which can cost twice the listed price or more.
        self._tier: dict[str, object] = {"service_tier": "default"} if host == "openai" else {}
        access = Access(settings)
        self._redactor = access.redactor
        self._connections = Connections(settings, self._open_sdk, openai.OpenAIError, access)

    def send(self, call: Call) -> Reply:
        if call.request.embed:
            return self._embed(call)
        return self._respond(call) if self._api_for(call) == "responses" else self._chat(call)

    def close(self) -> None:
        self._connections.close()

    def _api_for(self, call: Call) -> Api:
        if self._settings.api:
            return self._settings.api
        if needs_chat(call.settings):
            return "chat"
        return self._api_of.get(call.settings.name) or call.traits.api or self._usual_api

    def _chat(self, call: Call) -> Reply:
        name = call.settings.name
        limit_field = self._limit_field_of.get(name, self._limit_field)
        body = chat_completions.body_of(call) | self._tier | {limit_field: call.max_tokens}
        if self._send_store:
            body["store"] = False
        response = self._connections.post("/chat/completions", body, call.headers, call.interrupt)
        refusal = response.text if response.status_code in (400, 404) else ""
        wants_newer = "Use 'max_completion_tokens' instead" in refusal
        if wants_newer and limit_field == "max_tokens" and not self._settings.output_limit_field:
            self._limit_field_of[name] = "max_completion_tokens"
            raise _corrected(response, "takes max_completion_tokens")
        if _WANTS_RESPONSES.search(refusal) and self._move(call, "responses"):
            raise _corrected(response, "needs the responses API")
        return self._read(response, call, lambda got: chat_completions.reply_of(got, call.request))

    def _respond(self, call: Call) -> Reply:
        name = call.settings.name
        if call.max_tokens < min(LEAST_RESPONSES_LIMIT, call.settings.max_tokens):
            # The server would reject this limit, and a trial that met its cost cap would end as an error.
            return Reply(message=Message(role="assistant"), stop="length", usage=Usage())
        body = responses.body_of(call) | self._tier
        if call.traits.reasons is not False and name not in self._without_reasoning:
            body["include"] = ["reasoning.encrypted_content"]
        response = self._connections.post("/responses", body, call.headers, call.interrupt)
        refusal = response.text if response.status_code == 400 else ""
        if "include" in body and "Encrypted content is not supported" in refusal:
            self._without_reasoning.add(name)
            raise _corrected(response, "has no reasoning to include")
        if (_lacks_the_path(response) or _WANTS_CHAT.search(refusal)) and self._move(call, "chat"):
            raise _corrected(response, "is not served on the responses API")
        return self._read(response, call, lambda got: responses.reply_of(got, call.request))

    def _move(self, call: Call, api: Api) -> bool:
        """A proxy or a deployment can hide which model it serves. A model moves only once."""
        is_free = self._settings.api is None and not needs_chat(call.settings)
        return is_free and self._api_of.setdefault(call.settings.name, api) == api

    def _embed(self, call: Call) -> Reply:
        request = call.request
        texts = embeddings.texts_to_embed(request)
        if not texts:
            return embeddings.reply_without_texts(request)
        body: dict[str, object] = {"model": call.settings.name, "input": texts}
        if request.options.dimensions is not None:
            body["dimensions"] = request.options.dimensions
        response = self._connections.post("/embeddings", body, call.headers, call.interrupt)
        return self._read(response, call, lambda got: embeddings.reply_of(got, request))

    def _read(self, response: httpx2.Response, call: Call, reply_of: Callable[[Any], Reply]) -> Reply:
        max_tokens = 0 if call.request.embed else call.max_tokens
        document = document_of(response)
        return read_reply(response, document, self._redactor, max_tokens, reply_of, chat_completions.usage_of)

    def _open_sdk(self, http: httpx2.Client) -> openai.OpenAI:
        # Without some key the SDK looks for one in the environment. The connection sends the real one.
        shared: dict[str, Any] = {
            "api_key": "unused",
            "max_retries": 0,
            "timeout": http.timeout,
            "http_client": http,
        }
        settings = self._settings
        if settings.kind != "azure":
            return openai.OpenAI(base_url=settings.base_url, **shared)
        if settings.api_version is None:
            return openai.OpenAI(base_url=f"{settings.azure_endpoint}/openai/v1", **shared)
        return openai.AzureOpenAI(
            base_url=f"{settings.azure_endpoint}/openai", api_version=settings.api_version, **shared
        )


def _lacks_the_path(response: httpx2.Response) -> bool:
    if response.status_code != 404:
        return response.status_code in (405, 501)
    return not re.search("model|deployment", response.text, re.IGNORECASE)


def _corrected(response: httpx2.Response, how: str) -> CallError:
    return CallError(Ending.CORRECTED, f"HTTP {response.status_code}: this model {how}", retry_after=0)
