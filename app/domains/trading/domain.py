"""A trading assistant, on paper only: what code answers by itself or fetches for the model."""

import re
import tomllib
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from app.domains.trading.advice import SIGNAL, advise
from app.domains.trading.desk import Moment, now, plain, stopped_at
from app.domains.trading.tools import tools
from frugal import Answer, Demo, Domain, Session, SideQuestion

HERE = Path(__file__).parent
TOPICS = "account", "price", "decision"
LONGEST_FREE = 300  # characters; a longer message goes to a model


async def lookup(session: Session, text: str) -> Answer | SideQuestion | None:
    moment, rules = await now(session), session.rules
    coins, rest = coins_in(moment, rules.plain(text))
    may_be_free = len(rest) <= LONGEST_FREE and not rules.has("not_free", rest)
    named = (name for name in TOPICS if may_be_free and rules.has(name, rest))
    topic = next((name for name in named if rules.only_filler(rules.cut(rest, name))), None)
    if topic == "price":
        coins = coins or list(moment.market)
        quotes = ((coin, moment.market[coin]) for coin in coins)
        lines = (moment.say("price", coin=c, price=plain(s.price), at=s.at) for c, s in quotes)
        return _answer(moment, lines, coins, "price")
    if not session.who.is_signed_in:
        return Answer(session.say("sign_in"), "not signed in") if topic else None
    if topic == "account":
        return _answer(moment, _statement(moment, coins), coins, "account")
    if topic == "decision" and coins:
        return SideQuestion(partial(_decision, moment, coins, text))
    if coins or rules.has("trading", rest):
        await session.fetch("get_account")
    if coins or rules.has("sentiment", rest):
        await session.fetch("get_market", **({"pairs": coins} if coins else {}))
    return None


def coins_in(moment: Moment, text: str) -> tuple[list[str], str]:
    """The coins that are named, in order, and the text without them."""
    rules = moment.session.rules
    # A ticker such as NOW or ON is more likely the word.
    symbols = {c.lower(): c for c in moment.market if not rules.only_filler(c.lower())}
    known = rules.tables["coins"] | symbols
    names = sorted((name for name in known if known[name] in moment.market), key=len, reverse=True)
    either = "|".join(map(re.escape, names)) or "(?!)"
    currency = moment.settings.currency.lower()
    named = re.compile(rf"(?<![a-z'])({either})([/_-]?{currency})?(?![a-z0-9])")
    coins = dict.fromkeys(known[found[1]] for found in named.finditer(text))
    return list(coins), named.sub("@", text)


def _statement(moment: Moment, coins: list[str]) -> Iterable[str]:
    held, realised = moment.account.held, moment.account.realised
    for coin in coins or held:
        if coin not in held:
            yield moment.say("not_held", coin=coin)
            continue
        quantity, worth = held[coin].quantity, moment.worth(coin)
        figures = {"profit": worth - quantity * held[coin].cost, "gain": moment.gain(coin)}
        yield moment.say("position", coin=coin, quantity=plain(quantity), worth=worth, **figures)
    unrealised = sum(moment.worth(coin) - each.quantity * each.cost for coin, each in held.items())
    money = {"cash": moment.account.cash, "equity": moment.equity}
    yield moment.say("balance", **money, realised=realised, unrealised=unrealised)


async def _decision(moment: Moment, coins: list[str], text: str, tier: str) -> Answer:
    rules, reason = moment.session.rules, "a decision"
    asked = text if rules.has("sentiment", rules.plain(text)) else SIGNAL
    if any(moment.market[coin].is_anomaly for coin in coins):
        tier, reason = "strong", "a decision on an anomaly"
    lines, sources = zip(*await advise(moment, coins, asked, tier), strict=True)
    reasons = {tier: reason, "cache": "cached decision", "lookup": "stop-loss"}
    dearest = next(each for each in reasons if each in sources)
    return replace(_answer(moment, lines, coins, reasons[dearest]), tier=dearest)


def _answer(moment: Moment, lines: Iterable[str], coins: list[str], reason: str) -> Answer:
    """With any warning that bears on these coins or the account, and where prices come from."""
    stops = (moment.say("stop_hit", coin=c) for c in moment.account.held if moment.is_stopped(c))
    anomalies = (
        moment.say("anomaly", coin=coin, change=series.change, volume=series.volume, at=series.at)
        for coin in dict.fromkeys([*coins, *moment.account.held])
        if (series := moment.market.get(coin)) and series.is_anomaly
    )
    source = moment.say("from_file" if moment.settings.prices else "from_sample")
    return Answer("\n".join([*lines, *anomalies, *stops, source]), reason)


async def trading_day(session: Session) -> AsyncIterator[str]:
    for time, messages in tomllib.loads((HERE / "demo.toml").read_text("utf-8")).items():
        stopped_at[session.db] = datetime.fromisoformat(f"2026-03-02T{time}Z").timestamp()
        for message in messages:
            yield message


domain = Domain(
    prompt=(HERE / "prompt.md").read_text("utf-8-sig"),
    tools=tools,
    rules=[HERE / "rules.toml"],
    lookup=lookup,
    demo=Demo("A day of paper trading", trading_day),
)
