"""The prompt cache that a provider really has: its published rules, corrected by its usage reports.

Each call is compared with the one before it in its thread, to see what was read from the cache.
"""

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from frugal.cost.meter import Usage
from frugal.messages import Message, text_of, to_json
from frugal.rates import TYPICAL, Rates
from frugal.settings.context import ContextSettings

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


class _Sent(NamedTuple):
    parts: list[tuple[int, int]]  # checksum and length of the shared prefix, then of each message
    tokens: int
    at: float

    def tokens_in(self, parts: Sequence[tuple[int, int]]) -> float:
        """The provider counts only the whole request, so a part is taken by its share of it."""
        return self.tokens * sum(n for _, n in parts) / sum(n for _, n in self.parts)


class CacheWatch:
    """For one model at one provider. It keeps checksums of requests, and none of their text."""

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
