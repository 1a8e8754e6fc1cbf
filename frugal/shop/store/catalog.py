"""A shop's products. A catalogue is never changed in place: see versions.py."""

import time
from bisect import bisect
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


@dataclass
class Copy:
    """What this process holds of one version of a shop's catalogue."""

    version: str
    trusted_until: float = 0  # until then, it is not compared with the live version again
    products: dict[str, Row] = field(default_factory=dict)  # as stored, those read so far
    searcher: Any = None
    opening: Lock = field(default_factory=Lock)  # so that the index is copied once


_copies: WeakKeyDictionary[sa.Engine, dict[str, Copy]] = WeakKeyDictionary()


def live_copy(connection: sa.Connection, shop: str) -> Copy:
    copies, live = _copies.setdefault(connection.engine, {}), version(connection, shop)
    if shop not in copies or copies[shop].version != live:
        copies[shop] = Copy(live)
    return copies[shop]


def refresh(connection: sa.Connection, shop: str) -> None:
    """A turn checks the version as it starts, and its searches and cards then need not."""
    live_copy(connection, shop).trusted_until = time.monotonic() + TRUST_SECONDS


def trusted_copy(db: Database, shop: str) -> Copy | None:
    copy = _copies.get(db.engine, {}).get(shop)
    return copy if copy and time.monotonic() < copy.trusted_until else None


def version(connection: sa.Connection, shop: str) -> str:
    """Of what is stored. Empty for a shop that has no catalogue."""
    return connection.scalar(_VERSION, {"shop": shop}) or ""


def version_now(connection: sa.Connection, shop: str) -> str:
    """Also changes when a sale starts or ends."""
    live = versions.current(connection, shop, "catalog")
    passed = bisect(live["details"].get("price_changes", []), time.time())
    return f"{live['version']}.{passed}" if passed else str(live["version"])


def named(connection: sa.Connection, shop: str, ids: Iterable[str]) -> dict[str, Row]:
    """As stored."""
    found = connection.execute(_NAMED, {"shop": shop, "ids": [i for i in ids if "\0" not in i]})
    return {row.id: orjson.loads(row.data) for row in found}


def everything(connection: sa.Connection, shop: str) -> dict[str, Row]:
    """As stored, which offers.py describes."""
    return {row.id: orjson.loads(row.data) for row in connection.execute(_live(products, shop))}


def pieces(connection: sa.Connection, shop: str) -> Iterable[bytes]:
    """Of the live search index."""
    return (row.data for row in connection.execute(_live(index_pieces, shop)))


def publish(
    db: Database,
    shop: str,
    catalogue: Row,
    *,
    after: str,
    is_sample: bool = False,
    **details: object,
) -> None:
    """Make these products, by id, live, provided that the live version is still `after`."""
    from frugal.shop.store import index

    rows = [filled(catalogue[key]) for key in sorted(catalogue)]
    changes = {moment for row in rows for moment in offers.changes_to_come(row)}
    details["price_changes"] = sorted(changes)
    pieces = enumerate(index.FORMAT.pack(index.documents(rows)))
    contents = [
        ({"id": row["id"], "data": to_json(row)} for row in rows),
        ({"id": f"{number:06}", "data": piece} for number, piece in pieces),
    ]
    versions.publish(db, shop, "catalog", contents, after, is_sample=is_sample, details=details)
    _copies.get(db.engine, {}).pop(shop, None)


def _live(table: sa.Table, shop: Any) -> sa.Select[Any, Any]:
    query = sa.select(table.c.id, table.c.data).filter_by(shop=shop)
    return query.where(table.c.version == versions.live(shop, "catalog")).order_by(table.c.id)


_VERSION = sa.select(versions.live(sa.bindparam("shop"), "catalog"))
_NAMED = _live(products, sa.bindparam("shop")).where(
    products.c.id.in_(sa.bindparam("ids", expanding=True))
)
