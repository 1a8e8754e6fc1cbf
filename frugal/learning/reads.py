"""Reading ahead: learn which reads the model asks for, and make those that pay before it asks.

Messages are as in the transcript. A call that code made has `meta.by_code`, and if it was a guess,
`meta.guess` says what was expected of it.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import orjson

from frugal.context import tables, tokens
from frugal.learning.guesses import Call, Guess, KnownValues, ReadTools, Rule, calls_by_id
from frugal.learning.tallies import Counts, Key, Tallies
from frugal.messages import Message, call_by_code, text_of
from frugal.rates import Rates

# Once a read is made ahead, the model's wish for it can no longer be seen, so a lucky start would
# take long to correct. These four guard against that.
LEAST_SEEN = 2
EXTRA_MISSES = 1  # added to each situation's count, so that thin evidence gives lower odds
LEAST_ODDS = 0.35  # a less likely read is never made, however cheap
TRUST = 3  # n hits allow TRUST * n * n guesses; then the model decides until it has hit again

CALL_TOKENS = 20  # of a tool call as the model writes it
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
        origin = {"rule": self.guess.rule.key, "situation": self.guess.situation}
        return {"by_code": True, "guess": origin | {"trips": self.trips, "usd": self.usd}}

    def messages(self, result: Any) -> list[Message]:
        """The call and its result, as if the model had asked. Nothing, if the read failed."""
        asked, answer = call_by_code(self.tool, self.arguments, result, **self.meta)
        return [] if answer["meta"].get("failed") else [asked, answer]


def next_read(
    learned: Tallies,
    messages: Sequence[Message],
    tools: ReadTools,
    call: NextCall,
    tried: Collection[Call] = (),
) -> Read | None:
    """The likeliest read of `tools` that is expected to save money, if there is one."""
    if not (rules := known_rules(learned, tools, LEAST_ODDS)):
        return None
    untried = (g for g in KnownValues(tools, messages).guesses(rules) if g.call not in tried)
    for guess in sorted(untried, key=lambda each: -odds_of(learned[each.key])):
        counts, result = learned[guess.key], learned["result", guess.call.tool]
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
    counts: Counts,
    result_tokens: float,
    share: float = 1,
) -> Read | None:
    """The read, if the round trip that it may spare is worth more than carrying it unwanted.
    `share` is its part of that trip, since a model may ask for several reads in one call."""
    odds, hits = odds_of(counts), counts["now"]
    if odds < LEAST_ODDS or counts["seen"] < LEAST_SEEN or counts["made"] >= TRUST * hits**2:
        return None
    size, usual = CALL_TOKENS + result_tokens, calls_per_thread(learned)
    so_far = sum(each["role"] == "assistant" for each in messages)
    calls_left = min(max(usual - so_far, usual / 2, 1), MOST_CALLS)
    carrying = call.rates.carrying_usd(size, calls_left, call.tokens)
    if call.strong_rates:
        calls = min(calls_per_thread(learned, "strong", 1), calls_left)
        carrying += call.strong_rates.carrying_usd(size, calls, call.tokens)
    spared = share * call.rates.call_usd(call.tokens, call.tokens, CALL_TOKENS)
    if odds * spared <= (1 - odds) * carrying:
        return None
    odds = hits / counts["seen"]  # for the report, without EXTRA_MISSES
    return Read(guess, odds * share, odds * spared - (1 - odds) * carrying)


def lessons(learned: Tallies, messages: Sequence[Message], start: int, tools: ReadTools) -> Tallies:
    """What a finished turn teaches. It is `messages[start:]`, and those before it are recent."""
    new, rules = Tallies(), known_rules(learned, tools)
    known = KnownValues(tools, messages[:start])
    possible, by_code = defaultdict[Key, set[Call]](set), set[Call]()
    for at, message in enumerate(messages[start:], start):
        meta, calls = message.get("meta", {}), calls_by_id(message)
        is_models = message["role"] == "assistant" and "by_code" not in meta
        guesses = list(known.guesses(rules)) if is_models else []
        if guessed := meta.get("guess"):
            new.add(("read", guessed["rule"], guessed["situation"]), made=1)
            new.add(("made", guessed["rule"]), seen=1, usd=guessed["usd"])
        for call_id, call in calls.items():
            result = next((m for m in messages[at:] if m.get("tool_call_id") == call_id), {})
            if "by_code" in meta:
                by_code.add(call)
            elif call.tool in tools and result and not result.get("meta", {}).get("failed"):
                size = tokens.count(tables.shrink(text_of(result)))
                new.add(("result", call.tool), seen=1, tokens=size, trips=1 / len(calls))
                is_explained = call in known.made or any(each.call == call for each in guesses)
                if not is_explained and (rule := known.rule_for(call)) and rule not in rules:
                    rules.append(rule)
                    guesses += known.guesses([rule])
        for guess in guesses:
            possible[guess.key].add(guess.call)
        known.see(message)
    # A turn is one observation of a situation, however many guesses it has. Otherwise one
    # conversation with a long list would teach as much as dozens of others.
    for key, each in possible.items():
        if left_to_model := each - by_code:
            new.add(key, seen=1, now=fmean(call in known.made for call in left_to_model))
    return new


def known_rules(
    learned: Tallies, tools: Collection[str] | None = None, least_odds: float = 0
) -> list[Rule]:
    """For these tools, or for all. The most often wanted come first."""
    wanted = defaultdict[str, float](float)
    for (rule, _), counts in learned.of_kind("read"):
        if odds_of(counts) >= least_odds:
            wanted[rule] += counts["now"]
    rules = map(Rule.from_key, sorted(wanted, key=lambda key: -wanted[key]))
    return [rule for rule in rules if tools is None or rule.tool in tools][:MOST_RULES]


def calls_per_thread(learned: Tallies, kind: str = "calls", at_first: float = 10) -> float:
    counts = learned["calls",]
    return (counts[kind] + at_first) / (counts["seen"] + 1)


def odds_of(counts: Counts) -> float:
    """That the model asks for a read in the turn in which it could be guessed."""
    return counts["now"] / (counts["seen"] + EXTRA_MISSES)
