"""Holding back tool schemas: a large tool that is unlikely to be needed is offered by name only.

If the model wants it after all, it calls `load_tools`, which costs a round trip. Where the request
is not cached, the choice is made afresh for each call. Where it is, any change of tools empties the
cache, so the same tools are held back from every conversation, and only if there are very many.
Where there are more than a request can hold, all but the most used are held back from the start.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import orjson

from frugal.context import tokens
from frugal.learning.reads import CALL_TOKENS, calls_per_thread
from frugal.learning.tallies import Tallies
from frugal.messages import Message, calls_in, text_of, to_json, tool_schema
from frugal.rates import Rates

Schema = dict[str, Any]

LOAD_TOOLS = "load_tools"
LOADED = "Loaded."
LEAST_SPARED = 40  # tokens; a smaller schema is always offered
LEAST_GAIN = 0.05  # of the bill for input; less is not worth a slower answer now and then
LEAST_LASTING_GAIN = 0.1  # the same with a cache, which each revision of the choice empties
LONGEST_SENTENCE = 120
TYPICAL_MESSAGES = 1_000  # tokens of conversation in a request
PRIOR_CALLS = 10  # a situation's own rate outweighs the tool's overall one after so many calls
MOST_TOOLS = 126  # providers take 128, and `load_tools` and `pass_up` may join these
MOST_TOKENS = 30_000  # of schemas in one request
ALWAYS_OFFERED = "hand_off", "recall", "search_faq"
MOST_FAVOURITES, LEAST_SHARE = 30, 0.03  # of threads that use a tool, for its schema to pay
SETTLE_EVERY = 512  # threads, once doubling has reached that

Large = dict[str, int]  # the tokens that each large tool spares, when only its line is sent


def load_tools_schema(lines: Sequence[str] = ()) -> Schema:
    names = {"type": "array", "items": {"type": "string"}}
    description = "\n".join(["Load any of these tools, to call it next:", *lines])
    return tool_schema(LOAD_TOOLS, description, {"names": names}, required=["names"])


def offered(
    learned: Tallies | None,
    schemas: Sequence[Schema],
    request: Sequence[Message],
    rates: Rates,
    proposal: str = "",
) -> list[Schema]:
    """The schemas to send with `request`, whose first message is the system message. Without
    `learned`, that is all of them, unless a provider would refuse so many. A `proposal` is the
    call that another model has just asked for."""
    large, is_lasting = _large(schemas) if learned else {}, True
    if _are_too_many(schemas, large):
        held = _all_but_favourites(learned or Tallies(), schemas)
    elif learned and large:
        prompt = tokens.schema_tokens(schemas) + tokens.message_tokens(request[0])
        size = prompt + sum(map(tokens.message_tokens, request[1:]))
        if is_lasting := rates.caches(size):
            held = _for_every_thread(learned, large, prompt, rates)
        elif proposal:
            held = {name for name in large if name not in proposal}
        else:
            held = _for_this_call(learned, large, request, size, rates)
    else:
        held = set()
    if not held:
        return list(schemas)
    kept = [each for each in schemas if _name(each) not in held]
    listed = {name: each for each in schemas if (name := _name(each)) in held}
    # Loaded tools go last and stay on the list, so that what comes before them stays cached.
    loaded = [listed[name] for name in _in_use(request, for_good=is_lasting) if name in held]
    loader = load_tools_schema([*map(_line, listed.values())])
    return [*kept, loader, *loaded[len(kept) - MOST_TOOLS :]]


def lessons(messages: Sequence[Message], start: int, schemas: Sequence[Schema]) -> Tallies:
    """What a finished turn teaches. It is `messages[start:]`, and those before it are recent."""
    new, large = Tallies(), _large(schemas)
    are_too_many = _are_too_many(schemas, large)
    if not any(message["role"] == "assistant" for message in messages[:start]):
        new.add(("calls",), seen=1)
        new.add(("threads",), seen=1)
    load = None  # where the model asked to load tools. The need arose there, not at their use.
    for at, message in enumerate(messages[start:], start):
        if message["role"] != "assistant" or "by_code" in message.get("meta", ()):
            continue
        called = {call.tool for call in calls_in(message)}
        if LOAD_TOOLS in called:
            load = load or at
            continue
        new.add(("calls",), calls=1)
        if are_too_many:  # a count for every tool would be too much
            for name in called.intersection(map(_name, schemas)):
                new.add(("need", name), seen=1, used=1)
        elif large:
            for name, situation in _situations(large, messages[: load or at]):
                new.add(("need", name), seen=1, used=name in called)
                new.add(("need", name, situation), seen=1, used=name in called)
        load = None
    return new


def settle(learned: Tallies) -> None:
    """Fix the rates by which cached requests hold tools back. Each revision empties the cache, so
    it comes after 8 threads, then 16, 32 and so on."""
    threads, last = learned["threads",]["seen"], learned["settled",]["seen"]
    if threads >= max(min(2 * last, last + SETTLE_EVERY), 8):
        learned["settled",] = {"seen": threads, "calls": calls_per_thread(learned)}
        for key, counts in learned.of_kind("need"):
            if len(key) == 1:
                learned["settled", key[0]] = dict(counts)


def _are_too_many(schemas: Sequence[Schema], large: Large) -> bool:
    return len(schemas) > MOST_TOOLS or sum(large.values()) > MOST_TOKENS


def _all_but_favourites(learned: Tallies, schemas: Sequence[Schema]) -> set[str]:
    uses = Counter({key[0]: counts["used"] for key, counts in learned.of_kind("settled") if key})
    least = LEAST_SHARE * learned["settled",]["seen"]
    favourites = (name for name, used in uses.most_common(MOST_FAVOURITES) if used > least)
    return set(map(_name, schemas)) - {"", *ALWAYS_OFFERED, *favourites}


def _for_this_call(
    learned: Tallies, large: Large, request: Sequence[Message], size: int, rates: Rates
) -> set[str]:
    round_trip, gains = rates.call_usd(size - sum(large.values()) / 2, 0, CALL_TOKENS), {}
    for name, situation in _situations(large, request):
        counts, overall = learned["need", name, situation], _rate(learned["need", name], len(large))
        odds = (counts["used"] + PRIOR_CALLS * overall) / (counts["seen"] + PRIOR_CALLS)
        if (gain := large[name] * rates.plain / 1e6 - odds * round_trip) > 0:
            gains[name] = gain
    return set(gains) if sum(gains.values()) > LEAST_GAIN * round_trip else set()


def _for_every_thread(learned: Tallies, large: Large, prompt: int, rates: Rates) -> set[str]:
    """Nothing here may depend on the conversation or drift from call to call."""
    calls = learned["settled",]["calls"]
    uses = {name: min(_rate(learned["settled", name], len(large)) * calls, 1) for name in large}
    ranked = sorted(large, key=lambda name: (uses[name] / large[name], name))
    prefixes = list(accumulate((-large[name] for name in ranked), initial=prompt))

    def thread_usd(how_many: int) -> float:
        shared = prefixes[how_many]
        size, loads = shared + TYPICAL_MESSAGES, sum(uses[name] for name in ranked[:how_many])
        opening = rates.call_usd(shared, shared if rates.warm > 0.5 else 0)
        # A load is one more call, and the call after it finds nothing in the cache.
        loading = loads * rates.call_usd(size, 0, CALL_TOKENS)
        return opening + max(calls - 1, 0) * rates.call_usd(size, size) + loading

    still_cached = [how_many for how_many, size in enumerate(prefixes) if rates.caches(size)]
    best = min(still_cached, key=thread_usd, default=0)
    pays = calls and thread_usd(best) < (1 - LEAST_LASTING_GAIN) * thread_usd(0)
    return set(ranked[:best] if pays else ())


def _rate(counts: Mapping[str, float], tools: int) -> float:
    """Uses in one call. Until calls are seen, the tools share half of them evenly."""
    return (counts["used"] + 0.5 * PRIOR_CALLS / tools) / (counts["seen"] + PRIOR_CALLS)


def _situations(large: Large, before: Sequence[Message]) -> Iterator[tuple[str, str]]:
    """For each tool, what bears on its being called next. Whether the last exchange has a word of
    its name is only a hint: in another language, the other two parts decide alone."""
    spoken = [each for each in before if each["role"] in ("user", "assistant") and text_of(each)]
    exchange = " ".join(text_of(each)[:2_000] for each in spoken[-2:]).casefold()
    results = sum(each["role"] == "tool" for each in before)
    latest = next((each for each in reversed(before) if each["role"] != "tool"), {})
    just_called = {call.tool for call in calls_in(latest)}
    stage = "no results" if not results else "few results" if results < 3 else "many results"
    for name, words in _own_words(tuple(large)).items():
        hint = "named" if any(word in exchange for word in words) else "not named"
        after = "itself" if name in just_called else "a tool" if just_called else "the customer"
        yield name, f"{hint}, after {after}, {stage}"


@lru_cache(maxsize=32)
def _own_words(names: tuple[str, ...]) -> dict[str, list[str]]:
    """The words of each name that the fewest other names share."""
    words = {name: [w.lower() for w in re.findall(r"[A-Z]?[a-z]{3,}", name)] for name in names}
    own = {}
    for name, its in words.items():
        shared = {word: sum(word in other for other in words.values()) for word in its}
        own[name] = [word.removesuffix("s") for word in its if shared[word] == min(shared.values())]
    return own


def _in_use(request: Sequence[Message], *, for_good: bool) -> list[str]:
    """The loaded tools, in order. Unless `for_good`, each goes after the turn that called it."""
    loaded, used = list[str](), set[str]()
    for message in request:
        if message["role"] == "user" and not for_good:
            loaded, used = [name for name in loaded if name not in used], set()
        for call in calls_in(message):
            names = call.arguments.get("names") if call.tool == LOAD_TOOLS else ()
            loaded += map(str, names) if isinstance(names, list) else ()
            used.add(call.tool)
    return list(dict.fromkeys(reversed(loaded)))[::-1]


def _large(schemas: Sequence[Schema]) -> Large:
    return _large_in(to_json(schemas), tokens.is_exact())


@lru_cache(maxsize=64)
def _large_in(schemas_json: str, _exact: bool) -> Large:
    named = filter(_name, orjson.loads(schemas_json))
    spared = {_name(s): tokens.schema_tokens([s]) - tokens.count(_line(s)) - 1 for s in named}
    return {name: size for name, size in spared.items() if size >= LEAST_SPARED}


def _line(schema: Schema) -> str:
    """How a held-back tool is listed: its name and its first sentence."""
    start = " ".join((schema["function"].get("description") or "")[: 4 * LONGEST_SENTENCE].split())
    sentence = re.split(r"(?<=[.!?]) |(?<=[。！？])", start, maxsplit=1)[0]
    return f"{_name(schema)}: {sentence[:LONGEST_SENTENCE]}"


def _name(schema: Schema) -> str:
    """Empty for a provider's built-in tool, which cannot be held back."""
    return str(schema.get("function", {}).get("name", ""))
