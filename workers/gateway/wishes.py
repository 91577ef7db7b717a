"""The settings of a call that a team's own program makes."""

from collections.abc import Mapping

from pydantic import ValidationError

from orchestrator.errors import problems_of
from orchestrator.providers.kinds import unsupported_settings
from orchestrator.providers.model_settings import ModelSettings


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
    # Cache marks change no answer, and the APIs that lack them cache unasked.
    if unsupported := [name for name in unsupported_settings(kind, settings, api) if name != "cache"]:
        raise ValueError(f"`{unsupported[0]}` is not a setting for {job.model}, which serves this step")
    return settings
