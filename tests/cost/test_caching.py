"""The cache rule is learned from usage, against a simulated provider with a rule of its own."""

import math
import random
from dataclasses import dataclass, field

import pytest

from frugal.cost.meter import Payer, Usage
from frugal.cost.prices import CacheWatch, Pricing
from frugal.models.client import Models
from frugal.rates import Rates
from frugal.settings.context import ContextSettings
from frugal.settings.models import ModelSettings
from frugal.testing import StandIn

TOOL = {"type": "function", "function": {"name": "f"}}


def believed(evidence, model="gpt-6.1-sol", **settings):
    pricing = Pricing(model, "", ModelSettings(), ContextSettings(**settings))
    pricing.cache.believe(evidence)
    return pricing.rates()


@dataclass
class Provider:
    least: float = 1024
    lifetime: float = 1800
    premium: bool = True
    quiet: bool = False
    miss_rate: float = 0
    now: float = 0
    seen: dict = field(default_factory=dict)
    evidence: dict = field(default_factory=dict)
    chance: random.Random = field(default_factory=lambda: random.Random(0))

    def converse(self, times, pause=1, policy=2000):
        """Conversations of eight calls, each in a new process. Gives what is then believed."""
        for _ in range(times):
            watch = CacheWatch("gpt-6.1-sol", ContextSettings())
            watch.believe(self.evidence)
            messages = [{"role": "system", "content": "x" * 4 * policy}]
            self.seen = {} if self.quiet else self.seen
            for step in range(8):
                self.now += pause if step else 1
                messages.append({"role": "user", "content": f"{self.now:<2000}"})
                watch.see("t", [], messages, self.usage(messages), self.now, opening=not step)
            self.evidence = watch.evidence
        return believed(self.evidence)

    def usage(self, messages):
        text, cached = "", 0
        for message in messages:
            text += message["content"]
            if len(text) // 4 >= self.least:
                is_kept = self.now - self.seen.get(text, -math.inf) <= self.lifetime
                cached, self.seen[text] = len(text) // 4 if is_kept else cached, self.now
        size, cached = len(text) // 4, cached * (self.chance.random() >= self.miss_rate)
        return Usage(size, cached, (size - cached) * (self.premium and size >= self.least), 10)


@pytest.mark.parametrize(
    ("model", "rule"),
    [
        ("gpt-6.1-sol", (1024, 1800, 1.25)),
        ("claude-sonnet-5-5", (512, 300, 1.25)),
        ("gemini-3.5-flash-lite", (4096, 300, 1)),
        ("gpt-4.1", (1024, 300, 1)),
    ],
)
def test_published_rules_hold_until_usage_says_otherwise(model, rule):
    rates = believed({}, model)
    assert (rates.least_prefix, rates.lifetime, rates.write_premium) == rule


@pytest.mark.parametrize("least", [1024, 4096, math.inf])
def test_the_least_prefix_is_learned_in_one_conversation(least):
    assert Provider(least).converse(1).least_prefix == least


def test_a_lower_minimum_is_learned_too():
    assert Provider(256).converse(3, policy=300).least_prefix == 256


def test_a_missing_write_premium_is_learned():
    assert Provider().converse(1).fresh == 2.5
    assert Provider(premium=False).converse(1)[:4] == (2, 0.1, 10, 1)


def test_whether_new_conversations_start_warm_is_learned():
    assert Provider().converse(3).warm > 0.9
    quiet = Provider(quiet=True).converse(4)
    assert quiet.warm < 0.25 and quiet.least_prefix == 1024


@pytest.mark.parametrize(("lifetime", "pause", "learned"), [(300, 400, 300), (5000, 3000, 3600)])
def test_the_lifetime_is_learned_from_pauses(lifetime, pause, learned):
    rates = Provider(lifetime=lifetime).converse(1, pause)
    assert (rates.lifetime, rates.least_prefix) == (learned, 1024)


def test_a_change_at_the_provider_is_noticed_both_ways():
    provider = Provider()
    provider.converse(30)
    provider.least = math.inf
    assert provider.converse(5).least_prefix == math.inf
    provider.least = 1024
    assert provider.converse(3).least_prefix <= 2048  # no shorter prefix was ever sent


def test_a_cache_that_misses_now_and_then_is_still_believed():
    provider = Provider(miss_rate=0.15)
    learned = [provider.converse(1).least_prefix for _ in range(50)]
    assert max(learned) <= 2048


def test_the_operators_settings_override_everything():
    provider = Provider(math.inf)
    provider.converse(1)
    rates = believed(provider.evidence, cache_seconds=0, cache_min_tokens=100)
    assert (rates.least_prefix, rates.lifetime) == (100, 0)


def test_a_call_is_priced_by_the_rule():
    rates = Rates(2.5, 0.1, 10, write_premium=1.25)
    calls = (1000, 900, 0, 0), (2000, 900, 0, 0), (2000, 1500, 1, 0), (2000, 1500, 0, 301)
    assert [rates.call_usd(*call) * 1e6 for call in calls] == pytest.approx(
        [2000, 5000, 1410, 5000]
    )


async def test_what_one_process_learns_the_next_one_knows(any_settings, any_db):
    models = Models(any_settings, any_db, lambda: StandIn(cache_seconds=0))
    messages, payer = [{"role": "system", "content": "word " * 5000}], Payer("shop", "t")
    for _ in range(3):
        messages.append({"role": "user", "content": "Hi"})
        await models.complete("strong", messages, payer, purpose="agent", tools=[TOOL])
    later = Models(any_settings, any_db, StandIn)
    await later.prepare()
    assert later.rates("strong") == models.rates("strong") == later.rates("verifier")
    assert (later.rates("strong").least_prefix, later.rates("cheap").least_prefix) == (
        math.inf,
        1024,
    )
    await models.aclose()
