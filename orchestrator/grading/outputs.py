"""Grading what the pipeline and each of its steps gave: answers, fields and the listed graders."""

from dataclasses import dataclass, field, replace

from pydantic import JsonValue

from orchestrator.grading import listed
from orchestrator.grading.differences import Mismatch
from orchestrator.grading.fields.form import Fields
from orchestrator.grading.fields.marks import FieldMark
from orchestrator.grading.fields.verdicts import mark_fields
from orchestrator.grading.findings import Check, Context, Finding
from orchestrator.grading.grade import GraderMark
from orchestrator.grading.wording import is_answer
from orchestrator.testsets import graders as specs
from orchestrator.testsets.cases import Expected
from orchestrator.text import storable
from orchestrator.trials.record import Record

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

    def run(self, expected: Expected) -> None:
        """What is expected of a step that this pipeline does not have is passed over."""
        runs = {run.name: run for run in self.record.runs}
        outputs = {None: self.record.output} | {name: run.output for name, run in runs.items()}
        for name, wanted in expected.steps.items():
            if name in runs:
                self._skipping(name, wanted.skipped, runs[name].skipped)
                self._answer(name, wanted.answer, outputs[name])
                self._fields(name, wanted.fields, outputs[name])
        self._answer(None, expected.answer, self.record.output)
        self._fields(None, expected.fields, self.record.output)
        for grader in expected.all_graders():
            if grader.step in outputs:
                self._listed(grader, outputs[grader.step])

    def _skipping(self, step: str, wanted: bool | None, skipped: bool) -> None:
        self.steps.add(step)
        if wanted not in (None, skipped):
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
        marks = mark_fields(fields, output, self.context.source, self.context.needs.form)
        self.fields += [mark.model_copy(update={"step": step}) for mark in marks] if step else marks
        for verdict, (category, words) in _FIELD_FAULTS.items():
            for mark in (mark for mark in marks if mark.verdict == verdict):
                found = Mismatch(
                    (), "missing" if verdict == "missing" else "different", mark.expected, mark.actual
                )
                self.findings.append(Finding(category, f"{mark.field!r} {words}", [found], mark.field, step))
        for mark in (mark for mark in marks if mark.quote_found is False):
            cause = f"the quote for {mark.field!r} is not in the input"
            found = Mismatch((), "unexpected", actual=mark.quote)
            self.findings.append(Finding("bad_quote", cause, [found], f"{mark.field}.quote", step))

    def _listed(self, grader: specs.GraderSpec, output: JsonValue) -> None:
        failure, negate = self.record.failure, False
        if isinstance(grader, specs.CostLimit | specs.LatencyLimit):
            if failure:
                return
            check = listed.check_limit(grader, self.record)
        elif isinstance(grader, specs.Refusal) and was_refused(self.record, grader):
            check, negate = listed.refusal(True, output), grader.negate
        elif failure:
            return  # The trial has failed anyway, and a judge would cost money.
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


def was_refused(record: Record, grader: specs.Refusal) -> bool:
    """Whether the provider itself marked the reply as a refusal, which ends the pipeline."""
    failure = record.failure
    return failure is not None and failure.category == "refused" and grader.step in (None, failure.step)
