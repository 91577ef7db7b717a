"""What the kinds of step share.

StepFailedError     the pipeline cannot get to its end, and the trial fails
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .environment import Environment
    from .wire import Wire

    Message = dict[str, Any]

_CHAT_ROLES = ("system", "user", "assistant")
_UNUSABLE_STOPS = {
    "refusal": ("refused", "the model refused"),
    "context": ("context_overflow", "the conversation does not fit the model's context window"),
    "invalid": ("invalid_output", "the model's reply does not follow its schema"),
}


class StepFailedError(Exception):
    def __init__(self, category: str, cause: str, output: str) -> None:
        super().__init__(cause)
        self.category = category
        self.cause = cause
        self.output = output


class Trial:
    def __init__(self, wire: Wire, request: dict[str, Any]) -> None:
        self.wire = wire
        self.input = request["input"]
        self.has_customer: bool = request["has_customer"]
        self.tools: list[dict[str, Any]] = request["tools"]
        self.ends_conversation: list[str] = request["ends_conversation"]
        self.environment: Environment | None = None


class Conversation:
    """One step's messages to and from its model. Each goes through the door once."""

    def __init__(
        self, wire: Wire, step: dict[str, Any], system: str | None, tools: list[dict[str, Any]]
    ) -> None:
        self._wire = wire
        self._step = step
        self._tools = tools
        self._sent = 0
        self._unsent: list[Message] = [{"role": "system", "content": system}] if system else []

    def add(self, *messages: Message) -> None:
        self._unsent += messages

    def call(self) -> tuple[Message, bool]:
        """The model's message, and whether it only paused."""
        reply = self._wire.ask(
            {
                "type": "call",
                "step": self._step["name"],
                "kept": self._sent,
                "added": self._unsent,
                "tools": None if self._sent else self._tools,
                "output_schema": self._step["output_schema"],
            }
        )
        message = reply["message"]
        if reply["stop"] in _UNUSABLE_STOPS:
            category, cause = _UNUSABLE_STOPS[reply["stop"]]
            raise StepFailedError(category, cause, message["content"])
        self._sent += len(self._unsent)
        self._unsent = [message]
        return message, reply["stop"] == "pause"


def messages_of(case_input: Any) -> list[Message]:
    if isinstance(case_input, str):
        return [{"role": "user", "content": case_input}]
    if isinstance(case_input, list) and case_input and all(map(_is_chat_message, case_input)):
        return [{"role": item["role"], "content": item["content"]} for item in case_input]
    import json

    return [{"role": "user", "content": json.dumps(case_input, ensure_ascii=False)}]


def output_of(step: dict[str, Any], reply: str) -> Any:
    if step["output_schema"] is None:
        return reply
    from .values import parse

    try:
        return parse(reply)
    except ValueError as error:
        raise StepFailedError("invalid_output", f"the reply is not JSON: {error}", reply) from None


def _is_chat_message(item: Any) -> bool:
    return isinstance(item, dict) and item.get("role") in _CHAT_ROLES and isinstance(item.get("content"), str)
