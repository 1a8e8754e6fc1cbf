"""A customer's paper account. Each trade's row holds the account as that trade left it."""

from decimal import Decimal

import sqlalchemy as sa
from pydantic import BaseModel

from frugal import Session, metadata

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


def latest(connection: sa.Connection, session: Session, most: int) -> list[sa.RowMapping]:
    theirs = trades.select().filter_by(shop=session.who.shop, customer=session.who.customer)
    return list(connection.execute(theirs.order_by(trades.c.number.desc()).limit(most)).mappings())


def filled(connection: sa.Connection, session: Session) -> str | None:
    """What the running action did, if it has run before."""
    query = sa.select(trades.c.text).where(trades.c.key == session.action_key)
    return connection.execute(query).scalar_one_or_none()


def record(connection: sa.Connection, session: Session, account: Account, text: str) -> None:
    row = {"customer": session.who.customer, "number": account.trades, "key": session.action_key}
    stored = {"text": text, "account": account.model_dump(mode="json")}
    connection.execute(trades.insert(), session.place | row | stored)
