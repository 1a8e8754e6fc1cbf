"""The tables of the built-in store, and how orders are brought up from format 1."""

from collections import defaultdict
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from frugal.shop.money import exact, number
from frugal.shop.rows import Row
from frugal.shop.store import order_facts
from frugal.storage.database import metadata, texts


def _table(name: str, key: list[str], *parts: sa.Column[Any] | sa.Index) -> sa.Table:
    keys = (sa.Column(part, sa.Text, primary_key=True) for part in ("shop", *key))
    return sa.Table(f"frugal_{name}", metadata, *keys, *parts)


def _order_columns() -> list[sa.Column[Any]]:
    return [
        *texts("customer", "status", "placed"),
        # In hundredths, for reports in SQL. The exact amounts are in `details` and `refunds`.
        sa.Column("amount", sa.BigInteger),
        sa.Column("refunded", sa.BigInteger, nullable=False),
        sa.Column("address", sa.Text),
        sa.Column("details", sa.JSON, nullable=False),  # see order_facts.py
    ]


# Each kind of data that a shop has, and which version of it is live.
imports = _table(
    "imports",
    ["kind"],
    *texts("version"),
    sa.Column("is_sample", sa.Boolean, nullable=False),
    sa.Column("details", sa.JSON),
)
products = _table("products", ["version", "id"], *texts("data"))
# The search index, in pieces: an instance copies it rather than builds it.
index_pieces = _table("index_pieces", ["version", "id"], sa.Column("data", sa.LargeBinary))
orders = _table(
    "orders",
    ["id"],
    *_order_columns(),
    # What was done here, which a later import must not undo.
    sa.Column("kept_status", sa.Text),
    sa.Column("kept_address", sa.Text),
    sa.Column("refunds", sa.JSON),
    sa.Index("frugal_orders_of_customer", "shop", "customer", "placed"),
)
order_updates = _table(
    "order_updates",
    ["version", "id"],
    *_order_columns(),
    sa.Index("frugal_order_updates_of_customer", "shop", "version", "customer", "placed", "id"),
)
actions = _table(
    "order_actions",
    ["key"],
    *texts("customer"),
    sa.Column("at", sa.DateTime(timezone=True), server_default=sa.func.now()),
    sa.Column("result", sa.JSON),
)

# The tables that hold each kind's versions, and how many rows make a short transaction.
TABLES_OF = {"catalog": {products: 2000, index_pieces: 1}, "orders": {order_updates: 1000}}


def _from_format_1(connection: sa.Connection) -> None:
    """It kept one status and one refunded figure for each order."""
    refunds = _refunds_made_here(connection)
    currencies: dict[str, set[str]] = defaultdict(set)
    key = sa.tuple_(orders.c.shop, orders.c.id)
    update = orders.update().filter_by(shop=sa.bindparam("in_shop"), id=sa.bindparam("key"))
    page, last = orders.select().order_by(orders.c.shop, orders.c.id).limit(1000), ("", "")
    while rows := connection.execute(page.where(key > last)).all():
        changes = []
        for row in rows:
            made_here = refunds.get((row.shop, row.details["order_id"]))
            facts = _facts_of_format_1(row._asdict(), made_here)
            currencies[row.shop] |= {facts["currency"]} if "currency" in facts else set()
            new = {"customer": facts["customer"], "details": facts, "refunds": made_here}
            changes.append({"in_shop": row.shop, "key": row.id} | new)
        connection.execute(update, changes)
        last = rows[-1].shop, rows[-1].id
    for shop, found in currencies.items():
        noted = imports.update().filter_by(shop=shop, kind="orders")
        connection.execute(noted.values(details={"currencies": sorted(found)}))


def _facts_of_format_1(row: Row, made_here: Row | None) -> Row:
    amount, refunded = (
        None if row[name] is None else number(Decimal(row[name]) / 100)
        for name in ("amount", "refunded")
    )
    if made_here and refunded == made_here["totals"][-1]:
        refunded = made_here["totals"][0]  # the rest was refunded here, not stated by an export
    order = row["details"] | {name: row[name] for name in ("customer", "status", "placed")}
    facts = order_facts.facts_of(order | {"amount": amount, "refunded": refunded})
    return order_facts.merge({}, facts)


def _refunds_made_here(connection: sa.Connection) -> dict[tuple[str, str], Row]:
    """Also removes the addresses that the records of actions held."""
    found: dict[tuple[str, str], Row] = defaultdict(lambda: {"amount": 0, "totals": []})
    recorded = sa.select(*actions.c["shop", "key", "result"])
    for shop, key, result in connection.execute(recorded).all():
        if result.pop("address", None):
            connection.execute(actions.update().filter_by(shop=shop, key=key), {"result": result})
        if "refund" in result:
            made, refund = found[shop, result["order_id"]], exact(result["refund"])
            made["amount"] = number(exact(made["amount"]) + refund)
            before = number(exact(result["refunded"]) - refund)
            made["totals"] = sorted([*made["totals"], before, result["refunded"]])
    return found


orders.info["migrations"] = {2: _from_format_1}
