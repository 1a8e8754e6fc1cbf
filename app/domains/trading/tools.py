"""What the model may call. An order is held to the strategy when it is proposed, and again at the
price that it fills at."""

from contextlib import suppress
from decimal import ROUND_DOWN, Context, Decimal
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from app.domains.trading.desk import Moment, latest_trades, now, plain, trades
from app.domains.trading.market import rounded
from frugal import BadCall, Plan, Registry, Session, ToolError

Confidence = Annotated[float, Field(ge=0, le=1, strict=True)]
Reason = Annotated[str, Field(min_length=1, max_length=200)]
Risk = Literal["low", "medium", "high"]
Size = Annotated[float, Field(gt=0, lt=10**15)] | None

SMALLEST, CENT = Decimal("1e-8"), Decimal("0.01")
MOST_TRADES = 1000

tools = Registry()


class Decision(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    action: Literal["buy", "sell", "hold"]
    confidence: Confidence
    reason: Reason
    risk_level: Risk

    def grounds(self, moment: Moment) -> str:
        risk, reason = moment.say(f"risk_{self.risk_level}"), " ".join(self.reason.split())
        return moment.say("grounds", confidence=self.confidence, risk=risk, reason=reason)


class Order(Decision):
    model_config = ConfigDict(strict=False)

    pair: str
    value: Decimal | None
    quantity: Decimal | None
    limit: Decimal | None


@tools.add(read_only=True, personal=True)
async def get_market(session: Session, pairs: list[str] | None = None) -> list[dict[str, Any]]:
    """Price, last candle and indicators; of every pair unless some are named."""
    moment = await now(session)
    coins = dict.fromkeys(map(moment.coin, pairs or moment.market))
    return [await moment.facts(coin) for coin in coins]


@tools.add(read_only=True, personal=True)
async def get_account(session: Session) -> dict[str, Any]:
    """The strategy, cash and positions."""
    moment = await now(session)
    own = moment.account
    positions = [
        {
            "coin": coin,
            "quantity": plain(position.quantity),
            "cost": rounded(float(position.cost)),
            "gain": f"{moment.gain(coin):+.1%}",
        }
        for coin, position in own.held.items()
    ]
    money = {"cash": own.cash, "equity": moment.equity, "realised": own.realised}
    return {
        "strategy": {name: float(value) for name, value in moment.settings.strategy},
        "currency": moment.settings.currency,
        **{name: round(float(value), 2) for name, value in money.items()},
        "positions": positions,
    }


@tools.add(personal=True, ranked=True)
async def list_trades(session: Session) -> list[dict[str, str]]:
    """Trades and stop-losses, newest first."""
    rows = await session.db.read(latest_trades, session, MOST_TRADES)
    return [{"trade": row["text"]} for row in rows]


async def plan_order(session: Session, **given: Any) -> Plan:
    """The text names a bound and no quote, so it still holds when the price has moved a little."""
    moment, order = await now(session), Order(**given)
    coin, slippage = moment.coin(order.pair), moment.settings.slippage
    if order.limit is None:
        bound = moment.price(coin) * (1 + slippage if order.action == "buy" else 1 - slippage)
        order.limit = Context(prec=6).plus(bound)
    quantity = await _allowed(moment, order, coin)
    size = moment.say("worth", value=plain(order.value)) if order.value else plain(quantity)
    kind = "stop" if moment.is_stopped(coin) else order.action
    text = moment.say(f"plan_{kind}", size=size, coin=coin, limit=plain(order.limit))
    return Plan(
        f"{text} {order.grounds(moment)}",
        given | {"limit": float(order.limit)},
        amount=Decimal(0),  # no real money moves, so staff are asked only when the check fails
        subject=f"{order.action} {coin} after trade {moment.account.position(coin).trade}",
        currency=moment.settings.currency,
        # The price is not part of it: the bound in the text covers that.
        record={"coin": coin, **moment.account.position(coin).model_dump(mode="json")},
    )


@tools.add(risky=True, plan=plan_order)
async def place_order(
    session: Session,
    pair: str,
    action: Literal["buy", "sell"],
    confidence: Confidence,
    reason: Reason,
    risk_level: Risk,
    value: Size = None,
    quantity: Size = None,
    limit: Size = None,
) -> str:
    """Buy, sell or stop a loss. Give value (money) or quantity (coins); with neither, sells all.
    limit: the worst price, if the user names one."""
    decision = Decision(action=action, confidence=confidence, reason=reason, risk_level=risk_level)
    sizes = {"value": value, "quantity": quantity, "limit": limit}
    order = Order.model_validate({"pair": pair, **sizes, **dict(decision)})
    filled = sa.select(trades.c.text).filter_by(key=session.action_key)  # an action fills once
    while not (text := await session.db.run(lambda connection: connection.scalar(filled))):
        with suppress(sa.exc.IntegrityError):  # another trade came first, so this is checked again
            await _fill(await now(session), order)
    return str(text)


async def _fill(moment: Moment, order: Order) -> None:
    session, coin = moment.session, moment.coin(order.pair)
    quantity, price = await _allowed(moment, order, coin), moment.price(coin)
    after = moment.account.after(coin, quantity if order.action == "buy" else -quantity, price)
    kind = "stop" if moment.is_stopped(coin) else order.action
    figures = {"quantity": plain(quantity), "price": plain(price), "at": moment.market[coin].at}
    text = moment.say(f"filled_{kind}", number=after.trades, coin=coin, **figures)
    row = {"customer": session.who.customer, "number": after.trades, "key": session.action_key}
    insert = trades.insert().values(text=text, account=after.model_dump(mode="json"))
    await session.db.run(lambda connection: connection.execute(insert, session.place | row))


async def _allowed(moment: Moment, order: Order, coin: str) -> Decimal:
    """How many coins the order comes to now. One that breaks a rule is refused."""
    price, held = moment.price(coin), moment.account.position(coin).quantity
    is_buy, limit = order.action == "buy", order.limit or price
    if order.value and order.quantity:
        raise BadCall("Give value or quantity, not both.")
    if objection := await moment.objection(order.action, coin):
        raise ToolError(objection)
    if price > limit if is_buy else price < limit:
        raise ToolError(moment.say("past_limit", price=plain(price), limit=plain(limit)))
    asked = order.value / price if order.value else order.quantity or (0 if is_buy else held)
    if is_buy and not 0 < (order.value or asked * price) <= moment.room(coin):
        room = moment.room(coin).quantize(CENT, ROUND_DOWN)
        raise ToolError(moment.say("too_large" if asked else "how_much", coin=coin, room=room))
    if not is_buy and asked > held:
        raise ToolError(moment.say("holds_less", coin=coin, quantity=plain(held)))
    if asked < SMALLEST:
        raise ToolError(moment.say("too_small"))
    return asked // SMALLEST * SMALLEST
