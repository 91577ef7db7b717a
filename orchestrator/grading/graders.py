"""A trial's grade. Each grader is a function that finds one way to fail, or nothing."""

from collections.abc import Callable, Iterator

from pydantic import JsonValue

from orchestrator.grading.differences import Mismatch, includes
from orchestrator.grading.end_state import check_state, expected_state, protected_changes
from orchestrator.grading.findings import Context, Finding
from orchestrator.grading.grade import Difference, Grade, Handoff
from orchestrator.grading.states import UnappliableError
from orchestrator.grading.wording import is_answer, says
from orchestrator.testsets.cases import Action, Expected
from orchestrator.testsets.pointers import members, pointer_to
from orchestrator.text import dump_json, storable
from orchestrator.trials.record import Record, Speech, ToolUse

__all__ = ["Context", "broken", "grade", "passes_by_doing_nothing"]

Grader = Callable[[Record, Expected, Context], Finding | None]

MAX_DIFFERENCES = 50
MAX_VALUE_LENGTH = 2000
MAX_CAUSE_LENGTH = 500


def grade(record: Record, expected: Expected, context: Context) -> Grade:
    cause = broken(expected, context)
    expected = expected.plus(context.manifest.grading)
    handoff = _handoff(record, expected, context)
    if cause is not None:
        return Grade(status="error", category="broken_case", cause=cause, handoff=handoff)
    try:
        findings = [found for grader in GRADERS if (found := grader(record, expected, context))]
    except UnappliableError as error:
        cause = storable(f"the record's changes do not fit the starting state: {error}", MAX_CAUSE_LENGTH)
        return Grade(status="error", category="grader", cause=cause, handoff=handoff)
    if not findings:
        return Grade(status="passed", handoff=handoff)
    found_in = [(finding.subject, mismatch) for finding in findings for mismatch in finding.mismatches]
    cause = storable(findings[0].cause, MAX_CAUSE_LENGTH)
    if len(found_in) > MAX_DIFFERENCES:
        cause += f" (the first {MAX_DIFFERENCES} of {len(found_in):,} differences are kept)"
    return Grade(
        status="failed",
        category=findings[0].category,
        cause=cause,
        differences=tuple(_difference(*pair) for pair in found_in[:MAX_DIFFERENCES]),
        handoff=handoff,
    )


def passes_by_doing_nothing(expected: Expected, context: Context) -> bool:
    """Whether an agent that calls no tool and says nothing passes."""
    return grade(Record(), expected, context).status == "passed"


def broken(expected: Expected, context: Context) -> str | None:
    """Why the case cannot be graded, or could never be passed."""
    cause = next(_flaws(expected.plus(context.manifest.grading), context), None)
    return None if cause is None else storable(cause)


def _flaws(expected: Expected, context: Context) -> Iterator[str]:
    if context.end_state is not None and context.end_state.broken is not None:
        yield context.end_state.broken
    if expected.actions and context.end_state is None:
        yield "the state after the expected actions has not been worked out"
    if expected.fixes_state:
        try:
            for mismatch in protected_changes(expected, context.start, expected_state(expected, context)):
                yield f"{pointer_to(mismatch.at)!r} is expected to change, but is listed in `unchanged`"
        except UnappliableError as error:
            yield f"the expected changes cannot be applied: {error}"
    for call in expected.required_calls:
        if any(_matches(call, rule) for rule in expected.forbidden_calls):
            yield f"a call to {call.name} is both required and forbidden"
    if expected.handoff is False and _handoff_is_due(expected, context):
        yield "`handoff` is false, but a hand-off tool is among the expected actions or required calls"


def check_finished(record: Record, expected: Expected, context: Context) -> Finding | None:
    return Finding(record.failure.category, record.failure.cause, []) if record.failure else None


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
    return _wrong_words(record, "wrong_reply", f"no reply contains {unsaid[0]!r}", found, "reply")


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


def check_answer(record: Record, expected: Expected, context: Context) -> Finding | None:
    accepted = expected.answer if isinstance(expected.answer, list) else [expected.answer]
    if expected.answer is None or any(is_answer(record.output, answer) for answer in accepted):
        return None
    found = [Mismatch((), "different", expected.answer, record.output)]
    return _wrong_words(record, "wrong_answer", "the output is not an accepted answer", found, "answer")


GRADERS: tuple[Grader, ...] = (
    check_finished,
    check_forbidden_calls,
    check_state,
    check_reply,
    check_required_calls,
    check_handoff,
    check_answer,
)
"""The first that finds something gives the failure its category."""


def _wrong_words(record: Record, category: str, cause: str, found: list[Mismatch], subject: str) -> Finding:
    if record.truncated:
        return Finding("truncated", f"a reply was cut short at max_tokens, and {cause}", found, subject)
    return Finding(category, cause, found, subject)


def _tool_uses(record: Record) -> list[ToolUse]:
    return [turn for turn in record.turns if isinstance(turn, ToolUse)]


def _matches(call: ToolUse | Action, rule: Action) -> bool:
    return call.name == rule.name and (not rule.arguments or includes(call.arguments, rule.arguments))


def _as_json(call: ToolUse | Action) -> JsonValue:
    return {"name": call.name, "arguments": call.arguments}


def _replies(record: Record) -> Iterator[str]:
    """What the agent said to the customer or, where no agent took a turn, the values in the output."""
    turns = [turn for turn in record.turns if turn.role != "customer"]
    if turns:
        return (turn.text for turn in turns if isinstance(turn, Speech) and not turn.aside)
    return _texts(record.output)


def _texts(value: JsonValue) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in members(value).values():
            yield from _texts(member)
    elif value is not None:
        yield str(value)


def _handoff(record: Record, expected: Expected, context: Context) -> Handoff | None:
    due = _handoff_is_due(expected, context)
    if _handed_off(record, context):
        return "needed" if due else "needless"
    return "missed" if due else None


def _handoff_is_due(expected: Expected, context: Context) -> bool:
    tools = context.manifest.environment.handoff_tools
    calls = (*(expected.actions or ()), *expected.required_calls)
    return bool(expected.handoff) or any(call.name in tools for call in calls)


def _handed_off(record: Record, context: Context) -> bool:
    tools = context.manifest.environment.handoff_tools
    return any(use.name in tools and not use.refused for use in _tool_uses(record))


def _difference(subject: str | None, mismatch: Mismatch) -> Difference:
    return Difference(
        path=subject or storable(pointer_to(mismatch.at), MAX_VALUE_LENGTH),
        kind=mismatch.kind,
        expected=_bounded(mismatch.expected),
        actual=_bounded(mismatch.actual),
    )


def _bounded(value: JsonValue) -> JsonValue:
    text = value if isinstance(value, str) else dump_json(value)
    if len(text) <= MAX_VALUE_LENGTH:
        return value
    return f"{text[:MAX_VALUE_LENGTH]}... ({len(text):,} characters in all)"
