"""The one interface through which tools and lookups reach a shop.

Values are JSON-safe dicts without empty fields, and ids are text.
"""

from decimal import Decimal
from typing import Protocol

from frugal import project
from frugal.shop.rows import FOR_CARDS, Row
from frugal.shop.store import Store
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


def backend_of(domain: str, db: Database, shop: str) -> Backend:
    """The backend that the project has chosen, in the domain's `backend.py`."""
    chosen: Backend = project.load(f"app.domains.{domain}.backend").backend_for(db, shop)
    return chosen
