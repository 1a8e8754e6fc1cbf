from contextlib import closing
from decimal import Decimal

import sqlalchemy as sa

from app.domains.shop.backend import backend_for
from frugal.files.importing import ImportJob
from frugal.shop.importing import IMPORTERS
from frugal.shop.store import tables
from frugal.storage import migrations
from frugal.storage.database import Database

TEE = """{"id": "tee", "title": "Tee", "price": 5, "max_price": 6, "stock": 3,
    "attributes": {"COGS": "2"}, "variants": [{"id": "S", "title": "S", "price": 5, "stock": 1},
    {"id": "M", "title": "M", "price": 6, "stock": 2}]}"""


def write_format_1(connection):
    def add(table, **row):
        connection.execute(table.insert(), {"shop": "s", **row})

    order = {"customer": "Pat@example.com", "amount": 10000, "placed": "2026-01-02"}
    for key, status, refunded in [
        ("1", "delivered", 4000),
        ("2", "shipped", 5000),
        ("3", "on hold", 0),
    ]:
        details = {"order_id": key, "currency": "USD"}
        add(tables.orders, id=key, status=status, refunded=refunded, details=details, **order)
        done = {"refund": 40, "refunded": 40} if refunded else {"address": "Superseded St"}
        add(tables.actions, key=key, customer=order["customer"], result={"order_id": key} | done)
    add(tables.products, version="v", id="tee", data=TEE)
    add(tables.imports, kind="catalog", version="v", is_sample=False)
    add(tables.imports, kind="orders", version="", is_sample=False)
    connection.execute(
        migrations.table_formats.delete().where(
            migrations.table_formats.c.name.regexp_match("order|imports")
        )
    )
    connection.exec_driver_sql("DROP TABLE frugal_order_updates")
    connection.exec_driver_sql("ALTER TABLE frugal_orders DROP COLUMN refunds")
    connection.exec_driver_sql("ALTER TABLE frugal_imports DROP COLUMN details")


async def test_the_first_releases_shop_opens_whole(any_db, any_settings, tmp_path):
    await any_db.run(write_format_1)
    with closing(Database(any_settings.database)) as db:
        shop = backend_for(db, "s")
        for kind, text in [
            ("orders", "order id,status\n1,partially refunded"),
            ("catalog", "sku,stock,COGS\nM,9,3"),
        ]:
            (path := tmp_path / "export.csv").write_text(text)
            IMPORTERS[kind](db, ImportJob("s", path))
        assert [
            (order["status"], order["amount"], order["refunded"], "unclear" in order)
            for order in await shop.orders("pat@example.com")
        ] == [("on hold", 100, 0, False), ("shipped", 100, 50, True), ("delivered", 100, 40, False)]
        assert (await shop.refund("Pat@example.com", "1", Decimal(40), key="1"))["refunded"] == 40
        results = await db.run(lambda c: c.scalars(sa.select(tables.actions.c.result)).all())
        assert "Superseded" not in str(results)
        tee = await shop.product("tee")
        assert (tee["stock"], tee["max_price"], tee["attributes"]) == (10, 6, {"COGS": "2"})
