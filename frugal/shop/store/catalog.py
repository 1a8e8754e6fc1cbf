"""A shop's products, stored as offers.py describes. A catalogue is never changed in place (see
versions.py), so a process can keep what it has read of one version."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import orjson
import sqlalchemy as sa

from frugal.messages import to_json
from frugal.shop.rows import Row, filled
from frugal.shop.store import offers, versions
from frugal.shop.store.tables import index_pieces, products
from frugal.storage.database import Database

TRUST_SECONDS = 30  # about as long as a turn can take
PRODUCTS_KEPT = 10_000

_ALL = versions.live_rows(products, "catalog").order_by(products.c.id)
_NAMED = _ALL.where(products.c.id.in_(sa.bindparam("ids", expanding=True)))


@dataclass
class Copy:
    """What this process holds of one version of a shop's catalogue."""

    version: str
    price_changes: list[float]  # when its sales start and end, in order
    trusted_until: float = 0  # until then, it is not compared with the live version again
    products: dict[str, Row] = field(default_factory=dict)  # those read so far
    searcher: Any = None
    opening: Lock = field(default_factory=Lock)  # so that the index is copied once


# By pool, which the engines of one database share.
_copies: WeakKeyDictionary[sa.Pool, dict[str, Copy]] = WeakKeyDictionary()


def live_copy(connection: sa.Connection, shop: str) -> Copy:
    copies = _copies.setdefault(connection.engine.pool, {})
    version, _, details = versions.live(connection, shop, "catalog")
    if shop not in copies or copies[shop].version != version:
        copies[shop] = Copy(version, details.get("price_changes", []))
    return copies[shop]


def refresh(connection: sa.Connection, shop: str) -> None:
    """A turn checks the version as it starts, and its searches and cards then need not."""
    live_copy(connection, shop).trusted_until = time.monotonic() + TRUST_SECONDS


def trusted_copy(db: Database, shop: str) -> Copy | None:
    copy = _copies.get(db.engine.pool, {}).get(shop)
    return copy if copy and time.monotonic() < copy.trusted_until else None


def named(connection: sa.Connection, shop: str, ids: Iterable[str]) -> dict[str, Row]:
    found = connection.execute(_NAMED, {"shop": shop, "ids": [i for i in ids if "\0" not in i]})
    return {row.id: orjson.loads(row.data) for row in found}


def everything(connection: sa.Connection, shop: str) -> dict[str, Row]:
    return {row.id: orjson.loads(row.data) for row in connection.execute(_ALL, {"shop": shop})}


def pieces(connection: sa.Connection, shop: str) -> Iterable[bytes]:
    """Of the live search index."""
    query = versions.live_rows(index_pieces, "catalog").order_by("id")
    return (row.data for row in connection.execute(query, {"shop": shop}))


def publish(
    db: Database, shop: str, by_id: Row, *, after: str, is_sample: bool = False, **details: object
) -> None:
    """Make these products live, provided that the live version is still `after`."""
    from frugal.shop.store import index  # a free answer need not load Tantivy

    rows = [filled(by_id[key]) for key in sorted(by_id)]
    changes = {moment for row in rows for moment in offers.changes_to_come(row)}
    details["price_changes"] = sorted(changes)
    pieces = enumerate(index.FORMAT.pack(index.documents(rows)))
    contents = [
        ({"id": row["id"], "data": to_json(row)} for row in rows),
        ({"id": f"{number:06}", "data": piece} for number, piece in pieces),
    ]
    versions.publish(db, shop, "catalog", contents, after, is_sample=is_sample, details=details)
    _copies.get(db.engine.pool, {}).pop(shop, None)
