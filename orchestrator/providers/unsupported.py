"""The settings that a model, or the API on which it is called, would refuse."""

from collections.abc import Iterator

from orchestrator.providers.kinds import APIS, LACKS, LEAST_RESPONSES_LIMIT, api_of
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.providers.model_traits import Traits, traits_of


def unsupported_settings(
    kind: str, settings: ModelSettings, chosen_api: str | None = None, traits: Traits | None = None
) -> dict[str, str]:
    """By setting, the rest of a sentence that says why. A replay takes any, since it calls no model.

    `traits` are those of the model behind the name, where that is a deployment's.
    """
    traits = traits or traits_of(settings.name)
    api = api_of(kind, chosen_api, traits)
    if api is None:
        return {}
    where = f"a provider of kind {kind}" + ("" if api == APIS[kind][0] else f" with the {api} API")
    if chosen_api is None and api == "responses":
        where = f"{settings.name}, which is called on the responses API"
    given = settings.model_dump(exclude_none=True)
    found = dict(_sampling(settings, traits)) | dict(_reasoning(settings, traits))
    # A proxy in front of Claude turns an effort into what the model does take.
    lacks = () if traits.vendor == "anthropic" and api != "messages" else traits.lacks
    found |= {name: f"is not a setting for {settings.name}" for name in lacks if name in given}
    found |= {name: f"is not a setting for {where}" for name in LACKS[api] if name in given}
    if traits.most_output and settings.max_tokens > traits.most_output:
        found["max_tokens"] = f"is above the {traits.most_output:,} tokens that {settings.name} can write"
    if chosen_api == "responses" and settings.max_tokens < LEAST_RESPONSES_LIMIT:
        found["max_tokens"] = f"must be at least {LEAST_RESPONSES_LIMIT} for {where}"
    return found


def _sampling(settings: ModelSettings, traits: Traits) -> Iterator[tuple[str, str]]:
    effort = settings.reasoning_effort
    if traits.sampling == "either" and None not in (settings.temperature, settings.top_p):
        yield "top_p", f"cannot be given beside temperature for {settings.name}"
    if traits.vendor == "anthropic" and (settings.temperature or 0) > 1:
        yield "temperature", f"must be at most 1 for {settings.name}"
    thinks = traits.vendor == "anthropic" and settings.thinking not in (None, "disabled")
    if thinks and settings.temperature not in (None, 1):
        yield "temperature", f"cannot be given beside thinking for {settings.name}"
    reasons = effort != "none" and (
        traits.sampling == "at_no_effort" or (traits.sampling == "without_effort" and effort is not None)
    )
    if reasons or traits.sampling == "never":
        unless = ", unless reasoning_effort is none" if reasons else ""
        # Both vendors let the default value pass.
        for name in ("temperature", "top_p"):
            if getattr(settings, name) not in (None, 1):
                yield name, f"is not a setting for {settings.name}{unless}"


def _reasoning(settings: ModelSettings, traits: Traits) -> Iterator[tuple[str, str]]:
    if settings.reasoning_effort in traits.lacks_efforts:
        yield "reasoning_effort", f"cannot be {settings.reasoning_effort} for {settings.name}; low can"
    forms = ["disabled" if form == "between_tools" else form for form in traits.thinking]
    form = "budget" if isinstance(settings.thinking, int) else settings.thinking
    if form is not None and form not in forms:
        taken = " or ".join(forms).replace("budget", "a budget in tokens")
        yield "thinking", f"can only be {taken} for {settings.name}"
