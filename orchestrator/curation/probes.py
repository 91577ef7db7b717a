"""The checks that give a case's own graders a made-up trial, or ask them what the input supports.

Nothing here runs uploaded code or calls a model. A grader that needs either is taken to pass, so a failure
is certain, and a pass that rests on such a grader is left undecided.
"""

from dataclasses import replace

from pydantic import JsonValue

from orchestrator.curation.verdicts import Found, Undecided, Verdict
from orchestrator.grading import graders
from orchestrator.grading.fields.verdicts import doubts
from orchestrator.grading.findings import Check, Context, GraderError
from orchestrator.grading.states import stated_changes
from orchestrator.testsets.cases import Case, Expected, Rules
from orchestrator.testsets.environment import ActionList, EndState
from orchestrator.testsets.graders import Function, Judge, Similarity
from orchestrator.text import dump_json, storable
from orchestrator.trials.record import Record, StepRun

_NEEDS_A_WORKER = {
    "judge": "a judge",
    "python": "the test set's own grader",
    "similarity": "an embedding model",
}
_VALUES_NAMED = 5


def doing_nothing(case: Case, context: Context) -> Verdict:
    """No step runs, no tool is called, and the output is empty."""
    record = Record(runs=tuple(StepRun(name=name, skipped=True) for name in context.needs.steps))
    return _probe(record, case.expected, context, "it passes with no output and no change")


def likely_wrong(case: Case, context: Context) -> Verdict:
    """It states only a result, so the rules about how that was reached neither fail it nor are ruled out."""
    if (wrong := case.likely_wrong) is None:
        return Undecided("the case states no `likely_wrong`")
    changes = stated_changes(Expected.model_construct(changes=wrong.changes, removed=wrong.removed))
    has_output = wrong.output is not None or not changes
    expected, lacking = _of_result_alone(case.expected.plus(context.manifest.grading), has_output=has_output)
    undecided = Undecided(f"it turns on {' or '.join(lacking)}, which `likely_wrong` does not state")
    if not expected.can_fail:
        return undecided
    context = replace(context, manifest=context.manifest.model_copy(update={"grading": Rules()}))
    message = "the graders pass its likely wrong result" + (f": {wrong.why}" if wrong.why else "")
    verdict = _probe(Record(output=wrong.output, left=tuple(changes)), expected, context, message)
    return undecided if lacking and isinstance(verdict, Found) else verdict


def unsupported(case: Case, context: Context, *, has_tools: bool) -> Verdict:
    forms = list(case.expected.forms())
    if forms and not context.source.complete:
        return Undecided("an attachment has no text; give the case a `source_text`")
    values = [
        f"{f'{step}:' if step else ''}{field} = {dump_json(value)[:100]}"
        for step, fields in forms
        for field, value, _ in doubts(fields, context.source, context.needs.form)
    ]
    if not values:
        return None
    if has_tools:
        return Undecided("a value that the input lacks may come from a tool")
    more = f" and {len(values) - _VALUES_NAMED} more" if len(values) > _VALUES_NAMED else ""
    return Found(storable(f"the input does not support {', '.join(values[:_VALUES_NAMED])}{more}"))


def _of_result_alone(expected: Expected, *, has_output: bool) -> tuple[Expected, list[str]]:
    """The rules that a bare result can be held to, and what the others are about."""
    of_pipeline = tuple(grader for grader in expected.graders if grader.step is None)
    removals: dict[str, dict[str, object]] = {
        "tool calls": {"required_calls": (), "forbidden_calls": (), "handoff": None},
        "steps' outputs": {"steps": {}, "graders": of_pipeline},
        "an output": {}
        if has_output
        else {"answer": None, "fields": {}, "reply_contains": (), "graders": ()},
    }
    lacking = []
    for subject, blanks in removals.items():
        if any(getattr(expected, name) != blank for name, blank in blanks.items()):
            expected = expected.model_copy(update=blanks)
            lacking.append(subject)
    return expected, lacking


def _probe(record: Record, expected: Expected, context: Context, message: str) -> Verdict:
    unasked: set[str] = set()

    def consult(grader: Function | Judge | Similarity, _: JsonValue) -> Check:
        unasked.add(_NEEDS_A_WORKER[grader.type])
        return Check(not grader.negate, "not asked")

    grade = graders.grade(record, expected, replace(context, consult=consult, examine=_examine))
    if grade.status == "error":
        return Undecided(grade.cause or "the graders could not decide")
    if grade.status == "failed":
        return None
    if unasked:
        return Undecided(f"only {' or '.join(sorted(unasked))} could fail it, and an audit runs none")
    return Found(storable(message, 500))


def _examine(_: ActionList) -> EndState:
    raise GraderError("it turns on the health checks, and an audit runs none")
