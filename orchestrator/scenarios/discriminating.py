"""Running a suite with the full policy and with one sentence: two ordinary jobs that share a budget."""

import secrets
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.calls import funds
from orchestrator.documents import YamlFile
from orchestrator.errors import BadInputError
from orchestrator.jobs.planning import Planned, make_plan
from orchestrator.jobs.queries import get_job
from orchestrator.jobs.submission import submit
from orchestrator.pipelines import store as pipelines
from orchestrator.pipelines.reading import PIPELINE, find_pipeline_file
from orchestrator.scenarios.discrimination_views import JobPair
from orchestrator.scenarios.spec import DiscriminationSpec
from orchestrator.shapes import UNLIMITED
from orchestrator.testsets.reading import POLICY
from orchestrator.text import digest, dump_json
from orchestrator.versions import store as versions

_DEFAULT_PIPELINE = {PIPELINE: b"steps: [{name: agent, kind: agent}]"}
_NAME_KEPT = 80


def start(engine: sa.Engine, caller: Caller, spec: DiscriminationSpec, key: str | None) -> JobPair:
    """Both jobs or neither. A key that was used before gives the same two."""
    caller.require("runner")
    with engine.connect() as db:
        if spec.job.gate:
            raise BadInputError.at("the second job is meant to do badly, so leave it out", field="gate")
        planned = make_plan(db, caller, spec.job)
        _require_a_policy(db, planned)
        files = versions.load_files(db, planned.pipeline_id) if planned.pipeline_id else _DEFAULT_PIPELINE
    plan = planned.plan
    name = f"{plan.pipeline.name[:_NAME_KEPT] if plan.pipeline else 'agent'}-one-sentence"
    brief = pipelines.push(engine, caller, name, _instructed(files, spec.instruction)).version
    pair = f"discriminate-{digest(key) if key else secrets.token_hex(16)}"
    with engine.begin() as db:
        shared = []
        if plan.budget_usd != UNLIMITED:
            shared.append(funds.open_fund(db, caller.project, "comparison", pair, plan.budget_usd))
        full = get_job(db, caller, submit(db, caller, spec.job, f"{pair}-full", fund_ids=shared))
        # Pinned, so that a push between the two cannot give them different cases.
        second = spec.job.model_copy(update={"test_set": str(full.plan.test_set), "pipeline": str(brief)})
        second_id = submit(db, caller, second, f"{pair}-one-sentence", fund_ids=shared)
        return JobPair(full_policy=full, one_sentence=get_job(db, caller, second_id))


def _require_a_policy(db: sa.Connection, planned: Planned) -> None:
    agents = [step for step in planned.pipeline.steps if step.kind == "agent"]
    if not agents:
        raise BadInputError.at(
            "only a step of kind agent has a policy that can be replaced, and this job has none; "
            "run your own agent both ways, and compare the two jobs",
            field="pipeline" if planned.pipeline_id else "test_set",
        )
    policy = versions.load_files(db, planned.test_set_id, POLICY).get(POLICY, b"").decode()
    if not any((policy if step.system is None else step.system).strip() for step in agents):
        raise BadInputError.at(f"has no {POLICY}, so there is no policy to take away", field="test_set")
    if any(model.recording for model in planned.plan.models.values()):
        raise BadInputError.at("a recording cannot answer to another instruction", field="models")


def _instructed(files: Mapping[str, bytes], instruction: str) -> dict[str, bytes]:
    path = find_pipeline_file(files)
    written: Any = YamlFile(path, files[path]).value
    for step in written["steps"]:
        if step.get("kind") == "agent":
            step.pop("system_file", None)
            step["system"] = instruction
    written.pop("name", None)
    return {**files, path: dump_json(written).encode()}
