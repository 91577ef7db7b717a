"""How a reply ended. The words are shared by every API, since proxies pass one vendor's on as another's."""

from orchestrator.calls.messages import Message, Stop, ToolCall, Usage

_WORDS: dict[Stop, tuple[str, ...]] = {
    "end": (
        *("stop", "end", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"),
        *("endoftext", "eot", "finish", "finished", "normal", "stop_word"),
        *("tool_calls", "tool_call", "tool_use", "function_call"),
    ),
    "pause": ("pause_turn",),
    "length": (
        *("length", "max_tokens", "max_output_tokens", "max_length", "token_limit"),
        *("reasoning_deadline_exceeded", "repetition"),
    ),
    "context": ("model_length", "model_context_window_exceeded", "context_length_exceeded"),
    "refusal": (
        *(
            "refusal",
            "content_filter",
            "content_filtered",
            "guardrail_intervened",
            "sensitive",
            "error_toxic",
        ),
        *("safety", "recitation", "blocklist", "prohibited_content", "spii", "image_safety", "model_armor"),
    ),
    "invalid": (
        *("schema_enforcement_failed", "function_call_filter", "malformed_function_call"),
        *("unexpected_tool_call", "malformed_tool_use", "malformed_model_output"),
    ),
}
_STOPS = {word: stop for stop, words in _WORDS.items() for word in words}


class UnknownEndingError(ValueError):
    """A reply that neither says nor shows that the model itself ended it."""


def stop_of(reason: str | None) -> Stop:
    """Gemini adds a detail after a colon, as in `content_filter: PROHIBITED_CONTENT`."""
    stop = _STOPS.get((reason or "").partition(":")[0].strip().lower())
    if stop is None:
        raise UnknownEndingError(f"the finish reason {reason!r}" if reason else "no finish reason")
    return stop


def usable_calls(stop: Stop, calls: tuple[ToolCall, ...]) -> tuple[ToolCall, ...]:
    """A withdrawn reply's calls must not run. Those of one that was cut stay, for the trial to fail on."""
    return calls if stop in ("end", "pause", "length") else ()


def settled(stop: Stop, message: Message, usage: Usage | None, *, reasoned: bool) -> Stop:
    """What a reply's content makes of its stop. Servers mix up `end` and `tool_calls`."""
    if stop != "end":
        return stop
    if message.tool_calls:
        return "tool_calls"
    if message.content.strip():
        return "end"
    if reasoned:
        return "length"
    if usage is None or not usage.output:
        raise UnknownEndingError("no text, and no tokens to show that the model wrote none")
    return "end"
