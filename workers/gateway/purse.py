"""A trial's cost cap: how long a reply it can still afford, and whose doing it is when it cannot."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal

from orchestrator.jobs.views import StepModel
from orchestrator.shapes import plain_usd
from orchestrator.trials.record import Failure
from workers.gateway.endings import EarlyEndError, FailedError, FaultError
from workers.interrupt import Interrupt

_PATIENCE_SECONDS = 0.1
_EXPOSED_TOKENS = 128_000
"""How far past its output limit a model may bill, unless it is known to obey it."""


@dataclass(frozen=True)
class Quote:
    max_tokens: int
    worst_case: Decimal | None
    """What the budgets reserve. None when the price is unknown."""
    past_limit: Decimal = Decimal(0)
    """The part of it for the tokens that the model is known to bill beyond `max_tokens`."""
    exposure: Decimal = Decimal(0)
    """What it could cost besides, if the model is not known to obey `max_tokens`."""
    model_key: str = ""
    """The model, and the settings that decide whether it reasons."""

    @property
    def within_limit(self) -> Decimal:
        """What must fit under a trial's cap, which the reasoning that a model might do would often fill."""
        return (self.worst_case or Decimal(0)) - self.past_limit


@dataclass
class Purse:
    """Shared by the calls that a trial makes at once."""

    cap: Decimal
    spent: Decimal = Decimal(0)
    """Over all attempts, estimates included."""
    useful: Decimal = Decimal(0)
    """The known cost of the replies that this attempt has used. The rest of `spent` bought nothing."""
    _held: Decimal = Decimal(0)
    _changed: threading.Condition = field(default_factory=threading.Condition)

    @contextmanager
    def holding(self, model: StepModel, input_bound: int, interrupt: Interrupt) -> Iterator[Quote]:
        """Set a call's worst case aside. Other calls in flight make it wait, and never shorten its reply."""
        with self._changed:
            while True:
                quote = self._quote(model, input_bound)
                amount = quote.worst_case or Decimal(0)
                if not (self._held and amount) or self.spent + self._held + quote.within_limit <= self.cap:
                    break
                self._changed.wait(_PATIENCE_SECONDS)
                interrupt.check()
            self._held += amount
        try:
            yield quote
        finally:
            with self._changed:
                self._held -= amount
                self._changed.notify_all()

    def count(self, *, spent: Decimal = Decimal(0), useful: Decimal = Decimal(0)) -> None:
        with self._changed:
            self.spent += spent
            self.useful += useful

    def _quote(self, model: StepModel, input_bound: int) -> Quote:
        """The output limit, lowered until the call's worst case fits under the cap."""
        if model.price is None:
            return Quote(model.settings.max_tokens, None)
        max_tokens = _affordable(model, input_bound, self.cap - self.spent)
        if not max_tokens:
            raise self.exhausted(model, input_bound, 0)
        per_input, per_output = model.price.dearest(input_bound, model.settings.cache)
        within_limit = input_bound * per_input + max_tokens * per_output
        if model.tokens_past_limit == 0:
            return Quote(max_tokens, within_limit)
        # No vendor promises how long its model reasons, so a known amount leaves the rest exposed.
        known = model.tokens_past_limit or 0
        past_limit, exposure = known * per_output, max(_EXPOSED_TOKENS - known, 0) * per_output
        key = f"{model.settings.model} {model.settings.reasoning_effort} {model.settings.thinking}"
        return Quote(max_tokens, within_limit + past_limit, past_limit, exposure, key)

    def check(self) -> None:
        """End the trial if a model that bills past its output limit has taken it over the cap."""
        if self.useful > self.cap:
            cause = f"its calls cost ${plain_usd(self.useful)}, over the cap of ${plain_usd(self.cap)}"
            raise FailedError(Failure(category="capped", cap="usd", cause=cause))

    def exhausted(
        self, model: StepModel, input_bound: int, max_tokens: int, paid: Decimal | None = None
    ) -> EarlyEndError:
        """How the trial ends, now that the cap allowed only `max_tokens`. A cut reply was `paid` for."""
        cap = f"the cap of ${plain_usd(self.cap)}"
        if _affordable(model, input_bound, self.cap - self.useful + (paid or 0)) > max_tokens:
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
