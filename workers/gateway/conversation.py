"""What one step has sent so far, so that a request is hashed, stored and bounded by what is new in it."""

from collections import Counter
from dataclasses import dataclass, replace

from pydantic import JsonValue

from orchestrator.calls.messages import Message, Options, Reply, Request, Usage
from orchestrator.providers.image_tokens import most_tokens
from orchestrator.providers.prices import Price
from orchestrator.text import digest, dump_json
from workers.providers.replies import arguments_object

# No tokenizer makes more than a token of a byte. These cover what a provider adds around the bytes:
# a chat template with its default system prompt, role markers, and the preambles for tools and schemas.
_REQUEST_FRAMING = 128
_MESSAGE_FRAMING = 16
_TOOLS_FRAMING = 1000
_NO_OPTIONS = Options()


@dataclass(frozen=True)
class Prepared:
    request: Request
    hashes: list[str]
    """Of the tools and schema, and then of each longer prefix of the messages."""
    occurrence: int
    base_id: int | None
    kept: int
    input_bound: int
    """The most tokens that the provider can count in this request."""

    @property
    def hash(self) -> str:
        return self.hashes[-1]

    @property
    def added(self) -> str:
        new = self.request.messages[self.kept :]
        return "[" + ",".join(message.model_dump_json(exclude_defaults=True) for message in new) + "]"

    @property
    def head(self) -> str | None:
        if self.base_id is not None:
            return None
        return self.request.model_dump_json(exclude={"messages"}, exclude_defaults=True)

    def after(self, failed_call_id: int) -> "Prepared":
        """The same request for another try, which stores none of its messages again."""
        return replace(self, base_id=failed_call_id, kept=len(self.request.messages))


class Conversation:
    def __init__(self) -> None:
        self._last: tuple[Prepared, int, Reply] | None = None
        self._answered: Counter[str] = Counter()
        self._reasoning: dict[str, dict[str, JsonValue]] = {}

    def prepare(self, request: Request, price: Price | None = None) -> Prepared:
        if self._reasoning:
            restored = (self._restored(request.messages, at) for at in range(len(request.messages)))
            request = request.model_copy(update={"messages": tuple(restored)})
        base_id, kept, hashes, bound = None, 0, [], None
        if self._last and _same_head(request, self._last[0].request):
            last, base_id, reply = self._last
            kept = _shared((*last.request.messages, reply.message), request.messages)
            hashes = last.hashes[: kept + 1]
            if reply.usage and kept >= len(last.request.messages):
                bound = _continued_bound(request, len(last.request.messages), kept, reply.usage, price)
        hashes = hashes or [digest(_head(request), ordered=True)]
        for message in request.messages[len(hashes) - 1 :]:
            hashes.append(_chain(hashes[-1], message))
        bound = _fresh_bound(request, price) if bound is None else bound
        return Prepared(request, hashes, self._answered[hashes[-1]], base_id, kept, bound)

    def answered(self, prepared: Prepared, call_id: int, reply: Reply) -> None:
        self._last = (prepared, call_id, reply)
        self._answered[prepared.hash] += 1
        if reply.message.native:
            asked = prepared.request.messages
            self._reasoning[_place(asked, len(asked), reply.message)] = reply.message.native
            if reply.message.tool_calls:
                self._reasoning.setdefault(_turn(reply.message), reply.message.native)

    def _restored(self, messages: tuple[Message, ...], at: int) -> Message:
        """A model needs its reasoning back in every turn, which a program on another wire lacks."""
        message = messages[at]
        if message.role != "assistant" or message.native:
            return message
        native = self._reasoning.get(_place(messages, at, message)) or self._reasoning.get(_turn(message))
        return message.model_copy(update={"native": native}) if native else message


def _turn(message: Message) -> str:
    """Some servers use one id in every turn, and a program may write the arguments out anew."""
    calls = [[call.id, call.name, arguments_object(call.arguments)] for call in message.tool_calls]
    return digest([message.content, calls])


def _place(messages: tuple[Message, ...], at: int, reply: Message) -> str:
    """A model may say the same words twice, so they are known by where it said them."""
    return digest([at, messages[at - 1].content if at else None, _turn(reply)])


def _same_head(one: Request, other: Request) -> bool:
    return all(
        getattr(one, name) == getattr(other, name) for name in Request.model_fields if name != "messages"
    )


def _shared(earlier: tuple[Message, ...], later: tuple[Message, ...]) -> int:
    pairs = enumerate(zip(earlier, later, strict=False))
    return next(
        (at for at, (old, new) in pairs if old is not new and old != new), min(len(earlier), len(later))
    )


def _head(request: Request) -> object:
    tools = [
        [tool.name, tool.description, tool.parameters, *(["strict"] if tool.strict else [])]
        for tool in request.tools
    ]
    options = request.options.model_dump(exclude_defaults=True)
    return [
        tools,
        request.output_schema,
        *(["embed"] if request.embed else []),
        *([options] if options else []),
    ]


def _chain(previous: str, message: Message) -> str:
    """Recordings hold these hashes, so what goes into one is spelled out here and must not change."""
    tool_calls = [[call.id, call.name, call.arguments] for call in message.tool_calls]
    files = [file.hash + (file.detail or "") for file in message.attachments]
    name = [{"name": message.name}] if message.name else []
    return digest([previous, message.role, message.content, tool_calls, message.tool_call_id, *files, *name])


def _fresh_bound(request: Request, price: Price | None) -> int:
    bound = _REQUEST_FRAMING + sum(_message_bound(message, price) for message in request.messages)
    if request.tools or request.output_schema or request.options != _NO_OPTIONS:
        bound += _TOOLS_FRAMING + len(dump_json(_head(request)).encode())
    return bound


def _continued_bound(request: Request, counted: int, kept: int, usage: Usage, price: Price | None) -> int:
    """The provider has reported the tokens of the first `counted` messages."""
    new = [_message_bound(message, price) for message in request.messages[counted:]]
    if kept > counted:
        # A reply that goes back can bring all of its reasoning with it, of which we see only a summary.
        new[0] = max(new[0], usage.output + _MESSAGE_FRAMING)
    return usage.prompt + _MESSAGE_FRAMING + sum(new)


def _message_bound(message: Message, price: Price | None) -> int:
    size = len(message.model_dump_json(exclude_defaults=True).encode())
    files = sum(most_tokens(file, price) for file in message.attachments)
    return size + files + _MESSAGE_FRAMING * (1 + len(message.tool_calls))
