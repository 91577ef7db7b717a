"""What a model charges, in USD per million tokens."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from orchestrator.calls.messages import Usage
from orchestrator.shapes import Input, Usd, Value

MILLION = 1_000_000

# Few enough digits that a rate times a token count is never rounded.
Rate = Annotated[Usd, Field(ge=0, le=100_000, decimal_places=9)]


class Rates(Value):
    input: Usd
    output: Usd
    cache_read: Usd
    cache_write: Usd
    cache_write_1h: Usd


class Tier(Value):
    """Rates for the whole of a request whose prompt has more than `above` tokens."""

    above: int
    rates: Rates


class Price(Value):
    rates: Rates
    tiers: tuple[Tier, ...] = ()
    source: str
    """`settings`, or the version of the built-in list."""

    def cost(self, usage: Usage) -> Decimal:
        """The cost of one call. Because of tiers, the usage of several must not be summed first."""
        rates = self._reached(usage.prompt)[-1]
        return (
            usage.input * rates.input
            + usage.output * rates.output
            + usage.cache_read * rates.cache_read
            + usage.cache_write * rates.cache_write
            + usage.cache_write_1h * rates.cache_write_1h
        ) / MILLION

    def dearest(self, prompt_tokens: int, cache: Literal["5m", "1h"] | None) -> tuple[Decimal, Decimal]:
        """The most that one input token and one output token can cost, up to this size of prompt."""
        reached = self._reached(prompt_tokens)
        # Some providers write to their cache, and bill for it, without being asked.
        inputs = [max(rates.input, rates.cache_read, rates.cache_write) for rates in reached]
        if cache == "1h":
            inputs += [rates.cache_write_1h for rates in reached]
        return max(inputs) / MILLION, max(rates.output for rates in reached) / MILLION

    def _reached(self, prompt_tokens: int) -> list[Rates]:
        tiers = sorted(self.tiers, key=lambda tier: tier.above)
        return [self.rates, *(tier.rates for tier in tiers if prompt_tokens > tier.above)]


class PriceOverride(Input):
    """A price that an operator gives."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = None

    def price(self) -> Price:
        """A cache rate that is left out errs high: no discount to read, the usual premiums to write."""
        write = self.input * Decimal("1.25") if self.cache_write is None else self.cache_write
        rates = Rates(
            input=self.input,
            output=self.output,
            cache_read=self.input if self.cache_read is None else self.cache_read,
            cache_write=write,
            cache_write_1h=max(self.input * 2, write) if self.cache_write_1h is None else self.cache_write_1h,
        )
        return Price(rates=rates, source="settings")
