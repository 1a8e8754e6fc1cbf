"""The built-in Backend: what `frugal import` has put in the database."""

import asyncio
import time
from decimal import Decimal
from functools import partial
from typing import Any

from frugal.shop.rows import Row
from frugal.shop.store import catalog, offers, orders
from frugal.storage.database import Database


class Store:
    def __init__(self, db: Database, shop: str) -> None:
        self._db, self._shop = db, shop
        self._asked: list[str] = []  # ids of products that are about to be read

    async def search(self, query: str, **filters: Any) -> Row:
        from frugal.shop.store.search import search, searcher  # a free answer need not load Tantivy

        # Not through `db.run`: copying a large index would hold up the writes queued behind it.
        return await asyncio.to_thread(
            lambda: search(searcher(self._db, self._shop), query, **filters)
        )

    async def product(self, product_id: str) -> Row | None:
        copy, product_id = catalog.trusted_copy(self._db, self._shop), product_id.strip()
        known = copy.products if copy and len(copy.products) < catalog.PRODUCTS_KEPT else {}
        if product_id not in known:
            # Products that are asked for at once, as a reply's cards are, share one query.
            if not self._asked:
                self._reading = asyncio.ensure_future(self._read_asked())
            self._asked.append(product_id)
            known |= await asyncio.shield(self._reading)
        return offers.shown(known[product_id], time.time()) if product_id in known else None

    async def _read_asked(self) -> dict[str, Row]:
        ids, self._asked = self._asked, []
        return await self._db.run(catalog.named, self._shop, ids)

    async def version(self) -> str:
        return await self._db.run(catalog.version_now, self._shop)

    async def orders(self, customer: str, limit: int = 20) -> list[Row]:
        return await self._db.run(orders.newest, self._shop, customer, limit)

    async def order(self, customer: str, order_id: str) -> Row | None:
        return await self._db.run(orders.one, self._shop, customer, order_id)

    async def order_ids_among(self, ids: list[str]) -> list[str]:
        return await self._db.run(orders.ids_among, self._shop, ids)

    async def order_status(self, order_id: str, email: str) -> str | None:
        return await self._db.run(orders.status_for, self._shop, order_id, email)

    async def cancel(self, customer: str, order_id: str, *, key: str) -> Row:
        return await self._db.run(orders.act, self._shop, customer, order_id, key, orders.cancel)

    async def change_address(self, customer: str, order_id: str, address: str, *, key: str) -> Row:
        address = " ".join(address.replace("\0", " ").split())
        change = partial(orders.change_address, address)
        result = await self._db.run(orders.act, self._shop, customer, order_id, key, change)
        return result | {"address": address}

    async def refund(self, customer: str, order_id: str, amount: Decimal, *, key: str) -> Row:
        change = partial(orders.refund, amount)
        return await self._db.run(orders.act, self._shop, customer, order_id, key, change)
