"""The table of models: how it reads names, what it refuses, and the output limit that it gives."""

from decimal import Decimal
from typing import get_args

import pytest

from orchestrator.calls.messages import Usage
from orchestrator.jobs.spec import DEFAULT_BUDGET_USD, DEFAULT_CAP_USD
from orchestrator.jobs.step_models import within_budget
from orchestrator.jobs.views import StepModel
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.providers.model_traits import Traits, traits_of
from orchestrator.providers.output_limits import default_limit
from orchestrator.providers.prices import PriceOverride
from orchestrator.providers.unsupported import unsupported_settings
from orchestrator.reviews.rubrics import model_hash
from workers.gateway.wishes import with_wishes


def price(output):
    return PriceOverride(input=1, output=output).price()


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5"),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-5-5", "claude-opus-5-5"),
        ("global.anthropic.claude-sonnet-5-v1:0", "claude-sonnet-5"),
        ("claude-haiku-4-5@20251001", "claude-haiku-4-5"),
        ("claude-opus-4-20250514", "claude-opus-4-0"),
        ("anthropic/claude-opus-4.7", "claude-opus-4-7"),
        ("claude-4.5-sonnet", "claude-sonnet-4-5"),
        ("claude-3-7-sonnet-latest", "claude-sonnet-4-0"),
        ("databricks-gpt-5-6-sol", "gpt-5.6-sol"),
        ("global.openai.gpt-6.2-astra", "gpt-6-astra"),
        ("gpt-5-2025-08-07", "gpt-5-mini"),
        ("gpt-35-turbo", "gpt-3.5-turbo"),
        ("gpt-4-32k", "gpt-4"),
        ("azure/o4-mini-2025-04-16", "o3"),
        ("x-ai/Grok-4.7", "grok-4.6"),
        ("claude-sonnet-12-1", "claude-sonnet-5-5"),
        ("claude-sonnet-latest", "claude-sonnet-5-5"),
        ("claude-ballad-7", "claude-fable-5-2"),
        ("gpt-11.2-nova", "gpt-6.3-astra"),
    ],
)
def test_a_name_as_a_cloud_writes_it_or_of_a_newer_model_is_its_familys(written, plain):
    assert traits_of(written) == traits_of(plain) != Traits()


def test_names_that_only_look_like_a_vendors_claim_nothing():
    for name in ("m", "gpt-2", "gpt-j-6b", "marco-o1", "gpt-oss-20b", "qwen3-14b-claude-4.5-opus-distill"):
        assert (traits_of(name).vendor, traits_of(name).tokens_past_limit) == (None, None), name


def test_every_model_that_the_sdks_name_is_known_to_obey_its_limit():
    from anthropic.types import Model
    from openai.types import ChatModel

    names = [*get_args(get_args(Model)[0]), *get_args(ChatModel)]
    chatting = [name for name in names if not name.startswith(("gpt-audio", "codex-mini"))]
    assert [name for name in chatting if traits_of(name).tokens_past_limit != 0] == []
    assert (
        traits_of("grok-4.7").tokens_past_limit > traits_of("grok-4.20-non-reasoning").tokens_past_limit == 0
    )


@pytest.mark.parametrize(
    ("name", "given", "refused"),
    [
        ("claude-sonnet-5", {"temperature": 0}, ["temperature"]),
        ("claude-sonnet-5", {"thinking": 2000}, ["thinking"]),
        ("claude-sonnet-5", {"thinking": "disabled", "temperature": 1}, []),
        ("claude-sonnet-5-6", {"thinking": "disabled"}, []),
        ("claude-opus-5-6", {"thinking": "disabled"}, ["thinking"]),
        (
            "claude-haiku-4-5",
            {"thinking": "adaptive", "reasoning_effort": "low"},
            ["reasoning_effort", "thinking"],
        ),
        ("claude-haiku-4-5", {"temperature": 0, "top_p": 0.5}, ["top_p"]),
        ("claude-haiku-4-5", {"thinking": 9000}, []),
        ("claude-haiku-4-5", {"thinking": 9000, "temperature": 0}, ["temperature"]),
        ("gpt-4o", {"seed": 1, "stop": ["x"], "temperature": 0}, []),
        ("gpt-4o", {"max_tokens": 20_000, "reasoning_effort": "low"}, ["max_tokens", "reasoning_effort"]),
        ("gpt-5.4", {"seed": 1, "temperature": 0}, []),
        ("gpt-5.4", {"reasoning_effort": "low", "temperature": 0}, ["temperature"]),
        ("gpt-5.6-sol", {"seed": 1, "top_p": 0.5}, ["seed", "top_p"]),
        ("gpt-6-luna", {"reasoning_effort": "none", "temperature": 0}, []),
        ("gpt-6.2-sol", {"reasoning_effort": "none"}, ["reasoning_effort"]),
    ],
)
def test_a_setting_that_the_model_lacks_is_named(name, given, refused):
    kind = "anthropic" if "claude" in name else "openai"
    assert sorted(unsupported_settings(kind, ModelSettings(model=f"p/{name}", **given))) == refused


@pytest.mark.parametrize("model", ["openrouter/anthropic/claude-sonnet-4.5", "litellm/claude-haiku-4-5"])
def test_claude_takes_an_effort_through_a_proxy_that_speaks_openais_api(model):
    settings = ModelSettings(model=model, reasoning_effort="high")
    assert unsupported_settings("openai", settings) == {}
    assert list(unsupported_settings("anthropic", settings)) == ["reasoning_effort"]


@pytest.mark.parametrize("output", ["0.5", "10", "30", "50", "100"])
def test_a_default_limit_leaves_room_to_reason_and_to_lose_two_calls(output):
    limit = default_limit(traits_of("gpt-6-astra"), price(output))
    worst = price(output).cost(Usage(output=limit))
    assert limit > (25_000 if Decimal(output) <= 10 else 16_000 if Decimal(output) <= 50 else 8000)
    assert 2 * worst < DEFAULT_CAP_USD
    assert 32 * worst < DEFAULT_BUDGET_USD


def test_a_default_limit_is_one_that_the_model_takes():
    names = ("claude-3-haiku", "claude-opus-4-1", "gpt-4o", "qwen3-32b", "m")
    assert [default_limit(traits_of(name), None) for name in names] == [4096, 24_500, 4096, 32_700, 16_300]


def test_a_small_budget_lowers_a_default_limit_and_no_other():
    models = {
        step: StepModel(settings=ModelSettings(model="p/m", max_tokens=limit), price=price(10))
        for step, limit in (("default", 32_700), ("given", 32_000))
    }
    limits = [
        [model.settings.max_tokens for model in within_budget(models, budget).values()]
        for budget in (None, Decimal(1), Decimal("0.3"), Decimal("0.1"))
    ]
    assert limits == [[32_700, 32_000], [32_700, 32_000], [8100, 32_000], [4096, 32_000]]


def test_a_judge_is_the_same_judge_at_any_default_limit():
    before, now, given = (
        StepModel(settings=ModelSettings(model="p/m", max_tokens=limit), price=None)
        for limit in (4096, 32_700, 300)
    )
    assert before.settings.as_given() == now.settings.as_given()
    assert model_hash(before) == model_hash(now) != model_hash(given)


def test_a_programs_wish_not_to_think_is_carried_in_the_models_own_words():
    def wished(name, kind):
        settings = with_wishes(ModelSettings(model=f"p/{name}"), {"thinking": "disabled"}, kind)
        return settings.thinking, settings.reasoning_effort

    assert wished("claude-sonnet-5", "anthropic") == ("disabled", None)
    assert wished("gpt-6-luna", "openai") == (None, "none")
    assert wished("gpt-4o", "openai")[1] is None
    with pytest.raises(ValueError, match="`thinking` can only be adaptive"):
        wished("claude-opus-5-5", "anthropic")
