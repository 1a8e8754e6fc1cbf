"""One pass over a log: each conversation is replayed, billed and written out in turn."""

import io
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TextIO

from frugal.context import tokens
from frugal.cost.caching import CacheWatch
from frugal.cost.prices import Pricing
from frugal.domain import load_domain
from frugal.errors import FrugalError
from frugal.models.endpoints import resolve
from frugal.rates import Rates
from frugal.replay import logs, outputs
from frugal.replay.bill import Bill
from frugal.replay.steps import Replay, Setup
from frugal.routing.rules import CORE_FILES, Rules
from frugal.settings import Settings

if TYPE_CHECKING:
    from frugal.replay.live import Live

MAX_BAD = 100


def make_setup(
    settings: Settings, rates: Rates | None, ranked: Sequence[str], domain: str
) -> Setup:
    """Without `rates`, at the strong tier's prices. Summaries are at their own model's."""
    chains = resolve(settings.models)
    strong, summary = (
        Pricing(first.model, first.provider, settings.models, settings.context)
        for first in (chains[role].endpoints[0] for role in ("strong", "summary"))
    )
    rates = CacheWatch("", settings.context).corrected(rates) if rates else strong.rates()
    if rates is None:
        raise FrugalError("The price of the strong model is unknown. Give --prices.")
    cheap = summary.rates() or rates
    marks = Rules([*CORE_FILES, *load_domain(domain).rules]).marks
    return Setup(settings.context, rates, cheap, frozenset(ranked), marks)


async def replay_log(
    file: io.BufferedReader,
    setup: Setup,
    *,
    warn: Callable[[str], None],
    dump: TextIO | None = None,
    html: TextIO | None = None,
    live: "Live | None" = None,
) -> dict[str, Any]:
    tokens.load()
    bill, page, skipped = Bill(setup), html and outputs.Page(html), []
    unused = set(setup.ranked)

    def bad(why: str) -> None:
        skipped.append(why)
        warn(f"Skipped {why}.")
        if len(skipped) >= MAX_BAD:
            raise FrugalError(f"{MAX_BAD} lines are bad. See docs/replay.md for the format.")

    for conversation in logs.read(file, bad):
        replay = Replay(conversation, setup)
        unused -= {c["function"]["name"] for m in replay.messages for c in m.get("tool_calls", ())}
        async for billed in bill.add(replay):
            if dump:
                outputs.dump(dump, replay, billed.step)
            if page:
                page.step(billed)
            if live:
                live.offer(replay, billed)
        if page:
            page.conversation(replay)
    if not bill.counts["steps"]:
        raise FrugalError("The log has no assistant message. See docs/replay.md for the format.")
    if unused:
        warn(f"The log has no call to the ranked tool {', '.join(sorted(unused))}.")
    totals = bill.totals() | {"skipped": len(skipped)}
    if page:
        page.finish(totals)
    return totals
