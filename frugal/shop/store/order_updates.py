"""How an import of any size changes orders wholly or not at all, and never holds up a chat.

It writes its updates to a table of their own, in short transactions. One UPDATE then makes that
version live, and readers lay the live updates over the orders until they have all been applied.
"""

from collections.abc import Sequence
from hashlib import sha256

import sqlalchemy as sa

from frugal.shop.rows import Row
from frugal.shop.store import order_facts, versions
from frugal.shop.store.tables import order_updates, orders
from frugal.storage.database import Database, upsert
from frugal.text import normalise

BATCH = 1000
_IMPORTED = ("customer", "status", "amount", "refunded", "address", "placed", "details")


def order_key(order_id: str) -> str:
    return normalise(order_id).lstrip("# ").replace("\0", "\ufffd")  # PostgreSQL refuses NUL


def known(connection: sa.Connection, shop: str, keys: Sequence[str]) -> dict[str, Row]:
    query = sa.select(*orders.c["id", "details", "address"]).filter_by(shop=shop)
    return {row.id: row._asdict() for row in connection.execute(query.where(orders.c.id.in_(keys)))}


def updated(key: str, stored: Row | None, stated: Row) -> Row:
    """An order's columns once a file has stated these facts. ValueError if it cannot."""
    facts = order_facts.merge(stored["details"] if stored else {}, stated)
    amount = order_facts.amount_of(facts)
    return {
        "id": key,
        "customer": order_facts.owner(facts),
        "status": order_facts.status_of(facts),
        "amount": None if amount is None else round(amount * 100),
        "refunded": round(order_facts.stated_refund(facts) * 100),
        "address": _address(facts, stored["address"] if stored else None),
        "placed": facts.get("placed", ""),
        "details": facts,
    }


def _address(facts: Row, stored: str | None) -> str | None:
    """Takes the addresses out of `facts`, so that each order has its address in one place."""
    address: str = facts.pop("address", "")
    fingerprint = sha256(address.encode()).hexdigest()[:12]
    if amended := facts.pop("amended_address", None):
        facts |= {"superseded": fingerprint} if address else {}
        return str(amended)
    # Another export may give the address from before an amendment, a part of it, or mask it.
    says_less = fingerprint == facts.get("superseded") or "**" in address
    is_part = (stored or "").startswith(f"{address},")
    return stored if not address or (stored and (says_less or is_part)) else address


def write(connection: sa.Connection, rows: Sequence[Row]) -> None:
    """What was done here is never undone."""
    insert = upsert(connection, orders)
    new, old, key = insert.excluded, orders.c, orders.primary_key
    changes = {name: new[name] for name in _IMPORTED} | {
        "status": sa.func.coalesce(old.kept_status, new.status),
        "address": sa.func.coalesce(old.kept_address, new.address),
        "refunded": sa.case((old.refunded > new.refunded, old.refunded), else_=new.refunded),
    }
    if rows:
        connection.execute(insert.on_conflict_do_update(index_elements=key, set_=changes), rows)


def apply(connection: sa.Connection, shop: str, only: str | None = None) -> int:
    """Apply one order's live update, or else the next batch."""
    columns = order_updates.c
    live = (columns.shop == shop) & is_live(shop)
    batch = sa.select(columns.id).where(live).order_by(columns.id).limit(BATCH)
    taken = order_updates.delete().where(live, columns.id.in_(batch if only is None else [only]))
    rows = connection.execute(taken.returning(*columns[("shop", "id", *_IMPORTED)])).all()
    write(connection, [row._asdict() for row in rows])
    return len(rows)


def apply_all(db: Database, shop: str) -> None:
    while True:
        with versions.briefly(db) as connection:
            if not apply(connection, shop):
                return


def is_live(shop: str) -> sa.ColumnElement[bool]:
    return order_updates.c.version == versions.live(shop, "orders")
