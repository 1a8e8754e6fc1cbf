"""A model's price: the operator's own if there is one, else its maker's list price."""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from frugal.cost import caching
from frugal.cost.usage import Usage
from frugal.rates import TYPICAL, Rates
from frugal.settings.models import ModelSettings

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

PICO = 10**12  # money is a whole number of picodollars, so sums are exact
SERVICE_TIERS = {"flex": Decimal("0.5"), "batch": Decimal("0.5"), "priority": Decimal(2)}


class Tariff(NamedTuple):
    """Dollars per million tokens."""

    input: Decimal
    cached: Decimal
    cache_write: Decimal
    output: Decimal
    reasoning: Decimal

    def picodollars(self, usage: Usage) -> int:
        per_million = (
            (usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens) * self.input
            + usage.cached_tokens * self.cached
            + usage.cache_write_tokens * self.cache_write
            + (usage.output_tokens - usage.reasoning_tokens) * self.output
            + usage.reasoning_tokens * self.reasoning
        )
        return round(per_million * (PICO // 10**6))


def tariff(
    model: str,
    settings: ModelSettings,
    provider: str = "",
    input_tokens: int = 0,
    service_tier: str = "",
) -> Tariff | None:
    """The price now, for a request of this size: some change with the hour or the length."""
    factor = SERVICE_TIERS.get(service_tier, Decimal(1))
    if own := settings.prices.get(f"{provider}:{model}") or settings.prices.get(model):
        given = [own.input, own.cached, own.cache_write, own.output, own.reasoning]
        factor /= settings.yuan_per_usd if own.currency == "CNY" else 1
    elif not settings.is_local(provider) and (listed := _listed(model)):
        prices = vars(listed.get_prices(datetime.now(UTC)))
        kinds = "input", "cache_read", "cache_write", "output", "output_reasoning"
        given = [_at_size(prices.get(f"{kind}_mtok"), input_tokens) for kind in kinds]
    else:
        return None
    # A kind with no rate of its own costs the same as input or output.
    plain, output = given[0] or Decimal(0), given[3] or Decimal(0)
    usual = plain, plain, plain, output, output
    return Tariff(*((b if a is None else a) * factor for a, b in zip(given, usual, strict=True)))


def rates(
    model: str, settings: ModelSettings, provider: str = "", service_tier: str = ""
) -> Rates | None:
    """With the model's published cache rules. `caching.corrected` applies what was learned."""
    price = tariff(model, settings, provider, service_tier=service_tier)
    if price is None:
        return None
    write = price.cache_write or price.input
    premium = float(write / price.input) if price.input else 1
    given = float(write), float(price.cached), float(price.output), premium
    return Rates(*given, **caching.published(model))


def typical_rates(model: str) -> Rates:
    """For deciding what pays when the price is unknown. Never report them as money."""
    return TYPICAL._replace(**caching.published(model))


def _at_size(rate: Any, input_tokens: int) -> Decimal | None:
    if rate is None or isinstance(rate, Decimal):
        return rate
    reached = [rate.base, *(tier.price for tier in rate.tiers if input_tokens > tier.start)]
    return Decimal(reached[-1])


@lru_cache(maxsize=256)
def _listed(model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    bare = model.rpartition("/")[2]
    # Aggregators prefix the maker's name, and the list finds no maker for OpenAI's embeddings.
    aggregated = [(model, "openrouter")] if "/" in model else []
    for name, seller in (*aggregated, (bare, None), (bare, "openai")):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, seller, None)[1]
    return None
