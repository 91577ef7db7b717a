"""What the kinds of step share.

StepFailedError     the pipeline cannot get to its end, and the trial fails
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .wire import Wire

    Message = dict[str, Any]

STOP = "###STOP###"
"""What the simulated customer writes to end the conversation."""
_CHAT_ROLES = ("system", "user", "assistant")


class StepFailedError(Exception):
    def __init__(self, category: str, cause: str) -> None:
        super().__init__(cause)
        self.category = category


class Trial:
    def __init__(self, wire: Wire, request: dict[str, Any]) -> None:
        self.wire = wire
        self.input = "" if request["input"] is None else request["input"]
        self.tools: list[dict[str, Any]] = request["tools"]
        self.customer_tools: list[dict[str, Any]] = request["customer_tools"]
        self.setup: list[dict[str, Any]] = request["setup"]
        self.ends_conversation: list[str] = request["ends_conversation"]


def render(trial: Trial, order: dict[str, Any]) -> dict[str, Any]:
    """Whether a step is to run, and with what words."""
    rendered: dict[str, Any] = {"type": "rendered"}
    for key in ("when", "system", "prompt"):
        if order[key] is None:
            continue
        from .templates import TemplateError, fill, holds

        names = order["names"] | {"input": trial.input}
        try:
            if key != "when":
                rendered[key] = fill(order[key], names)
            elif not holds(order[key], names):
                return rendered | {"skipped": True}
        except TemplateError as error:
            raise StepFailedError("crashed", f"its `{key}` could not be worked out: {error}") from None
    return rendered


def messages_of(case_input: Any) -> list[Message]:
    if isinstance(case_input, str):
        return [{"role": "user", "content": case_input}]
    if isinstance(case_input, list) and case_input and all(map(_is_chat_message, case_input)):
        return [{"role": item["role"], "content": item["content"]} for item in case_input]
    import json

    return [{"role": "user", "content": json.dumps(case_input, ensure_ascii=False)}]


def without_stop(text: str) -> str:
    """A customer's message as the agent gets it."""
    return text.replace(STOP, "").strip() if STOP in text else text


def _is_chat_message(item: Any) -> bool:
    return isinstance(item, dict) and item.get("role") in _CHAT_ROLES and isinstance(item.get("content"), str)
