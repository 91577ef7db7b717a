"""The simulated customer. It runs in the worker, so its story never enters a sandbox."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from pydantic import JsonValue

from orchestrator.calls.journal import Answer
from orchestrator.calls.messages import Message, Options, Reply, Request, Tool, ToolCall
from orchestrator.pipelines.steps import CUSTOMER
from orchestrator.shapes import Value
from orchestrator.trials.record import ToolUse
from workers.gateway.conversation import Conversation
from workers.gateway.endings import FailedError, FaultError
from workers.gateway.gateway import Gateway
from workers.gateway.sending import Inspect
from workers.inside.steps import STOP, messages_of
from workers.sandbox.frames import CustomerTurn

MAX_CALLS_IN_A_TURN = 30
MAX_REPEATS = 4
"""Of one call with one result, in one turn."""
_LOOPED = "the customer kept using its tools, and wrote no message"

# Recordings hold hashes of requests made from these, so a change of wording makes their replays errors.
_GREETING = "Hello, how can I help you?"
_SILENCE = "(The agent says nothing.)"
_NOT_YET = "Error: nothing was done. Write to the agent first."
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
_WITH_TOOLS = """

Your tools are things that you can do or look at yourself, and the agent cannot. Use one when the agent asks \
you to, or to see whether your problem is gone, and never to try a fix of your own. The agent sees neither \
the call nor its result, so then say what you found."""


class CustomerCall(Value):
    """A frame for the environment's sandbox, which answers with `Happened`."""

    type: Literal["tool"] = "tool"
    by: Literal["customer"] = "customer"
    name: str
    arguments: str


class Customer:
    def __init__(self, gateway: Gateway, story: str, opening: JsonValue, tools: Sequence[Tool] = ()) -> None:
        """`opening` is the case's input: the conversation so far, if any."""
        self._gateway = gateway
        self._tools = tuple(tools)
        instructions = _INSTRUCTIONS.replace("{story}", story) + (_WITH_TOOLS if tools else "")
        self._messages = [
            Message(role="system", content=instructions),
            Message(role="user", content=_GREETING),
        ]
        for said in [] if opening is None else messages_of(opening):
            if said["role"] != "system":
                role: Literal["assistant", "user"] = "assistant" if said["role"] == "user" else "user"
                self._messages.append(Message(role=role, content=said["content"]))

    def respond(
        self, said: str | None, use_tool: Callable[[ToolCall], ToolUse], note_call: Callable[[int], None]
    ) -> CustomerTurn:
        """`note_call` is told the id of each reply that is used."""
        if said is not None:
            self._messages.append(Message(role="user", content=said if said.strip() else _SILENCE))
        made: Counter[tuple[str, str, str]] = Counter()
        while True:
            message = self._ask(made, note_call, opening=said is None)
            self._messages.append(message)
            if not message.tool_calls:
                return CustomerTurn(text=message.content, ended=STOP in message.content)
            for call in message.tool_calls:
                use = use_tool(call) if self._may_act else _too_early(call)
                made[call.name, call.arguments, use.result] += 1
                self._messages.append(
                    Message(role="tool", tool_call_id=call.id, content=use.result, is_error=use.refused)
                )

    @property
    def _may_act(self) -> bool:
        """Until the agent has spoken, what the customer mended or broke would be put down to the agent."""
        return any(message.role == "user" for message in self._messages[2:])

    def _ask(
        self, made: Counter[tuple[str, str, str]], note_call: Callable[[int], None], *, opening: bool
    ) -> Message:
        repeats = max(made.values(), default=0)

        def inspect(reply: Reply) -> None:
            calls = len(reply.message.tool_calls) if self._tools else 0
            if calls and (repeats >= MAX_REPEATS or made.total() + calls > MAX_CALLS_IN_A_TURN):
                raise FaultError("customer", _LOOPED, retry=True)
            if fault := _fault(reply, opening=opening, acts=bool(calls)):
                raise FaultError("customer", f"the customer {fault}", retry=True)

        try:
            answer = self._call(inspect)
        except FailedError:
            if repeats > 1:
                raise FaultError("customer", f"{_LOOPED}, up to the cost cap", retry=False) from None
            raise
        note_call(answer.id)
        return answer.reply.message

    def _call(self, inspect: Inspect) -> Answer:
        """Every call has the same tools, as Claude refuses its earlier thinking once they have changed."""
        gateway, request = self._gateway, Request(messages=tuple(self._messages), tools=self._tools)
        if self._may_act or not self._tools:
            return gateway.call(CUSTOMER, request, inspect)
        # The journal and recordings know a request that forbids its tools as one that has none.
        model = gateway.model_for(CUSTOMER, {})
        call = gateway.enter(CUSTOMER, model, Request(messages=request.messages))
        request = request.model_copy(update={"options": Options(tool_choice="none")})
        bound = Conversation().prepare(request, model.price).input_bound
        prepared = replace(call.prepared, request=request, input_bound=bound)
        return gateway.answer(replace(call, prepared=prepared), inspect).answer


def _too_early(call: ToolCall) -> ToolUse:
    """Some servers ignore `tool_choice`."""
    return ToolUse(by="customer", name=call.name, arguments={}, result=_NOT_YET, refused=True)


def _fault(reply: Reply, *, opening: bool, acts: bool) -> str | None:
    text = reply.message.content
    if reply.stop == "length" and (acts or STOP not in text):
        return "was cut short at its output limit"
    if reply.stop in ("refusal", "context"):
        return "refused to play its part" if reply.stop == "refusal" else "overflowed its context"
    if acts:
        return (
            "made a tool call that its provider could not hold to the schema"
            if reply.stop == "invalid"
            else None
        )
    if reply.message.tool_calls or not text.strip():
        return "wrote no message"
    return "ended the conversation before the agent had spoken" if opening and STOP in text else None
