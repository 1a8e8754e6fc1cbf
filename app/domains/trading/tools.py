"""What the model may call."""

from typing import Annotated, Any, Literal

from pydantic import Field

from app.domains.trading import account, orders
from app.domains.trading.desk import now, plain
from app.domains.trading.market import rounded
from app.domains.trading.orders import Confidence, Decision, Order, Reason, Risk
from frugal import Registry, Session

tools = Registry()

Size = Annotated[float, Field(gt=0, lt=10**15)] | None
MOST_TRADES = 1000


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
    rows = await session.db.run(account.latest, session, MOST_TRADES)
    return [{"trade": row["text"]} for row in rows]


@tools.add(risky=True, plan=orders.plan)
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
    order = {"pair": pair, "value": value, "quantity": quantity, "limit": limit, **dict(decision)}
    return await orders.fill(session, Order.model_validate(order))
