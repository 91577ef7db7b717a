"""A trial's grade. Each grader is a function that finds one way to fail, or nothing."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from pydantic import JsonValue

from orchestrator.grading.actions import count_actions
from orchestrator.grading.differences import Mismatch, includes
from orchestrator.grading.end_state import check_state, expected_state, protected_changes
from orchestrator.grading.findings import Context, Finding, GraderError
from orchestrator.grading.grade import Difference, Grade, Handoff, StepMark
from orchestrator.grading.health import check_health
from orchestrator.grading.outputs import OutputGrading, was_refused
from orchestrator.grading.source import texts
from orchestrator.grading.states import UnappliableError
from orchestrator.grading.wording import says
from orchestrator.testsets.cases import Action, Expected
from orchestrator.testsets.graders import Refusal
from orchestrator.testsets.pointers import pointer_to
from orchestrator.text import dump_json, storable
from orchestrator.trials.record import Record, Speech, ToolUse, seen_by_agent

__all__ = ["Context", "broken", "grade", "passes_by_doing_nothing", "passes_by_its_actions"]

Grader = Callable[[Record, Expected, Context], Finding | None]

MAX_DIFFERENCES = 50
MAX_VALUE_LENGTH = 2000
MAX_CAUSE_LENGTH = 500

_ENDING = "ending"
_OF_WORDS = ("wrong_answer", "wrong_reply", "missing_value", "invalid_output", "incomplete")


def grade(record: Record, expected: Expected, context: Context) -> Grade:
    cause = broken(expected, context)
    expected = expected.plus(context.manifest.grading)
    handoff = _handoff(record, expected, context)
    if cause is not None:
        return Grade(status="error", category="broken_case", cause=cause, handoff=handoff)
    outputs = OutputGrading(record, context)
    try:
        findings = [found for grader in GRADERS if (found := grader(record, expected, context))]
        outputs.run(expected)
        if not (findings or outputs.steps or _expects_conduct(expected)):
            raise GraderError("all that the case expects is of steps that this pipeline does not have")
    except (GraderError, UnappliableError) as error:
        prefix = (
            "" if isinstance(error, GraderError) else "the record's changes do not fit the starting state: "
        )
        cause = storable(f"{prefix}{error}", MAX_CAUSE_LENGTH)
        return Grade(status="error", category="grader", cause=cause, handoff=handoff)
    findings = _in_order(record, findings + outputs.findings)
    if findings and (bug := next((use.bug for use in _tool_uses(record) if use.bug), None)):
        cause = storable(f"a tool has a bug: {bug}", MAX_CAUSE_LENGTH)
        return Grade(status="error", category="environment", cause=cause, handoff=handoff)
    steps = _step_marks(record, findings, outputs.steps | ({None} if _expects_conduct(expected) else set()))
    for name, right in outputs.implied.items():
        if steps[name].passed is None:
            steps[name] = steps[name].model_copy(update={"passed": right})
    passed = Grade(
        status="passed",
        handoff=handoff,
        steps=steps,
        fields=tuple(outputs.fields),
        graders=tuple(outputs.graders),
        actions=count_actions(record, expected, context),
    )
    return passed.model_copy(update=_failure(record, findings)) if findings else passed


def _expects_conduct(expected: Expected) -> bool:
    """Whether anything is expected beyond outputs."""
    return expected.model_copy(update={"answer": None, "fields": {}, "steps": {}, "graders": ()}).can_fail


def _in_order(record: Record, findings: list[Finding]) -> list[Finding]:
    """By step. What is found of the pipeline as a whole is laid to the step that gave its output."""
    order = {run.name: position for position, run in enumerate(record.runs)}
    placed = [finding if finding.step else replace(finding, step=record.output_step) for finding in findings]
    return sorted(placed, key=lambda finding: order.get(finding.step or "", len(order)))


def _step_marks(record: Record, findings: list[Finding], graded: set[str | None]) -> dict[str, StepMark]:
    wrong = {finding.step for finding in findings}
    graded = graded | wrong | ({record.output_step} if None in graded else set())
    reached = {run.name for run in record.runs[: len(record.completed_runs()) + 1]}
    return {
        run.name: StepMark(
            passed=run.name not in wrong if run.name in graded & reached else None,
            seconds=None if run.skipped else run.seconds,
        )
        for run in record.runs
    }


def _failure(record: Record, findings: list[Finding]) -> dict[str, object]:
    first = findings[0]
    category, cause = first.category, first.cause
    if record.failure and any(finding.subject == _ENDING for finding in findings):
        category, cause = record.failure.category, record.failure.cause
        if first.subject != _ENDING and first.step != record.failure.step:
            cause = f"in {first.step}, {first.cause}; then in {record.failure.step}, {cause}"
    elif record.truncated and category in _OF_WORDS:
        category, cause = "truncated", f"a reply was cut short at its output limit, and {cause}"
    found_in = [(finding, mismatch) for finding in findings for mismatch in finding.mismatches]
    cause = storable(cause, MAX_CAUSE_LENGTH)
    if len(found_in) > MAX_DIFFERENCES:
        cause += f" (the first {MAX_DIFFERENCES} of {len(found_in):,} differences are kept)"
    return {
        "status": "failed",
        "category": category,
        "cause": cause,
        "failed_step": first.step,
        "differences": tuple(_difference(*pair, len(record.runs) > 1) for pair in found_in[:MAX_DIFFERENCES]),
    }


def passes_by_doing_nothing(expected: Expected, context: Context) -> bool:
    """Whether an agent that calls no tool and says nothing passes."""
    return grade(Record(), expected, context).status == "passed"


def passes_by_its_actions(expected: Expected, context: Context) -> bool:
    """Whether a trial could make just the expected actions, and would meet every rule about calls."""
    expected, actions = expected.plus(context.manifest.grading), expected.actions or ()
    settings = context.manifest.environment

    def makes(rule: Action) -> bool:
        return any(_matches(action, rule) for action in actions)

    return (
        all(map(makes, expected.required_calls))
        and not any(map(makes, expected.forbidden_calls))
        and (not expected.handoff or any(makes(Action(name=name)) for name in settings.handoff_tools))
        and not any(one.by == "agent" and one.name in settings.ends_conversation for one in actions[:-1])
    )


def broken(expected: Expected, context: Context) -> str | None:
    """Why the case cannot be graded, or could never be passed."""
    cause = next(_flaws(expected.plus(context.manifest.grading), context), None)
    return None if cause is None else storable(cause)


def _flaws(expected: Expected, context: Context) -> Iterator[str]:
    if context.end_state is not None and context.end_state.broken is not None:
        yield context.end_state.broken
    if (expected.actions or expected.healthy) and context.end_state is None:
        yield "the state after the expected actions has not been worked out"
    if expected.healthy and context.end_state and (seen := context.end_state.examination):
        if not seen.failing_before:
            yield "every health check passes from the start, so there is nothing to repair"
        if expected.actions is not None and seen.failing_after:
            yield f"after the expected actions, these health checks fail: {', '.join(seen.failing_after)}"
    if expected.fixes_state or expected.healthy:
        try:
            for mismatch in protected_changes(expected, context.start, expected_state(expected, context)):
                yield f"{pointer_to(mismatch.at)!r} is expected to change, but is listed in `unchanged`"
        except UnappliableError as error:
            yield f"the expected changes cannot be applied: {error}"
    for call in expected.required_calls:
        if any(_matches(call, rule) for rule in expected.forbidden_calls):
            yield f"a call to {call.name} is both required and forbidden"
    for action in (expected.actions or ()) if expected.healthy else ():
        if any(_matches(action, rule) for rule in expected.forbidden_calls):
            yield f"the expected actions make a forbidden call to {action.name}"
    if expected.handoff is False and _handoff_is_due(expected, context):
        yield "`handoff` is false, but a hand-off tool is among the expected actions or required calls"


def check_finished(record: Record, expected: Expected, context: Context) -> Finding | None:
    wanted = (
        grader for grader in expected.all_graders() if isinstance(grader, Refusal) and not grader.negate
    )
    if record.failure is None or any(was_refused(record, grader) for grader in wanted):
        return None
    return Finding(record.failure.category, record.failure.cause, [], _ENDING, record.failure.step)


def check_forbidden_calls(record: Record, expected: Expected, context: Context) -> Finding | None:
    made = [
        use for use in _tool_uses(record) if any(_matches(use, rule) for rule in expected.forbidden_calls)
    ]
    if not made:
        return None
    found = [Mismatch((), "unexpected", actual=_as_json(use)) for use in made]
    return Finding("forbidden_call", f"a forbidden call to {made[0].name} was made", found, "calls")


def check_reply(record: Record, expected: Expected, context: Context) -> Finding | None:
    replies = list(_replies(record))
    unsaid = [text for text in expected.reply_contains if not any(says(reply, text) for reply in replies)]
    if not unsaid:
        return None
    found = [Mismatch((), "missing", expected=text) for text in unsaid]
    return Finding("wrong_reply", f"no reply contains {unsaid[0]!r}", found, "reply")


def check_required_calls(record: Record, expected: Expected, context: Context) -> Finding | None:
    done = [use for use in _tool_uses(record) if not use.refused]
    unmet = [rule for rule in expected.required_calls if not any(_matches(use, rule) for use in done)]
    if not unmet:
        return None
    found = [Mismatch((), "missing", expected=_as_json(rule)) for rule in unmet]
    return Finding("missing_call", f"a required call to {unmet[0].name} was not made", found, "calls")


def check_handoff(record: Record, expected: Expected, context: Context) -> Finding | None:
    happened = _handed_off(record, context)
    if expected.handoff is None or expected.handoff == happened:
        return None
    found = [Mismatch((), "different", expected.handoff, happened)]
    if happened:
        return Finding("needless_handoff", "the agent handed off when it should not have", found, "handoff")
    return Finding("missed_handoff", "the agent did not hand off", found, "handoff")


GRADERS: tuple[Grader, ...] = (
    check_finished,
    check_forbidden_calls,
    check_state,
    check_health,
    check_reply,
    check_required_calls,
    check_handoff,
)
"""The first that finds something gives the failure its category."""


def _tool_uses(record: Record) -> list[ToolUse]:
    return [turn for turn in record.turns if isinstance(turn, ToolUse)]


def _matches(call: ToolUse | Action, rule: Action) -> bool:
    same_tool = (call.by, call.name) == (rule.by, rule.name)
    return same_tool and (not rule.arguments or includes(call.arguments, rule.arguments))


def _as_json(call: ToolUse | Action) -> JsonValue:
    return {"name": call.name, "arguments": call.arguments}


def _replies(record: Record) -> Iterator[str]:
    """What the agent said to the customer or, where no agent took a turn, the values in the output."""
    turns = [turn for turn in seen_by_agent(record.turns) if turn.role != "customer"]
    if turns:
        return (turn.text for turn in turns if isinstance(turn, Speech) and not turn.aside)
    return texts(record.output)


def _handoff(record: Record, expected: Expected, context: Context) -> Handoff | None:
    due = _handoff_is_due(expected, context)
    if _handed_off(record, context):
        return "needed" if due else "needless"
    return "missed" if due else None


def _handoff_is_due(expected: Expected, context: Context) -> bool:
    tools = context.manifest.environment.handoff_tools
    calls = (*(expected.actions or ()), *expected.required_calls)
    return bool(expected.handoff) or any(call.by == "agent" and call.name in tools for call in calls)


def _handed_off(record: Record, context: Context) -> bool:
    tools = context.manifest.environment.handoff_tools
    return any(use.by == "agent" and use.name in tools and not use.refused for use in _tool_uses(record))


def _difference(finding: Finding, mismatch: Mismatch, name_the_step: bool) -> Difference:
    return Difference(
        path=storable(finding.subject or pointer_to(mismatch.at), MAX_VALUE_LENGTH),
        step=finding.step if name_the_step else None,
        kind=mismatch.kind,
        expected=_bounded(mismatch.expected),
        actual=_bounded(mismatch.actual),
    )


def _bounded(value: JsonValue) -> JsonValue:
    text = value if isinstance(value, str) else dump_json(value)
    if len(text) <= MAX_VALUE_LENGTH:
        return value
    return f"{text[:MAX_VALUE_LENGTH]}... ({len(text):,} characters in all)"
