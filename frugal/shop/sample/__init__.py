"""The sample shop, made from shop.toml."""

import tomllib
from contextlib import suppress
from datetime import date, timedelta
from itertools import product
from pathlib import Path
from random import Random

import sqlalchemy as sa

from frugal.knowledge import faq
from frugal.settings import SAMPLE_SHOP
from frugal.shop.rows import Row
from frugal.shop.store import catalog, orders, versions
from frugal.shop.store.tables import imports
from frugal.storage.database import Database, put

CURRENCY = "CNY"


def seed(db: Database) -> None:
    """Fill the sample shop, unless anything real has been imported into it."""
    with db.begin() as connection:
        is_sample = _kinds_held(connection)
        is_complete = versions.live(connection, SAMPLE_SHOP, "faq").version  # it comes last
    if not all(is_sample.values()):
        if any(is_sample.values()):
            _remove(db)
        return
    if is_complete:
        return
    data = tomllib.loads(Path(__file__).with_name("shop.toml").read_text("utf-8"))
    products = _products(data)
    if "catalog" not in is_sample:
        with suppress(versions.Overtaken):
            catalog.publish(db, SAMPLE_SHOP, products, after="", is_sample=True)
    with db.begin() as connection:
        if not all(_kinds_held(connection).values()):
            return  # an import came first, and the next start removes the products
        details = {"currencies": [CURRENCY]}
        if versions.claim(connection, SAMPLE_SHOP, "orders", is_sample=True, details=details):
            orders.save(connection, SAMPLE_SHOP, [_order(o, products) for o in data["orders"]])
        pairs = [(asked, entry["answer"]) for entry in data["faq"] for asked in entry["asked"]]
        faq.replace(connection, SAMPLE_SHOP, pairs, sample_of="shop")
        noted = {"kind": "faq", "version": faq.version(connection, SAMPLE_SHOP), "is_sample": True}
        put(connection, imports, {"shop": SAMPLE_SHOP, **noted})


def give_way(db: Database, kind: str) -> bool:
    """Real data of this kind has been imported. True if there was sample data to remove."""
    with db.begin() as connection:
        if not versions.claim(connection, SAMPLE_SHOP, kind, is_sample=False):
            real = imports.update().filter_by(shop=SAMPLE_SHOP, kind=kind)
            connection.execute(real.values(is_sample=False))
    return _remove(db)


def _remove(db: Database) -> bool:
    with db.begin() as connection:
        held = _kinds_held(connection)
        which = imports.delete().filter_by(shop=SAMPLE_SHOP, is_sample=True)
        removed = dict(connection.execute(which.returning(imports.c.kind, imports.c.version)).all())
        if "orders" in removed:
            versions.clear_orders(connection, SAMPLE_SHOP)
        if held.get("faq"):
            faq.replace(connection, SAMPLE_SHOP, [])
    if "catalog" in removed:
        versions.drop(db, SAMPLE_SHOP, "catalog", [removed["catalog"]])
    return any(held.values())


def _kinds_held(connection: sa.Connection) -> dict[str, bool]:
    """Each kind of data that the sample shop has, and whether it is the made-up one."""
    version = faq.version(connection, SAMPLE_SHOP)  # first, as another process may be seeding
    noted = connection.execute(imports.select().filter_by(shop=SAMPLE_SHOP))
    rows = {row.kind: row for row in noted}
    held = {kind: row.is_sample for kind, row in rows.items()}
    # The library stores the FAQ, so it may have been replaced. Format 1 noted no version of it.
    if version and ("faq" not in rows or rows["faq"].version not in ("", version)):
        held["faq"] = False
    return held


def _products(data: Row) -> dict[str, Row]:
    """Every brand makes every style of every kind, and lists it in each language."""
    made, chance = {}, Random(0)
    for kind in data["kinds"]:
        for number, (brand, style) in enumerate(product(data["brands"], kind["styles"]), 1):
            # Each of these is a list, with a text for each language.
            texts = {"brand": brand, "style": style, "kind": kind["name"], "about": kind["about"]}
            texts |= {name: chance.choice(each) for name, each in data["attributes"].items()}
            price = round(chance.uniform(*kind["price"]), -1) - 1
            stock = 0 if chance.random() < 0.1 else chance.randint(3, 400)
            model = f"{chance.choice('AKMSVX')}{chance.randint(1, 9)}{number:02}"
            for side, language in enumerate(data["languages"]):
                words = {name: each[side] for name, each in texts.items()} | {"model": model}
                key = f"{kind['code']}{language['first_id'] + number}"
                made[key] = {
                    "id": key,
                    "title": language["title"].format_map(words),
                    "price": int(price),
                    "currency": CURRENCY,
                    "stock": stock,
                    "brand": brand[side],
                    "category": kind["category"][side],
                    "description": language["description"].format_map(words),
                    "attributes": {k: v.format_map(words) for k, v in language["shows"].items()},
                }
    return made


def _order(order: Row, products: dict[str, Row]) -> Row:
    items = [
        {name: products[key][name] for name in ("id", "title", "price")} | {"quantity": quantity}
        for key, quantity in order["items"].items()
    ]
    amount = sum(item["price"] * item["quantity"] for item in items)
    placed = date.today() - timedelta(order.pop("days_ago"))
    return order | {
        "email": f"{order['customer']}@example.com",
        "items": items,
        "amount": amount,
        "refunded": amount if order["status"] == "refunded" else 0,
        "currency": CURRENCY,
        "placed": str(placed),
        "delivered": str(placed + timedelta(3)) if order["status"] == "delivered" else None,
    }
