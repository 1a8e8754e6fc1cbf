"""What a refund, a cancellation or a new address would do, worked out before the customer is
asked. Each plan carries the order as it stands, so that any change to it refuses the action."""

from decimal import Decimal

from app.domains.shop.backend import Row, backend_for
from frugal import Plan, Session, ToolError
from frugal.shop.eligibility import (
    CANCELLABLE,
    READDRESSABLE,
    REFUNDABLE,
    check_returns_window,
    currency_of,
    is_refundable,
    status_in_words,
)
from frugal.shop.money import exact, money_text

LONGEST_ADDRESS = 300


async def find_order(session: Session, order_id: str) -> Row:
    shop = backend_for(session.db, session.who.shop)
    if order := await shop.order(str(session.who.customer), order_id):
        return order
    raise ToolError(session.say("no_such_order", order=order_id))


async def plan_refund(session: Session, order_id: str, amount: float | None = None) -> Plan:
    order = await _eligible(session, order_id, REFUNDABLE)
    window_doubt = check_returns_window(session, order)
    remaining, currency = _remaining(session, order), order.get("currency")
    asked = remaining if amount is None else exact(amount)
    if not is_refundable(asked, remaining, currency):
        raise ToolError(session.say("bad_amount", remaining=money_text(remaining, currency)))
    plan = await _money_plan(session, "plan_refund", order, asked, window_doubt)
    plan.arguments["amount"] = str(asked)
    return plan


async def plan_cancel(session: Session, order_id: str) -> Plan:
    order = await _eligible(session, order_id, CANCELLABLE)
    if order["status"] == "unpaid":
        return await _money_plan(session, "plan_cancel_unpaid", order, Decimal(0))
    return await _money_plan(session, "plan_cancel", order, _remaining(session, order))


async def plan_address(session: Session, order_id: str, address: str) -> Plan:
    order, address = await _eligible(session, order_id, READDRESSABLE), " ".join(address.split())
    if not 0 < len(address) <= LONGEST_ADDRESS:
        raise ToolError(session.say("bad_address", most=LONGEST_ADDRESS))
    text = session.say("plan_address", order=order["order_id"], address=address)
    arguments = {"order_id": order["order_id"], "address": address}
    return Plan(text, arguments, amount=Decimal(0), record=order, needs_staff=order.get("unclear"))


async def _eligible(session: Session, order_id: str, statuses: frozenset[str]) -> Row:
    order = await find_order(session, order_id)
    if order.get("status") not in statuses:
        status = status_in_words(session, order)
        raise ToolError(session.say("not_eligible", order=order["order_id"], status=status))
    return order


def _remaining(session: Session, order: Row) -> Decimal:
    if "amount" not in order:
        raise ToolError(session.say("no_amount", order=order["order_id"]))
    return max(exact(order["amount"]) - exact(order.get("refunded", 0)), Decimal(0))


async def _money_plan(
    session: Session, phrase: str, order: Row, amount: Decimal, doubt: str | None = None
) -> Plan:
    refunded, currency = exact(order.get("refunded", 0)), order.get("currency")
    text = session.say(phrase, order=order["order_id"], amount=money_text(amount, currency))
    currency, is_only_currency = await currency_of(session, order)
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
