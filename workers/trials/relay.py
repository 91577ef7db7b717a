"""A program's model calls: finding each one's step, and making them at once within the trial's caps."""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from orchestrator.errors import choices
from orchestrator.jobs.views import StepModel
from orchestrator.pipelines.steps import Program
from orchestrator.trials.record import Failure
from workers import clock
from workers.blame import failure_of_stop
from workers.gateway.endings import DroppedError, FailedError, FaultError
from workers.gateway.gateway import Timed
from workers.interrupt import Interrupt
from workers.sandbox.frames import Knock, Response
from workers.serving import Incoming, Served, parse, refusal
from workers.trials.desk import Desk
from workers.trials.meter import Meter, Running
from workers.trials.overlap import Overlap
from workers.trials.waits import Waits

STEP_HEADER = "x-trialyard-step"
_MOST_AT_ONCE = 32


@dataclass(frozen=True)
class _Flight:
    stream: int
    incoming: Incoming
    asked_at: float


class Relay:
    """Only the waiting is done on other threads, so the meter and the turns need no lock."""

    def __init__(self, meter: Meter, running: Running, program: Program, desk: Desk, waits: Waits) -> None:
        self._meter = meter
        self._running = running
        self._program = program
        self._desk = desk
        self._waits = waits
        self._pool = ThreadPoolExecutor(_MOST_AT_ONCE, "program-call")
        self._flights: dict[Future[Timed], _Flight] = {}
        self._overlap = Overlap()
        self._drop = Interrupt()
        self._unserved: dict[str, str] = {}
        self.refused: str | None = None
        """Why the last request that was turned away was."""
        self.bad_stop: Failure | None = None
        """What was wrong with the last reply, should the program not get over it."""

    @property
    def busy(self) -> bool:
        return bool(self._flights)

    def start(self, stream: int, knock: Knock) -> Response | None:
        """Answers at once only to refuse. Raises FailedError at the step cap."""
        gateway = self._meter.gateway
        try:
            if knock.method != "POST":
                raise ValueError(f"nothing is served at {knock.method} {knock.path}")
            incoming = parse(knock.path, knock.headers, knock.body.encode("latin-1"))
            step = self._step_of(knock.headers.get(STEP_HEADER), incoming.model)
            model = self._model_for(step, incoming)
        except ValueError as error:
            self.refused = str(error)
            return _response(refusal(knock.path, 400, self.refused))
        self._desk.note_request(incoming.request)
        self._meter.require_step(len(self._flights))
        call = gateway.enter(step, model, incoming.request)
        flight = _Flight(stream, incoming, clock.now())
        self._flights[self._pool.submit(gateway.answer, call, None, self._drop)] = flight
        return None

    def responses(self, timeout: float) -> Iterator[tuple[int, Response]]:
        """Those that are ready, or the first to be within the timeout."""
        done, _ = wait(self._flights, timeout, FIRST_COMPLETED)
        for future in [each for each in self._flights if each in done]:
            flight = self._flights.pop(future)
            reply = self._count(flight, future.result()).answer.reply
            yield flight.stream, _response(flight.incoming.render(reply))

    def close(self, ending: BaseException | None) -> BaseException | None:
        """See each call in flight to its end, as it is paid for. Gives what the trial ends with.

        A fault comes before a failure: what a program does in an outage says nothing about it.
        """
        closed_at = clock.now()
        # The calls within the step cap are all made, however soon the one beyond it came.
        if not (isinstance(ending, FailedError) and ending.failure.cap == "steps"):
            self._drop.set()
        self._pool.shutdown()
        flights, self._flights = self._flights, {}
        for future, flight in flights.items():
            try:
                self._count(flight, future.result())
            except DroppedError:
                self._waits.note(flight.stream, "provider", flight.asked_at, closed_at)
            except FailedError as error:
                ending = ending or error
            except Exception as error:
                ending = error if ending is None or isinstance(ending, FailedError) else ending
        return ending

    def fault(self) -> FaultError | None:
        """A model that was never asked has not failed, whatever the program made of the refusal."""
        cause = next(iter(self._unserved.values()), None)
        return FaultError("unsupported_setting", cause, retry=False) if cause else None

    def _model_for(self, step: str, incoming: Incoming) -> StepModel:
        self._unserved.pop(step, None)
        try:
            return self._meter.gateway.model_for(step, incoming.settings)
        except ValueError as error:
            self._unserved[step] = f"the model of step {step!r} cannot take the program's call: {error}"
            raise

    def _count(self, flight: _Flight, timed: Timed) -> Timed:
        reply, seconds = timed.answer.reply, timed.answer.latency_ms / 1000
        if timed.sent_at is not None:
            seconds = self._overlap.add(timed.sent_at, seconds)
            # An earlier attempt's call was sent by another clock.
            self._waits.note(flight.stream, "provider", flight.asked_at, min(timed.sent_at, clock.now()))
        self._running.truncated |= reply.stop == "length"
        self.bad_stop = failure_of_stop(reply.stop)
        self._meter.used(self._running, timed.answer, seconds)
        self._desk.note_reply(reply)
        return timed

    def _step_of(self, marked: str | None, model: str) -> str:
        steps = (self._running.name, *self._program.steps)
        if marked is None:
            return model if model in steps else self._program.models.get(model, self._running.name)
        if marked not in steps:
            raise ValueError(f"the pipeline gives this program no step {marked!r}; {choices(marked, steps)}")
        return marked


def _response(served: Served) -> Response:
    return Response(
        status=served.status, content_type=served.content_type, body=served.body.decode("latin-1")
    )
