import random
from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data import providers

from orchestrator.calls.messages import Usage
from orchestrator.providers.price_list import find_price, list_provider_at
from orchestrator.providers.prices import Price, PriceOverride, Tier


def listed(model, provider):
    return find_price(model, kind="openai", list_provider=provider, overrides={})


def given(**rates):
    return PriceOverride(**rates).price()


@pytest.fixture(scope="module")
def priced():
    found = ((each.id, model.id, listed(model.id, each.id)) for each in providers for model in each.models)
    return [row for row in found if row[2] is not None]


def random_usage(rng, *, hour_cache=True):
    def count():
        return rng.choice([0, rng.randrange(2000), rng.randrange(300_000)])

    hour = count() if hour_cache else 0
    return Usage(input=count(), output=count(), cache_read=count(), cache_write=count(), cache_write_1h=hour)


def lacks_claudes_hour_rate(provider, model):
    found = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider)
    return "claude" in found.model.id.lower() and found.model_price.cache_write_1h_mtok is None


def test_an_hour_in_claudes_cache_costs_twice_the_input_though_the_list_does_not_say(priced):
    lacking = [
        price for host, model, price in priced if "claude" in model and lacks_claudes_hour_rate(host, model)
    ]
    assert lacking
    assert all(price.rates.cache_write_1h == 2 * price.rates.input for price in lacking)


def test_each_of_the_sdks_regional_addresses_is_openais():
    from openai._data_residency import _DATA_RESIDENCY_BASE_URLS

    assert set(map(list_provider_at, _DATA_RESIDENCY_BASE_URLS.values())) == {"openai"}


def test_a_cache_write_is_charged_at_its_own_rate():
    usage = Usage(input=3, cache_write=12_304, output=550)
    assert given(input=3, cache_write="3.75", output=15).cost(usage) == Decimal("0.054399")


def test_cached_tokens_are_not_also_charged_as_input():
    price = given(input=1, cache_read="0.10", output=4)
    assert price.cost(Usage(input=200, cache_read=800)) == Decimal("0.00028")


def test_one_token_over_a_tier_reprices_the_whole_request():
    tier = Tier(above=200_000, rates=given(input=6, output=20).rates)
    price = Price(rates=given(input=3, output=10).rates, tiers=(tier,), source="settings")
    assert price.cost(Usage(input=200_000, output=1000)) == Decimal("0.61")
    assert price.cost(Usage(input=200_000, cache_read=1, output=1000)) == Decimal("1.220006")
    assert price.dearest(200_000, None) == (Decimal("3.75e-6"), Decimal("10e-6"))
    assert price.dearest(200_001, "1h") == (Decimal("12e-6"), Decimal("20e-6"))


def test_costs_agree_with_genai_prices_for_every_priced_model(priced):
    rng = random.Random(1)
    assert len(priced) > 1000
    assert any(price.tiers for _, _, price in priced)
    for provider, model, price in priced:
        usage = random_usage(rng, hour_cache=not lacks_claudes_hour_rate(provider, model))
        theirs = genai_prices.Usage(
            input_tokens=usage.prompt,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write + usage.cache_write_1h,
            cache_write_1h_tokens=usage.cache_write_1h,
        )
        hours = range(24) if price.source.endswith("peak hours") else [0]
        times = [datetime.now(UTC).replace(hour=hour) for hour in hours]
        expected = max(
            genai_prices.calc_price(
                theirs, model, provider_id=provider, genai_request_timestamp=at
            ).total_price
            for at in times
        )
        assert price.cost(usage) == expected, (provider, model, usage)


@pytest.mark.parametrize("cache", [None, "5m", "1h"])
def test_no_call_costs_more_than_its_dearest_rates(priced, cache):
    rng = random.Random(2)
    for _, model, price in priced:
        usage = random_usage(rng, hour_cache=cache == "1h")
        per_input, per_output = price.dearest(usage.prompt + rng.choice([0, 100_000]), cache)
        assert price.cost(usage) <= usage.prompt * per_input + usage.output * per_output, model


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("openai", "my-model"),
        ("openai", "text-embedding-3-small"),
        ("openai", "my-moderation-model"),
        ("openai", "gpt-5-nano-pro"),
        ("openai", "gpt-4o-search-preview"),
        ("anthropic", "claude-opus-4-10"),
        ("anthropic", "gpt-4o"),
        ("perplexity", "sonar"),
        ("nobody", "gpt-4o"),
    ],
)
def test_a_price_that_is_unknown_partial_or_only_a_near_match_is_none(provider, model):
    assert listed(model, provider) is None


@pytest.mark.parametrize(
    ("provider", "model", "snapshot"),
    [
        ("anthropic", "claude-haiku-4-5", "claude-haiku-4-5-20251001"),
        ("anthropic", "claude-sonnet-4-0", "claude-sonnet-4-20250514"),
        ("openai", "gpt-5-nano", "gpt-5-nano-2025-08-07"),
        ("aws", "amazon.nova-pro", "us.amazon.nova-pro-v1:0"),
    ],
)
def test_a_dated_snapshot_has_the_price_of_its_model(provider, model, snapshot):
    assert listed(snapshot, provider) == listed(model, provider) is not None


def test_a_host_that_is_not_listed_has_the_prices_of_its_kind():
    assert find_price("gpt-4o", kind="openai", list_provider=None, overrides={}) == listed("gpt-4o", "openai")
    assert find_price("gpt-4o", kind="anthropic", list_provider=None, overrides={}) is None


def test_an_override_wins_and_may_be_free():
    overrides = {"gpt-4o": PriceOverride(input=0, output=0)}
    price = find_price("gpt-4o", kind="openai", list_provider="openai", overrides=overrides)
    assert (price.source, price.cost(Usage(input=5, output=5, cache_write_1h=5))) == ("settings", 0)


def test_cache_rates_that_are_left_out_err_high():
    rates = given(input=2, output=10).rates
    assert (rates.cache_read, rates.cache_write, rates.cache_write_1h) == (2, Decimal("2.5"), 4)


def test_a_price_survives_being_stored_as_json(priced):
    assert all(Price.model_validate_json(price.model_dump_json()) == price for _, _, price in priced)


def test_a_price_without_an_output_rate_holds_for_embeddings_alone():
    where = {"kind": "openai", "list_provider": "openai", "overrides": {}}
    price = find_price("text-embedding-3-small", embeds=True, **where)
    assert price.cost(Usage(input=1000)) == Decimal("0.00002")
    assert find_price("text-embedding-3-small", **where) is None
