"""How the tools reach the shop. To use your own API, return your own class from `backend_for`.

`Backend` lists the methods that it needs. `Store` holds what `frugal import` has read.
"""

from frugal import Database
from frugal.shop.backend import Backend, Row, Store

__all__ = ["Backend", "Row", "Store", "backend_for"]


def backend_for(db: Database, shop: str) -> Backend:
    return Store(db, shop)
