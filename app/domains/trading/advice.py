"""Buy, sell or hold: one decision a coin, batched, and cached until market or account moves.

A decision is only ever words in a reply. An order comes from `place_order` alone.
"""

import asyncio
import math

from app.domains.trading.desk import Moment, plain
from app.domains.trading.tools import Decision
from frugal import BadOutput, Scope, to_json, totals

INSTRUCTIONS = (
    "Decide whether to buy, sell or hold each coin in a paper account, by this strategy. `change` "
    "is over the last candle, `volume_x` a multiple of the usual, and `held` a share of the "
    "account. You have no news. The reason answers what is `asked`, in under 25 words."
)
SIGNAL = "signal"  # what is asked, however the customer put it, when only a decision is wanted
PRICE_BUCKET = 0.005
VOLUME_LEVELS = 0.5, 1.5  # between low, usual and high


async def advise(moment: Moment, coins: list[str], asked: str, tier: str) -> list[tuple[str, str]]:
    """For each coin a line, and the tier that it came from. The strategy overrules the model."""

    async def line(coin: str) -> tuple[str, str]:
        def say(phrase: str, why: str = "") -> str:
            return moment.say(phrase, coin=coin, price=plain(moment.price(coin)), why=why)

        stop = moment.is_stopped(coin) and moment.say("by_stop_loss")
        if stop and asked == SIGNAL:
            return say("advice_sell", stop), "lookup"
        try:
            decision, source = await _cached(moment, coin, asked, tier, len(coins))
        except BadOutput:
            return say("no_decision"), tier
        if rule := stop or await moment.objection(decision.action, coin):
            why = moment.say("overruled", rule=rule, reason=decision.reason)
            return say("advice_sell" if stop else "advice_hold", why), source
        return say(f"advice_{decision.action}", decision.grounds(moment)), source

    # All finish before any error is raised, so that none leaves its claim in the answer cache.
    lines = [asyncio.create_task(line(coin)) for coin in coins]
    await asyncio.wait(lines)
    return await asyncio.gather(*lines)


async def _cached(
    moment: Moment, coin: str, asked: str, tier: str, sharers: int
) -> tuple[Decision, str]:
    """A decision and its tier. `sharers` coins share the call, so each is charged a part."""
    session, series = moment.session, moment.market[coin]
    payer, customer = session.payer, session.who.customer
    strategy = moment.settings.strategy.model_dump_json()
    instructions = f"{INSTRUCTIONS} {moment.say('reply_in')}\n{strategy}"

    async def decide() -> Decision:
        facts = to_json({**await moment.facts(coin), "asked": asked})
        wait = moment.settings.batch_seconds
        return await session.batcher.ask(customer, instructions, facts, Decision, payer, tier, wait)

    if "cache" in session.settings.without:
        return await decide(), tier
    market = (
        math.floor(math.log(series.closes[-1], 1 + PRICE_BUCKET)),
        sum(series.volume > level for level in VOLUME_LEVELS),
        series.is_anomaly,
    )
    model = instructions, session.models.is_stand_in, session.models.model(tier)
    snapshot = to_json([coin, market, customer, moment.account.model_dump(), model])
    scope = Scope(session.who.shop, snapshot)
    if hit := await session.cache.get(scope, asked, payer):
        return Decision(**hit.value), "cache"
    try:
        decision = await decide()
    except Exception:
        await session.cache.release(scope, asked)
        raise
    usd = totals(payer.meter)["usd"]
    await session.cache.put(scope, asked, decision.model_dump(), usd and usd / sharers, payer)
    return decision, tier
