import anthropic
import httpx2
import openai
import pytest

from orchestrator.providers.model_settings import ModelSettings
from tests.integration.providers.conftest import model  # noqa: F401
from workers import serving
from workers.gateway.conversation import Conversation
from workers.interrupt import Interrupt


class Door:
    """Stock SDK clients whose calls are translated and sent on to a provider, as the gateway does it."""

    def __init__(self, caller, **job_settings):
        self.caller, self.job_settings = caller, job_settings
        self.conversation, self.incoming, self.prepared, self.calls = Conversation(), None, None, 0
        self.http = httpx2.Client(transport=httpx2.MockTransport(self._serve))
        given = {"api_key": "dummy", "http_client": self.http, "_strict_response_validation": True}
        self.openai = openai.OpenAI(base_url="http://127.0.0.1/v1", **given)
        self.azure = openai.AzureOpenAI(azure_endpoint="http://127.0.0.1", api_version="2024-10-21", **given)
        self.anthropic = anthropic.Anthropic(base_url="http://127.0.0.1", **given)

    def answers(self, *answers):
        waiting = iter(answers)
        self.caller.server.handler = lambda seen: next(waiting)

    @property
    def sent(self):
        return self.caller.seen.body

    def _serve(self, request):
        self.calls += 1
        path = request.url.raw_path.decode()
        try:
            self.incoming = serving.parse(path, request.headers, request.read())
        except serving.UntranslatableError as error:
            served = serving.refusal(path, 429, str(error))
        else:
            settings = ModelSettings(model="local/real", **self.incoming.settings | self.job_settings)
            self.prepared = self.conversation.prepare(self.incoming.request)
            reply = self.caller.provider.complete(
                self.prepared.request,
                settings,
                max_tokens=settings.max_tokens,
                headers={},
                interrupt=Interrupt(),
            )
            self.conversation.answered(self.prepared, self.calls, reply)
            served = self.incoming.render(reply)
        return httpx2.Response(
            served.status, headers={"content-type": served.content_type}, content=served.body
        )


@pytest.fixture(params=["openai", "anthropic", "responses"])
def kind(request):
    return request.param


@pytest.fixture
def door(model):  # noqa: F811
    door = Door(model)
    with door.http:
        yield door


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param
