"""Reading a service's reply. Only a whole reply that reports no fault is the agent's answer."""

from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from pydantic import JsonValue

from orchestrator.grading.states import State
from orchestrator.trials.record import ToolUse
from workers.blame import CallError, Ending
from workers.targets import streams
from workers.targets.faults import closing_error
from workers.targets.line import Received, Target
from workers.targets.settings import ReplyShape
from workers.targets.shapes import as_text, cost_in, found_at, last_at
from workers.targets.streams import Event
from workers.targets.tool_calls import tool_uses

# After these, it is the agent's own doing that it has no words.
_WORDLESS_FINISHES = ("length", "max_tokens", "content_filter", "refusal", "tool_calls", "tool_use")


@dataclass(frozen=True)
class Said:
    text: str
    output: JsonValue
    uses: list[ToolUse]
    ended: bool
    cost: Decimal | None
    version: str | None
    conversation: JsonValue


def read_reply(target: Target, received: Received) -> Said:
    """Raises CallError for whatever is not the agent's answer."""
    shape, events = target.settings.reply, _events(target, received)
    _require_no_error(
        target, events, [at for at in (shape.text, shape.output) if at is not None], shape.error
    )
    if streams.is_stream(received.content_type) and (sign := _sign_of_a_cut(shape, events, received)):
        raise CallError(Ending.CUT_OFF, f"its stream was closed {sign}", billed=True)
    documents = streams.documents_of(events)
    texts, outputs = found_at(shape.text, documents), found_at(shape.output, documents)
    try:
        uses = tool_uses(shape.tool_calls, documents)
    except ValueError as error:
        raise _unreadable(target, str(error), received) from None
    ended = last_at(shape.ended, documents) is True
    # A stream has no event for words that were never said.
    if not (texts or outputs or (uses and streams.is_stream(received.content_type))):
        raise _unreadable(target, f"its reply has nothing at {shape.output or shape.text!r}", received)
    if all(value is None for value in texts + outputs) and not (uses or ended or _explains_silence(events)):
        raise _unreadable(target, f"its reply is null at {shape.output or shape.text!r}", received)
    # A stream can carry a credential in pieces.
    text = str(target.clean("".join(map(as_text, texts or outputs))))
    spoken = texts[0] if len(texts) == 1 else text
    return Said(
        text=text,
        output=last_at(shape.output, documents) if shape.output else spoken,
        uses=[use.model_copy(update={"arguments": target.clean(use.arguments)}) for use in uses],
        ended=ended,
        cost=cost_in(last_at(shape.cost_usd, documents)),
        version=as_text(last_at(shape.version, documents)) or None,
        conversation=last_at(shape.conversation, documents),
    )


def read_reset(target: Target, received: Received) -> JsonValue:
    """Gives the service's id for the conversation, if there is one. Otherwise the reply need not be JSON."""
    shape = target.settings.reply
    events: list[Event] = []
    if shape.conversation and received.body.strip():
        events = _events(target, received)
    else:
        with suppress(CallError):
            events = _events(target, received)
    # The hook may echo the state, so only the plainest key is taken for a fault.
    _require_no_error(target, events, [], shape.error or "/error")
    return last_at(shape.conversation, streams.documents_of(events))


def read_state(target: Target, received: Received, at: str) -> State:
    events = _events(target, received)
    _require_no_error(target, events, [at], target.settings.reply.error)
    if not isinstance(state := last_at(at, streams.documents_of(events)), dict):
        raise _unreadable(target, f"its reply has no object at {at!r}", received)
    return state


def _events(target: Target, received: Received) -> list[Event]:
    with suppress(ValueError):
        events = streams.events_in(received.body, received.content_type)
        return [Event(target.clean(each.data), each.name, each.has_data) for each in events]
    raise _unreadable(target, "its reply is not JSON", received)


def _require_no_error(target: Target, events: list[Event], answers: list[str], error_at: str | None) -> None:
    if error := closing_error(events, answers, error_at):
        said = f"its reply ends in an error: {as_text(error)}"
        raise CallError(Ending.UNKNOWN, target.fault(said), billed=True)


def _sign_of_a_cut(shape: ReplyShape, events: list[Event], received: Received) -> str | None:
    if shape.stream_end is not None:
        return None if shape.stream_end.encode() in received.body else f"before {shape.stream_end!r}"
    advice = "if it ends in a way of its own, set reply.stream_end"
    rest = streams.after_last_end(events)
    if any(event.promises_more(shape.ended) for event in rest):
        return f"before the event that ends it; {advice}"
    if received.framed or _has_totals(shape, events):
        return None
    if len(rest) == len(events) or any(found_at(shape.text, streams.documents_of(rest))):
        return f"with nothing to show that it was whole, such as `data: [DONE]`; {advice}"
    return None


def _has_totals(shape: ReplyShape, events: list[Event]) -> bool:
    """Says whether the last event alone has what a service knows only once it has finished."""
    last, earlier = streams.documents_of(events[-1:]), streams.documents_of(events[:-1])
    return last_at(shape.ended, last) is True or any(
        last_at(at, last) is not None and last_at(at, earlier) is None
        for at in (shape.cost_usd, shape.output)
    )


def _explains_silence(events: list[Event]) -> bool:
    refusals = found_at("/choices/*/*/refusal", streams.documents_of(events))
    return any(refusals) or any(why in _WORDLESS_FINISHES for each in events for why in each.finish_reasons)


def _unreadable(target: Target, how: str, received: Received) -> CallError:
    said = f"{how}: {received.body.decode(errors='replace')}"
    return CallError(Ending.UNKNOWN, target.fault(said), billed=True)
