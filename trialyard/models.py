"""The client's part for the lifecycle of models."""

from collections.abc import Iterator

from orchestrator.errors import BadInputError
from orchestrator.jobs.spec import Caps, JobSpec, ModelSettings
from orchestrator.jobs.views import Job, StepModel
from orchestrator.lifecycle.views import ModelView
from orchestrator.shapes import Page
from trialyard.section import Section, path_of


class Models(Section):
    def list(self) -> Iterator[ModelView]:
        """The models that the project has used, and those whose end has been announced."""
        return self._items(Page[ModelView], path_of("models"))


def with_replacement(job: Job, old: str, new: str) -> JobSpec:
    """The same job, with `new` at each step that had `old`. Its versions, settings and limits stay."""
    plan = job.plan
    if not any(model.settings.model == old for model in plan.models.values()):
        raise BadInputError.at(f"job {job.id} did not use {old}")
    priced = all(model.price for model in plan.models.values())
    return JobSpec(
        test_set=str(job.graded_against),
        pipeline=str(plan.pipeline) if plan.pipeline else None,
        models={step: _settings(model, old, new) for step, model in plan.models.items()},
        cases=tuple(plan.only_cases) if plan.only_cases else None,
        image=plan.image,
        trials=plan.trials,
        caps=Caps(steps=plan.caps.steps, seconds=plan.caps.seconds, usd=plan.caps.usd if priced else None),
        budget_usd=plan.budget_usd if priced else None,
        min_graded=plan.min_graded,
        holdout=plan.holdout,
        labels={"replaces": old, "baseline": job.id},
    )


def _settings(model: StepModel, old: str, new: str) -> ModelSettings:
    name = f"replay/{model.recording}" if model.recording else model.settings.model
    given = model.settings.model_dump(exclude_none=True)
    return ModelSettings.model_validate(given | {"model": new if name == old else name})
