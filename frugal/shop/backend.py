"""The one interface through which tools and lookups reach a shop, and the built-in one.

Values are JSON-safe dicts without empty fields, and ids are text.
"""

import asyncio
import time
from bisect import bisect
from decimal import Decimal
from functools import partial
from typing import Any, Protocol

from frugal import project
from frugal.shop.rows import FOR_CARDS, Row
from frugal.shop.store import catalog, offers, orders
from frugal.storage.database import Database

__all__ = ["FOR_CARDS", "Backend", "Row", "Store", "backend_of"]


class Backend(Protocol):
    async def search(
        self,
        query: str,
        *,
        min_price: Decimal | float | None = None,
        max_price: Decimal | float | None = None,
        category: str | None = None,
        in_stock: bool = False,
        limit: int = 30,
    ) -> Row:
        """`total`, and `results` best first: id, title, price, currency, stock, brand, category."""

    async def product(self, product_id: str) -> Row | None:
        """With description and attributes, and `image` and `url` for its card. None if it is
        unknown or unpublished."""

    async def version(self) -> str:
        """Changes whenever a product's price, stock or text does. It keys the answer cache."""

    async def orders(self, customer: str, limit: int = 20) -> list[Row]:
        """Newest first."""

    async def order(self, customer: str, order_id: str) -> Row | None:
        """None for another customer's order, exactly as for a missing one. The returns window is
        counted from `delivered`, an ISO date. Any text in `unclear` leaves its money to staff."""

    async def order_status(self, order_id: str, email: str) -> str | None:
        """For a visitor. None for a wrong email address, exactly as for a missing order."""

    # An action checks its conditions as it runs, and raises ToolError with the reason. It takes
    # effect once for a `key`: a repeat returns the first result.

    async def cancel(self, customer: str, order_id: str, *, key: str) -> Row:
        """Also refunds what remains of a paid order."""

    async def change_address(self, customer: str, order_id: str, address: str, *, key: str) -> Row:
        """Only before shipping."""

    async def refund(self, customer: str, order_id: str, amount: Decimal, *, key: str) -> Row:
        """Never more than what remains."""


class Store:
    """What `frugal import` has put in the database."""

    def __init__(self, db: Database, shop: str) -> None:
        self._db, self._shop = db, shop
        self._asked: list[str] = []  # ids of products that are about to be read

    async def search(self, query: str, **filters: Any) -> Row:
        from frugal.shop.store.search import search  # a free answer need not load Tantivy

        # Not through `db.run`: copying a large index would hold up the writes queued behind it.
        return await asyncio.to_thread(search, self._db, self._shop, query, **filters)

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
        return await self._db.read(catalog.named, self._shop, ids)

    async def version(self) -> str:
        copy = catalog.trusted_copy(self._db, self._shop)
        copy = copy or await self._db.read(catalog.live_copy, self._shop)
        passed = bisect(copy.price_changes, time.time())
        return f"{copy.version}.{passed}" if passed else copy.version

    async def orders(self, customer: str, limit: int = 20) -> list[Row]:
        return await self._db.read(orders.newest, self._shop, customer, limit)

    async def order(self, customer: str, order_id: str) -> Row | None:
        return await self._db.read(orders.one, self._shop, customer, order_id)

    async def order_status(self, order_id: str, email: str) -> str | None:
        return await self._db.read(orders.status_for, self._shop, order_id, email)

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


def backend_of(domain: str, db: Database, shop: str) -> Backend:
    """The backend that the project has chosen, in the domain's `backend.py`."""
    chosen: Backend = project.load(f"app.domains.{domain}.backend").backend_for(db, shop)
    return chosen
