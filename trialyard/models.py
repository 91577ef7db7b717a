"""The client's part for the lifecycle of models."""

from collections.abc import Iterator

from orchestrator.errors import BadInputError
from orchestrator.jobs.repeating import same_job
from orchestrator.jobs.spec import JobSpec
from orchestrator.jobs.views import Job
from orchestrator.lifecycle.views import ModelView
from orchestrator.providers.model_settings import ModelSettings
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
    spec = same_job(plan, job.graded_against)
    replaced = {
        step: ModelSettings.model_validate(settings.model_dump(exclude_none=True) | {"model": new})
        for step, settings in spec.models.items()
        if settings.model == old
    }
    changed = {
        "models": spec.models | replaced,
        "budget_usd": plan.budget_usd,
        "labels": {"replaces": old, "baseline": job.id},
    }
    return spec.model_copy(update=changed)
