"""The settings of a call that a team's own program makes."""

from collections.abc import Mapping

from pydantic import ValidationError

from orchestrator.errors import problems_of
from orchestrator.providers.kinds import api_of
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.providers.model_traits import traits_of
from orchestrator.providers.unsupported import unsupported_settings


def with_wishes(
    job: ModelSettings, wishes: Mapping[str, object], kind: str, api: str | None = None
) -> ModelSettings:
    """The job's settings win, and the program can only lower the output limit. Raises ValueError."""
    merged = dict(wishes) | job.model_dump(exclude_none=True)
    limit = wishes.get("max_tokens")
    # A limit that the job's thinking budget would use up was not written with that in mind.
    if isinstance(limit, int) and not (isinstance(job.thinking, int) and job.thinking >= limit):
        merged["max_tokens"] = min(limit, job.max_tokens)
    try:
        settings = ModelSettings.model_validate(merged)
    except ValidationError as error:
        raise ValueError(str(problems_of(error)[0])) from None
    traits = traits_of(job.name)
    unsupported = unsupported_settings(kind, settings, api)
    # Cache marks change no answer, and the APIs that lack them cache unasked.
    unsupported.pop("cache", None)
    if settings.thinking == "disabled" and api_of(kind, api, traits) in ("chat", "responses"):
        # These APIs say it with an effort. Where there is no such effort, the reply shows if it mattered.
        del unsupported["thinking"]
        has_none = traits.vendor == "openai" and traits.reasons and "none" not in traits.lacks_efforts
        if has_none and settings.reasoning_effort is None:
            return with_wishes(job, {**wishes, "thinking": None, "reasoning_effort": "none"}, kind, api)
    # The job's own settings were checked when it was submitted, against the model behind a deployment.
    for name, why in unsupported.items():
        if getattr(settings, name) != getattr(job, name):
            raise ValueError(f"`{name}` {why}; {job.model} serves this step")
    return settings
