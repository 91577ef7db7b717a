"""The agent step: a model calls an environment's tools and talks to a customer."""

from __future__ import annotations

from .environment import Environment, Outcome, read_policy
from .steps import Conversation, Trial, messages_of, output_of
from .values import parse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class AgentStep:
    def __init__(self, trial: Trial, step: dict[str, Any]) -> None:
        self._trial = trial
        self._step = step
        self._environment = trial.environment = trial.environment or Environment.load(trial.tools)
        system = read_policy() if step["system"] is None else step["system"]
        self._conversation = Conversation(trial.wire, step, system, trial.tools)

    def run(self) -> Any:
        reply = None
        going = self._open()
        while going:
            message, paused = self._conversation.call()
            if message["tool_calls"] or paused:
                if message["content"]:
                    self._record(role="agent", text=message["content"], aside=True)
                ending = [self._use_tool(call) for call in message["tool_calls"]]
                going = not any(ending)
            else:
                reply = message["content"]
                self._record(role="agent", text=reply)
                going = self._trial.has_customer and self._hear_customer(reply)
        return None if reply is None else output_of(self._step, reply)

    def _open(self) -> bool:
        if self._trial.input is None and self._trial.has_customer:
            return self._hear_customer(None)
        for message in messages_of(self._trial.input):
            self._conversation.add(message)
            # An assistant's message in the input is not recorded, or the agent would get the credit for it.
            if message["role"] == "user":
                self._record(role="customer", text=message["content"])
        return True

    def _hear_customer(self, said: str | None) -> bool:
        """Whether the conversation goes on."""
        turn = self._trial.wire.ask({"type": "customer", "said": said})
        self._record(role="customer", text=turn["text"])
        self._conversation.add({"role": "user", "content": turn["text"]})
        return not turn["ended"]

    def _use_tool(self, call: dict[str, str]) -> bool:
        """Whether that ends the conversation."""
        name = call["name"]
        arguments: Any = call["arguments"]
        try:
            # Some servers write nothing at all for a tool that takes no arguments.
            arguments = _as_object(parse(arguments.strip() or "{}"))
        except ValueError as error:
            outcome = Outcome.refusal(f"the arguments are not a JSON object: {error}")
        else:
            outcome = self._environment.call(name, arguments)
        self._record(
            role="tool",
            name=name,
            arguments=arguments,
            result=outcome.result,
            refused=outcome.refused,
            changes=outcome.changes,
        )
        self._conversation.add(
            {
                "role": "tool",
                "tool_call_id": call["id"],
                "content": outcome.result,
                "is_error": outcome.refused,
            }
        )
        return not outcome.refused and name in self._trial.ends_conversation

    def _record(self, **turn: object) -> None:
        self._trial.wire.send({"type": "turn", "turn": turn})


def _as_object(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("write them as names and values between braces")
    return value
