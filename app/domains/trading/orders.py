"""An order: held to the strategy when it is proposed, and again at the price that it fills at."""

from contextlib import suppress
from decimal import ROUND_DOWN, Context, Decimal
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.exc import IntegrityError

from app.domains.trading import account
from app.domains.trading.desk import Moment, now, plain
from frugal import BadCall, Plan, Session, ToolError

Confidence = Annotated[float, Field(ge=0, le=1, strict=True)]
Reason = Annotated[str, Field(min_length=1, max_length=200)]
Risk = Literal["low", "medium", "high"]

SMALLEST, CENT = Decimal("1e-8"), Decimal("0.01")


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


async def plan(session: Session, **given: Any) -> Plan:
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


async def fill(session: Session, order: Order) -> str:
    while not (text := await session.db.run(account.filled, session)):
        moment = await now(session)
        coin = moment.coin(order.pair)
        quantity, price = await _allowed(moment, order, coin), moment.price(coin)
        after = moment.account.after(coin, quantity if order.action == "buy" else -quantity, price)
        kind = "stop" if moment.is_stopped(coin) else order.action
        figures = {"quantity": plain(quantity), "price": plain(price), "at": moment.market[coin].at}
        text = moment.say(f"filled_{kind}", number=after.trades, coin=coin, **figures)
        with suppress(IntegrityError):  # another trade came first, so this one is checked again
            await session.db.run(account.record, session, after, text)
    return text


async def _allowed(moment: Moment, order: Order, coin: str) -> Decimal:
    """How many coins the order comes to now. One that breaks a rule is refused."""
    price, held = moment.price(coin), moment.account.position(coin).quantity
    is_buy, limit = order.action == "buy", order.limit or price
    if order.value and order.quantity:
        raise BadCall("Give value or quantity, not both.")
    if bar := await moment.bar(order.action, coin):
        raise ToolError(bar)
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
