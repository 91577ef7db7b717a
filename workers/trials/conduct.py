"""The worker's half of a trial: answering a sandbox's frames under the step and time caps."""

import time

from pydantic import BaseModel, JsonValue, TypeAdapter

from orchestrator.calls.messages import Reply
from orchestrator.jobs.views import TrialCaps
from orchestrator.trials.record import Failure, Record, Turn
from workers.gateway.endings import FailedError
from workers.gateway.gateway import Gateway
from workers.sandbox.backend import SandboxError
from workers.sandbox.door import Door
from workers.sandbox.frames import AskCustomer, CallModel, Done, Happened, Ready, RunPipeline, TrialFrame
from workers.trials.customer import Customer

_FRAMES: TypeAdapter[TrialFrame] = TypeAdapter(TrialFrame)
_START_SECONDS = 120

_FAILED_STOPS = {
    "refusal": Failure(category="refused", cause="the model, or its provider's filter, refused"),
    "context": Failure(category="context_overflow", cause="the request does not fit in the model's context"),
    "invalid": Failure(
        category="invalid_output", cause="the provider could not hold the reply to its schema"
    ),
}
_CUT_TOOL_CALL = Failure(category="truncated", cause="max_tokens cut a tool call short")


class Conductor:
    def __init__(self, door: Door, gateway: Gateway, customer: Customer | None, caps: TrialCaps) -> None:
        self._door = door
        self._gateway = gateway
        self._customer = customer
        self._caps = caps
        self._turns: list[Turn] = []
        self._calls: list[int] = []
        self._steps = 0
        self._seconds = 0.0
        self._truncated = False

    def run(self, task: RunPipeline) -> Record:
        self._start(task)
        output: JsonValue = None
        try:
            done = self._serve({step.name for step in task.pipeline.steps})
            output, failure = done.output, done.failure
        except FailedError as ended:
            failure = ended.failure
        return Record(
            turns=tuple(self._turns),
            output=output,
            failure=failure,
            truncated=self._truncated,
            steps=self._steps,
            seconds=round(self._seconds, 3),
            calls=tuple(self._calls),
        )

    def _start(self, task: RunPipeline) -> None:
        self._door.send(task)
        try:
            _, first = self._door.receive(_FRAMES, _START_SECONDS)
        except TimeoutError:
            raise SandboxError(f"the sandbox was not ready after {_START_SECONDS} s") from None
        if not isinstance(first, Ready):
            raise SandboxError(f"the sandbox sent {first.type!r} before it was ready")

    def _serve(self, steps: set[str]) -> Done:
        while True:
            stream, frame = self._receive()
            answer: BaseModel
            match frame:
                case Done():
                    return frame
                case Happened():
                    self._turns.append(frame.turn)
                    continue
                case CallModel() if frame.step in steps:
                    answer = self._call_model(frame)
                case AskCustomer() if self._customer:
                    answer, call = self._customer.respond(frame.said)
                    self._calls.append(call.id)
                case _:
                    raise SandboxError(
                        f"the sandbox sent a {frame.type!r} frame that this trial has no use for"
                    )
            self._door.send(answer, stream)

    def _receive(self) -> tuple[int, TrialFrame]:
        started = time.monotonic()
        try:
            received = self._door.receive(_FRAMES, self._caps.seconds - self._seconds)
        except TimeoutError:
            self._seconds = self._caps.seconds
            raise self._out_of_time() from None
        self._count(time.monotonic() - started)
        return received

    def _call_model(self, frame: CallModel) -> Reply:
        if self._steps >= self._caps.steps:
            cause = f"the pipeline had not finished after its {self._caps.steps} steps"
            raise FailedError(Failure(category="capped", cap="steps", cause=cause))
        answer = self._gateway.call(frame.step, frame.request)
        self._steps += 1
        self._count(answer.latency_ms / 1000)
        self._calls.append(answer.id)
        reply = answer.reply
        if reply.stop in _FAILED_STOPS:
            raise FailedError(_FAILED_STOPS[reply.stop])
        if reply.stop == "length" and reply.message.tool_calls:
            raise FailedError(_CUT_TOOL_CALL)
        self._truncated |= reply.stop == "length"
        return reply

    def _count(self, seconds: float) -> None:
        self._seconds += seconds
        if self._seconds > self._caps.seconds:
            raise self._out_of_time()

    def _out_of_time(self) -> FailedError:
        cause = f"the pipeline had not finished after {self._caps.seconds:g} s"
        return FailedError(Failure(category="capped", cap="seconds", cause=cause))
