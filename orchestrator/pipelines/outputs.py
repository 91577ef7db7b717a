"""What a step's reply amounts to, and whose output is the one that counts."""

import re
from collections.abc import Sequence

from pydantic import JsonValue

from orchestrator.pipelines.steps import Pipeline, Step
from orchestrator.trials.record import StepRun

_VERDICT_KEYS = ("pass", "passed", "ok", "valid", "is_valid", "success", "verified")
_BESIDE_A_VERDICT = {"reason", "message", "score", "problems", "errors", "issues", "warnings", "missing"}
_FENCE = re.compile(r"^[ \t]*```(?:json)?|```[ \t\r]*$", re.MULTILINE | re.IGNORECASE)


def unfenced(reply: str) -> str:
    """What is in the reply's code fence, if it has exactly one."""
    pieces = _FENCE.split(reply)
    return pieces[1] if len(pieces) == 3 else reply


def verdict_of(step: Step, output: JsonValue) -> bool | None:
    """None unless the step only said whether something is in order."""
    if step.calls_a_model or step.on_fail == "blank":
        return None
    if isinstance(output, dict) and len(keys := output.keys() - _BESIDE_A_VERDICT) == 1:
        key = keys.pop()
        output = output[key] if key in _VERDICT_KEYS else None
    return output if isinstance(output, bool) else None


def subject_of(pipeline: Pipeline, runs: Sequence[StepRun]) -> StepRun | None:
    """The run whose output the next step gets as `output`.

    A skipped step hides those before it, so that what is meant for a form never gets a detector's answer.
    But if it shares its schema with the one before, it was a second try at the same thing.
    """
    if named := pipeline.steps[len(runs)].of:
        return next(run for run in runs if run.name == named)
    subject, schema = None, None
    for step, run in zip(pipeline.steps, runs, strict=False):
        if run.skipped:
            if step.calls_a_model and (schema is None or step.output_schema != schema):
                subject, schema = run, None
        elif _gave_something(step, run):
            subject, schema = run, step.output_schema or (None if step.calls_a_model else schema)
    return subject


def giver_of_output(pipeline: Pipeline, runs: Sequence[StepRun]) -> StepRun:
    """In a trial that got to its end."""
    if pipeline.output:
        return next(run for run in runs if run.name == pipeline.output)
    gave = [run for step, run in zip(pipeline.steps, runs, strict=True) if _gave_something(step, run)]
    return (gave or [run for run in runs if not run.skipped] or runs)[-1]


def _gave_something(step: Step, run: StepRun) -> bool:
    return run.output is not None and verdict_of(step, run.output) is None
