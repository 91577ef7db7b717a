"""Starting a draft. It is an ordinary job, so its calls meet the gateway, the journal and the budgets.

The examples are stored as a test set of their own: a case for each, and a last one that shows them all.
"""

from collections.abc import Sequence

import sqlalchemy as sa
from pydantic import JsonValue

from orchestrator.access.caller import Caller
from orchestrator.curation.prompts import pipeline_files
from orchestrator.curation.spec import ALL_EXAMPLES, DEFAULT_BUDGET_USD, EXAMPLES, PIPELINE, DraftSpec, id_of
from orchestrator.errors import BadInputError, ConflictError, Problem
from orchestrator.grading.listed import as_text
from orchestrator.jobs.queries import get_job
from orchestrator.jobs.spec import JobSpec
from orchestrator.jobs.step_models import resolve_model
from orchestrator.jobs.submission import submit
from orchestrator.jobs.unpriced import require_prices
from orchestrator.jobs.views import Job
from orchestrator.pipelines import store as pipelines
from orchestrator.pipelines.steps import DEFAULT
from orchestrator.providers.queries import offers
from orchestrator.reviews.basis import basis_of
from orchestrator.testsets import store as testsets
from orchestrator.testsets.examination import MANIFEST
from orchestrator.text import dump_json

_DESCRIPTION = "Examples of completed work, which cases are drafted from. Jobs on it measure nothing."
_OVERVIEW_LENGTH = 100_000
_ANY_JSON: JsonValue = {"graders": [{"type": "json_schema"}]}


def start(engine: sa.Engine, caller: Caller, spec: DraftSpec, idempotency_key: str | None = None) -> Job:
    caller.require("runner")
    name = spec.test_set + EXAMPLES
    with engine.connect() as db:
        _check_model(db, caller, spec)
        earlier = basis_of(db, caller, name)
        content = basis_of(db, caller, spec.test_set).content
    if earlier.version and earlier.content.manifest.description != _DESCRIPTION:
        raise ConflictError(f"the examples would be stored as {name}, which is a test set of your own")
    setting: dict[str, JsonValue] = {
        "about": spec.about or content.manifest.description,
        "tools": [tool.name for tool in content.tools],
    }
    files = {
        "cases.jsonl": _cases(spec.examples, {key: value for key, value in setting.items() if value}),
        MANIFEST: dump_json({"description": _DESCRIPTION}).encode(),
    }
    try:
        examples = testsets.push(engine, caller, name, files).version
    except BadInputError as error:
        raise BadInputError(*map(_among_examples, error.problems)) from None
    job = JobSpec(
        test_set=str(examples),
        pipeline=str(pipelines.push(engine, caller, PIPELINE, pipeline_files()).version),
        models={DEFAULT: spec.model},
        budget_usd=DEFAULT_BUDGET_USD if spec.budget_usd is None else spec.budget_usd,
    )
    with engine.begin() as db:
        return get_job(db, caller, submit(db, caller, job, idempotency_key))


def _check_model(db: sa.Connection, caller: Caller, spec: DraftSpec) -> None:
    """Refuses a model that cannot run, before anything is stored."""
    try:
        model = resolve_model(db, caller, offers(db), spec.model, DEFAULT)
    except BadInputError as error:
        fields = ((one, (one.field or "").replace(f"models.{DEFAULT}", "model")) for one in error.problems)
        raise BadInputError(*(Problem(message=one.message, field=field) for one, field in fields)) from None
    require_prices([model], spec.budget_usd, "model")


def _cases(examples: Sequence[JsonValue], setting: dict[str, JsonValue]) -> bytes:
    inputs = {id_of(example, at): setting | {"example": example} for at, example in enumerate(examples)}
    inputs[ALL_EXAMPLES] = setting | {"examples": _overview(examples)}
    cases = ({"id": name, "input": given, "expected": _ANY_JSON} for name, given in inputs.items())
    return "".join(f"{dump_json(case)}\n" for case in cases).encode()


def _overview(examples: Sequence[JsonValue]) -> JsonValue:
    """Both ends of a long one are kept, since the request opens it and the result closes it."""
    written = [as_text(example) for example in examples]
    if sum(map(len, written)) <= _OVERVIEW_LENGTH:
        return [*examples]
    half = _OVERVIEW_LENGTH // len(examples) // 2
    return [text if len(text) <= 2 * half else f"{text[:half]} [...] {text[-half:]}" for text in written]


def _among_examples(problem: Problem) -> Problem:
    """Nobody has the file whose line it names."""
    return Problem(message=problem.message, field=f"examples.{problem.line - 1}" if problem.line else None)
