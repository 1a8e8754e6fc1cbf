"""The settings, a customer's paper account and the market at one moment, and what the strategy
makes of them."""

import asyncio
import time
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Self
from weakref import WeakKeyDictionary

import sqlalchemy as sa
from pydantic import BaseModel, Field, ValidationError, model_validator

from app.domains.trading.market import Market, load, rounded, sample, split_pair
from frugal import Database, FrugalError, Session, ToolError, metadata

# The sample feed's clock, where a demo has set it.
stopped_at: WeakKeyDictionary[Database, float] = WeakKeyDictionary()

# Each trade's row holds the account as that trade left it.
trades = sa.Table(
    "frugal_trades",
    metadata,
    sa.Column("shop", sa.Text, primary_key=True),
    sa.Column("customer", sa.Text, primary_key=True),
    # Two trades that were worked out from the same account cannot both take the next number.
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("thread", sa.Text, nullable=False),
    sa.Column("key", sa.Text, nullable=False, unique=True),  # the action's
    sa.Column("text", sa.Text, nullable=False),
    sa.Column("account", sa.JSON, nullable=False),
)

Share = Annotated[Decimal, Field(gt=0, le=1)]


class Strategy(BaseModel, extra="forbid", allow_inf_nan=False):
    max_position: Share = Decimal("0.1")  # of the account's value, in one coin
    stop_loss: Share = Decimal("0.05")  # below a position's average cost
    rsi_low: int = Field(default=30, ge=0)  # no selling below it, except to stop a loss
    rsi_high: int = Field(default=70, le=100)  # no buying above it

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.rsi_low >= self.rsi_high:
            raise ValueError("rsi_low must be below rsi_high")
        return self


class Trading(BaseModel, extra="forbid", allow_inf_nan=False):
    """The `[domains.trading]` table."""

    strategy: Strategy = Strategy()
    prices: Path | None = None  # an OHLCV file; without one, the sample feed
    pair: str | None = None  # of a file with no column for it; by default, the file's name
    seed: int = 0  # of the sample feed
    currency: str = Field(default="USDT", pattern=r"^[A-Z]{3,5}$")
    cash: Decimal = Field(default=Decimal(100_000), gt=0, le=10**12)  # in a new account
    slippage: Decimal = Field(default=Decimal("0.01"), gt=0, lt=1)  # from the quote to the bound
    batch_seconds: float = Field(default=0.05, ge=0)  # a decision waits this long for others


class Position(BaseModel):
    quantity: Decimal = Decimal(0)
    cost: Decimal = Decimal(0)  # on average, of one coin
    trade: int = 0  # the last that changed it


class Account(BaseModel):
    cash: Decimal
    realised: Decimal = Decimal(0)
    trades: int = 0
    positions: dict[str, Position] = {}

    @property
    def held(self) -> dict[str, Position]:
        return {coin: each for coin, each in self.positions.items() if each.quantity}

    def position(self, coin: str) -> Position:
        return self.positions.get(coin) or Position()

    def after(self, coin: str, bought: Decimal, price: Decimal) -> "Account":
        """`bought` is negative for a sale."""
        old, number = self.position(coin), self.trades + 1
        quantity = old.quantity + bought
        cost = (old.quantity * old.cost + bought * price) / quantity if bought > 0 else old.cost
        return Account(
            cash=self.cash - bought * price,
            realised=self.realised + max(-bought, Decimal(0)) * (price - cost),
            trades=number,
            positions=self.positions | {coin: Position(quantity=quantity, cost=cost, trade=number)},
        )


@dataclass(frozen=True)
class Moment:
    session: Session
    settings: Trading
    market: Market
    account: Account

    def coin(self, pair: str) -> str:
        if pair.upper() in self.market:
            return pair.upper()
        coin, quote = split_pair(pair, self.settings.currency)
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

    async def objection(self, action: str, coin: str) -> str | None:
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
    try:
        chosen = Trading.model_validate(session.settings.domain("trading").model_extra)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, ["domains", "trading", *fault["loc"]]))
        raise FrugalError(f"{key}: {fault['msg']}. See docs/trading.md.") from None
    if chosen.prices:
        # Unless it is set, the currency is the one that the price file is quoted in.
        currency = chosen.currency if "currency" in chosen.model_fields_set else None
        market, currency = await asyncio.to_thread(load, chosen.prices, currency, chosen.pair)
        chosen.currency = currency or chosen.currency
    else:
        minute = int(stopped_at.get(session.db, time.time()) // 60)
        market = await asyncio.to_thread(sample, chosen.seed, minute)
    last = await session.db.read(latest_trades, session, 1)
    held = Account(**last[0]["account"]) if last else Account(cash=chosen.cash)
    return Moment(session, chosen, market, held)


def plain(number: Decimal) -> str:
    """With neither an exponent nor trailing zeros."""
    return f"{number.normalize():,f}"


def latest_trades(connection: sa.Connection, session: Session, most: int) -> list[sa.RowMapping]:
    theirs = trades.select().filter_by(shop=session.who.shop, customer=session.who.customer)
    return list(connection.execute(theirs.order_by(trades.c.number.desc()).limit(most)).mappings())
