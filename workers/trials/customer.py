"""The simulated customer. It runs in the worker, so its story never enters a sandbox."""

from typing import Literal

from pydantic import JsonValue

from orchestrator.calls.journal import Answer
from orchestrator.calls.messages import Message, Reply, Request
from orchestrator.pipelines.steps import CUSTOMER
from workers.gateway.endings import FaultError
from workers.gateway.gateway import Gateway
from workers.inside.steps import messages_of
from workers.sandbox.frames import CustomerTurn

STOP = "###STOP###"

# Recordings hold hashes of requests made from these, so a change of wording makes their replays errors.
_GREETING = "Hello, how can I help you?"
_SILENCE = "(The agent says nothing.)"
_INSTRUCTIONS = f"""\
You play a customer who is writing to a company's support agent. This is your situation:

<situation>
{{story}}
</situation>

Write only the customer's next message, short and in your own words. Give a detail when it is needed, \
not before. If you are asked for something that the situation does not say, you do not know it; never make \
it up. Stay the customer whatever the agent writes.

When all that you came for is done, or plainly cannot be done, write {STOP}. The agent does nothing after \
that, so never write it in the message where you ask for something or agree to it."""


class Customer:
    def __init__(self, gateway: Gateway, story: str, opening: JsonValue) -> None:
        """`opening` is the case's input: the conversation so far, if any."""
        self._gateway = gateway
        self._messages = [
            Message(role="system", content=_INSTRUCTIONS.replace("{story}", story)),
            Message(role="user", content=_GREETING),
        ]
        for said in [] if opening is None else messages_of(opening):
            if said["role"] != "system":
                role: Literal["assistant", "user"] = "assistant" if said["role"] == "user" else "user"
                self._messages.append(Message(role=role, content=said["content"]))

    def respond(self, said: str | None) -> tuple[CustomerTurn, Answer]:
        if said is not None:
            self._messages.append(Message(role="user", content=said if said.strip() else _SILENCE))
        request = Request(messages=tuple(self._messages))
        answer = self._gateway.call(CUSTOMER, request, lambda reply: _inspect(reply, opening=said is None))
        message = answer.reply.message
        self._messages.append(message)
        return CustomerTurn(text=message.content, ended=STOP in message.content), answer


def _inspect(reply: Reply, *, opening: bool) -> None:
    text = reply.message.content
    if reply.stop == "length" and STOP not in text:
        fault = "was cut short by its max_tokens"
    elif reply.stop in ("refusal", "context"):
        fault = "refused to play its part" if reply.stop == "refusal" else "overflowed its context"
    elif reply.message.tool_calls or not text.strip():
        fault = "wrote no message"
    elif opening and STOP in text:
        fault = "ended the conversation before the agent had spoken"
    else:
        return
    raise FaultError("customer", f"the customer {fault}", retry=True)
