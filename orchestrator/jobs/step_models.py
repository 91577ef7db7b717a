"""Finding and pricing the model that a job names for a step."""

import re
from collections.abc import Mapping
from decimal import Decimal

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.errors import BadInputError, Problem, choices
from orchestrator.jobs.spec import REFERENCE_PATTERN
from orchestrator.jobs.views import StepModel
from orchestrator.lifecycle.standing import standings
from orchestrator.pipelines.steps import EMBEDDINGS, JUDGE, RESERVED_NAMES
from orchestrator.providers.catalogue import REPLAY, TARGET, Offer
from orchestrator.providers.kinds import api_of
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.providers.output_limits import default_limit, limit_within
from orchestrator.providers.price_list import offered_price
from orchestrator.providers.prices import Price, Rates
from orchestrator.providers.queries import published
from orchestrator.providers.unsupported import unsupported_settings
from orchestrator.versions import store as versions

_FREE = Price(rates=Rates(**dict.fromkeys(Rates.model_fields, Decimal(0))), source=REPLAY)
OWN_JUDGE_NOTE = "The judge is one of the models that it judges, and models tend to favour their own work."
_CALLS_IN_A_BUDGET = 3
_USUAL_KEYS = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}


def resolve_model(
    db: sa.Connection, caller: Caller, offers: Mapping[str, Offer], settings: ModelSettings, step: str
) -> StepModel:
    field = f"models.{step}"
    if settings.provider == REPLAY:
        if not re.fullmatch(REFERENCE_PATTERN, settings.name):
            raise BadInputError.at("a recording is named replay/name or replay/name@version", field=field)
        recording = versions.find_for_field(db, caller, "recording", settings.name, field)
        return StepModel(settings=settings, price=_FREE, recording=recording.ref, tokens_past_limit=0)
    if settings.provider == TARGET:
        raise BadInputError.at("only an `http` step can take a target", field=field)
    offer = offers.get(settings.provider)
    if offer is None:
        key = _USUAL_KEYS.get(settings.provider)
        names = [REPLAY, *(name for name, other in offers.items() if not other.target)]
        hint = f"add [providers.{settings.provider}] to trialyard.toml, which workers read when they start"
        hint = f"set {key} where the workers run" if key else f"{hint}; {choices(settings.provider, names)}"
        raise BadInputError.at(f"no worker has the provider {settings.provider!r}; {hint}", field=field)
    standing = standings(db, [offer], settings.name).get(settings.model)
    if standing and standing.state == "retired":
        raise BadInputError.at(standing.describe(), field=field)
    if offer.models is not None and settings.name not in offer.models:
        message = f"{offer.name} has no model {settings.name!r}; {choices(settings.name, offer.models)}"
        raise BadInputError.at(message, field=field)
    traits = offer.traits(settings.name)
    price = offered_price(offer, settings.name, embeds=step == EMBEDDINGS)
    if "max_tokens" not in settings.as_given().model_fields_set:
        settings = settings.model_copy(update={"max_tokens": default_limit(traits, price)})
    if unsupported := unsupported_settings(offer.kind, settings, offer.api, traits):
        problems = (Problem(message=why, field=f"{field}.{name}") for name, why in unsupported.items())
        raise BadInputError(*problems)
    if step != EMBEDDINGS:
        return StepModel(settings=settings, price=price, tokens_past_limit=traits.tokens_past_limit)
    if api_of(offer.kind, offer.api, traits) == "messages":
        with_api = " with the messages API" if offer.kind == "azure" else ""
        raise BadInputError.at(f"a provider of kind {offer.kind}{with_api} has no embeddings", field=field)
    return StepModel(settings=settings.model_copy(update={"max_tokens": 1}), price=price, tokens_past_limit=0)


def within_budget(models: Mapping[str, StepModel], budget: Decimal | None) -> dict[str, StepModel]:
    """Lower the default output limits of a job whose budget has no room to reserve several such calls."""
    fitted = dict(models)
    for step, model in models.items():
        if budget is not None and model.settings.has_default_limit:
            limit = limit_within(model.settings.max_tokens, model.price, budget / _CALLS_IN_A_BUDGET)
            settings = model.settings.model_copy(update={"max_tokens": limit})
            fitted[step] = model.model_copy(update={"settings": settings})
    return fitted


def retirement_notes(db: sa.Connection, models: Mapping[str, StepModel]) -> list[str]:
    named = {model.settings.model for model in models.values()}
    known = standings(db, published(db).values()).values()
    return [f"The model {each.describe()}." for each in known if each.model in named and each.ending]


def judge_notes(models: Mapping[str, StepModel]) -> list[str]:
    judge = models.get(JUDGE)
    rivals = {model.settings.model for step, model in models.items() if step not in RESERVED_NAMES}
    if judge is None or judge.recording or judge.settings.model not in rivals:
        return []
    return [OWN_JUDGE_NOTE]
