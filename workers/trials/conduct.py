"""The worker's half of a trial: starting each step, and answering its sandbox under the caps."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from pydantic import JsonValue, TypeAdapter

from orchestrator.calls.messages import Attachment, Message, Reply, Request, Tool, ToolCall
from orchestrator.grading.fields.filled import form_in
from orchestrator.pipelines.outputs import giver_of_output, subject_of, verdict_of
from orchestrator.pipelines.steps import Pipeline, Program, Step
from orchestrator.testsets.environment import Change
from orchestrator.text import storable
from orchestrator.trials.record import Failure, Record, Speech, StepRun, ToolUse, Turn, seen_by_agent
from workers.blame import Ending, failure_of
from workers.gateway.endings import FailedError, FaultError
from workers.inside.steps import messages_of
from workers.sandbox.backend import RunawayError
from workers.sandbox.checking import ACTION_SECONDS
from workers.sandbox.door import BreachError, Door
from workers.sandbox.frames import (
    AskCustomer,
    CallModel,
    CustomerTurn,
    Done,
    Happened,
    Render,
    Rendered,
    RunAgent,
    RunCode,
    TrialFrame,
    UseTool,
)
from workers.trials import results
from workers.trials.customer import Customer, CustomerCall
from workers.trials.desk import Desk
from workers.trials.last_turn import LastTurn
from workers.trials.leavings import Start
from workers.trials.meter import Meter, Running
from workers.trials.program import ProgramRun
from workers.trials.trouble import fault_for, trouble_in
from workers.trials.visit import Visitor

FRAMES: TypeAdapter[TrialFrame] = TypeAdapter(TrialFrame)


@dataclass(frozen=True)
class Doors:
    pipeline: Door
    """To the sandbox that renders templates and runs code. Only a program can ask for anything."""
    agent: Door
    """To the one with the environment. The same, unless the pipeline has both an agent and code."""
    own_code: bool
    """Whether anything of the pipeline's can run behind the first."""


@dataclass(frozen=True)
class Task:
    pipeline: Pipeline
    input: JsonValue
    attachments: tuple[Attachment, ...] = ()
    inherited: Sequence[StepRun] = ()
    tools: Sequence[Tool] = ()
    ends_conversation: Sequence[str] = ()
    start: Start = field(default_factory=Start)
    visitor: Visitor | None = None
    last_turn: bool = True


class Conductor:
    def __init__(self, doors: Doors, meter: Meter, customer: Customer | None, task: Task) -> None:
        self._doors = doors
        self._meter = meter
        self._customer = customer
        self._task = task
        self._runs: list[StepRun] = []
        self._turns: list[Turn] = []
        self._left: tuple[Change, ...] = ()
        self._agent_has_run = False
        self._last_turn = LastTurn(meter, task.pipeline, self._turns, allowed=task.last_turn)

    def run(self) -> Record:
        for position, step in enumerate(self._task.pipeline.steps):
            try:
                if position < len(self._task.inherited):
                    self._inherit(self._task.inherited[position])
                else:
                    self._run(step)
            except FailedError as ended:
                return self._record(self._failure(step, ended.failure))
        return self._record(None)

    def _failure(self, step: Step, failure: Failure) -> Failure:
        """Raises FaultError if a program had met trouble from outside."""
        # A case may expect a refusal, so that is left to the grading.
        if failure.category != "refused" and (trouble := trouble_in(self._runs)):
            raise fault_for(trouble, failure.cause)
        if step.program and self._runs[-1].truncated and failure.category in ("crashed", "invalid_output"):
            failure = failure_of(
                Ending.TRUNCATED, f"a reply was cut short at its output limit, and {failure.cause}"
            )
        return failure.model_copy(update={"step": step.name, "cause": storable(failure.cause, 1000)})

    def _inherit(self, run: StepRun) -> None:
        self._runs.append(run.model_copy(update={"inherited": True}))
        self._meter.inherit(run)

    def _run(self, step: Step) -> None:
        running = Running(step.name)
        try:
            self._carry_out(step, running)
        finally:
            self._runs.append(running.finished())

    def _carry_out(self, step: Step, running: Running) -> None:
        subject = subject_of(self._task.pipeline, self._runs)
        output = subject.output if subject else None
        names: dict[str, JsonValue] = {
            "steps": {run.name: run.output for run in self._runs},
            "output": output,
        }
        render = Render(when=step.when, system=step.system, prompt=step.prompt, names=names)
        words = self._ask_pipeline(running, render)
        if not isinstance(words, Rendered):
            raise _crashed("its sandbox gave an output before the step had started")
        if words.skipped or (step.checks and (subject is None or subject.skipped)):
            running.skipped = True
            return
        if step.checks:
            results.run_checks(running, step.checks, output, self._source(), blank=step.on_fail == "blank")
        elif step.code:
            names["form"] = form_in(output)
            done = self._ask_pipeline(
                running, RunCode(function=step.code, arguments=step.arguments, names=names)
            )
            if not isinstance(done, Done):
                raise _crashed("its sandbox gave no output")
            running.output = done.output
        elif step.converses:
            with self._last_turn.during(step, running):
                if step.program:
                    self._program(step.program, running, names)
                elif step.http:
                    self._service(step, running, words)
                else:
                    self._agent(step, running, words)
        else:
            self._prompt(step, running, words)
        if step.output_schema is not None and (step.calls_a_model or running.output is not None):
            results.require_fit(running.output, step.output_schema)
        results.reject_if_told(step, running)

    def _ask_pipeline(self, running: Running, order: Render | RunCode) -> Rendered | Done:
        with self._blaming_own_code():
            self._doors.pipeline.send(order)
            _, frame = self._receive(self._doors.pipeline, running)
            if not isinstance(frame, Rendered | Done):
                raise BreachError(f"only an agent step may send a {frame.type!r} frame")
        if isinstance(frame, Done) and frame.failure:
            raise FailedError(Failure(category=frame.failure.category, cause=frame.failure.cause))
        return frame

    @contextmanager
    def _blaming_own_code(self) -> Iterator[None]:
        try:
            yield
        except (RunawayError, BreachError) as error:
            if self._doors.own_code:
                raise _crashed(str(error)) from None
            raise

    def _prompt(self, step: Step, running: Running, words: Rendered) -> None:
        messages = (Message(role="system", content=words.system),) if words.system else ()
        request = Request(messages=messages + self._opening(step, words), output_schema=step.output_schema)
        while (reply := self._call(step, running, request)).stop == "pause":
            request = request.model_copy(update={"messages": (*request.messages, reply.message)})
        running.output = reply.message.content
        if step.output_schema is not None:
            running.output = results.parse_reply(running, reply.message.content)

    def _join_conversation(self) -> Customer | None:
        """The customer has one conversation, with the first agent that runs."""
        customer = None if self._agent_has_run else self._customer
        if not self._agent_has_run:
            # Not the prompt or an assistant's message, or the agent would get the credit for what they say.
            said = (message.content for message in self._input() if message.role == "user")
            self._turns += [Speech(role="customer", text=text) for text in said]
        self._agent_has_run = True
        return customer

    def _program(self, program: Program, running: Running, names: dict[str, JsonValue]) -> None:
        def use_tool(name: str, arguments: str) -> ToolUse:
            self._doors.agent.send(UseTool(name=name, arguments=arguments))
            return _tool_use(self._receive(self._doors.agent, running)[1])

        task, customer = self._task, self._join_conversation()
        desk = Desk(
            self._turns,
            () if program.own_tools else task.tools,
            task.ends_conversation,
            use_tool,
            partial(self._hear, customer) if customer else None,
        )
        run = ProgramRun(self._doors.pipeline, self._meter, running, program, desk)
        self._left += run.run(names, task.attachments, task.start)

    def _service(self, step: Step, running: Running, words: Rendered) -> None:
        assert self._task.visitor is not None
        customer = self._join_conversation()
        customer_opens = customer is not None and self._task.input is None
        opening = () if customer_opens and words.prompt is None else self._opening(step, words)
        hear = partial(self._hear, customer) if customer else None
        self._left += self._task.visitor.visit(step, running, opening, self._turns, hear)

    def _agent(self, step: Step, running: Running, words: Rendered) -> None:
        customer = self._join_conversation()
        customer_opens = customer is not None and self._task.input is None
        messages = () if customer_opens and words.prompt is None else self._opening(step, words)
        door = self._doors.agent
        door.send(
            RunAgent(
                system=words.system,
                messages=messages,
                has_customer=customer is not None,
                customer_opens=customer_opens,
            )
        )
        while True:
            stream, frame = self._receive(door, running)
            match frame:
                case Done():
                    running.output = frame.output
                    return
                case Happened():
                    self._turns.append(frame.turn)
                case CallModel():
                    door.send(self._call(step, running, frame.request), stream)
                case AskCustomer() if customer:
                    door.send(self._hear(customer, frame.said), stream)
                case _:
                    raise BreachError(f"this trial has no use for a {frame.type!r} frame")

    def _hear(self, customer: Customer, said: str | None) -> CustomerTurn:
        respond = partial(
            customer.respond, use_tool=self._lend_to_customer, note_call=self._meter.call_ids.append
        )
        return self._last_turn.hear(respond, said)

    def _lend_to_customer(self, call: ToolCall) -> ToolUse:
        """The customer's time is not the pipeline's, so this has a limit of its own."""
        door = self._doors.agent
        door.send(CustomerCall(name=call.name, arguments=call.arguments))
        try:
            use = _tool_use(door.receive(FRAMES, ACTION_SECONDS)[1])
        except TimeoutError:
            cause = f"the customer's tool {call.name} did not finish in {ACTION_SECONDS:g} s"
            raise FaultError("environment", cause, retry=True) from None
        self._turns.append(use)
        return use

    def _input(self) -> tuple[Message, ...]:
        given = self._task.input
        return () if given is None else tuple(map(Message.model_validate, messages_of(given)))

    def _opening(self, step: Step, words: Rendered) -> tuple[Message, ...]:
        text = words.prompt
        if text is None:
            if messages := self._input():
                return messages
            text = "\n\n".join(turn.text for turn in self._turns if turn.role == "customer")
        if not text.strip() and not (step.attachments and self._task.attachments):
            raise _crashed("it has nothing to send: its prompt came out empty, or the case has no input")
        return (Message(role="user", content=text),)

    def _call(self, step: Step, running: Running, request: Request) -> Reply:
        if step.attachments and self._task.attachments:
            messages = list(request.messages)
            first = next((at for at, message in enumerate(messages) if message.role == "user"), None)
            if first is None:
                raise BreachError("a call has no user's message for the attachments to go on")
            messages[first] = messages[first].model_copy(update={"attachments": self._task.attachments})
            request = request.model_copy(update={"messages": tuple(messages)})
        return self._meter.call(running, request)

    def _receive(self, door: Door, running: Running) -> tuple[int, TrialFrame]:
        # Not all of a wait counts, so only the meter ends it.
        while True:
            if received := door.poll(FRAMES, self._meter.seconds_left, partial(self._meter.wait, running)):
                return received

    def _source(self) -> JsonValue:
        """What a quote may come from."""
        if self._task.attachments:
            return None
        heard = (
            turn.text if isinstance(turn, Speech) else turn.result
            for turn in seen_by_agent(self._turns)
            if turn.role != "agent"
        )
        return [self._task.input, *heard]

    def _record(self, failure: Failure | None) -> Record:
        pipeline, last = self._task.pipeline, self._runs[-1]
        runs = self._runs + [
            StepRun(name=step.name, skipped=True) for step in pipeline.steps[len(self._runs) :]
        ]
        giver = giver_of_output(pipeline, runs)
        output = giver.output
        if failure and not pipeline.output:
            # What earlier steps gave was never delivered.
            is_verdict = verdict_of(pipeline.steps[len(self._runs) - 1], last.output) is not None
            giver, output = last, None if is_verdict else last.output
        return Record(
            turns=tuple(self._turns),
            left=self._left,
            output=output,
            output_step=giver.name,
            runs=tuple(runs),
            failure=failure,
            truncated=any(run.truncated for run in runs),
            last_turn=self._last_turn.given,
            steps=self._meter.steps,
            seconds=round(self._meter.seconds, 3),
            calls=tuple(self._meter.call_ids),
        )


def _tool_use(frame: TrialFrame) -> ToolUse:
    if not (isinstance(frame, Happened) and isinstance(frame.turn, ToolUse)):
        raise BreachError(f"a tool's call was answered with a {frame.type!r} frame")
    return frame.turn


def _crashed(cause: str) -> FailedError:
    return FailedError(Failure(category="crashed", cause=cause))
