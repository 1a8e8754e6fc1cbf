"""How a provider bills and caches, for deciding what pays. Exact bills are in `frugal.cost`."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

MOST_PREFIXES = 100_000  # that a PromptCache holds


class Rates(NamedTuple):
    """Prices are dollars per million tokens."""

    fresh: float  # input that is written to the cache: the plain rate times the write premium
    cached: float  # input that is read from the cache
    output: float
    write_premium: float = 1
    least_prefix: float = 1024  # tokens of the shortest prefix that is cached; inf for no cache
    lifetime: float = 300  # seconds for which an idle prefix stays cached
    warm: float = 0.8  # the chance that a new conversation finds the tools and policy cached

    @property
    def plain(self) -> float:
        """The rate of input that is too short to be cached."""
        return self.fresh / self.write_premium

    def caches(self, tokens: float, idle_seconds: float = 0) -> bool:
        """Whether a prefix of this size is still cached, this long after it was last sent."""
        return tokens >= self.least_prefix and idle_seconds <= self.lifetime

    def discounts(self, tokens: float) -> bool:
        return self.caches(tokens) and self.cached < self.fresh

    def usd(self, fresh: float, cached: float, output: float) -> float:
        return (fresh * self.fresh + cached * self.cached + output * self.output) / 1e6

    def call_usd(
        self, tokens: float, repeated: float, output: float = 0, idle_seconds: float = 0
    ) -> float:
        """One call of `tokens` of input, whose first `repeated` were sent `idle_seconds` ago."""
        if not self.caches(tokens):
            return self.usd(tokens / self.write_premium, 0, output)
        cached = repeated if self.caches(repeated, idle_seconds) else 0
        return self.usd(tokens - cached, cached, output)

    def carrying_usd(self, tokens: float, calls: float, request: float) -> float:
        """What so many more tokens cost over the next calls of a request of this size."""
        if not self.caches(request + tokens):
            return tokens * calls * self.plain / 1e6
        return self.usd(tokens * min(calls, 1), tokens * max(calls - 1, 0), 0)


TYPICAL = Rates(1.0, 0.25, 4.0)  # for a model of unknown price; only the ratios matter


class Reader(NamedTuple):
    """The model that is about to read a request. Each has a cache of its own."""

    name: str  # in the graph, its tier
    rates: Rates
    now: float  # a time, in seconds


class PromptCache:
    """A provider's prompt cache. A request reads the longest prefix that was sent lately, and
    writes the rest. `held` is plain JSON if the keys are text, so it can be stored."""

    def __init__(self, rates: Rates, held: dict[Any, Any] | None = None) -> None:
        self.rates = rates
        self.held = {} if held is None else held  # each prefix's tokens, and when it was last sent

    def send(self, prefixes: Iterable[tuple[Hashable, float]], now: float = 0) -> float:
        """The tokens that are read from the cache. Each prefix is a key and its size. A thread
        that only ever grows may use one key for all its requests."""
        cached = 0.0
        for key, size in prefixes:
            before, at = self.held.pop(key, (0, now))
            if self.rates.caches(repeated := min(before, size), now - at):
                cached = max(cached, repeated)
            if self.rates.caches(size):
                self.held[key] = [size, now]
        while len(self.held) > MOST_PREFIXES:
            del self.held[next(iter(self.held))]
        return cached


def prefixes(parts: Iterable[tuple[Hashable, int]]) -> Iterator[tuple[int, int]]:
    """Each prefix of a request, from the content and the tokens of its parts."""
    key = size = 0
    for content, tokens in parts:
        key, size = hash((key, content)), size + tokens
        yield key, size
