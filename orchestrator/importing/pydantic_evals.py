"""The datasets of pydantic-evals."""

from typing import Any

from orchestrator.importing.drafts import Draft, Foreign, Record, Setting
from orchestrator.importing.values import as_input, as_text, expect_output, keep_metadata

_FIRST_ARGUMENT = {"Equals": "value", "Contains": "value", "LLMJudge": "rubric", "MaxDuration": "seconds"}


class _Dataset(Foreign):
    evaluators: list[str | Record] = []


class _Case(_Dataset):
    name: str | None = None
    inputs: Any
    expected_output: Any = None
    metadata: Any = None


def read_case(draft: Draft, record: Record, around: Record, setting: Setting) -> None:
    case = _Case.model_validate(record)
    draft.case |= {"id": case.name, "input": as_input(case.inputs, draft)}
    draft.dropped += (f"the key {key!r}" for key in case.others)
    evaluators = [*map(_parts, (*case.evaluators, *_Dataset.model_validate(around).evaluators))]
    compared = any(
        name == "EqualsExpected" or given.get("include_expected_output") for name, given in evaluators
    )
    unused = case.expected_output if evaluators and not compared else None
    keep_metadata(draft, case.metadata, expected_output=unused)
    if unused is not None and setting.options.match is None:
        draft.dropped.append(
            "`expected_output`, which no built-in evaluator here reads; it is kept as metadata"
        )
    elif not compared:
        expect_output(draft, case.expected_output, setting)
    for name, arguments in evaluators:
        if name == "EqualsExpected" and case.expected_output is None:
            continue
        if not (grader := _grader(name, arguments, case.expected_output)):
            draft.dropped.append(f"the evaluator {name}: no grader means the same")
            continue
        draft.grade_by(grader)
        if grader["type"] == "exact":
            setting.assume("equality ignores white space around the output", draft.line)
        if arguments.get("model"):
            draft.dropped.append("the judge's model: the job names it, under `models.judge`")


def _parts(evaluator: str | Record) -> tuple[str, Record]:
    """An evaluator is written as its name, with its first argument, or with all of them by name."""
    if isinstance(evaluator, str) or len(evaluator) != 1:
        return as_text(evaluator)[:100], {}
    [(name, given)] = evaluator.items()
    return name, given if isinstance(given, dict) else {_FIRST_ARGUMENT.get(name, ""): given}


def _grader(name: str, arguments: Record, expected: Any) -> Record | None:
    match name, arguments:
        case "EqualsExpected", _:
            return {"type": "exact", "value": expected}
        case "Equals", {"value": value}:
            return {"type": "exact", "value": value}
        case "Contains", {"value": str(value)} if value.strip():
            literal = "case" if arguments.get("case_sensitive", True) else "ignore_case"
            return {"type": "contains", "value": value, "literal": literal}
        case "MaxDuration", {"seconds": int(seconds) | float(seconds)}:
            return {"type": "latency", "max_seconds": seconds}
        case "LLMJudge", {"rubric": str(rubric)} if arguments.get("assertion") is not False:
            if arguments.get("include_expected_output") and expected is not None:
                rubric += f"\nThe expected output is:\n{as_text(expected)}"
            return {"type": "judge", "condition": rubric}
    return None
