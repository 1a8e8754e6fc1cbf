"""What the requests cost, with each layer of the engine added in turn."""

import sys
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

from frugal.context import tokens
from frugal.context.intake import take
from frugal.context.payoff import RECALL_READS, RECALL_WRITES
from frugal.context.view import empty_context, words_of
from frugal.messages import to_json
from frugal.rates import PromptCache, Rates, prefixes
from frugal.replay.steps import Replay, Setup, Step
from frugal.replay.values import Known, holds

LAYERS = "full history", "tables", "top rows", "folds", "recalls"
PRICES = "fresh", "cached", "output"
LISTED_LOSSES = 100


class Billed(NamedTuple):
    step: Step
    before: int  # input tokens
    after: int
    lost: list[str]


@dataclass
class Spend:
    input_tokens: int = 0
    usd_cache: float = 0
    usd_no_cache: float = 0

    def add(self, rates: Rates, size: int, repeated: float, output: int) -> None:
        self.input_tokens += size
        self.usd_cache += rates.call_usd(size, repeated, output)
        self.usd_no_cache += rates.usd(size, 0, output)


class Bill:
    """The provider's cache is taken to stay warm, and threads to share only tools and policy."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.layers = {name: Spend() for name in LAYERS}
        self.counts: Counter[str] = Counter()
        self.losses: list[dict[str, Any]] = []
        self.cache = PromptCache(setup.rates)

    async def add(self, replay: Replay) -> AsyncIterator[Billed]:
        engine, rates, messages = replay.engine, self.setup.rates, replay.messages
        sizes = list(map(tokens.message_tokens, messages))
        tools = tokens.count(to_json(replay.tools))
        fixed = tools + engine.system_tokens
        # The layers that only append: the size of the request before each message.
        appending = {
            "full history": list(
                accumulate(sizes, initial=tokens.count(to_json(replay.recorded_tools)))
            ),
            "tables": _shrunk(replay, frozenset(), fixed),
            "top rows": _shrunk(replay, engine.ranked, fixed),
        }
        shared = hash((engine.system, to_json(replay.tools)))
        known, known_until = Known(engine.marks), 0
        self.counts["conversations"] += 1
        async for step in replay.steps():
            at, output = step.at, sizes[step.at] - tokens.MESSAGE_TOKENS
            thread = self.counts["conversations"]
            for name, before in appending.items():
                sent = [((name, shared), before[replay.start]), ((name, thread), before[at])]
                self.layers[name].add(rates, before[at], self.cache.send(sent), output)

            parts = [((thread, words_of(m)), tokens.message_tokens(m)) for m in step.request[1:]]
            whole = list(prefixes([(shared, fixed), *parts]))
            (_, size), repeated = whole[-1], self.cache.send(whole)
            for name in "folds", "recalls":
                self.layers[name].add(rates, size, repeated, output)

            for message in messages[known_until:at]:
                known.add(message)
            known_until, visible = at, "\n".join(map(words_of, step.request))
            lost = sorted(v for v in known.cited(messages[at]) if not holds(visible, v))
            self._extras(replay, step, size, lost)
            self.counts["peak_tokens"] = max(self.counts["peak_tokens"], size - tools)
            yield Billed(step, appending["full history"][at], size, lost)

    def totals(self) -> dict[str, Any]:
        base, counts = vars(self.layers[LAYERS[0]]), self.counts
        layers: list[dict[str, Any]] = [
            {"layer": name}
            | {key: round(value, 6) for key, value in vars(spend).items()}
            | {f"saved_{key}_pct": _less(value, base[key]) for key, value in vars(spend).items()}
            for name, spend in self.layers.items()
        ]
        return {
            **{key: value for key, value in layers[-1].items() if key != "layer"},
            "whole_pct": round(100 - 100 * counts["steps_not_whole"] / counts["steps"], 2),
            **counts,
            "exact_tokens": tokens.is_exact(),
            "prices": {kind: getattr(self.setup.rates, kind) for kind in PRICES},
            "layers": layers,
            "losses": self.losses,
        }

    def _extras(self, replay: Replay, step: Step, size: int, lost: list[str]) -> None:
        """Summary calls, and a round trip for a value that the model would have had to recall."""
        for request in step.summaries:
            read = sum(map(tokens.message_tokens, request))
            for layer in "folds", "recalls":
                self.layers[layer].add(
                    self.setup.summary_rates, read, 0, self.setup.settings.summary_tokens
                )
        if lost:
            self.layers["recalls"].add(self.setup.rates, size + RECALL_READS, size, RECALL_WRITES)
            if len(self.losses) < LISTED_LOSSES:
                self.losses.append({"conversation": replay.id, "step": step.at, "values": lost})
        self.counts.update(steps=1, steps_not_whole=bool(lost), summary_calls=len(step.summaries))


def _shrunk(replay: Replay, ranked: frozenset[str], fixed: int) -> list[int]:
    """The tokens before each message, had results been shrunk and nothing folded or cut."""
    endless = replay.setup.settings.model_copy(update={"window": sys.maxsize})
    shrinker = replace(replay.engine.shrinker, settings=endless, ranked=ranked)
    sizes = [0] * len(replay.messages)
    for each in shrinker.shrink(take(empty_context(), replay.messages[replay.start :]))["view"]:
        sizes[replay.start + each["at"]] += each["tokens"]
    return list(accumulate(sizes, initial=fixed))


def _less(value: float, base: float) -> float:
    return round(100 - 100 * value / base, 1) if base else 0
