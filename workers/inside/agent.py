"""The agent step: a model calls an environment's tools and talks to a customer."""

from __future__ import annotations

from .environment import Environment, Outcome, read_policy, with_time
from .steps import Trial, without_stop
from .values import parse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .steps import Message
    from .wire import Wire


class _Conversation:
    """One step's messages to and from its model. Each goes through the door once."""

    def __init__(self, wire: Wire, tools: list[dict[str, Any]], opening: list[Message]) -> None:
        self._wire = wire
        self._tools = tools
        self._sent = 0
        self._unsent = opening

    def add(self, message: Message) -> None:
        self._unsent.append(message)

    def call(self) -> tuple[Message, bool]:
        """The model's message, and whether it only paused."""
        tools = None if self._sent else self._tools
        reply = self._wire.ask({"type": "call", "kept": self._sent, "added": self._unsent, "tools": tools})
        self._sent += len(self._unsent)
        self._unsent = [reply["message"]]
        return reply["message"], reply["stop"] == "pause"


class Agent:
    """Runs each agent step of a trial, on the one state that they share."""

    _conversation: _Conversation

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        tools = {"agent": trial.tools, "customer": trial.customer_tools}
        self._environment = Environment.load(tools, trial.setup)
        self._policy = read_policy()

    def run(self, order: dict[str, Any]) -> dict[str, Any]:
        system = self._policy if order["system"] is None else with_time(order["system"])
        opening = [{"role": "system", "content": system}] if system else []
        self._conversation = _Conversation(self._trial.wire, self._trial.tools, opening + order["messages"])
        reply = None
        going = not order["customer_opens"] or self._hear_customer(None)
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
                going = order["has_customer"] and self._hear_customer(reply)
        return {"type": "done", "output": reply}

    def _hear_customer(self, said: str | None) -> bool:
        """Whether the conversation goes on."""
        turn = self._trial.wire.ask({"type": "customer", "said": said})
        while turn.get("type") == "tool":
            turn = self._trial.wire.ask(self.lend_tool(turn))
        if turn["text"]:
            self._record(role="customer", text=turn["text"])
        self._conversation.add({"role": "user", "content": without_stop(turn["text"])})
        return not turn["ended"]

    def lend_tool(self, order: dict[str, Any]) -> dict[str, Any]:
        """To the customer, or to a team's own program, which runs in another sandbox."""
        return {
            "type": "turn",
            "turn": self._tool_turn(order["name"], order["arguments"], order.get("by", "agent")),
        }

    def _use_tool(self, call: dict[str, str]) -> bool:
        """Whether that ends the conversation."""
        turn = self._tool_turn(call["name"], call["arguments"])
        self._record(**turn)
        self._conversation.add(
            {
                "role": "tool",
                "tool_call_id": call["id"],
                "content": turn["result"],
                "is_error": turn["refused"],
            }
        )
        return not turn["refused"] and call["name"] in self._trial.ends_conversation

    def _tool_turn(self, name: str, arguments: Any, by: str = "agent") -> dict[str, Any]:
        try:
            # Some servers write nothing at all for a tool that takes no arguments.
            arguments = _as_object(parse(arguments.strip() or "{}"))
        except ValueError as error:
            outcome = Outcome.refusal(f"the arguments are not a JSON object: {error}")
        else:
            self._trial.wire.flush()  # The tool may never return.
            outcome = self._environment.call(name, arguments, by)
        return {
            "role": "tool",
            "by": by,
            "name": name,
            "arguments": arguments,
            "result": outcome.result,
            "refused": outcome.refused,
            "changes": outcome.changes,
            "bug": outcome.bug,
        }

    def _record(self, **turn: object) -> None:
        self._trial.wire.post({"type": "turn", "turn": turn})


def _as_object(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("write them as names and values between braces")
    return value
