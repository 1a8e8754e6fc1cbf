"""Brings orders up from format 1, which kept one status and one refunded figure for each."""

from collections import defaultdict
from decimal import Decimal

import sqlalchemy as sa

from frugal.shop.money import exact, number
from frugal.shop.rows import Row
from frugal.shop.store import order_facts


def migrate(
    connection: sa.Connection, orders: sa.Table, actions: sa.Table, imports: sa.Table
) -> None:
    refunds = _refunds_made_here(connection, actions)
    currencies: dict[str, set[str]] = defaultdict(set)
    key = sa.tuple_(orders.c.shop, orders.c.id)
    update = orders.update().filter_by(shop=sa.bindparam("in_shop"), id=sa.bindparam("key"))
    page, last = orders.select().order_by(orders.c.shop, orders.c.id).limit(1000), ("", "")
    while rows := connection.execute(page.where(key > last)).all():
        changes = []
        for row in rows:
            made_here = refunds.get((row.shop, row.details["order_id"]))
            facts = _facts(row._asdict(), made_here)
            currencies[row.shop] |= {facts["currency"]} if "currency" in facts else set()
            new = {"customer": facts["customer"], "details": facts, "refunds": made_here}
            changes.append({"in_shop": row.shop, "key": row.id} | new)
        connection.execute(update, changes)
        last = rows[-1].shop, rows[-1].id
    for shop, found in currencies.items():
        noted = imports.update().filter_by(shop=shop, kind="orders")
        connection.execute(noted.values(details={"currencies": sorted(found)}))


def _facts(row: Row, made_here: Row | None) -> Row:
    amount, refunded = (
        None if row[name] is None else number(Decimal(row[name]) / 100)
        for name in ("amount", "refunded")
    )
    if made_here and refunded == made_here["totals"][-1]:
        refunded = made_here["totals"][0]  # the rest was refunded here, not stated by an export
    order = row["details"] | {name: row[name] for name in ("customer", "status", "placed")}
    facts = order_facts.facts_of(order | {"amount": amount, "refunded": refunded})
    return order_facts.merge({}, facts)


def _refunds_made_here(connection: sa.Connection, actions: sa.Table) -> dict[tuple[str, str], Row]:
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
