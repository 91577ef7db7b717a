"""What a trial has used of its step and time caps, and what each step's share is."""

from dataclasses import dataclass, field
from decimal import Decimal

from pydantic import JsonValue

from orchestrator.calls.journal import Answer
from orchestrator.calls.messages import Reply, Request
from orchestrator.jobs.views import TrialCaps
from orchestrator.trials.record import Failure, HostRequest, StepRun, Trouble
from workers.blame import failure_of_reply
from workers.gateway.endings import FailedError
from workers.gateway.gateway import Gateway
from workers.hosts.allowed import AllowedHosts


@dataclass
class Running:
    """The step in hand."""

    name: str
    skipped: bool = False
    output: JsonValue = None
    seconds: float = 0
    cost_usd: Decimal | None = Decimal(0)
    calls: int = 0
    truncated: bool = False
    problems: list[str] = field(default_factory=list)
    log: str = ""
    requests: list[HostRequest] = field(default_factory=list)
    trouble: Trouble | None = None

    def finished(self) -> StepRun:
        return StepRun.model_validate(vars(self) | {"seconds": round(self.seconds, 3)})


class Meter:
    """Raises FailedError at a cap, and for a reply that no step could use."""

    def __init__(self, gateway: Gateway, caps: TrialCaps, hosts: AllowedHosts | None = None) -> None:
        self.gateway = gateway
        self.hosts = hosts or AllowedHosts()
        self._caps = caps
        self.call_ids: list[int] = []
        self.steps = 0
        self.seconds = 0.0

    @property
    def seconds_left(self) -> float:
        return self._caps.seconds - self.seconds

    def inherit(self, run: StepRun) -> None:
        self.steps += run.calls
        self.seconds += run.seconds
        if self.steps > self._caps.steps:
            raise self._out_of_steps()
        if self.seconds_left < 0:
            raise self._out_of_time()

    def call(self, running: Running, request: Request) -> Reply:
        self.require_step()
        answer = self.gateway.call(running.name, request)
        self.used(running, answer, answer.latency_ms / 1000)
        reply = answer.reply
        if failure := failure_of_reply(reply):
            raise FailedError(failure)
        running.truncated |= reply.stop == "length"
        return reply

    def require_step(self, in_flight: int = 0) -> None:
        if self.steps + in_flight >= self._caps.steps:
            raise self._out_of_steps()

    def used(self, running: Running, answer: Answer, seconds: float) -> None:
        self.steps += 1
        running.calls += 1
        if running.cost_usd is not None:
            running.cost_usd = None if answer.cost is None else running.cost_usd + answer.cost
        self._count(running, seconds)
        self.call_ids.append(answer.id)

    def _count(self, running: Running, seconds: float) -> None:
        running.seconds += seconds
        self.seconds += seconds
        if self.seconds_left < 0:
            raise self._out_of_time()

    def wait(self, running: Running, seconds: float) -> None:
        """Time in a sandbox, which is stopped at the cap. A correction of earlier waits is negative."""
        seconds = max(seconds, -running.seconds)
        if seconds < self.seconds_left:
            self._count(running, seconds)
            return
        running.seconds += self.seconds_left
        self.seconds = self._caps.seconds
        raise self._out_of_time()

    def _out_of_steps(self) -> FailedError:
        cause = f"the pipeline had not finished after its {self._caps.steps} steps"
        return FailedError(Failure(category="capped", cap="steps", cause=cause))

    def _out_of_time(self) -> FailedError:
        cause = f"the pipeline had not finished after {self._caps.seconds:g} s"
        return FailedError(Failure(category="capped", cap="seconds", cause=cause))
