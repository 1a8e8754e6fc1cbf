import copy
import json
from functools import reduce

import pytest
from genai_prices import Usage as TheirUsage
from genai_prices import calc_price
from hypothesis import given
from hypothesis import strategies as st

from frugal.cost.meter import PICO, Usage, add, total, totals
from frugal.cost.prices import Pricing
from frugal.settings.context import ContextSettings
from frugal.settings.models import ModelSettings

LIST = ModelSettings()
models = st.sampled_from(
    ["gpt-6-luna", "gpt-6.1-sol", "claude-sonnet-5-5", "gemini-3.5-flash-lite"]
)
usages = st.builds(
    lambda a, b, c, d, e: Usage(a + b + c, b, c, d + e, e), *[st.integers(0, 200_000)] * 5
)


def pricing(model, settings=LIST, provider=""):
    return Pricing(model, provider, settings, ContextSettings())


def priced(model, usage, purpose="agent", **where):
    return {model: {purpose: pricing(model, **where).line(usage, estimated=False)}}


@given(models, usages)
def test_money_equals_the_price_lists_own_arithmetic(model, usage):
    theirs = TheirUsage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
    )
    assert (
        total("picodollars", priced(model, usage)) == calc_price(theirs, model).total_price * PICO
    )


@given(st.lists(st.builds(priced, models, usages, st.sampled_from("ab")), max_size=6))
def test_meters_add_in_any_order_and_stay_plain(meters):
    before, whole = copy.deepcopy(meters), reduce(add, meters, {})
    assert whole == reduce(add, reversed(meters), {}) == json.loads(json.dumps(whole))
    assert meters == before
    assert total("picodollars", whole) == total("picodollars", *meters)
    assert totals(whole)["model_calls"] == len(meters)


def test_an_unknown_price_is_not_zero():
    meter = add(priced("mystery", Usage(10)), priced("gpt-6-luna", Usage(10)))
    assert (totals(meter)["usd"], totals({})["usd"], pricing("mystery").rates()) == (None, 0, None)


def test_own_prices_by_provider_in_yuan():
    relay = {"input": 8, "cached": 0.8, "cache_write": 16, "output": 24, "reasoning": 80}
    prices = {"relay:gpt-6-luna": relay | {"currency": "CNY"}, "plain": {"input": 3, "output": 4}}
    settings, usage = ModelSettings(prices=prices, yuan_per_usd=8), Usage(111, 10, 1, 30, 20)
    meter = priced("gpt-6-luna", usage, settings=settings, provider="relay")
    assert total("picodollars", meter) == (100 + 1 + 2 + 30 + 200) * 10**6
    assert pricing("gpt-6-luna", settings).rates()[:4] == (0.125, 0.01, 0.5, 1.25)
    assert pricing("plain", settings).rates()[:3] == (3, 3, 4)


@pytest.mark.parametrize("name", ["openai/gpt-6-luna", "GPT-6-Luna", "relay/gpt-6-luna"])
def test_a_model_is_found_under_other_spellings(name):
    assert pricing(name).rates().output == 0.5
