"""Prices from the operator's settings, or from the list that comes with genai-prices."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache, partial

import genai_prices
from genai_prices import types as listed
from genai_prices.data_snapshot import get_snapshot

from orchestrator.providers.catalogue import Offer
from orchestrator.providers.prices import Price, PriceOverride, Rates, Tier

_SNAPSHOT_SUFFIX = r"(?:[-@]?(?:\d{4}[\d-]*|latest))?(?:-v\d+)?(?::\d+)?"
_SEARCHES_UNASKED = re.compile(r"-search\b|deep-research")
_OPENAI_REGION = re.compile(r"^https://[a-z]{2}\.(?=api\.openai\.com)")
_FEES_BEYOND_TOKENS = ("requests_kcount", "output_reasoning_mtok", "output_citation_mtok")


def find_price(
    model: str,
    *,
    kind: str,
    list_provider: str | None,
    overrides: Mapping[str, PriceOverride],
    embeds: bool = False,
) -> Price | None:
    """The price of `model`, named without its provider, or None if it is not known for sure.

    Only a model that is asked for nothing but embeddings can do without a rate for output.
    """
    if model in overrides:
        return overrides[model].price()
    providers = get_snapshot().providers
    provider = next((each for each in providers if each.id == (list_provider or kind)), None)
    entry = provider.find_model(model, all_providers=providers) if provider else None
    if entry is None or _SEARCHES_UNASKED.search(entry.id):
        return None
    if entry.is_match(model) and not _names(entry.match, model.lower()):
        return None
    day = _prices_today(entry)
    if not (day and all(_is_by_token(prices, embeds=embeds) for prices in day)):
        return None
    return _price(day, is_claude="claude" in entry.id.lower())


def offered_price(offer: Offer, name: str, *, embeds: bool = False) -> Price | None:
    """As `find_price`, for a name that may be a deployment's. On Azure, any model can bear any name."""
    if name in offer.prices:
        return offer.prices[name].price()
    if offer.kind == "azure" and name not in offer.deployments:
        return None
    model = offer.deployments.get(name, name)
    # Nothing says beforehand that a step of a team's program will only embed, except its model.
    embeds = embeds or "embedding" in model
    return find_price(
        model, kind=offer.kind, list_provider=offer.list_provider, overrides=offer.prices, embeds=embeds
    )


@cache
def list_provider_at(base_url: str) -> str | None:
    """The provider in the list whose address this is."""
    base_url = _OPENAI_REGION.sub("https://", base_url)
    return next((each.id for each in get_snapshot().providers if re.match(each.api_pattern, base_url)), None)


def list_providers() -> list[str]:
    return [provider.id for provider in get_snapshot().providers]


def _names(clause: listed.MatchLogic, model: str) -> bool:
    """The list matches by prefix and substring, which would give `x-pro` the price of `x`."""
    if isinstance(clause, listed.ClauseOr):
        return any(_names(each, model) for each in clause.or_)
    if isinstance(clause, listed.ClauseStartsWith) and not model.startswith("ft:"):
        stem = re.escape(clause.starts_with.lower())
    elif isinstance(clause, listed.ClauseContains):
        stem = r"(?:.*[./])?" + re.escape(clause.contains.lower())
    else:
        return clause.is_match(model)
    return re.fullmatch(stem + _SNAPSHOT_SUFFIX, model) is not None


def _prices_today(entry: listed.ModelInfo) -> list[listed.ModelPrice]:
    """More than one if the price depends on the time of day."""
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    if not entry.prices:
        return []
    found = (entry.get_prices(midnight + timedelta(minutes=minute)) for minute in range(0, 24 * 60, 30))
    return list({id(prices): prices for prices in found}.values())


def _price(day: list[listed.ModelPrice], *, is_claude: bool) -> Price:
    rates = partial(_rates, is_claude=is_claude)
    # A job keeps one price from start to end, so only the dearest hour's keeps its caps hard.
    peak = max(day, key=lambda prices: (rates(prices, 0).output, rates(prices, 0).input))
    tiered = [rate for rate in vars(peak).values() if isinstance(rate, listed.TieredPrices)]
    starts = sorted({tier.start for rate in tiered for tier in rate.tiers})
    return Price(
        rates=rates(peak, 0),
        tiers=tuple(Tier(above=start, rates=rates(peak, start + 1)) for start in starts),
        source=f"genai-prices {genai_prices.__version__}" + (", peak hours" if len(day) > 1 else ""),
    )


def _is_by_token(prices: listed.ModelPrice, *, embeds: bool) -> bool:
    has_fee = any(getattr(prices, fee) for fee in _FEES_BEYOND_TOKENS)
    return bool(prices.input_mtok and (embeds or prices.output_mtok)) and not has_fee


def _rates(prices: listed.ModelPrice, prompt_tokens: int, *, is_claude: bool) -> Rates:
    def first_of(*names: str) -> Decimal:
        rate = next(rate for name in names if (rate := getattr(prices, f"{name}_mtok")) is not None)
        return listed.calc_unit_price(rate, 1, prompt_tokens, 1)

    hour = first_of("cache_write_1h", "cache_write", "input")
    if is_claude and prices.cache_write_1h_mtok is None:
        # For some hosts the list has only the five-minute rate, and would charge an hour at that.
        hour = max(hour, 2 * first_of("input"))
    return Rates(
        input=first_of("input"),
        output=first_of("output") if prices.output_mtok else Decimal(0),
        cache_read=first_of("cache_read", "input"),
        cache_write=first_of("cache_write", "input"),
        cache_write_1h=hour,
    )
