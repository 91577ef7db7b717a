"""Numbers as people read them, alike on a page, in a chart and in a terminal."""

import math
from decimal import Decimal


def usd(amount: Decimal | float | None) -> str:
    """Cents from a dollar up, and three significant digits below, so that no cost reads as nothing."""
    if amount is None:
        return "unknown"
    if amount == Decimal("Infinity"):
        return "unlimited"
    if amount < 0:
        return f"-{usd(-amount)}"
    exact = Decimal(str(amount))
    places = max(2, 2 - exact.adjusted()) if exact else 2
    whole, _, cents = f"{exact:,.{places}f}".partition(".")
    return f"${whole}.{cents.rstrip('0').ljust(2, '0')}"


def cost(most: Decimal | None, likely: Decimal | None) -> str:
    """A cost, which is only a bound if some calls were charged their reservation."""
    return (
        usd(most)
        if likely is None or usd(likely) == usd(most)
        else f"likely {usd(likely)} (at most {usd(most)})"
    )


def percent(share: float) -> str:
    """Only all reads as 100%, and only none as 0%."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def round_step(least: float) -> float:
    """The smallest of 1, 2, 5, 10, 20 and so on, or of their tenths, that is at least this."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
