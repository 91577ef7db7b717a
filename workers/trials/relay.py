"""A program's model calls: finding each one's step, and making them at once within the trial's caps."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from orchestrator.calls.messages import Reply, Request
from orchestrator.errors import choices
from orchestrator.jobs.views import StepModel
from orchestrator.pipelines.steps import Program
from orchestrator.providers.model_traits import traits_of
from orchestrator.trials.record import Failure
from workers import clock
from workers.blame import failure_of_reply
from workers.gateway.endings import DroppedError, FailedError, FaultError, JobStopError
from workers.gateway.gateway import Entered, Timed
from workers.interrupt import Interrupt, InterruptedWorkError
from workers.sandbox.frames import Knock, Response
from workers.serving import (
    Incoming,
    MalformedError,
    Served,
    UnservedPathError,
    UntranslatableError,
    parse,
    refusal,
)
from workers.trials.desk import Desk
from workers.trials.meter import Meter, Running
from workers.trials.overlap import Overlap
from workers.trials.refusals import ANY_CALL, Conversation, Refusals, conversation_of
from workers.trials.waits import Waits

STEP_HEADER = "x-trialyard-step"
_MOST_AT_ONCE = 32
_UNSUPPORTED = "unsupported_setting"
# Each outranks those after it. Anything else comes between a fault and an interrupt.
_RANKS = {JobStopError: 5, InterruptedWorkError: 4, FaultError: 2, FailedError: 1}


@dataclass(frozen=True)
class _Flight:
    stream: int
    incoming: Incoming
    step: str
    repeats: list[Conversation]
    """The refusals that its answer gets the program over."""
    drop: Interrupt = field(default_factory=Interrupt)


class Relay:
    """Only the waiting is done on other threads, so the meter and the turns need no lock."""

    def __init__(
        self,
        meter: Meter,
        running: Running,
        program: Program,
        desk: Desk,
        waits: Waits,
        on_reply: Callable[[Reply], None],
    ) -> None:
        self._on_reply = on_reply
        self._meter = meter
        self._running = running
        self._program = program
        self._desk = desk
        self._waits = waits
        self._pool = ThreadPoolExecutor(_MOST_AT_ONCE, "program-call")
        self._flights: dict[Future[tuple[Timed | None, float]], _Flight] = {}
        self._overlap = Overlap()
        self._unserved: dict[str, str] = {}
        self._refusals = Refusals()
        self.refused: str | None = None
        """Why the last request that was turned away was."""
        self.bad_stop: Failure | None = None
        """What was wrong with the last reply, should the program not get over it."""

    @property
    def busy(self) -> bool:
        return bool(self._flights)

    def start(self, stream: int, knock: Knock) -> Response | None:
        """Answers at once only to refuse. Raises FailedError at the step cap."""
        gateway, body = self._meter.gateway, knock.body.encode("latin-1")
        try:
            if knock.method != "POST":
                raise UnservedPathError(f"nothing is served at {knock.method} {knock.path}")
            incoming = parse(knock.path, knock.headers, body)
            step = self._step_of(knock.headers.get(STEP_HEADER), incoming.model)
            model = self._model_for(step, incoming, body)
        except ValueError as error:
            self.refused = str(error)
            if isinstance(error, UnservedPathError):
                self.note_limit(self.refused, ANY_CALL)
            elif isinstance(error, UntranslatableError) and not isinstance(error, MalformedError):
                self.note_limit(self.refused, conversation_of(body))
            return _response(refusal(knock.path, 400, self.refused))
        self._desk.note_request(incoming.request)
        self._meter.require_step(len(self._flights))
        call = gateway.enter(step, model, incoming.request)
        flight = _Flight(stream, incoming, step, self._refusals.repeated_by(body))
        self._waits.begin(stream, "provider")
        self._flights[self._pool.submit(self._answer, call, flight.drop)] = flight
        return None

    def note_limit(self, refusal: str, until: Conversation | None = None) -> None:
        self._refusals.add(f"the gateway refused a request of the program's: {refusal}", until)

    def drop_repeats(self) -> None:
        """A client that times out asks again. The next attempt needs only one reply to each such request."""
        kept: list[object] = []
        for flight in self._flights.values():
            if self._waits.was_abandoned(flight.stream):
                if (asked := (flight.step, flight.incoming.request)) in kept:
                    flight.drop.set()
                kept.append(asked)

    def responses(self, timeout: float) -> Iterator[tuple[int, Response]]:
        """Those that are ready, or the first to be within the timeout."""
        done, _ = wait(self._flights, timeout, FIRST_COMPLETED)
        for future in [each for each in self._flights if each in done]:
            flight = self._flights.pop(future)
            if reply := self._count(flight, *future.result()):
                yield flight.stream, _response(flight.incoming.render(reply))

    def close(self, ending: BaseException | None) -> BaseException | None:
        """See each call in flight to its end, as it is paid for. Gives what the trial ends with.

        One that the program gave up on while it was queued keeps its place. Otherwise the next attempt
        would join the back of the same queue, and give up again.
        """
        # The calls within the step cap are all made, however soon the one beyond it came.
        if not (isinstance(ending, FailedError) and ending.failure.cap == "steps"):
            for flight in self._flights.values():
                if not self._waits.was_abandoned(flight.stream):
                    flight.drop.set()
        self._pool.shutdown()
        flights, self._flights = self._flights, {}
        for future, flight in flights.items():
            try:
                self._count(flight, *future.result())
            except Exception as error:
                ending = weightier(ending, error)
        return ending

    def fault(self) -> FaultError | None:
        """A model that was never asked has not failed, whatever the program made of the refusal."""
        cause = next(iter(self._unserved.values()), None)
        return FaultError(_UNSUPPORTED, cause, retry=False) if cause else None

    def trouble(self) -> FaultError | None:
        """The first refusal that was a limit of ours, and that the program did not get over."""
        cause = self._refusals.first
        return FaultError(_UNSUPPORTED, cause, retry=False) if cause else None

    def _answer(self, call: Entered, drop: Interrupt) -> tuple[Timed | None, float]:
        """Gives None for a call that was dropped, and the time of its ending."""
        try:
            return self._meter.gateway.answer(call, None, drop), clock.now()
        except DroppedError:
            return None, clock.now()

    def _model_for(self, step: str, incoming: Incoming, body: bytes) -> StepModel:
        self._unserved.pop(step, None)
        try:
            model = self._meter.gateway.model_for(step, incoming.settings)
            _check_tool_choice(incoming.request, model)
        except ValueError as error:
            self._unserved[step] = f"the model of step {step!r} cannot take the program's call: {error}"
            self._refusals.add(self._unserved[step], conversation_of(body))
            raise
        return model

    def _count(self, flight: _Flight, timed: Timed | None, ended_at: float) -> Reply | None:
        if timed is None:
            return None
        reply, seconds = timed.answer.reply, timed.answer.latency_ms / 1000
        self._waits.answered(flight.stream, ended_at, seconds)
        if timed.asked_at is not None:
            seconds = self._overlap.add(timed.asked_at, seconds)
        self._running.truncated |= _is_truncated(reply)
        self.bad_stop = failure_of_reply(reply)
        self._meter.used(self._running, timed.answer, seconds)
        self._desk.note_reply(reply)
        self._on_reply(reply)
        self._refusals.settle(flight.repeats)
        return reply

    def _step_of(self, marked: str | None, model: str) -> str:
        steps = (self._running.name, *self._program.steps)
        if marked is None:
            return model if model in steps else self._program.models.get(model, self._running.name)
        if marked not in steps:
            raise ValueError(f"the pipeline gives this program no step {marked!r}; {choices(marked, steps)}")
        return marked


def weightier(first: BaseException | None, second: BaseException | None) -> BaseException | None:
    """A fault comes before a failure, which it may have caused, and an interrupt comes before both."""

    def rank(error: BaseException | None) -> int:
        return next((rank for kind, rank in _RANKS.items() if isinstance(error, kind)), 3) if error else 0

    return max(first, second, key=rank)


def _check_tool_choice(request: Request, model: StepModel) -> None:
    is_forced = request.options.forced_tool or request.options.tool_choice == "required"
    if is_forced and not model.recording and not traits_of(model.settings.name).takes_forced_tool:
        raise ValueError(
            f"`tool_choice` cannot force a tool for {model.settings.name}; leave it at auto and ask for "
            f"the tool in the prompt, or use an output schema; {model.settings.model} serves this step"
        )


def _is_truncated(reply: Reply) -> bool:
    message = reply.message
    only_thought = bool(message.native) and not (message.content.strip() or message.tool_calls)
    return reply.stop == "length" or (reply.stop == "end" and only_thought)


def _response(served: Served) -> Response:
    return Response(
        status=served.status, content_type=served.content_type, body=served.body.decode("latin-1")
    )
