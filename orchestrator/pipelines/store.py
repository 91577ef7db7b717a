"""Pushing a pipeline."""

from collections.abc import Mapping

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.pipelines.reading import read_pipeline
from orchestrator.pipelines.steps import Pipeline, default_pipeline
from orchestrator.testsets.store import StoredTestSet
from orchestrator.versions import store as versions
from orchestrator.versions.store import Draft, Pushed, Stored


def push(engine: sa.Engine, caller: Caller, name: str, files: Mapping[str, bytes]) -> Pushed:
    caller.require("runner")
    content = read_pipeline(files)
    summary = {"steps": [step.name for step in content.pipeline.steps]}
    return versions.add(
        engine, caller, Draft("pipeline", name, content.hash, content.pipeline, summary, files)
    )


def pipeline_for(version: Stored | None, test_set: StoredTestSet, *, has_customer: bool) -> Pipeline:
    if version is None:
        return default_pipeline(agent=has_customer or test_set.environment_hash is not None)
    return Pipeline.model_validate(version.content)
