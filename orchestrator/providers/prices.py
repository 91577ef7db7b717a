"""What a model charges, in USD per million tokens."""

from orchestrator.shapes import Usd, Value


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
