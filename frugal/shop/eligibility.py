"""The checks that a plan makes before an order is refunded, cancelled or readdressed."""

from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from frugal.errors import ToolError
from frugal.files.cells import same_currency
from frugal.session import Session
from frugal.shop.lookup import status_in_words
from frugal.shop.money import exact, money_text
from frugal.shop.rows import Row
from frugal.shop.store import orders, versions


def check_status(session: Session, order: Row, action: Literal["refund", "change"]) -> None:
    """Refuses if the order's status allows no refund, or no cancellation or new address."""
    if order.get("status") not in (orders.REFUNDABLE if action == "refund" else orders.UNSENT):
        status = status_in_words(session.rules, session.language, order)
        raise ToolError(session.say("not_eligible", order=order["order_id"], status=status))


def remaining(session: Session, order: Row) -> Decimal:
    """What was paid and has not been refunded."""
    if "amount" not in order:
        raise ToolError(session.say("no_amount", order=order["order_id"]))
    return orders.remaining(order)


def to_refund(session: Session, order: Row, asked: float | None) -> Decimal:
    """What is asked, or else all that remains. Refuses an amount that cannot be refunded."""
    rest, currency = remaining(session, order), order.get("currency")
    if not orders.is_refundable(amount := rest if asked is None else exact(asked), rest, currency):
        raise ToolError(session.say("bad_amount", remaining=money_text(rest, currency)))
    return amount


async def currency_of(session: Session, order: Row) -> tuple[str | None, bool]:
    """The order's currency, and whether all the shop's imported orders are in it."""
    currency = order.get("currency")
    imported = await session.db.read(versions.live, session.who.shop, "orders")
    is_the_only_one = imported.details.get("currencies") == [currency]
    with suppress(ValueError):  # a bare "$" is the shop's own kind of dollar
        currency = currency and same_currency(currency, session.shop.currency)
    return currency, is_the_only_one


def check_returns_window(session: Session, order: Row) -> str | None:
    """Refuses a refund that is too late. Gives the reason, if only staff can tell."""
    days = session.shop.returns_days
    if days is None or order["status"] == "paid":
        return None
    delivered = _day(session, order.get("delivered"))
    # Nothing arrives before it is ordered, so a recent order is in time whenever it came.
    since = delivered or _day(session, order.get("placed"))
    if since and (session.today - since).days <= days:
        return None
    if delivered and order["status"] == "delivered":
        raise ToolError(
            session.say("past_returns", order=order["order_id"], day=delivered, days=days)
        )
    return f"Returns are accepted for {days} days, and no day of delivery is on record."


def _day(session: Session, written: object) -> date | None:
    try:
        moment = datetime.fromisoformat(str(written))
    except ValueError:
        return None
    zone = session.settings.timezone(session.who.shop)
    return (moment.astimezone(zone) if moment.tzinfo else moment).date()
