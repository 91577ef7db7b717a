"""A trial's cost cap: how long a reply it can still afford, and whose doing it is when it cannot."""

from dataclasses import dataclass
from decimal import Decimal

from orchestrator.jobs.views import StepModel
from orchestrator.shapes import plain_usd
from orchestrator.trials.record import Failure
from workers.gateway.endings import EarlyEndError, FailedError, FaultError


@dataclass(frozen=True)
class Quote:
    max_tokens: int
    worst_case: Decimal | None
    """None when the price is unknown."""


@dataclass
class Purse:
    cap: Decimal
    spent: Decimal = Decimal(0)
    """Over all attempts, estimates included."""
    useful: Decimal = Decimal(0)
    """The known cost of the replies that this attempt has used. The rest of `spent` bought nothing."""

    def quote(self, model: StepModel, input_bound: int) -> Quote:
        """The output limit, lowered until the call's worst case fits under the cap."""
        if model.price is None:
            return Quote(model.settings.max_tokens, None)
        max_tokens = _affordable(model, input_bound, self.cap - self.spent)
        if not max_tokens:
            raise self.exhausted(model, input_bound, 0)
        per_input, per_output = model.price.dearest(input_bound, model.settings.cache)
        return Quote(max_tokens, input_bound * per_input + max_tokens * per_output)

    def exhausted(self, model: StepModel, input_bound: int, max_tokens: int) -> EarlyEndError:
        """How the trial ends, now that `max_tokens` was all that the cap allowed, and not enough."""
        cap = f"the cap of ${plain_usd(self.cap)}"
        if _affordable(model, input_bound, self.cap - self.useful) > max_tokens:
            cause = f"{cap} was reached only because lost calls and estimated costs count too"
            return FaultError("lost_calls", cause, retry=False)
        cause = f"{cap} cut a reply short" if max_tokens else f"{cap} left no room for another call"
        return FailedError(Failure(category="capped", cap="usd", cause=cause))


def _affordable(model: StepModel, input_bound: int, money: Decimal) -> int:
    """The highest output limit that `money` covers, or 0 if it covers none that the model can work with."""
    assert model.price is not None
    settings = model.settings
    per_input, per_output = model.price.dearest(input_bound, settings.cache)
    left = money - input_bound * per_input
    if left >= settings.max_tokens * per_output:
        return settings.max_tokens
    tokens = int(left // per_output) if left > 0 else 0
    return tokens if not isinstance(settings.thinking, int) or tokens > settings.thinking else 0
