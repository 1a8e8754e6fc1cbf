"""What the requests cost, with each layer of the engine added in turn."""

import sys
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import replace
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


class Bill:
    """The provider's cache is taken to stay warm, and threads to share only tools and policy."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.layers: dict[str, Any] = {name: Counter() for name in LAYERS}
        self.counts: Counter[str] = Counter()
        self.losses: list[dict[str, Any]] = []
        self.cache = PromptCache(setup.rates)

    async def add(self, replay: Replay) -> AsyncIterator[Billed]:
        engine, rates, messages = replay.engine, self.setup.rates, replay.messages
        sizes = list(map(tokens.message_tokens, messages))
        tools = tokens.count(to_json(replay.tools))
        fixed = tools + engine.system_tokens
        recorded_tools = tokens.count(to_json(replay.recorded_tools))
        # The layers that only append: the size of the request before each message.
        appending = {
            "full history": list(accumulate(sizes, initial=recorded_tools)),
            "tables": _shrunk(replay, frozenset(), fixed),
            "top rows": _shrunk(replay, engine.ranked, fixed),
        }
        self.counts["conversations"] += 1
        shared, thread = hash((engine.system, to_json(replay.tools))), self.counts["conversations"]
        known, known_until = Known(engine.marks), 0
        async for step in replay.steps():
            at, output = step.at, sizes[step.at] - tokens.MESSAGE_TOKENS
            for name, before in appending.items():
                sent = [((name, shared), before[replay.start]), ((name, thread), before[at])]
                self._charge([name], rates, before[at], self.cache.send(sent), output)
            parts = [((thread, words_of(m)), tokens.message_tokens(m)) for m in step.request[1:]]
            whole = list(prefixes([(shared, fixed), *parts]))
            _, size = whole[-1]
            self._charge(["folds", "recalls"], rates, size, self.cache.send(whole), output)
            for request in step.summaries:
                read, length = (
                    sum(map(tokens.message_tokens, request)),
                    engine.settings.summary_tokens,
                )
                self._charge(["folds", "recalls"], self.setup.summary_rates, read, 0, length)

            for message in messages[known_until:at]:
                known.add(message)
            known_until, visible = at, "\n".join(map(words_of, step.request))
            if lost := sorted(v for v in known.cited(messages[at]) if not holds(visible, v)):
                self._charge(["recalls"], rates, size + RECALL_READS, size, RECALL_WRITES)
                if len(self.losses) < LISTED_LOSSES:
                    self.losses.append({"conversation": replay.id, "step": at, "values": lost})
            self.counts.update(
                steps=1, steps_not_whole=bool(lost), summary_calls=len(step.summaries)
            )
            self.counts["peak_tokens"] = max(self.counts["peak_tokens"], size - tools)
            yield Billed(step, appending["full history"][at], size, lost)

    def totals(self) -> dict[str, Any]:
        base, counts = self.layers[LAYERS[0]], self.counts
        layers: list[dict[str, Any]] = [
            {"layer": name}
            | {key: round(value, 6) for key, value in spend.items()}
            | {f"saved_{key}_pct": _less(value, base[key]) for key, value in spend.items()}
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

    def _charge(
        self, layers: list[str], rates: Rates, size: int, cached: float, output: int
    ) -> None:
        usd, without = rates.call_usd(size, cached, output), rates.usd(size, 0, output)
        for name in layers:
            self.layers[name].update(input_tokens=size, usd_cache=usd, usd_no_cache=without)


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
