"""The replay provider: a trial's replies come from a recording, in order, step by step."""

from orchestrator.calls.messages import Message, Reply
from orchestrator.pipelines.steps import GRADING_STEPS
from orchestrator.recordings.lines import RecordedTrial
from workers.gateway.endings import FailedError, FaultError


def replay(
    recorded: RecordedTrial | None, step: str, position: int, request_hash: str
) -> tuple[Reply, float]:
    """The reply to a step's call at `position`, and the milliseconds that it took when it was recorded."""
    if recorded is None:
        raise _mismatch("the recording does not have this trial")
    calls = [call for call in recorded.calls if call.step == step]
    if step in GRADING_STEPS and any(call.request for call in calls):
        # A job that was graded again holds the verdicts of each revision. The latest counts.
        calls, position = [call for call in calls if call.request == request_hash][-1:], 0
    if position >= len(calls):
        # The step cap is this job's own to enforce. With a higher one, the recording has merely run out.
        if recorded.failure and recorded.failure.cap != "steps" and step not in GRADING_STEPS:
            raise FailedError(recorded.failure)
        raise _mismatch(f"the recording ends after {len(calls)} replies for the step {step!r}")
    call = calls[position]
    if call.request not in (None, request_hash):
        raise _mismatch(
            f"call {position + 1} of the step {step!r} is not the one that was recorded: "
            "the input, prompt, tools or a tool's result has changed"
        )
    reply = Reply(
        message=Message(role="assistant", content=call.content, tool_calls=call.tool_calls),
        stop=call.stop or ("tool_calls" if call.tool_calls else "end"),
        usage=call.usage,
        served_model=call.served_model,
    )
    return reply, call.latency_ms


def _mismatch(cause: str) -> FaultError:
    return FaultError("recording", cause, retry=False)
