"""Refusing a model with no price, whose calls no money limit can hold."""

import json
from collections.abc import Iterable
from decimal import Decimal

from orchestrator.errors import BadInputError
from orchestrator.jobs.views import StepModel
from orchestrator.shapes import UNLIMITED

_NO_LIMIT = "set `budget_usd: unlimited` (or, for a command that takes no file, `--budget-usd unlimited`)"


def require_prices(models: Iterable[StepModel], budget: Decimal | None, field: str) -> None:
    """Only work that asks for no money limit may call a model with no price."""
    if budget != UNLIMITED and (model := first_unpriced(models)):
        refusal = explain(model, "no budget could limit its calls")
        raise BadInputError.at(f"{refusal}Or, to run with no money limit, {_NO_LIMIT}.", field=field)


def require_planned_prices(models: Iterable[StepModel], budget: Decimal, otherwise: str) -> None:
    """The same for work that is opened again, which keeps the prices that it started with."""
    if budget != UNLIMITED and (model := first_unpriced(models)):
        raise BadInputError.at(
            f"cannot be enforced, because the price of {model.settings.model} was unknown at the start. "
            f"To go on with no money limit, {_NO_LIMIT}. "
            f"Or give its price in trialyard.toml and {otherwise}.",
            field="budget_usd",
        )


def price_notes(models: Iterable[StepModel]) -> list[str]:
    names = sorted({model.settings.model for model in models if model.lacks_price})
    return [f"The price of {name} is unknown, so no money limit applies to its calls." for name in names]


def first_unpriced(models: Iterable[StepModel]) -> StepModel | None:
    return next((model for model in models if model.lacks_price), None)


def explain(model: StepModel, consequence: str) -> str:
    """Say that a price is unknown, with the lines that give it."""
    settings = model.settings
    provider = json.dumps(settings.provider) if "." in settings.provider else settings.provider
    name = json.dumps(settings.name, ensure_ascii=False)
    return (
        f"the price of {settings.model} is unknown, so {consequence}. Check the model's name, or add these "
        "lines to trialyard.toml, with its prices in USD per million tokens (0 if it is free), and restart "
        f"the workers:\n[providers.{provider}.prices.{name}]\ninput = PRICE\noutput = PRICE\n"
    )
