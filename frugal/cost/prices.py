"""How a model bills. Its price is the operator's own, or else its maker's list price. Its prompt
cache follows the published rules, corrected by what its usage reports show."""

import math
import re
import time
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from frugal.cost.meter import PICO, Usage
from frugal.messages import Message, text_of, to_json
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
# A pattern of model names, the least prefix in tokens, and the lifetime in seconds.
PUBLISHED = (
    (r"gpt-(5\.[6-9]|[6-9]|[12]\d)", 1024, 1800),
    (r"claude-[a-z]+-[5-9]", 512, 300),
    (r"gemini", 4096, 300),
    (r"deepseek", 64, 3600),
    (r"", 1024, 300),
)
SIZES = 64, 128, 256, 512, 1024, 2048, 4096  # the least prefixes that can be learned
PAUSES = 60, 120, 300, 600, 1200, 1800, 3600, 7200  # and the lifetimes
MEMORY = 12  # findings; older ones fade, so that a change at the provider is noticed
BELIEVED = 0.4  # under a half, since a real cache also misses now and then
THREADS_WATCHED = 2000

# For each claim, such as "size 1024", how often it held and how often it was tested.
Evidence = Mapping[str, Sequence[float]]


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


class _Sent(NamedTuple):
    parts: list[tuple[int, int]]  # checksum and length of the shared prefix, then of each message
    tokens: int
    at: float

    def tokens_in(self, parts: Sequence[tuple[int, int]]) -> float:
        """The provider counts only the whole request, so a part is taken by its share of it."""
        return self.tokens * sum(n for _, n in parts) / sum(n for _, n in self.parts)


class CacheWatch:
    """Compares each call with the one before it in its thread, to see what was read from the cache.
    It keeps checksums of requests, and none of their text."""

    def __init__(self, model: str, settings: ContextSettings) -> None:
        self._settings, self._last = settings, dict[Hashable, _Sent]()
        self._published = next(rule for name, *rule in PUBLISHED if re.search(name, model.lower()))
        self.believe({})

    def believe(self, evidence: Evidence) -> None:
        """The published rules count as one finding. What the operator has set overrides both."""

        def chance(claim: str, prior: float) -> float:
            held, tested = evidence.get(claim, (0, 0))
            return (held + prior) / (tested + 1)

        least, lifetime = self._published
        sizes = [n for n in SIZES if chance(f"size {n}", n >= least) > BELIEVED]
        pauses = [n for n in PAUSES[1:] if chance(f"pause {n}", n <= lifetime) > BELIEVED]
        own_least, own_lifetime = self._settings.cache_min_tokens, self._settings.cache_seconds
        self.evidence, self._bills_writes = evidence, chance("writes", 1) > BELIEVED
        self._rules = {
            "least_prefix": min(sizes, default=math.inf) if own_least is None else own_least,
            "lifetime": max(pauses, default=PAUSES[0]) if own_lifetime is None else own_lifetime,
            "warm": chance("warm", TYPICAL.warm),
        }

    def corrected(self, prices: Rates) -> Rates:
        """These prices, with the cache's rules as they are believed now."""
        premium = {} if self._bills_writes else {"fresh": prices.plain, "write_premium": 1}
        return prices._replace(**self._rules, **premium)

    def see(
        self,
        thread: Hashable,
        tools: Sequence[Any],
        messages: Sequence[Message],
        usage: Usage,
        now: float,
        opening: bool,
    ) -> bool:
        """Learn from a call. `opening` says that it is the thread's first to this model. Gives
        whether the evidence has changed enough to be worth storing, which it soon stops doing."""
        texts = [text_of(each) + to_json(each.get("tool_calls") or ()) for each in messages]
        texts[0] = to_json(tools) + texts[0]
        parts = [(hash(text), len(text)) for text in texts]
        sent, last = _Sent(parts, usage.input_tokens, now), self._last.pop(thread, None)
        self._last[thread] = sent
        if len(self._last) > THREADS_WATCHED:
            del self._last[next(iter(self._last))]

        old, fade = self.evidence, 1 - 1 / MEMORY
        new = dict(old)
        # The very first call finds any cache cold, so it says nothing of how threads open.
        for claim, holds in self._findings(sent, last, usage, opening and bool(old)).items():
            held, tested = old.get(claim, (0, 0))
            new[claim] = [held * fade + holds, tested * fade + 1]
        self.believe(new)
        return any([*map(round, new[c])] != [*map(round, old.get(c, ()))] for c in new)

    def _findings(
        self, sent: _Sent, last: _Sent | None, usage: Usage, opening: bool
    ) -> dict[str, bool]:
        """The claims that this call tested, and whether each held."""
        rates, parts, seen = self.corrected(TYPICAL), sent.parts, {}
        cached, shared = usage.cached_tokens, sent.tokens_in(parts[:1])
        if rates.caches(usage.input_tokens) and usage.input_tokens - cached > 256:
            seen["writes"] = usage.cache_write_tokens > 0
        if opening and not last and rates.caches(shared):
            seen["warm"] = cached > shared / 2
        if cached > shared / 2:
            seen |= {f"size {n}": True for n in SIZES if 2 * n > cached or n == SIZES[-1]}
        if last:
            same = takewhile(lambda pair: pair[0] == pair[1], zip(last.parts, parts, strict=False))
            repeated, pause = last.tokens_in([part for part, _ in same]), sent.at - last.at
            if pause <= PAUSES[0] and cached <= shared / 2:
                seen |= {f"size {n}": False for n in SIZES if n <= 0.95 * repeated}
            elif pause > PAUSES[0] and rates.caches(repeated) and repeated - shared > 256:
                # Other threads keep the shared prefix cached, so only the rest tells.
                kept = cached > (shared + repeated) / 2
                nearest = next((n for n in PAUSES if n >= pause), PAUSES[-1])
                tested = (n for n in PAUSES[1:] if (n <= nearest if kept else n >= pause))
                seen |= {f"pause {n}": kept for n in tested}
        return seen
