"""The market and a customer's account at one moment, and what the strategy makes of them."""

import asyncio
import time
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from weakref import WeakKeyDictionary

from app.domains.trading import account, ohlcv, settings
from app.domains.trading.account import Account
from app.domains.trading.market import Market, rounded, sample
from frugal import Database, Session, ToolError

# The sample feed's clock, where a demo has set it.
stopped_at: WeakKeyDictionary[Database, float] = WeakKeyDictionary()


@dataclass(frozen=True)
class Moment:
    session: Session
    settings: settings.Trading
    market: Market
    account: Account

    def coin(self, pair: str) -> str:
        if pair.upper() in self.market:
            return pair.upper()
        coin, quote = ohlcv.split(pair, self.settings.currency)
        if coin not in self.market or quote not in (None, self.settings.currency):
            raise ToolError(self.say("no_such_pair", pair=pair, coins=", ".join(self.market)))
        return coin

    def price(self, coin: str) -> Decimal:
        """A coin that has left the feed is valued at its cost."""
        return self.market[coin].price if coin in self.market else self.account.position(coin).cost

    def worth(self, coin: str) -> Decimal:
        return self.account.position(coin).quantity * self.price(coin)

    @property
    def equity(self) -> Decimal:
        return self.account.cash + sum(map(self.worth, self.account.held))

    def gain(self, coin: str) -> Decimal:
        return self.price(coin) / self.account.held[coin].cost - 1

    def is_stopped(self, coin: str) -> bool:
        return coin in self.account.held and self.gain(coin) <= -self.settings.strategy.stop_loss

    def room(self, coin: str) -> Decimal:
        """The most that may be spent on it."""
        allowed = self.equity * self.settings.strategy.max_position - self.worth(coin)
        return max(min(allowed, self.account.cash), Decimal(0))

    async def indicators(self, coin: str) -> dict[str, Any]:
        return await asyncio.to_thread(lambda: self.market[coin].indicators)

    async def bar(self, action: str, coin: str) -> str | None:
        """Why the strategy forbids this action in any size, if it does."""
        strategy, rsi = self.settings.strategy, (await self.indicators(coin))["rsi"]
        if self.is_stopped(coin):
            return None if action == "sell" else self.say("stop_hit", coin=coin)
        if action == "buy" and rsi > strategy.rsi_high:
            return self.say("overbought", coin=coin, rsi=rsi)
        if action == "buy" and not self.room(coin):
            return self.say("too_large", coin=coin, room=0)
        if action == "sell" and coin not in self.account.held:
            return self.say("not_held", coin=coin)
        if action == "sell" and rsi < strategy.rsi_low:
            return self.say("oversold", coin=coin, rsi=rsi)
        return None

    async def facts(self, coin: str) -> dict[str, Any]:
        """All that a model is told about a coin."""
        series = self.market[coin]
        return {
            "coin": coin,
            "price": series.closes[-1],
            "change": f"{series.change:+.1%}",
            "volume_x": rounded(series.volume, 2),
            **await self.indicators(coin),
            "anomaly": series.is_anomaly,
            "held": f"{self.worth(coin) / self.equity:.1%}",
        }

    def say(self, phrase: str, /, **values: object) -> str:
        strategy = dict(self.settings.strategy)
        return self.session.say(phrase, currency=self.settings.currency, **strategy, **values)


async def now(session: Session) -> Moment:
    chosen = settings.read(session.settings)
    if chosen.prices:
        # Unless it is set, the currency is the one that the price file is quoted in.
        currency = chosen.currency if "currency" in chosen.model_fields_set else None
        market, currency = await asyncio.to_thread(ohlcv.load, chosen.prices, currency, chosen.pair)
        chosen.currency = currency or chosen.currency
    else:
        minute = int(stopped_at.get(session.db, time.time()) // 60)
        market = await asyncio.to_thread(sample, chosen.seed, minute)
    last = await session.db.run(account.latest, session, 1)
    held = Account(**last[0]["account"]) if last else Account(cash=chosen.cash)
    return Moment(session, chosen, market, held)


def plain(number: Decimal) -> str:
    """With neither an exponent nor trailing zeros."""
    return f"{number.normalize():,f}"
