"""The tables of the built-in store."""

from typing import Any

import sqlalchemy as sa

from frugal.shop.store import format_1
from frugal.storage.database import metadata, texts


def _table(name: str, key: list[str], *parts: sa.Column[Any] | sa.Index) -> sa.Table:
    keys = (sa.Column(part, sa.Text, primary_key=True) for part in ("shop", *key))
    return sa.Table(f"frugal_{name}", metadata, *keys, *parts)


def _order_columns() -> list[sa.Column[Any]]:
    return [
        *texts("customer", "status"),
        # In hundredths, for reports in SQL. The exact amounts are in `details` and `refunds`.
        sa.Column("amount", sa.BigInteger),
        sa.Column("refunded", sa.BigInteger, nullable=False),
        sa.Column("address", sa.Text),
        sa.Column("placed", sa.Text, nullable=False),
        sa.Column("details", sa.JSON, nullable=False),  # see order_facts.py
    ]


# Each kind of data that a shop has, and which version of it is live.
imports = _table(
    "imports",
    ["kind"],
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("is_sample", sa.Boolean, nullable=False),
    sa.Column("details", sa.JSON),
)
products = _table("products", ["version", "id"], sa.Column("data", sa.Text, nullable=False))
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
    sa.Column("customer", sa.Text, nullable=False),
    sa.Column("at", sa.DateTime(timezone=True), server_default=sa.func.now()),
    sa.Column("result", sa.JSON),
)
orders.info["migrations"] = {2: lambda db: format_1.migrate(db, orders, actions, imports)}

# The tables that hold each kind's versions, and how many rows make a short transaction.
TABLES_OF = {"catalog": {products: 2000, index_pieces: 1}, "orders": {order_updates: 1000}}
