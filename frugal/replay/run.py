"""One pass over a log: each conversation is replayed, billed and written out in turn."""

import io
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TextIO

from frugal.context import tokens
from frugal.context.payoff import RECALL_READS, RECALL_WRITES
from frugal.cost.prices import CacheWatch, Pricing
from frugal.domain import load_domain
from frugal.errors import FrugalError
from frugal.messages import Message, calls_in, to_json, words_of
from frugal.models.endpoints import resolve
from frugal.rates import PromptCache, Rates, prefixes
from frugal.replay import logs
from frugal.replay.steps import Replay, Setup, Step
from frugal.routing.rules import CORE_FILES, Rules
from frugal.settings import Settings

LAYERS = "full history", "tables", "top rows", "folds", "recalls"
MAX_BAD = 100
LISTED_LOSSES = 100
SHOWN_CHARS = 50_000  # of one message, on the page


def make_setup(
    settings: Settings, rates: Rates | None, ranked: Sequence[str], domain: str
) -> Setup:
    """Without `rates`, at the strong tier's prices. Summaries are at their own model's."""
    chains = resolve(settings.models)
    strong, summary = (
        Pricing(first.model, first.provider, settings.models, settings.context).rates()
        for first in (chains[role].endpoints[0] for role in ("strong", "summary"))
    )
    rates = CacheWatch("", settings.context).corrected(rates) if rates else strong
    if rates is None:
        raise FrugalError("The price of the strong model is unknown. Give --prices.")
    marks = Rules([*CORE_FILES, *load_domain(domain).rules]).marks
    return Setup(settings.context, rates, summary or rates, frozenset(ranked), marks)


async def replay_log(
    file: io.BufferedReader,
    setup: Setup,
    *,
    warn: Callable[[str], None],
    dump: TextIO | None = None,
    html: TextIO | None = None,
    live: Any = None,  # a `Live`, which is offered each step
) -> dict[str, Any]:
    tokens.load()
    bill, unused = Bill(setup), set(setup.ranked)
    top, bottom = Path(__file__).with_name("page.html").read_text("utf-8").split("<!-- data -->")

    def bad(why: str) -> None:
        bill.counts["skipped"] += 1
        warn(f"Skipped {why}.")
        if bill.counts["skipped"] >= MAX_BAD:
            raise FrugalError(f"{MAX_BAD} lines are bad. See docs/replay.md for the format.")

    if html:
        html.write(top)
    for conversation in logs.read(file, bad):
        replay = Replay(conversation, setup)
        unused -= {call.tool for call in calls_in(*replay.messages)}
        steps = [step async for step in replay.steps()]
        bill.add(replay, steps)
        if html and steps:
            html.write(_block("name", str(replay.id)))
            html.write(_block("conversation", _shown(replay, steps)))
        for step in steps:
            if dump:
                _dump(dump, replay, step)
            if live:
                live.offer(replay, step)
    if not bill.counts["steps"]:
        raise FrugalError("The log has no assistant message. See docs/replay.md for the format.")
    if unused:
        warn(f"The log has no call to the ranked tool {', '.join(sorted(unused))}.")
    if html:
        html.write(_block("totals", bill.totals()) + bottom)
    return bill.totals()


class Bill:
    """What the requests cost, with each layer of the engine added in turn. The provider's cache is
    taken to stay warm, and threads to share only their tools and policy."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.cache, self.counts = setup, PromptCache(setup.rates), Counter(skipped=0)
        self.layers: dict[str, Any] = {name: Counter() for name in LAYERS}
        self.losses: list[dict[str, Any]] = []

    def add(self, replay: Replay, steps: list[Step]) -> None:
        rates, counts, recorded = self.setup.rates, self.counts, replay.recorded
        thread = counts["conversations"] = counts["conversations"] + 1
        shared = hash((replay.engine.system, to_json(replay.tools)))
        # The first three layers only append, so a thread's requests can share a key in the cache.
        appending = recorded, replay.shrunk(frozenset()), replay.shrunk(self.setup.ranked)
        for at, request, summaries, _, _, size, lost in steps:
            output = recorded[at + 1] - recorded[at] - tokens.MESSAGE_TOKENS
            for name, sizes in zip(LAYERS, appending, strict=False):
                sent = [((name, shared), sizes[replay.start]), ((name, thread), sizes[at])]
                self._charge([name], rates, sizes[at], self.cache.send(sent), output)
            parts = [((thread, words_of(m)), tokens.message_tokens(m)) for m in request[1:]]
            cached = self.cache.send(prefixes([(shared, replay.prompt_tokens), *parts]))
            self._charge(["folds", "recalls"], rates, size, cached, output)
            for asked in summaries:
                read = sum(map(tokens.message_tokens, asked))
                length = self.setup.settings.summary_tokens
                self._charge(["folds", "recalls"], self.setup.summary_rates, read, 0, length)
            if lost:
                self._charge(["recalls"], rates, size + RECALL_READS, size, RECALL_WRITES)
                self.losses.append({"conversation": replay.id, "step": at, "values": lost})
            counts.update(steps=1, steps_not_whole=int(bool(lost)), summary_calls=len(summaries))
            of_messages = size - replay.prompt_tokens + replay.engine.system_tokens
            counts["peak_tokens"] = max(counts["peak_tokens"], of_messages)
        del self.losses[LISTED_LOSSES:]

    def totals(self) -> dict[str, Any]:
        full, counts = self.layers[LAYERS[0]], self.counts

        def figures(spent: dict[str, float]) -> dict[str, float]:
            saved = {key: 100 - 100 * spent[key] / full[key] if full[key] else 0 for key in spent}
            shares = {f"saved_{key}_pct": round(share, 1) for key, share in saved.items()}
            return {key: round(value, 6) for key, value in spent.items()} | shares

        return {
            **figures(self.layers[LAYERS[-1]]),
            "whole_pct": round(100 - 100 * counts["steps_not_whole"] / counts["steps"], 2),
            **counts,
            "exact_tokens": tokens.is_exact(),
            "prices": dict(zip(("fresh", "cached", "output"), self.setup.rates, strict=False)),
            "layers": [{"layer": name, **figures(spent)} for name, spent in self.layers.items()],
            "losses": self.losses,
        }

    def _charge(self, layers: list[str], rates: Rates, size: int, cached: float, out: int) -> None:
        usd, without = rates.call_usd(size, cached, out), rates.usd(size, 0, out)
        for name in layers:
            self.layers[name].update(input_tokens=size, usd_cache=usd, usd_no_cache=without)


def _dump(file: TextIO, replay: Replay, step: Step) -> None:
    calls: list[Any] = [("summary", request, []) for request in step.summaries]
    for purpose, messages, tools in *calls, ("agent", step.request, replay.tools):
        place = {"conversation": replay.id, "step": step.at, "purpose": purpose}
        print(to_json(place | {"messages": messages, "tools": tools}), file=file)


def _shown(replay: Replay, steps: list[Step]) -> dict[str, Any]:
    """A conversation for the page. Each different message is written once, and then numbered."""
    texts: dict[tuple[str, str], int] = {}

    def number(message: Message) -> int:
        if len(text := words_of(message)) > SHOWN_CHARS:
            text = f"{text[:SHOWN_CHARS]}\n[{len(text) - SHOWN_CHARS:,} more characters not shown]"
        return texts.setdefault((message["role"], text), len(texts))

    rows = [[s.at, s.before, s.after, s.lost, s.folds, [*map(number, s.request)]] for s in steps]
    return {"steps": rows, "recorded": [*map(number, replay.messages)], "texts": list(texts)}


def _block(kind: str, data: Any) -> str:
    escaped = to_json(data).replace("<", "\\u003c")
    return f'<script type="application/json" class="{kind}">{escaped}</script>\n'
