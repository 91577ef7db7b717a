"""One trial, for a person to read: what differed, then what was said and done, then the calls."""

import json
from collections.abc import Iterator, Mapping, Sequence

from pydantic import JsonValue
from rich.text import Text

from orchestrator.grading.fields.marks import FieldMark
from orchestrator.grading.grade import Difference, Grade, GraderMark, StepMark
from orchestrator.numerals import counted, usd
from orchestrator.trials.record import Speech, StepRun, Turn
from orchestrator.trials.views import Call, TrialDetail
from trialyard.cli.terminal import duration, heading, pairs, plain, say, shortened, table

STATUS_STYLES = {"passed": "green", "failed": "red", "error": "yellow"}

_VERDICT_STYLES = {"right": "green", "guessed": "bold red", "invented": "bold red", None: "dim"}
_MAX_CELL = 120
_MAX_VALUE = 600
_MAX_SPEECH = 4000


def print_trial(trial: TrialDetail) -> None:
    category = f" ({trial.category})" if trial.category else ""
    say(f"Trial {trial.id}: {trial.status}{category}", f"bold {STATUS_STYLES.get(trial.status, '')}")
    pairs(_facts(trial))
    grade = trial.grades[-1] if trial.grades and trial.status in ("passed", "failed") else None
    if grade:
        _print_differences(grade)
        _print_fields(grade.fields)
        _print_graders(grade.graders)
    if trial.record and len(trial.record.runs) > 1:
        _print_steps(trial.record.runs, grade.steps if grade else {})
    heading("Conversation")
    pairs(_conversation(trial))
    for run in trial.record.runs if trial.record else ():
        for asked in run.requests:
            outcome = asked.problem or asked.status or f"{asked.received_bytes:,} bytes received"
            pairs([("", f"{asked.method} {asked.host}:{asked.port}{asked.path or ''}: {outcome}")])
        if run.log:
            heading(f"Log of {run.name}")
            pairs([("", run.log.rstrip()[-_MAX_SPEECH:])])
    if trial.calls:
        _print_calls(trial.calls)


def _facts(trial: TrialDetail) -> Iterator[tuple[str, str]]:
    if trial.cause:
        yield "Cause", trial.cause
    if trial.failed_step:
        yield "Failed step", trial.failed_step
    if trial.actions:
        done = (f"{count.done} of the {party}'s {count.required}" for party, count in trial.actions.items())
        yield "Actions done", ", ".join(done)
    yield "Case", f"{trial.case_id}, trial index {trial.index}"
    yield "Level", trial.level
    yield "Job", trial.job_id
    took = "" if trial.seconds is None else f", {duration(trial.seconds)}"
    yield "Cost", f"{usd(trial.cost_usd)}{took}, {counted(trial.attempts, 'attempt')}"
    if len(trial.grades) > 1:
        yield "Grades", ", ".join(f"{grade.status} in revision {grade.revision}" for grade in trial.grades)


def _print_differences(grade: Grade) -> None:
    """Those of fields are left to the table of fields."""
    in_table = {path for mark in grade.fields for path in (mark.field, f"{mark.field}.quote")}
    differences = [difference for difference in grade.differences if difference.path not in in_table]
    if differences:
        heading("Differences")
    for difference in differences:
        say(f"  {_placed(difference.step, difference.path)}", "cyan")
        pairs(_sides(difference))


def _print_fields(marks: Sequence[FieldMark]) -> None:
    if not marks:
        return
    heading("Fields")
    rows = [
        (
            _placed(mark.step, mark.field),
            plain(mark.verdict or "not asked", _VERDICT_STYLES.get(mark.verdict, "red")),
            _cell(mark.expected) if mark.verdict else "",
            _cell(mark.actual),
            {True: "found", False: "not found", None: "unchecked"}[mark.quote_found] if mark.quote else "",
        )
        for mark in marks
    ]
    quote = "=quote" if any(mark.quote for mark in marks) else ""
    table(("field", "=verdict", "expected", "actual", quote), rows)
    for remark in dict.fromkeys(_remarks(marks)):
        say(f"  {remark}", "yellow")


def _remarks(marks: Sequence[FieldMark]) -> Iterator[str]:
    for mark in marks:
        if mark.note:
            yield f"{_placed(mark.step, mark.field)}: {mark.note}"
        if mark.quote_found is False:
            yield f"{_placed(mark.step, mark.field)}: the input does not say {_json(mark.quote)}"


def _cell(value: JsonValue) -> str:
    return "(blank)" if value is None else shortened(json.dumps(value, ensure_ascii=False), _MAX_CELL)


def _print_graders(marks: Sequence[GraderMark]) -> None:
    if not marks:
        return
    heading("Graders")
    rows = [
        (
            _placed(mark.step, mark.type),
            _result(mark.passed),
            "" if mark.score is None else f"{mark.score:.3g}",
            mark.reason or "",
        )
        for mark in marks
    ]
    table(("", "=", ">", ""), rows, header=False)


def _print_steps(runs: Sequence[StepRun], marks: Mapping[str, StepMark]) -> None:
    heading("Steps")
    rows = []
    for run in runs:
        result = _result(marks.get(run.name, StepMark()).passed)
        ran = (duration(run.seconds), usd(run.cost_usd), _json(run.output))
        rows.append((run.name, result, *(("-", "-", "(skipped)") if run.skipped else ran)))
    table(("step", "=result", ">time", ">cost", "output"), rows)


def _result(passed: bool | None) -> Text:
    if passed is None:
        return plain("not graded", "dim")
    status = "passed" if passed else "failed"
    return plain(status, STATUS_STYLES[status])


def _placed(step: str | None, name: str) -> str:
    return name if step is None else f"{step}: {name}"


def _sides(difference: Difference) -> Iterator[tuple[str, Text]]:
    expected = "(nothing)" if difference.kind == "unexpected" else _json(difference.expected)
    actual = "(nothing)" if difference.kind == "missing" else _json(difference.actual)
    yield "  expected", plain(expected, "green")
    yield "  actual", plain(actual, "red")


def _conversation(trial: TrialDetail) -> Iterator[tuple[str | Text, str | Text]]:
    if trial.case.customer:
        yield plain("story", "dim"), plain(shortened(trial.case.customer, _MAX_SPEECH), "dim")
    turns = trial.record.turns if trial.record else ()
    opens_with_input = bool(turns) and turns[0].role == "customer"
    if trial.case.input is not None and not opens_with_input:
        yield "input", _words(trial.case.input)
    for turn in turns:
        yield from _turn(turn)
    if trial.removed_by:
        yield "", plain(f"(the transcript was removed by {trial.removed_by}; the scores stay)", "dim")
    elif trial.record is None:
        yield "", plain("(this trial left no record)", "dim")
    elif not turns and trial.record.output is not None:
        yield "output", _words(trial.record.output)


def _turn(turn: Turn) -> Iterator[tuple[str | Text, str | Text]]:
    if isinstance(turn, Speech):
        label, style = ("aside", "dim") if turn.aside else (turn.role, "")
        yield plain(label, style or "bold"), plain(shortened(turn.text, _MAX_SPEECH), style)
        return
    whose = "tool" if turn.by == "agent" else "customer's tool"
    yield plain(whose, "cyan"), plain(f"{turn.name} {_json(turn.arguments)}", "cyan")
    label, style = ("  refused", "yellow") if turn.refused else ("  result", "dim")
    yield plain(label, style), plain(shortened(turn.result, _MAX_VALUE), style)


def _print_calls(calls: list[Call]) -> None:
    heading("Calls")
    columns = (">#", ">attempt", "step", "state", ">tokens in", ">out", ">cost", ">time")
    table(columns, (_call_row(number, call) for number, call in enumerate(calls, start=1)))
    for number, call in enumerate(calls, start=1):
        if call.fault:
            say(f"  #{number}: {shortened(call.fault, _MAX_VALUE)}", "yellow")
    if any(call.estimated for call in calls):
        say("  ~ is a reservation, charged because the real figure never came.", "dim")


def _call_row(number: int, call: Call) -> tuple[str, ...]:
    usage = call.reply.usage if call.reply else None
    return (
        str(number),
        str(call.attempt),
        call.step,
        call.state,
        f"{usage.prompt:,}" if usage else "-",
        f"{usage.output:,}" if usage else "-",
        ("~" if call.estimated else "") + usd(call.cost_usd),
        "-" if call.latency_ms is None else duration(call.latency_ms / 1000),
    )


def _words(value: JsonValue) -> str:
    return shortened(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), _MAX_SPEECH)


def _json(value: JsonValue) -> str:
    return shortened(json.dumps(value, ensure_ascii=False), _MAX_VALUE)
