"""What a refund, a cancellation or a new address would do, worked out before the customer is
asked. Each plan carries the order as it stands, so that any change to it refuses the action."""

from decimal import Decimal

from app.domains.shop.backend import Row, backend_for
from frugal import Plan, Session, ToolError
from frugal.shop import eligibility
from frugal.shop.money import money_text

LONGEST_ADDRESS = 300


async def find_order(session: Session, order_id: str) -> Row:
    shop = backend_for(session.db, session.who.shop)
    if order := await shop.order(str(session.who.customer), order_id):
        return order
    raise ToolError(session.say("no_such_order", order=order_id))


async def plan_refund(session: Session, order_id: str, amount: float | None = None) -> Plan:
    order = await find_order(session, order_id)
    eligibility.check_status(session, order, "refund")
    window_doubt = eligibility.check_returns_window(session, order)
    asked = eligibility.to_refund(session, order, amount)
    plan = await _money_plan(session, "plan_refund", order, asked, window_doubt)
    plan.arguments["amount"] = str(asked)
    return plan


async def plan_cancel(session: Session, order_id: str) -> Plan:
    order = await find_order(session, order_id)
    eligibility.check_status(session, order, "change")
    if order["status"] == "unpaid":
        return await _money_plan(session, "plan_cancel_unpaid", order, Decimal(0))
    return await _money_plan(session, "plan_cancel", order, eligibility.remaining(session, order))


async def plan_address(session: Session, order_id: str, address: str) -> Plan:
    order, address = await find_order(session, order_id), " ".join(address.split())
    eligibility.check_status(session, order, "change")
    if not 0 < len(address) <= LONGEST_ADDRESS:
        raise ToolError(session.say("bad_address", most=LONGEST_ADDRESS))
    text = session.say("plan_address", order=order["order_id"], address=address)
    arguments = {"order_id": order["order_id"], "address": address}
    return Plan(text, arguments, amount=Decimal(0), record=order, needs_staff=order.get("unclear"))


async def _money_plan(
    session: Session, phrase: str, order: Row, amount: Decimal, doubt: str | None = None
) -> Plan:
    refunded, currency = order.get("refunded", 0), order.get("currency")
    text = session.say(phrase, order=order["order_id"], amount=money_text(amount, currency))
    currency, is_only_currency = await eligibility.currency_of(session, order)
    return Plan(
        text,
        {"order_id": order["order_id"]},
        amount=amount,
        subject=f"order {order['order_id']} with {money_text(refunded, None)} refunded",
        currency=currency,
        only_currency=is_only_currency,
        record=order,
        needs_staff=" ".join(filter(None, [order.get("unclear"), doubt])) or None,
    )
