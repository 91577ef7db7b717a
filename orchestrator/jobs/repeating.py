"""From a job's plan back to what a caller would ask for."""

from orchestrator.jobs.spec import Caps, JobSpec
from orchestrator.jobs.views import Job, Plan, StepModel
from orchestrator.pipelines.steps import GRADING_STEPS
from orchestrator.providers.catalogue import REPLAY
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.versions.views import VersionRef


def same_job(plan: Plan, test_set: VersionRef | None = None) -> JobSpec:
    """Without its gate, labels, budget and follow-ups. A later push changes nothing about it."""
    unpriced = any(model.lacks_price for step, model in plan.models.items() if step not in GRADING_STEPS)
    caps = dict(plan.caps) | ({"usd": None} if unpriced else {})
    return JobSpec(
        test_set=str(test_set or plan.test_set),
        pipeline=str(plan.pipeline) if plan.pipeline else None,
        models={step: pinned(model) for step, model in plan.models.items()},
        trials=plan.trials,
        caps=Caps(**caps),
        min_graded=plan.min_graded,
        holdout=plan.holdout,
        image=plan.image,
        cases=tuple(plan.only_cases) if plan.only_cases else None,
    )


def whole_job(job: Job) -> JobSpec:
    """With all that `same_job` leaves out. A gate's baseline, if it is a name, means what it means now."""
    plan = job.plan
    rest = {
        "gate": plan.gate and plan.gate.rules,
        "labels": plan.labels,
        "budget_usd": job.budget_usd,
        "follow_up": plan.follow_up,
    }
    return same_job(plan, job.graded_against).model_copy(update=rest)


def pinned(model: StepModel) -> ModelSettings:
    if model.recording is None:
        return model.settings
    return model.settings.model_copy(update={"model": f"{REPLAY}/{model.recording}"})
