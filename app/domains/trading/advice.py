"""Buy, sell or hold: one decision a coin, batched, and cached until market or account moves.

A decision is only ever words in a reply. An order comes from `place_order` alone.
"""

import asyncio
import math

from app.core.cache import Scope
from app.core.llm.errors import BadOutput
from app.core.llm.meter import totals
from app.core.messages import to_json
from app.domains.trading.desk import Moment, desk, plain
from app.domains.trading.orders import Decision

INSTRUCTIONS = (
    "Decide whether to buy, sell or hold each coin in a paper account, by this strategy. `change` "
    "is over the last candle, `volume_x` a multiple of the usual, and `held` a share of the "
    "account. Give the reason in under 20 words."
)
PRICE_BUCKET = 0.005
VOLUME_LEVELS = 0.5, 1.5  # low, usual and high


async def advise(moment: Moment, coins: list[str], tier: str) -> list[tuple[str, str]]:
    """For each coin a line, and the tier that it came from."""

    async def line(coin: str) -> tuple[str, str]:
        values = {"coin": coin, "price": plain(moment.price(coin))}
        if moment.is_stopped(coin):
            return moment.say("advice_sell", **values, why=moment.say("by_stop_loss")), "lookup"
        try:
            decision, source = await _cached(moment, coin, tier, len(coins))
        except BadOutput:
            return moment.say("no_decision", **values), tier
        if bar := await moment.bar(decision.action, coin):
            return moment.say("advice_hold", **values, why=bar), source
        why = decision.grounds(moment)
        return moment.say(f"advice_{decision.action}", **values, why=why), source

    # Every coin is seen through before an error is raised, so that none leaves a claim behind.
    lines = [asyncio.create_task(line(coin)) for coin in coins]
    await asyncio.wait(lines)
    return await asyncio.gather(*lines)


async def _cached(moment: Moment, coin: str, tier: str, sharers: int) -> tuple[Decision, str]:
    session, series = moment.session, moment.market[coin]
    kit, tab, customer = session.kit, session.tab, session.who.customer
    strategy = moment.settings.strategy.model_dump_json()
    instructions = f"{INSTRUCTIONS} {moment.say('reply_in')}\n{strategy}"

    async def decide() -> Decision:
        facts = to_json(await moment.facts(coin))
        return await desk(kit).batcher.ask(customer, instructions, facts, Decision, tab, tier)

    if "cache" in kit.settings.without:
        return await decide(), tier
    market = (
        math.floor(math.log(series.closes[-1], 1 + PRICE_BUCKET)),
        sum(series.volume > level for level in VOLUME_LEVELS),
        series.is_anomaly,
    )
    asked = instructions, kit.models.is_stand_in, kit.models.model(tier)
    snapshot = to_json([coin, market, customer, moment.account.model_dump(), asked])
    scope, question = Scope(session.who.shop, snapshot), f"decide {coin}"
    if hit := await kit.cache.get(scope, question, tab):
        return Decision(**hit.value), "cache"
    try:
        decision = await decide()
    except Exception:
        await kit.cache.release(scope, question)
        raise
    usd = totals(tab.meter)["usd"]
    await kit.cache.put(scope, question, decision.model_dump(), usd and usd / sharers, tab)
    return decision, tier
