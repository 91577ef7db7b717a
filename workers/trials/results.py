"""Holding a step's output to its schema and its checks. No sandbox has a say in either."""

from pydantic import JsonValue

from orchestrator.grading.fields.filled import form_in
from orchestrator.json_schemas import Schema, misfit
from orchestrator.pipelines.outputs import unfenced, verdict_of
from orchestrator.pipelines.steps import Checks, Step
from orchestrator.text import dump_json, load_json, storable
from orchestrator.trials.record import Failure
from workers.gateway.endings import FailedError, FaultError
from workers.inside import checks
from workers.inside.values import plain
from workers.trials.meter import Running

MAX_PROBLEMS = 50


def parse_reply(running: Running, reply: str) -> JsonValue:
    try:
        parsed: JsonValue = plain(load_json(unfenced(reply)))
    except ValueError as error:
        if running.truncated:
            failure = Failure(category="truncated", cause="the output limit cut the reply's JSON short")
        else:
            failure = Failure(category="invalid_output", cause=f"the reply is not JSON: {error}")
        raise FailedError(failure) from None
    return parsed


def require_fit(output: JsonValue, schema: Schema) -> None:
    try:
        complaint = misfit(output, schema)
    except TimeoutError:
        raise FaultError(
            "grader", "checking an output against its schema took too long", retry=True
        ) from None
    except ValueError as error:
        cause = f"its schema could not be applied: {error}"
        raise FailedError(Failure(category="crashed", cause=cause)) from None
    if complaint:
        cause = f"the output does not fit its schema {complaint}"
        raise FailedError(Failure(category="invalid_output", cause=cause))


def run_checks(running: Running, wanted: Checks, form: JsonValue, source: JsonValue, *, blank: bool) -> None:
    """`source` is None when the case says things that are not text, so that no quote can be disproved."""
    if isinstance(form, str) and (form := form_in(form)) is None:
        raise FailedError(
            Failure(category="invalid_output", cause="the output to be checked holds no JSON object")
        )
    problems = checks.required(form, wanted.required) + checks.allowed(form, wanted.allowed)
    if wanted.quotes and source is not None:
        problems += checks.quotes(form, source, None if wanted.quotes is True else wanted.quotes)
    running.problems = [storable(problem["message"], 300) for problem in problems[:MAX_PROBLEMS]]
    running.output = checks.blank(form, problems) if blank else checks.verdict(problems[:MAX_PROBLEMS])


def reject_if_told(step: Step, running: Running) -> None:
    if step.on_fail == "reject" and verdict_of(step, running.output) is False:
        cause = "; ".join(running.problems) or f"{step.code} returned {dump_json(running.output)}"
        raise FailedError(Failure(category="rejected", cause=cause))
