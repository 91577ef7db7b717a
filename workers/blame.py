"""Whose fault it was: one table from how a call ended to what becomes of its trial.

Providers, deployed services, allowed hosts and programs each say only how their call ended.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from orchestrator.calls.messages import Reply, Stop, Usage
from orchestrator.jobs.ending import StopKind
from orchestrator.trials.record import Failure, FailureCategory
from workers.gateway.endings import FailedError, FaultError, JobStopError
from workers.interrupt import InterruptedWorkError

Party = Literal["provider", "target", "host", "customer"]
"""Who was called. It is the category of an error."""


class Ending(Enum):
    REFUSED = auto()
    """The model, or its provider's filter, refused."""
    CONTEXT_OVERFLOW = auto()
    TRUNCATED = auto()
    """The model used up its output limit, or its time to reason, before it had answered."""
    INVALID_OUTPUT = auto()
    DECLINED = auto()
    """A deployed agent said that it could not do the task."""
    THROTTLED = auto()
    UNAVAILABLE = auto()
    """Nothing took the request, or the server said that it is down or overloaded."""
    SERVER_ERROR = auto()
    LOST = auto()
    """The request was sent, and nothing that could be read came from the service itself."""
    CUT_OFF = auto()
    """The service began its reply, and broke off."""
    UNKNOWN = auto()
    """A reply that ended in no way that we know."""
    CORRECTED = auto()
    """The server named a field that it wants otherwise, and the next request has it so."""
    ABANDONED = auto()
    """A program stopped waiting for the answer."""
    REJECTED = auto()
    """The request will never be taken."""
    BAD_KEY = auto()
    UNKNOWN_MODEL = auto()
    OUT_OF_QUOTA = auto()
    ABORTED = auto()
    """We cut the call off ourselves."""


@dataclass(frozen=True)
class Rule:
    action: Literal["fail", "retry", "error", "stop", "abort"]
    """`fail` stays in the rate. `retry` is an error once the retries are used up. `stop` stops the job."""
    category: FailureCategory | None = None
    stop: StopKind | None = None
    outage_at: int | None = None
    """When so many cases meet this and no call gets through, it is an outage, which the job waits out."""

    @property
    def may_be_the_request(self) -> bool:
        return self.outage_at != 1


RULES = {
    Ending.REFUSED: Rule("fail", "refused"),
    Ending.CONTEXT_OVERFLOW: Rule("fail", "context_overflow"),
    Ending.TRUNCATED: Rule("fail", "truncated"),
    Ending.INVALID_OUTPUT: Rule("fail", "invalid_output"),
    Ending.DECLINED: Rule("fail", "crashed"),
    Ending.THROTTLED: Rule("retry", outage_at=1),
    Ending.UNAVAILABLE: Rule("retry", outage_at=1),
    # One bad request can bring these about, so one case's word is not enough.
    Ending.SERVER_ERROR: Rule("retry", outage_at=3),
    Ending.LOST: Rule("retry", outage_at=3),
    Ending.CUT_OFF: Rule("retry"),
    Ending.UNKNOWN: Rule("retry"),
    Ending.CORRECTED: Rule("retry"),
    Ending.ABANDONED: Rule("retry"),
    Ending.REJECTED: Rule("error"),
    Ending.BAD_KEY: Rule("stop", stop="bad_key"),
    Ending.UNKNOWN_MODEL: Rule("stop", stop="unknown_model"),
    Ending.OUT_OF_QUOTA: Rule("stop", stop="quota"),
    Ending.ABORTED: Rule("abort"),
}

_BAD_STOPS: dict[Stop, tuple[Ending, str]] = {
    "refusal": (Ending.REFUSED, "the model, or its provider's filter, refused"),
    "context": (Ending.CONTEXT_OVERFLOW, "the request does not fit in the model's context"),
    "invalid": (Ending.INVALID_OUTPUT, "the provider could not hold the reply to its schema"),
}


class CallError(Exception):
    def __init__(
        self,
        ending: Ending,
        message: str,
        *,
        billed: bool = False,
        usage: Usage | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.ending = ending
        self.rule = RULES[ending]
        self.billed = billed
        """The request may have been acted on."""
        self.usage = usage if usage and usage.prompt else None
        """What the server counted for it, if it said."""
        self.retry_after = retry_after
        """The seconds that the server asked for, however many."""


def ending_of_status(status: int) -> Ending:
    """What an HTTP status that is not a success means, where the body says nothing more."""
    if status == 401:
        return Ending.BAD_KEY
    if status == 429:
        return Ending.THROTTLED
    if status in (502, 503, 504, 529):
        return Ending.UNAVAILABLE
    return Ending.SERVER_ERROR if status >= 500 or status in (408, 409, 424) else Ending.REJECTED


def failure_of_reply(reply: Reply) -> Failure | None:
    """What is wrong with a reply that no step could use."""
    if reply.stop == "length" and reply.message.tool_calls:
        return failure_of(Ending.TRUNCATED, "the output limit cut a tool call short")
    if reply.stop == "length" and not reply.message.content.strip():
        return failure_of(Ending.TRUNCATED, "the model's output ended before it had begun an answer")
    return failure_of(*_BAD_STOPS[reply.stop]) if reply.stop in _BAD_STOPS else None


def failure_of(ending: Ending, cause: str) -> Failure:
    category = RULES[ending].category
    assert category is not None, "only what the pipeline itself did is a failure"
    return Failure(category=category, cause=cause)


def blame(party: Party, ending: Ending, cause: str) -> Exception:
    """What ends the attempt, once the call is not to be sent again."""
    rule = RULES[ending]
    if rule.action == "fail":
        return FailedError(failure_of(ending, cause))
    if rule.action == "abort":
        return InterruptedWorkError()
    if rule.stop:
        return JobStopError(rule.stop, cause, party)
    return FaultError(party, cause, retry=rule.action == "retry")
