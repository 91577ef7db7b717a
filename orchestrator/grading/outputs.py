"""Grading what the pipeline and each of its steps gave: answers, fields and the listed graders."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile

from pydantic import JsonValue

from orchestrator.grading import listed
from orchestrator.grading.differences import Mismatch
from orchestrator.grading.fields.filled import form_in, is_unreadable
from orchestrator.grading.fields.form import Fields
from orchestrator.grading.fields.marks import FieldMark
from orchestrator.grading.fields.verdicts import mark_fields
from orchestrator.grading.findings import Check, Context, Finding
from orchestrator.grading.grade import GraderMark
from orchestrator.grading.wording import is_answer
from orchestrator.testsets import graders as specs
from orchestrator.testsets.cases import Expected
from orchestrator.text import storable
from orchestrator.trials.record import Record, StepRun

_FIELD_FAULTS = {
    "invented": ("invented_value", "has a value that the input does not support"),
    "guessed": ("guessed_value", "has a value where the input leaves it open"),
    "wrong": ("wrong_value", "has the wrong value"),
    "missing": ("missing_value", "is blank"),
}
"""Gravest first."""


@dataclass
class OutputGrading:
    record: Record
    context: Context
    findings: list[Finding] = field(default_factory=list)
    fields: list[FieldMark] = field(default_factory=list)
    graders: list[GraderMark] = field(default_factory=list)
    steps: set[str | None] = field(default_factory=set)
    """Those of which something was expected, with None for the pipeline."""
    implied: dict[str, bool] = field(default_factory=dict)
    """Whether a step that made the form, which later steps then had, made it right."""
    _delivered: set[str | None] = field(default_factory=set)

    def run(self, expected: Expected) -> None:
        """What is expected of a step that this pipeline does not have, or never reached, is passed over."""
        record = self.record
        refusals = (
            one for one in expected.all_graders() if isinstance(one, specs.Refusal) and not one.negate
        )
        failure = None if any(was_refused(record, grader) for grader in refusals) else record.failure
        finished = record.completed_runs() if failure else record.runs
        runs = {run.name: run for run in record.runs[: len(finished) + 1]}
        outputs = {None: record.output} | {name: run.output for name, run in runs.items()}
        self._delivered = {run.name for run in finished} | (set() if failure else {None})
        for name, wanted in expected.steps.items():
            if name in runs:
                self._skipping(name, wanted.skipped, runs[name].skipped)
                self._answer(name, wanted.answer, outputs[name])
                self._fields(name, wanted.fields, outputs[name])
        self._answer(None, expected.answer, record.output)
        self._fields(None, expected.fields, record.output)
        for grader in expected.all_graders():
            # A judge would cost money for an output that never came.
            if grader.step in self._delivered:
                self._listed(grader, outputs[grader.step])

    def _skipping(self, step: str, wanted: bool | None, skipped: bool) -> None:
        if wanted is None:
            return
        self.steps.add(step)
        if wanted != skipped:
            cause = "the step was skipped" if skipped else "the step ran, and should have been skipped"
            found = [Mismatch((), "different", wanted, skipped)]
            self.findings.append(Finding("wrong_route", cause, found, "skipped", step))

    def _answer(self, step: str | None, answer: JsonValue, output: JsonValue) -> None:
        if answer is None:
            return
        self.steps.add(step)
        if not any(is_answer(output, one) for one in (answer if isinstance(answer, list) else [answer])):
            found = [Mismatch((), "different", answer, output)]
            cause = "the output is not an accepted answer"
            self.findings.append(Finding("wrong_answer", cause, found, "answer", step))

    def _fields(self, step: str | None, fields: Fields, output: JsonValue) -> None:
        if not fields:
            return
        self.steps.add(step)
        delivered, maker = step in self._delivered, None
        if step is None and delivered:
            output, maker = _form_and_maker(self.record, fields)
        marks = self._marks(fields, output)
        if unreadable := delivered and is_unreadable(output):
            found = Mismatch((), "different", None, output)
            self.findings.append(
                Finding("invalid_output", "the output holds no form", [found], "fields", step)
            )
        if unreadable or not delivered:
            # Nobody chose to leave those fields blank.
            marks = [mark for mark in marks if mark.verdict != "right"]
        self.fields += [mark.model_copy(update={"step": step}) for mark in marks] if step else marks
        passed_on = []
        if maker:
            passed_on = list(_faults(marks if maker.output == output else self._marks(fields, maker.output)))
            self.implied[maker.name] = not passed_on
        for fault in _faults(marks):
            self.findings.append(replace(fault, step=maker.name if maker and fault in passed_on else step))

    def _marks(self, fields: Fields, output: JsonValue) -> list[FieldMark]:
        return mark_fields(fields, output, self.context.source, self.context.needs.form)

    def _listed(self, grader: specs.GraderSpec, output: JsonValue) -> None:
        negate = False
        if isinstance(grader, specs.CostLimit | specs.LatencyLimit):
            check = listed.check_limit(grader, self.record)
        elif isinstance(grader, specs.Refusal) and was_refused(self.record, grader):
            check, negate = listed.refusal(True, output), grader.negate
        else:
            check, negate = listed.check_output(grader, output, self.context), grader.negate
        self._note(grader, replace(check, holds=check.holds != negate))

    def _note(self, grader: specs.GraderSpec, check: Check) -> None:
        self.steps.add(grader.step)
        reason = storable(check.reason, 500)
        self.graders.append(
            GraderMark(
                type=grader.type, step=grader.step, passed=check.holds, score=check.score, reason=reason
            )
        )
        if not check.holds:
            category = check.category or listed.CATEGORIES.get(grader.type, "wrong_answer")
            found = [Mismatch((), "different", check.expected, check.actual)]
            self.findings.append(Finding(category, reason, found, check.subject or grader.type, grader.step))


def _form_and_maker(record: Record, fields: Fields) -> tuple[JsonValue, StepRun | None]:
    """The form that the pipeline gave, and the model's step that filled it in, if code came after that."""

    def has_fields(output: JsonValue) -> bool:
        return not fields.keys().isdisjoint(form_in(output) or ())

    before = list(takewhile(lambda run: run.name != record.output_step, record.runs))
    filling = [run for run in before if has_fields(run.output)]
    output = record.output
    is_code = bool(before) and len(before) < len(record.runs) and not record.runs[len(before)].calls
    if is_code and output not in (None, {}) and not has_fields(output):
        # It is a report on the form, in a shape that is not known as a verdict.
        output = filling[-1].output if filling else None if any(run.skipped for run in before) else output
    return output, next((run for run in reversed(filling) if run.calls), None) if is_code else None


def _faults(marks: list[FieldMark]) -> Iterator[Finding]:
    for verdict, (category, words) in _FIELD_FAULTS.items():
        for mark in (mark for mark in marks if mark.verdict == verdict):
            found = Mismatch(
                (), "missing" if verdict == "missing" else "different", mark.expected, mark.actual
            )
            yield Finding(category, f"{mark.field!r} {words}", [found], mark.field)
    for mark in (mark for mark in marks if mark.quote_found is False):
        cause = f"the quote for {mark.field!r} is not in the input"
        yield Finding(
            "bad_quote", cause, [Mismatch((), "unexpected", actual=mark.quote)], f"{mark.field}.quote"
        )


def was_refused(record: Record, grader: specs.Refusal) -> bool:
    """Whether the provider itself marked the reply as a refusal, which ends the pipeline."""
    failure = record.failure
    return failure is not None and failure.category == "refused" and grader.step in (None, failure.step)
