"""promptfoo's assertions as graders."""

import re
from typing import Any

from pydantic import Field

from orchestrator.documents import load_yaml
from orchestrator.errors import BadInputError
from orchestrator.importing.drafts import Draft, Foreign, Record, Setting
from orchestrator.importing.values import as_text
from orchestrator.patterns import check_pattern

_TYPES = (
    r"equals|i?contains(?:-all|-any)?|regex|starts-with|(?:is|contains)-(?:json|sql|xml|html)|is-refusal"
    r"|is-valid-[a-z-]+|similar(?::cosine|:dot|:euclidean)?|llm-rubric|model-graded-[a-z]+|factuality|g-eval"
    r"|answer-relevance|context-[a-z]+|conversation-relevance|classifier|moderation|guardrails|cost|latency"
    r"|levenshtein|perplexity(?:-score)?|rouge-[nls]|bleu|gleu|meteor|pi|finish-reason|word-count|webhook"
    r"|select-best|max-score|search-rubric|tool-call-f1|trace-[a-z-]+|javascript|python|ruby"
)
_CELL = re.compile(rf"(not-)?({_TYPES})(?:\(([0-9]+(?:\.[0-9]+)?)\))?(?::(.*))?", re.DOTALL)
_OLDER_NAMES = {
    "fn:": "javascript:",
    "eval:": "javascript:",
    "grade:": "llm-rubric:",
    "file://": "javascript:",
}
_LIST_ITEM = re.compile(r'\s*(?:"((?:[^"\\]|\\.|"")*+)"\s*(?:,|$)|([^,]+))')
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_JUDGED = "a rubric is graded by the job's `judge` model, with Trialyard's own instructions"
_DIFFERENCES = {
    "equals": "`equals` ignores white space around the output",
    "regex": r"regular expressions follow Python, where \w, \d and \b know every script",
    "is-json": "`is-json` also accepts JSON in a Markdown code fence",
    "is-refusal": "`is-refusal` goes by Trialyard's own list of phrases",
    "similar": "`similar` uses the job's `embeddings` model, for which its threshold may not suit",
    "latency": "`latency` counts the whole pipeline's time",
    **dict.fromkeys(("llm-rubric", "model-graded-closedqa"), _JUDGED),
}


class Assertion(Foreign):
    type: str = "$ref"
    value: Any = None
    threshold: float | None = None
    weight: float = 1
    metric: str | None = None
    members: list["Assertion"] = Field(default=[], alias="assert")


class _NoEquivalentError(Exception):
    pass


def from_cell(cell: str) -> Assertion:
    """`[not-]type[(threshold)][:value]`. Anything else is the text that the output equals."""
    older = next((name for name in _OLDER_NAMES if cell.startswith(name)), None)
    if not (parts := _CELL.fullmatch(_OLDER_NAMES[older] + cell[len(older) :] if older else cell)):
        return Assertion(type="equals", value=cell)
    negation, kind, threshold, value = parts.groups()
    usual = {"similar": 0.8, "cost": 0.75}.get(kind)
    return Assertion(
        type=(negation or "") + kind,
        value=value and value.strip(),
        threshold=float(threshold) if threshold else usual,
    )


def add_assertion(draft: Draft, assertion: Assertion, variables: Record, setting: Setting) -> None:
    kind = assertion.type.removeprefix("not-")
    try:
        if assertion.weight == 0:
            raise _NoEquivalentError("with the weight 0 it never fails")
        if assertion.others.keys() & {"transform", "contextTransform"}:
            raise _NoEquivalentError("its transform is code")
        if assertion.type == "assert-set" and assertion.threshold is None:
            for member in assertion.members:
                add_assertion(draft, member, variables, setting)
            return
        if kind in ("javascript", "python", "ruby"):
            raise _NoEquivalentError("it is code; write it as a `python` grader")
        grader = _grader(kind, _rendered(assertion.value, variables), assertion.threshold)
        if kind != assertion.type and kind in ("cost", "latency"):
            raise _NoEquivalentError("a limit cannot be negated")
    except _NoEquivalentError as error:
        draft.dropped.append(f"the assertion `{assertion.type}`: {error}")
        return
    draft.grade_by(grader | ({"negate": True} if kind != assertion.type else {}))
    draft.dropped += (f"`{key}` of the assertion `{assertion.type}`" for key in assertion.others)
    if grader["type"] == "judge" and assertion.threshold is not None:
        draft.dropped.append(
            f"the threshold of `{assertion.type}`: the judge says pass or fail, with no score"
        )
    if kind in _DIFFERENCES:
        setting.assume(_DIFFERENCES[kind], draft.line)


def _grader(kind: str, value: Any, threshold: float | None) -> Record:
    match kind, value:
        case "equals", _ if value is not None:
            return {"type": "exact", "value": value if isinstance(value, dict | list) else as_text(value)}
        case "contains" | "icontains", str() | int() | float():
            return _contains(kind, [value])
        case "contains-all" | "contains-any" | "icontains-all" | "icontains-any", str() | list():
            return _contains(kind, _listed(value) if isinstance(value, str) else value)
        case "regex" | "starts-with", str():
            try:
                pattern = check_pattern(value if kind == "regex" else rf"\A{re.escape(value)}")
            except ValueError as error:
                raise _NoEquivalentError(str(error)) from None
            return {"type": "regex", "pattern": pattern}
        case "is-json", _:
            return {"type": "json_schema", "schema": _schema(value)}
        case "is-refusal", _:
            return {"type": "refusal"}
        case "similar", str() if threshold != 0:
            return {
                "type": "similarity",
                "method": "embeddings",
                "reference": value,
                "threshold": threshold or 0.75,
            }
        case "llm-rubric" | "model-graded-closedqa", str():
            return {"type": "judge", "condition": value}
        case "cost", _ if threshold is not None:
            return {"type": "cost", "max_usd": str(threshold)}
        case "latency", _ if threshold:
            return {"type": "latency", "max_seconds": threshold / 1000}
    raise _NoEquivalentError("no grader means the same")


def _contains(kind: str, values: list[Any]) -> Record:
    wanted = [*map(as_text, values)]
    if not (wanted and all(map(str.strip, wanted))):
        raise _NoEquivalentError("it looks for blank text")
    literal = "ignore_case" if kind.startswith("i") else "case"
    return {
        "type": "contains",
        "value": wanted,
        "literal": literal,
        "match": "any" if "any" in kind else "all",
    }


def _listed(text: str) -> list[str]:
    found = _LIST_ITEM.findall(text)
    return [re.sub(r'\\([\\"])|"(")', r"\1\2", quoted) or bare.strip() for quoted, bare in found]


def _schema(value: Any) -> Record:
    try:
        schema = load_yaml("its schema", value.encode()) if isinstance(value, str) else value
    except BadInputError as error:
        raise _NoEquivalentError(str(error)) from None
    if not isinstance(schema, dict | None):
        raise _NoEquivalentError("its schema is not an object")
    return schema or {}


def _rendered(value: Any, variables: Record) -> Any:
    if isinstance(value, list):
        return [_rendered(item, variables) for item in value]
    if not isinstance(value, str):
        return value
    if value.startswith(("file://", "package:")):
        raise _NoEquivalentError("its value is in another file")
    names = _VARIABLE.findall(value)
    by_case = {name.lower(): item for name, item in variables.items()} | variables
    found = {name: by_case.get(name, by_case.get(name.lower())) for name in names}
    plain = all(isinstance(item, str | int | float) for item in found.values())
    if not plain or len(names) > 100 or re.search(r"\{[{%]", _VARIABLE.sub("", value)):
        raise _NoEquivalentError("its value is a template that does more than name a variable")
    return _VARIABLE.sub(lambda name: as_text(found[name[1]]), value)
