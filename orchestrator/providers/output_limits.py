"""The output limit of a step whose job gives none."""

from decimal import Decimal

from orchestrator.calls.messages import Usage
from orchestrator.providers.model_settings import DEFAULT_LIMITS, PLAIN_LIMIT
from orchestrator.providers.model_traits import Traits
from orchestrator.providers.prices import Price

# A lost call is charged its whole limit. Two such calls leave room for a third under the default cap.
_MOST_USD = Decimal("0.85")
# A local model that repeats itself should meet its limit, and fail, before its call times out.
_MOST_IF_UNKNOWN = 16_384


def default_limit(traits: Traits, price: Price | None) -> int:
    """The highest limit that the model takes and the default cap affords, if it may need one to reason."""
    if traits.reasons is False:
        return PLAIN_LIMIT
    most = traits.most_output or (DEFAULT_LIMITS[0] if traits.reasons else _MOST_IF_UNKNOWN)
    return max(limit_within(most, price, _MOST_USD), DEFAULT_LIMITS[-1])


def limit_within(most: int, price: Price | None, usd: Decimal) -> int:
    """The highest of the default limits that is at most `most` tokens and costs at most `usd`."""
    fitting = (
        limit
        for limit in DEFAULT_LIMITS
        if limit <= most and (price is None or price.cost(Usage(output=limit)) <= usd)
    )
    return next(fitting, PLAIN_LIMIT)
