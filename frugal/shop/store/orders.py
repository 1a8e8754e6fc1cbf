"""Orders, and the three actions on them. Each action is one transaction that claims its key and
locks the order before it looks at it."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from frugal.errors import ToolError
from frugal.files.currencies import decimals
from frugal.shop.money import exact, money_text, number
from frugal.shop.rows import Row, filled
from frugal.shop.store import order_facts, order_updates, tables, versions
from frugal.shop.store.order_facts import customer_key
from frugal.shop.store.order_updates import order_key
from frugal.shop.store.tables import actions, orders
from frugal.storage.database import upsert

UNSENT = frozenset({"unpaid", "paid"})  # these can be cancelled, or given a new address
REFUNDABLE = frozenset({"paid", "partly_shipped", "shipped", "delivered", "partly_refunded"})
STATUSES = UNSENT | REFUNDABLE | {"cancelled", "refunded"}
_IN_A_RESULT = ("order_id", "status", "currency")

# Given the order, it gives what changes (`status`, `address`, `refund`) or raises ToolError.
Change = Callable[[Row], Row]


def newest(
    connection: sa.Connection, /, shop: str, customer: str, limit: int, **equal: str
) -> list[Row]:
    """With any live update laid over them that an import has not applied yet."""

    def read(query: sa.Select[Any]) -> dict[str, Row]:
        query = query.filter_by(shop=shop, customer=customer_key(customer), **equal).limit(limit)
        found = connection.execute(query.order_by(sa.desc("placed"), sa.desc("id")))
        return {row.id: row._asdict() for row in found}

    # Updates first: one that is applied between the two queries is then seen twice, not never.
    updates = read(tables.order_updates.select().where(order_updates.is_live(shop)))
    stored = read(orders.select())
    rows = [stored.get(key, {}) | updates.get(key, {}) for key in stored | updates]
    rows.sort(key=lambda row: (row["placed"], row["id"]), reverse=True)
    return [_shown(row) for row in rows[:limit]]


def one(connection: sa.Connection, shop: str, customer: str, order_id: str) -> Row | None:
    return next(iter(newest(connection, shop, customer, 1, id=order_key(order_id))), None)


def status_for(connection: sa.Connection, shop: str, order_id: str, email: str) -> str | None:
    row = connection.execute(orders.select().filter_by(shop=shop, id=order_key(order_id))).first()
    # A customer's id is no secret, unless it is their email address.
    if row and "@" in email and email.strip().lower() in (row.customer, row.details.get("email")):
        return (one(connection, shop, row.customer, order_id) or {}).get("status")
    return None


def ids_among(connection: sa.Connection, shop: str, ids: Sequence[str]) -> list[str]:
    wanted = orders.c.id.in_([*map(order_key, ids)])
    return list(connection.scalars(sa.select(orders.c.id).filter_by(shop=shop).where(wanted)))


def save(connection: sa.Connection, shop: str, given: Sequence[Row]) -> None:
    """Add or update a few orders, each as `Backend` returns one, with its `customer`."""
    stated = {order_key(order["order_id"]): order_facts.facts_of(order) for order in given}
    known = order_updates.known(connection, shop, list(stated))
    rows = [order_updates.updated(key, known.get(key), facts) for key, facts in stated.items()]
    order_updates.write(connection, [row | {"shop": shop} for row in rows])


def currencies(connection: sa.Connection, shop: str) -> list[str]:
    """Those that the shop's imported orders are in."""
    return list(versions.current(connection, shop, "orders")["details"].get("currencies", []))


def act(
    connection: sa.Connection, shop: str, customer: str, order_id: str, key: str, change: Change
) -> Row:
    missing = ToolError(f"There is no order {order_id} on this account.")
    # A rival with the same key waits at this INSERT until the first has committed or died.
    claim = upsert(connection, actions).on_conflict_do_nothing().returning(actions.c.key)
    if connection.scalar(claim, {"shop": shop, "key": key, "customer": customer}) is None:
        first = sa.select(actions.c.result).filter_by(shop=shop, key=key, customer=customer)
        result: Row | None = connection.scalar(first)
        if result is None:
            raise missing
        return result
    order_updates.apply(connection, shop, only=order_key(order_id))
    which = {"shop": shop, "customer": customer_key(customer), "id": order_key(order_id)}
    # SQLite ignores FOR UPDATE, but there the INSERT has locked the whole database.
    row = connection.execute(orders.select().filter_by(**which).with_for_update()).first()
    if row is None:
        raise missing
    order = _shown(row._asdict())
    changes = change(order)
    values: Row = {name: changes[name] for name in ("status", "address") if name in changes}
    values |= {f"kept_{name}": value for name, value in values.items()}
    # The result leaves out a new address, so that no superseded one is ever on record.
    result = filled({name: (order | changes).get(name) for name in _IN_A_RESULT})
    if "refund" in changes:
        total = exact(order["refunded"]) + changes["refund"]
        result |= {"refund": number(changes["refund"]), "refunded": number(total)}
        made_here = row.refunds or {}
        refunds = {
            "amount": number(exact(made_here.get("amount", 0)) + changes["refund"]),
            "totals": [*made_here.get("totals", []), order["refunded"], number(total)],
            # Staff's approval does not say which figure was right, so the doubt remains.
            "doubt": order_facts.refund_doubt(row.details, made_here),
        }
        values |= {"refunded": round(total * 100), "refunds": filled(refunds)}
    connection.execute(orders.update().filter_by(**which).values(values))
    connection.execute(actions.update().filter_by(shop=shop, key=key).values(result=result))
    return result


def cancel(order: Row) -> Row:
    _require(order, UNSENT, "be cancelled")
    refund_too = {} if order["status"] == "unpaid" else {"refund": remaining(order)}
    return {"status": "cancelled"} | refund_too


def change_address(address: str, order: Row) -> Row:
    _require(order, UNSENT, "have its address changed")
    if not address:
        raise ToolError("The new address is empty.")
    return {"address": address}


def refund(amount: Decimal, order: Row) -> Row:
    _require(order, REFUNDABLE, "be refunded")
    rest, currency = remaining(order), order.get("currency")
    if amount.is_finite() and amount > rest:
        raise ToolError(f"At most {money_text(rest, currency)} can still be refunded.")
    if not is_refundable(amount, rest, currency):
        raise ToolError("A refund must be above zero, in whole cents.")
    return {"refund": amount} | ({"status": "refunded"} if amount == rest else {})


def is_refundable(amount: Decimal, rest: Decimal, currency: str | None) -> bool:
    """All that remains, or a part of it in the currency's smallest unit."""
    is_within = amount.is_finite() and 0 < amount <= rest
    return is_within and amount in (rest, round(amount, decimals(currency)))


def _shown(row: Row) -> Row:
    status, address = (row.get(f"kept_{name}") or row[name] for name in ("status", "address"))
    return order_facts.shown(row["details"], row.get("refunds") or {}, status, address)


def _require(order: Row, eligible: frozenset[str], action: str) -> None:
    if order["status"] not in eligible:
        name, status = order["order_id"], order["status"]
        raise ToolError(f"Order {name} has the status {status}, so it cannot {action}.")


def remaining(order: Row) -> Decimal:
    if "amount" not in order:
        raise ToolError("The amount paid for this order is not on record, so staff must refund it.")
    return max(exact(order["amount"]) - exact(order.get("refunded", 0)), Decimal(0))
