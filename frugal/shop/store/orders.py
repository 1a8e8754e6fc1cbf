"""Orders: reading them, updating them from an import, and the three actions on them.

An import of any size writes its updates to a table of their own, in short transactions, and then
makes that version live. Readers lay the live updates over the orders until all have been applied.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache
from typing import Any

import sqlalchemy as sa

from frugal.errors import ToolError
from frugal.files.cells import decimals
from frugal.shop.money import exact, money_text, number
from frugal.shop.rows import Row, filled
from frugal.shop.store import order_facts, versions
from frugal.shop.store.order_facts import customer_key
from frugal.shop.store.tables import actions, order_updates, orders
from frugal.storage.database import Database, add_once, upsert
from frugal.text import digest_of, normalise

UNSENT = frozenset({"unpaid", "paid"})  # these can be cancelled, or given a new address
REFUNDABLE = frozenset({"paid", "partly_shipped", "shipped", "delivered", "partly_refunded"})
STATUSES = UNSENT | REFUNDABLE | {"cancelled", "refunded"}
BATCH = 1000
_IMPORTED = ("customer", "status", "amount", "refunded", "address", "placed", "details")

_STORED = orders.select().filter_by(shop=versions.SHOP)
_UPDATES = versions.live_rows(order_updates, "orders")
_WITH_KEYS = _STORED.where(orders.c.id.in_(sa.bindparam("keys", expanding=True)))

# Given the order, it gives what changes (`status`, `address`, `refund`) or raises ToolError.
Change = Callable[[Row], Row]


def order_key(order_id: str) -> str:
    return normalise(order_id).lstrip("# ").replace("\0", "\ufffd")  # PostgreSQL refuses NUL


def stored(connection: sa.Connection, shop: str, keys: Sequence[str]) -> dict[str, Row]:
    """The rows of those orders that exist, by key."""
    found = connection.execute(_WITH_KEYS, {"shop": shop, "keys": keys})
    return {row.id: row._asdict() for row in found}


def newest(
    connection: sa.Connection, /, shop: str, customer: str, limit: int, **equal: str
) -> list[Row]:
    """A customer's orders, as `Backend` returns them."""
    which = {"shop": shop, "customer": customer_key(customer), "limit": limit, **equal}
    rows: dict[str, Row] = {}
    # Updates first: one that is applied between the two queries is then seen twice, not never.
    for query in (_UPDATES, _STORED):
        for row in connection.execute(_newest_first(query, "customer", *equal), which):
            rows[row.id] = row._asdict() | rows.get(row.id, {})
    in_order = sorted(rows.values(), key=lambda row: (row["placed"], row["id"]), reverse=True)
    return list(map(_shown, in_order[:limit]))


@cache
def _newest_first(query: sa.Select[Any], *equal: str) -> sa.Select[Any]:
    query = query.filter_by(**{column: sa.bindparam(column) for column in equal})
    return query.order_by(sa.desc("placed"), sa.desc("id")).limit(sa.bindparam("limit"))


def one(connection: sa.Connection, shop: str, customer: str, order_id: str) -> Row | None:
    return next(iter(newest(connection, shop, customer, 1, id=order_key(order_id))), None)


def status_for(connection: sa.Connection, shop: str, order_id: str, email: str) -> str | None:
    for row in stored(connection, shop, [order_key(order_id)]).values():
        # A customer's id is no secret, unless it is their email address.
        if "@" in email and email.strip().lower() in (row["customer"], row["details"].get("email")):
            return (one(connection, shop, row["customer"], order_id) or {}).get("status")
    return None


def _shown(row: Row) -> Row:
    status, address = (row.get(f"kept_{name}") or row[name] for name in ("status", "address"))
    return order_facts.shown(row["details"], row.get("refunds") or {}, status, address)


def updated(key: str, before: Row | None, stated: Row) -> Row:
    """An order's columns once a file has stated these facts. ValueError if it cannot."""
    facts = order_facts.merge(before["details"] if before else {}, stated)
    amount = order_facts.amount_of(facts)
    return {
        "id": key,
        "customer": order_facts.owner(facts),
        "status": order_facts.status_of(facts),
        "amount": None if amount is None else round(amount * 100),
        "refunded": round(order_facts.stated_refund(facts) * 100),
        "address": _address(facts, before["address"] if before else None),
        "placed": facts.get("placed", ""),
        "details": facts,
    }


def _address(facts: Row, before: str | None) -> str | None:
    """Takes the addresses out of `facts`, so that each order has its address in one place."""
    address: str = facts.pop("address", "")
    fingerprint = digest_of(address, 12)
    if amended := facts.pop("amended_address", None):
        facts |= {"superseded": fingerprint} if address else {}
        return str(amended)
    # Another export may give the address from before an amendment, a part of it, or mask it.
    says_less = fingerprint == facts.get("superseded") or "**" in address
    is_part = (before or "").startswith(f"{address},")
    return before if not address or (before and (says_less or is_part)) else address


def _write(connection: sa.Connection, rows: Sequence[Row]) -> None:
    """What an action did is never undone."""
    if not rows:
        return
    insert = upsert(connection, orders)
    new, old, key = insert.excluded, orders.c, orders.primary_key
    changes = {name: new[name] for name in _IMPORTED} | {
        "status": sa.func.coalesce(old.kept_status, new.status),
        "address": sa.func.coalesce(old.kept_address, new.address),
        "refunded": sa.case((old.refunded > new.refunded, old.refunded), else_=new.refunded),
    }
    connection.execute(insert.on_conflict_do_update(index_elements=key, set_=changes), rows)


def save(connection: sa.Connection, shop: str, given: Sequence[Row]) -> None:
    """Add or update a few orders, each as `Backend` returns one, with its `customer`."""
    stated = {order_key(order["order_id"]): order_facts.facts_of(order) for order in given}
    before = stored(connection, shop, list(stated))
    rows = [updated(key, before.get(key), facts) | {"shop": shop} for key, facts in stated.items()]
    _write(connection, rows)


def apply_updates(db: Database, shop: str) -> None:
    while True:
        with versions.briefly(db) as connection:
            if not _apply(connection, shop, _UPDATES.order_by("id").limit(BATCH)):
                return


def _apply(connection: sa.Connection, shop: str, updates: sa.Select[Any]) -> int:
    """Move these live updates into the orders, and count them."""
    key = order_updates.primary_key
    taken = order_updates.delete().where(sa.tuple_(*key).in_(updates.with_only_columns(*key)))
    returning = taken.returning(*order_updates.c[("shop", "id", *_IMPORTED)])
    rows = connection.execute(returning, {"shop": shop}).all()
    _write(connection, [row._asdict() for row in rows])
    return len(rows)


def act(
    connection: sa.Connection, shop: str, customer: str, order_id: str, key: str, change: Change
) -> Row:
    """One transaction, which claims its key and locks the order before it looks at it."""
    missing = ToolError(f"There is no order {order_id} on this account.")
    # A rival with the same key waits at this INSERT until the first has committed or died.
    if not add_once(connection, actions, {"shop": shop, "key": key, "customer": customer}):
        first = sa.select(actions.c.result).filter_by(shop=shop, key=key, customer=customer)
        result: Row | None = connection.scalar(first)
        if result is None:
            raise missing
        return result
    _apply(connection, shop, _UPDATES.filter_by(id=order_key(order_id)))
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
    result = filled(
        {name: (order | changes).get(name) for name in ("order_id", "status", "currency")}
    )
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


def _require(order: Row, eligible: frozenset[str], action: str) -> None:
    if order["status"] not in eligible:
        name, status = order["order_id"], order["status"]
        raise ToolError(f"Order {name} has the status {status}, so it cannot {action}.")


def remaining(order: Row) -> Decimal:
    if "amount" not in order:
        raise ToolError("The amount paid for this order is not on record, so staff must refund it.")
    return max(exact(order["amount"]) - exact(order.get("refunded", 0)), Decimal(0))
