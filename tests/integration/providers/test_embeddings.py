import json

import pytest

from orchestrator.calls.messages import Message, Request, Usage
from orchestrator.providers.model_settings import ModelSettings
from tests.integration.providers.conftest import KEY, raising
from tests.model_server import Drop, Raw
from workers.interrupt import Interrupt


@pytest.fixture
def kind():
    return "openai"


def embed(model, answer, texts=("one", "two")):
    model.server.handler = lambda seen: answer
    return model.provider.complete(
        Request(messages=tuple(Message(role="user", content=text) for text in texts), embed=True),
        ModelSettings(model="local/embedder", temperature=0),
        max_tokens=1,
        headers={"X-Trialyard-Step": "embeddings"},
        interrupt=Interrupt(),
    )


def listing(*indexed, **rest):
    return Raw(200, {"data": [{"index": at, "embedding": vector} for at, vector in indexed], **rest})


def test_a_reply_holds_the_cosine_of_the_first_text_with_each_other_one(model):
    reply = embed(model, [[3, 4], [6, 8], [4, -3], [-0.3, -0.4], [1, 0]], "abcde")
    assert json.loads(reply.message.content) == pytest.approx([1, 0, -1, 0.6])
    assert (reply.stop, reply.usage, reply.served_model) == ("end", Usage(input=5), "embedder")
    assert (model.seen.path, model.seen.step) == ("/v1/embeddings", "embeddings")
    assert model.seen.body == {"model": "embedder", "input": list("abcde")}
    assert model.seen.headers["authorization"] == f"Bearer {KEY}"


def test_vectors_are_placed_by_their_index(model):
    assert embed(model, listing((2, [0, 1]), (0, [1, 0]), (1, [1, 0])), "abc").message.content == "[1.0,0.0]"


def test_a_blank_text_is_not_sent_and_resembles_nothing(model):
    assert embed(model, [[1], [1]], ["a", " ", "b"]).message.content == "[0.0,1.0]"
    reply = embed(model, [], ["", ""])
    assert (reply.message.content, reply.usage) == ("[0.0]", Usage())
    assert [seen.texts for seen in model.server.requests] == [["a", "b"]]


@pytest.mark.parametrize(
    ("reported", "usage"), [({"total_tokens": 7}, Usage(input=7)), ({"prompt_tokens": 0}, None), (None, None)]
)
def test_usage_that_is_missing_or_zero_is_unknown(model, reported, usage):
    assert embed(model, listing((0, [1]), (1, [1]), usage=reported)).usage == usage


@pytest.mark.parametrize(
    ("answer", "fault", "billed"),
    [
        ([[1, 0]], "retry", True),
        ([[1, 0], [1]], "retry", True),
        ([[1, 0], [0, 0]], "retry", True),
        ([[1, 0], [None, 1]], "retry", True),
        (listing((0, [1]), (0, [1])), "retry", True),
        (Raw(200, "<html>"), "retry", True),
        (Drop(), "retry", True),
        (Raw(200, {"error": {"message": "Upstream is down"}}), "retry", False),
        (Raw(429), "retry", False),
        (Raw(400), "error", False),
        (Raw(401, f"Bad key {KEY}"), "stop", False),
    ],
)
def test_faults_are_classed_as_in_a_chat(model, answer, fault, billed):
    with raising(fault) as raised:
        embed(model, answer)
    assert raised.value.billed == billed
    assert KEY not in str(raised.value)


@pytest.mark.parametrize("kind", ["anthropic"])
def test_a_kind_without_embeddings_sends_nothing(model):
    with raising("error", match="has no embeddings"):
        embed(model, [])
    assert not model.server.requests
