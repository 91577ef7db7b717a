"""OpenAI's Embeddings, as a program speaks it."""

from functools import partial

from orchestrator.calls.messages import Message, Options, Reply, Request
from orchestrator.text import load_json
from workers.providers.embeddings import unpacked
from workers.serving import exchange
from workers.serving.exchange import Incoming, Served
from workers.serving.fields import Fields


def read(body: Fields, model: str) -> Incoming:
    body.skip("user")
    texts = body.need("input", list) if body.holds("input", list) else [body.need("input", str)]
    if not all(isinstance(text, str) for text in texts):
        advice = "send text (in LangChain, check_embedding_ctx_length=False)"
        body.refuse("input", f"token ids belong to one model and cannot be carried; {advice}")
    if not texts or not all(texts):
        body.malformed("input", "must not be empty, or hold an empty text")
    dimensions = body.get("dimensions", int)
    if dimensions is not None and dimensions < 1:
        body.malformed("dimensions", "must be at least 1")
    request = Request(
        messages=tuple(Message(role="user", content=text) for text in texts),
        embed=True,
        options=Options(vectors=True, dimensions=dimensions),
    )
    packed = body.only("encoding_format", "float", "base64") == "base64"
    return Incoming(model, request, {}, partial(_render, model, packed))


def _render(model: str, packed: bool, reply: Reply) -> Served:
    if reply.stop == "context":
        return exchange.openai_overflow()
    try:
        vectors = [each if packed else unpacked(each) for each in load_json(reply.message.content)]
    except (ValueError, TypeError):
        return exchange.openai_error(400, f"the model gave no vectors; it stopped with {reply.stop!r}")
    tokens = reply.usage.prompt if reply.usage else 0
    return exchange.whole(
        {
            "object": "list",
            "data": [
                {"object": "embedding", "index": at, "embedding": each} for at, each in enumerate(vectors)
            ],
            "model": reply.served_model or model,
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
        }
    )
