"""OpenAI's Embeddings. Vectors are large, so a reply holds just their cosines unless a program needs them."""

import base64
import math
import struct
from typing import Any

from pydantic import BaseModel, Field, StrictFloat, ValidationError

from orchestrator.calls.messages import Message, Reply, Request, Usage
from orchestrator.text import dump_json
from workers.providers.replies import Count


class _Embedding(BaseModel):
    index: int | None = None
    embedding: list[StrictFloat] = Field(min_length=1)


class _Embeddings(BaseModel):
    data: list[_Embedding]
    usage: Any = None
    model: str | None = None


class _Counts(BaseModel):
    prompt_tokens: Count | None = None
    total_tokens: Count | None = None


def texts_to_embed(request: Request) -> list[str]:
    """Servers reject a blank text, which would turn a blank output from a failure into an error."""
    return [each.content for each in request.messages if request.options.vectors or each.content.strip()]


def reply_without_texts(request: Request) -> Reply:
    return Reply(message=_cosines(request, []), usage=Usage())


def reply_of(document: object, request: Request) -> Reply:
    """Raises ValueError unless there is one usable vector for each text."""
    answer = _Embeddings.model_validate(document)
    placed = {at if each.index is None else each.index: each.embedding for at, each in enumerate(answer.data)}
    count = len(texts_to_embed(request))
    if len(answer.data) != count or sorted(placed) != list(range(count)):
        raise ValueError("the vectors do not match the texts")
    vectors = [placed[at] for at in range(count)]
    if request.options.vectors:
        message = Message(role="assistant", content=dump_json([_packed(vector) for vector in vectors]))
    else:
        message = _cosines(request, [_unit(vector) for vector in vectors])
    return Reply(message=message, usage=_usage(answer.usage), served_model=answer.model)


def unpacked(vector: str) -> list[float]:
    return [part for (part,) in struct.iter_unpack("<f", base64.b64decode(vector))]


def _packed(vector: list[float]) -> str:
    try:
        return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
    except OverflowError:
        raise ValueError("a vector does not fit float32") from None


def _unit(vector: list[float]) -> list[float]:
    length = math.hypot(*vector)
    if not 0 < length < math.inf:
        raise ValueError("a vector has no direction")
    return [part / length for part in vector]


def _cosines(request: Request, vectors: list[list[float]]) -> Message:
    unplaced = iter(vectors)
    first, *rest = (next(unplaced) if message.content.strip() else None for message in request.messages)
    cosines = [_cosine(first, other) if first and other else 0.0 for other in rest]
    return Message(role="assistant", content=dump_json(cosines))


def _cosine(one: list[float], other: list[float]) -> float:
    return max(-1.0, min(1.0, math.fsum(a * b for a, b in zip(one, other, strict=True))))


def _usage(reported: object) -> Usage | None:
    try:
        counts = _Counts.model_validate(reported)
    except ValidationError:
        return None
    # Some hosts give only the total. One that does not count gives zeros.
    tokens = max(counts.prompt_tokens or 0, counts.total_tokens or 0)
    return Usage(input=tokens) if tokens else None
