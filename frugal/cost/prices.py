"""A model's price: the operator's own if there is one, else its maker's list price."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from frugal.cost.caching import CacheWatch
from frugal.cost.usage import Usage
from frugal.rates import TYPICAL, Rates
from frugal.settings.context import ContextSettings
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


class Pricing:
    """How one model at one provider bills. Its `cache` learns from the calls that it is shown."""

    def __init__(
        self, model: str, provider: str, models: ModelSettings, context: ContextSettings
    ) -> None:
        self._model, self._yuan_per_usd = model, models.yuan_per_usd
        self._own = models.prices.get(f"{provider}:{model}") or models.prices.get(model)
        self._is_local = models.is_local(provider)
        self._rates_in = lru_cache(maxsize=4)(self._listed_rates)
        self.cache = CacheWatch(model, context)

    def tariff(self, service_tier: str = "", input_tokens: int = 0) -> Tariff | None:
        """The price now, for a request of this size: some change with the hour or the length."""
        factor = SERVICE_TIERS.get(service_tier, Decimal(1))
        if own := self._own:
            given = [own.input, own.cached, own.cache_write, own.output, own.reasoning]
            factor /= self._yuan_per_usd if own.currency == "CNY" else 1
        elif not self._is_local and (listed := _listed(self._model)):
            prices = vars(listed.get_prices(datetime.now(UTC)))
            kinds = "input", "cache_read", "cache_write", "output", "output_reasoning"
            given = [_at_size(prices.get(f"{kind}_mtok"), input_tokens) for kind in kinds]
        else:
            return None
        # A kind with no rate of its own costs the same as input or output.
        plain, output = given[0] or Decimal(0), given[3] or Decimal(0)
        pairs = zip(given, (plain, plain, plain, output, output), strict=True)
        return Tariff(*((usual if rate is None else rate) * factor for rate, usual in pairs))

    def line(self, usage: Usage, estimated: bool, service_tier: str = "") -> dict[str, int]:
        """One call, as the meter and the ledger hold it."""
        price = self.tariff(service_tier, usage.input_tokens)
        money = {"picodollars": price.picodollars(usage) if price else 0, "calls": 1}
        return usage._asdict() | money | {"unpriced": int(not price), "estimated": int(estimated)}

    def rates(self, service_tier: str = "") -> Rates | None:
        """For deciding what pays. None if the price is unknown."""
        listed = self._rates_in(service_tier, time.time() // 60)
        return listed and self.cache.corrected(listed)

    def planning_rates(self, service_tier: str = "") -> Rates:
        """With typical prices where the model's are unknown, so never report them as money."""
        return self.rates(service_tier) or self.cache.corrected(TYPICAL)

    def _listed_rates(self, service_tier: str, _minute: float) -> Rates | None:
        if not (price := self.tariff(service_tier)):
            return None
        write = price.cache_write or price.input
        premium = float(write / price.input) if price.input else 1
        return Rates(float(write), float(price.cached), float(price.output), premium)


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
