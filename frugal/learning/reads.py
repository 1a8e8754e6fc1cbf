"""Reading ahead: learn which reads the model asks for, and make those that pay before it asks.

Messages are as in the transcript. A call that code made has `meta.by_code`, and if it was a guess,
`meta.guess` says what was expected of it.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import orjson

from frugal.context import tables, tokens
from frugal.learning.guesses import Call, Guess, KnownValues, ReadTools, Rule, calls_in
from frugal.learning.tallies import Key, Tallies
from frugal.messages import Message, result_message, text_of, tool_call
from frugal.rates import Rates

# Once a read is made ahead, the model's wish for it can no longer be seen, so a lucky start would
# take long to correct. These four guard against that.
LEAST_SEEN = 2
EXTRA_MISSES = 1  # added to each situation's count, so that thin evidence gives lower odds
LEAST_ODDS = 0.35  # a less likely read is never made, however cheap
TRUST = 3  # n hits allow TRUST * n * n guesses; then the model decides until it has hit again

CALL_TOKENS = 20  # of a tool call as the model writes it
GROWTH = 150  # tokens that a request grows by from one call to the next
EARLY_CALLS = 2  # for which a result is carried, if it is wanted only in a later turn
MOST_CALLS = 20  # for which an unwanted result is carried before a fold drops it
MOST_RULES = 60
SECONDS = 5  # that a customer may be kept waiting for a guess


class NextCall(NamedTuple):
    """The model call that a read would come before."""

    rates: Rates
    tokens: float
    strong_rates: Rates | None = None  # if a dearer model may read the thread later


class Read(NamedTuple):
    guess: Guess
    odds: float  # that the model would have asked for it, now or later
    trips: float  # the model calls that it is expected to spare
    usd: float  # the expected saving

    @property
    def tool(self) -> str:
        return self.guess.call.tool

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(orjson.loads(self.guess.call.arguments))

    @property
    def meta(self) -> dict[str, Any]:
        expected = {"odds": self.odds, "trips": self.trips, "usd": self.usd}
        origin = {"rule": self.guess.rule.key, "situation": self.guess.situation}
        return {"by_code": True, "guess": origin | expected}

    def messages(self, result: Any) -> list[Message]:
        """The call and its result, as if the model had asked. Nothing, if the read failed."""
        call = tool_call(self.tool, self.arguments)
        asked = {"role": "assistant", "content": None, "tool_calls": [call], "meta": self.meta}
        answer = result_message(call, result)
        return [] if answer["meta"].get("failed") else [asked, answer]


def next_read(
    learned: Tallies,
    messages: Sequence[Message],
    tools: ReadTools,
    call: NextCall,
    tried: Collection[Call] = (),
) -> Read | None:
    """The likeliest read of `tools` that is expected to save money, if there is one."""
    if not (rules := known_rules(learned, tools)):
        return None
    untried = (g for g in KnownValues(tools, messages).guesses(rules) if g.call not in tried)
    for guess in sorted(untried, key=lambda each: -_odds(learned[key_of(each)], "now")):
        counts, result = learned[key_of(guess)], learned["result", guess.call.tool]
        if result["seen"]:
            size, share = (result[name] / result["seen"] for name in ("tokens", "trips"))
            if read := priced(learned, messages, call, guess, counts, size, share):
                return read
    return None


def priced(
    learned: Tallies,
    messages: Sequence[Message],
    call: NextCall,
    guess: Guess,
    counts: Mapping[str, float],
    result_tokens: float,
    share: float = 1,
) -> Read | None:
    """The read, if the round trip that it may spare is worth more than carrying it unwanted.
    `share` is its part of that trip, since a model may ask for several reads in one call."""
    now, later, hits = _odds(counts, "now"), _odds(counts, "later"), counts["now"] + counts["later"]
    if now < LEAST_ODDS or counts["seen"] < LEAST_SEEN or counts["made"] >= TRUST * hits**2:
        return None
    size, usual = CALL_TOKENS + result_tokens, calls_per_thread(learned)
    so_far = sum(each["role"] == "assistant" for each in messages)
    calls_left = min(round(max(usual - so_far, usual / 2, 1)), MOST_CALLS)
    once, early, always = (
        _carrying(size, calls, call.tokens, call.rates)
        for calls in (1, 1 + EARLY_CALLS, calls_left)
    )
    if call.strong_rates:
        calls = min(calls_per_thread(learned, "strong", 1), calls_left)
        always += min(calls, 1) * _carrying(size, math.ceil(calls), call.tokens, call.strong_rates)
    spared = share * call.rates.call_usd(call.tokens, call.tokens, CALL_TOKENS)
    if now * spared <= later * (early - once) + max(1 - now - later, 0) * always:
        return None
    odds = min(hits / counts["seen"], 1)  # for the report, without EXTRA_MISSES
    return Read(guess, odds, odds * share, odds * spared - (1 - odds) * always)


def lessons(learned: Tallies, messages: Sequence[Message], start: int, tools: ReadTools) -> Tallies:
    """What a finished turn teaches. It is `messages[start:]`, and those before it are recent."""
    new, rules = Tallies(), known_rules(learned, tools)
    wanted = _observe_calls(new, learned, messages, start, rules, tools)
    # The odds of each guess, by its situation and by whether it arose in this turn or before.
    outcomes = defaultdict[tuple[Key, bool], dict[Call, float]](dict)
    known, called = KnownValues(tools), {call.tool for call in wanted}
    earlier_rules = [rule for rule in rules if rule.tool in called]  # the others have no hit to add
    for at, message in enumerate(messages if rules else ()):
        if message["role"] == "assistant":
            for guess in known.guesses(rules if at >= start else earlier_rules):
                odds, by_code = wanted.get(guess.call, (0, False))
                # A read that we guessed does not count as one that the model asked for.
                if not (by_code and at >= start):
                    outcomes[key_of(guess), at >= start][guess.call] = odds
        known.see(message)
    for (key, is_this_turn), each in outcomes.items():
        # A turn is one observation of a situation, however many guesses it has. Otherwise one
        # conversation with a long list would teach as much as dozens of others.
        mean = fmean(each.values())
        if is_this_turn:
            new.add(key, seen=1, now=mean)
        elif mean and learned[key]["seen"]:
            new.add(key, later=mean)
    return new


def known_rules(learned: Tallies, tools: Collection[str] | None = None) -> list[Rule]:
    """For these tools, or for all. The most often wanted come first."""
    wanted = defaultdict[str, float](float)
    for (rule, _), counts in learned.of_kind("read"):
        wanted[rule] += counts["now"]
    rules = map(Rule.from_key, sorted(wanted, key=lambda key: -wanted[key]))
    return [rule for rule in rules if tools is None or rule.tool in tools][:MOST_RULES]


def calls_per_thread(learned: Tallies, kind: str = "calls", at_first: float = 10) -> float:
    counts = learned["calls",]
    return (counts[kind] + at_first) / (counts["seen"] + 1)


def key_of(guess: Guess) -> Key:
    return "read", guess.rule.key, guess.situation


def _odds(counts: Mapping[str, float], when: str) -> float:
    return counts[when] / (counts["seen"] + EXTRA_MISSES)


def _observe_calls(
    new: Tallies,
    learned: Tallies,
    messages: Sequence[Message],
    start: int,
    rules: list[Rule],
    tools: ReadTools,
) -> dict[Call, tuple[float, bool]]:
    """Count the turn's reads, and add to `rules` for those that none explains. Gives each read
    with the odds that the model wanted it, and whether code made it."""
    wanted = {}
    for at, message in enumerate(messages[start:], start):
        meta, calls, odds = message.get("meta", {}), calls_in(message), 1.0
        if guess := meta.get("guess"):
            new.add(key := ("read", guess["rule"], guess["situation"]), made=1)
            new.add(("made", guess["rule"]), seen=1, usd=guess["usd"])
            odds = _odds(learned[key], "now")
        for call_id, call in calls.items():
            wanted[call] = odds, "by_code" in meta
            result = next((m for m in messages[at:] if m.get("tool_call_id") == call_id), {})
            is_answered = result and not result.get("meta", {}).get("failed")
            if call.tool in tools and is_answered and "by_code" not in meta:
                size = tokens.count(tables.shrink(text_of(result)))
                new.add(("result", call.tool), seen=1, tokens=size, trips=1 / len(calls))
                known = KnownValues(tools, messages[:at])
                guesses = known.guesses(rule for rule in rules if rule.tool == call.tool)
                is_explained = call in known.made or any(each.call == call for each in guesses)
                if not is_explained and (rule := known.rule_for(call)) and rule not in rules:
                    rules.append(rule)
    return wanted


def _carrying(size: float, calls: int, request: float, rates: Rates) -> float:
    """What `size` more tokens cost over the next `calls` calls of a growing request."""

    def bill(extra: float) -> float:
        sizes = [request + extra + GROWTH * step for step in range(calls)]
        return sum(map(rates.call_usd, sizes, [request, *sizes]))

    # Reaching the cache's minimum sooner can lower the bill, but that is no reason to read.
    return max(bill(size) - bill(0), rates.usd(size / rates.write_premium, 0, 0))
