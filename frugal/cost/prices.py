"""A model's price: the operator's own if there is one, else its maker's list price."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

from frugal.cost.caching import CacheWatch
from frugal.cost.meter import PICO, Usage
from frugal.rates import TYPICAL, Rates
from frugal.settings.context import ContextSettings
from frugal.settings.models import ModelSettings

SERVICE_TIERS = {"flex": Decimal("0.5"), "batch": Decimal("0.5"), "priority": Decimal(2)}
# Each kind of token, by the name of its price in the settings and in genai-prices.
KINDS = {
    "input": "input_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "output": "output_mtok",
    "reasoning": "output_reasoning_mtok",
}


class Pricing:
    """How one model at one provider bills. Its `cache` learns from the calls that it is shown."""

    def __init__(
        self, model: str, provider: str, models: ModelSettings, context: ContextSettings
    ) -> None:
        self._model, self._is_local = model, models.is_local(provider)
        self._own = own = models.prices.get(f"{provider}:{model}") or models.prices.get(model)
        self._per_dollar = models.yuan_per_usd if own and own.currency == "CNY" else 1
        self._rates_in = lru_cache(maxsize=4)(self._listed_rates)
        self.cache = CacheWatch(model, context)

    def line(self, usage: Usage, estimated: bool, service_tier: str = "") -> dict[str, int]:
        """One call, as the meter and the ledger hold it."""
        usd = self._usd(usage, service_tier)
        money = {"picodollars": round((usd or 0) * PICO), "unpriced": int(usd is None)}
        return usage._asdict() | money | {"calls": 1, "estimated": int(estimated)}

    def rates(self, service_tier: str = "") -> Rates | None:
        """For deciding what pays. None if the price is unknown."""
        listed = self._rates_in(service_tier, time.time() // 60)  # some change with the hour
        return listed and self.cache.corrected(listed)

    def planning_rates(self) -> Rates:
        """With typical prices where the model's are unknown, so never report them as money."""
        return self.rates() or self.cache.corrected(TYPICAL)

    def _listed_rates(self, service_tier: str, _minute: float) -> Rates | None:
        # Priced by the thousand, as a million tokens at once may cost more each.
        n = 1000
        each = Usage(n), Usage(n, cache_write_tokens=n), Usage(n, n), Usage(output_tokens=n)
        plain, write, cached, output = (float((self._usd(u, service_tier) or 0) * n) for u in each)
        rates = Rates(write or plain, cached, output, write / plain if write and plain else 1)
        return rates if self._prices else None

    def _usd(self, usage: Usage, service_tier: str) -> Decimal | None:
        """genai-prices' own `calc_price` gives the same, in five times as long."""
        from genai_prices.types import calc_unit_price

        if not self._prices:
            return None
        prices, usd = vars(self._prices.get_prices(datetime.now(UTC))), Decimal(0)
        size, cached, written, output, reasoning = usage
        counts = size - cached - written, cached, written, output - reasoning, reasoning
        for kind, count in zip(KINDS.values(), counts, strict=True):
            # A kind with no price of its own costs the same as input or output.
            usual = prices.get("output_mtok" if kind.startswith("output") else "input_mtok")
            price = usual if prices.get(kind) is None else prices[kind]
            usd += calc_unit_price(price, count, size, per=10**6) if count else 0
        return usd * SERVICE_TIERS.get(service_tier, 1) / self._per_dollar

    @cached_property
    def _prices(self) -> Any:
        from genai_prices.data_snapshot import get_snapshot
        from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice

        model, bare = self._model, self._model.rpartition("/")[2]
        if self._own:
            own = {kind: getattr(self._own, name) for name, kind in KINDS.items()}
            return ModelInfo(model, ClauseEquals(model), prices=ModelPrice(**own))
        # Aggregators prefix the maker's name, and the list finds no maker for OpenAI's embeddings.
        aggregated = [(model, "openrouter")] if "/" in model else []
        for name, seller in () if self._is_local else (*aggregated, (bare, None), (bare, "openai")):
            with suppress(LookupError):
                return get_snapshot().find_provider_model(name, None, seller, None)[1]
        return None
